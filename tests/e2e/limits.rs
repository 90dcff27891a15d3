//! The limits, and the record at which each stops the job.

use dirtygate_tests::{Run, Sandbox};

use crate::{CLEAN, COLUMNS, record_numbers, records, small_job};

/// Runs the records of `pattern`, which must all be read, and pass.
#[track_caller]
fn passes(limits: &str, pattern: &str) {
    let dirty = pattern.matches('x').count() as u64;
    let sandbox = Sandbox::with_limits(COLUMNS, limits, records(pattern));
    sandbox.run(&[]).ok().counts(pattern.len() as u64 - dirty, dirty);
}

/// Runs the records of `pattern`. `setting` must stop the job at the `|`, with all before it settled.
#[track_caller]
fn stops(setting: &str, limits: &str, pattern: &str) -> Run {
    let sandbox = Sandbox::with_limits(COLUMNS, limits, records(&pattern.replace('|', "")));
    let read = pattern.split_once('|').unwrap().0;
    let numbers = |mark| read.match_indices(mark).map(|(at, _)| at as u64 + 1).collect::<Vec<_>>();
    let (clean, dirty) = (numbers('.'), numbers('x'));
    let run =
        sandbox.run(&[]).stopped_by(setting).says(&[setting]).counts(clean.len() as u64, dirty.len() as u64);
    assert_eq!(record_numbers(&sandbox.entries()), dirty);
    let written: String = clean.iter().map(|id| format!("{id},1.00\n")).collect();
    assert_eq!(sandbox.read("clean.csv.part"), format!("id,amount\n{written}"));
    assert!(!sandbox.exists("clean.csv"));
    run
}

#[test]
fn with_no_limit_set_the_first_dirty_record_stops_the_job() {
    stops("max-rows", "", "..x|.x").says(&["max-percentage"]);
    stops("max-rows", "max-collect-failed-rows = 5", ".x|.");
    passes("", "....");
}

#[test]
fn max_rows_stops_the_job_when_it_is_reached() {
    stops("max-rows", "max-rows = 0", ".x|.x");
    stops("max-rows", "max-rows = 1", ".x|.x");
    stops("max-rows", "max-rows = 3", "x.x..x|.x");
    stops("max-rows", "max-rows = 2", ".x.x|");
    passes("max-rows = 3", "x.x.");
    passes("max-rows = 0", "...");
    passes("max-rows = -1", "xxxxxx");
}

#[test]
fn max_percentage_stops_the_job_when_it_is_exceeded_at_the_end() {
    passes("max-percentage = 20", "xx........");
    stops("max-percentage", "max-percentage = 20", "xxx.......|");
    stops("max-percentage", "max-percentage = 19.9", "xx........|");
    stops("max-percentage", "max-percentage = 0", ".x..|");
    passes("max-percentage = 100", "xxx");
}

#[test]
fn max_percentage_is_checked_from_min_sample_on() {
    let limits = "max-percentage = 25\nmin-sample = 4";
    stops("max-percentage", limits, "xx..|............");
    stops("max-percentage", limits, "...x...xx|.......");
    passes(limits, "x......x....");
    let early = format!("{}{}|{}", "x".repeat(101), ".".repeat(9899), ".".repeat(20_000));
    stops("max-percentage", "max-percentage = 1", &early);
}

#[test]
fn max_consecutive_rows_counts_only_an_unbroken_run() {
    passes("max-consecutive-rows = 3", "xx.xx.xx");
    stops("max-consecutive-rows", "max-consecutive-rows = 3", "xx.xxx|x.");
}

#[test]
fn max_rows_per_window_stops_the_job_when_it_is_reached() {
    let limits = "max-rows-per-window = 3\nwindow = '1h'";
    passes(limits, "x..x.");
    stops("max-rows-per-window", limits, "x..x.x|.");
}

#[test]
fn records_older_than_the_window_no_longer_count() {
    let sandbox = Sandbox::with_limits(COLUMNS, "max-rows-per-window = 2\nwindow = '20ms'", "");
    let settings =
        ["reader.path=-", "reader.type=csv", "dirty-data.output-type=log", "dirty-data.flush-interval=10ms"];
    let mut job = sandbox.job().set(&settings).stdin("id,amount\n").spawn();
    for record in ["1,first", "2,second", "3,third"] {
        job.send(format!("{record}\n"));
        job.until("the record is logged", |job| job.stderr().contains(record));
        // Only a lower bound: a slow machine moves the records further apart.
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    job.finish().ok().counts(0, 3);
}

#[test]
fn all_limits_that_are_set_apply_together() {
    let limits = "max-rows = 4\nmax-consecutive-rows = 3\nmax-percentage = 50";
    stops("max-rows", limits, "x.x.x.x|...");
    stops("max-consecutive-rows", limits, "....xxx|...");
    stops("max-percentage", limits, "xx.x|");
    passes(limits, "xx.x..");
}

#[test]
fn a_stopped_job_leaves_the_last_good_output() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
    assert_eq!(sandbox.read("clean.csv"), CLEAN);
}
