//! What holds for any bytes that a text input is given, for the property tests and the fuzzer.

use std::io::Cursor;

use dirtygate_record::section::{Section, Value};
use dirtygate_record::{Code, Declared, Parser, Row, Shape};

use super::container::Content;
use super::open::OpenInput;
use super::{FileSettings, Format};

/// The keys of `[reader]` that change how records are cut, each with a value to try.
pub const KEYS: [(&str, &str); 8] = [
    ("delimiter", "whitespace"),
    ("delimiter", "||"),
    ("escape", "\\"),
    ("trim", "true"),
    ("short-rows", "null"),
    ("comment", "#"),
    ("ignore-lines", "^1"),
    ("skip-last-rows", "2"),
];

/// A record as it was read.
#[derive(Debug, PartialEq)]
struct Seen {
    number: u64,
    line: u64,
    offset: u64,
    ignored_lines: u64,
    raw: Vec<u8>,
    /// Its values, or its fault.
    values: Result<Vec<String>, Code>,
}

/// The records, and the number of ignored lines.
fn read(
    bytes: &[u8],
    settings: &FileSettings,
    declared: &[Declared],
    chunk: usize,
) -> dirtygate_record::error::Result<(Vec<Seen>, u64)> {
    let content = Content::plain(Box::new(Cursor::new(bytes.to_vec())));
    let mut input = OpenInput::new("input", 0, content, settings, declared, chunk)?;
    let mut seen = Vec::new();
    let shape = Shape::open(&[Declared::named("a.b")]);
    while let Some(batch) = input.next_batch()? {
        let parser = Parser::new(&batch, &shape);
        let mut row = Row::default();
        for (index, record) in batch.records.iter().enumerate() {
            let parsed = parser.parse(index, &mut row).map_err(|fault| fault.code);
            seen.push(Seen {
                number: record.number,
                line: record.line,
                offset: record.offset,
                ignored_lines: batch.position(index).ignored_lines,
                raw: batch.raw(index).to_vec(),
                values: parsed.map(|()| row.fields.iter().map(|field| field.text().into()).collect()),
            });
        }
    }
    Ok((seen, input.text.tally.ignored))
}

/// The settings that these keys of `[reader]` come to, for the `kind` "csv", "jsonl" or "json".
pub fn settings(kind: &str, keys: &[(&str, &str)]) -> FileSettings {
    let mut section = Section::named("reader");
    for (key, value) in keys {
        section.set(key, Value::Text((*value).into()), "".as_ref());
    }
    let format = match kind {
        "csv" => Format::Csv,
        "jsonl" => Format::JsonLines,
        _ => Format::Json,
    };
    FileSettings::read(&mut section, Some(format), "").expect("valid settings")
}

/// Panics if the records depend on the buffer's size, or aren't where they are said to be. Returns whether
/// the input could be read at all.
pub fn assert_read_alike(bytes: &[u8], settings: &FileSettings, declared: &[Declared], chunk: usize) -> bool {
    let whole = read(bytes, settings, declared, 1 << 16).ok();
    assert_eq!(read(bytes, settings, declared, chunk).ok(), whole);
    // A document's offsets are those of its text as UTF-8.
    let is_utf8 = settings.text.encoding == encoding_rs::UTF_8
        && !bytes.starts_with(b"\xff\xfe")
        && !bytes.starts_with(b"\xfe\xff");
    let has_true_offsets = is_utf8 || settings.format != Some(Format::Json);
    let mut end = 0;
    for (index, Seen { number, offset, raw, .. }) in whole.iter().flat_map(|(seen, _)| seen).enumerate() {
        assert_eq!(*number, index as u64 + 1);
        assert!(*offset >= end && (!has_true_offsets || bytes[*offset as usize..].starts_with(raw)));
        end = offset + raw.len() as u64;
    }
    whole.is_some()
}
