//! The crate as a program uses it that has records in memory, and nothing else of dirtygate.

use dirtygate_check::{Batch, Dialect, Header, Schema, Source, Verdict};

/// Each record's normalized values, or its faults.
fn verdicts(schema: &str, batch: &Batch) -> Vec<Result<String, String>> {
    let validator = schema.parse::<Schema>().unwrap().compile().unwrap();
    let mut verdicts = validator.verdicts(batch);
    let verdict = |index| match verdicts.of(index) {
        Verdict::Clean(row) => Ok(Vec::from_iter(row.fields.iter().map(|field| field.text())).join("|")),
        Verdict::Dirty(dirty) => Err(Vec::from_iter(dirty.faults.iter().map(ToString::to_string)).join("; ")),
        Verdict::Skipped => unreachable!("no record is unwanted"),
    };
    (0..batch.records.len()).map(verdict).collect()
}

fn error(schema: &str) -> String {
    schema.parse::<Schema>().and_then(Schema::compile).err().expect("a wrong schema").to_string()
}

#[test]
fn json_records_get_the_verdicts_of_a_job() {
    let schema = r#"{"id": "int not null", "paid": "boolean", "card": {"max-length": 4, "mask": "logs"}}"#;
    let records = [r#"{"id": "+7", "paid": "Y"}"#, r#"{"paid": 2, "card": "123456"}"#, "[]"];
    let faults = "column \"paid\": \"2\" is not a boolean; column \"card\": *** has more than 4 characters; \
                  column \"id\": it is missing, and must not be null";
    let no_object = "the record is not a JSON object; JSON Lines has one object on each line";
    assert_eq!(
        verdicts(schema, &Batch::of(Source::default(), records)),
        [Ok("7|true".into()), Err(faults.into()), Err(no_object.into())]
    );
}

#[test]
fn csv_records_are_split_by_their_header() {
    let header = Header::new(Dialect::PLAIN, vec!["Size".into(), "note".into()]);
    let batch = Batch::of(Source { header: Some(header), ..Source::default() }, ["S,\"a,b\"", "XL,c"]);
    assert_eq!(
        verdicts(r#"{"size": {"one-of": ["S", "M"]}}"#, &batch),
        [Ok("S|a,b".into()), Err("column \"size\": \"XL\" is not one of S, M".into())]
    );
}

#[test]
fn a_wrong_schema_names_its_key() {
    assert_eq!(error(r#"{"id": "itn"}"#), "columns.id.type \"itn\" is not a type; did you mean \"int\"?");
    assert!(error(r#"{"id": {"mni": 1}}"#).starts_with("unknown key \"columns.id.mni\""));
    assert!(error(r#"{"id": "int", "ID": "int"}"#).contains("is declared twice"));
    assert!(error(r#"{"id": "int", "id": "text"}"#).contains("is declared twice"));
    assert!(error(r#"{"id": {"type": "decimal", "max": 0.1}}"#).contains("columns.id.max must be in quotes"));
    assert!(error("[]").starts_with("the schema: "));
}
