//! Reads of a table that version 1 stopped, which every later release must go on with.

use rustix::process::Signal;

use super::stored_loads::fixture;
use super::{ids, resume};
use crate::record_numbers;

#[test]
fn polling_that_version_1_stopped_under_a_named_zone_goes_on_after_its_last_row() {
    let (sandbox, server) = fixture("table-polling");
    for (id, counts) in [(5, (4, 1)), (6, (5, 1))] {
        let mut job = sandbox.job().spawn();
        server.execute(&format!("INSERT INTO src VALUES ({id}, '2024-03-05 03:00:0{id}', 'e')"));
        job.until("the new row is copied", |_| ids(&server).contains(&id));
        job.signal(Signal::TERM);
        job.wait().ok().counts(counts.0, counts.1);
    }
    assert_eq!(ids(&server), [1, 3, 4, 5, 6]);
    assert_eq!(server.count("src JOIN dst USING (id, at)"), 5);
    assert_eq!(record_numbers(&sandbox.entries()), [2]);
}

#[test]
fn a_copy_that_version_1_stopped_goes_on_with_the_columns_that_it_had() {
    let (sandbox, server) = fixture("table-copy");
    resume(&sandbox).run().ok().counts(3, 1).says(&["\"secret\" is left out"]);
    assert_eq!(ids(&server), [1, 3, 4]);
    assert_eq!(record_numbers(&sandbox.entries()), [2]);
}
