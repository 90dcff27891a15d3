//! Each case of a file, in a feed into files.

use std::fs;

use dirtygate_tests::{Sandbox, wait_until};
use rustix::process::Signal;

use super::{assert_quiet_day, day, feed, files, into_files, outputs};
use crate::durability::on_disk;
use crate::fixing::{history, reported};
use crate::real_files::gzip;

const LONG_AGO: u64 = 1_700_000_000;

#[test]
fn each_file_is_a_run_of_its_own_and_is_loaded_once() {
    let sandbox = into_files();
    assert_quiet_day(&sandbox);
    sandbox.write("inbox/b.2024.csv.gz", gzip(day(3..=4, 2)));
    sandbox.write("inbox/a.csv", day(1..=2, 2));
    sandbox.write("inbox/c.001", day(5..=5, 0));
    let run = sandbox.run(&[]).ok().counts(5, 4);
    assert_eq!(files(&run), ["a.csv finished 2 2", "b.2024.csv.gz finished 2 2", "c.001 finished 1 0"]);
    assert_eq!(outputs(&sandbox), ["a.csv", "b.2024.csv", "c.001.csv"]);
    assert_eq!(sandbox.read("clean/b.2024.csv"), day(3..=4, 0));
    let [a, b] = [0, 1].map(|at| run.summary().files[at]["job_id"].as_str().unwrap());
    assert!(a != b && sandbox.entries().iter().map(|entry| &entry.job_id).eq([a, a, b, b]));

    // Neither a new time nor a consumer that takes the output away makes a file new.
    sandbox.set_time("inbox/a.csv", LONG_AGO);
    fs::remove_dir_all(sandbox.path("clean")).unwrap();
    assert_quiet_day(&sandbox);
    for flag in ["--resume", "--restart"] {
        sandbox.job().args(&[flag]).run().ok().counts(0, 0);
    }
    assert!(outputs(&sandbox).is_empty());
}

#[test]
fn a_loaded_file_is_not_read_again() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    sandbox.run(&[]).ok();
    sandbox.write("inbox/.keep", "");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("inbox/*", "inbox/*.csv"));
    sandbox.write("inbox/down", "");
    on_disk(&sandbox, sandbox.job(), &[("DISK_OUTAGES", "1")]).run().ok().counts(0, 0);

    // One that can't be read is not rejected for good.
    sandbox.write("inbox/b.csv", day(3..=4, 0));
    on_disk(&sandbox, sandbox.job(), &[("DISK_OUTAGES", "1")])
        .run()
        .exits(1)
        .says(&["can't read inbox/b.csv"]);
    sandbox.run(&[]).ok().counts(2, 0);
}

#[test]
fn a_bad_file_is_rejected_whole_and_the_rest_go_on() {
    let sandbox = into_files();
    let packed = gzip(day(1000..=9000, 0));
    sandbox.write("inbox/1-limit.csv", day(1..=5, 3));
    sandbox.write("inbox/2-header.csv", "key,v\n1,a\n");
    sandbox.write("inbox/3-cut.csv.gz", &packed[..packed.len() / 2]);
    sandbox.write("inbox/4-short.csv", day(6..=6, 0));
    sandbox.write("inbox/5-good.csv", day(7..=8, 1));
    let settings = ["reader.min-records=2"];
    let run = sandbox.run(&settings).stopped_by("max-rows").counts(2, 4).says(&[
        "inbox/1-limit.csv is rejected: the count of dirty records reached 3",
        "inbox/2-header.csv is rejected",
        "inbox/3-cut.csv.gz is rejected",
        "inbox/4-short.csv is rejected: the input has 1 records",
        "4 files are rejected",
    ]);
    assert_eq!(files(&run)[..2], ["1-limit.csv rejected 0 3", "2-header.csv rejected 0 0"]);
    assert_eq!(outputs(&sandbox), ["5-good.csv"]);
    assert_eq!(reported(&sandbox, ["dirty", "rolled_back", "missing"]), [4, 3, 0]);
    let statuses: Vec<_> = history(&sandbox).iter().map(|run| run["status"].clone()).collect();
    assert_eq!(statuses, ["rejected", "rejected", "rejected", "rejected", "finished"]);

    sandbox.set_time("inbox/1-limit.csv", LONG_AGO);
    let again = sandbox.run(&settings).ok().counts(0, 0);
    assert_eq!(again.stderr.matches("it was rejected, and neither it nor the job has changed").count(), 4);
    assert_eq!((sandbox.entries().len(), history(&sandbox).len()), (4, 5));
}

