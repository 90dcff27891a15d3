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

#[test]
fn entries_whose_good_rows_are_not_in_the_output_draw_a_warning() {
    const WARNING: &str = "2 entries are from a preview, or from a run whose output was replaced";
    let piped = "dirtygate run job.toml -D reader.path=- -D reader.type=csv";
    let histories = [
        [format!("{piped} < in.csv"), format!("{piped} < corrected.csv")],
        ["dirtygate run job.toml".into(), "dirtygate run job.toml -D reader.path=corrected.csv".into()],
        ["true".into(), "dirtygate run job.toml -D writer.path=-".into()],
    ];
    for calls in histories {
        let sandbox = small_job();
        sandbox.write("corrected.csv", records("...."));
        for call in calls {
            sandbox.shell(&call).run().ok();
        }
        command(&sandbox, "export", &["--to", "-"]).run().ok().says(&[WARNING]);
        command(&sandbox, "replay", &["--dry-run"]).run().exits(5).says(&[WARNING]);
        let id = &sandbox.entries()[0].job_id;
        command(&sandbox, "export", &["--to", "-", "--job-id", id]).run().ok().never_shows(WARNING);
    }

    let sandbox = small_job();
    sandbox.run(&["writer.path=-"]).ok();
    command(&sandbox, "replay", &[]).set(&["writer.path=-"]).run().exits(5).never_shows(WARNING);
    sandbox.run(&[]).ok();
    command(&sandbox, "replay", &[]).run().exits(5).never_shows(WARNING);
}
