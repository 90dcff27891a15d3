//! A reference that changes between a stop and its resume. No record may be both written and replayed.

use std::fs;

use dirtygate_tests::{MysqlServer, Sandbox};

use super::job;
use crate::durability::run_until_step;
use crate::fixing::{command, edit, reported};
use crate::tables::{end, server};

const ROWS: u64 = 9000;
const TABLE: &str = "CREATE TABLE dst (n INT, customer INT)";

/// Two files, in which each thousandth record has the customer 2, and the next one has 3. Only 1 is known.
fn orders() -> Sandbox {
    let sandbox =
        job("n = 'int'\ncustomer = { type = 'int', references = { path = 'customers.csv' } }", "", "");
    edit(&sandbox, "job.toml", "in.csv", "in/*.csv");
    for (name, numbers) in [("in/a.csv", 1..=ROWS / 2), ("in/b.csv", ROWS / 2 + 1..=ROWS)] {
        let rows: String =
            numbers.map(|n| format!("{n},{}\n", [2, 3].get(n as usize % 1000).unwrap_or(&1))).collect();
        sandbox.write(name, format!("n,customer\n{rows}"));
    }
    sandbox.write("customers.csv", "customer\n1\n");
    sandbox
}

fn into_table(server: &MysqlServer) -> Sandbox {
    let sandbox = orders();
    edit(&sandbox, "job.toml", "path = 'clean.csv'", &end(server, "dst"));
    sandbox
}

/// The customer 2 becomes known before the resume, and 3 after it.
#[track_caller]
fn resume_and_replay(sandbox: &Sandbox, written: impl Fn() -> Vec<u64>) {
    sandbox.write("customers.csv", "customer\n1\n2\n");
    let dirty = sandbox.job().args(&["--resume"]).run().ok().summary().dirty;
    let [unresolved, resolved, missing] = reported(sandbox, ["dirty", "resolved", "missing"]);
    assert_eq!((unresolved + resolved, missing), (dirty, 0));
    sandbox.write("customers.csv", "customer\n1\n2\n3\n");
    command(sandbox, "replay", &[]).run().ok();
    let mut numbers = written();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(1..=ROWS), "rows are lost or doubled");
}

/// `meanwhile` is done after each kill.
fn kill_at_each_step(
    sandbox: &Sandbox,
    meanwhile: impl Fn(),
    reset: impl Fn(),
    written: impl Fn() -> Vec<u64>,
) {
    for step in 1.. {
        let is_killed = run_until_step(sandbox, sandbox.job(), step).killed;
        meanwhile();
        resume_and_replay(sandbox, &written);
        if !is_killed {
            assert!(step > 10, "a run took only {step} steps");
            break;
        }
        sandbox.shell("rm -rf .dirtygate clean.csv dirty.csv*").run().ok();
        sandbox.write("customers.csv", "customer\n1\n");
        reset();
    }
}

#[test]
fn after_a_kill_each_row_reaches_a_file_once() {
    let sandbox = orders();
    let written = || sandbox.rows("clean.csv")[1..].iter().map(|row| row[0].parse().unwrap()).collect();
    kill_at_each_step(&sandbox, || (), || (), written);
}

#[test]
fn after_a_kill_and_an_early_replay_each_row_reaches_a_table_once() {
    let server = server(&[], &[TABLE]);
    let sandbox = into_table(&server);
    let replay_early = || {
        sandbox.write("customers.csv", "customer\n1\n2\n");
        assert!(matches!(command(&sandbox, "replay", &[]).run().code, 0 | 5));
    };
    kill_at_each_step(
        &sandbox,
        replay_early,
        || server.execute("DELETE FROM dst"),
        || server.query("SELECT n FROM dst"),
    );
}

#[test]
fn an_atomic_load_that_a_limit_has_stopped_gets_each_row_once() {
    let server = server(&[], &[TABLE]);
    let sandbox = into_table(&server);
    edit(&sandbox, "job.toml", "[writer]", "[writer]\natomic = true");
    sandbox.run(&["dirty-data.max-rows=12"]).stopped_by("max-rows");
    resume_and_replay(&sandbox, || server.query("SELECT n FROM dst"));
}

#[test]
fn a_resume_is_refused_if_it_would_read_another_reference() {
    let sandbox = orders();
    fs::copy(sandbox.path("customers.csv"), sandbox.path("other.csv")).unwrap();
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
    for key in ["path=other.csv", "column=id", "skip-rows=1"] {
        let resume = sandbox.job().args(&["--resume"]).set(&[format!("columns.customer.references.{key}")]);
        resume.run().exits(2).says(&["the rule \"customer.references\" has changed"]);
    }
}
