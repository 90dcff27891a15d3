//! What a run makes of an earlier one.

use std::fs;

use dirtygate_tests::Summary;

use super::{Load, STATE};

fn stopped() -> Load {
    let load = Load::new(5000, 0.1);
    load.resume().set(&["dirty-data.max-rows=100"]).run().stopped_by("max-rows");
    load
}

#[test]
fn a_row_of_dirty_records_is_counted_across_a_resume() {
    let sandbox = dirtygate_tests::Sandbox::with_job(crate::COLUMNS, crate::records(".xxxx."));
    sandbox.run(&["dirty-data.max-rows=2"]).counts(1, 2);
    let job = sandbox.job().args(&["--resume"]).set(&["dirty-data.max-consecutive-rows=3"]);
    job.run().stopped_by("max-consecutive-rows").counts(1, 3);
}

#[test]
fn the_window_is_counted_across_a_resume() {
    let sandbox = dirtygate_tests::Sandbox::with_job(crate::COLUMNS, crate::records("x.x.x.x."));
    let limits = ["dirty-data.max-rows-per-window=3", "dirty-data.window=1h"];
    sandbox.job().set(&limits).set(&["dirty-data.max-rows=2"]).run().stopped_by("max-rows").counts(1, 2);
    sandbox.job().args(&["--resume"]).set(&limits).run().stopped_by("max-rows-per-window").counts(2, 3);
}

#[test]
fn a_torn_last_line_of_the_collectors_file_is_repaired() {
    let load = stopped();
    load.sandbox.write("dirty.csv", load.sandbox.read("dirty.csv") + "abc,orders,reader,\"7,torn\nin two");
    load.assert_whole(load.resume().run().says(&["torn"]));
}

#[test]
fn cron_can_always_pass_resume() {
    let load = Load::new(2000, 0.1);
    let first = load.resume().run().ok();
    let modified = || load.sandbox.path("clean.csv").metadata().unwrap().modified().unwrap();
    let (before, again) = (modified(), load.resume().run().says(&["nothing to do"]));
    let with_no_collector = Summary { collectors: Vec::new(), ..first.summary().clone() };
    assert_eq!((again.summary(), modified()), (&with_no_collector, before));
    load.assert_whole(again);

    load.sandbox.write("orders.csv", &load.clean);
    let next = load.resume().run().ok().counts(first.summary().written, 0);
    assert_ne!(next.summary().job_id, first.summary().job_id);
}

#[test]
fn a_changed_input_or_column_is_named_and_restart_starts_over() {
    let load = stopped();
    load.resume().set(&["columns.quantity=bigint"]).run().exits(2).says(&[
        "quantity",
        "changed",
        "--restart",
    ]);
    load.sandbox.write("orders.csv", &load.clean);
    load.resume().run().exits(2).says(&["orders.csv has changed", "--restart"]);
    load.sandbox.job().args(&["--restart"]).run().ok();
    assert!(load.sandbox.bytes("clean.csv") == load.clean);
}

#[test]
fn without_a_flag_a_file_job_starts_over() {
    let load = stopped();
    fs::remove_file(load.sandbox.path("dirty.csv")).unwrap();
    load.assert_whole(load.sandbox.run(&[]));
}

#[test]
fn a_missing_part_or_an_unusable_checkpoint_is_refused() {
    let (load, checkpoint) = (stopped(), format!("{STATE}/checkpoint.json"));
    fs::remove_file(load.sandbox.path("clean.csv.part")).unwrap();
    load.resume().run().exits(2).says(&["clean.csv.part", "--restart"]);
    for (content, why) in [("{\"vers", "damaged"), ("{\"version\":2}", "newer")] {
        load.sandbox.write(&checkpoint, content);
        load.resume().run().exits(2).says(&[why, "--restart"]);
    }
    load.assert_counts(load.sandbox.job().args(&["--restart"]).run());
}

#[test]
fn a_second_run_on_a_state_dir_is_refused_while_the_first_lives() {
    let load = Load::new(2000, 0.1);
    load.take_collector_down();
    let mut first = load.resume().spawn();
    first.until("entries are spooled", |_| !load.segments().is_empty());
    for second in [load.resume(), load.drain()] {
        second.run().exits(2).says(&["in use by another run"]);
    }
    first.kill();
    load.bring_collector_back();
    load.assert_whole(load.resume().run());
}
