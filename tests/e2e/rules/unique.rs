//! `unique`: which record wins, which keys are equal, and how far a key holds.

use dirtygate_tests::Sandbox;

use super::{dirty_records, faults, job, json_job, key_files, messages, warnings};
use crate::fixing::{command, edit};
use crate::tables::{end, server};

const ID: &str = "id = { type = 'int', unique = true }\namount = 'int'";

#[test]
fn the_first_record_that_is_otherwise_clean_wins_and_later_ones_say_where_it_is() {
    let sandbox = job(ID, "positive = 'amount > 0'", "id,amount\n7,x\n7,-1\n7,1\n8,1\n007,2\n,1\n,1\n7,x\n");
    sandbox.run(&[]).ok().counts(4, 4);
    assert_eq!(sandbox.read("clean.csv"), "id,amount\n7,1\n8,1\n,1\n,1\n");
    let found: Vec<_> = sandbox.entries().iter().map(|entry| faults(entry).join(", ")).collect();
    assert_eq!(found, ["type", "rule positive", "duplicate id.unique", "type, duplicate id.unique"]);
    assert_eq!(messages(&sandbox)[2], r#"rule "id.unique": id = "7" is a duplicate of in.csv line 4"#);
    assert_eq!(sandbox.entries()[2].field_name, "id");
}

#[test]
fn a_duplicate_under_one_rule_takes_no_key_under_another() {
    let rules = "a = { unique = 'a' }\nb = { unique = 'b' }\nc = { unique = 'c', severity = 'warn' }";
    let sandbox = job("a = 'int'\nb = 'int'\nc = 'int'", rules, "a,b,c\n1,1,1\n2,1,2\n2,2,2\n3,3,1\n3,4,4\n");
    assert_eq!(warnings(&sandbox.run(&[]).ok().counts(3, 2)), (1, r#"{"c":1}"#.into()));
    assert_eq!(dirty_records(&sandbox), [2, 5]);
}

#[test]
fn keys_compare_by_value() {
    for (kind, equal, other) in [
        ("bigint", &["42", "042", "+42", "42.0", "4.2e1"][..], "420"),
        ("decimal", &["1.5", "1.50", "15e-1", "01.500"], "15"),
        ("decimal", &["100", "100.00", "1e2"], "1"),
        ("decimal(5,2)", &["0", "-0.00", "0.0"], "0.01"),
        ("double", &["1e3", "1000.0", "10E2"], "1e-3"),
        ("double", &["0", "-0e5", "0e99999"], "1"),
        ("boolean", &["true", "Y", "1"], "no"),
        ("date", &["2024-03-05", "5 Mar 2024", "20240305"], "2024-05-03"),
        ("time", &["10:00:00", "10:00", "10:00:00.000"], "10:00:00.001"),
        ("timestamp", &["2024-03-05 10:00:10", "2024-03-05T10:00:10.00"], "2024-03-05 10:00:10Z"),
        (
            "timestamp",
            &["2024-03-05 10:00:00.5Z", "2024-03-05 18:00:00.50+08:00"],
            "2024-03-05 10:00:00.5+08:00",
        ),
        (
            "uuid",
            &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC999C0B4EF8BB6D6BB9BD380A11"],
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12",
        ),
        ("text", &["042", "\"042\""], "42"),
        ("text", &["\"a\"\"b\"", "a\"b"], "A\"b"),
    ] {
        let sandbox = job(
            &format!("v = {{ type = '{kind}', unique = true }}"),
            "",
            format!("v\n{other}\n{}\n", equal.join("\n")),
        );
        sandbox.run(&[]).ok().counts(2, equal.len() as u64 - 1);
        assert!(
            messages(&sandbox).iter().all(|message| message.ends_with("of in.csv line 3")),
            "{kind} {other}"
        );
    }
}

#[test]
fn the_values_of_a_key_never_run_together_and_one_null_lets_it_pass() {
    let rows = [
        r#""a","b":"bc""#,
        r#""ab","b":"c""#,
        r#""a,","b":"""#,
        r#""a","b":",""#,
        r#""a","b":null"#,
        r#""a","b":null"#,
    ];
    let repeats = [r#""\u0061","b":"bc""#, r#""a,","b":"""#];
    let input: String = rows.iter().chain(&repeats).map(|row| format!("{{\"a\":{row}}}\n")).collect();
    let sandbox = json_job("a = 'text'\nb = 'text'", "pair = { unique = ['a', 'b'] }", &input);
    sandbox.run(&[]).ok().counts(6, 2);
    assert_eq!(dirty_records(&sandbox), [7, 8]);
    assert_eq!(
        sandbox.read("clean.jsonl").lines().collect::<Vec<_>>(),
        input.lines().take(6).collect::<Vec<_>>()
    );
}

#[test]
fn a_duplicate_counts_against_the_limits_at_its_own_place() {
    let sandbox = job(ID, "", "id,amount\n1,1\n2,1\n1,1\n3,1\n3,1\n4,1\n");
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows").counts(2, 1);
    assert_eq!(sandbox.read("clean.csv.part"), "id,amount\n1,1\n2,1\n");
    sandbox.job().args(&["--resume"]).run().ok().counts(4, 2);
    assert_eq!(dirty_records(&sandbox), [3, 5]);
}

fn two_files() -> Sandbox {
    let sandbox = job(ID, "", "");
    edit(&sandbox, "job.toml", "in.csv", "in/*.csv");
    sandbox.write("in/a.csv", "id,amount\n1,1\n2,1\n");
    sandbox.write("in/b.csv", "id,amount\n3,1\n3,1\n2,1\n");
    sandbox
}

#[test]
fn a_key_holds_across_the_files_of_a_run_and_not_across_runs() {
    let sandbox = two_files();
    for _ in 0..2 {
        sandbox.run(&[]).ok().counts(3, 2);
    }
    assert!(messages(&sandbox)[1].ends_with("in/a.csv line 3"));
    assert_eq!(key_files(&sandbox), 1, "the superseded run's keys are gone");
    command(&sandbox, "check", &[]).run().exits(3).counts(3, 2);
    command(&sandbox, "check", &["in/a.csv", "in/b.csv"]).run().exits(3).counts(4, 1);
}

#[test]
fn each_file_of_a_feed_has_keys_of_its_own() {
    let sandbox = two_files();
    sandbox.write("in/c.csv", "id,amount\n1,1\n1,1\n1,1\n");
    let feed = ["reader.each-file=true", "writer.path=out/{stem}.csv", "dirty-data.max-rows=2"];
    sandbox.run(&feed).exits(3).counts(4, 3).says(&["in/c.csv is rejected"]);
    assert_eq!(sandbox.read("out/b.csv"), "id,amount\n3,1\n2,1\n");
    assert_eq!(key_files(&sandbox), 1, "only one file has entries that can be replayed");
}

#[test]
fn a_row_that_the_table_refuses_keeps_its_key_for_the_run_and_not_for_a_replay() {
    let server = server(&[], &["CREATE TABLE dst (id INT, amount INT CHECK (amount < 10))"]);
    let sandbox = job(ID, "", "id,amount\n1,50\nx,1\n1,1\n2,1\n");
    edit(&sandbox, "job.toml", "path = 'clean.csv'", &end(&server, "dst"));
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows").counts(0, 2);
    sandbox.job().args(&["--resume"]).run().ok().counts(1, 3);
    let codes: Vec<_> = sandbox.entries().into_iter().map(|entry| entry.error_code).collect();
    assert_eq!(codes, ["refused", "type", "duplicate"]);

    // In the replay too, the refused row is first.
    command(&sandbox, "replay", &[]).run().exits(5).counts(0, 3);
    command(&sandbox, "dismiss", &["--code", "refused"]).run().ok();
    command(&sandbox, "replay", &[]).run().exits(5).counts(1, 1);
    assert_eq!(server.query::<(u64, u64)>("SELECT * FROM dst ORDER BY id"), [(1, 1), (2, 1)]);
}

#[test]
fn a_duplicate_in_a_table_goes_by_its_record() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (n INT PRIMARY KEY, id INT, amount INT)",
            "INSERT INTO src VALUES (1,5,1), (2,6,1), (3,6,1)",
        ],
    );
    let sandbox = job(ID, "", "");
    edit(&sandbox, "job.toml", "path = 'in.csv'", &end(&server, "src"));
    sandbox.run(&[]).ok().counts(2, 1);
    assert!(messages(&sandbox)[0].ends_with("src record 2"), "{:?}", messages(&sandbox));
    sandbox
        .run(&["reader.increment-column=n", "reader.poll-interval=1s"])
        .exits(2)
        .says(&["\"id.unique\"", "stream"]);
}

#[test]
fn keys_are_kept_only_where_a_replay_could_use_them() {
    for (settings, input, kept) in [
        (&[][..], "1,1\n1,1\n", 1),
        (&[], "1,1\n2,1\n", 0),
        (&["dirty-data.output-type=log"], "1,1\n1,1\n", 0),
        (&["columns.id.mask=all"], "1,1\n1,1\n", 0),
    ] {
        let sandbox = job(ID, "", format!("id,amount\n{input}"));
        sandbox.run(settings).ok();
        assert_eq!(key_files(&sandbox), kept, "{settings:?} {input}");
    }
}

#[test]
fn a_resume_is_refused_if_its_keys_are_missing_or_damaged() {
    for (harm, word) in
        [("rm $f", "missing"), ("truncate -s -1 $f", "damaged"), ("sed -i s/777/778/ $f", "damaged")]
    {
        let sandbox = job(ID, "", "id,amount\n777,1\nx,1\n777,1\n");
        sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
        sandbox.shell(&format!("f=$(echo .dirtygate/job/unique-keys/*); {harm}")).run().ok();
        sandbox.job().args(&["--resume"]).run().exits(2).says(&["can't resume", word, "--restart"]);
        sandbox.job().args(&["--restart"]).run().ok().counts(1, 2);
        assert_eq!(key_files(&sandbox), 1);
    }
}
