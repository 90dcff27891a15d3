//! Collectors that are down or refuse entries, and what `drain` makes of the spool.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dirtygate_tests::{Invocation, read_entries};

use super::{IMPATIENT, Load, STATE};
use crate::{FAULTY, ISOLATED, faulty_job, record_numbers};

/// A job that has read all of its input, and has left every entry in the spool.
fn left_pending() -> Load {
    let load = Load::new(2000, 0.1);
    load.take_collector_down();
    let run = load.sandbox.run(&[IMPATIENT]).exits(1).says(&["pending", "drain"]);
    assert_eq!((run.summary().pending, run.summary().collected), (load.spoiled.len() as u64, 0), "{run}");
    assert!(!load.sandbox.exists("clean.csv"));
    load
}

#[test]
fn the_job_goes_on_through_an_outage_and_only_the_collector_that_was_down_catches_up() {
    let load = Load::new(20_000, 0.1);
    load.take_collector_down();
    let mut job = load.resume().set(&["dirty-data.output-type=csv,log"]).spawn();
    let written = || load.sandbox.path("clean.csv.part").metadata().map_or(0, |part| part.len());
    job.until("all is written", |_| written() == load.clean.len() as u64 && !load.segments().is_empty());
    for path in [load.sandbox.path(STATE), load.sandbox.path(STATE).join("spool"), load.segments().remove(0)]
    {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    load.bring_collector_back();
    let run = job.finish();
    assert_eq!(run.logged().len(), load.spoiled.len());
    load.assert_whole(run);
}

#[test]
fn the_reader_waits_while_the_spool_is_full() {
    let load = Load::new(60_000, 0.2);
    load.take_collector_down();
    let small = ["dirty-data.spool-max-bytes=200000", "dirty-data.batch-size=1000"];
    let mut job = load.resume().set(&small).spawn();
    job.until("the outage is seen", |job| job.stderr().contains("retrying"));
    // Time in which a job that does not wait would overrun the spool.
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(load.segments().iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() <= 200_000);
    assert!(load.sandbox.bytes("clean.csv.part").len() < load.clean.len());
    load.bring_collector_back();
    load.assert_whole(job.finish());
}

#[test]
fn drain_delivers_pending_entries_once_the_collector_is_back() {
    let load = left_pending();
    load.drain().set(&[IMPATIENT]).run().exits(5);
    load.bring_collector_back();
    assert_eq!(load.drain().run().ok().summary().collected, load.spoiled.len() as u64);
    assert_eq!(load.drain().run().ok().summary().collected, 0);
    load.assert_whole(load.resume().run());
}

#[test]
fn pending_entries_can_go_to_another_collector() {
    let load = left_pending();
    assert_eq!(
        load.drain().set(&["dirty-data.output-type=log"]).run().ok().logged().len(),
        load.spoiled.len()
    );
    assert!(load.segments().is_empty());
}

#[test]
fn the_next_run_delivers_pending_entries_outside_its_limits_and_never_exits_0_without() {
    let load = left_pending();
    load.sandbox.write("orders.csv", &load.clean);
    load.sandbox.run(&[IMPATIENT]).exits(1).says(&["pending"]);
    load.bring_collector_back();
    assert_eq!(load.sandbox.run(&["dirty-data.max-rows=1"]).ok().summary().dirty, 0);
    assert_eq!(record_numbers(&load.sandbox.entries()), load.spoiled);
}

/// Damages the spool, drains it, and returns how many entries that cost.
fn lost_by(damage: impl Fn(&mut Vec<u8>)) -> usize {
    let load = left_pending();
    let segment = load.segments().remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    damage(&mut bytes);
    fs::write(&segment, &bytes).unwrap();
    load.bring_collector_back();
    load.drain().run().exits(1).says(&["is corrupt", segment.file_name().unwrap().to_str().unwrap()]);
    assert_eq!(fs::read(segment.with_extension("damaged")).unwrap(), bytes);
    load.drain().run().ok();
    let stored = record_numbers(&load.sandbox.entries());
    assert!(stored.is_sorted_by(|a, b| a < b) && stored.iter().all(|number| load.spoiled.contains(number)));
    load.spoiled.len() - stored.len()
}

#[test]
fn a_torn_segment_is_reported_and_the_rest_delivered() {
    assert_eq!(lost_by(|bytes| bytes.truncate(bytes.len() - 9)), 1);
}

#[test]
fn a_flipped_bit_in_a_segment_costs_one_entry() {
    assert_eq!(
        lost_by(|bytes| {
            let at = fastrand::Rng::with_seed(super::seed()).usize(200..bytes.len());
            bytes[at] ^= 4;
        }),
        1
    );
}

#[test]
fn a_corrupt_segment_header_costs_no_entry() {
    assert_eq!(lost_by(|bytes| bytes[20] ^= 4), 0);
}

#[test]
fn a_resumed_job_never_passes_a_lost_entry_off_as_kept() {
    for finder in [Load::resume, Load::drain] {
        let load = left_pending();
        let segment = load.segments().remove(0);
        let bytes = fs::read(&segment).unwrap();
        fs::write(&segment, &bytes[..bytes.len() - 9]).unwrap();
        load.bring_collector_back();
        finder(&load).run().exits(1).says(&["is corrupt"]);
        assert_eq!(load.resume().run().ok().says(&["unrecoverable"]).summary().unrecoverable, 1);
    }
}

#[test]
fn entries_lost_in_the_spool_are_added_to_those_that_were_not_kept_whole() {
    let load = Load::new(2000, 0.1);
    let masked = |job: Invocation| job.set(&["columns.order_id.mask=all", IMPATIENT]).run();
    let kept_masked = masked(load.resume().set(&["dirty-data.max-rows=50"])).summary().unrecoverable;
    assert_eq!(kept_masked, 50);
    load.take_collector_down();
    masked(load.resume().set(&["dirty-data.max-rows=51"]));
    let segment = load.segments().remove(0);
    let bytes = fs::read(&segment).unwrap();
    fs::write(&segment, &bytes[..bytes.len() - 9]).unwrap();
    load.bring_collector_back();
    masked(load.drain()).exits(1).says(&["is corrupt"]);
    assert_eq!(masked(load.resume()).ok().summary().unrecoverable, load.spoiled.len() as u64);
}

#[test]
fn refused_entries_are_parked_for_drain_alone() {
    let sandbox = faulty_job("id,amount\n1,a\n2,🙂\n3,c\n4,4.00\n");
    let drain = || sandbox.dirtygate(&["drain", "job.toml"]).set(&[ISOLATED]).run();
    sandbox.compile_fault("poison", FAULTY, &[]);
    let run = sandbox.run(&[ISOLATED, "dirty-data.max-collect-failed-rows=2"]).ok();
    assert_eq!(run.says(&["parked in", ".dirtygate/job/parked"]).summary().collect_failed, 1);
    drain().exits(5);

    sandbox.compile_fault("none", FAULTY, &[]);
    sandbox.write("in.csv", "id,amount\n5,5.00\n");
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("faulty.txt"), "1,a\n3,c\n");
    assert_eq!(drain().ok().summary().collected, 1);
    drain().ok();
    assert_eq!(sandbox.read("faulty.txt"), "1,a\n3,c\n2,🙂\n");
}

