//! Which collector a type means, and changing that: `install --as`, replacing, shadowing and `remove`.

use dirtygate_tests::{Run, Sandbox, assert_has};
use serde_json::{Value, json};

use crate::{DIRTY_LINES, INPUT, faulty_job, small_job};

/// Runs `dirtygate plugin ARGS`, where jobs look in `first` and then in `second`.
fn plugin(sandbox: &Sandbox, args: &[&str]) -> Run {
    sandbox.dirtygate(&["plugin"]).args(args).env("DIRTYGATE_PLUGIN_PATH", "first:second").run()
}

/// Makes the folder `notes`, whose program needs the file beside it.
fn write_notes(sandbox: &Sandbox, version: &str) {
    sandbox.write_program("notes/collector", "#!/bin/sh\ncat \"$(dirname \"$0\")/more/about.json\"\n");
    sandbox.write("notes/more/about.json", json!({"version": version}).to_string());
}

#[test]
fn install_says_what_it_replaces_and_warns_of_an_older_version() {
    let sandbox = Sandbox::new();
    let install = |version| {
        write_notes(&sandbox, version);
        plugin(&sandbox, &["install", "notes"]).ok()
    };
    install("1.9").says(&["\"notes\" 1.9"]).never_shows("replaces");
    install("1.10").says(&["replaces \"notes\" 1.9"]).never_shows("warning");
    install("1.2").says(&["warning", "1.2 is older than 1.10"]);
}

#[test]
fn a_library_and_a_program_replace_each_other() {
    let sandbox = Sandbox::new();
    write_notes(&sandbox, "1");
    sandbox.compile_fault("none", "any.so", &[]);
    let files = || sandbox.shell("cd first/notes && find . -type f | sort").run().ok().stdout;
    for _ in 0..2 {
        plugin(&sandbox, &["install", "notes"]).ok();
        assert_eq!(files(), "./.installed\n./collector\n./more/about.json\n");
        plugin(&sandbox, &["install", "any.so", "--as", "notes"]).ok().says(&["replaces \"notes\" 1"]);
        assert_eq!(files(), "./libdirtygate_collector_notes.so\n");
    }
}

#[test]
fn one_library_under_two_names_has_two_sections() {
    let sandbox = faulty_job(INPUT);
    sandbox.compile_fault("none", "any.so", &[]);
    for more in [&[][..], &["--as", "spare"]] {
        sandbox.dirtygate(&["plugin", "install", "any.so", "--dir", "plugins"]).args(more).run().ok();
    }
    let paths = ["dirty-data.faulty.path=one.txt", "dirty-data.spare.path=two.txt"];
    sandbox.job().set(&paths).set(&["dirty-data.output-type=faulty,spare"]).run().ok();
    assert_eq!([sandbox.read("one.txt"), sandbox.read("two.txt")], [DIRTY_LINES; 2]);
    for name in ["../up", "default", "print"] {
        plugin(&sandbox, &["install", "any.so", "--as", name]).exits(2).says(&[name]);
    }
}

#[test]
fn list_shows_what_is_shadowed_and_remove_uncovers_it() {
    let sandbox = Sandbox::new();
    write_notes(&sandbox, "1");
    plugin(&sandbox, &["install", "notes", "--dir", "second"]).ok();
    write_notes(&sandbox, "2");
    plugin(&sandbox, &["install", "notes"]).ok().says(&["shadows \"notes\" 1"]);
    plugin(&sandbox, &["install", "notes", "--dir", "second"]).ok().says(&["jobs still get first/notes"]);

    let list = plugin(&sandbox, &["list"]).ok().stdout;
    assert_has(list.lines().find(|line| line.contains("second/notes")).unwrap(), &["shadowed"]);
    let list: Vec<Value> = serde_json::from_str(&plugin(&sandbox, &["list", "--json"]).ok().stdout).unwrap();
    let notes = list.iter().find(|collector| collector["type"] == "notes").unwrap();
    assert_eq!(notes["shadows"], json!(["second/notes/collector"]));

    plugin(&sandbox, &["remove", "notes"]).ok().says(&["first/notes", "jobs now get second/notes"]);
    assert!(!sandbox.exists("first/notes") && sandbox.exists("second/notes/collector"));
}

