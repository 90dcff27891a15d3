//! A feed that is killed at each of its steps on disk.

use std::fs;

use dirtygate_tests::{Run, Sandbox};

use super::{day, into_files, into_table, outputs};
use crate::durability::run_until_step;
use crate::fixing::{history, reported};
use crate::tables::{KEYLESS, ids, server};

pub fn killed_at(sandbox: &Sandbox, step: u32) -> Run {
    run_until_step(sandbox, sandbox.job(), step)
}

/// For each step: kills the job there, calls `meanwhile`, runs the job again, and calls `finished`.
fn kill_at_each_step(sandbox: &Sandbox, meanwhile: impl Fn(), finished: impl Fn()) {
    for step in 1.. {
        let _ = fs::remove_dir_all(sandbox.path("state"));
        let _ = fs::remove_dir_all(sandbox.path("clean"));
        let _ = fs::remove_file(sandbox.path("dirty.csv"));
        sandbox.write("inbox/a.csv", day(1..=2, 1));
        sandbox.write("inbox/b.csv", day(3..=4, 3));
        sandbox.write("inbox/c.csv", day(5..=6, 0));
        if !killed_at(sandbox, step).killed {
            return assert!(step > 40, "only {step} steps");
        }
        meanwhile();
        let run = sandbox.run(&[]);
        assert!(matches!(run.code, 0 | 3), "step {step}\n{run}");
        finished();
    }
}

fn assert_told_truly(sandbox: &Sandbox) {
    let runs = history(sandbox);
    assert_eq!(runs.iter().map(|run| run["written"].as_u64().unwrap_or(0)).sum::<u64>(), 4, "{runs:?}");
    assert_eq!(reported(sandbox, ["dirty", "rolled_back", "missing"]), [4, 3, 0], "{runs:?}");
}

#[test]
fn a_kill_at_any_step_leaves_each_output_whole_and_once() {
    let sandbox = into_files();
    let finished = || {
        assert_eq!(outputs(&sandbox), ["a.csv", "c.csv"]);
        assert_eq!(
            [sandbox.read("clean/a.csv"), sandbox.read("clean/c.csv")],
            [day(1..=2, 0), day(5..=6, 0)]
        );
        assert_told_truly(&sandbox);
    };
    kill_at_each_step(&sandbox, || {}, finished);
}

#[test]
fn a_kill_at_any_step_leaves_each_row_in_the_table_once() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    let finished = || {
        assert_eq!((ids(&server), server.count("dirtygate_checkpoint")), (vec![1, 2, 5, 6], 0));
        assert_told_truly(&sandbox);
        server.execute("DELETE FROM dst");
    };
    kill_at_each_step(&sandbox, || {}, finished);
}

#[test]
fn a_file_that_is_renamed_after_a_kill_is_in_the_table_once() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    let rename = || fs::rename(sandbox.path("inbox/a.csv"), sandbox.path("inbox/z.csv")).unwrap();
    kill_at_each_step(&sandbox, rename, || {
        assert_eq!(ids(&server), [1, 2, 5, 6]);
        server.execute("DELETE FROM dst");
        fs::remove_file(sandbox.path("inbox/z.csv")).unwrap();
    });
}

#[test]
fn without_a_progress_table_a_commit_in_doubt_is_left_to_the_user() {
    let server = server(&[], &[KEYLESS, "CREATE TABLE dirtygate_checkpoint (other INT)"]);
    let mut doubts = 0;
    for step in 1.. {
        server.execute("DELETE FROM dst");
        let sandbox = into_table(&server);
        sandbox.write("inbox/a.csv", day(1..=2, 0));
        if !killed_at(&sandbox, step).killed {
            return assert!(doubts > 0);
        }
        sandbox.run(&["writer.type=discard"]).ok();
        let run = sandbox.run(&[]);
        if run.code != 0 {
            run.exits(1).says(&["only you can tell", "run --reload inbox/a.csv"]);
            doubts += 1;
            let before = ids(&server);
            sandbox.run(&["dirty-data.max-rows=9"]).ok().says(&["only you can tell"]);
            assert_eq!(ids(&server), before);
            if before.is_empty() {
                sandbox.job().args(&["--reload", "inbox/a.csv"]).run().ok();
            }
        }
        assert_eq!(ids(&server), [1, 2], "step {step}");
    }
}
