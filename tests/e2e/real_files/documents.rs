//! JSON that is an array, or one object after another.

use dirtygate_tests::Sandbox;

use super::{PEOPLE, gzip, sift};
use crate::fixing::fix;

const JSON: &str = "reader.type=json";
const BOTH: &str = "id,name\n1,\"a]},\"\"\"\n2,Sam\n";

#[test]
fn a_document_gives_the_same_records_however_it_is_laid_out() {
    let (first, second) = (r#""id": 1,~"name": "a]},\"""#, r#""id": 2,~"name": "Sam""#);
    for layout in ["[{A},{B}]", "[~{~A~},~{~B~}~]~", "{~A~}~{~B~}~", "{A}{B}", "[{A}]~[{B}]", "[{A},~{B},~]"]
    {
        for gap in ["", "\n", "\r\n  "] {
            let text = layout.replace('A', first).replace('B', second).replace('~', gap);
            assert_eq!(sift(PEOPLE, &text, &[JSON]), (BOTH.into(), vec![]), "{text}");
            let utf16: Vec<u8> =
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(sift(PEOPLE, utf16, &[JSON]).0, BOTH, "{text}");
        }
    }
}

#[test]
fn a_pretty_record_is_one_line_of_output() {
    let sandbox = Sandbox::with_job("id = 'int'", "");
    sandbox.write("in.json.gz", gzip("[\n {\n  \"id\": 1,\n  \"tags\": [\n   {\"a\":\n 1}\n  ]\n }\n]"));
    sandbox.run(&["reader.path=in.json.gz", "writer.path=clean.jsonl"]).ok().counts(1, 0);
    assert_eq!(sandbox.json_lines("clean.jsonl"), [serde_json::json!({"id": 1, "tags": [{"a": 1}]})]);
}

#[test]
fn one_broken_element_costs_one_record() {
    let long = format!("{{\"id\": 7, \"name\": \"{}\"}}", "}".repeat(300_000));
    for (broken, code) in [
        ("{\n    \"id\": 7,\n    \"name\": \"open\n  }", "syntax"),
        ("{\"id\": 7", "syntax"),
        ("{\"id\": [7}", "syntax"),
        ("{\"id\" 7}", "syntax"),
        ("7", "syntax"),
        ("[7, {}]", "syntax"),
        (&long, "too-large"),
    ] {
        let input = format!("[\n  {{\"id\": 1}},\n  {broken},\n  {{\"id\": 2}}\n]\n");
        let sandbox = Sandbox::with_job("id = 'int'", &input);
        sandbox.run(&[JSON, "reader.max-record-bytes=1000"]).ok().counts(2, 1);
        let entry = &sandbox.entries()[0];
        assert_eq!((&*entry.error_code, entry.line_no, entry.byte_offset), (code, Some(3), Some(17)));
        assert_eq!(entry.dirty_data, broken[..broken.len().min(1000)]);
    }
}

#[test]
fn a_document_that_cannot_be_read_to_its_end_publishes_nothing() {
    for (input, code, words) in [
        ("[{\"id\": 1},{\"id\": 2}", 1, "never closed"),
        ("[{\"id\": 1},{\"id\": 2", 1, "never closed"),
        ("[{\"id\": 1},{\"id\": 2,{\"id\": 3}]", 1, "record 2"),
        ("{\"count\": 1, \"data\": [{\"id\": 1}]}", 2, "jq '.[\"data\"]'"),
    ] {
        let sandbox = Sandbox::with_job("id = 'int'", input);
        sandbox.run(&[JSON]).exits(code).says(&[words]);
        assert!(!sandbox.exists("clean.csv"));
    }
}

#[test]
fn json_lines_in_a_json_file_are_still_cut_by_line() {
    let input = "{\"id\": [1,\n{\"id\": 2}\n{\"id\": 3, \"items\": [{}]\n{\"id\": 4}\n";
    assert_eq!(sift("id = 'int'", input, &[JSON]), ("id\n2\n4\n".into(), vec!["syntax".into(); 2]));
}

#[test]
fn a_record_of_several_lines_is_fixed_and_replayed() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("in.csv", "in.json"));
    sandbox.write("in.json", "[{\n \"id\": \"x\",\n \"name\": \"Ivy\"\n}]");
    sandbox.run(&[]).ok().counts(0, 1);
    fix(&sandbox, "fix.csv", &[("\nx,", "\n7,")]).ok();
    assert_eq!(sandbox.read("clean.csv"), "id,name\n7,Ivy\n");
}
