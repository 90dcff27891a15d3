//! Cuts a JSON document into records as a stream: an array's elements, or one object after another.

use std::collections::BTreeMap;

use dirtygate_record::error::{Error, Result};
use dirtygate_record::{BATCH_BYTES, BATCH_RECORDS, Batch, Declared, Record, fold, json};
use serde_json::value::RawValue;

use super::text::TextInput;
use super::value_end::ValueEnd;

/// This much of a file shows whether it is a document or JSON Lines.
const HEAD_BYTES: usize = 64 << 10;
const HEAD_VALUES: usize = 100;

pub(super) struct Document {
    is_in_array: bool,
    /// How far into its line the window starts, unless a value is before it there.
    indent: Option<usize>,
}

fn lines_in(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// Whether it starts an array, or has a valid object that isn't alone on one line.
fn is_document(head: &[u8]) -> bool {
    let mut rest = head.trim_ascii_start();
    let line_end = |bytes: &[u8]| memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
    if matches!(rest[..line_end(rest)].trim_ascii(), [b'[', ..] | [b'{']) {
        return true;
    }
    for _ in 0..HEAD_VALUES {
        let line = &rest[..line_end(rest)];
        if rest.starts_with(b"{")
            && let Some(end) = ValueEnd::new(None, false).find(rest)
            && str::from_utf8(&rest[..end]).is_ok_and(|object| json::validate(object).is_ok())
            && line.get(end..).is_none_or(|after| after.trim_ascii_start().starts_with(b"{"))
        {
            return true;
        }
        rest = rest[line.len()..].trim_ascii_start();
    }
    false
}

impl Document {
    /// `None` for JSON Lines.
    pub fn open(input: &mut TextInput, declared: &[Declared]) -> Result<Option<Self>> {
        let is_document = is_document(input.head(HEAD_BYTES)?);
        if is_document || !declared.is_empty() {
            refuse_wrapper(input, declared)?;
        }
        if is_document {
            input.window.forget_undecoded();
        }
        Ok(is_document.then_some(Self { is_in_array: false, indent: Some(0) }))
    }

    /// Adds the next records to `batch`, and none at the end of the input.
    pub fn fill(&mut self, input: &mut TextInput, batch: &mut Batch) -> Result {
        input.tally.mark(batch);
        while batch.records.len() < BATCH_RECORDS && batch.bytes.len() < BATCH_BYTES {
            let gap = self.gap(input.window.bytes());
            input.consume(gap, lines_in(&input.window.bytes()[..gap]));
            let (bytes, is_last) = (input.window.bytes(), input.window.is_last);
            if bytes.is_empty() && is_last {
                return if self.is_in_array && batch.records.is_empty() {
                    Err(unclosed(input))
                } else {
                    Ok(())
                };
            }
            let mut value = ValueEnd::new(self.indent, self.is_in_array);
            let end = value.find(bytes);
            let len = end.unwrap_or(bytes.len());
            let is_too_large = len > input.max_record_bytes;
            if end.is_none() && !is_last && !is_too_large {
                if !batch.records.is_empty() {
                    break;
                }
                input.fill()?;
            } else if is_too_large {
                if batch.records.is_empty() {
                    input.push_too_large(input.max_record_bytes, batch);
                    self.skip(input, &mut ValueEnd::new(self.indent, self.is_in_array))?;
                }
                break;
            } else {
                let start = batch.bytes.len() as u32;
                let text = bytes[..len].trim_ascii_end();
                batch.bytes.extend_from_slice(text.strip_suffix(b",").unwrap_or(text));
                input.tally.records += 1;
                batch.records.push(Record {
                    span: start..batch.bytes.len() as u32,
                    number: input.tally.records,
                    line: input.tally.lines + 1,
                    offset: input.window.offset,
                    ..Record::default()
                });
                self.pass(input, &value, len)?;
            }
        }
        Ok(())
    }

    /// The length of what stands between two records, at the start of `bytes`.
    fn gap(&mut self, bytes: &[u8]) -> usize {
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b'[' if !self.is_in_array => self.is_in_array = true,
                b']' if self.is_in_array => self.is_in_array = false,
                b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
                _ => return at,
            }
            self.indent = if *byte == b'\n' { Some(0) } else { self.indent.map(|indent| indent + 1) };
        }
        bytes.len()
    }

    /// Moves past the `len` bytes that `value` has looked at.
    fn pass(&mut self, input: &mut TextInput, value: &ValueEnd, len: usize) -> Result {
        if value.is_lost() {
            return Err(Error::failed(format!(
                "can't read {}: record {}, on line {}, is not valid JSON, and no line shows where the next one starts",
                input.name,
                input.tally.records,
                input.tally.lines + 1
            )));
        }
        self.indent = value.indent();
        input.consume(len, lines_in(&input.window.bytes()[..len]));
        Ok(())
    }

    /// Moves past a record without holding it.
    fn skip(&mut self, input: &mut TextInput, value: &mut ValueEnd) -> Result {
        loop {
            let end = value.find(input.window.bytes());
            self.pass(input, value, end.unwrap_or(input.window.bytes().len()))?;
            if end.is_some() || input.window.is_last {
                return Ok(());
            }
            input.fill()?;
        }
    }
}

fn unclosed(input: &TextInput) -> Error {
    Error::failed(format!(
        "can't read {}: the file is truncated, or its last record is broken: its array is never closed",
        input.name
    ))
}

/// Fails if the input is one object that has its records in a list, and none of the declared columns itself.
fn refuse_wrapper(input: &mut TextInput, declared: &[Declared]) -> Result {
    while !input.window.is_last && input.window.bytes().len() <= input.max_record_bytes {
        let bytes = input.window.bytes().trim_ascii();
        let end = ValueEnd::new(None, false).find(bytes);
        if bytes.starts_with(b"[") || end.is_some_and(|end| end < bytes.len()) {
            return Ok(());
        }
        input.fill()?;
    }
    let whole = Some(input.window.bytes()).filter(|bytes| bytes.len() <= input.max_record_bytes);
    let members: BTreeMap<String, &RawValue> =
        whole.and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default();
    let names: Vec<String> = declared.iter().flat_map(Declared::spellings).map(|name| fold(name)).collect();
    let is_declared = |key: &String| {
        let key = fold(key);
        names
            .iter()
            .any(|name| name.strip_prefix(&key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    };
    let is_list = |value: &RawValue| {
        value.get().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
    };
    match members.iter().find(|(_, value)| is_list(value)) {
        Some((key, _)) if !members.keys().any(is_declared) => Err(input.misread(format!(
            "it is one object with a list in {key:?}, and records must be at the top; jq '.[{key:?}]' takes the list out"
        ))),
        _ => Ok(()),
    }
}
