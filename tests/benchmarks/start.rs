//! A job of ten rows, from its start to its exit.

use dirtygate_tests::orders::Orders;

use crate::measure::Bench;
use crate::orders::dirtygate;
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, orders) = (bench.sandbox(), Orders::csv(10, 0.3));
    let (spoiled, clean) = (orders.set_up(&sandbox), orders.clean());
    let [ours] = Bench { runs: 10 * bench.runs, ..*bench }
        .race(&sandbox, [dirtygate(&sandbox, &[], &spoiled, &clean)]);
    let workload = format!("Ten rows, {} dirty, start to exit", spoiled.len());
    let (millis, target) = (ours.seconds * 1000.0, "under 20 ms".into());
    vec![Row {
        workload,
        ours: format!("{millis:.1} ms"),
        peer: String::new(),
        ratio: None,
        target,
        met: millis < 20.0,
    }]
}
