//! Columns from a Frictionless Table Schema.

use dirtygate_tests::Sandbox;

use super::codes;

fn job(schema: &str, input: &str) -> Sandbox {
    let sandbox = Sandbox::with_job("", input);
    sandbox.write("job.toml", format!("schema = 'schema.json'\n{}", sandbox.read("job.toml")));
    sandbox.write("schema.json", schema);
    sandbox
}

#[test]
fn a_fields_type_and_constraints_are_enforced() {
    for (field, good, bad, code) in [
        (r#""type": "integer", "constraints": {"required": true}"#, "1", "", "null"),
        (r#""type": "number", "constraints": {"maximum": 0.30000000000000000001}"#, "0.3", "0.31", "range"),
        (r#""constraints": {"minLength": 2}"#, "ab", "a", "length"),
        (r#""constraints": {"pattern": "a+"}"#, "aa", "aab", "pattern"),
        (r#""type": "integer", "constraints": {"enum": [1, 2]}"#, "2", "3", "one-of"),
        (r#""format": "email""#, "ivy@example.com", "ivy", "pattern"),
        (r#""type": "date", "format": "%d/%m/%Y""#, "04/06/2024", "06/30/2024", "type"),
        (r#""type": "number", "decimalChar": ",""#, "\"1,250\"", "1.5", "type"),
        (r#""type": "array""#, "[1]", "{}", "pattern"),
    ] {
        let sandbox = job(
            &format!(r#"{{"fields": [{{"name": "v", {field}}}]}}"#),
            &format!("n,v\n1,{good}\n2,{bad}\n"),
        );
        sandbox.run(&[]).ok().counts(1, 1).never_shows("not enforced");
        assert_eq!(
            (codes(&sandbox), sandbox.entries()[0].record_no),
            (vec![code.into()], Some(2)),
            "{field}"
        );
    }
}

#[test]
fn what_cannot_be_enforced_is_said() {
    let schema = r#"{"primaryKey": "id", "foreignKeys": [{}], "missingValues": ["-"], "fields": [
        {"name": "id", "type": "integer", "constraints": {"unique": true}}, {"name": "at", "type": "geopoint"}]}"#;
    let sandbox = job(schema, "id,at\n1,-\n-,x\n");
    sandbox.run(&[]).ok().says(&["not enforced", "foreignKeys", "geopoint"]);
    assert_eq!((sandbox.read("clean.csv"), codes(&sandbox)), ("id,at\n1,\n".into(), vec!["null".into()]));
}

#[test]
fn a_file_that_is_no_schema_is_a_wrong_job() {
    for schema in ["", "[]", "{}", r#"{"fields": [{}]}"#] {
        job(schema, "id\n1\n").run(&[]).exits(2).says(&["schema.json"]);
    }
}
