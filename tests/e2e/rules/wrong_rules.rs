//! A rule that is wrong is exit 2 before any record is read, and its message points at the place.

use dirtygate_tests::Sandbox;
use serde_json::json;

use super::job;

const COLUMNS: &str =
    "id = 'int'\nname = 'text'\nday = 'date'\nseen = 'timestamp'\ndoc = 'json'\ne-mail.optional = true";
const INPUT: &str = "id,name,day,seen,doc\n1,a,2024-03-05,,\n";

#[track_caller]
fn assert_refused(sandbox: &Sandbox, words: &[&str]) {
    sandbox.run(&[]).exits(2).says(words);
    assert!(!sandbox.exists("clean.csv.part") && !sandbox.exists(".dirtygate"), "{:?}", sandbox.names());
}

fn with_check(sql: &str) -> Sandbox {
    job(COLUMNS, &format!("r = {}", json!(sql)), INPUT)
}

#[test]
fn a_wrong_condition_is_refused_at_its_place() {
    for (sql, place, why) in [
        ("id > 0 and nmae = 'a'", "character 12 (`nmae = 'a'`)", "did you mean \"name\""),
        ("name = \"paid\"", "character 8", "put text in single quotes"),
        ("id > 0\n  and lenght(name) > 1", "line 2, character 7", "did you mean length"),
        ("seen < now()", "character 8", "no function now; the functions are abs,"),
        ("id > 0 or day > 20240305", "character 17", "a number, which can't be compared with a date"),
        ("name = 5", "character 8", "a number, which can't be compared with text"),
        ("day > '03/05/2024'", "character 7", "can't be read as a date"),
        ("day > '2024-02-30'", "character 7", "can't be read as a date"),
        ("id = '1,250'", "character 6", "can't be read as a number"),
        ("id + 1", "character 1", "a number, where a condition is needed"),
        ("id > 0 and name", "character 12", "text, where a condition is needed"),
        ("1 < id < 5", "character 10", "can't be compared with a boolean"),
        ("length(id) > 1", "character 8", "a number, where text is needed"),
        ("abs(id, 2) > 1", "character 1", "abs doesn't take 2 arguments"),
        ("seen + 1 > seen", "character 8", "goes with an interval"),
        ("day + interval '1.5 days' > day", "character 16", "whole years"),
        ("interval '1 day' > id", "character 10", "can only be added to a date"),
        ("doc = '{}'", "character 1", "is null"),
        ("name like 'a\\'", "character 11", "ends in its escape"),
        ("name || 'a' = 'b'", "character 6", "no operator ||"),
        ("id > 0 && id < 5", "character 8", "write and"),
        ("id ^ 2 > 1", "character 1", "no operator ^"),
        ("id div 2 > 1", "character 4", "no such operator"),
        ("`id` > 0", "character 1", "double quotes"),
        ("id＞0", "character 1", "full-width"),
        ("e-mail like '%@%'", "character 1", "such as \"e-mail\" in double quotes"),
        ("seen - seen < interval '1 hour'", "character 1", "only two dates"),
        ("cast(name as int) > 0", "character 6", "no casts"),
        ("id in (select 1)", "character 8", "references"),
        ("sum(id) over () > 0", "character 1", "doesn't have"),
        ("name = ‘a’", "character 8", "straight quotes"),
        ("name = 'a", "character 8", "Unterminated"),
        ("id > 0 name = 'a'", "character 8", "an operator is expected"),
        ("id > 0; drop table t", "character 7", "an operator is expected"),
        ("id > ) 1", "character 6", "expected an expression"),
        ("id >", "at its end", "expected an expression"),
        ("", "at its end", "expected an expression"),
    ] {
        assert_refused(&with_check(sql), &["rule \"r\"", place, why]);
    }
}

