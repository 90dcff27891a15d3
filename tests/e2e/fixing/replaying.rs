//! What a replay adds, and what it leaves.

use dirtygate_tests::{MysqlServer, Sandbox};

use super::{ANY_AMOUNT, command, edit, fix, groups, job, report, unresolved, use_table};
use crate::{CLEAN, COLUMNS, small_job};

#[test]
fn records_that_pass_now_are_added_once_and_the_rest_stay_once() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    let stored = sandbox.read("dirty.csv");
    command(&sandbox, "replay", &[]).run().exits(5).counts(0, 2);
    for written in [1, 0] {
        let replay = command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT, "dirty-data.max-rows=0"]);
        replay.run().exits(5).counts(written, 1);
        assert_eq!(sandbox.read("clean.csv"), format!("{CLEAN}2,12.x0\n"));
        assert_eq!(groups(&report(&sandbox, &[])), ["id type 1"]);
    }
    assert!(sandbox.read("dirty.csv") == stored && !sandbox.exists("clean.csv.part"));
}

#[test]
fn a_record_that_stays_keeps_its_correction_and_has_its_new_faults() {
    for (encoding, label) in [(encoding_rs::UTF_8, "utf-8"), (encoding_rs::GBK, "gbk")] {
        let input = encoding.encode("id,amount,note\nx,bad,王\n").0;
        let sandbox = job(("in.csv", &input), &format!("encoding = '{label}'"), COLUMNS, "clean.csv");
        sandbox.run(&[]).ok();
        fix(&sandbox, "fix.csv", &[("x,bad,王", "1,1.234,王芳")]).exits(5).counts(0, 1);
        let found = report(&sandbox, &[]);
        assert_eq!(groups(&found), ["amount range 1"]);
        assert_eq!(found["groups"][0]["samples"][0]["line_no"], 2);
        command(&sandbox, "replay", &["-D", "columns.amount=decimal"]).run().ok().counts(1, 0);
        assert_eq!(sandbox.read("clean.csv"), "id,amount,note\n1,1.234,王芳\n");
    }
}

#[test]
fn rows_that_are_not_in_the_fixed_file_are_left_alone() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    sandbox.write("fix.csv", format!("entry_id,id\n{},4\n", sandbox.entries()[1].entry_id));
    let run = command(&sandbox, "replay", &["--from", "fix.csv", "-D", ANY_AMOUNT]).run();
    run.ok().counts(1, 0).says(&["1 unresolved entries are not in the file"]);
    assert_eq!((sandbox.read("clean.csv"), unresolved(&sandbox, &[])), (format!("{CLEAN}4,4.00\n"), 1));
}

#[test]
fn the_readers_settings_as_they_are_now_apply() {
    let gbk = encoding_rs::GBK.encode("id,amount,note\n1,2,请轻放\n").0;
    let cases: [(&[u8], _, _); 3] = [
        (&gbk, "reader.encoding=gbk", "1,2,请轻放"),
        (b"id,amount,note\n1,\"2,50\",x\n", "reader.decimal-mark=,", "1,2.50,x"),
        (b"id,amount,note\n1,none,x\n", "reader.null-values=[\"none\"]", "1,,x"),
    ];
    for (input, setting, row) in cases {
        let sandbox = Sandbox::with_job(COLUMNS, input);
        sandbox.run(&[]).ok().counts(0, 1);
        command(&sandbox, "replay", &["-D", setting]).run().ok().counts(1, 0);
        assert_eq!(sandbox.read("clean.csv"), format!("id,amount,note\n{row}\n"));
    }
}

#[test]
fn rows_are_added_in_the_outputs_order_of_columns_and_on_a_line_of_their_own() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    sandbox.write("clean.csv", "amount,id\n9.50,1");
    command(&sandbox, "replay", &["-D", ANY_AMOUNT]).run().exits(5);
    assert_eq!(sandbox.read("clean.csv"), "amount,id\n9.50,1\n12.x0,2\n");
}

#[test]
fn a_dry_replay_only_counts() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    let files = || sandbox.shell("find . -type f | sort | xargs cksum").run().ok().stdout;
    let before = files();
    command(&sandbox, "replay", &["--dry-run", "-D", ANY_AMOUNT]).run().exits(5).counts(1, 1);
    assert_eq!(files(), before);
}

#[test]
fn a_dry_replay_prints_the_faults_of_a_wrong_fix() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    command(&sandbox, "export", &["--to", "fix.csv"]).run().ok();
    edit(&sandbox, "fix.csv", "2,12.x0", "2,12.505");
    let run = command(&sandbox, "replay", &["--from", "fix.csv", "--dry-run"]).run().exits(5);
    run.says(&["line 3", "\"12.505\""]).never_shows("dirtygate report");
}

#[test]
fn a_good_cell_that_a_spreadsheet_has_respelt_keeps_its_stored_value() {
    let input = "zip,ean,day,note,amount\n05547,4006381333931,2024-03-05,1.50,0x\n01067,1,2024-03-05,a,0x\n";
    let sandbox = Sandbox::with_job("day = 'date'\namount = 'int'", input);
    sandbox.run(&[]).ok().counts(0, 2);
    let by_spreadsheet = ("05547,4006381333931,2024-03-05,1.50,0x", "5547,4.00638E+12,3/5/2024,1.5,7");
    let by_person = ("01067,1,2024-03-05,a,0x", "01069,2,2024-05-03,b,8");
    fix(&sandbox, "fix.csv", &[by_spreadsheet, by_person]).ok().counts(2, 0).says(&["4 cells", "\"zip\""]);
    let fixed = "zip,ean,day,note,amount\n05547,4006381333931,2024-03-05,1.50,7\n01069,2,2024-05-03,b,8\n";
    assert_eq!(sandbox.read("clean.csv"), fixed);
}