#[test]
fn a_refusal_stops_the_job_until_it_is_drained() {
    let sandbox = faulty_job("id,amount\n1,🙂\n2,2.00\n");
    let resume = || sandbox.job().args(&["--resume"]).set(&[ISOLATED]).run();
    sandbox.compile_fault("poison", FAULTY, &[]);
    resume().stopped_by("max-collect-failed-rows");
    resume().stopped_by("max-collect-failed-rows");
    sandbox.compile_fault("none", FAULTY, &[]);
    sandbox.dirtygate(&["drain", "job.toml"]).run().ok();
    assert_eq!(resume().ok().counts(1, 1).summary().collected, 1);
    assert_eq!(sandbox.read("faulty.txt"), "1,🙂\n");
}

#[test]
fn two_jobs_on_one_csv_path_never_mix_their_lines() {
    let (loads, shared) = ([(); 2].map(|()| Load::new(20_000, 0.5)), tempfile::tempdir().unwrap());
    let path = shared.path().join("dirty.csv");
    let settings = [format!("dirty-data.csv.path={}", path.display()), "dirty-data.batch-size=50".into()];
    let runs = loads.each_ref().map(|load| load.resume().set(&settings).spawn()).map(|job| job.finish().ok());
    for (load, run) in loads.iter().zip(runs) {
        let mut entries = read_entries(&path);
        assert_eq!(entries.len(), 2 * load.spoiled.len());
        entries.retain(|entry| entry.job_id == run.summary().job_id);
        assert!(record_numbers(&entries) == load.spoiled);
    }
}
