//! Paths that clash, and input or output that fails.

use std::fs;
use std::os::unix::fs::symlink;

use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::Orders;

use crate::{INPUT, small_job};

#[test]
fn an_output_that_is_the_input_is_refused_under_any_name() {
    for key in ["writer.path", "dirty-data.csv.path"] {
        for name in ["in.csv", "./in.csv", "folder/../in.csv", "soft.csv", "hard.csv", "here/in.csv"] {
            let sandbox = small_job();
            fs::create_dir(sandbox.path("folder")).unwrap();
            symlink("in.csv", sandbox.path("soft.csv")).unwrap();
            symlink(".", sandbox.path("here")).unwrap();
            fs::hard_link(sandbox.path("in.csv"), sandbox.path("hard.csv")).unwrap();
            sandbox.run(&[&format!("{key}={name}")]).exits(2).counts(0, 0).says(&[key]);
            assert_eq!(sandbox.read("in.csv"), INPUT);
            assert!(!sandbox.names().iter().any(|name| name.ends_with(".part") || name == "dirty.csv"));
        }
    }
}

#[test]
fn the_writer_and_a_collector_cannot_share_a_file() {
    for name in ["clean.csv", "./clean.csv", "clean.csv.part"] {
        let sandbox = small_job();
        sandbox.run(&[&format!("dirty-data.csv.path={name}")]).exits(2).says(&["csv.path", "writer.path"]);
        assert!(!sandbox.exists("clean.csv") && !sandbox.exists("clean.csv.part"));
    }
}

#[test]
fn a_part_file_that_is_the_input_is_refused() {
    let sandbox = small_job();
    sandbox.write("clean.csv.part", INPUT);
    sandbox.run(&["reader.path=clean.csv.part", "reader.type=csv"]).exits(2);
    assert_eq!(sandbox.read("clean.csv.part"), INPUT);
}

#[test]
fn a_missing_input_fails_and_leaves_the_last_good_output() {
    for name in ["gone.csv", "gone-*.csv"] {
        let sandbox = small_job();
        sandbox.write("clean.csv", "yesterday");
        sandbox.run(&[&format!("reader.path={name}")]).exits(1).counts(0, 0).says(&[name]);
        assert_eq!(sandbox.read("clean.csv"), "yesterday");
    }
}

#[test]
fn a_full_disk_under_the_writer_fails_the_job() {
    // The small output fails only at the last flush.
    for rows in [3, 50_000] {
        let sandbox = Sandbox::new();
        Orders::csv(rows, 0.0).set_up(&sandbox);
        let run =
            sandbox.run(&["writer.path=/dev/full", "writer.type=csv"]).exits(1).says(&["/dev/full", "space"]);
        assert_eq!((run.summary().status.as_str(), run.summary().written), ("failed", 0));
    }
}

#[test]
fn a_full_disk_under_standard_output_fails_the_job() {
    let script = "dirtygate run job.toml -D writer.path=- -D writer.type=csv > /dev/full";
    small_job().shell(script).run().exits(1).says(&["space"]);
}

#[test]
fn a_full_disk_under_the_collector_fails_the_job_with_its_entries_pending() {
    let sandbox = small_job();
    let run = sandbox.run(&["dirty-data.csv.path=/dev/full", "dirty-data.retry-for=100ms"]);
    let run = run.exits(1).says(&["/dev/full", "space"]);
    assert_eq!((run.summary().collected, run.summary().pending), (0, 2));
    assert!(!sandbox.exists("clean.csv"));
}

#[test]
fn a_summary_that_cannot_be_written_is_never_exit_0() {
    let run = small_job().job().args(&["--summary", "in.csv/summary.json"]).run().says(&["summary.json"]);
    assert!(matches!(run.code, 1 | 2), "{run}");
}
