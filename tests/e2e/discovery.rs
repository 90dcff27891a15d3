//! Finding collectors by their type name, and `plugin list` and `plugin info`.

use std::fs;

use dirtygate_tests::{Invocation, Sandbox, assert_has, library};
use serde_json::Value;

use crate::small_job;

/// What `plugin list --json` says of the type `name`.
#[track_caller]
fn listed(list: Invocation, name: &str) -> Option<Value> {
    let plugins: Vec<Value> = serde_json::from_str(&list.run().ok().stdout).unwrap();
    plugins.into_iter().find(|plugin| plugin["type"] == name)
}

fn list(sandbox: &Sandbox) -> Invocation<'_> {
    sandbox.dirtygate(&["plugin", "list", "--json"])
}

#[test]
fn the_list_has_each_shipped_collector() {
    let sandbox = Sandbox::new();
    let table = sandbox.dirtygate(&["plugin", "list"]).run().ok().stdout;
    for name in ["csv", "log", "mysql"] {
        let plugin = listed(list(&sandbox), name).unwrap();
        assert_eq!(plugin["version"], env!("CARGO_PKG_VERSION"));
        let path = fs::canonicalize(plugin["path"].as_str().unwrap()).unwrap();
        assert_eq!(path, library(name).canonicalize().unwrap());
        assert!(!plugin["description"].as_str().unwrap().is_empty() && plugin["error"].is_null(), "{plugin}");
        assert_has(&table, &[name]);
    }
}

#[test]
fn info_shows_the_declared_settings() {
    let cases: [(&str, &[&str]); 4] = [
        ("csv", &["csv.path", "dirty.csv", "csv.max-bytes"]),
        ("print", &["log.print-interval"]),
        ("mysql", &["jdbc.url", "jdbc.password", "jdbc.table", "chunjun_dirty_data"]),
        ("jdbc", &["jdbc.url"]),
    ];
    for (name, words) in cases {
        assert_has(&Sandbox::new().dirtygate(&["plugin", "info", name]).run().ok().stdout, words);
    }
}

#[test]
fn an_unknown_type_is_refused_with_what_was_found_and_where() {
    let sandbox = small_job();
    let words = ["\"mysq\"", "\"mysql\"", "csv", "log", "dirty-data-collector"];
    sandbox.run(&["dirty-data.output-type=mysq"]).exits(2).counts(0, 0).says(&words);
    sandbox.dirtygate(&["plugin", "info", "mysq"]).run().exits(2).says(&words);
}

#[test]
fn a_moved_dist_works_until_a_collectors_folder_is_removed() {
    let sandbox = small_job();
    let program = sandbox.copy_dist("moved");
    let run =
        |name: &str| sandbox.job().program(&program).set(&[format!("dirty-data.output-type={name}")]).run();
    run("csv").ok().counts(3, 2);
    fs::remove_dir_all(sandbox.path("moved/dirty-data-collector/csv")).unwrap();
    run("csv").exits(2).says(&["\"csv\"", "moved/dirty-data-collector"]);
    run("log").ok();

    fs::remove_dir_all(sandbox.path("moved/dirty-data-collector")).unwrap();
    run("log").exits(2);
    run("mysql").exits(2);
    assert_eq!(run("default").ok().logged().len(), 2);
}

#[test]
fn a_library_copied_in_under_a_new_name_is_found() {
    let places = [
        "moved/dirty-data-collector/archive/libany.so",
        "moved/dirty-data-collector/libarchive.so",
        "moved/dirty-data-collector/archive.so",
        "moved/dirtydata-collector/archive/libany.so",
        "../home/.local/share/dirtygate/dirty-data-collector/archive/libany.so",
    ];
    for place in places {
        let sandbox = small_job();
        let program = sandbox.copy_dist("moved");
        sandbox.copy(library("csv"), place);
        sandbox.job().program(&program).set(&["dirty-data.output-type=archive"]).run().ok();
        assert_eq!(sandbox.entries().len(), 2, "{place}");
        assert!(listed(list(&sandbox).program(&program), "archive").is_some(), "{place}");
    }
}

#[test]
fn the_plugin_path_comes_before_the_shipped_collectors() {
    let sandbox = small_job();
    sandbox.copy(library("log"), "second/csv.so");
    let path = format!("{}:{}", sandbox.path("first").display(), sandbox.path("second").display());
    let run = sandbox.job().env("DIRTYGATE_PLUGIN_PATH", path).run().ok();
    assert_eq!((run.logged().len(), sandbox.entries().len()), (2, 0));
}

#[test]
fn a_set_dir_is_the_only_place_searched() {
    let sandbox = small_job();
    sandbox.copy(library("log"), "mine/notes.so");
    let run = sandbox.run(&["dirty-data.dir=mine", "dirty-data.output-type=notes"]).ok();
    assert_eq!(run.logged().len(), 2);
    sandbox.run(&["dirty-data.dir=mine"]).exits(2).says(&["\"csv\"", "mine", "notes"]);
    assert!(listed(list(&sandbox).args(&["--dir", "mine"]), "notes").is_some());
    assert!(listed(list(&sandbox).args(&["--dir", "mine"]), "csv").is_none());
    assert_has(
        &sandbox.dirtygate(&["plugin", "info", "notes", "--dir", "mine"]).run().ok().stdout,
        &["print-interval"],
    );
}

#[test]
fn the_working_directory_is_never_searched() {
    let sandbox = small_job();
    for place in ["nearby.so", "nearby/libnearby.so", "dirty-data-collector/nearby/libnearby.so"] {
        sandbox.copy(library("log"), place);
    }
    let job = sandbox.job().env("DIRTYGATE_PLUGIN_PATH", ":").set(&["dirty-data.output-type=nearby"]);
    job.run().exits(2).says(&["\"nearby\""]);
}

#[test]
fn a_file_that_is_not_a_collector_is_refused_and_spoils_no_other() {
    let whole = fs::read(library("log")).unwrap();
    for content in [&b""[..], b"just some words\n", &whole[..whole.len() / 2]] {
        let sandbox = small_job();
        sandbox.write("mine/broken.so", content);
        let (mine, broken) = (sandbox.path("mine"), ["dirty-data.output-type=broken"]);
        let run = sandbox.job().env("DIRTYGATE_PLUGIN_PATH", &mine).set(&broken).run();
        run.exits(2).counts(0, 0).says(&["broken.so"]);
        sandbox.job().env("DIRTYGATE_PLUGIN_PATH", &mine).run().ok();
        let plugin = |name| listed(list(&sandbox).env("DIRTYGATE_PLUGIN_PATH", &mine), name).unwrap();
        assert!(plugin("broken")["error"].is_string() && plugin("csv")["error"].is_null());
    }
}

#[test]
fn several_collectors_each_get_every_entry() {
    for types in ["'log,csv'", "['csv', 'log']", "' print , csv '"] {
        let sandbox = small_job();
        sandbox.write("job.toml", sandbox.read("job.toml").replace("'csv'", types));
        let run = sandbox.run(&[]).ok();
        assert_eq!(
            (run.logged().len(), sandbox.entries().len(), run.summary().collected),
            (2, 2, 2),
            "{types}"
        );
    }
}
