//! A library that can't be used gets one sentence, never a signal, and spoils nothing else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use dirtygate_tests::{Sandbox, assert_has, library};

use crate::{FAULTY, INPUT, ISOLATED, faulty_job};

/// Asserts that every command refuses `FAULTY` with these words, and that a collector beside it works.
#[track_caller]
pub fn assert_refused(sandbox: &Sandbox, words: &[&str]) {
    let commands: [&[&str]; 5] = [
        &["run", "job.toml"],
        &["run", "job.toml", "-D", ISOLATED],
        &["plugin", "info", "faulty", "--dir", "plugins"],
        &["plugin", "check", FAULTY],
        &["plugin", "install", FAULTY, "--dir", "installed"],
    ];
    for command in commands {
        let run = sandbox.dirtygate(command).run().exits(2).says(words).says(&["faulty.so"]);
        assert_eq!(run.stderr.lines().count(), 1, "{run}");
    }
    assert!(!sandbox.exists("installed") && !sandbox.exists("clean.csv"));

    sandbox.copy(library("csv"), "plugins/csv.so");
    let list = sandbox.dirtygate(&["plugin", "list", "--dir", "plugins"]).run().ok().stdout;
    assert_has(&list, &[words, &["broken", "csv.so"]].concat());
    sandbox.run(&["dirty-data.output-type=csv"]).ok().counts(3, 2);
}

#[test]
fn a_damaged_or_foreign_file_is_refused() {
    let whole = fs::read(library("log")).unwrap();
    // Bytes 18 and 19 of an ELF file name the machine; 243 is RISC-V.
    let foreign = [&whole[..18], &[243, 0], &whole[20..]].concat();
    let cases: [(&[u8], &str); 7] = [
        (b"", "is empty"),
        (b"just some words\n", "not a shared library"),
        (&whole[..10], "truncated"),
        (&whole[..4096], "truncated"),
        (&whole[..whole.len() / 2], "truncated"),
        (&whole[..whole.len() - 1], "truncated"),
        (&foreign, "another architecture"),
    ];
    for (content, word) in cases {
        let sandbox = faulty_job(INPUT);
        sandbox.write(FAULTY, content);
        assert_refused(&sandbox, &[word]);
    }
}

#[test]
fn a_library_that_breaks_the_abi_or_dies_as_it_loads_is_refused() {
    let cases: [(&str, &[&str]); 6] = [
        ("segfault-at-load", &["as it loads", "SIGSEGV"]),
        ("exit-at-load", &["as it loads"]),
        ("newer-abi", &["needs ABI version 2", "upgrade dirtygate"]),
        ("wrong-size", &["wrong layout"]),
        ("no-table", &["not a collector"]),
        ("no-write", &["lacks open or write"]),
    ];
    for (fault, words) in cases {
        let sandbox = faulty_job(INPUT);
        sandbox.compile_fault(fault, FAULTY, &[]);
        assert_refused(&sandbox, words);
    }
}

/// Builds `FAULTY` so that it needs `name`, which is built beside it.
pub fn with_dependency(sandbox: &Sandbox, name: &str) {
    sandbox.write("needed.c", "int dependency(void) { return 1; }\n");
    let needed = format!("plugins/{name}");
    sandbox.compile("needed.c", &needed, &[&format!("-Wl,-soname,{name}")]);
    sandbox.compile_fault("none", FAULTY, &["-DDEPENDENCY", &needed]);
}

#[test]
fn a_missing_dependency_is_named() {
    let sandbox = faulty_job(INPUT);
    with_dependency(&sandbox, "libneeded.so.1");
    fs::remove_file(sandbox.path("plugins/libneeded.so.1")).unwrap();
    assert_refused(&sandbox, &["libneeded.so.1"]);
}

#[test]
fn a_missing_symbol_is_named_before_any_record_is_read() {
    let sandbox = faulty_job(INPUT);
    sandbox.compile_fault("none", FAULTY, &["-DDEPENDENCY"]);
    assert_refused(&sandbox, &["undefined symbol: dependency"]);
}

#[test]
fn a_library_that_is_not_a_collector_is_refused() {
    let sandbox = faulty_job(INPUT);
    sandbox.write("plain.c", "int answer(void) { return 42; }\n");
    sandbox.compile("plain.c", FAULTY, &[]);
    assert_refused(&sandbox, &["not a collector"]);
}

#[test]
fn a_library_that_any_user_can_write_to_is_refused() {
    let sandbox = faulty_job(INPUT);
    sandbox.compile_fault("none", FAULTY, &[]);
    fs::set_permissions(sandbox.path(FAULTY), Permissions::from_mode(0o757)).unwrap();
    assert_refused(&sandbox, &["any user", "chmod o-w"]);
}

#[test]
fn two_libraries_for_one_type_are_both_named() {
    for places in [["faulty/one.so", "faulty/two.so"], ["faulty.so", "libfaulty.so"]] {
        let sandbox = faulty_job(INPUT);
        places.iter().for_each(|place| sandbox.copy(library("log"), format!("plugins/{place}")));
        sandbox.run(&[]).exits(2).says(&["two libraries"]).says(&places);
        assert_has(&sandbox.dirtygate(&["plugin", "list", "--dir", "plugins"]).run().ok().stdout, &places);
    }
}

#[test]
fn a_type_name_is_never_a_path() {
    let sandbox = faulty_job(INPUT);
    sandbox.copy(library("log"), "near/log.so");
    for name in ["../near", "..", "a/b", sandbox.path("near").to_str().unwrap()] {
        let words = ["not a collector's type name"];
        sandbox.run(&[&format!("dirty-data.output-type={name}")]).exits(2).says(&words);
        sandbox.dirtygate(&["plugin", "info", name]).run().exits(2).says(&words);
        sandbox.dirtygate(&["plugin", "new", name, "--lang", "c"]).run().exits(2).says(&words);
        sandbox.compile_fault("none", "named.so", &[&format!("-DNAME=\"{name}\"")]);
        sandbox.dirtygate(&["plugin", "install", "named.so", "--dir", "plugins"]).run().exits(2).says(&words);
    }
}
