//! Runs without `each-file`: what `--resume` refuses, and what a feed makes of the files that they have loaded.

use std::fs;

use dirtygate_tests::{MysqlServer, Run, Sandbox};

use super::{day, files, into_files, into_table};
use crate::fixing::{edit, fix, history, reported};
use crate::tables::stored_loads::fixture;
use crate::tables::{KEYED, KEYLESS, ids, server};

const EACH_FILE: [&str; 1] = ["reader.each-file=true"];

fn plain_glob(server: &MysqlServer) -> Sandbox {
    let sandbox = into_table(server);
    edit(&sandbox, "job.toml", "each-file = true", "");
    sandbox
}

fn resume(sandbox: &Sandbox, settings: &[&str]) -> Run {
    sandbox.job().args(&["--resume"]).set(settings).run()
}

#[test]
fn turning_it_on_after_version_1_loads_only_the_new_files() {
    // Version 1 loaded `a.csv` and `b.csv`. Git has given them other times since.
    let (sandbox, server) = fixture("table-glob");
    sandbox.write("inbox/c.csv", day(5..=6, 0));
    resume(&sandbox, &[]).exits(2).says(&["inbox/a.csv", "reader.each-file"]);

    sandbox.copy(sandbox.path("inbox/b.csv"), "inbox/0.csv");
    let run = sandbox.run(&EACH_FILE).ok().says(&["inbox/0.csv is passed over: it is a copy of inbox/b.csv"]);
    assert_eq!((files(&run), ids(&server)), (vec!["c.csv finished 2 0".into()], vec![1, 3, 4, 5, 6]));
    sandbox.run(&EACH_FILE).ok().counts(0, 0).never_shows("warning:");
    let runs = history(&sandbox);
    assert!(runs[0]["status"] == "finished" && runs[0]["read"].is_null() && runs[1]["written"] == 2);

    edit(&sandbox, "job.toml", "[reader]", "[reader]\neach-file = true");
    fix(&sandbox, "fix.csv", &[("2,,", "2,b,")]).ok().counts(1, 0);
    assert_eq!(ids(&server), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_file_that_has_changed_since_version_1_loaded_it_is_not_added_to_its_old_rows() {
    let (sandbox, server) = fixture("table-glob");
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    sandbox.run(&EACH_FILE).exits(3).says(&["run --reload inbox/a.csv"]);
    assert_eq!(ids(&server), [1, 3, 4]);
    server.execute("DELETE FROM dst WHERE id = 1");
    sandbox.job().args(&["--reload", "inbox/a.csv"]).set(&EACH_FILE).run().ok();
    assert_eq!((ids(&server), reported(&sandbox, ["dirty", "superseded"])), (vec![1, 2, 3, 4], [0, 1]));
}

#[test]
fn a_load_that_version_1_left_half_done_must_be_finished_first() {
    let (sandbox, server) = fixture("table-load");
    sandbox.set_time("in.csv", 1_700_000_000);
    resume(&sandbox, &EACH_FILE).exits(2).says(&["half done"]);
    let preview = ["reader.each-file=true", "writer.type=discard", "dirty-data.csv.path=preview.csv"];
    sandbox.run(&preview).ok();
    sandbox.run(&EACH_FILE).exits(2).says(&["half done"]);
    resume(&sandbox, &["reader.each-file=false"]).ok();
    sandbox.run(&EACH_FILE).ok().counts(0, 0);
    assert_eq!(ids(&server), [1, 3, 4]);
}

#[test]
fn a_large_file_that_only_its_start_can_be_compared_with_draws_a_warning() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = plain_glob(&server);
    for name in ["a", "b"] {
        sandbox
            .write(format!("inbox/{name}.csv"), day(1..=10_000, 0).replace('v', name).replacen(name, "v", 1));
    }
    sandbox.run(&["writer.type=discard"]).ok();
    sandbox.run(&[]).ok();
    sandbox.set_time("inbox/b.csv", 1_700_000_000);
    let run = sandbox.run(&EACH_FILE).ok().counts(0, 0).says(&["inbox/b.csv counts as loaded", "--reload"]);
    run.never_shows("inbox/a.csv");
}

#[test]
fn an_earlier_days_file_counts_as_loaded_under_its_new_name() {
    let server = server(&[], &[KEYLESS]);
    for renamed in ["inbox/0.csv", "inbox/z.csv"] {
        server.execute("DELETE FROM dst");
        let sandbox = plain_glob(&server);
        for date in 1..=2 {
            sandbox.write("inbox/orders.csv", day(date..=date, 0));
            sandbox.run(&[]).ok();
        }
        sandbox.write(renamed, day(1..=1, 0));
        sandbox.run(&EACH_FILE).ok().counts(0, 0);
        assert_eq!(ids(&server), [1, 2]);
    }
}

#[test]
fn a_new_file_that_only_starts_like_an_earlier_one_is_loaded() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = plain_glob(&server);
    let start = day(1..=10_000, 0);
    sandbox.write("inbox/m.csv", format!("{start}1,end\n"));
    sandbox.run(&[]).ok();
    sandbox.write("inbox/a.csv", format!("{start}2,end\n"));
    sandbox.write("inbox/z.csv", format!("{start}3,end\n"));
    assert_eq!(files(&sandbox.run(&EACH_FILE).ok()), ["a.csv finished 10001 0", "z.csv finished 10001 0"]);
}

