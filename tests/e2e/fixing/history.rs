//! `history`.

use serde_json::json;

use super::{command, history};
use crate::durability::on_disk;
use crate::small_job;

#[test]
fn every_run_is_listed_once_oldest_first() {
    let sandbox = small_job();
    assert!(history(&sandbox).is_empty() && !sandbox.exists(".dirtygate"));
    let stopped = sandbox.run(&["dirty-data.max-rows=1"]).exits(3);
    assert_eq!(history(&sandbox)[0]["status"], "stopped");
    sandbox.job().args(&["--resume"]).run().ok();
    sandbox.job().args(&["--dry-run"]).run().ok();
    sandbox.write("in.csv", crate::records("..x"));
    sandbox.run(&[]).ok();
    command(&sandbox, "collect", &[]).stdin(r#"{"data": "a", "error": "b"}"#).run().ok();

    let runs = history(&sandbox);
    let keys = ["sources", "status", "read", "written", "dirty", "warned", "superseded"];
    let listed: Vec<_> = runs.iter().map(|run| json!(keys.map(|key| &run[key]))).collect();
    assert_eq!(
        listed,
        [
            json!([["in.csv"], "finished", 5, 3, 2, 0, true]),
            json!([["in.csv"], "finished", 3, 2, 1, 0, false]),
            json!([[], "finished", 1, 0, 1, 0, false]),
        ]
    );
    assert_eq!(runs[0]["job_id"], stopped.summary().job_id);
    let started =
        runs.iter().map(|run| run["started_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert!(started.is_sorted());

    let text = command(&sandbox, "history", &[]).run().ok().stdout;
    let words: Vec<_> = text.lines().nth(1).unwrap().split_whitespace().skip(2).collect();
    assert_eq!(
        words,
        ["finished", "5", "3", "2", "40.00%", &stopped.summary().job_id, "in.csv", "(superseded)"]
    );
}

#[test]
fn a_run_that_is_under_way_or_was_killed_is_unfinished() {
    let sandbox = small_job();
    let mut job = on_disk(&sandbox, sandbox.job(), &[("DISK_WAIT", "clean.csv")]).spawn();
    job.until("it writes", |_| sandbox.exists("waiting"));
    assert_eq!(history(&sandbox)[0]["status"], "unfinished");
    job.kill();
    assert_eq!(history(&sandbox)[0]["status"], "unfinished");
}
