//! A feed that has nothing new among many files, and one that has many new ones.

use std::process::Command;

use dirtygate_tests::{Sandbox, dist, succeed};

use crate::measure::{Bench, Contender, Figures, remove};
use crate::table::Row;

const JOB: &str = "state-dir = 'state'
reader = { path = 'inbox/*.csv', each-file = true }
columns = { id = 'int not null', amount = 'decimal(10,2)' }
writer.path = 'clean/{stem}.csv'
dirty-data = { output-type = 'csv', max-rows = -1 }";
const RUN: [&str; 5] = ["run", "job.toml", "--quiet", "--summary", "summary.json"];

/// Each file has `rows` records, of which the first is dirty.
fn feed(bench: &Bench, files: u64, rows: u64) -> Sandbox {
    let sandbox = bench.sandbox();
    sandbox.write("job.toml", JOB);
    for file in 0..files {
        let clean: String = (1..rows).map(|row| format!("{},12.50\n", file * rows + row)).collect();
        sandbox.write(format!("inbox/orders-{file:05}.csv"), format!("id,amount\n{file},bad\n{clean}"));
    }
    sandbox
}

fn assert_loaded(sandbox: &Sandbox, files: u64, rows: u64) {
    let summary: serde_json::Value = serde_json::from_str(&sandbox.read("summary.json")).unwrap();
    assert!(summary["written"] == files * (rows - 1) && summary["dirty"] == files, "{summary}");
}

fn nothing_new(bench: &Bench) -> Row {
    let (files, rows) = (bench.scaled(10_000), 2000);
    let sandbox = feed(bench, files, rows);
    succeed(Command::new(dist("bin/dirtygate")).args(RUN).current_dir(sandbox.dir()));
    assert_loaded(&sandbox, files, rows);

    sandbox.write("ten.csv", format!("id,amount\n{}", "1,12.50\n".repeat(10)));
    sandbox.write(
        "ten.toml",
        "reader.path = 'ten.csv'\nwriter.path = 'ten-clean.csv'\ndirty-data.output-type = 'csv'",
    );
    let [ours, listing, start] = Bench { runs: 4 * bench.runs, ..*bench }.race(
        &sandbox,
        [
            Contender::dirtygate("nothing new", &RUN).check(|| assert_loaded(&sandbox, 0, rows)),
            Contender::new("ls -l", &["ls", "-l", "inbox"]),
            Contender::dirtygate("ten rows", &["run", "ten.toml"]),
        ],
    );
    let baseline = Figures { seconds: listing.seconds + start.seconds, ..listing };
    Row::slowdown(
        &format!("Nothing new among {files} loaded files"),
        ours,
        ("ls -l, and a job of ten rows", baseline),
        3.0,
    )
}

fn all_new(bench: &Bench, files: u64) -> Figures {
    let sandbox = feed(bench, files, 10);
    let contender = Contender::dirtygate("all new", &RUN)
        .before(|| remove(&sandbox, &["state", "clean", "dirty.csv"]))
        .check(|| assert_loaded(&sandbox, files, 10));
    let [figures] = bench.race(&sandbox, [contender]);
    figures
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let (few, many) = (bench.scaled(100), bench.scaled(1000));
    let baseline = (&*format!("{few} of them"), all_new(bench, few));
    vec![
        nothing_new(bench),
        Row::slowdown(&format!("{many} new files of ten rows"), all_new(bench, many), baseline, 15.0),
    ]
}
