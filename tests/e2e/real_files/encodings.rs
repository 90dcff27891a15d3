//! Text that isn't UTF-8.

use dirtygate_tests::Sandbox;
use encoding_rs::Encoding;

use super::PEOPLE;

fn encode(text: &str, label: &str) -> Vec<u8> {
    match label {
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => Encoding::for_label(label.as_bytes()).unwrap().encode(text).0.into(),
    }
}

#[test]
fn values_and_positions_are_true_in_every_encoding() {
    // The second byte of 東 in GBK, of ポ in Shift JIS and of 會 in Big5 is the delimiter's.
    for (label, bom, name) in [
        ("utf-8", "\u{feff}", "Inês"),
        ("utf-16le", "\u{feff}", "上🚚"),
        ("utf-16be", "\u{feff}", "上🚚"),
        ("utf-16le", "", "上"),
        ("gbk", "", "東方"),
        ("gb18030", "", "東🚚"),
        ("shift_jis", "", "ポ表"),
        ("big5", "", "會功"),
        ("euc-kr", "", "서울"),
        ("windows-1252", "", "Inês €"),
    ] {
        // Enough to fill several buffers.
        let before = format!("{bom}id|name\r\n{}", format!("1|{name}\r\n").repeat(40_000));
        let sandbox = Sandbox::with_job(PEOPLE, encode(&format!("{before}x|{name}\r\n"), label));
        let setting = format!("reader.encoding={label}");
        sandbox.job().set(bom.is_empty().then_some(setting).as_slice()).run().ok().counts(40_000, 1);
        assert!(sandbox.read("clean.csv") == format!("id,name\n{}", format!("1,{name}\n").repeat(40_000)));
        let entry = &sandbox.entries()[0];
        let offset = encode(&before, label).len() as u64;
        assert_eq!((entry.line_no, entry.byte_offset), (Some(40_002), Some(offset)), "{label}");
        assert_eq!(entry.dirty_data, format!("x|{name}"));
        assert_eq!(entry.bytes(), encode(&entry.dirty_data, label));
    }
}

#[test]
fn bytes_that_are_not_text_cost_one_record_and_are_kept() {
    for (label, record) in [("utf-8", &b"1,In\xeas"[..]), ("utf-8", b"1,\xed\xa0\x80"), ("gbk", b"1,\x81")] {
        let sandbox = Sandbox::with_job(PEOPLE, [b"id,name\n", record, b"\n2,Sam\n"].concat());
        sandbox.run(&[&format!("reader.encoding={label}")]).ok().counts(1, 1);
        let entry = &sandbox.entries()[0];
        assert_eq!((entry.error_code.as_str(), entry.bytes()), ("encoding", record.into()));
        assert!(entry.error_message.contains("reader.encoding"));
    }
}

#[test]
fn a_header_in_another_encoding_names_the_setting() {
    for label in ["utf-16le", "windows-1252"] {
        let sandbox = Sandbox::with_job(PEOPLE, encode("id,name,année\n1,Ivy,2\n", label));
        sandbox.run(&[]).exits(2).says(&["reader.encoding"]);
    }
}
