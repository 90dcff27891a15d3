//! The orders through the Python package: as a frame, and on Spark. Each script times its own calls, so that neither
//! Python's start nor Spark's counts.

use std::process::Command;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, root, succeed};

use crate::measure::{Bench, Figures, median};
use crate::table::Row;

pub struct Workload {
    pub sandbox: Sandbox,
    /// The number of dirty orders, and the sum of the clean ones' ids.
    expected: String,
}

impl Workload {
    fn new(bench: &Bench, rows: u64) -> Self {
        let sandbox = bench.sandbox();
        let spoiled = Orders::csv(rows, 0.01).set_up(&sandbox);
        Self::of(sandbox, rows, &spoiled)
    }

    pub fn of(sandbox: Sandbox, rows: u64, spoiled: &[u64]) -> Self {
        let expected = format!("{} {}", spoiled.len(), rows * (rows + 1) / 2 - spoiled.iter().sum::<u64>());
        Self { sandbox, expected }
    }

    /// The script prints a line for each time that it takes: the seconds, and then what it has found.
    pub fn times(&self, script: &str, args: &[&str]) -> Vec<f64> {
        let mut python = Command::new(
            std::env::current_exe().unwrap().parent().unwrap().with_file_name("python/bin/python"),
        );
        python.arg(root().join("tests/benchmarks").join(script)).args(args).current_dir(self.sandbox.dir());
        let seconds = |line: &str| {
            eprintln!("{args:?}: {line}");
            let (seconds, found) = line.split_once(' ').unwrap();
            assert_eq!(found, self.expected, "{args:?} finds other rows than the clean ones");
            seconds.parse().unwrap()
        };
        succeed(python.env_remove("DIRTYGATE_STATE_DIR")).lines().map(seconds).collect()
    }
}

/// `times` are those of `N` contenders that have taken turns. Their memory is not measured.
fn figures<const N: usize>(times: &[f64]) -> [Figures; N] {
    std::array::from_fn(|contender| Figures {
        seconds: median(times.iter().copied().skip(contender).step_by(N).collect()),
        mebibytes: 0.0,
    })
}

pub fn frames(bench: &Bench) -> Vec<Row> {
    let rows = bench.scaled(3_000_000);
    let workload = Workload::new(bench, rows);
    let tools = ["dirtygate", "dataframely", "pandera"].repeat(bench.runs);
    let times: Vec<f64> = tools.iter().flat_map(|tool| workload.times("frames.py", &[tool])).collect();
    let [ours, dataframely, pandera] = figures(&times);
    let name = format!("Gate.split, {rows} orders as text");
    vec![
        Row::speed(&name, ours, ("dataframely", dataframely), 2.0),
        Row::speed(&name, ours, ("pandera", pandera), 3.0),
    ]
}

pub fn spark(bench: &Bench) -> Vec<Row> {
    let rows = bench.scaled(3_000_000);
    let args = ["2", &bench.runs.to_string(), "dirtygate", "spark"];
    let [ours, own] = figures(&Workload::new(bench, rows).times("on_spark.py", &args));
    vec![Row::speed(&format!("spark.run to Parquet, {rows} orders"), ours, ("Spark's reader", own), 2.0)]
}

pub fn spark_tenfold(bench: &Bench) -> Vec<Row> {
    let rows = bench.scaled(30_000_000);
    let workload = Workload::new(bench, rows);
    let counts = ["2", "1"].repeat(bench.runs);
    let times: Vec<f64> = counts
        .iter()
        .flat_map(|executors| workload.times("on_spark.py", &[executors, "1", "dirtygate"]))
        .collect();
    let [two, one] = figures(&times);
    vec![Row::speed(
        &format!("spark.run to Parquet, {rows} orders, two executors"),
        two,
        ("One executor", one),
        1.5,
    )]
}
