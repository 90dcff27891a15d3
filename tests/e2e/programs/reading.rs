//! Reading entries back from a program.

use dirtygate_tests::Sandbox;

use super::{PROGRAM, STORE, job, script};
use crate::fixing::{command, report};
use crate::{INPUT, faulty_job};

const READS: &str = r#"echo '{"reads": true}'"#;

fn after_a_run() -> Sandbox {
    let sandbox = faulty_job(INPUT);
    sandbox.write_program(PROGRAM, script(READS, STORE));
    sandbox.run(&[]).ok();
    sandbox
}

#[test]
fn other_jobs_entries_and_repeats_are_left_out() {
    let sandbox = after_a_run();
    sandbox.write("kept.jsonl", sandbox.read("kept.jsonl").repeat(2).replace('\n', "\r\n\n"));
    sandbox.run(&["name=other", "writer.path=other.csv", "columns.amount=text"]).ok();
    assert_eq!(report(&sandbox, &[])["dirty"], 2);
    assert_eq!(report(&sandbox, &["-D", "name=other"])["dirty"], 1);
}

#[test]
fn a_read_that_fails_or_prints_nonsense_is_no_empty_report() {
    let sandbox = after_a_run();
    let sound = sandbox.read(PROGRAM);
    let cases = [
        ("head -n 1 kept.jsonl; echo 'disk gone' >&2; exit 1", "disk gone"),
        ("cat kept.jsonl; echo Bye", "line 3"),
        ("head -c 100 kept.jsonl", "line 1"),
        ("sleep 1000", "hung"),
        ("yes ''", "hung"),
    ];
    for (read, words) in cases {
        sandbox.write_program(PROGRAM, sound.replace("read) cat kept.jsonl", &format!("read) {read}")));
        command(&sandbox, "report", &["-D", "dirty-data.timeout=3s"]).run().exits(1).says(&["faulty", words]);
    }
}

#[test]
fn a_program_that_has_not_offered_to_read_is_not_asked_to() {
    let sandbox = job(STORE, INPUT);
    sandbox.run(&[]).ok();
    command(&sandbox, "report", &[]).run().exits(2).says(&["faulty"]);
}
