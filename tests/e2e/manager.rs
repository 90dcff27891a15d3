//! `DirtyManager` as a library, with the real `csv` collector.

use std::collections::HashSet;
use std::thread;

use dirtygate::{DirtyManager, Error, ErrorKind};
use dirtygate_tests::{Sandbox, assert_has, dist, wait_until};

fn open(sandbox: &Sandbox, settings: &[(&str, &str)]) -> Result<DirtyManager, Error> {
    let builder = DirtyManager::builder("embedded")
        .state_dir(sandbox.path("state"))
        .set("dir", dist("dirty-data-collector").display())
        .set("output-type", "csv")
        .set("csv.path", sandbox.path("dirty.csv").display())
        .set("flush-interval", "1h");
    settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value)).open()
}

const NO_LIMIT: (&str, &str) = ("max-rows", "-1");

#[test]
fn entries_from_many_threads_are_all_stored_in_each_threads_order() {
    let sandbox = Sandbox::new();
    let manager = open(&sandbox, &[NO_LIMIT]).unwrap();
    thread::scope(|scope| {
        for worker in 0..8 {
            let manager = &manager;
            scope.spawn(move || {
                for row in 0..2500 {
                    manager.collect(format!("{worker}/{row}"), "refused upstream", None).unwrap();
                    manager.count_clean(3).unwrap();
                }
            });
        }
    });
    let counts = manager.close().unwrap();
    assert_eq!((counts.read, counts.dirty, counts.collected, counts.pending), (80_000, 20_000, 20_000, 0));
    let entries = sandbox.entries();
    assert_eq!(entries.iter().map(|entry| &entry.entry_id).collect::<HashSet<_>>().len(), 20_000);
    for worker in 0..8 {
        let prefix = format!("{worker}/");
        let rows = entries.iter().filter_map(|entry| entry.dirty_data.strip_prefix(&prefix));
        assert!(rows.map(|row| row.parse::<u32>().unwrap()).eq(0..2500), "worker {worker}");
    }
}

#[test]
fn flush_returns_once_the_entries_are_stored() {
    let sandbox = Sandbox::new();
    let manager = open(&sandbox, &[NO_LIMIT]).unwrap();
    manager.collect(b"caf\xe9", "not UTF-8", Some("name")).unwrap();
    manager.flush().unwrap();
    let entry = &sandbox.entries()[0];
    assert_eq!(entry.bytes(), b"caf\xe9");
    assert_eq!([&entry.job_name, &entry.error_message, &entry.field_name], ["embedded", "not UTF-8", "name"]);
    assert_eq!((entry.job_id.as_str(), manager.counts().collected), (manager.job_id(), 1));
}

#[test]
fn a_lone_entry_is_flushed_by_time() {
    let sandbox = Sandbox::new();
    let manager = open(&sandbox, &[NO_LIMIT, ("flush-interval", "20ms")]).unwrap();
    manager.collect("alone", "bad", None).unwrap();
    wait_until("the entry is collected", || manager.counts().collected == 1);
    assert_eq!(sandbox.entries().len(), 1);
}

#[test]
fn dropping_the_manager_drains_its_queue() {
    let sandbox = Sandbox::new();
    open(&sandbox, &[NO_LIMIT]).unwrap().collect("last", "bad", None).unwrap();
    assert_eq!(sandbox.entries().len(), 1);
}

#[test]
fn the_entry_that_reaches_a_limit_is_an_error_and_is_stored() {
    let sandbox = Sandbox::new();
    let manager = open(&sandbox, &[("chunjun.dirty-data.max-rows", "2")]).unwrap();
    manager.collect("first", "bad", None).unwrap();
    let stop = manager.collect("second", "bad", None).unwrap_err();
    assert_eq!((stop.kind(), stop.stopped_by()), (ErrorKind::Limit, Some("max-rows")));
    assert_eq!(manager.close().unwrap_err(), stop);
    assert_eq!(sandbox.entries().len(), 2);
}

#[test]
fn close_holds_the_whole_run_to_the_percentage() {
    for (clean, stopped_by) in [(99, None), (98, Some("max-percentage"))] {
        let sandbox = Sandbox::new();
        let manager = open(&sandbox, &[("max-percentage", "1")]).unwrap();
        manager.collect("row", "bad", None).unwrap();
        manager.count_clean(clean).unwrap();
        assert_eq!(manager.close().err().as_ref().and_then(Error::stopped_by), stopped_by);
    }
}

#[test]
fn a_closed_manager_takes_no_more() {
    let sandbox = Sandbox::new();
    let manager = open(&sandbox, &[NO_LIMIT]).unwrap();
    manager.close().unwrap();
    assert_has(&manager.collect("late", "bad", None).unwrap_err().to_string(), &["closed"]);
}

#[test]
fn a_wrong_setting_fails_the_opening() {
    for (setting, meant) in [(("max-row", "1"), "max-rows"), (("output-type", "mysq"), "\"mysql\"")] {
        let error = open(&Sandbox::new(), &[setting]).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_has(&error.to_string(), &[meant]);
    }
}
