//! A collector that crashes or hangs, in a process of its own and in the host's.

use dirtygate_tests::Sandbox;

use crate::{FAULTY, INPUT, ISOLATED, job_with_fault as job, records};

const SHORT_TIMEOUT: &str = "dirty-data.timeout=3s";

#[test]
fn a_crash_or_a_hang_costs_a_restart_and_no_entry() {
    let cases = [
        ("segfault", 100, "SIGSEGV"),
        ("abort", 100, "SIGABRT"),
        ("exit", 100, "restarted"),
        ("hang", 6, "dirty-data.timeout"),
        ("segfault-at-first-open", 6, "SIGSEGV"),
        ("hang-at-first-open", 6, "dirty-data.timeout"),
        ("segfault-at-close", 6, "SIGSEGV"),
    ];
    for (fault, count, word) in cases {
        let input = records(&"x".repeat(count));
        let sandbox = job(fault, &input);
        let run = sandbox.run(&[ISOLATED, SHORT_TIMEOUT]).ok().says(&["\"faulty\"", word]);
        assert_eq!(run.summary().collected, count as u64, "{fault}");
        assert_eq!(sandbox.read("faulty.txt"), input.split_once('\n').unwrap().1, "{fault}");
    }
}

#[test]
fn an_entry_that_always_kills_the_collector_is_singled_out() {
    let input = records(&"x".repeat(100));
    let sandbox = job("poison", &input.replace("\n37,bad", "\n37,🙂"));
    let settings = [ISOLATED, "dirty-data.batch-size=1000"];
    let run = sandbox.job().set(&settings).set(&["dirty-data.max-collect-failed-rows=2"]).run().ok();
    assert_eq!((run.summary().collected, run.summary().collect_failed), (99, 1));
    assert_eq!(sandbox.read("faulty.txt"), input.replace("\n37,bad", "").split_once('\n').unwrap().1);
    sandbox.run(&settings).stopped_by("max-collect-failed-rows");
}

#[test]
fn no_entry_is_blamed_for_a_collector_that_always_crashes() {
    let sandbox = job("segfault-always", INPUT);
    let run = sandbox.run(&[ISOLATED, "dirty-data.retry-for=0s"]).exits(1).says(&["\"faulty\""]);
    assert_eq!((run.summary().pending, run.summary().collect_failed), (2, 0));
    assert_eq!(run.stderr.matches("is being restarted").count(), 2, "{run}");
    sandbox.compile_fault("none", FAULTY, &[]);
    sandbox.dirtygate(&["drain", "job.toml"]).run().ok();
    assert_eq!(sandbox.read("faulty.txt"), crate::DIRTY_LINES);
}

#[test]
fn a_hang_in_the_hosts_process_ends_the_job_and_names_the_collector() {
    let sandbox = job("hang", &records("xxxxxx"));
    let run = sandbox.run(&[SHORT_TIMEOUT]).exits(1).says(&["\"faulty\"", "hung", "isolation"]);
    assert_eq!((run.summary().collected, run.summary().pending), (4, 2));
}

#[test]
fn isolation_changes_no_entry() {
    let [inside, outside] = [&[][..], &[ISOLATED]].map(|settings| {
        let sandbox = Sandbox::with_job(crate::COLUMNS, b"id,amount\n1,caf\xe9\n2,\"a\n\0b\"\n3\n");
        sandbox.run(settings).ok().counts(0, 3);
        Vec::from_iter(sandbox.entries().iter().map(|entry| entry.without_run()))
    });
    assert_eq!(inside, outside);
}