#[test]
fn a_replay_into_a_file_waits_for_the_run_to_finish() {
    let sandbox = small_job();
    sandbox.run(&["dirty-data.max-rows=1"]).exits(3);
    command(&sandbox, "replay", &["-D", ANY_AMOUNT]).run().exits(2).says(&["--resume"]);
    sandbox.job().args(&["--resume"]).run().ok();
    command(&sandbox, "replay", &["-D", ANY_AMOUNT]).run().exits(5).counts(1, 1);
    assert_eq!(sandbox.read("clean.csv"), format!("{CLEAN}2,12.x0\n"));
}

#[test]
fn a_record_that_was_not_kept_whole_is_counted_and_explained() {
    let cases = [
        ("", "note = { type = 'text', mask = 'all' }", "masked"),
        ("max-record-bytes = 100", "", "too large"),
    ];
    for (reader, column, why) in cases {
        let input = format!("id,amount,note\n1,bad,{}\n", "x".repeat(200));
        let sandbox = job(("in.csv", input.as_bytes()), reader, &format!("{COLUMNS}\n{column}"), "clean.csv");
        sandbox.run(&[]).ok().counts(0, 1);
        assert_eq!(report(&sandbox, &[])["unreplayable"], 1);
        command(&sandbox, "export", &["--to", "fix.csv"]).run().ok().says(&["1 records", why]);
        assert_eq!(sandbox.rows("fix.csv").len(), 1);
        command(&sandbox, "replay", &["-D", ANY_AMOUNT])
            .run()
            .exits(5)
            .counts(0, 1)
            .says(&["1 records", why]);
        assert_eq!(sandbox.read("clean.csv"), "id,amount,note\n");
    }
}

#[test]
fn another_programs_rows_are_replayed_if_they_are_json_objects() {
    let sandbox = small_job();
    let rows =
        "{\"data\":{\"id\":1,\"amount\":2},\"error\":\"late\"}\n{\"data\":\"+I(1,2)\",\"error\":\"no\"}\n";
    command(&sandbox, "collect", &[]).stdin(rows).run().ok();
    command(&sandbox, "replay", &[]).run().exits(5).counts(1, 1).says(&["not JSON objects"]);
    assert_eq!(sandbox.read("clean.csv"), "id,amount\n1,2\n");
}

#[test]
fn a_replay_runs_no_sql_of_the_job_and_changes_a_row_only_with_overwrite() {
    let server = MysqlServer::start();
    for mode in ["insert", "replace", "update"] {
        server.execute("DROP TABLE IF EXISTS dst, calls");
        server.execute("CREATE TABLE dst (id INT PRIMARY KEY, amount DECIMAL(10,2))");
        server.execute("CREATE TABLE calls (n INT)");
        let sandbox = Sandbox::with_job(COLUMNS, "id,amount\n1,1\n1,bad\n2,bad\n");
        use_table(&sandbox, &server, "clean.csv", "dst");
        let sql = "['INSERT INTO calls VALUES (1)']";
        let keys = format!("[writer]\nmode = '{mode}'\npre-sql = {sql}\npost-sql = {sql}");
        edit(&sandbox, "job.toml", "[writer]", &keys);
        sandbox.run(&[]).ok().counts(1, 2);
        let amounts = || server.query::<String>("SELECT amount FROM dst ORDER BY id");
        fix(&sandbox, "fix.csv", &[(",bad,", ",7,")]).exits(5).counts(1, 1);
        assert!(groups(&report(&sandbox, &[]))[0].ends_with("refused 1"));
        command(&sandbox, "replay", &["--overwrite", "--dry-run"]).run().ok().counts(1, 0);
        assert_eq!(amounts(), ["1.00", "7.00"]);
        command(&sandbox, "replay", &["--overwrite"]).run().ok().counts(1, 0);
        assert_eq!(amounts(), ["7.00", "7.00"]);
        assert_eq!((server.count("calls"), unresolved(&sandbox, &[])), (2, 0));
    }
}

#[test]
fn rows_that_would_not_fit_the_output_are_not_added_to_it() {
    let sandbox = Sandbox::with_job(COLUMNS, "note,amount,id\na,1.00,1\nb,bad,2\n");
    sandbox.run(&[]).ok();
    let replay = |setting| command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT, setting]).run();
    replay("drop-undeclared=true").exits(2).says(&["(note, amount, id)", "(id, amount)"]);
    replay("writer.columns=['id','amount','note']").exits(2).says(&["(note, amount, id)"]);
    replay("writer.type=jsonl").exits(2).says(&["clean.csv is not JSON Lines"]);
    assert_eq!(sandbox.read("clean.csv"), "note,amount,id\na,1.00,1\n");

    sandbox.run(&["drop-undeclared=true"]).ok();
    replay("drop-undeclared=true").ok().counts(1, 0);
    assert_eq!(sandbox.read("clean.csv"), "id,amount\n1,1.00\n2,bad\n");
}

#[test]
fn a_replay_that_discards_its_rows_resolves_nothing() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    for nowhere in ["writer.type=discard", "writer.path=/dev/null"] {
        command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT, nowhere]).run().exits(5).says(&["dry run"]);
        assert_eq!(unresolved(&sandbox, &[]), 2);
    }
}

#[test]
fn fixes_that_a_later_run_has_replaced_are_named() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    fix(&sandbox, "fix.csv", &[(",12.x0", ",12.00"), ("four,", "4,")]).ok().counts(2, 0);
    let again = || command(&sandbox, "replay", &["--from", "fix.csv"]).run().ok().counts(0, 0);
    again().never_shows("later run");
    sandbox.run(&[]).ok();
    again().says(&["2 rows were replayed before a later run"]);
}
