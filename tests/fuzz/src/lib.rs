//! What the targets call. Each panics if a parser breaks a promise.

use dirtygate_check::{Column, Type};
use dirtygate_connector::TextSettings;
use dirtygate_files::invariants::assert_read_alike;
use dirtygate_record::{DecimalMark, Syntax, json};
use encoding_rs::{GBK, SHIFT_JIS, UTF_8, UTF_16LE};

/// The first two bytes pick the settings.
fn file(bytes: &[u8], syntax: Syntax) {
    let [flags, chunk, bytes @ ..] = bytes else { return };
    let settings = TextSettings {
        encoding: [UTF_8, GBK, SHIFT_JIS, UTF_16LE][usize::from(flags & 3)],
        has_header: flags & 4 == 0,
        max_record_bytes: if flags & 8 == 0 { 1 << 20 } else { 24 },
        ..TextSettings::new(syntax)
    };
    let declared = Vec::from_iter((flags & 16 != 0).then(|| "a".to_owned()));
    assert_read_alike(bytes, &settings, &declared, usize::from(*chunk) + 1);
}

/// Finds a header and splits records.
pub fn csv(bytes: &[u8]) {
    file(bytes, Syntax::Csv);
}

/// Reads JSON Lines, and compares the scanner with `serde_json`.
pub fn json(bytes: &[u8]) {
    file(bytes, Syntax::JsonLines);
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