#[test]
fn a_rejected_file_is_tried_again_when_it_or_the_job_changes() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 4));
    sandbox.run(&[]).exits(3);
    sandbox.write("inbox/a.csv", day(1..=3, 3));
    sandbox.run(&[]).exits(3);
    assert_eq!(reported(&sandbox, ["dirty", "superseded"]), [3, 3]);
    sandbox.job().args(&["--reload", "inbox/a.csv"]).run().exits(3);
    sandbox.run(&["columns.v=text"]).exits(3);
    sandbox.run(&["dirty-data.max-rows=4"]).ok().counts(3, 3);
    assert_eq!(reported(&sandbox, ["dirty", "superseded", "rolled_back", "missing"]), [3, 12, 0, 0]);
    assert_quiet_day(&sandbox);
}

#[test]
fn a_copy_is_passed_over_with_one_warning() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    sandbox.write("inbox/b.csv", day(1..=2, 0));
    sandbox.write("inbox/c.csv.gz", gzip(day(1..=2, 0)));
    let warnings =
        ["inbox/b.csv is passed over: it is a copy of inbox/a.csv", "inbox/c.csv.gz is passed over"];
    sandbox.run(&[]).ok().counts(2, 0).says(&warnings);
    sandbox.set_time("inbox/b.csv", LONG_AGO);
    assert_quiet_day(&sandbox);

    // The supplier had sent the day before's file by mistake.
    sandbox.write("inbox/b.csv", day(3..=4, 0));
    sandbox.run(&[]).ok().counts(2, 0).says(&["inbox/b.csv was a copy of inbox/a.csv"]);
    assert_eq!(outputs(&sandbox), ["a.csv", "b.csv"]);
}

#[test]
fn a_copy_is_loaded_once_its_originals_output_has_other_rows() {
    for dated in ["a", "z"] {
        let sandbox = into_files();
        for date in 1..=3 {
            sandbox.write("inbox/latest.csv", day(date..=date, 1));
            sandbox.run(&[]).ok();
            sandbox.write(format!("inbox/{dated}{date}.csv"), day(date..=date, 1));
            if date == 1 {
                sandbox.run(&[]).ok().counts(0, 0);
            }
        }
        sandbox.run(&[]).ok().counts(0, 0);
        for (name, date) in [(format!("{dated}1"), 1), (format!("{dated}2"), 2), ("latest".into(), 3)] {
            assert_eq!(sandbox.read(format!("clean/{name}.csv")), day(date..=date, 0));
        }
        assert_eq!((outputs(&sandbox).len(), reported(&sandbox, ["dirty"])), (3, [3]));
        assert_quiet_day(&sandbox);
    }
}

#[test]
fn a_file_with_no_bytes_replaces_no_rows() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 1));
    sandbox.run(&[]).ok();
    sandbox.write("inbox/a.csv", "");
    sandbox.run(&[]).exits(3).says(&["it has no bytes"]);
    assert_eq!((sandbox.read("clean/a.csv"), reported(&sandbox, ["dirty"])), (day(1..=2, 0), [1]));
}

#[test]
fn new_content_replaces_the_output_and_supersedes_its_entries() {
    let sandbox = into_files();
    for (ids, dirty) in [(1..=2, 2), (1..=3, 1), (1..=2, 2)] {
        sandbox.write("inbox/a.csv", day(ids.clone(), dirty));
        sandbox.run(&[]).ok();
        assert_eq!(sandbox.read("clean/a.csv"), day(ids, 0));
        assert_eq!(reported(&sandbox, ["dirty"]), [dirty as u64]);
    }
    // A correction that is rejected leaves the last load as it was.
    sandbox.write("inbox/a.csv", day(1..=9, 3));
    sandbox.run(&[]).exits(3);
    assert_eq!((sandbox.read("clean/a.csv"), outputs(&sandbox).len()), (day(1..=2, 0), 1));
    assert_eq!(reported(&sandbox, ["dirty", "rolled_back"]), [5, 3]);
}

