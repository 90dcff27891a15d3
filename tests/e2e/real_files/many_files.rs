//! Globs and packed files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use dirtygate_tests::Sandbox;

use super::{PEOPLE, gzip, zstd};

#[test]
fn a_glob_is_read_in_order_and_each_file_by_its_own_header() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    sandbox.write("days/c.csv.zst", zstd("Title\nid\tname\n3\tNils\n"));
    sandbox.write("days/b.csv.gz", gzip("NAME;ID\nSam;2\nNoor;x\n"));
    sandbox.write("days/a.csv", "id,name\n1,Ivy");
    sandbox.write("days/ab.csv", "");
    sandbox.write("days/.lock.csv", "hidden");
    sandbox.run(&["reader.path=days/*.csv*"]).ok().counts(3, 1);
    assert_eq!(sandbox.read("clean.csv"), "id,name\n1,Ivy\n2,Sam\n3,Nils\n");
    let entry = &sandbox.entries()[0];
    assert_eq!((entry.source.as_str(), entry.record_no), ("days/b.csv.gz", Some(2)));
    assert_eq!((entry.line_no, entry.byte_offset), (Some(3), Some(14)));
}

#[test]
fn a_glob_reads_a_file_once_however_links_lead_to_it() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    sandbox.write("days/march/a.csv", "id,name\n1,Ivy\n");
    sandbox.write("elsewhere/b.csv", "id,name\n2,Sam\n");
    for (target, link) in
        [("..", "march/up"), ("march", "latest"), ("march/a.csv", "z.csv"), ("../elsewhere", "more")]
    {
        symlink(target, sandbox.path("days").join(link)).unwrap();
    }
    sandbox.run(&["reader.path=days/**/*.csv"]).ok().counts(2, 0);
    assert_eq!(sandbox.read("clean.csv"), "id,name\n1,Ivy\n2,Sam\n");
}

#[test]
fn a_file_name_that_is_not_utf8_is_matched_like_any_other() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    sandbox.write(OsStr::from_bytes(b"days/caf\xe9.csv"), "id,name\n1,Ivy\nx,Sam\n");
    sandbox.write(OsStr::from_bytes(b"days/caf\xe8.csv"), "id,name\n3,Nils\n");
    sandbox.write(OsStr::from_bytes(b"days/men\xfa.txt"), "no input");
    sandbox.run(&["reader.path=days/*.csv"]).ok().counts(2, 1);
    assert_eq!(sandbox.entries()[0].source, r"days/caf\xE9.csv");
}

#[test]
fn a_wrong_header_in_a_later_file_stops_the_job_before_any_record() {
    let sandbox = Sandbox::with_job(PEOPLE, "id,name\n1,Ivy\n");
    sandbox.write("in2.csv", "id,title\n2,Sam\n");
    sandbox.run(&["reader.path=in*.csv"]).exits(2).counts(0, 0).says(&["in2.csv", "name"]);
}

#[test]
fn packed_files_that_were_joined_are_read_to_the_end() {
    let parts = ["{\"id\":1}\n", "{\"id\":2}\n"];
    for (name, packed) in [("in.jsonl.gz", parts.map(gzip)), ("in.jsonl.zst", parts.map(zstd))] {
        let sandbox = Sandbox::with_job("id = 'int'", "");
        sandbox.write(name, packed.concat());
        sandbox.run(&[&format!("reader.path={name}")]).ok();
        assert_eq!(sandbox.read("clean.csv"), "id\n1\n2\n");
    }
}
