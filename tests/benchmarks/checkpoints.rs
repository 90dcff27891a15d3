//! The orders workload with checkpoints at the default interval, beside the same with none on the way.

use std::fs;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, target_folder};

use crate::measure::{Bench, Contender, remove};
use crate::table::Row;

/// The input is read this many times over, so that the run lasts for several checkpoints.
const COPIES: u64 = 6;

pub fn run(bench: &Bench) -> Vec<Row> {
    // A checkpoint's cost is its syncs, which are free in memory.
    let sandbox = &Sandbox::inside(&target_folder());
    let orders = Orders::csv(bench.scaled(3_000_000), 0.01);
    let (spoiled, clean) = (orders.set_up(sandbox).len() as u64, orders.clean());
    for copy in 1..COPIES {
        fs::hard_link(sandbox.path("orders.csv"), sandbox.path(format!("orders{copy}.csv"))).unwrap();
    }
    let header = clean.iter().position(|&byte| byte == b'\n').unwrap() as u64 + 1;
    let clean_bytes = header + (clean.len() as u64 - header) * COPIES;
    let contender = |name, more: &[&str]| {
        Contender::dirtygate(name, &[&["run", "job.toml", "-D", "reader.path=orders*.csv"], more].concat())
            .before(move || remove(sandbox, &["clean.csv", "dirty.csv", ".dirtygate"]))
            .check(move || {
                assert_eq!(sandbox.entries().len() as u64, spoiled * COPIES);
                assert_eq!(sandbox.path("clean.csv").metadata().unwrap().len(), clean_bytes);
            })
    };
    let contenders = [contender("checkpoints", &[]), contender("none", &["-D", "checkpoint-interval=1h"])];
    let [with, without] = bench.race(sandbox, contenders);
    let workload = format!("Orders, {} rows on disk, checkpoints", orders.rows * COPIES);
    vec![Row::overhead(&workload, with, ("no checkpoints", without), 5.0)]
}
