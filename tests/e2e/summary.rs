//! The summary file and the exit codes.

use dirtygate_tests::assert_has;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{INPUT, is_id, small_job};

#[test]
fn a_finished_job_reports_every_count() {
    let sandbox = small_job();
    sandbox.job().args(&["--summary", "summary.json"]).run().ok().says(&["5", "3", "2", "dirty"]);
    let summary: Value = serde_json::from_str(&sandbox.read("summary.json")).unwrap();
    assert!(is_id(summary["job_id"].as_str().unwrap()), "{summary}");
    let expected = json!({
        "job_name": "job", "status": "finished", "exit_code": 0, "stopped_by": null, "error": null,
        "read": 5, "written": 3, "skipped": 0, "dirty": 2,
        "collected": 2, "collect_failed": 0, "pending": 0, "unrecoverable": 0,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(summary.get(key), Some(value), "{key}");
    }
}

#[test]
fn an_old_summary_never_passes_for_todays() {
    let cases: [(&[&str], i32, &str, &str); 5] = [
        (&["job.toml", "-D", "reader.path=gone.csv"], 1, "failed", "gone.csv"),
        (&["job.toml", "-D", "dirty-data.max-rowz=1"], 2, "failed", "max-rowz"),
        (&["job.toml", "-D", "dirty-data.output-type=nowhere"], 2, "failed", "nowhere"),
        (&["gone.toml"], 2, "failed", "gone.toml"),
        (&["job.toml", "-D", "dirty-data.max-rows=1"], 3, "stopped", "max-rows"),
    ];
    for (args, code, status, word) in cases {
        let sandbox = small_job();
        let start = || sandbox.dirtygate(&["run", "--summary", "summary.json"]);
        start().args(&["job.toml"]).run().ok();
        let run = start().args(args).run().exits(code).says(&[word]);
        let summary = run.summary();
        assert_eq!(summary.status, status, "{run}");
        assert_has(summary.stopped_by.as_ref().or(summary.error.as_ref()).unwrap(), &[word]);
    }
}

#[test]
fn a_wrong_call_is_exit_2() {
    let sandbox = small_job();
    let calls: [&[&str]; 5] = [
        &[],
        &["walk", "job.toml"],
        &["run"],
        &["run", "job.toml", "--fast"],
        &["run", "job.toml", "-D", "no-value"],
    ];
    for args in calls {
        let run = sandbox.dirtygate(args).run().exits(2);
        assert!(run.stdout.is_empty() && !run.stderr.is_empty(), "{run}");
    }
    assert!(!sandbox.exists("clean.csv"));
}

#[test]
fn help_lists_the_commands() {
    assert_has(&small_job().dirtygate(&["--help"]).run().ok().stdout, &["run", "collect", "plugin"]);
}

#[test]
fn a_signal_ends_the_job_with_what_was_read_settled() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = small_job();
        let settings = ["reader.path=-", "reader.type=csv", "dirty-data.output-type=log,csv"];
        let mut job = sandbox.job().set(&settings).stdin(INPUT).spawn();
        job.until("the entries are logged", |job| job.stderr().contains("four,4.00"));
        job.signal(signal);
        let run = job.wait().exits(code).counts(3, 2);
        assert_eq!(run.summary().status, "interrupted");
        assert_eq!(sandbox.entries().len(), 2);
        assert!(!sandbox.exists("clean.csv"));
    }
}