#[test]
fn files_are_told_apart_by_all_their_bytes() {
    let sandbox = into_files();
    let start = day(1..=20_000, 1);
    for (name, last) in [("inbox/a.csv", "1"), ("inbox/b.csv", "2"), ("inbox/a.csv", "3")] {
        sandbox.write(name, format!("{start}{last},end\n"));
        sandbox.set_time(name, LONG_AGO);
        sandbox.run(&[]).ok().counts(20_001, 1);
    }
    assert!(sandbox.read("clean/a.csv").ends_with("3,end\n"));
    assert_eq!(reported(&sandbox, ["dirty", "superseded"]), [2, 1]);
}

#[test]
fn a_file_whose_output_is_anothers_is_rejected_naming_both() {
    let sandbox = feed("path = 'clean/{stem}.csv'");
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    sandbox.run(&[]).ok();
    fs::remove_file(sandbox.path("inbox/a.csv")).unwrap();
    sandbox.write("inbox/a.txt", day(3..=4, 0));
    sandbox.run(&[]).stopped_by("each-file").says(&["inbox/a.txt is rejected", "belongs to inbox/a.csv"]);
    sandbox.job().args(&["--reload", "inbox/a.txt"]).run().exits(3);
    assert_eq!(sandbox.read("clean/a.csv"), day(1..=2, 0));
}

#[test]
fn a_suppliers_name_overwrites_nothing_of_the_job_and_stays_text() {
    let sandbox = feed("path = '{stem}.csv'");
    sandbox.write("inbox/a.csv", day(1..=2, 1));
    sandbox.write("inbox/dirty.csv", day(3..=4, 0));
    sandbox.write("inbox/it's $(touch made).csv", day(5..=5, 3));
    sandbox.run(&[]).exits(3).says(&["inbox/dirty.csv is rejected", "csv.path"]);
    assert_eq!(sandbox.entries().len(), 4);

    let warnings = sandbox.run(&[]).ok().stderr;
    let pasted = warnings.lines().nth(1).unwrap().split_once("try it again with: ").unwrap().1;
    sandbox.shell(&format!("{pasted} -D dirty-data.max-rows=9")).run().exits(3);
    assert!(sandbox.exists("it's $(touch made).csv") && !sandbox.exists("made"));
    sandbox.shell("dirtygate run job.toml --summary a.csv").run().exits(2).says(&["writer.path"]);
}

#[test]
fn a_name_that_no_output_can_have_holds_up_no_other_file() {
    let sandbox = into_files();
    fs::create_dir_all(sandbox.path("clean/b.csv")).unwrap();
    for (id, stem) in (1..).zip([&"a".repeat(250), "b", "c"]) {
        sandbox.write(format!("inbox/{stem}.csv"), day(id..=id, 0));
    }
    sandbox.run(&[]).exits(3).counts(1, 0).says(&["is too long", "clean/b.csv, is not a file"]);
}

#[test]
fn a_file_that_is_too_young_is_left_for_next_time() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    sandbox.write("inbox/b.csv", day(3..=4, 0));
    sandbox.set_time("inbox/b.csv", LONG_AGO);
    let run = sandbox.job().args(&["--quiet"]).set(&["reader.min-age=1h"]).run().ok();
    assert!(run.stderr.is_empty() && files(&run) == ["b.csv finished 2 0"], "{run}");

    // A time from a clock that is ahead holds it back no longer than its arrival does.
    sandbox.set_time("inbox/a.csv", 4_000_000_000);
    wait_until("it is loaded", || sandbox.run(&["reader.min-age=50ms"]).ok().summary().written == 2);
}

/// Starts the job, and returns once it waits to write `a.csv`'s output. A file `freed` lets it go on.
fn held_up(sandbox: &Sandbox) -> dirtygate_tests::Background {
    let mut job = on_disk(sandbox, sandbox.job(), &[("DISK_WAIT", "a.csv.part")]).spawn();
    job.until("it writes", |_| sandbox.exists("waiting"));
    job
}

#[test]
fn a_file_that_grows_while_it_is_read_is_left_and_the_rest_go_on() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=100_000, 0));
    sandbox.write("inbox/b.csv", day(0..=0, 0));
    let job = held_up(&sandbox);
    sandbox.write("inbox/a.csv", day(1..=100_001, 0));
    sandbox.write("freed", "");
    job.wait().ok().counts(1, 0).says(&["inbox/a.csv is left for next time", "min-age"]);
    assert_eq!(outputs(&sandbox), ["b.csv"]);
    sandbox.run(&[]).ok().counts(100_001, 0);
}

