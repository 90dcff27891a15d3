//! Inputs that are too large, too deep, cut short or not what they are said to be.

use dirtygate_tests::Sandbox;

use super::{JSON_LINES, PEOPLE, codes, gzip, sift, zstd};

fn peak_memory_kib(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn a_line_of_a_gigabyte_costs_one_record_and_little_memory() {
    for (kind, header, start, filler, after) in [
        ("reader.type=csv", "id,name\n", "1,\"", b'a', "\n2,Sam\n"),
        ("reader.type=csv", "id,name\n", "1", b',', "\n2,Sam\n"),
        (JSON_LINES, "", "{\"name\":", b'[', "\n{\"id\":2,\"name\":\"Sam\"}\n"),
    ] {
        let (sandbox, block) = (Sandbox::with_job(PEOPLE, ""), vec![filler; 1 << 20]);
        let mut job = sandbox.job().set(&["reader.path=-", kind]).spawn();
        job.send([header, start].concat());
        (0..1024).for_each(|_| job.send(&block));
        job.send(after);
        let peak = peak_memory_kib(job.id());
        job.finish().ok().counts(1, 1);
        assert!(peak < 128 << 10, "{peak} KiB");
        assert_eq!(sandbox.read("clean.csv"), "id,name\n2,Sam\n");
        let entry = &sandbox.entries()[0];
        assert_eq!((entry.error_code.as_str(), entry.byte_offset), ("too-large", Some(header.len() as u64)));
        assert_eq!(entry.bytes().len(), 64 << 10);
    }
}

#[test]
fn a_record_may_be_exactly_as_long_as_the_limit() {
    let input = "id,name\r\n1,12345678\r\n2,123456789\r\n3,x\r\n";
    let expected = ("id,name\n1,12345678\n3,x\n".into(), vec!["too-large".into()]);
    assert_eq!(sift(PEOPLE, input, &["reader.max-record-bytes=10"]), expected);
}

#[test]
fn json_nested_deeper_than_128_is_dirty() {
    let record = |depth: usize| format!("{{\"v\":{}{}}}\n", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let sandbox = Sandbox::with_job("", [129, 1_000_000, 128].map(record).concat());
    sandbox.run(&[JSON_LINES]).ok().counts(1, 2);
    assert_eq!(codes(&sandbox), ["syntax", "syntax"]);
}

/// In quadratic time, these would outlast the harness's patience.
#[test]
fn a_stray_quote_on_every_line_costs_each_line_once() {
    for line in ["1,\"a\n", "\"1,a\n", "a\",\"b\n"] {
        let sandbox = Sandbox::with_job(PEOPLE, format!("id,name\n{}", line.repeat(300_000)));
        sandbox.job().args(&["--dry-run"]).run().ok().counts(0, 300_000);
    }
}

#[test]
fn an_input_with_no_records_finishes_with_a_warning() {
    for input in ["", "\u{feff}", "\r\n\r\n", "id,name", "id,name\n,\n"] {
        let sandbox = Sandbox::with_job(PEOPLE, input);
        sandbox.run(&[]).ok().counts(0, 0).says(&["warning", "no records"]);
        assert_eq!(sandbox.read("clean.csv"), "id,name\n");
        sandbox.run(&["reader.min-records=1"]).exits(1);
    }
}

#[test]
fn a_file_that_is_not_a_table_is_named_for_what_it_is() {
    for (name, content, words) in [
        ("in.csv", &b"id,name, ID\n1,Ivy,2\n"[..], "\"id\" twice"),
        ("in.csv", b"PK\x03\x04\x14\0\x06\0", ".xlsx or .zip"),
        ("in.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
        ("in.csv", &gzip("id,name\n"), "gzip"),
        ("in.csv", b"\xfd7zXZ\0\0", ".xz"),
    ] {
        let sandbox = Sandbox::with_job(PEOPLE, "");
        sandbox.write(name, content);
        sandbox.run(&[&format!("reader.path={name}")]).exits(2).says(&[name, words]);
    }
}

#[test]
fn a_folder_is_answered_with_a_glob() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    sandbox.write("days/a.csv", "id,name\n");
    sandbox.run(&["reader.path=days"]).exits(1).says(&["folder", "days/*.csv"]);
}

#[test]
fn a_truncated_input_never_passes_for_a_whole_one() {
    let text: String = (0..50_000).map(|id| format!("{id},Ivy\n")).collect();
    let text = format!("id,name\n{text}");
    for (name, packed) in [("in.csv.gz", gzip(&text)), ("in.csv.zst", zstd(&text))] {
        for len in [0, 1, 12, packed.len() / 2, packed.len() - 8, packed.len() - 1] {
            let sandbox = Sandbox::with_job(PEOPLE, "");
            sandbox.write(name, &packed[..len]);
            let run = sandbox.run(&[&format!("reader.path={name}")]).exits(1).says(&[name, "truncated"]);
            assert!(run.summary().dirty == 0 && !sandbox.exists("clean.csv"), "{run}");
        }
    }
}
