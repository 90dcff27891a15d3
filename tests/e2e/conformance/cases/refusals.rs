//! A row that the destination refuses costs only itself. One that refuses nothing writes it.

use dirtygate_seeded::seed;
use fastrand::Rng;

use crate::conformance::connector::Connector;
use crate::conformance::job::{Job, Role};
use crate::conformance::records::orders_like;

pub fn an_odd_row_costs_at_most_itself<C: Connector>(role: Role) {
    // Odd rows come first, last, side by side, beside a spoiled one, and at seeded places in several batches.
    let mut rng = Rng::with_seed(seed());
    let mut pattern = String::from("o..oo.xo.ox");
    for _ in 0..10 {
        pattern += &".".repeat(rng.usize(500..1500));
        pattern += "o";
    }
    let job = Job::new::<C>(role, orders_like(&pattern));
    let run = job.sandbox.run(&[]).ok();
    let refused = if job.writer.promises().refuses_odd_rows { 15 } else { 0 };
    assert_eq!(run.summary().dirty, 2 + refused, "{run}");
    job.assert_finished(run, 0);
}

pub fn a_limit_counts_refused_rows_in_order_among_the_others<C: Connector>(role: Role) {
    let job = Job::new::<C>(role, orders_like(".xo.xo."));
    let run = job.sandbox.run(&["dirty-data.max-rows=4"]);
    if job.writer.promises().refuses_odd_rows {
        // The last row was sent with the one that reached the limit, so it is written and counted.
        run.stopped_by("max-rows").counts(3, 4);
        job.assert_stopped_after(7);
    } else {
        job.assert_finished(run.counts(5, 2), 0);
    }
}
