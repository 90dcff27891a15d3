//! Excel workbooks.

use std::io::{Cursor, Read};

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, assert_has, workbook};
use rust_xlsxwriter::{Format, Workbook};

use super::{PEOPLE, zip};
use crate::fixing::fix;
use crate::record_numbers;

const SHEET: &str = "xl/worksheets/sheet1.xml";

fn job(columns: &str, bytes: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::with_job(columns, "");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("in.csv", "in.xlsx"));
    sandbox.write("in.xlsx", bytes);
    sandbox
}

fn people() -> Vec<u8> {
    workbook(|sheet| {
        sheet.write_row(0, 0, ["id", "name"]).unwrap();
        sheet.write(1, 0, 1234).unwrap().write(1, 1, "Ivy").unwrap();
    })
}

/// The workbook with a text of its `part` replaced.
fn edited(bytes: &[u8], part: &str, from: &str, to: &str) -> Vec<u8> {
    let mut archive = ::zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let mut parts = Vec::new();
    for index in 0..archive.len() {
        let (mut member, mut text) = (archive.by_index(index).unwrap(), String::new());
        member.read_to_string(&mut text).unwrap();
        let name = member.name().unwrap().into_owned();
        assert!(name != part || text.contains(from), "{text}");
        parts.push((if name == part { text.replace(from, to) } else { text }, name));
    }
    zip(&Vec::from_iter(parts.iter().map(|(text, name)| (name.as_str(), text.as_bytes()))))
}

#[test]
fn a_workbook_of_orders_gives_what_their_csv_does() {
    let (sandbox, orders) = (Sandbox::new(), Orders::csv(10_000, 0.02));
    let spoiled = orders.set_up(&sandbox);
    sandbox.write("orders.xlsx", orders.workbook());
    sandbox.run(&["reader.path=orders.xlsx"]).ok();
    assert!(sandbox.bytes("clean.csv") == orders.clean_of_workbook());
    let entries = sandbox.entries();
    assert_eq!(record_numbers(&entries), spoiled);
    assert!(entries.iter().all(|entry| entry.line_no == entry.record_no.map(|record| record + 1)));
}

#[test]
fn a_cell_means_what_its_format_shows() {
    for (number, format, column, value) in [
        (45356.0, "d/m/yy", "'date'", "2024-03-05"),
        (45356.0, "d/m/yy", "{ type = 'date', format = '%m/%d/%Y' }", "2024-03-05"),
        (45356.0, "[$-409]mmm d \"th\"", "'text'", "2024-03-05"),
        (45356.5, "d/m/yy", "'text'", "2024-03-05 12:00:00"),
        (45356.0, "d/m/yy h:mm", "'text'", "2024-03-05 00:00:00"),
        (45356.0, "General", "{ type = 'date', format = 'excel' }", "2024-03-05"),
        (0.75, "h:mm", "'time'", "18:00:00"),
        (1.5, "[h]:mm", "'text'", "36:00:00"),
        (0.1 + 0.2, "General", "'decimal(4,2)'", "0.3"),
        (1.0 / 3.0, "0.00", "'double'", "0.3333333333333333"),
        (0.07, "0%", "'decimal'", "0.07"),
        (0.07, "0%", "{ type = 'decimal', unit = '%' }", "7"),
        (12_345_678.0, "000\\-00\\-0000", "'text'", "012-34-5678"),
        (1234.5, "#,##0.00 USD", "'text'", "1234.5"),
        (45356.0, "yyyy-mm-dd 00:00", "'text'", "2024-03-05"),
        (501.0, "00000", "'text'", "00501"),
        (4_006_381_333_931.0, "General", "'bigint'", "4006381333931"),
        (1.25, "#,##0.00", "'decimal'", "1.25"),
    ] {
        let bytes = workbook(|sheet| {
            sheet.write(0, 0, "v").unwrap();
            sheet.write_with_format(1, 0, number, &Format::new().set_num_format(format)).unwrap();
        });
        let sandbox = job(&format!("v = {column}"), bytes);
        sandbox.run(&["reader.decimal-mark=,"]).ok();
        assert_eq!(sandbox.read("clean.csv"), format!("v\n{value}\n"), "{number} as {format}");
    }
}

#[test]
fn a_workbook_that_counts_from_1904_has_its_own_dates() {
    let bytes = workbook(|sheet| {
        sheet.write(0, 0, "v").unwrap();
        sheet.write_with_format(1, 0, 43894, &Format::new().set_num_format("d/m/yy")).unwrap();
    });
    let sandbox =
        job("v = 'date'", edited(&bytes, "xl/workbook.xml", "<workbookPr ", "<workbookPr date1904=\"1\" "));
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), "v\n2024-03-05\n");
}

