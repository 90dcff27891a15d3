//! What holds for any bytes that a text input is given.

use std::io::Cursor;
use std::sync::Arc;

use encoding_rs::{Encoding, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use proptest::prelude::*;

use super::text::TextInput;
use super::{FileSettings, Parser};
use crate::record::{Code, Row, Shape};
use crate::section::Section;

/// A record's number, line, offset and bytes, and its values or its fault.
type Seen = (u64, u64, u64, Vec<u8>, Result<Vec<String>, Code>);

fn read(bytes: &[u8], settings: &FileSettings, chunk: usize) -> crate::error::Result<Vec<Seen>> {
    let mut input = TextInput::open("input", Ok(Box::new(Cursor::new(bytes.to_vec()))), settings, chunk)?;
    let (mut seen, shape) = (Vec::new(), Shape::open(&["a.b".into()]));
    let Some(source) = settings.start(&mut input, &[])?.map(Arc::new) else { return Ok(seen) };
    while let Some(batch) = input.next_batch(&source)? {
        let (parser, mut row) = (Parser::new(&batch, &shape), Row::default());
        for (index, record) in batch.records.iter().enumerate() {
            let parsed = parser.parse(index, &mut row).map_err(|fault| fault.code);
            let values = parsed.map(|()| row.fields.iter().map(|field| field.text().into()).collect());
            seen.push((record.number, record.line, record.offset, batch.raw(index).to_vec(), values));
        }
    }
    Ok(seen)
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => encoding.encode(text).0.into(),
    }
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn records_and_offsets_do_not_depend_on_the_buffer_size(
        body in r#"(a{1,30}|,|,|"|,"|",|\n|\n|\r|\r\n|上|不|\{"a":|\}|1| ){0,80}"#,
        noise in prop::collection::vec((0..300usize, any::<u8>()), 0..3),
        encoding in prop::sample::select(vec![UTF_8, UTF_8, GBK, SHIFT_JIS, UTF_16LE, UTF_16BE]),
        (is_csv, has_header) in any::<(bool, bool)>(),
        max_record_bytes in prop::sample::select(vec![20, 60, 1 << 20]),
        chunk in 1..70usize,
    ) {
        let mut bytes = encode(&format!("x,y\n{body}"), encoding);
        noise.iter().for_each(|&(at, byte)| bytes.insert((8 + at).min(bytes.len()), byte));
        let defaults = FileSettings::read(&mut Section::default(), is_csv).unwrap();
        let settings = FileSettings { encoding, max_record_bytes, has_header, ..defaults };
        let whole = read(&bytes, &settings, 1 << 16).unwrap();
        prop_assert_eq!(&read(&bytes, &settings, chunk).unwrap(), &whole);
        let mut end = 0;
        for (index, (number, _, offset, raw, _)) in whole.into_iter().enumerate() {
            prop_assert_eq!(number, index as u64 + 1);
            prop_assert!(offset >= end && bytes[offset as usize..].starts_with(&raw));
            end = offset + raw.len() as u64;
        }
    }
}
