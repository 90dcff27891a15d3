//! Disks that fill up, are slow, or lose power.

use std::collections::BTreeSet;
use std::fs;

use super::{IMPATIENT, Load, OFTEN, on_disk, scaled};

const NO_SPACE: &str = "No space left";

#[test]
fn a_full_disk_under_the_writer_keeps_the_last_output_and_is_resumed() {
    for room in ["0", "700000"] {
        let load = Load::new(20_000, 0.03);
        load.sandbox.write("clean.csv", "yesterday");
        let full = [("DISK_FULL", "clean.csv"), ("DISK_ROOM", room)];
        on_disk(&load.sandbox, load.resume(), &full).run().exits(1).says(&["clean.csv.part", NO_SPACE]);
        assert_eq!(load.sandbox.read("clean.csv"), "yesterday");
        load.assert_whole(load.resume().run());
    }
}

#[test]
fn a_file_size_limit_is_named_and_is_resumed_like_a_full_disk() {
    let load = Load::new(80_000, 0.03);
    // The limit covers the host's copy of the collector too, so it must be larger than that.
    let run = load.sandbox.shell("ulimit -f 5000; exec dirtygate run job.toml").run();
    run.exits(1).says(&["too large", "(ulimit -f) is 5120000 bytes"]);
    load.assert_whole(load.resume().run());
}

#[test]
fn a_full_disk_under_the_collector_is_an_outage() {
    let load = Load::new(20_000, 0.2);
    let full = [("DISK_FULL", "dirty.csv"), ("DISK_ROOM", "700000")];
    let mut job = on_disk(&load.sandbox, load.resume(), &full).spawn();
    job.until("entries are spooled", |_| !load.segments().is_empty());
    load.sandbox.write("freed", "");
    load.assert_whole(job.finish().says(&[NO_SPACE]));
}

#[test]
fn a_full_disk_under_the_spool_fails_the_job_and_resuming_makes_the_entries_again() {
    for room in ["0", "700000"] {
        let load = Load::new(20_000, 0.2);
        load.take_collector_down();
        // The spool must fill before the job gives up, also on a busy disk.
        let job = load.resume().set(&["dirty-data.retry-for=2s", OFTEN]);
        on_disk(&load.sandbox, job, &[("DISK_FULL", "spool/"), ("DISK_ROOM", room)])
            .run()
            .exits(1)
            .says(&[NO_SPACE]);
        load.bring_collector_back();
        load.assert_whole(load.resume().run());
    }
}

#[test]
fn one_disk_under_everything_may_fill_at_any_point() {
    let mut rng = fastrand::Rng::with_seed(super::seed());
    for _ in 0..scaled(6) {
        let (load, room) = (Load::new(10_000, 0.2), rng.u32(..1_500_000).to_string());
        let full = [("DISK_FULL", ".csv:.dirtygate"), ("DISK_ROOM", &room)];
        on_disk(&load.sandbox, load.resume().set(&[IMPATIENT, OFTEN]), &full)
            .run()
            .exits(1)
            .says(&[NO_SPACE]);
        load.assert_whole(load.resume().run());
    }
}

#[test]
fn memory_stays_flat_behind_a_slow_collector() {
    let [small, large] = [60_000, scaled(300_000)].map(|rows| {
        let (load, mut peak_kib) = (Load::new(rows, 0.5), 0);
        let job = load.resume().set(&["threads=2"]);
        let mut job = on_disk(&load.sandbox, job, &[("DISK_SLOW", "dirty.csv")]).spawn();
        while job.is_running() {
            let status = fs::read_to_string(format!("/proc/{}/status", job.id())).unwrap();
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
            peak_kib = peak.map_or(peak_kib, |peak| peak.parse::<u64>().unwrap());
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        load.assert_whole(job.finish());
        peak_kib
    });
    println!("peak memory: {small} KiB, and {large} KiB for the longer input");
    assert!(large < small + (16 << 10), "{small} KiB grew to {large} KiB");
}

/// What a power loss would keep: a file's bytes once it is synced, and a name once its folder is.
#[test]
fn data_is_synced_before_the_checkpoint_that_covers_it_and_before_exit_0() {
    for has_outage in [false, true] {
        let load = Load::new(30_000, 0.1);
        let log = load.sandbox.home().join("log");
        let mut job = load.resume().set(&[OFTEN, "writer.path=out/new/clean.csv"]);
        if has_outage {
            load.take_collector_down();
            job = job.set(&[IMPATIENT]);
        } else {
            job = job.set(&["dirty-data.csv.path=bad/new/dirty.csv"]);
        }
        on_disk(&load.sandbox, job, &[("DISK_LOG", log.to_str().unwrap())]).run().exits(has_outage.into());
        let (log, mut unsynced, mut checkpoints) = (fs::read_to_string(log).unwrap(), BTreeSet::new(), 0);
        for (call, path) in log.lines().map(|line| line.split_once(' ').unwrap()) {
            if call == "rename" && path.ends_with("checkpoint.json") {
                assert!(unsynced.is_empty(), "a checkpoint came before {unsynced:?} were synced:\n{log}");
                checkpoints += 1;
            }
            match call {
                "write" => unsynced.insert(path),
                "sync" => unsynced.remove(path),
                _ => unsynced.insert(path.rsplit_once('/').map_or(".", |(folder, _)| folder)),
            };
        }
        assert!(checkpoints >= 2 && unsynced.is_empty(), "{unsynced:?} were never synced:\n{log}");
    }
}
