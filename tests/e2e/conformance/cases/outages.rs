//! The server or the disk goes away in the middle of a job. That loses nothing, and is never dirty data.

use dirtygate_seeded::seed;
use dirtygate_tests::Background;
use fastrand::Rng;

use crate::conformance::connector::Connector;
use crate::conformance::job::{Job, Role};
use crate::conformance::records::long_orders;

/// One case for both lengths of outage, since a server of its own may take seconds to start.
pub fn an_outage_loses_nothing_and_a_long_one_is_exit_1<C: Connector>(role: Role) {
    let mut job = Job::for_outage::<C>(role, long_orders());
    let mut rng = Rng::with_seed(seed());
    end_an_outage_in_time(&mut job, &mut rng);
    job.start_over();
    outlast_retry_for(&mut job, &mut rng);
}

fn end_an_outage_in_time(job: &mut Job, rng: &mut Rng) {
    let running = run_into_an_outage(job, rng, "dirty-data.retry-for=1h");
    if job.connector().promises().retries_outages {
        job.connector().end_outage();
        job.assert_finished(running.wait(), 0);
    } else {
        assert_fails_and_the_next_run_completes(job, running);
    }
}

fn outlast_retry_for(job: &mut Job, rng: &mut Rng) {
    // Long enough that a server which is only busy isn't taken for one that is down.
    let running = run_into_an_outage(job, rng, "dirty-data.retry-for=4s");
    assert_fails_and_the_next_run_completes(job, running);
}

fn run_into_an_outage(job: &mut Job, rng: &mut Rng, retry_for: &str) -> Background {
    let running = job.start_and_hold(rng, &[retry_for]);
    job.connector().begin_outage();
    job.release();
    running
}

fn assert_fails_and_the_next_run_completes(job: &mut Job, running: Background) {
    let run = running.wait().exits(1);
    assert_eq!(run.summary().status, "failed", "{run}");
    assert_eq!(job.checked_entries().len() as u64, run.summary().dirty, "{run}");
    job.connector().end_outage();
    job.assert_finished_after_a_crash(job.resume().run());
}
