//! The main job: clean records to the writer, dirty ones to a collector.

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, dist, read_entries};

use crate::{CLEAN, COLUMNS, INPUT, record_numbers, records, small_job};

#[test]
fn clean_records_are_written_and_dirty_ones_stored() {
    let sandbox = small_job();
    let run = sandbox.run(&[]).ok().counts(3, 2);
    assert_eq!(run.stdout, "");
    assert_eq!(sandbox.read("clean.csv"), CLEAN);
    assert_eq!(record_numbers(&sandbox.entries()), [2, 4]);
    assert_eq!(sandbox.read("in.csv"), INPUT);
    assert!(!sandbox.exists("clean.csv.part"));
}

#[test]
fn exactly_the_spoiled_orders_are_found_whatever_the_threads() {
    let orders = Orders::csv(100_000, 0.01);
    let clean = orders.clean();
    let stored = ["threads=1", "threads=2", "threads=7"].map(|threads| {
        let sandbox = Sandbox::new();
        let spoiled = orders.set_up(&sandbox);
        let dirty = spoiled.len() as u64;
        sandbox.run(&[threads]).ok().counts(orders.rows - dirty, dirty);
        assert_eq!(record_numbers(&sandbox.entries()), spoiled, "{threads}");
        assert!(sandbox.bytes("clean.csv") == clean, "the clean output differs with {threads}");
        sandbox.entries().iter().map(|entry| entry.without_run()).collect::<Vec<_>>()
    });
    assert!(stored[0] == stored[1] && stored[0] == stored[2], "the entries depend on the threads");
}

#[test]
fn an_input_that_is_all_dirty_is_all_stored() {
    let sandbox = Sandbox::new();
    let spoiled = Orders::csv(30_000, 1.0).set_up(&sandbox);
    let run = sandbox.run(&[]).ok().counts(0, 30_000);
    assert_eq!(run.summary().collected, 30_000);
    assert_eq!(record_numbers(&sandbox.entries()), spoiled);
    assert_eq!(sandbox.rows("clean.csv").len(), 1);
}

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
fn an_input_with_no_records_draws_a_warning() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,amount\n");
    sandbox.run(&[]).ok().counts(0, 0).says(&["no records"]);
    assert_eq!(sandbox.read("clean.csv"), "id,amount\n");
}

#[test]
fn fewer_records_than_min_records_fail_the_job() {
    let sandbox = small_job();
    sandbox.run(&["reader.min-records=6"]).exits(1).says(&["min-records"]);
    assert!(!sandbox.exists("clean.csv"));
    sandbox.run(&["reader.min-records=5"]).ok();
}

#[test]
fn a_dry_run_counts_and_writes_nothing() {
    let sandbox = small_job();
    sandbox.job().args(&["--dry-run"]).run().ok().counts(3, 2);
    assert_eq!(sandbox.names(), ["in.csv", "job.toml"]);
    let run = sandbox.job().args(&["--dry-run"]).set(&["writer.path=-", "writer.type=csv"]).run().ok();
    assert_eq!(run.stdout, "");
}

#[test]
fn a_dry_run_applies_the_limits() {
    let sandbox = small_job();
    sandbox
        .job()
        .args(&["--dry-run"])
        .set(&["dirty-data.max-rows=2"])
        .run()
        .stopped_by("max-rows")
        .counts(2, 2);
    assert_eq!(sandbox.names(), ["in.csv", "job.toml"]);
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
