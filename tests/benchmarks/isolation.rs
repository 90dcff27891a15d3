//! The orders workload with its collector in a child process, beside the same in the host's process.

use dirtygate_tests::orders::Orders;

use crate::measure::Bench;
use crate::orders::dirtygate;
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let sandbox = bench.sandbox();
    let orders = Orders::csv(bench.scaled(3_000_000), 0.01);
    let (spoiled, clean) = (orders.set_up(&sandbox), orders.clean());
    let contenders = ["dirty-data.isolation=process", "dirty-data.isolation=none"]
        .map(|isolation| dirtygate(&sandbox, &["-D", isolation], &spoiled, &clean));
    let [isolated, in_process] = bench.race(&sandbox, contenders);
    let workload = format!("Orders, {} rows, isolated collector", orders.rows);
    vec![Row::overhead(&workload, isolated, ("in-process", in_process), 10.0)]
}
