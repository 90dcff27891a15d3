//! SIGTERM and SIGINT.

use rustix::process::Signal;

use super::{Load, on_disk};

#[test]
fn a_signal_settles_what_was_read_and_the_job_resumes() {
    for (signal, code) in [(Signal::TERM, 143), (Signal::INT, 130)] {
        let load = Load::new(30_000, 0.1);
        let mut job = load.resume().set(&["reader.max-bytes-per-second=20000"]).spawn();
        let written = || load.sandbox.path("clean.csv.part").metadata().map_or(0, |part| part.len());
        job.until("records are written", |_| written() > 1000);
        job.signal(signal);
        let run = job.wait().exits(code);
        let summary = run.summary();
        assert_eq!((summary.status.as_str(), summary.pending), ("interrupted", 0), "{run}");
        assert_eq!(load.sandbox.entries().len() as u64, summary.dirty);
        assert_eq!(load.sandbox.rows("clean.csv.part").len() as u64, summary.written + 1);
        load.assert_whole(load.resume().run());
    }
}

#[test]
fn a_signal_does_not_wait_out_an_outage_even_with_a_full_spool() {
    for cap in ["dirty-data.spool-max-bytes=1GiB", "dirty-data.spool-max-bytes=1000"] {
        let load = Load::new(30_000, 0.2);
        load.take_collector_down();
        let mut job = load.resume().set(&[cap, "dirty-data.retry-for=1h"]).spawn();
        job.until("the outage is seen", |job| job.stderr().contains("retrying"));
        job.signal(Signal::TERM);
        let run = job.wait().exits(143);
        assert_eq!(run.summary().pending, run.summary().dirty, "{run}");
        load.bring_collector_back();
        load.assert_whole(load.resume().run());
    }
}

#[test]
fn a_second_signal_exits_at_once() {
    let load = Load::new(5000, 0.1);
    let job = load.resume().set(&["dirty-data.timeout=1h"]);
    let mut job = on_disk(&load.sandbox, job, &[("DISK_STALL", "dirty.csv")]).spawn();
    job.until("the collector hangs", |_| load.sandbox.exists("stalled"));
    job.signal(Signal::TERM);
    job.until("it is stopping", |job| job.stderr().contains("a second signal"));
    job.signal(Signal::INT);
    assert_eq!(job.wait().exits(130).summary().status, "interrupted");
    load.assert_whole(load.resume().run());
}
