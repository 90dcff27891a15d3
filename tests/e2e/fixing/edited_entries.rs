//! A `dirty.csv` that a person has opened, changed and saved.

use dirtygate_tests::Sandbox;

use super::{command, report, unresolved};
use crate::{COLUMNS, record_numbers, records};

const STORED: u64 = 1000;

fn with_entries() -> Sandbox {
    let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(STORED as usize)));
    sandbox.run(&[]).ok().counts(0, STORED);
    sandbox
}

/// Runs another input with two dirty records, and asserts that all that was in the file still is.
#[track_caller]
fn add_two(sandbox: &Sandbox) {
    let before = sandbox.bytes("dirty.csv");
    sandbox.write("next.csv", records(".xx"));
    sandbox.run(&["reader.path=next.csv", "writer.path=next-clean.csv"]).ok().counts(1, 2);
    assert!(sandbox.bytes("dirty.csv").starts_with(&before), "stored entries were cut");
}

/// Saves the file as a spreadsheet would, after `change` has seen each row.
fn save(sandbox: &Sandbox, format: &csv::WriterBuilder, change: impl Fn(usize, &mut Vec<String>)) {
    let mut writer = format.from_writer(Vec::from("\u{feff}"));
    for (at, mut row) in sandbox.rows("dirty.csv").into_iter().enumerate() {
        change(at, &mut row);
        writer.write_record(row).unwrap();
    }
    sandbox.write("dirty.csv", writer.into_inner().unwrap());
}

#[test]
fn a_typed_quote_costs_at_most_its_own_row() {
    for (from, to) in [(",job,", ",5\" disk,"), ("\"2,bad\"", "\"2,5\" disk\""), (",job,", ",\"5 disk,")] {
        let sandbox = with_entries();
        let text = sandbox.read("dirty.csv");
        let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
        assert!(lines[2].contains(from), "{}", lines[2]);
        lines[2] = lines[2].replacen(from, to, 1);
        sandbox.write("dirty.csv", lines.concat());
        add_two(&sandbox);
        let report = report(&sandbox, &[]);
        let [found, missing] = ["dirty", "missing"].map(|key| report[key].as_u64().unwrap());
        assert!(missing <= 1 && found + missing == STORED + 2, "{to}: {found} found, {missing} missing");
    }
}

#[test]
fn other_line_ends_and_separators_are_kept() {
    let [cr, crlf] = [csv::Terminator::Any(b'\r'), csv::Terminator::CRLF];
    for (line_end, separator) in [(cr, b','), (crlf, b','), (crlf, b';')] {
        let sandbox = with_entries();
        save(&sandbox, csv::WriterBuilder::new().terminator(line_end).delimiter(separator), |_, _| ());
        add_two(&sandbox);
        assert_eq!(unresolved(&sandbox, &[]), STORED + 2);
    }
}

#[test]
fn a_file_with_cr_line_ends_after_its_header_is_kept() {
    let sandbox = with_entries();
    sandbox.write("dirty.csv", sandbox.read("dirty.csv").replace('\n', "\r").replacen('\r', "\n", 1));
    add_two(&sandbox);
    assert_eq!(unresolved(&sandbox, &[]), STORED + 2);
}

#[test]
fn a_last_row_without_its_line_end_is_kept() {
    let sandbox = with_entries();
    sandbox.write("dirty.csv", sandbox.read("dirty.csv").trim_end());
    add_two(&sandbox);
    assert_eq!(unresolved(&sandbox, &[]), STORED + 2);
}

#[test]
fn a_torn_last_row_is_kept_beside_the_file() {
    let sandbox = with_entries();
    let torn = "abc,job,reader:csv,\"7,torn\nin two";
    sandbox.write("dirty.csv", sandbox.read("dirty.csv") + torn);
    sandbox.run(&[]).ok().says(&["dirty.csv.torn"]);
    assert_eq!(sandbox.read("dirty.csv.torn"), format!("{torn}\n"));
    assert_eq!(sandbox.entries().len() as u64, 2 * STORED);
}

#[test]
fn columns_are_found_by_the_header() {
    for place in [0, 3, 16] {
        let sandbox = with_entries();
        save(&sandbox, &csv::WriterBuilder::new(), |at, row| {
            row.swap(4, 9);
            row.insert(place, if at == 0 { "notes" } else { "asked the supplier, twice" }.into());
        });
        assert_eq!(unresolved(&sandbox, &[]), STORED);
        add_two(&sandbox);
        assert_eq!(unresolved(&sandbox, &[]), STORED + 2);
        assert_eq!(record_numbers(&sandbox.entries()[STORED as usize..]), [2, 3]);
    }
}

#[test]
fn a_deleted_column_is_named() {
    let sandbox = with_entries();
    save(&sandbox, &csv::WriterBuilder::new(), |_, row| _ = row.remove(7));
    command(&sandbox, "report", &[]).run().exits(1).says(&["lacks the column entry_id"]);
}

#[test]
fn a_file_that_is_emptied_and_refilled_under_a_long_job_keeps_the_other_jobs_entries() {
    let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(STORED as usize)));
    let piped = ["name=long", "reader.path=-", "reader.type=csv", "writer.path=long.csv"];
    let job = sandbox.job().set(&piped).set(&["dirty-data.flush-interval=10ms"]);
    let mut long = job.stdin("id,amount\n1,a longer value than any of the other job's\n").spawn();
    long.until("its entry is stored", |_| {
        sandbox.exists("dirty.csv") && sandbox.read("dirty.csv").ends_with("}\"\n")
    });
    // The long job's old end now falls inside a quoted cell of the other's.
    sandbox.write("dirty.csv", "");
    sandbox.write("in.csv", sandbox.read("in.csv").replacen("bad", &"bad".repeat(500), 1));
    sandbox.run(&[]).ok();
    long.send("2,bad\n");
    long.finish().ok().counts(0, 2);
    assert!(record_numbers(&sandbox.entries()).into_iter().eq((1..=STORED).chain([2])));
}