#[test]
fn an_entry_names_its_sheet_and_row_and_is_replayed() {
    let bytes = workbook(|sheet| {
        sheet.set_name("May").unwrap().write(1, 1, "People").unwrap();
        sheet.write_row(3, 1, ["id", "name", "zip"]).unwrap();
        sheet.write(4, 1, 1).unwrap().write(4, 2, "two\nlines, \\N").unwrap();
        sheet.write(8, 1, 1.234_567_890_123_45e17).unwrap().write(8, 3, "75001").unwrap();
    });
    let sandbox = job("id = 'bigint'", bytes);
    sandbox.write("job.toml", sandbox.read("job.toml").replace("clean.csv", "clean.jsonl"));
    assert_eq!(sandbox.run(&[]).ok().counts(1, 1).summary().ignored_lines, 1);
    let entry = &sandbox.entries()[0];
    assert_eq!((&*entry.error_code, entry.line_no, entry.byte_offset), ("ambiguous", Some(9), None));
    assert_has(&entry.attributes, &["\"sheet\":\"May\""]);
    fix(&sandbox, "fix.csv", &[("\n1.23456789012345E+17,", "\n7,")]).ok();
    let clean = "{\"id\":1,\"name\":\"two\\nlines, \\\\N\",\"zip\":null}\n{\"id\":7,\"name\":null,\"zip\":\"75001\"}\n";
    assert_eq!(sandbox.read("clean.jsonl"), clean);
}

#[test]
fn a_sheet_is_picked_by_name_or_by_number() {
    let mut book = Workbook::new();
    for name in ["Notes", "3", "May"] {
        book.add_worksheet().set_name(name).unwrap().write_column(0, 0, ["name", name]).unwrap();
    }
    let sandbox = job("", book.save_to_buffer().unwrap());
    for (setting, name) in [
        ("name=a", "Notes"),
        ("reader.sheet=may", "May"),
        ("reader.sheet=1", "Notes"),
        ("reader.sheet=3", "3"),
    ] {
        sandbox.run(&[setting]).ok();
        assert_eq!(sandbox.read("clean.csv"), format!("name\n{name}\n"));
    }
    for setting in ["reader.sheet=June", "reader.sheet=0", "reader.sheet=4"] {
        sandbox.run(&[setting]).exits(2).says(&["\"Notes\", \"3\", \"May\""]);
    }
}

#[test]
fn a_workbook_that_cannot_be_trusted_publishes_nothing() {
    let whole = people();
    let sheet_at = ::zip::ZipArchive::new(Cursor::new(&whole)).unwrap().by_name(SHEET).unwrap().data_start();
    let mut flipped = whole.clone();
    flipped[sheet_at.unwrap() as usize + 200] ^= 1;
    let long_text = format!("<v>{}</v>", "1".repeat(17 << 20));
    for (bytes, code, words) in [
        (whole[..whole.len() / 2].to_vec(), 1, "damaged, incomplete or not a workbook"),
        (flipped, 1, "damaged"),
        (b"id,name\n1,Ivy\n".to_vec(), 1, "not a workbook"),
        (zip(&[("in.csv", b"id,name\n")]), 1, "not a workbook"),
        (edited(&whole, SHEET, "</sheetData>", ""), 1, "damaged"),
        (edited(&whole, SHEET, "r=\"B2\"", "r=\"B1\""), 1, "out of order"),
        (
            edited(&whole, SHEET, "<v>1234</v>", "<f>1+1</f><v></v>"),
            2,
            "row 2 has a formula that was never calculated",
        ),
        (edited(&whole, SHEET, "<v>1234</v>", "<f>1+1</f><v>0</v>"), 2, "never calculated"),
        (edited(&whole, SHEET, "<v>1234</v>", &long_text), 2, "16 MiB"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec(), 2, "encrypted"),
    ] {
        let sandbox = job(PEOPLE, bytes);
        sandbox.run(&[]).exits(code).says(&["in.xlsx", words]);
        assert!(!sandbox.exists("clean.csv"));
    }
    job(PEOPLE, whole).run(&["reader.max-unpacked-bytes=1000"]).exits(2).says(&["reader.max-unpacked-bytes"]);
}

#[test]
fn a_formula_gives_its_saved_value_and_an_error_is_dirty() {
    let sandbox = job(PEOPLE, edited(&people(), SHEET, "<v>1234</v>", "<f>1+1</f><v>2</v>"));
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), "id,name\n2,Ivy\n");
    let calculated = edited(&people(), "xl/workbook.xml", "fullCalcOnLoad=\"1\"", "");
    let sandbox = job(PEOPLE, edited(&calculated, SHEET, "<v>1234</v>", "<f>1-1</f><v>0</v>"));
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("clean.csv"), "id,name\n0,Ivy\n");
    let sandbox = job(PEOPLE, edited(&people(), SHEET, "><v>1234</v>", " t=\"e\"><f>1/0</f><v>#DIV/0!</v>"));
    sandbox.run(&[]).ok().counts(0, 1);
    assert_eq!(sandbox.entries()[0].dirty_data, "#DIV/0!,Ivy");
}
