//! A library that is replaced while a job uses it.

use std::fs;

use dirtygate_tests::{Background, Sandbox, library};
use rustix::process::Signal;

use crate::{FAULTY, ISOLATED, faulty_job};

/// A job that reads its standard input, and has stored records 1 and 2.
fn running(settings: &[&str], fault: &str) -> (Sandbox, Background) {
    let sandbox = faulty_job("");
    sandbox.compile_fault(fault, FAULTY, &[]);
    sandbox.compile_fault("none", "new.so", &["-DPREFIX=\"new \""]);
    let mut job = sandbox.job().set(&["reader.path=-"]).set(settings).stdin("id,amount\n1,a\n2,b\n").spawn();
    job.until("a batch is stored", |_| {
        sandbox.exists("faulty.txt") && sandbox.read("faulty.txt").contains("2,b")
    });
    (sandbox, job)
}

fn hang_up(job: &mut Background, answer: &str) {
    job.signal(Signal::HUP);
    job.until("it answers the signal", |job| job.stderr().contains(answer));
}

#[track_caller]
fn assert_stores(sandbox: &Sandbox, mut job: Background, lines: &str) {
    job.send("3,c\n4,d\n");
    job.finish().ok().counts(0, 4);
    assert_eq!(sandbox.read("faulty.txt"), format!("1,a\n2,b\n{lines}"));
}

#[test]
fn sighup_moves_the_job_to_the_replaced_library() {
    let (sandbox, mut job) = running(&[ISOLATED], "none");
    sandbox.dirtygate(&["plugin", "install", "new.so", "--dir", "plugins"]).run().ok();
    hang_up(&mut job, "reloaded");
    assert_stores(&sandbox, job, "new 3,c\nnew 4,d\n");
}

#[test]
fn the_old_library_goes_on_if_the_new_one_does_not_work() {
    for fault in ["segfault-at-load", "newer-abi", "refuse-to-open", "removed"] {
        let (sandbox, mut job) = running(&[ISOLATED], "none");
        match fault {
            "removed" => fs::remove_file(sandbox.path(FAULTY)).unwrap(),
            _ => sandbox.compile_fault(fault, FAULTY, &[]),
        }
        hang_up(&mut job, "warning: collector \"faulty\" goes on with its old library");
        assert_stores(&sandbox, job, "3,c\n4,d\n");
    }
}

#[test]
fn without_isolation_sighup_says_what_it_needs() {
    let (sandbox, mut job) = running(&[], "none");
    sandbox.copy(sandbox.path("new.so"), FAULTY);
    hang_up(&mut job, "isolation");
    assert_stores(&sandbox, job, "3,c\n4,d\n");
}

#[test]
fn cp_over_a_library_in_use_changes_nothing() {
    // The isolated one crashes, and is restarted from the library that the job began with.
    for (settings, fault) in [(&[][..], "none"), (&[ISOLATED], "segfault")] {
        let (sandbox, mut job) = running(settings, fault);
        sandbox.copy(sandbox.path("job.toml"), FAULTY);
        job.send("3,c\n4,d\n5,e\n6,f\n");
        job.finish().ok().counts(0, 6);
        assert_eq!(sandbox.read("faulty.txt"), "1,a\n2,b\n3,c\n4,d\n5,e\n6,f\n");
    }
}

#[test]
fn swaps_in_a_flow_of_entries_lose_and_repeat_none() {
    let sandbox = faulty_job("");
    sandbox.copy(library("csv"), FAULTY);
    let settings = [ISOLATED, "reader.path=-", "dirty-data.batch-size=100"];
    let mut job = sandbox.job().set(&settings).stdin("id,amount\n").spawn();
    for round in 1..=5 {
        job.send("1,bad\n".repeat(1000));
        job.until("it stores entries", |_| sandbox.exists("dirty.csv"));
        job.signal(Signal::HUP);
        job.until("it has swapped", |job| job.stderr().matches("reloaded").count() == round);
    }
    job.finish().ok();
    assert_eq!(crate::record_numbers(&sandbox.entries()), Vec::from_iter(1..=5000));
}
