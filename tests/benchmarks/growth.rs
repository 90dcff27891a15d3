//! Jobs that are large in one odd way, each at two sizes: time may grow as the size does, and memory hardly.

use std::fs::File;
use std::io::Write;

use dirtygate_tests::Sandbox;

use crate::measure::{Bench, Contender, Figures, remove};
use crate::table::Row;

const RUN: [&str; 2] = ["run", "job.toml"];
const REPLAY: [&str; 4] = ["replay", "job.toml", "--from", "fix.csv"];

/// What is counted, the smaller size, and how to measure one size.
type Case = (&'static str, u64, fn(&Bench, u64) -> Figures);

const CASES: [Case; 7] = [
    ("`not null` columns that 20,000 lines of `{}` lack", 100, missing_columns),
    ("declared columns", 6000, declared_columns),
    ("files of a glob, in `report`", 10_000, report_after_a_glob),
    ("rotated files", 500, rotated_files),
    ("columns in `replay --from`", 600, wide_replay),
    ("kB in `replay --from`", 8500, long_replay),
    ("MB of `dirty.csv` beside a tiny run", 100, beside_a_large_file),
];

pub fn run(bench: &Bench) -> Vec<Row> {
    let mut rows = Vec::new();
    for (what, size, measure) in CASES {
        let size = bench.scaled(size);
        let workload = format!("{} {what}", 10 * size);
        eprintln!("{workload}");
        let [small, large] = [size, 10 * size].map(|size| measure(bench, size));
        rows.extend([
            Row::slowdown(&workload, large, ("a tenth", small), 15.0),
            Row::memory(&workload, large, 128.0),
        ]);
    }
    rows
}

fn job(bench: &Bench, input: &str, columns: &str, keys: &str) -> Sandbox {
    let sandbox = bench.sandbox();
    let ends = format!("reader.path = '{input}'\nwriter.path = 'clean.csv'");
    let collector = format!("[dirty-data]\noutput-type = 'csv'\nmax-rows = -1\n{keys}");
    sandbox.write("job.toml", format!("{ends}\n[columns]\n{columns}\n{collector}\n"));
    sandbox
}

fn joined(count: u64, separator: &str, item: impl Fn(u64) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn int_columns(count: u64) -> String {
    joined(count, "\n", |at| format!("c{at} = 'int not null'"))
}

/// Times a command, whose summary must have these counts of written and dirty records.
fn time(bench: &Bench, sandbox: &Sandbox, args: &[&str], before: impl Fn(), counts: [u64; 2]) -> Figures {
    let command = Contender::dirtygate("dirtygate", &[args, &["--summary", "summary.json"]].concat());
    let check = || {
        let summary = &sandbox.json_lines("summary.json")[0];
        assert_eq!(["written", "dirty"].map(|key| summary[key].as_u64().unwrap()), counts);
    };
    let [figures] = bench.race(sandbox, [command.before(before).check(check)]);
    figures
}

fn time_first_run(bench: &Bench, sandbox: &Sandbox, counts: [u64; 2]) -> Figures {
    time(bench, sandbox, &RUN, || remove(sandbox, &["out", "dirty.csv", ".dirtygate"]), counts)
}

fn missing_columns(bench: &Bench, columns: u64) -> Figures {
    // The entries come to gigabytes.
    let sandbox = job(bench, "in.jsonl", &int_columns(columns), "csv.path = '/dev/null'");
    sandbox.write("in.jsonl", "{}\n".repeat(20_000));
    time_first_run(bench, &sandbox, [0, 20_000])
}

/// A job whose 20 records each have `last` in the last of their `columns`.
fn wide_job(bench: &Bench, columns: u64, last: &str) -> Sandbox {
    let sandbox = job(bench, "in.csv", &int_columns(columns), "");
    let record = format!("{}{last}\n", "1,".repeat(columns as usize - 1));
    sandbox.write("in.csv", joined(columns, ",", |at| format!("c{at}")) + "\n" + &record.repeat(20));
    sandbox
}

fn declared_columns(bench: &Bench, columns: u64) -> Figures {
    time_first_run(bench, &wide_job(bench, columns, "1"), [20, 0])
}

fn report_after_a_glob(bench: &Bench, files: u64) -> Figures {
    let sandbox = job(bench, "days/*.csv", &int_columns(1), "");
    for at in 0..files {
        sandbox.write(format!("days/{at}.csv"), format!("c0\nx{at}\n"));
    }
    sandbox.run(&[]).ok();
    time(bench, &sandbox, &["report", "job.toml"], || (), [0, files])
}

fn rotated_files(bench: &Bench, files: u64) -> Figures {
    let sandbox = job(bench, "in.csv", &int_columns(1), "csv.path = 'out/dirty.csv'\ncsv.max-bytes = 1");
    sandbox.write("in.csv", "c0\n".to_owned() + &"x\n".repeat(files as usize));
    let figures = time_first_run(bench, &sandbox, [0, files]);
    assert_eq!(sandbox.path("out").read_dir().unwrap().count() as u64, files);
    figures
}

/// Times the replay of an export in which each of the `records` has had its `bad` made a number.
fn time_replay(bench: &Bench, sandbox: &Sandbox, records: u64) -> Figures {
    sandbox.run(&[]).ok().counts(0, records);
    sandbox.dirtygate(&["export", "job.toml", "--to", "fix.csv"]).run().ok();
    sandbox.write("fix.csv", sandbox.read("fix.csv").replace(",bad,", ",7,"));
    let header = sandbox.read("clean.csv");
    let undo = || {
        remove(sandbox, &[".dirtygate/job/ledger"]);
        sandbox.write("clean.csv", &header);
    };
    time(bench, sandbox, &REPLAY, undo, [records, 0])
}

fn wide_replay(bench: &Bench, columns: u64) -> Figures {
    time_replay(bench, &wide_job(bench, columns, "bad"), 20)
}

fn long_replay(bench: &Bench, kilobytes: u64) -> Figures {
    let sandbox = job(bench, "in.csv", &int_columns(2), "");
    // An exported row has about 170 bytes.
    let records = kilobytes * 1000 / 170;
    let record = |at| format!("{at},{},bad\n", "a note ".repeat(11));
    sandbox.write("in.csv", "c0,note,c1\n".to_owned() + &joined(records, "", record));
    time_replay(bench, &sandbox, records)
}

fn beside_a_large_file(bench: &Bench, megabytes: u64) -> Figures {
    let sandbox = job(bench, "in.csv", &int_columns(1), "");
    sandbox.write("in.csv", "c0\n1\nx\n");
    sandbox.run(&[]).ok();
    let stored = sandbox.read("dirty.csv");
    let row = stored.split_once('\n').unwrap().1;
    let megabyte = row.repeat(1_000_000 / row.len());
    let mut file = File::options().append(true).open(sandbox.path("dirty.csv")).unwrap();
    (0..megabytes).for_each(|_| file.write_all(megabyte.as_bytes()).unwrap());
    time(bench, &sandbox, &RUN, || (), [1, 1])
}
