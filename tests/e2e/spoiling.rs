//! A library in the host's process can't spoil the job's data or its exit code.

use crate::{CLEAN, DIRTY_LINES, INPUT, ISOLATED, job_with_fault as job, records};

#[test]
fn what_it_prints_stays_out_of_the_data() {
    for isolation in ["dirty-data.isolation=none", ISOLATED] {
        for output in ["-", "/dev/stdout"] {
            let script = format!("dirtygate run job.toml -D {isolation} -D writer.path={output} | cat");
            let run = job("print", INPUT).shell(&script).run().ok();
            assert_eq!(run.says(&["loading", "chatter", "from a child"]).stdout, CLEAN);
        }
    }
}

#[test]
fn its_exit_or_crash_is_never_exit_0_and_is_put_down_to_it() {
    let cases = [
        ("exit", "called exit"),
        ("_exit", "called exit"),
        ("quick_exit", "called exit"),
        ("exit-on-a-thread", "called exit"),
        ("exit-at-close", "called exit"),
        ("abort", "aborted"),
        ("segfault", "SIGSEGV"),
    ];
    for (fault, what) in cases {
        let run =
            job(fault, &records("xxxxxx")).run(&[]).says(&["\"faulty\"", what, "isolation = \"process\""]);
        assert_ne!(run.code, 0, "{fault}");
    }
}

#[test]
fn a_process_that_it_forks_may_exit_as_it_likes() {
    let sandbox = job("fork", INPUT);
    sandbox.run(&["dirty-data.retry-for=0s"]).ok().never_shows("called exit");
    assert_eq!(sandbox.read("faulty.txt"), DIRTY_LINES);
}

#[test]
fn it_may_load_a_library_that_binds_to_the_c_librarys_allocator() {
    for settings in [&[][..], &[ISOLATED]] {
        let sandbox = job("deepbind", INPUT);
        let source = "#include <stdlib.h>\n#include <string.h>\n\
                      char *swap(char *theirs) { free(theirs); free(strdup(\"x\")); return malloc(100); }\n";
        sandbox.write("driver.c", source);
        sandbox.compile("driver.c", "driver.so", &["-fno-builtin"]);
        sandbox.run(settings).ok().never_shows("restarted");
        assert_eq!(sandbox.read("faulty.txt"), DIRTY_LINES);
    }
}

#[test]
fn a_short_secret_that_it_quotes_is_hidden() {
    for isolation in ["dirty-data.isolation=none", ISOLATED] {
        let run = job("quote-password", INPUT).run(&[isolation, "dirty-data.faulty.password=or"]);
        run.exits(2).says(&["the password *** is wrong"]);
    }
}