#[test]
fn nesting_and_length_have_limits_and_long_chains_are_within_them() {
    let nested =
        |open: &str, inner: &str, close: &str, depth| open.repeat(depth) + inner + &close.repeat(depth);
    for depth in [60, 2000] {
        for sql in [
            nested("(", "id > 0", ")", depth),
            nested("not ", "id > 0", "", depth),
            nested("abs(", "id", ")", depth) + " > 0",
            nested("- ", "id", "", depth) + " > 0",
            nested("case when ", "id > 0", " then true end", depth),
            nested("", "id", " is null", depth),
            nested("", "day", " + 1", depth) + " > day",
        ] {
            assert_refused(&with_check(&sql), &["nested more than 50 deep"]);
        }
    }
    assert_refused(&with_check(&nested("", "id", " + 1", 200_000)), &["more than 10,000"]);
    for sql in [
        nested("(", "id > 0", ")", 50),
        nested("(id > 0 and ", "id > 0", ")", 45),
        nested("abs(", "id", ")", 45) + " > 0",
        nested("", "id", " + 1", 4900) + " = 4901",
        nested("id = 0 or ", "id = 1", "", 2400),
        format!("id in ({}1)", "0, ".repeat(4900)),
    ] {
        with_check(&sql).run(&[]).ok().counts(1, 0);
    }
}

#[test]
fn a_wrong_rule_names_its_key() {
    for (rule, words) in [
        ("{ chekc = 'id > 0' }", "did you mean \"rules.r.check\""),
        ("{ severity = 'warn' }", "rules.r must have one of check, unique and references"),
        ("{ check = 'id > 0', unique = 'id' }", "must have one of"),
        ("{ check = 'id > 0', severity = 'error' }", "rules.r.severity must be one of dirty, warn"),
        ("{ unique = true }", "unique = true goes in [columns]"),
        ("{ columns = 'id', references = 'in.csv' }", "takes a table, such as"),
        ("{ unique = [] }", "names no column"),
        ("{ unique = ['id', 'ID'] }", "names a column twice"),
        ("{ unique = ['id', 'line'] }", "no column \"line\" is declared"),
        ("{ unique = 'doc' }", "\"doc\" is JSON"),
        ("{ columns = 'id', unique = true }", "unique takes its own list"),
        ("{ references = { path = 'in.csv' } }", "needs columns"),
        ("{ columns = 'id', references = { pth = 'in.csv' } }", "did you mean \"rules.r.references.path\""),
        ("{ columns = 'id', references = { path = 'in.csv', colum = 'id' } }", "rules.r.references.column\""),
        ("{ columns = 'id', references = { path = 'in.csv', columns = ['a', 'b'] } }", "a column for each"),
        ("{ columns = 'id', references = { path = '-' } }", "can't be standard input"),
        ("{ columns = 'id', references = { brokers = '127.0.0.1:1', topic = 't' } }", "reads a stream"),
    ] {
        assert_refused(&job(COLUMNS, &format!("r = {rule}"), INPUT), &[words]);
    }
    assert_refused(
        &job("id = { type = 'int', references = 'in.csv' }", "", INPUT),
        &["takes a table, such as"],
    );
    assert_refused(&job("id = { type = 'int', severity = 'warn' }", "", INPUT), &["it has neither"]);
    let sandbox = job("id = { type = 'int', unique = true }", "'id.unique' = 'id > 0'", INPUT);
    assert_refused(&sandbox, &["two rules have the name \"id.unique\""]);
}

#[test]
fn nested_columns_named_unique_or_references_are_still_columns() {
    let columns =
        "a.unique = 'int'\nb.references.path = 'int'\nc = { references = { type = 'int', min = 1 } }";
    let input = "{\"a\":{\"unique\":\"x\"}}\n{\"b\":{\"references\":{\"path\":\"x\"}}}\n{\"c\":{\"references\":0}}\n{}\n";
    let sandbox = super::json_job(columns, "", input);
    sandbox.run(&["columns.d.references.id=int", "columns.c.references.max=5"]).ok().counts(1, 3);
    let fields: Vec<_> = sandbox.entries().into_iter().map(|entry| entry.field_name).collect();
    assert_eq!(fields, ["a.unique", "b.references.path", "c.references"]);
}
