//! Dotted column names.

use dirtygate_tests::Sandbox;

use super::{JSON_LINES, sift};

const COLUMNS: &str = "'user.id' = 'int not null'\n'user.home.since' = 'date'";
const INPUT: &str = r#"{"user":{"id":"7","home":{"since":"2021/6/9"}},"n":1}
{"user":{"id":"x"},"n":2}
{"user":null,"n":3}
{"n":4,"user":{"id":8}}
"#;

#[test]
fn a_dotted_column_is_checked_inside_its_object_which_keeps_its_shape() {
    let sandbox = Sandbox::with_job(COLUMNS, INPUT);
    sandbox.run(&[JSON_LINES, "writer.path=clean.jsonl"]).ok().counts(2, 2);
    let clean = sandbox.json_lines("clean.jsonl");
    assert_eq!(clean[0], serde_json::json!({"user": {"id": 7, "home": {"since": "2021-06-09"}}, "n": 1}));
    assert!(sandbox.entries().iter().all(|entry| entry.field_name == "user.id"));
}

#[test]
fn a_dotted_column_is_one_column_of_csv() {
    let clean = "user.id,user.home.since,n\n7,2021-06-09,1\n8,,4\n";
    assert_eq!(sift(COLUMNS, INPUT, &[JSON_LINES]), (clean.into(), vec!["type".into(), "null".into()]));
    assert_eq!(sift(COLUMNS, clean, &[]), (clean.into(), vec![]));
}