#[test]
fn remove_takes_nothing_that_was_not_installed() {
    let sandbox = Sandbox::new();
    write_notes(&sandbox, "1");
    plugin(&sandbox, &["install", "notes"]).ok();
    sandbox.write("first/notes/more/entries.db", "a user's data");
    plugin(&sandbox, &["remove", "notes"]).ok().says(&["is kept"]);
    assert!(sandbox.exists("first/notes/more/entries.db") && !sandbox.exists("first/notes/more/about.json"));

    std::os::unix::fs::symlink(sandbox.path("notes"), sandbox.path("first/linked")).unwrap();
    plugin(&sandbox, &["remove", "linked"]).ok();
    assert!(sandbox.exists("notes/collector") && !sandbox.exists("first/linked"));

    for (name, words) in [("notes", "no collector"), ("default", "built in"), ("../notes", "type name")] {
        plugin(&sandbox, &["remove", name]).exits(2).says(&[words]);
    }
}

#[test]
fn a_file_that_has_changed_since_it_was_installed_is_never_overwritten_or_removed() {
    let sandbox = Sandbox::new();
    write_notes(&sandbox, "1");
    sandbox.write("notes/store.txt", "");
    plugin(&sandbox, &["install", "notes"]).ok();
    sandbox.write("first/notes/store.txt", "entries");
    write_notes(&sandbox, "2");
    for origin in ["notes", "first/notes/collector", "first/notes"] {
        plugin(&sandbox, &["install", origin]).ok().says(&["\"notes\" 2"]);
    }
    sandbox.write("notes/store.txt", "a trial's entries");
    plugin(&sandbox, &["install", "notes"]).exits(1).says(&["store.txt", "would be overwritten"]);
    plugin(&sandbox, &["remove", "notes"]).ok().says(&["is kept"]);
    assert_eq!(sandbox.read("first/notes/store.txt"), "entries");
}

#[test]
fn install_does_not_write_through_a_link_to_somebodys_source() {
    let sandbox = Sandbox::new();
    write_notes(&sandbox, "1");
    sandbox.write_program("other/collector", "#!/bin/sh\n");
    sandbox.compile_fault("none", "any.so", &[]);
    sandbox.shell("mkdir first && ln -s ../notes first/notes").run().ok();
    for origin in ["other", "any.so"] {
        plugin(&sandbox, &["install", origin, "--as", "notes"]).exits(2).says(&["is a link"]);
    }
    plugin(&sandbox, &["install", "notes"]).ok().says(&["\"notes\" 1"]);
}

#[test]
fn a_program_is_installed_with_its_hidden_files_and_is_tried_in_its_new_place() {
    let sandbox = Sandbox::new();
    sandbox.write_program("notes/collector", "#!/bin/sh\nexec \"$(dirname \"$0\")/.venv/run\"\n");
    sandbox.write_program("notes/.venv/run", "#!/bin/sh\n");
    plugin(&sandbox, &["install", "notes"]).ok();
    plugin(&sandbox, &["install", "notes/collector", "--as", "alone"]).exits(2).says(&["needs a file"]);
}

#[test]
fn a_go_program_that_is_no_collector_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("tools/go.mod", "module tools\n");
    sandbox.write("tools/main.go", "package main\n\nfunc main() {}\n");
    plugin(&sandbox, &["install", "tools"]).exits(2).says(&["no collector"]);
    sandbox.compile_fault("none", "tools/any.so", &[]);
    plugin(&sandbox, &["install", "tools"]).ok().says(&["\"faulty\""]);
}

#[test]
fn the_summary_has_each_collectors_version() {
    let run = small_job().run(&["dirty-data.output-type=print,csv"]).ok();
    let used = ["log", "csv"].map(|name| json!({"type": name, "version": env!("CARGO_PKG_VERSION")}));
    assert_eq!(run.summary().collectors, used);
}
