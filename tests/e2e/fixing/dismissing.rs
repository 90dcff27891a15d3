//! `dismiss`.

use dirtygate_tests::{Run, Sandbox};

use super::{ANY_AMOUNT, command, edit, reported};
use crate::{CLEAN, COLUMNS, INPUT};

/// Its dirty records have a wrong amount, a wrong id, and no id with a wrong amount.
fn ran() -> Sandbox {
    let sandbox = Sandbox::with_job(COLUMNS, format!("{INPUT},bad\n"));
    sandbox.run(&[]).ok();
    sandbox
}

fn dismiss(sandbox: &Sandbox, flags: &[&str]) -> Run {
    command(sandbox, "dismiss", flags).run()
}

#[test]
fn the_flags_narrow_what_is_dismissed() {
    let cases: [(&[&str], u64); 7] = [
        (&["--all"], 3),
        (&["--field", "Amount"], 2),
        (&["--code", "null"], 1),
        (&["--field", "id", "--code", "type"], 1),
        (&["--field", "amount", "--code", "null"], 0),
        (&["--source", "in.csv"], 3),
        (&["--all", "--source", "other.csv"], 0),
    ];
    for (flags, count) in cases {
        let sandbox = ran();
        dismiss(&sandbox, flags).ok();
        assert_eq!(
            reported(&sandbox, ["dirty", "dismissed", "resolved"]),
            [3 - count, count, 0],
            "{flags:?}"
        );
        assert_eq!((sandbox.read("clean.csv").as_str(), sandbox.entries().len()), (CLEAN, 3));
    }
}

#[test]
fn a_dismissed_record_is_never_written() {
    let sandbox = ran();
    command(&sandbox, "export", &["--to", "fix.csv"]).run().ok();
    edit(&sandbox, "fix.csv", "2,12.x0", "2,12.50");
    let id = sandbox.entries().remove(0).entry_id;
    dismiss(&sandbox, &["--entry", &id]).ok().says(&["dismissed 1 entries"]);
    dismiss(&sandbox, &["--entry", &id]).ok();
    command(&sandbox, "replay", &["--from", "fix.csv"]).run().exits(5).says(&["dismissed"]);
    command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().exits(5).counts(0, 2);
    assert_eq!(sandbox.read("clean.csv"), CLEAN);

    // One that a replay has revised can be dismissed too.
    dismiss(&sandbox, &["--all"]).ok();
    assert_eq!(reported(&sandbox, ["dirty", "dismissed"]), [0, 3]);
}

#[test]
fn a_slip_dismisses_nothing() {
    let sandbox = ran();
    let id = sandbox.entries().remove(0).entry_id;
    dismiss(&sandbox, &[]).exits(2).says(&["--all"]);
    dismiss(&sandbox, &["--entry", &id, "--entry", "f00"]).exits(2).says(&["\"f00\""]);
    dismiss(&sandbox, &["--entry", ""]).exits(2);
    assert_eq!(reported(&sandbox, ["dirty"]), [3]);
}