#[test]
fn an_earlier_runs_output_keeps_its_rows_and_gets_its_replayed_ones() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=1, 0) + "2x,v2\n");
    sandbox.run(&["reader.each-file=false", "writer.path=all.jsonl"]).ok();
    // A run that stopped, and that the feed will never finish.
    sandbox.write("inbox/bad.csv", day(9..=9, 3));
    sandbox.run(&["reader.each-file=false", "reader.path=inbox/bad.csv", "writer.path=bad.csv"]).exits(3);
    fs::remove_file(sandbox.path("inbox/bad.csv")).unwrap();
    sandbox.run(&[]).ok().counts(0, 0);

    fix(&sandbox, "fix.csv", &[("2x,", "2,")]).ok().counts(1, 0);
    assert_eq!((sandbox.json_lines("all.jsonl").len(), sandbox.exists("clean")), (2, false));
    sandbox.write("inbox/a.txt", day(3..=3, 0));
    sandbox.run(&[]).exits(3).says(&["belongs to inbox/a.csv"]);
}

#[test]
fn resume_never_adds_a_finished_files_rows_again() {
    let server = server(&[], &[KEYLESS]);
    let changes: [fn(&Sandbox); 5] = [
        |sandbox| sandbox.write("inbox/b.csv", day(3..=4, 0)),
        |sandbox| sandbox.set_time("inbox/a.csv", 1_700_000_000),
        |sandbox| sandbox.write("inbox/a.csv", day(1..=3, 0)),
        |sandbox| fs::rename(sandbox.path("inbox/a.csv"), sandbox.path("inbox/b.csv")).unwrap(),
        |sandbox| edit(sandbox, "job.toml", "varchar(8)", "text"),
    ];
    for change in changes {
        server.execute("DELETE FROM dst");
        let sandbox = plain_glob(&server);
        sandbox.write("inbox/a.csv", day(1..=2, 0));
        resume(&sandbox, &[]).ok();
        resume(&sandbox, &[]).ok().says(&["nothing to do"]);
        change(&sandbox);
        for setting in ["writer.mode=insert", "writer.mode=replace", "writer.pre-sql=SET unique_checks = 0"] {
            resume(&sandbox, &[setting]).exits(2).says(&["reader.each-file"]);
        }
        assert_eq!(ids(&server), [1, 2]);
    }
}

#[test]
fn resume_goes_ahead_where_no_row_is_doubled() {
    let server = server(&[], &[KEYED, "CREATE TABLE other LIKE dst"]);
    let sandbox = plain_glob(&server);
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    resume(&sandbox, &[]).ok();
    // The next day's file has the same name.
    sandbox.write("inbox/a.csv", day(3..=5, 0));
    resume(&sandbox, &[]).ok().counts(3, 0).says(&["if this one corrects it"]);
    for (last, setting) in [
        (6, "writer.mode=update"),
        (7, "writer.pre-sql=DELETE FROM dst WHERE id > 2"),
        (8, "writer.table=other"),
    ] {
        sandbox.write(format!("inbox/{last}.csv"), day(last..=last, 0));
        resume(&sandbox, &[]).exits(2);
        resume(&sandbox, &[setting]).ok().counts(last - 2, 0);
    }
    assert_eq!(ids(&server), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn an_atomic_load_that_is_resumed_without_atomic_starts_from_its_first_row() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = plain_glob(&server);
    sandbox.write("inbox/a.csv", day(1..=2, 3));
    sandbox.run(&["writer.atomic=true"]).exits(3);
    resume(&sandbox, &["dirty-data.max-rows=9"]).ok().counts(2, 3);
    assert_eq!(ids(&server), [1, 2]);
}
