//! A job that is killed or told to stop goes on where it was.

use std::rc::Rc;

use dirtygate_seeded::seed;
use dirtygate_tests::Entry;
use fastrand::Rng;
use rustix::process::Signal;

use crate::conformance::connector::Connector;
use crate::conformance::job::{Job, Role};
use crate::conformance::records::{long_orders, orders};
use crate::durability::kills::kill_often;

pub fn a_kill_and_resume_gives_each_row_as_often_as_promised<C: Connector>(role: Role) {
    let mut job = Job::new::<C>(role, orders(20_000, 0.03));
    let sandbox = Rc::clone(&job.sandbox);
    let mut undisturbed = None;
    kill_often(&sandbox, &[], |run| {
        job.assert_finished_after_a_crash(run);
        let entries: Vec<Entry> = sandbox.entries().iter().map(Entry::without_run).collect();
        let undisturbed = undisturbed.get_or_insert_with(|| entries.clone());
        assert!(entries == *undisturbed, "the entries are not those of an undisturbed run");
        job.renew_ends();
    });
}

pub fn a_signal_settles_what_was_read_and_the_job_resumes<C: Connector>(role: Role) {
    let mut job = Job::new::<C>(role, long_orders());
    let mut rng = Rng::with_seed(seed());
    for (signal, code) in [(Signal::TERM, 143), (Signal::INT, 130)] {
        let mut running = job.start_and_hold(&mut rng, &[]);
        running.signal(signal);
        running.until("it is stopping", |running| running.stderr().contains("a second signal"));
        job.release();

        let run = running.wait().exits(code);
        let read = run.summary().read as usize;
        assert_eq!((run.summary().status.as_str(), run.summary().pending), ("interrupted", 0), "{run}");
        assert!(0 < read && read < job.record_count(), "{run}");
        job.assert_counts(&run, 0..read);
        job.assert_stopped_after(read);

        job.assert_finished(job.resume().run(), read);
        job.start_over();
    }
}
