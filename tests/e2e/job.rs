//! The main job: clean records to the writer, dirty ones to a collector.

use dirtygate_tests::{Sandbox, dist, read_entries};

use crate::{COLUMNS, INPUT, record_numbers, records, small_job};

#[test]
fn the_example_job_logs_and_stores_its_dirty_rows() {
    let sandbox = Sandbox::new();
    for name in ["orders.toml", "orders.csv"] {
        sandbox.copy(dist("examples").join(name), name);
    }
    let run = sandbox.dirtygate(&["run", "orders.toml"]).run().ok().counts(6, 4);
    assert_eq!(run.logged().len(), 4, "{run}");
    assert_eq!(record_numbers(&read_entries(&sandbox.path("out/dirty.csv"))), [3, 5, 6, 8]);
    assert_eq!(sandbox.rows("out/clean.csv").len(), 7);
}

#[test]
fn a_second_run_replaces_the_clean_output() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    sandbox.write("in.csv", records("."));
    sandbox.run(&[]).ok().counts(1, 0);
    assert_eq!(sandbox.read("clean.csv"), records("."));
}

#[test]
fn the_discard_writer_only_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", INPUT);
    sandbox
        .write("job.toml", format!("reader.path = 'in.csv'\nwriter.type = 'discard'\n[columns]\n{COLUMNS}"));
    let run = sandbox.run(&["dirty-data.max-rows=-1"]).ok().counts(3, 2);
    assert_eq!(run.stdout, "");
}

#[test]
fn fewer_records_than_min_records_fail_the_job() {
    let sandbox = small_job();
    sandbox.run(&["reader.min-records=6"]).exits(1).says(&["min-records"]);
    assert!(!sandbox.exists("clean.csv"));
    sandbox.run(&["reader.min-records=5"]).ok();
}

#[test]
fn a_dry_run_writes_nothing_to_standard_output() {
    let sandbox = small_job();
    let run = sandbox.job().args(&["--dry-run"]).set(&["writer.path=-", "writer.type=csv"]).run().ok();
    assert_eq!(run.stdout, "");
}

#[test]
fn a_null_in_the_only_column_reads_back_as_a_record() {
    let sandbox = Sandbox::with_job("id = 'int'", "");
    sandbox.write("in.jsonl", "{\"id\":1}\n{\"id\":null}\n{}\n{\"id\":4}\n");
    sandbox.run(&["reader.path=in.jsonl"]).ok().counts(4, 0);
    for (from, to) in [("clean.csv", "again.csv"), ("again.csv", "again.jsonl")] {
        sandbox.run(&[&format!("reader.path={from}"), &format!("writer.path={to}")]).ok().counts(4, 0);
    }
    assert_eq!(sandbox.read("again.jsonl"), "{\"id\":1}\n{\"id\":null}\n{\"id\":null}\n{\"id\":4}\n");
}
