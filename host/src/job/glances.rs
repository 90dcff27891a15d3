//! The glances that let a record be copied, held to the full check: both give the same output and entries.

use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;

use super::layout::Layout;
use super::work::Plan;
use crate::check::Column;
use crate::dirty::Run;
use crate::reader::push_record;
use crate::record::{Batch, DecimalMark, Dialect, Header, Shape, Source};
use crate::section::Section;
use crate::writer::Format;

const TYPES: [&str; 9] = [
    "int",
    "tinyint unsigned not null",
    "bigint",
    "decimal(6,2)",
    "double",
    "boolean",
    "timestamp",
    "varchar(4)",
    "text not null",
];
const VALUE: &str = concat!(
    r#"-?[0-9]{1,3}|-?[0-9]{0,18}(\.[0-9]{0,3})?|true|false|truer|null||2024-02-[23][019] 10:00:00|"2024-02-[23][019] 10:00:00"|"#,
    r#""(a|é|7|,| |""|\\"|\\n|\n|\\u00e9){0,5}"|[a1" ]{1,3}|\[1,\n?2\]|\{"b":1\}"#
);

/// The clean output, and each dirty record's number and faults.
fn check(
    records: &[String],
    (kind, max): (&str, bool),
    format: Format,
    mark: DecimalMark,
    null_values: &[&str],
) -> (String, Vec<String>) {
    let (mut section, names) = (Section::default(), ["a", "b"].map(String::from));
    section.set("type", kind.into(), Path::new(""));
    if max {
        section.set("max-length", "3".into(), Path::new(""));
    }
    let header =
        (format == Format::Csv).then(|| Header { dialect: Dialect::PLAIN, names: names.to_vec(), spare: 0 });
    let shape = if header.is_some() { Shape::fixed(&names, &names[..1]) } else { Shape::open(&names[..1]) };
    let null_values = null_values.iter().map(|&null| null.into()).collect();
    let mut batch =
        Batch::new(&Arc::new(Source { header, null_values, decimal_mark: mark, ..Source::default() }));
    for (number, record) in (1..).zip(records) {
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(record.as_bytes());
        push_record(&mut batch, start..start + record.len(), number);
    }
    let plan = Plan {
        run: Run::new("test"),
        columns: [Column::read("a", section).unwrap()].into(),
        masks: Arc::default(),
        format,
        writer_name: String::new(),
    };
    let checked = plan.check(batch, Some(Arc::new(Layout { shape, table: None })));
    let entries = checked.entries.iter().map(|entry| format!("{:?} {}", entry.record_no, entry.errors));
    (String::from_utf8(checked.clean).unwrap(), entries.collect())
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn a_glance_changes_no_result(
        rows in prop::collection::vec((VALUE, VALUE, " ?", "(|||||x|,)"), 0..40),
        column in (prop::sample::select(&TYPES[..]), prop::bool::weighted(0.2)),
        mark in prop::sample::select(vec![DecimalMark::Assumed, DecimalMark::Either, DecimalMark::Comma]),
    ) {
        let csv: Vec<_> = rows.iter().map(|(a, b, _, end)| format!("{a},{b}{end}")).collect();
        let json: Vec<_> = rows.iter().map(|(a, b, space, end)| format!("{{\"a\":{space}{a},{space}\"b\":{b}}}{end}")).collect();
        for (records, format) in [(csv, Format::Csv), (json, Format::Jsonl)] {
            // A spelling of null that never comes turns the glances off.
            prop_assert_eq!(check(&records, column, format, mark, &[""]), check(&records, column, format, mark, &["", "never"]));
        }
    }
}
