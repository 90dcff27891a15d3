//! Globs and packed files.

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
