//! The `csv` collector's file.

use dirtygate_tests::{Sandbox, read_entries};

use crate::{COLUMNS, record_numbers, records, small_job};

#[test]
fn runs_append_under_one_header() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    sandbox.run(&[]).ok();
    let header = "job_id,job_name,operator_name,dirty_data,error_message,field_name,create_time,entry_id,\
                  source,record_no,line_no,byte_offset,error_code,errors,raw_base64,attributes";
    assert_eq!(sandbox.read("dirty.csv").lines().next(), Some(header));
    assert_eq!(record_numbers(&sandbox.entries()), [2, 4, 2, 4]);
}

#[test]
fn there_is_no_file_until_there_is_an_entry() {
    let sandbox = Sandbox::with_job(COLUMNS, records("..."));
    sandbox.run(&[]).ok().counts(3, 0);
    assert!(!sandbox.exists("dirty.csv"));
}

#[test]
fn quotes_are_kept_wherever_they_fall_in_a_record() {
    let mut records = Vec::new();
    for before in (1..100).chain(4090..4100) {
        for (quotes, after) in [(1, 0), (1, 40), (2, 1), (70, 0)] {
            records.push(format!("1,{}{}{}", "x".repeat(before), "\"".repeat(quotes), "é".repeat(after)));
        }
    }
    let sandbox = Sandbox::with_job(COLUMNS, format!("id,amount\n{}\n", records.join("\n")));
    sandbox.run(&[]).ok().counts(0, records.len() as u64);
    assert_eq!(Vec::from_iter(sandbox.entries().into_iter().map(|entry| entry.dirty_data)), records);
}

#[test]
fn a_cell_that_a_spreadsheet_would_run_is_guarded_and_kept_exactly() {
    let records = ["=1+1,x", "+A1,x", "-A1,x", "@SUM(A1),x"];
    let sandbox = Sandbox::with_job(COLUMNS, format!("id,amount\n{}\n", records.join("\n")));
    sandbox.run(&[]).ok().counts(0, 4);
    for (entry, record) in sandbox.entries().iter().zip(records) {
        assert_eq!(entry.dirty_data, format!("'{record}"));
        assert_eq!(entry.bytes(), record.as_bytes());
    }
}

#[test]
fn max_bytes_rotates_the_file_and_loses_nothing() {
    let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(200)));
    sandbox.run(&["dirty-data.csv.max-bytes=8000"]).ok();
    let rotated = (1..).map(|number| format!("dirty.{number}.csv")).take_while(|name| sandbox.exists(name));
    let mut entries = Vec::new();
    for name in rotated.chain(["dirty.csv".into()]) {
        assert!(sandbox.bytes(&name).len() <= 8000, "{name}");
        entries.extend(read_entries(&sandbox.path(name)));
    }
    assert_eq!(record_numbers(&entries), Vec::from_iter(1..=200));
}

#[test]
fn a_file_that_holds_something_else_is_left_alone() {
    let sandbox = small_job();
    sandbox.write("dirty.csv", "name,phone\n");
    sandbox.run(&[]).exits(2).counts(0, 0).says(&["dirty.csv", "csv.path"]);
    assert_eq!(sandbox.read("dirty.csv"), "name,phone\n");
}

#[test]
fn a_dash_is_not_taken_for_a_file_name() {
    let sandbox = small_job();
    for key in ["dirty-data.csv.path", "state-dir"] {
        sandbox.run(&[&format!("{key}=-")]).exits(2).counts(0, 0).says(&[key, "takes a path"]);
    }
    assert!(!sandbox.exists("-"));
}
