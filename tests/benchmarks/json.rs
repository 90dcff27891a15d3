//! The orders as JSON Lines, to JSON Lines, beside DuckDB's `read_json`.

use dirtygate_tests::orders::{COLUMNS, Orders};

use crate::measure::{Bench, Contender, remove};
use crate::orders::duckdb_version;
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, orders) = (&bench.sandbox(), Orders::json_lines(bench.scaled(3_000_000), 0.01));
    let (spoiled, clean) = (orders.set_up(sandbox), orders.clean());
    let ours = Contender::dirtygate("dirtygate", &["run", "job.toml"])
        .before(|| remove(sandbox, &["clean.jsonl", "dirty.csv", ".dirtygate"]))
        .check(|| {
            assert!(
                sandbox.entries().iter().filter_map(|entry| entry.record_no).eq(spoiled.iter().copied()),
                "dirtygate's records are not the spoiled ones"
            );
            assert!(sandbox.bytes("clean.jsonl") == clean, "dirtygate's clean output is wrong");
        });
    let columns = COLUMNS.map(|(name, kind)| format!("{name}: '{kind}'")).join(", ");
    let sql = format!(
        "COPY (FROM read_json('orders.jsonl', format = 'newline_delimited', ignore_errors = true, columns = {{{columns}}})) TO 'duck.jsonl' (FORMAT json)"
    );
    // DuckDB keeps no rejects of JSON. It makes a null of a value that doesn't fit, and only a note may be null otherwise.
    let duckdb = Contender::new("duckdb", &["duckdb", "-c", &sql])
        .before(|| remove(sandbox, &["duck.jsonl"]))
        .check(|| {
            let output = sandbox.read("duck.jsonl");
            let found = (1..)
                .zip(output.lines())
                .filter(|(_, line)| line.contains(":null,"))
                .map(|(number, _): (u64, _)| number);
            assert!(found.eq(spoiled.iter().copied()), "DuckDB's records are not the spoiled ones");
        });
    let [ours, peer] = bench.race(sandbox, [ours, duckdb]);
    vec![Row::speed(
        &format!("Orders as JSON Lines, {} rows", orders.rows),
        ours,
        (&duckdb_version(), peer),
        2.5,
    )]
}
