//! Rules in a replay, which can't let in a duplicate of its own run.

use dirtygate_tests::Sandbox;

use super::{job, key_files, warnings};
use crate::durability::run_until_step;
use crate::fixing::{command, edit, fix, report};
use crate::tables::{end, server};

const COLUMNS: &str = "id = { type = 'int', unique = true }\namount = 'int'";
const ANY_AMOUNT: [&str; 2] = ["-D", "columns.amount=text"];

fn ids(sandbox: &Sandbox, file: &str) -> Vec<String> {
    sandbox.rows(file).into_iter().skip(1).map(|mut row| row.remove(0)).collect()
}

#[test]
fn a_replayed_row_is_held_to_the_runs_rows_and_to_earlier_replays() {
    let sandbox = job(COLUMNS, "", "id,amount\n1,a\n1,1\n2,b\n2,c\n1,2\nx,3\ny,4\n");
    sandbox.run(&[]).ok().counts(1, 6);
    command(&sandbox, "replay", &ANY_AMOUNT).args(&["--dry-run"]).run().exits(5).counts(1, 5);
    command(&sandbox, "replay", &ANY_AMOUNT).run().exits(5).counts(1, 5);
    command(&sandbox, "replay", &ANY_AMOUNT).run().exits(5).counts(0, 5);
    fix(&sandbox, "fix.csv", &[("x,3", "2,3"), ("y,4", "3,4")]).exits(5).counts(1, 4);
    assert_eq!(ids(&sandbox, "clean.csv"), ["1", "2", "3"]);
    let report = report(&sandbox, &[]).to_string();
    assert!(report.contains(r#"id = \"2\" is a duplicate of in.csv line 4"#), "{report}");
}

#[test]
fn each_entry_is_held_to_the_keys_of_its_own_run() {
    for settings in [
        &["writer.path=out/{stem}.csv", "reader.each-file=true", "reader.path=?.csv"][..],
        &["writer.path=-"],
    ] {
        let sandbox = job(COLUMNS, "", "");
        sandbox.write("a.csv", "id,amount\n1,1\n1,x\n2,x\n");
        sandbox.write("b.csv", "id,amount\n2,1\n1,x\n2,x\n");
        for input in ["reader.path=a.csv", "reader.path=b.csv"] {
            sandbox.job().set(&[input]).set(settings).run().ok();
        }
        command(&sandbox, "replay", &ANY_AMOUNT).set(settings).run().exits(5).counts(2, 2);
        command(&sandbox, "replay", &ANY_AMOUNT).set(settings).run().exits(5).counts(0, 2);
    }
}

#[test]
fn without_the_runs_keys_a_replay_is_refused_unless_the_rule_only_warns() {
    for (before, harm, words) in [
        (&[][..], "rm .dirtygate/job/unique-keys/*", "is missing"),
        (&[], "truncate -s -13 .dirtygate/job/unique-keys/*", "is damaged"),
        (&["rules.once.unique=amount"], "true", "had no unique rule on these columns"),
        (&["columns.id=text"], "true", "with these types"),
    ] {
        let sandbox = job("id = 'int'\namount = 'int'", "once = { unique = 'id' }", "id,amount\n01,1\n1,x\n");
        sandbox.run(before).ok().counts(1, 1);
        sandbox.shell(harm).run().ok();
        let clean = sandbox.read("clean.csv");
        command(&sandbox, "replay", &ANY_AMOUNT).run().exits(2).says(&[
            "rule \"once\"",
            words,
            "nothing was replayed",
        ]);
        assert_eq!(sandbox.read("clean.csv"), clean);
        let run = command(&sandbox, "replay", &ANY_AMOUNT).set(&["rules.once.severity=warn"]).run();
        run.ok().counts(1, 0).says(&["doesn't know the keys"]);
    }
}

#[test]
fn keys_are_not_trusted_once_rows_were_written_without_their_rule() {
    const INPUT: &str = "id,amount\n1,a\n1,1\n2,b\n2,c\n";
    let replayed = job(COLUMNS, "", INPUT);
    replayed.run(&[]).ok();
    let without_rule = ["columns.id.unique=false", "columns.amount={ type = 'text', one-of = ['b'] }"];
    command(&replayed, "replay", &[]).set(&without_rule).run().exits(5).counts(1, 2);

    let resumed = job(COLUMNS, "", INPUT);
    resumed.run(&["columns.id.severity=warn", "dirty-data.max-rows=1"]).stopped_by("max-rows");
    resumed.job().args(&["--resume"]).set(&["columns.id.unique=false"]).run().ok();

    for (sandbox, words) in [(replayed, "replayed without that rule"), (resumed, "had no unique rule")] {
        command(&sandbox, "replay", &ANY_AMOUNT).run().exits(2).says(&[words]);
        command(&sandbox, "replay", &ANY_AMOUNT).set(&["columns.id.severity=warn"]).run().ok();
    }
}

#[test]
fn a_key_column_may_be_widened_for_a_replay() {
    for kind in ["bigint", "decimal", "text"] {
        let sandbox = job(COLUMNS, "", "id,amount\n1,1\n1,x\n3000000000,1\n");
        sandbox.run(&[]).ok();
        command(&sandbox, "replay", &ANY_AMOUNT)
            .set(&[format!("columns.id.type={kind}")])
            .run()
            .exits(5)
            .counts(1, 1);
    }
}

#[test]
fn the_keys_stay_until_the_last_entry_is_closed_and_a_prune_takes_none_that_is_needed() {
    let sandbox = job(COLUMNS, "", "id,amount\n1,a\n1,b\n2,1\n");
    sandbox.run(&[]).ok();
    command(&sandbox, "replay", &ANY_AMOUNT).run().exits(5).counts(1, 1);
    command(&sandbox, "prune", &["--older-than", "0"]).run().ok().counts(0, 1);
    command(&sandbox, "replay", &ANY_AMOUNT).run().exits(5).counts(0, 1);

    // An entry that is away for now is not closed.
    sandbox.shell("mv dirty.csv away && dirtygate replay job.toml && mv away dirty.csv").run().ok();
    assert_eq!(key_files(&sandbox), 1);
    command(&sandbox, "dismiss", &["--rule", "other"]).run().ok().counts(0, 0);
    command(&sandbox, "dismiss", &["--rule", "id.unique"]).run().ok().counts(0, 1);
    assert_eq!(key_files(&sandbox), 0);
    command(&sandbox, "prune", &["--older-than", "0"]).run().ok();
    sandbox.shell("! cat .dirtygate/job/ledger/*.log").run().ok();
}

#[test]
fn a_replay_reads_the_references_as_they_are_now_and_counts_warnings() {
    let rules = "known = { columns = 'id', references = { path = 'ids.csv' } }\nsmall = { check = 'amount < 5', severity = 'warn' }";
    let sandbox = job(COLUMNS, rules, "id,amount\n1,1\n2,9\n3,1\n");
    sandbox.write("ids.csv", "id\n1\n");
    sandbox.run(&[]).ok().counts(1, 2);
    std::fs::remove_file(sandbox.path("ids.csv")).unwrap();
    command(&sandbox, "replay", &[]).run().exits(1).says(&["can't read its reference"]);
    sandbox.write("ids.csv", "id\n2\n3\n");
    assert_eq!(
        warnings(&command(&sandbox, "replay", &[]).run().ok().counts(2, 0)),
        (1, r#"{"small":1}"#.into())
    );
    assert_eq!(key_files(&sandbox), 0);
}

#[test]
fn a_fix_that_looks_like_a_spreadsheets_doing_counts_in_any_column_of_the_broken_rule() {
    let sandbox =
        job("zip = 'text'\nland = 'text'", "r = \"land <> 'CH' or length(zip) = 4\"", "zip,land\n08001,CH\n");
    sandbox.run(&[]).ok().counts(0, 1);
    fix(&sandbox, "fix.csv", &[("08001,CH", "8001,CH")]).ok().counts(1, 0);
}

#[test]
fn a_resumed_run_knows_the_keys_that_a_replay_has_taken_meanwhile() {
    let server = server(&[], &["CREATE TABLE dst (id INT, amount TEXT)"]);
    let sandbox = job(COLUMNS, "", "id,amount\n1,1\n2,x\n2,2\n3,3\n");
    edit(&sandbox, "job.toml", "path = 'clean.csv'", &end(&server, "dst"));
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
    command(&sandbox, "replay", &ANY_AMOUNT).run().ok().counts(1, 0);
    sandbox.job().args(&["--resume"]).run().ok().counts(2, 2);
    assert_eq!(server.query::<String>("SELECT amount FROM dst ORDER BY id"), ["1", "x", "3"]);
}

/// Each id is on two entries, in different batches.
fn kill_replay_at_each_step(writer: &str, reset: impl Fn(), ids: impl Fn(&Sandbox) -> Vec<u64>) {
    const IDS: u64 = 4500;
    let rows: String = (0..2 * IDS).map(|number| format!("{},x\n", number % IDS + 1)).collect();
    let sandbox = job(COLUMNS, "", format!("id,amount\n1,1\n{rows}"));
    edit(&sandbox, "job.toml", "path = 'clean.csv'", writer);
    sandbox.run(&[]).ok().counts(1, 2 * IDS);
    sandbox.shell("cp -a . ~/start").run().ok();
    for step in 1.. {
        let is_killed = run_until_step(&sandbox, command(&sandbox, "replay", &ANY_AMOUNT), step).killed;
        assert_eq!(command(&sandbox, "replay", &ANY_AMOUNT).run().exits(5).summary().dirty, IDS + 1);
        assert!(ids(&sandbox).into_iter().eq(1..=IDS), "a kill at step {step} has lost or doubled a key");
        if !is_killed {
            assert!(step > 6, "a replay took only {step} steps");
            break;
        }
        sandbox.shell("find . -mindepth 1 -delete && cp -a ~/start/. .").run().ok();
        reset();
    }
}

#[test]
fn a_killed_replay_into_a_file_takes_each_key_with_its_row() {
    let in_file =
        |sandbox: &Sandbox| ids(sandbox, "clean.csv").iter().map(|id| id.parse().unwrap()).collect();
    kill_replay_at_each_step("path = 'clean.csv'", || (), in_file);
}

#[test]
fn a_killed_replay_into_a_table_takes_each_key_with_its_row() {
    let server = server(&[], &["CREATE TABLE dst (id INT, amount TEXT)"]);
    let reset = || server.execute("DELETE FROM dst WHERE id > 1");
    kill_replay_at_each_step(&end(&server, "dst"), reset, |_| server.query("SELECT id FROM dst ORDER BY id"));
}
