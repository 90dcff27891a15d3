//! A program that misbehaves loses no entry.

use std::path::Path;

use dirtygate_tests::wait_until;

use super::{NO_RETRY, PROGRAM, STORE, job, kept, script};
use crate::{DIRTY_LINES, INPUT, faulty_job, records};

/// Whether the process whose id is the text `id` has ended.
fn has_ended(id: &str) -> bool {
    let stat = std::fs::read_to_string(Path::new("/proc").join(id.trim()).join("stat"));
    stat.map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn each_fault_is_named_and_its_entries_wait_for_a_mended_program() {
    let cases = [
        ("sleep 1000", "hung"),
        ("exec >&- 2>&-; sleep 1000", "hung"),
        ("yes >&2", "hung"),
        ("yes", "flooded"),
        ("cat /dev/zero", "flooded"),
        ("cat >/dev/null; echo 'Saved!'; echo '{\"done\": 2}'", "Saved!"),
        ("cat >/dev/null; printf '\\377\\n'; echo '{\"done\": 2}'", "something else"),
        ("cat >/dev/null; echo '{\"refused\": 0}'; echo '{\"done\": 2}'", "something else"),
        ("cat >/dev/null; echo '{\"refuse\": 2}'; echo '{\"done\": 2}'", "entry 2 of a batch of 2"),
        ("cat >/dev/null; echo '{\"done\": 1}'", "was given 2 entries"),
        ("cat >/dev/null; echo '{\"done\": 2}'; exit 3", "exited with 3"),
        ("true", "did not print {\"done\": 2}"),
        ("echo '{\"done\": 2}'", "without reading all of its input"),
        ("read -r _; kill -9 $$", "SIGKILL"),
    ];
    for (write, words) in cases {
        let sandbox = job(write, INPUT);
        let timeout = if words == "hung" { "dirty-data.timeout=2s" } else { "dirty-data.timeout=1m" };
        let run = sandbox.run(&[NO_RETRY, timeout]).exits(1).says(&["\"faulty\"", words]);
        assert_eq!((run.summary().pending, run.summary().collected), (2, 0), "{write}");
        assert!(run.stderr.len() < 100_000, "{write}");
        sandbox.write_program(PROGRAM, script("exit 64", STORE));
        sandbox.dirtygate(&["drain", "job.toml"]).run().ok();
        assert_eq!(kept(&sandbox), DIRTY_LINES, "{write}");
    }
}

#[test]
fn a_batch_larger_than_a_pipe_does_not_block_on_a_program_that_does_not_read() {
    let sandbox = job("echo '{\"done\": 5000}'", &records(&"x".repeat(5000)));
    let run = sandbox.run(&[NO_RETRY, "dirty-data.batch-size=5000"]).exits(1);
    assert_eq!((run.summary().collected, run.summary().pending), (0, run.summary().dirty));
}

#[test]
fn what_a_hung_program_has_started_ends_with_it() {
    let sandbox = job("sleep 1000 & echo $! >child.pid; wait", INPUT);
    sandbox.run(&[NO_RETRY, "dirty-data.timeout=2s"]).exits(1);
    wait_until("its child has ended", || has_ended(&sandbox.read("child.pid")));
}

#[test]
fn a_program_does_not_outlive_a_killed_job() {
    let sandbox = job("echo $$ >new.pid; mv new.pid program.pid; exec sleep 1000", INPUT);
    let mut running = sandbox.job().spawn();
    running.until("the program runs", |_| sandbox.exists("program.pid"));
    running.kill();
    wait_until("the program has ended", || has_ended(&sandbox.read("program.pid")));
}

#[test]
fn a_process_that_it_leaves_behind_does_not_hold_the_job_up() {
    let sandbox = job(&format!("{STORE}; while [ -e job.toml ]; do sleep 1; done &\n"), INPUT);
    sandbox.run(&[NO_RETRY]).ok();
    assert_eq!(kept(&sandbox), DIRTY_LINES);
}

#[test]
fn a_description_that_is_none_is_refused_before_anything_is_read() {
    let cases = [
        ("echo hello", "no description"),
        (r#"echo '{"settings": [{"name": "a", "kind": "number"}]}'"#, "number"),
        ("no-such-command", "no-such-command"),
        ("yes", "flooded"),
        ("sleep 1000", "hung"),
    ];
    for (describe, words) in cases {
        let sandbox = faulty_job(INPUT);
        sandbox.write_program(PROGRAM, script(describe, STORE));
        sandbox.run(&["dirty-data.timeout=3s"]).exits(2).says(&["\"faulty\"", "describe", words]);
        assert!(!sandbox.exists("clean.csv"));
    }
}

#[test]
fn a_program_that_ignores_its_argument_still_stores() {
    let sandbox = faulty_job(INPUT);
    sandbox.write_program(PROGRAM, format!("#!/bin/sh\n{STORE}\n"));
    sandbox.run(&["dirty-data.faulty.any-key=1"]).ok();
    assert_eq!(kept(&sandbox), DIRTY_LINES);
}
