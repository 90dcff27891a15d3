//! Keys, which are the same bytes exactly if their values are equal.
//!
//! A key is its values as text, with a byte between them that UTF-8 doesn't have. Keys are stored, so this never changes.

use std::io::Write;

use dirtygate_record::{DecimalMark, fold};
use serde::{Deserialize, Serialize};

use crate::condition::Time;
use crate::number::Number;
use crate::{Column, Type};

const SEPARATOR: u8 = 0xff;

/// Whether equal values of this type are normalized to the same text.
pub(super) fn is_own_key(kind: Type) -> bool {
    !matches!(kind, Type::Decimal(_) | Type::Float | Type::Double | Type::Time | Type::Timestamp)
}

/// Appends the value at this `place` of a key. `text` is normalized.
pub(super) fn push_value(place: usize, text: &[u8], kind: Type, key: &mut Vec<u8>) {
    if place > 0 {
        key.push(SEPARATOR);
    }
    match kind {
        _ if is_own_key(kind) => key.extend_from_slice(text),
        _ if kind.is_number() => push_number(&String::from_utf8_lossy(text), key),
        _ => push_time(&String::from_utf8_lossy(text), key),
    }
}

fn without_trailing_zeros(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

fn push_number(text: &str, key: &mut Vec<u8>) {
    if !text.contains('e') {
        let text = without_trailing_zeros(text);
        return key.extend_from_slice(if text == "-0" { b"0" } else { text.as_bytes() });
    }
    match Number::read(text, DecimalMark::Point) {
        Ok(number) if number.is_zero() => key.push(b'0'),
        Ok(number) if let Some(expanded) = number.clone().expanded() => push_number(&expanded.plain(), key),
        _ => key.extend_from_slice(text.as_bytes()),
    }
}

fn push_time(text: &str, key: &mut Vec<u8>) {
    match Time::parse(text.as_bytes()).instant() {
        Some((seconds, fraction)) => _ = write!(key, "{seconds}+{fraction}Z"),
        None => key.extend_from_slice(without_trailing_zeros(text).as_bytes()),
    }
}

/// Whether one of its values starts or ends with a blank.
pub fn is_padded(key: &[u8]) -> bool {
    memchr::memchr2(b' ', b'\t', key).is_some()
        && key.split(|&byte| byte == SEPARATOR).any(|value| value.trim_ascii() != value)
}

/// A key's values, for storing it as text.
pub fn split_key(key: &[u8]) -> Vec<String> {
    key.split(|&byte| byte == SEPARATOR).map(|value| String::from_utf8_lossy(value).into()).collect()
}

pub fn join_key(values: &[String]) -> Vec<u8> {
    values.iter().map(String::as_bytes).collect::<Vec<_>>().join(&SEPARATOR)
}

/// One column of a key, as far as that decides what its stored keys mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyColumn {
    name: String,
    #[serde(rename = "type")]
    kind: String,
}

impl KeyColumn {
    pub fn of(column: &Column) -> Self {
        let kind = match column.kind {
            Type::Integer { .. } => "integer".into(),
            kind if kind.is_number() => "number".into(),
            kind if kind.is_text() => "text".into(),
            kind => kind.to_string(),
        };
        Self { name: fold(&column.name), kind }
    }

    /// Whether the keys that were stored for this column are those that the rows would have in the column as it is `now`.
    pub fn serves(&self, now: &Self) -> bool {
        self.name == now.name
            && match (self.kind.as_str(), now.kind.as_str()) {
                ("integer", "number") | ("number", "integer") => true,
                // These keys are the very text that the output has.
                ("integer" | "date" | "uuid" | "boolean", "text") => true,
                (then, now) => then == now,
            }
    }
}

/// One record's key under one rule.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// Its index in the batch.
    pub record: u32,
    pub rule: usize,
    pub bytes: &'a [u8],
}

/// The keys of a batch, in the order of its records.
#[derive(Default)]
pub struct Keys {
    pub(super) bytes: Vec<u8>,
    /// Each key's record, its rule, and its end in `bytes`.
    ends: Vec<(u32, u32, usize)>,
}

impl Keys {
    /// With room for so many short keys.
    pub(super) fn with_capacity(keys: usize) -> Self {
        Self { bytes: Vec::with_capacity(32 * keys), ends: Vec::with_capacity(keys) }
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        if index == 0 { 0 } else { self.ends[index - 1].2 }
    }

    /// The bytes that were added since the last key are one.
    #[inline(always)]
    pub(super) fn end_key(&mut self, record: u32, rule: usize) {
        self.ends.push((record, rule as u32, self.bytes.len()));
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Key<'_> {
        let (record, rule, end) = self.ends[index];
        Key { record, rule: rule as usize, bytes: &self.bytes[self.start_of(index)..end] }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> {
        let mut start = 0;
        self.ends.iter().map(move |&(record, rule, end)| Key {
            record,
            rule: rule as usize,
            bytes: &self.bytes[std::mem::replace(&mut start, end)..end],
        })
    }
}
