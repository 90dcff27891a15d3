//! Loads into a table that version 1 stopped or finished, which every later release must go on with.

use dirtygate_tests::{MysqlServer, Sandbox, root};

use super::{ids, resume, server};
use crate::record_numbers;

/// The job's folder and its server. The address is part of the fingerprint, so it is changed there too.
pub fn fixture(name: &str) -> (Sandbox, MysqlServer) {
    let sandbox = Sandbox::new();
    sandbox.copy(root().join("tests/fixtures/v1").join(name), ".");
    let server = server(&[], &[]);
    sandbox.read("server.sql").split_terminator(";\n").for_each(|statement| server.execute(statement));
    for file in ["job.toml", "state/checkpoint.json", "state/runs.jsonl"] {
        sandbox.write(file, sandbox.read(file).replace(":34101/", &format!(":{}/", server.port)));
    }
    (sandbox, server)
}

#[test]
fn a_load_that_version_1_stopped_is_resumed() {
    let (sandbox, server) = fixture("table-load");
    sandbox.set_time("in.csv", 1_700_000_000);
    sandbox.run(&[]).exits(2).says(&["half done"]);
    let run = resume(&sandbox).run().ok().counts(3, 1);
    assert_eq!(ids(&server), [1, 3, 4]);
    let entries = sandbox.entries();
    assert_eq!((record_numbers(&entries), &entries[0].job_id), (vec![2], &run.summary().job_id));
    assert_eq!(server.count("dirtygate_checkpoint"), 0);
}

#[test]
fn a_copy_that_version_1_finished_is_not_made_again() {
    let (sandbox, server) = fixture("table-finished");
    resume(&sandbox).run().ok().counts(3, 1).says(&["nothing to do"]);
    assert_eq!((ids(&server), sandbox.entries().len()), (vec![1, 3, 4], 1));
}
