//! `check` rules in a run: their entries, their failures, masks and warnings.

use dirtygate_tests::assert_lacks;
use serde_json::{Value, json};

use super::{dirty_records, faults, job, json_job, messages, warnings};
use crate::fixing::{command, edit, report};

const DAYS: &str = "id = 'int'\nordered_on = 'date'\nshipped_on = 'date'";
const SHIPS_AFTER: &str = "ships_after = 'shipped_on >= ordered_on'";

#[test]
fn a_broken_check_shows_the_rule_and_its_values_and_null_passes() {
    let input = "id,ordered_on,shipped_on\n1,2024-03-05,2024-03-06\n2,5 Mar 2024,2024-03-01\n3,2024-03-05,\n";
    let sandbox = job(DAYS, SHIPS_AFTER, input);
    sandbox.run(&[]).ok().counts(2, 1).says(&["1  ships_after (rule)"]);
    let entry = &sandbox.entries()[0];
    let message = r#"rule "ships_after": shipped_on = "2024-03-01" and ordered_on = "2024-03-05" breaks shipped_on >= ordered_on"#;
    assert_eq!(
        serde_json::from_str::<Value>(&entry.errors).unwrap(),
        json!([{"field": null, "code": "rule", "rule": "ships_after", "message": message}])
    );
    assert_eq!([&entry.error_code, &entry.field_name, &entry.error_message], ["rule", "", message]);
    assert_eq!(entry.dirty_data, "2,5 Mar 2024,2024-03-01");
}

#[test]
fn a_rule_is_tried_unless_one_of_its_own_columns_is_at_fault() {
    let input = "id,ordered_on,shipped_on\nx,2024-03-05,2024-03-01\n-1,soon,2024-03-01\n";
    let sandbox = job(DAYS, &format!("{SHIPS_AFTER}\npositive = 'id > 0'\nhas_id = 'id is not null'"), input);
    sandbox.run(&[]).ok().counts(0, 2);
    let found: Vec<_> = sandbox.entries().iter().map(faults).collect();
    assert_eq!(found, [["type", "rule ships_after"], ["type", "rule positive"]]);
}

#[test]
fn what_has_no_answer_is_a_fault_of_that_record_alone() {
    let many_digits = "9".repeat(100_000);
    for (kind, check, good, bad, why) in [
        ("int", "10 / v > 0", "2", "0", "divides by zero"),
        ("decimal", "10 % v >= 0", "3", "0.00", "divides by zero"),
        ("decimal", "v * v > 0", "1e400", "1e600", "overflows 1,000 digits"),
        ("decimal", "v > 0", "1", many_digits.as_str(), "overflows 1,000 digits"),
        ("date", "v + interval '1 year' > v", "2024-02-29", "9999-06-01", "overflows the years"),
        ("bigint", "date '2024-01-01' + v > '2024-01-01'", "1", "9223372036854775807", "overflows the years"),
        ("decimal", "date '2024-01-01' + v > '2024-01-01'", "1.0", "1.5", "has a fraction"),
        (
            "timestamp",
            "v > '2024-01-01 00:00Z'",
            "2024-01-01 09:00+08:00",
            "2024-03-05 10:00",
            "has an offset with one that has none",
        ),
        ("int", "substring('abc', 1, v) = 'a'", "1", "-1", "negative length"),
        ("text", "'a' like v", "_", "a\\", "ends in its escape"),
    ] {
        let sandbox = job(
            &format!("v = '{kind}'"),
            &format!("r = {}", json!(check)),
            format!("v\n{good}\n{bad}\n{good}\n"),
        );
        sandbox.run(&[]).ok().counts(2, 1);
        let entry = &sandbox.entries()[0];
        assert!(
            entry.error_message.contains(why) && entry.error_message.len() < 300,
            "{}",
            entry.error_message
        );
        assert_eq!(
            (entry.record_no, entry.error_code.as_str(), entry.field_name.as_str()),
            (Some(2), "rule", "v")
        );
    }
}

#[test]
fn a_rule_sees_values_as_they_are_read_however_they_are_spelt_or_written() {
    let columns = "'Unit Price' = { type = 'decimal', unit = '$', from = 'cost' }\npaid = 'boolean'\nkey = 'uuid'\n\
                   day = { type = 'date', format = '%d/%m/%Y', output-format = '%b %Y' }\nuser = { type = 'text', optional = true }";
    let rules = "all = '''\"unit price\" = 1250.5 and PAID and day = '2024-03-05' and user is null\n\
                 and key = '{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}' '''";
    let row = |day| format!("\"$1,250.50\",yes,a0eebc999c0b4ef8bb6d6bb9bd380a11,{day}\n");
    let sandbox =
        job(columns, rules, format!("cost,paid,key,day\n{}{}", row("05/03/2024"), row("06/03/2024")));
    sandbox.run(&[]).ok().counts(1, 1);
    assert_eq!(dirty_records(&sandbox), [2]);
    assert!(sandbox.read("clean.csv").contains("Mar 2024") && !messages(&sandbox)[0].contains('\n'));
}

#[test]
fn a_rule_reaches_into_nested_json() {
    let input = "{\"user\":{\"age\":30,\"name\":\"\\u00e9\"},\"tags\":[]}\n{\"user\":{\"age\":3,\"name\":\"é\"},\"tags\":[]}\n{}\n";
    let columns = "'user.age' = 'int'\n'user.name' = 'text'\ntags = 'json'";
    let sandbox = json_job(columns, "r = \"user.age >= 18 and user.name = 'é' and tags is not null\"", input);
    sandbox.run(&[]).ok().counts(1, 2);
    assert_eq!(dirty_records(&sandbox), [2, 3]);
}

