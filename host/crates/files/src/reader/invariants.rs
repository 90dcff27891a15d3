//! What holds for any bytes that a text input is given, for the property tests and the fuzzer.

use std::io::Cursor;
use std::sync::Arc;

use dirtygate_connector::TextSettings;
use dirtygate_record::{Code, Parser, Row, Shape};

use super::text::TextInput;

/// A record as it was read.
#[derive(Debug, PartialEq)]
struct Seen {
    number: u64,
    line: u64,
    offset: u64,
    raw: Vec<u8>,
    /// Its values, or its fault.
    values: Result<Vec<String>, Code>,
}

fn read(
    bytes: &[u8],
    settings: &TextSettings,
    declared: &[String],
    chunk: usize,
) -> dirtygate_record::error::Result<Vec<Seen>> {
    let mut input = TextInput::open("input", Ok(Box::new(Cursor::new(bytes.to_vec()))), settings, chunk)?;
    let mut seen = Vec::new();
    let shape = Shape::open(&["a.b".into()]);
    let Some(source) = super::start(&mut input, settings, declared)?.map(Arc::new) else { return Ok(seen) };
    while let Some(batch) = input.next_batch(&source)? {
        let parser = Parser::new(&batch, &shape);
        let mut row = Row::default();
        for (index, record) in batch.records.iter().enumerate() {
            let parsed = parser.parse(index, &mut row).map_err(|fault| fault.code);
            let values = parsed.map(|()| row.fields.iter().map(|field| field.text().into()).collect());
            let raw = batch.raw(index).to_vec();
            seen.push(Seen { number: record.number, line: record.line, offset: record.offset, raw, values });
        }
    }
    Ok(seen)
}

/// Panics if the records depend on the buffer's size, or aren't where they are said to be. Returns whether
/// the input could be read at all.
pub fn assert_read_alike(bytes: &[u8], settings: &TextSettings, declared: &[String], chunk: usize) -> bool {
    let whole = read(bytes, settings, declared, 1 << 16).ok();
    assert_eq!(read(bytes, settings, declared, chunk).ok(), whole);
    let mut end = 0;
    for (index, Seen { number, offset, raw, .. }) in whole.iter().flatten().enumerate() {
        assert_eq!(*number, index as u64 + 1);
        assert!(*offset >= end && bytes[*offset as usize..].starts_with(raw));
        end = offset + raw.len() as u64;
    }
    whole.is_some()
}
