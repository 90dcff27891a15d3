//! Holds the two splitters to each other, and to what a dialect writes.

use proptest::prelude::*;

use super::*;
use crate::Delimiter;

/// Each record that the bytes decide, with its cells' ends.
fn records(mut splitter: impl Split, len: usize) -> Vec<(Cut, Vec<u32>)> {
    let mut found = Vec::new();
    let mut start = 0;
    let mut ends = Vec::new();
    while start < len
        && let Some(cut) = splitter.record(start, 1000, &mut ends)
    {
        start = cut.next;
        let ends = std::mem::take(&mut ends);
        let ends = if cut.flaw.is_some() { Vec::new() } else { ends };
        found.push((cut, ends));
    }
    found
}

/// The quoting of a record of the plain dialect differs from what the output would have.
fn is_oddly_quoted(bytes: &[u8], start: usize, ends: &[u32]) -> bool {
    cells(bytes, start, ends, &Dialect::PLAIN).any(|cell| match cell {
        [b'"', inner @ .., b'"'] => !inner.iter().any(|byte| b",\"\r\n".contains(byte)),
        bare => bare.contains(&b'"'),
    })
}

fn dialects() -> impl Strategy<Value = Dialect> {
    let delimiters = [",", "\t", "||", ", ", "¦", "whitespace"].map(|text| Delimiter::parse(text).unwrap());
    (prop::sample::select(delimiters.to_vec()), any::<[bool; 3]>()).prop_map(
        |(delimiter, [quotes, escapes, trims])| Dialect {
            delimiter,
            quote: (quotes || !escapes).then_some(b'"'),
            escape: escapes.then_some(b'\\'),
            trims,
        },
    )
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(4000))]

    #[test]
    fn the_vector_splitter_agrees_with_the_scalar_one(
        text in "(a{1,40}|,|,|\"|\"\"|,\"|\",|\n|\r|\r\n){0,60}",
        stop in 0..400usize,
    ) {
        let bytes = text.as_bytes();
        let is_last = true;
        let mut expected = records(ScalarSplitter::new(bytes, is_last, &Dialect::PLAIN), bytes.len());
        let mut start = 0;
        for (cut, ends) in &mut expected {
            cut.is_oddly_quoted = is_oddly_quoted(bytes, start, ends);
            start = cut.next;
        }
        prop_assert_eq!(start, bytes.len());
        prop_assert_eq!(&records(VectorSplitter::new(bytes, is_last, b',', Some(b'"')), bytes.len()), &expected);

        // What a prefix decides, the rest of the input never changes.
        let seen = &bytes[..stop.min(bytes.len())];
        prop_assert!(expected.starts_with(&records(VectorSplitter::new(seen, false, b',', Some(b'"')), seen.len())));
    }

    #[test]
    fn more_input_changes_no_record_of_any_dialect(
        text in r#"(a|,|\||\|\||¦|\t| |"|""|\\|\n|\r|\r\n){0,40}"#,
        dialect in dialects(),
        stop in 0..60usize,
    ) {
        let bytes = text.as_bytes();
        let seen = &bytes[..stop.min(bytes.len())];
        let whole = records(ScalarSplitter::new(bytes, true, &dialect), bytes.len());
        prop_assert!(whole.starts_with(&records(ScalarSplitter::new(seen, false, &dialect), seen.len())));
        let mut start = 0;
        for (cut, ends) in &whole {
            cells(bytes, start, ends, &dialect).for_each(|cell| drop(cell_text(cell, &dialect)));
            start = cut.next;
        }
        prop_assert_eq!(start, bytes.len());
    }

    #[test]
    fn a_dialect_reads_back_what_it_writes(
        row in prop::collection::vec(r#"(a|n|N|é|,|\||¦|\t| |"|\\|\n|\r){1,6}"#, 1..5),
        dialect in dialects(),
    ) {
        let mut bytes = Vec::new();
        for (index, text) in row.iter().enumerate() {
            bytes.extend_from_slice(if index == 0 { b"" } else { dialect.delimiter.bytes() });
            dialect.push_cell(text, &mut bytes);
        }
        let mut ends = Vec::new();
        let cut = record(&bytes, 0, true, &dialect, 10, &mut ends).unwrap();
        prop_assert_eq!((cut.flaw, cut.end), (None, bytes.len()));
        let read: Vec<String> = cells(&bytes, 0, &ends, &dialect).map(|cell| cell_text(cell, &dialect)).collect();
        prop_assert_eq!(read, row);
    }
}
