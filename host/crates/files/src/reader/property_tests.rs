//! Holds the text reader to its invariants, on inputs that are nearly CSV or JSON.

use encoding_rs::{Encoding, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use proptest::prelude::*;

use super::invariants::{KEYS, assert_read_alike, settings};

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        encoding.encode(text).0.into()
    }
}

#[test]
fn a_packed_file_is_recognized_however_few_bytes_come_at_once() {
    let settings = settings("jsonl", &[("encoding", "shift_jis")]);
    assert!(!assert_read_alike(b"\x28\xb5\x2f\xfd\0\0", &settings, &[], 1));
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(3000))]

    #[test]
    fn records_and_offsets_do_not_depend_on_the_buffer_size(
        body in r#"(a{1,30}|,|,|"|,"|",|\n|\n|\r|\r\n|上|不|\{"a":|\}|1| |\\|\|\||#|\x1a|\nx,y\n){0,80}"#,
        noise in prop::collection::vec((0..300usize, any::<u8>()), 0..3),
        encoding in prop::sample::select(vec![UTF_8, UTF_8, GBK, SHIFT_JIS, UTF_16LE, UTF_16BE]),
        kind in prop::sample::select(vec!["csv", "jsonl"]),
        keys in prop::sample::subsequence(&KEYS, 0..4),
        has_header in any::<bool>(),
        max_record_bytes in prop::sample::select(vec![20, 60, 1 << 20]),
        chunk in 1..70usize,
    ) {
        let mut bytes = encode(&format!("x,y\n{body}"), encoding);
        for (at, byte) in noise {
            bytes.insert((8 + at).min(bytes.len()), byte);
        }
        let mut settings = settings(kind, &keys);
        settings.text.encoding = encoding;
        settings.text.max_record_bytes = max_record_bytes;
        settings.text.has_header = has_header;
        prop_assert!(assert_read_alike(&bytes, &settings, &[], chunk));
    }

    #[test]
    fn a_documents_records_do_not_depend_on_the_buffer_size(
        start in prop::sample::select(vec!["[", "[\n ", "{\n"]),
        body in r#"(\{"a":1\}|\{"a":\[\{\},"\}上"\]\}|,\n |,\n |,|\n|\{|\}|"|\\|\]|\[|:|7){0,40}"#,
        encoding in prop::sample::select(vec![UTF_8, GBK, UTF_16LE]),
        max_record_bytes in prop::sample::select(vec![12, 1 << 20]),
        chunk in 1..70usize,
    ) {
        // Blank lines put the body past the part that is read at once, to tell a document by.
        let padding = "\n".repeat(if chunk > 66 { 64 << 10 } else { 0 });
        let mut settings = settings("json", &[]);
        settings.text.encoding = encoding;
        settings.text.max_record_bytes = max_record_bytes;
        assert_read_alike(&encode(&format!("{start}{padding}{body}\n]"), encoding), &settings, &[], chunk % 7 + 1);
    }
}
