//! What each column of an entry holds.

use std::collections::HashSet;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, assert_has};
use serde_json::Value;

use crate::{COLUMNS, is_id, small_job};

#[test]
fn an_entry_says_what_was_wrong_and_where() {
    let sandbox = small_job();
    let run = sandbox.run(&["name=payments"]).ok();
    let entry = &sandbox.entries()[0];
    assert_eq!(entry.job_id, run.summary().job_id);
    assert_eq!(entry.job_name, "payments");
    assert_eq!((entry.operator_name.as_str(), entry.source.as_str()), ("reader:in.csv", "in.csv"));
    assert_eq!((entry.dirty_data.as_str(), entry.raw_base64.as_str()), ("2,12.x0", ""));
    assert_eq!((entry.field_name.as_str(), entry.error_code.as_str()), ("amount", "type"));
    assert_has(&entry.error_message, &["\"amount\"", "\"12.x0\"", "decimal(10,2)"]);
    assert_eq!((entry.record_no, entry.line_no, entry.byte_offset), (Some(2), Some(3), Some(17)));
    let attributes: Value = serde_json::from_str(&entry.attributes).unwrap();
    assert!(attributes.as_object().unwrap().values().all(Value::is_string), "{attributes}");
}

#[test]
fn create_time_is_now_in_utc_with_microseconds() {
    let sandbox = small_job();
    let now = || sandbox.shell("date -u +%Y-%m-%dT%H:%M:%S.%6NZ").run().ok().stdout.trim().to_owned();
    let before = now();
    sandbox.job().env("TZ", "CST-8").run().ok();
    let (time, after) = (sandbox.entries().remove(0).create_time, now());
    assert!(time.len() == before.len() && before <= time && time <= after, "{before} {time} {after}");
}

#[test]
fn one_entry_lists_every_fault_of_its_record() {
    let columns = "id = 'int not null'\ncode = 'varchar(2)'\nsize = 'tinyint'\nday = 'date'";
    let sandbox = Sandbox::with_job(columns, "id,code,size,day\n,long,300,2024-03-05\n");
    sandbox.run(&[]).ok().counts(0, 1);
    let entry = &sandbox.entries()[0];
    assert_eq!((entry.field_name.as_str(), entry.error_code.as_str()), ("id", "null"));
    assert_has(&entry.error_message, &["\"id\"", "\"code\"", "\"size\""]);
    let errors: Vec<Value> = serde_json::from_str(&entry.errors).unwrap();
    let faults: Vec<_> =
        errors.iter().map(|fault| ["field", "code"].map(|key| fault[key].as_str().unwrap())).collect();
    assert_eq!(faults, [["id", "null"], ["code", "length"], ["size", "range"]]);
    assert!(errors.iter().all(|fault| !fault["message"].as_str().unwrap().is_empty()), "{errors:?}");
}

#[test]
fn positions_point_at_the_record_in_the_input() {
    for (orders, name) in
        [(Orders::csv(50_000, 0.02), "orders.csv"), (Orders::json_lines(20_000, 0.02), "orders.jsonl")]
    {
        let sandbox = Sandbox::new();
        let spoiled = orders.set_up(&sandbox);
        sandbox.run(&[]).ok();
        let (input, entries) = (sandbox.read(name), sandbox.entries());
        assert_eq!(entries.len(), spoiled.len());
        let (mut line, mut counted) = (1, 0);
        for entry in entries {
            let offset = entry.byte_offset.unwrap() as usize;
            line += input[counted..offset].matches('\n').count() as u64;
            counted = offset;
            assert!(input[offset..].starts_with(&format!("{}\n", entry.dirty_data)), "{entry:?}");
            assert_eq!(entry.line_no, Some(line), "{entry:?}");
        }
    }
}

#[test]
fn dirty_data_is_the_record_as_it_arrived_without_its_line_end() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,amount\r\n \"1\" x,\"2\"\r\n2,\"two\r\nlines\"\r\n3,last");
    sandbox.run(&[]).ok();
    let data: Vec<_> = sandbox.entries().into_iter().map(|entry| entry.dirty_data).collect();
    assert_eq!(data, [" \"1\" x,\"2\"", "2,\"two\r\nlines\"", "3,last"]);
}

#[test]
fn ids_differ_between_records_and_between_runs() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,amount\nsame,row\nsame,row\n");
    sandbox.run(&[]).ok();
    sandbox.run(&[]).ok();
    let entries = sandbox.entries();
    assert!(entries.iter().all(|entry| is_id(&entry.job_id) && is_id(&entry.entry_id)), "{entries:?}");
    assert_eq!(entries.iter().map(|entry| &entry.job_id).collect::<HashSet<_>>().len(), 2);
    assert_eq!(entries.iter().map(|entry| &entry.entry_id).collect::<HashSet<_>>().len(), 4);
}

#[test]
fn bytes_that_are_not_text_are_kept_exactly() {
    let sandbox = Sandbox::with_job(COLUMNS, b"id,amount\n1,\xff\xfe\x00end\n");
    let run = sandbox.run(&[]).ok().counts(0, 1);
    let entry = &sandbox.entries()[0];
    assert_eq!(
        (entry.error_code.as_str(), entry.bytes().as_slice()),
        ("encoding", &b"1,\xff\xfe\x00end"[..])
    );
    assert_eq!(run.summary().unrecoverable, 0);
}

#[test]
fn a_record_that_is_too_large_keeps_its_position_and_its_start() {
    let large = format!("2,{}", "7".repeat(300_000));
    let sandbox = Sandbox::with_job(COLUMNS, format!("id,amount\n1,1.00\n{large}\n3,3.00\n"));
    let run = sandbox.run(&["reader.max-record-bytes=100000"]).ok().counts(2, 1);
    let entry = &sandbox.entries()[0];
    assert_eq!(
        (entry.error_code.as_str(), entry.line_no, entry.byte_offset),
        ("too-large", Some(3), Some(17))
    );
    assert!(entry.bytes() == large.as_bytes()[..64 << 10], "{} bytes were kept", entry.bytes().len());
    assert_eq!(run.summary().unrecoverable, 1);
}
