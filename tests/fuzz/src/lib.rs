//! What the targets call. Each panics if a parser breaks a promise.

use dirtygate_check::{Column, Type};
use dirtygate_files::invariants::{KEYS, assert_read_alike, settings};
use dirtygate_record::{DecimalMark, Declared, json};
use encoding_rs::{GBK, SHIFT_JIS, UTF_8, UTF_16LE};

/// The first three bytes pick the settings.
fn file(bytes: &[u8], kind: &str) {
    let [flags, dialect, chunk, bytes @ ..] = bytes else { return };
    let keys = KEYS.iter().enumerate().filter(|(bit, _)| dialect >> bit & 1 == 1).map(|(_, key)| *key);
    let mut settings = settings(kind, &Vec::from_iter(keys));
    settings.text.encoding = [UTF_8, GBK, SHIFT_JIS, UTF_16LE][usize::from(flags & 3)];
    settings.text.has_header = flags & 4 == 0;
    settings.text.max_record_bytes = if flags & 8 == 0 { 1 << 20 } else { 24 };
    let declared = Vec::from_iter((flags & 16 != 0).then(|| Declared::named("a")));
    assert_read_alike(bytes, &settings, &declared, usize::from(*chunk) + 1);
}

/// Finds a header and splits records.
pub fn csv(bytes: &[u8]) {
    file(bytes, "csv");
}

/// Reads JSON Lines and documents, and compares the scanner with `serde_json`.
pub fn json(bytes: &[u8]) {
    file(bytes, "jsonl");
    file(bytes, "json");
    let Ok(text) = str::from_utf8(bytes) else { return };
    match serde_json::from_str::<serde_json::Value>(text) {
        // Its limits are narrower.
        Err(error) if ["out of range", "recursion"].iter().any(|why| error.to_string().contains(why)) => {}
        theirs => assert_eq!(json::validate(text).is_ok(), theirs.is_ok()),
    }
}

/// The plain spelling of a value that fits, which must read as itself.
fn plain(text: &str, kind: &str, mark: DecimalMark, format: Option<&str>) -> Option<String> {
    let (kind, _) = Type::parse(kind).unwrap();
    let plain = Column::new("", kind, format.map(Into::into)).check(text, mark).ok()?.into_owned();
    assert_eq!(Column::new("", kind, None).check(&plain, DecimalMark::Point).ok().as_deref(), Some(&*plain));
    Some(plain)
}

/// Reads a number with each mark. Where Rust reads it too, the two must agree.
pub fn number(text: &str) {
    for mark in [DecimalMark::Assumed, DecimalMark::Either, DecimalMark::Point, DecimalMark::Comma] {
        for kind in ["tinyint", "bigint unsigned", "decimal", "decimal(10,2)", "float", "double"] {
            if let (Some(plain), Ok(theirs)) = (plain(text, kind, mark, None), text.parse::<f64>()) {
                assert!(mark == DecimalMark::Comma || plain.parse() == Ok(theirs), "{kind} {plain}");
            }
        }
    }
}

/// Reads a date or a time, with a format and without.
pub fn moment(text: &str) {
    for format in [None, Some("%d/%m/%Y"), Some("%s"), Some("%y%m%d %H:%M:%S%.f%z")] {
        for kind in ["date", "time", "timestamp"] {
            plain(text, kind, DecimalMark::Point, format);
        }
    }
}
