//! Replaying the entries of a feed.

use dirtygate_tests::Sandbox;

use super::{assert_quiet_day, day, into_files, into_table, outputs};
use crate::durability::run_until_step;
use crate::fixing::{command, fix, reported};
use crate::tables::{KEYLESS, ids, server};

const ANY_ID: [&str; 1] = ["columns.id=text"];

/// Two files with a dirty record each, and one that is rejected.
fn load(sandbox: &Sandbox) {
    sandbox.write("inbox/a.csv", day(1..=2, 0) + "3x,a\n");
    sandbox.write("inbox/b.csv", "v,id\nv4,4\nb,5x\n");
    sandbox.write("inbox/c.csv", day(6..=7, 3));
    sandbox.run(&[]).exits(3);
}

#[test]
fn replayed_rows_join_the_output_of_their_own_file() {
    let sandbox = into_files();
    load(&sandbox);
    command(&sandbox, "replay", &["--dry-run"]).set(&ANY_ID).run().ok().counts(2, 0);
    fix(&sandbox, "fix.csv", &[("3x,", "3,")]).exits(5).counts(1, 1).says(&["3 entries are left out"]);
    fix(&sandbox, "fix.csv", &[("5x,", "5,")]).ok().counts(1, 0);
    assert_eq!(sandbox.read("clean/a.csv"), day(1..=2, 0) + "3,a\n");
    assert_eq!(sandbox.read("clean/b.csv"), "v,id\nv4,4\nb,5\n");
    assert_eq!(outputs(&sandbox), ["a.csv", "b.csv"]);
    assert_eq!(reported(&sandbox, ["dirty", "resolved", "rolled_back"]), [3, 2, 3]);
}

#[test]
fn a_replay_that_is_killed_at_any_step_adds_each_row_once() {
    for step in 1.. {
        let sandbox = into_files();
        load(&sandbox);
        let replay = || command(&sandbox, "replay", &[]).set(&ANY_ID);
        if !run_until_step(&sandbox, replay(), step).killed {
            return assert!(step > 20, "only {step} steps");
        }
        replay().run().ok();
        assert_eq!(sandbox.read("clean/a.csv"), day(1..=2, 0) + "3x,a\n", "step {step}");
        assert_eq!(sandbox.read("clean/b.csv"), "v,id\nv4,4\nb,5x\n", "step {step}");
    }
}

#[test]
fn replayed_rows_join_the_table_and_a_rejected_files_do_not() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    load(&sandbox);
    fix(&sandbox, "fix.csv", &[("3x,", "3,"), ("5x,", "5,")]).ok().counts(2, 0);
    assert_eq!(ids(&server), [1, 2, 3, 4, 5]);

    std::fs::remove_file(sandbox.path("inbox/c.csv")).unwrap();
    command(&sandbox, "prune", &["--older-than", "0s", "--unresolved"]).run().ok();
    assert_quiet_day(&sandbox);
}

#[test]
fn a_row_joins_the_output_that_its_run_wrote_unless_that_was_moved_away() {
    let sandbox = into_files();
    load(&sandbox);
    std::fs::remove_file(sandbox.path("clean/b.csv")).unwrap();
    command(&sandbox, "replay", &[]).set(&ANY_ID).set(&["writer.path=later/{stem}.csv"]).run().ok();
    assert_eq!(sandbox.read("clean/a.csv"), day(1..=2, 0) + "3x,a\n");
    assert_eq!(
        (sandbox.read("later/b.csv").as_str(), sandbox.exists("later/a.csv")),
        ("v,id\nb,5x\n", false)
    );
}