#[test]
fn a_second_run_beside_the_first_loads_nothing() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 1));
    sandbox.write("inbox/b.csv", day(3..=4, 0));
    let first = held_up(&sandbox);
    sandbox.run(&[]).exits(2).says(&["in use by another run"]);
    sandbox.write("freed", "");
    first.wait().ok().counts(4, 1);
    assert_quiet_day(&sandbox);
}

#[test]
fn a_signal_ends_the_command_and_the_next_one_goes_on_with_that_file() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=100_000, 0));
    sandbox.write("inbox/b.csv", day(0..=0, 0));
    let mut job = held_up(&sandbox);
    job.signal(Signal::TERM);
    job.until("it is stopping", |job| job.stderr().contains("stopping"));
    sandbox.write("freed", "");
    let stopped = job.wait().exits(143);
    assert_eq!(files(&stopped), ["a.csv interrupted 0 0"]);

    sandbox.write("inbox/0.csv", day(7..=7, 0));
    let run = sandbox.run(&[]).ok();
    assert_eq!(files(&run), ["a.csv finished 100000 0", "0.csv finished 1 0", "b.csv finished 1 0"]);
    assert_eq!(run.summary().files[0]["job_id"], stopped.summary().files[0]["job_id"]);
}

#[test]
fn a_dry_run_and_a_preview_leave_every_file_to_be_loaded() {
    let sandbox = into_files();
    sandbox.write("inbox/a.csv", day(1..=2, 1));
    sandbox.write("inbox/b.csv", day(3..=4, 3));
    sandbox.job().args(&["--dry-run"]).run().exits(3).counts(2, 4);
    assert_eq!(sandbox.names(), ["inbox", "job.toml"]);
    sandbox.run(&["writer.type=discard"]).exits(3).counts(2, 4);
    sandbox.run(&[]).exits(3).counts(2, 4);
    assert_eq!(outputs(&sandbox), ["a.csv"]);
}

#[test]
fn a_day_with_no_file_still_delivers_the_spool() {
    let sandbox = into_files();
    let settings = ["dirty-data.csv.path=store/dirty.csv", "dirty-data.retry-for=50ms"];
    sandbox.write("store", "");
    sandbox.write("inbox/a.csv", day(1..=2, 1));
    sandbox.run(&settings).exits(1);
    fs::remove_file(sandbox.path("store")).unwrap();
    fs::remove_file(sandbox.path("inbox/a.csv")).unwrap();
    sandbox.run(&settings).ok().says(&["inbox/a.csv was cut off"]);
    assert_eq!(sandbox.rows("store/dirty.csv").len(), 2);
    assert!(outputs(&sandbox).is_empty());
}

#[test]
fn a_job_that_cannot_be_a_feed_is_refused_before_any_file() {
    let sandbox = into_files();
    let topic = ["writer.type=kafka", "writer.brokers=127.0.0.1:1", "writer.topic=t"];
    let cases: [(&[&str], &str); 7] = [
        (&["writer.path=clean.csv"], "{stem}"),
        (&["writer.path=-"], "a pipe"),
        (&topic, "a topic"),
        (&["writer.path=inbox/{stem}.out"], "matches the input"),
        (&["reader.path=-"], "standard input"),
        (&["reader.type=made-up", "reader.columns=id"], "reader.each-file is for a reader of files"),
        (&["reader.min-age=soon"], "reader.min-age"),
    ];
    for (settings, words) in cases {
        sandbox.run(settings).exits(2).says(&[words]);
    }
    sandbox.job().args(&["--reload", "job.toml"]).run().exits(2).says(&["not one of the files"]);
    sandbox.run(&["reader.path=inbx/*"]).exits(1).says(&["can't read the folder inbx"]);
    sandbox.run(&["reader.path=inbox/orders.csv"]).ok();

    let plain = crate::small_job();
    plain.run(&["reader.min-age=1m"]).exits(2).says(&["needs reader.each-file"]);
    plain.job().args(&["--reload", "in.csv"]).run().exits(2).says(&["reader.each-file"]);
}

#[test]
fn init_writes_a_feed_that_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("inbox/orders-2026-03-02.csv", day(1..=20, 0));
    let script = "dirtygate init 'inbox/*.csv' -D reader.each-file=true >job.toml";
    sandbox.shell(script).run().ok();
    assert_eq!(sandbox.run(&[]).ok().counts(20, 0).summary().job_name, "orders");
    assert_eq!(sandbox.read("out/clean/orders-2026-03-02.csv"), day(1..=20, 0));
}
