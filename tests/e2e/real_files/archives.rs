//! Zip archives, and compressed input and output.

use std::io::{Cursor, Read, Write};

use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::Orders;

use super::{PEOPLE, gunzip, gzip, zip};
use crate::fixing::command;

fn bzip2(text: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

fn xz(text: &[u8]) -> Vec<u8> {
    let mut writer = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    writer.write_all(text).unwrap();
    writer.finish().unwrap()
}

fn packed(text: &[u8]) -> [(&'static str, Vec<u8>); 3] {
    let (one, other) = text.split_at(text.len() / 2);
    [
        ("in.zip", zip(&[("out/", b""), ("out/in.csv", text), ("__MACOSX/out/._in.csv", b"\0")])),
        // Parallel compressors write several streams.
        ("in.csv.bz2", [bzip2(one), bzip2(other)].concat()),
        ("in.csv.XZ", [xz(one), xz(other)].concat()),
    ]
}

#[test]
fn a_packed_file_gives_what_the_plain_one_does() {
    let (sandbox, orders) = (Sandbox::new(), Orders::csv(8000, 0.01));
    let spoiled = orders.set_up(&sandbox);
    let as_json = ("json.zip", zip(&[("in.jsonl", &Orders::json_lines(8000, 0.01).to_bytes())]));
    for (name, bytes) in packed(&orders.to_bytes()).into_iter().chain([as_json]) {
        sandbox.write(name, bytes);
        sandbox
            .run(&[&format!("reader.path={name}")])
            .ok()
            .counts(8000 - spoiled.len() as u64, spoiled.len() as u64);
        assert!(sandbox.bytes("clean.csv") == orders.clean(), "{name}");
    }
}

#[test]
fn a_damaged_archive_publishes_nothing() {
    let text: String = (0..20_000).map(|id| format!("{id},Ivy\n")).collect();
    for (name, whole) in packed(format!("id,name\n{text}").as_bytes()) {
        let mut flipped = whole.clone();
        flipped[whole.len() * 3 / 4] ^= 0x10;
        for bytes in [&whole[..0], &whole[..whole.len() / 3], &whole[..whole.len() - 5], &flipped] {
            let sandbox = Sandbox::with_job(PEOPLE, "");
            sandbox.write(name, bytes);
            sandbox.run(&[&format!("reader.path={name}")]).exits(1).says(&["can't read", name]);
            assert!(!sandbox.exists("clean.csv"));
        }
    }
}

#[test]
fn an_archive_that_is_not_one_readable_file_is_refused_by_name() {
    let mut encrypted = zip(&[("in.csv", b"id,name\n")]);
    let directory = encrypted.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
    // The lowest bit of a file's flags, in both places that have them.
    encrypted[6] |= 1;
    encrypted[directory + 8] |= 1;
    let mut as_bzip2 = zip(&[("in.csv", b"id,name\n")]);
    (as_bzip2[8], as_bzip2[directory + 10]) = (12, 12);
    for (bytes, words) in [
        (as_bzip2, "another method than deflate"),
        (zip(&[("a.csv", b"id,name\n"), ("b.csv", b"id,name\n")]), "2 files (\"a.csv\", \"b.csv\")"),
        (zip(&[]), "no file"),
        (zip(&[("in.csv.gz", &gzip("id,name\n"))]), "\"in.csv.gz\" is not text"),
        (encrypted, "encrypted"),
    ] {
        let sandbox = Sandbox::with_job(PEOPLE, "");
        sandbox.write("in.zip", bytes);
        sandbox.run(&["reader.path=in.zip"]).exits(2).says(&["in.zip", words]);
    }
    for name in ["in.tar.gz", "in.tgz"] {
        let sandbox = Sandbox::with_job(PEOPLE, "");
        sandbox.write(name, gzip("in.csv\0"));
        sandbox.run(&[&format!("reader.path={name}")]).exits(2).says(&["tar archive"]);
    }
}

#[test]
fn what_unpacks_past_the_limit_is_refused() {
    let text = format!("id,name\n{}", "1,Ivy\n".repeat(100_000));
    for (name, bytes) in packed(text.as_bytes()).into_iter().chain([("in.csv.gz", gzip(&text))]) {
        let (sandbox, path) = (Sandbox::with_job(PEOPLE, ""), format!("reader.path={name}"));
        sandbox.write(name, bytes);
        sandbox
            .run(&[&path, "reader.max-unpacked-bytes=600007"])
            .exits(2)
            .says(&["reader.max-unpacked-bytes"]);
        assert!(!sandbox.exists("clean.csv"));
        sandbox.run(&[&path, "reader.max-unpacked-bytes=600008"]).ok().counts(100_000, 0);
    }
}

#[test]
fn with_no_setting_the_limit_is_a_gibibyte() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    let mut bytes = zip(&[("in.csv", b"id,name\n")]);
    let directory = bytes.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
    // The size that the file says it unpacks to.
    let mut size = Cursor::new(&mut bytes[directory + 24..]);
    size.write_all(&((1u32 << 30) + 1).to_le_bytes()).unwrap();
    sandbox.write("in.zip", bytes);
    sandbox.run(&["reader.path=in.zip"]).exits(2).says(&["1073741824 bytes"]);
}

#[test]
fn packed_output_is_whole_when_it_is_empty_and_after_a_replay() {
    let unzstd = |packed: &[u8]| zstd::decode_all(packed).unwrap();
    for (name, unpack, before, after) in [
        ("clean.csv.gz", gunzip as fn(&[u8]) -> Vec<u8>, "id,name\n", "id,name\nx,Ivy\n"),
        ("clean.jsonl.gz", gunzip, "", "{\"id\":\"x\",\"name\":\"Ivy\"}\n"),
        ("clean.csv.zst", unzstd, "id,name\n", "id,name\nx,Ivy\n"),
    ] {
        let (sandbox, path) = (Sandbox::with_job(PEOPLE, "id,name\nx,Ivy\n"), format!("writer.path={name}"));
        sandbox.run(&[&path]).ok().counts(0, 1);
        assert_eq!(unpack(&sandbox.bytes(name)), before.as_bytes());
        command(&sandbox, "replay", &[]).set(&[&path, "columns.id=text"]).run().ok();
        assert_eq!(unpack(&sandbox.bytes(name)), after.as_bytes());
    }
}

#[test]
fn an_output_is_never_named_for_a_packing_that_it_lacks() {
    for name in ["clean.csv.bz2", "clean.csv.xz", "clean.zip", "clean.tsv.gz"] {
        Sandbox::with_job(PEOPLE, "id,name\n")
            .run(&[&format!("writer.path={name}")])
            .exits(2)
            .says(&["writer.path"]);
    }
}
