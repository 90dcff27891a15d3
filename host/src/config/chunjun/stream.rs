//! `streamreader` and `streamwriter`.

use dirtygate_record::error::Result;

use super::object::Object;
use super::{Out, columns};

pub(super) fn read_reader(parameter: &mut Object, channels: u64, out: &mut Out) -> Result {
    out.set("reader.type", Some("made-up"));
    let columns = columns::read(parameter)?;
    columns::select(&columns, out);
    let types: Vec<String> =
        columns.iter().map(|column| column.kind.clone().unwrap_or("text".into())).collect();
    out.set("reader.types", Some(types));
    // A constant is text until it is read as its type.
    for column in columns.iter().filter(|column| column.constant.is_some()) {
        column.declare(out);
    }
    out.set("reader.rows", Some(row_count(parameter, channels)?.to_string()));
    if let Some(rate) = parameter.number("permitsPerSecond")?
        && rate > 0
    {
        let total = (rate as u64).saturating_mul(channels);
        out.set("reader.max-records-per-second", Some(total.to_string()));
    }
    Ok(())
}

/// The rows of all the channels together. A single count is for each of them.
fn row_count(parameter: &mut Object, channels: u64) -> Result<u64> {
    let mut counts: Vec<u64> = Vec::new();
    for text in parameter.list("sliceRecordCount").unwrap_or_default() {
        let Ok(count) = text.parse() else {
            return Err(parameter.invalid("sliceRecordCount", "must be a list of whole numbers"));
        };
        counts.push(count);
    }
    if counts.contains(&0) {
        return Ok(0);
    }
    Ok(match counts[..] {
        [each] => each.saturating_mul(channels),
        _ => counts.iter().sum(),
    })
}

pub(super) fn read_writer(parameter: &mut Object, out: &mut Out) -> Result {
    let prints = parameter.text("print").is_none_or(|print| print.eq_ignore_ascii_case("true"));
    out.set("writer.type", Some(if prints { "jsonl" } else { "discard" }));
    out.set("writer.path", Some("-"));
    out.set("writer.columns", columns::names(&columns::read(parameter)?));
    Ok(())
}
