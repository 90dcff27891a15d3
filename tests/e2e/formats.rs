//! CSV and JSON Lines, either to either.

use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::Orders;
use serde_json::json;

use crate::{COLUMNS, record_numbers};

/// The usual job, reading `input` as JSON Lines.
fn json_job(columns: &str, input: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::with_job(columns, "");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("in.csv", "in.jsonl"));
    sandbox.write("in.jsonl", input);
    sandbox
}

#[test]
fn orders_are_the_same_from_either_format_to_either() {
    let (csv, json_lines) = (Orders::csv(2000, 0.05), Orders::json_lines(2000, 0.05));
    for orders in [csv, json_lines] {
        let sandbox = Sandbox::new();
        let spoiled = orders.set_up(&sandbox);
        sandbox.run(&["writer.path=out.csv"]).ok();
        assert_eq!(record_numbers(&sandbox.entries()), spoiled, "{orders:?}");
        assert!(sandbox.bytes("out.csv") == csv.clean(), "{orders:?} to CSV");

        sandbox.run(&["writer.path=out.jsonl"]).ok();
        sandbox.write("expected.jsonl", json_lines.clean());
        let (written, expected) = (sandbox.json_lines("out.jsonl"), sandbox.json_lines("expected.jsonl"));
        assert_eq!(written.len(), expected.len());
        for (written, expected) in written.iter().zip(&expected) {
            assert_eq!(written, expected, "{orders:?} to JSON Lines");
        }
    }
}

#[test]
fn the_type_setting_wins_over_the_extension() {
    let sandbox = Sandbox::with_job(COLUMNS, "{\"id\": 1, \"amount\": 2.25}\n");
    sandbox.run(&["reader.type=jsonl", "writer.type=jsonl"]).ok();
    assert_eq!(sandbox.json_lines("clean.csv"), [json!({"id": 1, "amount": 2.25})]);
}

#[test]
fn undeclared_columns_pass_through_in_the_inputs_order() {
    let input = "note,amount,code,id\n  as is ,1.00,007,1\n";
    let sandbox = Sandbox::with_job(COLUMNS, input);
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), input);
    sandbox.run(&["writer.path=clean.jsonl"]).ok();
    let record = &sandbox.json_lines("clean.jsonl")[0];
    assert!(record.as_object().unwrap().keys().eq(["note", "amount", "code", "id"]), "{record}");
    assert_eq!((&record["note"], &record["code"]), (&json!("  as is "), &json!("007")));
}

#[test]
fn the_header_is_written_with_the_declared_spelling() {
    let sandbox = Sandbox::with_job(COLUMNS, " ID ,Amount\r\n1,2.00\r\n");
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), "id,amount\n1,2.00\n");
}

#[test]
fn a_declared_column_missing_from_the_header_is_a_wrong_job() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,total\n1,2.00\n");
    sandbox.run(&[]).exits(2).counts(0, 0).says(&["amount", "in.csv"]);
    assert!(!sandbox.exists("clean.csv"));
}

#[test]
fn reader_settings_describe_the_file() {
    let cases = [
        ("reader.delimiter=:", "id:note\n1:a,b\n", "1,\"a,b\"\n"),
        ("reader.quote='", "id,note\n1,'a,b'\n", "1,\"a,b\"\n"),
        ("reader.header=false", "1,a\n", "1,a\n"),
        ("reader.null-values=NULL", "id,note\n1,NULL\n", "1,\n"),
    ];
    for (setting, input, row) in cases {
        let sandbox = Sandbox::with_job("id = 'int'\nnote = 'text'", input);
        sandbox.run(&[setting]).ok().counts(1, 0);
        assert_eq!(sandbox.read("clean.csv"), format!("id,note\n{row}"), "{setting}");
    }
}

#[test]
fn empty_rows_are_not_records() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,amount\n\n1,1.00\n\n\nx,2.00\n\n");
    sandbox.run(&[]).ok().counts(1, 1);
    assert_eq!((sandbox.entries()[0].record_no, sandbox.entries()[0].line_no), (Some(2), Some(6)));
    json_job(COLUMNS, "\n{\"id\": 1}\n\n").run(&[]).ok().counts(1, 0);
}

#[test]
fn an_empty_csv_cell_is_null_and_empty_json_text_is_text() {
    let columns = "id = 'int'\nnote = 'text'";
    let sandbox = Sandbox::with_job(columns, "id,note\n1,\n2,\"\"\n");
    sandbox.run(&["writer.path=clean.jsonl"]).ok();
    assert_eq!(
        sandbox.json_lines("clean.jsonl"),
        [json!({"id": 1, "note": null}), json!({"id": 2, "note": null})]
    );

    let sandbox = json_job(columns, "{\"id\":1,\"note\":\"\"}\n{\"id\":2,\"note\":null}\n{\"id\":3}\n");
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), "id,note\n1,\"\"\n2,\n3,\n");
}

