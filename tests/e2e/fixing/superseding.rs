//! Which runs count as the same input, so that a replay adds no record twice and forgets none.

use super::{ANY_AMOUNT, command, unresolved};
use crate::{records, small_job};

#[test]
fn a_file_is_the_same_input_however_it_is_spelt_or_renamed() {
    let sandbox = small_job();
    for path in ["in.csv", "./in.csv", "../work/in.csv", sandbox.path("in.csv").to_str().unwrap()] {
        sandbox.run(&[&format!("reader.path={path}")]).ok();
    }
    std::fs::rename(sandbox.path("in.csv"), sandbox.path("moved.csv")).unwrap();
    sandbox.run(&["reader.path=moved.csv"]).ok();
    assert_eq!(unresolved(&sandbox, &[]), 2);
}

#[test]
fn a_preview_neither_hides_entries_nor_brings_them_back() {
    for preview in ["writer.path=-", "writer.type=discard"] {
        let sandbox = small_job();
        sandbox.run(&[]).ok();
        sandbox.run(&[preview, "dirty-data.output-type=log"]).ok();
        command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().exits(5).counts(1, 1);
        sandbox.run(&[preview]).ok();
        command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().exits(5).counts(0, 1);
    }
}

#[test]
fn new_content_for_another_output_supersedes_nothing() {
    let sandbox = small_job();
    sandbox.run(&["writer.path=monday.csv"]).ok();
    sandbox.write("in.csv", records("x."));
    sandbox.run(&["writer.path=tuesday.csv"]).ok();
    assert_eq!(unresolved(&sandbox, &[]), 3);
}

#[test]
fn a_run_that_the_state_folder_has_lost_is_replayed_only_by_name() {
    let sandbox = small_job();
    let id = sandbox.run(&[]).ok().summary().job_id.clone();
    std::fs::remove_dir_all(sandbox.path(".dirtygate")).unwrap();
    command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().exits(2).says(&["--job-id", &id]);
    command(&sandbox, "replay", &["--job-id", &id]).set(&[ANY_AMOUNT]).run().exits(5).counts(1, 1);
}
