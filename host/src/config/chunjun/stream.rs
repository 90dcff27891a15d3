//! `streamreader` and `streamwriter`.

use super::object::Object;
use super::{Out, columns};
use crate::error::Result;

pub(super) fn read_reader(parameter: &mut Object, channels: u64, out: &mut Out) -> Result {
    out.set("reader.type", Some("made-up"));
    let columns = columns::read(parameter)?;
    columns::select(&columns, out);
    out.set(
        "reader.types",
        Some(columns.iter().map(|column| column.kind.clone().unwrap_or("text".into())).collect::<Vec<_>>()),
    );
    // A constant is text until it is read as its type.
    columns.iter().filter(|column| column.constant.is_some()).for_each(|column| column.declare(out));
    let counts = parameter
        .list("sliceRecordCount")
        .unwrap_or_default()
        .into_iter()
        .map(|count| count.parse::<u64>().ok());
    let counts: Vec<u64> = counts
        .collect::<Option<_>>()
        .ok_or_else(|| parameter.invalid("sliceRecordCount", "must be a list of whole numbers"))?;
    let rows = match counts[..] {
        _ if counts.contains(&0) => 0,
        [each] => each.saturating_mul(channels),
        _ => counts.iter().sum(),
    };
    out.set("reader.rows", Some(rows.to_string()));
    let rate = parameter.number("permitsPerSecond")?.filter(|&rate| rate > 0);
    out.set(
        "reader.max-records-per-second",
        rate.map(|rate| (rate as u64).saturating_mul(channels).to_string()),
    );
    Ok(())
}

pub(super) fn read_writer(parameter: &mut Object, out: &mut Out) -> Result {
    let prints = parameter.text("print").is_none_or(|print| print.eq_ignore_ascii_case("true"));
    out.set("writer.type", Some(if prints { "jsonl" } else { "discard" }));
    out.set("writer.path", Some("-"));
    out.set("writer.columns", columns::names(&columns::read(parameter)?));
    Ok(())
}