#[test]
fn json_numbers_never_pass_through_a_float() {
    let columns = "id = 'bigint unsigned'\namount = 'decimal(30,2)'";
    let numbers = ["18446744073709551615", "98765432109876543210.05", "0.1234567890123456789012"];
    let [id, amount, other] = numbers;
    let sandbox = json_job(columns, format!("{{\"id\":{id},\"amount\":{amount},\"other\":{other}}}\n"));
    for output in ["clean.csv", "clean.jsonl"] {
        sandbox.run(&[&format!("writer.path={output}")]).ok().counts(1, 0);
        dirtygate_tests::assert_has(&sandbox.read(output), &numbers);
    }
}

#[test]
fn json_values_are_read_by_their_column_and_keys_in_any_order() {
    let sandbox = json_job(COLUMNS, "{\"id\":\"42\",\"amount\":\"1.50\"}\n{\"amount\":2.50,\"id\":43}\n");
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), "id,amount\n42,1.50\n43,2.50\n");
}

#[test]
fn a_broken_json_record_costs_one_record() {
    let cases: [(&[u8], &[&str]); 8] = [
        (b"{\"id\": 2, \"amount\":", &["syntax"]),
        (b"{\"id\": 2} trailing", &["syntax"]),
        (b"plain words", &["syntax"]),
        (b"[2, 1.00]", &["syntax", "type", "columns"]),
        (b"{\"amount\": 1.00}", &["null"]),
        (b"{\"id\": {\"n\": 2}}", &["type"]),
        (b"{\"id\": 2, \"amount\": 1.00, \"late\": true}", &["columns"]),
        (b"{\"id\": 2, \"amount\": \"\xff\"}", &["encoding"]),
    ];
    for (record, codes) in cases {
        let sandbox =
            json_job(COLUMNS, [b"{\"id\":1,\"amount\":1.00}\n", record, b"\n{\"id\":3}\n"].concat());
        sandbox.run(&[]).ok().counts(2, 1);
        let entry = &sandbox.entries()[0];
        assert!(codes.contains(&entry.error_code.as_str()), "{entry:?}");
        assert_eq!((entry.bytes().as_slice(), entry.record_no, entry.line_no), (record, Some(2), Some(2)));
        assert_eq!(sandbox.read("clean.csv"), "id,amount\n1,1.00\n3,\n");
    }
}

#[test]
fn a_broken_csv_record_costs_one_record() {
    let cases: [(&[u8], &str); 5] = [
        (b"2", "columns"),
        (b"2,a,b", "columns"),
        (b"2,\"never closed", "quote"),
        (b"2,\"closed\" early", "quote"),
        (b"2,caf\xe9", "encoding"),
    ];
    for (record, code) in cases {
        let input = [b"id,note\n1,a\n", record, b"\n3,c\n4,\"d,e\"\n"].concat();
        let sandbox = Sandbox::with_job("id = 'int'\nnote = 'text'", input);
        sandbox.run(&[]).ok().counts(3, 1);
        let entry = &sandbox.entries()[0];
        assert_eq!((entry.bytes().as_slice(), entry.error_code.as_str()), (record, code));
        assert_eq!(sandbox.read("clean.csv"), "id,note\n1,a\n3,c\n4,\"d,e\"\n");
    }
}

#[test]
fn text_is_untouched() {
    let input = "id,note\n1,\"a\nb\"\n2,\"say \"\"hi\"\"\"\n3,9\" nail\n4,=A1\n5,仓库 🚚\n6,back\\slash\n";
    let notes = ["a\nb", "say \"hi\"", "9\" nail", "=A1", "仓库 🚚", "back\\slash"];
    let sandbox = Sandbox::with_job("id = 'int'\nnote = 'text'", input);
    sandbox.run(&[]).ok().counts(6, 0);
    assert_eq!(sandbox.rows("clean.csv")[1..].iter().map(|row| row[1].as_str()).collect::<Vec<_>>(), notes);
    sandbox.run(&["writer.path=clean.jsonl"]).ok();
    let records = sandbox.json_lines("clean.jsonl");
    assert_eq!(records.iter().map(|record| record["note"].as_str().unwrap()).collect::<Vec<_>>(), notes);
}
