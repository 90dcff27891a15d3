//! Every record read is written clean or stored as dirty, and the counts prove it.

use dirtygate_tests::Entry;

use crate::conformance::connector::Connector;
use crate::conformance::job::{Job, Role};
use crate::conformance::records::{orders, orders_like};

pub fn each_record_is_written_or_stored_whatever_the_threads<C: Connector>(role: Role) {
    let mut job = Job::new::<C>(role, orders(100_000, 0.01));
    let mut stored: Vec<Vec<Entry>> = Vec::new();
    for threads in ["threads=1", "threads=2", "threads=7"] {
        job.assert_finished(job.sandbox.run(&[threads]), 0);
        stored.push(job.sandbox.entries().iter().map(Entry::without_run).collect());
        job.start_over();
    }
    assert!(stored[0] == stored[1] && stored[0] == stored[2], "the entries depend on the threads");
}

pub fn a_few_records_are_each_written_or_stored<C: Connector>(role: Role) {
    let job = Job::new::<C>(role, orders_like(".x.x."));
    job.assert_finished(job.sandbox.run(&[]).counts(3, 2), 0);
    job.assert_source_is_unchanged();
}

pub fn an_input_that_is_all_dirty_is_all_stored<C: Connector>(role: Role) {
    let job = Job::new::<C>(role, orders(30_000, 1.0));
    job.assert_finished(job.sandbox.run(&[]).counts(0, 30_000), 0);
}

pub fn an_input_with_no_records_draws_a_warning<C: Connector>(role: Role) {
    let job = Job::new::<C>(role, Vec::new());
    job.assert_finished(job.sandbox.run(&[]).says(&["no records"]), 0);
}

pub fn a_limit_stops_at_the_same_record_whatever_the_threads<C: Connector>(role: Role) {
    let mut job = Job::new::<C>(role, orders(100_000, 0.01));
    let read = job.read_at_dirty_count(600);
    for threads in ["threads=1", "threads=4"] {
        let run = job.sandbox.run(&[threads, "dirty-data.max-rows=600"]).stopped_by("max-rows");
        job.assert_counts(&run, 0..read);
        job.assert_stopped_after(read);
        job.start_over();
    }
}

pub fn a_raised_limit_lets_a_stopped_job_go_on<C: Connector>(role: Role) {
    let job = Job::new::<C>(role, orders(5000, 0.1));
    let mut settled = 0;
    // The second run has the same limit, and must get no further.
    for limit in [100, 100, 150] {
        let run = job.resume().set(&[format!("dirty-data.max-rows={limit}")]).run().stopped_by("max-rows");
        let read = job.read_at_dirty_count(limit);
        job.assert_counts(&run, settled..read);
        job.assert_stopped_after(read);
        settled = read;
    }
    job.assert_finished(job.resume().run(), settled);
}

pub fn a_dry_run_counts_applies_the_limits_and_changes_nothing<C: Connector>(role: Role) {
    let job = Job::new::<C>(role, orders_like(".x.x."));
    let dry_run = || job.sandbox.job().args(&["--dry-run"]);
    let names = job.sandbox.names();
    dry_run().run().ok().counts(3, 2);
    assert_eq!(job.sandbox.names(), names);
    dry_run().set(&["dirty-data.max-rows=2"]).run().stopped_by("max-rows").counts(2, 2);
    assert_eq!(job.sandbox.names(), names);

    let output = job.writer.read_destination();
    assert!(output.published.unwrap_or_default().is_empty() && output.unpublished.is_none());
    job.assert_source_is_unchanged();
    // No position has moved.
    job.assert_finished(job.resume().run(), 0);
}
