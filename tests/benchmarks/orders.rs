//! Three million orders, 1% of them dirty, from CSV to CSV with the `csv` collector: the job, DuckDB's, and how it scales.

use std::collections::BTreeSet;
use std::process::Command;

use dirtygate_tests::orders::{COLUMNS, Orders};
use dirtygate_tests::{Sandbox, succeed};

use crate::measure::{Bench, Contender, Figures, remove};
use crate::table::Row;

/// Runs the job with `args` added. It must find exactly the `spoiled` records, and write exactly `clean`.
pub fn dirtygate<'a>(
    sandbox: &'a Sandbox,
    args: &[&str],
    spoiled: &'a [u64],
    clean: &'a [u8],
) -> Contender<'a> {
    Contender::dirtygate("dirtygate", &[&["run", "job.toml"], args].concat())
        .before(move || remove(sandbox, &["clean.csv", "dirty.csv", ".dirtygate"]))
        .check(move || {
            check_entries(sandbox, spoiled);
            assert!(sandbox.bytes("clean.csv") == clean, "dirtygate's clean output is wrong");
        })
}

pub fn check_entries(sandbox: &Sandbox, spoiled: &[u64]) {
    let found: Vec<u64> = sandbox.entries().iter().filter_map(|entry| entry.record_no).collect();
    assert!(found == spoiled, "dirtygate's {} records are not the {} spoiled", found.len(), spoiled.len());
}

/// What DuckDB is told of a job.
#[derive(Clone, Copy)]
pub struct DuckJob {
    pub input: &'static str,
    pub options: &'static str,
    pub condition: &'static str,
    /// That of the output.
    pub extension: &'static str,
}

impl DuckJob {
    pub const PLAIN: Self =
        Self { input: "orders.csv", options: "delim = ','", condition: "true", extension: "csv" };
}

/// The same job in DuckDB, which must find the same records.
pub fn duckdb<'a>(sandbox: &'a Sandbox, job: DuckJob, spoiled: &'a [u64]) -> Contender<'a> {
    let DuckJob { input, options, condition, extension } = job;
    let columns = COLUMNS.map(|(name, kind)| format!("{name}: '{kind}'")).join(", ");
    let output = format!("duck-clean.{extension}");
    let sql = format!(
        "COPY (FROM read_csv('{input}', header = true, auto_detect = false, {options}, quote = '\"', \
         escape = '\"', store_rejects = true, columns = {{{columns}}}) WHERE {condition}) TO '{output}'; \
         COPY reject_errors TO 'duck-rejects.csv';"
    );
    Contender::new("duckdb", &["duckdb", "-c", &sql])
        .before(move || remove(sandbox, &[&output, "duck-rejects.csv"]))
        .check(move || {
            let rejects = sandbox.rows("duck-rejects.csv");
            let line = rejects[0].iter().position(|name| name == "line").unwrap();
            // DuckDB's lines are records, and the header is the first.
            let found: BTreeSet<u64> =
                rejects[1..].iter().map(|row| row[line].parse::<u64>().unwrap() - 1).collect();
            assert!(
                found.iter().eq(spoiled),
                "DuckDB's {} records are not the {} spoiled",
                found.len(),
                spoiled.len()
            );
        })
}

pub fn duckdb_version() -> String {
    let version = succeed(Command::new("duckdb").arg("--version"));
    format!("DuckDB {}", version.split_whitespace().next().unwrap_or_default().trim_start_matches('v'))
}

/// The same job on two cores, and held to one.
pub fn cores(bench: &Bench) -> Vec<Row> {
    let sandbox = bench.sandbox();
    let orders = Orders::csv(bench.scaled(3_000_000), 0.01);
    let (spoiled, clean) = (orders.set_up(&sandbox), orders.clean());
    let [two, one] = bench.race(
        &sandbox,
        ["0,1", "0"].map(|cores| dirtygate(&sandbox, &[], &spoiled, &clean).under(&["taskset", "-c", cores])),
    );
    vec![Row::speed(&format!("Orders, {} rows, two cores", orders.rows), two, ("one core", one), 1.6)]
}

/// Ten times the rows must take no more memory, and no longer for each row.
pub fn tenfold(bench: &Bench) -> Vec<Row> {
    let [small, large] = [3_000_000, 30_000_000].map(|rows| {
        let (sandbox, orders) = (bench.sandbox(), Orders::csv(bench.scaled(rows), 0.01));
        let (spoiled, clean) = (orders.set_up(&sandbox), orders.clean());
        let [figures] = bench.race(&sandbox, [dirtygate(&sandbox, &[], &spoiled, &clean)]);
        figures
    });
    let (workload, scaled) = (
        format!("Orders, {} rows", bench.scaled(30_000_000)),
        Figures { seconds: 10.0 * small.seconds, ..small },
    );
    vec![
        Row::overhead(&workload, large, ("ten runs of a tenth", scaled), 10.0),
        Row::memory(&workload, large, 64.0),
    ]
}
