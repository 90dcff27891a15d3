//! The orders from CSV to Parquet, which must take no more memory at ten times the size.

use std::process::Command;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::succeed;

use crate::measure::{Bench, Contender, remove};
use crate::table::Row;

pub fn tenfold(bench: &Bench) -> Vec<Row> {
    let rows = bench.scaled(30_000_000);
    let sandbox = bench.sandbox();
    let spoiled = Orders::csv(rows, 0.01).set_up(&sandbox);
    // A clean order's id is its record number.
    let expected =
        format!("{},{}", rows - spoiled.len() as u64, rows * (rows + 1) / 2 - spoiled.iter().sum::<u64>());
    let ours = Contender::dirtygate("dirtygate", &["run", "job.toml", "-D", "writer.path=clean.parquet"])
        .before(|| remove(&sandbox, &["clean.parquet", "dirty.csv", ".dirtygate"]))
        .check(|| {
            let query = "SELECT count(*), sum(order_id) FROM 'clean.parquet'";
            let found = succeed(
                Command::new("duckdb").args(["-csv", "-noheader", "-c", query]).current_dir(sandbox.dir()),
            );
            assert_eq!(found.trim(), expected, "DuckDB finds other rows than the clean ones");
        });
    let [figures] = bench.race(&sandbox, [ours]);
    vec![Row::memory(&format!("Orders to Parquet, {rows} rows, {:.2} s", figures.seconds), figures, 128.0)]
}