#[test]
fn current_date_is_that_of_the_runs_start_in_utc_and_a_resume_keeps_it() {
    let rules = "past = 'day <= current_date and sent < current_date + 1'";
    let input = "day,sent\n2001-09-09,2001-09-10 07:59+08:00\nx,\n2001-09-10,\n,2001-09-10 00:00Z\n2001-09-09,2001-09-09 23:00\n2999-01-01,\n";
    let sandbox = job("day = 'date'\nsent = 'timestamp'", rules, input);
    sandbox.run(&[]).ok().counts(4, 2);

    sandbox.run(&["dirty-data.max-rows=1", "dirty-data.csv.path=first.csv"]).stopped_by("max-rows");
    let mut checkpoint = sandbox.json_lines(".dirtygate/job/checkpoint.json").remove(0);
    checkpoint["started_at"] = json!(1_000_000_000_000_000_u64);
    sandbox.write(".dirtygate/job/checkpoint.json", checkpoint.to_string());
    std::fs::remove_file(sandbox.path("dirty.csv")).unwrap();
    sandbox.job().args(&["--resume"]).env("TZ", "America/Los_Angeles").run().ok().counts(2, 4);
    assert_eq!(dirty_records(&sandbox), [3, 4, 6]);
}

#[test]
fn each_value_of_a_rules_message_has_its_own_mask() {
    let columns = "card = { mask = 'all', pattern = '[0-9]{16}' }\nemail = { mask = 'logs', unique = true }\nnote = 'text'";
    let rules = "blank = 'coalesce(card, email, note) is null or length(coalesce(email, note)) = 14'\n\
                 short = { check = 'length(email) < 5', severity = 'warn' }";
    let input = "card,email,note\n4111111111111111,ivy@example.com,rush\n,,5555555555554444\n,bo@example.com,\n,bo@example.com,\n";
    let sandbox = job(columns, rules, input);
    let run = sandbox.run(&["dirty-data.output-type=log,csv"]).ok().counts(1, 3);
    let check = command(&sandbox, "check", &[]).run().exits(3);
    let page = command(&sandbox, "report", &["--html", "-"]).run().ok();
    let text = command(&sandbox, "report", &[]).run().ok();
    let shown = [run.stderr, check.stdout, page.stdout, text.stdout, report(&sandbox, &[]).to_string()];
    let cards = ["411111111111", "555555555555"];
    assert_lacks(&shown.join("\n"), &cards);
    assert_lacks(&shown.join("\n"), &["example.com"]);
    assert!(shown[0].contains(r#"card = *** and email = *** and note = "rush" breaks"#), "{}", shown[0]);
    assert!(messages(&sandbox)[0].contains(r#"card = *** and email = "ivy@example.com" and note = "rush""#));
    assert_lacks(&sandbox.read("dirty.csv"), &cards);
    assert!(!report(&sandbox, &["--no-values"]).to_string().contains("rush"));
}

#[test]
fn a_record_that_breaks_only_rules_that_warn_is_written_and_reaches_no_limit() {
    let rules = "even = { check = 'id % 2 = 0', severity = 'warn' }\nsmall = { check = 'id < 3', severity = 'warn' }\n\
                 once = { unique = 'id', severity = 'warn' }\nnever = { check = 'id > 0', severity = 'warn' }";
    let sandbox = job("id = 'int'", rules, "id\n1\n2\n3\n2\n");
    let run = sandbox.run(&["dirty-data.max-rows=0"]).ok().counts(4, 0);
    assert_eq!(warnings(&run), (3, r#"{"even":2,"once":1,"small":1}"#.into()));
    let run = run.says(&[
        "3 warned",
        "2  even (warning)",
        r#"in.csv line 5: rule "once": id = "2" is a duplicate of in.csv line 3"#,
    ]);
    assert_eq!(run.stderr.matches("rule \"even\"").count(), 1);
    assert!(sandbox.read("clean.csv") == sandbox.read("in.csv") && sandbox.entries().is_empty());

    // A dirty record has no warnings, and its entry has only what made it dirty.
    edit(&sandbox, "job.toml", "'id < 3', severity = 'warn'", "'id < 3'");
    assert_eq!(warnings(&sandbox.run(&[]).ok().counts(3, 1)), (2, r#"{"even":1,"once":1}"#.into()));
    assert_eq!(faults(&sandbox.entries()[0]), ["rule small"]);
}

#[test]
fn a_resume_is_refused_if_a_rule_has_changed_unless_that_only_warns() {
    let sandbox = job(
        "id = 'int'",
        "small = 'id < 3'\nodd = { check = 'id % 2 = 1', severity = 'warn' }",
        "id\n2\n3\n0\n1\n1\n",
    );
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
    let resume = |settings: &[&str]| sandbox.job().args(&["--resume"]).set(settings).run();
    resume(&["rules.small=id < 4"]).exits(2).says(&["the rule \"small\" has changed", "--restart"]);
    resume(&["columns.id.unique=true"]).exits(2).says(&["the rule \"id.unique\" is new"]);
    let run = resume(&["rules.once={ unique = 'id', severity = 'warn' }"]).ok().counts(4, 1);
    assert_eq!(warnings(&run), (3, r#"{"odd":2,"once":1}"#.into()));
    run.says(&["rule \"once\" doesn't know the keys from before the resume"]);
    assert_eq!(warnings(&resume(&[]).ok().says(&["nothing to do"])).0, 3);
}
