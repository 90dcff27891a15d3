//! Holds the two splitters to each other, and to what a dialect writes.

use proptest::prelude::*;

use super::*;
use crate::Delimiter;

/// Each record that the bytes decide, with its cells' ends.
fn records(bytes: &[u8], is_last: bool, dialect: &Dialect) -> Vec<(Cut, Vec<u32>)> {
    let mut splitter = Splitter::new(bytes, is_last, dialect);
    let mut found = Vec::new();
    let mut start = 0;
    let mut ends = Vec::new();
    while start < bytes.len()
        && let Some(cut) = splitter.record(start, 1000, &mut ends)
    {
        start = cut.next;
        let ends = std::mem::take(&mut ends);
        let ends = if cut.flaw.is_some() { Vec::new() } else { ends };
        // That depends on the records around it.
        found.push((Cut { is_oddly_quoted: true, ..cut }, ends));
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
    fn the_vector_splitter_changes_no_record(
        text in "(a{1,40}|,|,|\"|\"\"|,\"|\",|\n|\r|\r\n|\"a,\n\"){0,60}",
        copies in prop::sample::select(vec![1, 1, 1, 1, 1, 1, 1, 40]),
        (is_last, has_quote) in any::<(bool, bool)>(),
        max_cells in 1..12usize,
        comment_every in 2..9usize,
    ) {
        let bytes = &text.as_bytes().repeat(copies);
        let dialect = Dialect { quote: has_quote.then_some(b'"'), ..Dialect::PLAIN };
        let mut splitter = Splitter::new(bytes, is_last, &dialect);
        let mut start = 0;
        while start < bytes.len() {
            if start % comment_every == 1 {
                start = line(bytes, start, true).unwrap().next;
                continue;
            }
            let (mut ends, mut expected_ends) = (Vec::new(), Vec::new());
            let expected = ScalarSplitter::new(bytes, is_last, &dialect).record(start, max_cells, &mut expected_ends);
            let cut = splitter.record(start, max_cells, &mut ends);
            let is_plain = cut.as_ref().is_some_and(|cut| cut.flaw.is_none() && !cut.is_oddly_quoted);
            prop_assert!(!(has_quote && is_plain && is_oddly_quoted(bytes, start, &ends)));
            let cut = cut.map(|cut| Cut { is_oddly_quoted: cut.flaw.is_none(), ..cut });
            prop_assert_eq!((&cut, ends), (&expected, expected_ends));
            start = cut.map_or(bytes.len(), |cut| cut.next);
        }
    }

    #[test]
    fn the_vector_splitter_takes_every_record_whose_quotes_are_in_order(
        row in prop::collection::vec("a{0,70}|\"(a{1,70}|,|\"\"|\n|\r){0,3}\"", 1..12),
    ) {
        let bytes = row.join(",").into_bytes();
        let mut splitter = VectorSplitter::new(&bytes, true, b',', Some(b'"'));
        splitter.reach(0, row.len());
        let mut taken = None;
        let ends = splitter.take_while(|record| taken.is_none() && taken.replace(record).is_none());
        prop_assert!(cells(&bytes, 0, ends, &Dialect::PLAIN).eq(row.iter().map(String::as_bytes)));
        prop_assert_eq!(taken.unwrap().is_oddly_quoted, is_oddly_quoted(&bytes, 0, ends));
    }

    #[test]
    fn more_input_changes_no_record_of_any_dialect(
        text in r#"(a|a{15,20}|,|\||\|\||¦|\t| |"|""|\\|\n|\r|\r\n){0,40}"#,
        dialect in dialects(),
        stop in 0..60usize,
    ) {
        let bytes = text.as_bytes();
        let seen = &bytes[..stop.min(bytes.len())];
        let whole = records(bytes, true, &dialect);
        prop_assert!(whole.starts_with(&records(seen, false, &dialect)));
        let mut start = 0;
        for (cut, ends) in &whole {
            cells(bytes, start, ends, &dialect).for_each(|cell| drop(cell_text(cell, &dialect)));
            start = cut.next;
        }
        prop_assert_eq!(start, bytes.len());
    }

    #[test]
    fn a_dialect_reads_back_what_it_writes(
        row in prop::collection::vec(r#"(a|a{15,20}|n|N|é|,|\||¦|\t| |"|\\|\n|\r){1,6}"#, 1..5),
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
