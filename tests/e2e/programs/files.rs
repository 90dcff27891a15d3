//! A program's file, as people save it.

use super::{NO_RETRY, PROGRAM, STORE, job};
use crate::{INPUT, faulty_job};

#[test]
fn a_file_that_cannot_be_run_gets_a_message_that_names_the_cause() {
    let cases = [
        ("#!/bin/sh\r\ntrue\r\n", "CRLF"),
        ("\u{feff}#!/bin/sh\ntrue\n", "byte order mark"),
        ("import sys\n", "#!/usr/bin/env python3"),
        ("", "#!/usr/bin/env python3"),
        ("#!/no/such/python\n", "/no/such/python, which does not exist"),
        ("#!/usr/bin/env no-such-python\n", "no-such-python"),
    ];
    for (text, cause) in cases {
        let sandbox = faulty_job(INPUT);
        sandbox.write_program(PROGRAM, text);
        sandbox.run(&[]).exits(2).says(&[PROGRAM, cause]);
    }
    let sandbox = faulty_job(INPUT);
    sandbox.write(PROGRAM, "#!/bin/sh\n");
    sandbox.run(&[]).exits(2).says(&[PROGRAM, "chmod +x"]);
}

#[test]
fn a_program_that_any_user_can_change_is_never_run() {
    let spoilers = [
        "chmod o+w plugins/faulty/collector",
        "chmod o+w plugins/faulty",
        "mv plugins/faulty/collector real && chmod o+w real && ln -s ../../real plugins/faulty/collector",
    ];
    for spoiler in spoilers {
        let sandbox = faulty_job(INPUT);
        sandbox.write_program(PROGRAM, format!("#!/bin/sh\ntouch '{}'\n", sandbox.path("ran").display()));
        sandbox.shell(spoiler).run().ok();
        sandbox.run(&[]).exits(2).says(&["any user", "chmod o-w"]);
        for command in [&["check", PROGRAM][..], &["install", "plugins/faulty", "--dir", "installed"]] {
            sandbox.dirtygate(&["plugin"]).args(command).run().exits(2).says(&["any user"]);
        }
        let list = sandbox.dirtygate(&["plugin", "list", "--dir", "plugins"]).run().ok();
        assert!(list.stdout.contains("any user") && !sandbox.exists("ran"), "{spoiler}");
    }
}

#[test]
fn a_program_that_becomes_writable_during_a_job_is_not_run_again() {
    let sandbox = job(&format!("chmod o+w \"$0\"; {STORE}"), INPUT);
    let run = sandbox.run(&[NO_RETRY, "dirty-data.batch-size=1"]).exits(1).says(&["any user"]);
    assert_eq!((run.summary().collected, run.summary().pending), (1, 1));
}
