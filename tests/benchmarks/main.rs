//! Runs workloads beside their peers and prints how each target stands, as a Markdown table.
//!
//! A workload is a module with a `run` function, and a line in `WORKLOADS`. It panics if a tool's result
//! is wrong. A missed target is reported and is not an error.

mod checkpoints;
mod collect;
mod feed;
mod growth;
mod isolation;
mod json;
mod kafka_connect;
mod kafka_partitions;
mod kafka_read;
mod load;
mod measure;
mod orders;
mod parquet;
mod postgres;
mod python;
mod report;
mod rules;
mod shapes;
mod start;
mod storm;
mod table;
mod workbook;

use std::process::ExitCode;

use crate::measure::Bench;
use crate::table::Row;

type Workload = fn(&Bench) -> Vec<Row>;

const WORKLOADS: &[(&str, Workload)] = &[
    ("plain", shapes::plain),
    ("quoted", shapes::quoted),
    ("tabs", shapes::tabs),
    ("european", shapes::european),
    ("constrained", shapes::constrained),
    ("gzip", shapes::gzip),
    ("to-json", shapes::to_json),
    ("to-parquet", shapes::to_parquet),
    ("cores", orders::cores),
    ("tenfold", orders::tenfold),
    ("rules", rules::run),
    ("rules-tenfold", rules::tenfold),
    ("storm", storm::run),
    ("json", json::run),
    ("workbook", workbook::run),
    ("parquet-tenfold", parquet::tenfold),
    ("frames", python::frames),
    ("spark", python::spark),
    ("spark-tenfold", python::spark_tenfold),
    ("storm-mysql", storm::into_mysql),
    ("storm-program", storm::into_program),
    ("collect", collect::run),
    ("start", start::run),
    ("report", report::run),
    ("feed", feed::run),
    ("growth", growth::run),
    ("isolation", isolation::run),
    ("checkpoints", checkpoints::run),
    ("table", load::run),
    ("postgres", postgres::run),
    ("kafka-read", kafka_read::run),
    ("kafka-connect", kafka_connect::run),
    ("kafka-partitions", kafka_partitions::run),
];

fn parse(mut args: impl Iterator<Item = String>) -> Option<(Bench, Vec<(&'static str, Workload)>)> {
    let (mut bench, mut chosen) = (Bench { runs: 5, scale: 1.0 }, Vec::new());
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--runs" => bench.runs = args.next()?.parse().ok().filter(|&runs| runs > 0)?,
            "--scale" => bench.scale = args.next()?.parse().ok().filter(|&scale| scale > 0.0)?,
            name => chosen.push(*WORKLOADS.iter().find(|workload| workload.0 == name)?),
        }
    }
    Some((bench, if chosen.is_empty() { WORKLOADS.to_vec() } else { chosen }))
}

fn main() -> ExitCode {
    let Some((bench, workloads)) = parse(std::env::args().skip(1)) else {
        let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.0).collect();
        eprintln!(
            "usage: tests/bench [--runs N] [--scale FACTOR] [WORKLOAD...]\nworkloads: {}",
            names.join(", ")
        );
        return ExitCode::from(2);
    };
    let mut rows = Vec::new();
    for (name, run) in workloads {
        eprintln!("== {name}");
        rows.extend(run(&bench));
    }
    table::print(&bench, &rows);
    ExitCode::SUCCESS
}
