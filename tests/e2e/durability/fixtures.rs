//! What version 1 of each format left on disk, which every later release must open.

use dirtygate_tests::{MysqlServer, Sandbox, root};

use super::TABLE;
use crate::{CLEAN, record_numbers};

fn fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(root().join("tests/fixtures/v1").join(name), ".");
    sandbox
}

/// A run that stopped at its first dirty record. Git doesn't keep the time that its input is known by.
fn stopped(name: &str) -> Sandbox {
    let sandbox = fixture(name);
    sandbox.set_time("in.csv", 1_700_000_000);
    sandbox
}

#[test]
fn a_version_1_checkpoint_is_resumed_and_its_dirty_file_appended_to() {
    let sandbox = stopped("checkpoint");
    let run = sandbox.job().args(&["--resume"]).run().ok().counts(3, 2);
    assert_eq!(sandbox.read("clean.csv"), CLEAN);
    let entries = sandbox.entries();
    assert_eq!(record_numbers(&entries), [2, 4]);
    assert!(entries.iter().all(|entry| entry.job_id == run.summary().job_id));
    assert_eq!(entries[0].entry_id[..16], entries[1].entry_id[..16], "ids are made another way");
}

#[test]
fn a_version_1_run_goes_on_reading_spaces_and_repeated_headers_as_it_began() {
    let sandbox = stopped("spaced-checkpoint");
    sandbox.job().args(&["--resume"]).run().ok().counts(3, 2);
    assert_eq!(sandbox.read("clean.csv"), "id,note\n1, first\n2, second\n3, third\n");
    sandbox.job().args(&["--restart"]).run().ok().counts(3, 0);
    assert_eq!(sandbox.read("clean.csv"), "id,note\n1,first\n2,second\n3,third\n");
}

#[test]
fn version_1_spooled_and_parked_segments_are_drained() {
    let sandbox = fixture("spool");
    assert_eq!(sandbox.dirtygate(&["drain", "job.toml"]).run().ok().summary().collected, 3);
    let stored: Vec<_> = sandbox.entries().iter().map(dirtygate_tests::Entry::bytes).collect();
    assert_eq!(stored, [&b"2,12.x0"[..], b"3,caf\xe9", "1,🙂".as_bytes()]);
}

#[test]
fn a_version_1_table_is_written_to_as_it_is() {
    let (server, sandbox) = (MysqlServer::start(), stopped("checkpoint"));
    let dump = std::fs::read_to_string(root().join("tests/fixtures/v1/table.sql")).unwrap();
    dump.split_terminator(";\n").for_each(|statement| server.execute(statement));
    let before = server.entries(TABLE);
    let job = sandbox.job().args(&["--resume"]).set(&["dirty-data.output-type=mysql"]);
    job.set(&server.settings("dirty-data.jdbc")).run().ok();
    let after = server.entries(TABLE);
    assert_eq!((record_numbers(&after), &after[..1]), (vec![2, 4], before.as_slice()));
}
