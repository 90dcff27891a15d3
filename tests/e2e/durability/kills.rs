//! `kill -9` at random moments, 200 times in all. The conformance suite kills each connector's jobs the same way.

use std::io::Write;
use std::time::Instant;
use std::{fs, thread};

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Entry, MysqlServer, Run, Sandbox, read_entries};
use fastrand::Rng;

use super::{Load, OFTEN, STATE, TABLE, run_until_step, scaled, seed};
use crate::real_files::gunzip;
use crate::record_numbers;

/// Kills and resumes the job until it finishes, and again until 40 kills have landed. `finished` checks
/// each outcome and clears it away; the first is an undisturbed run's.
pub fn kill_often(sandbox: &Sandbox, settings: &[&str], mut finished: impl FnMut(Run)) {
    let job = || sandbox.job().args(&["--resume"]).set(&[OFTEN, "dirty-data.batch-size=100"]).set(settings);
    let (mut rng, start, mut kills) = (Rng::with_seed(seed()), Instant::now(), 0);
    let mut run = job().run();
    let length = start.elapsed();
    loop {
        if run.killed {
            assert_eq!(run.code, 137, "{run}");
            kills += 1;
        } else {
            finished(run);
            fs::remove_dir_all(sandbox.path(STATE)).unwrap();
            if kills >= scaled(40) {
                return;
            }
        }
        // The clock reaches any moment. Counting calls reaches the short ones between two steps on disk.
        run = if rng.u8(..3) == 0 {
            let running = job().spawn();
            thread::sleep(length.mul_f64(rng.f64()));
            running.kill()
        } else {
            run_until_step(sandbox, job(), rng.u32(1..40))
        };
    }
}

/// Every outcome must be the undisturbed run's, in `clean` and in the files of the `csv` collector.
fn kill_file_job(sandbox: &Sandbox, settings: &[&str], clean: &str) {
    let mut undisturbed = None;
    kill_often(sandbox, settings, |run| {
        let run = run.ok();
        let rotated = (1..).map(|number| format!("dirty.{number}.csv"));
        let files: Vec<_> =
            rotated.take_while(|name| sandbox.exists(name)).chain(["dirty.csv".into()]).collect();
        let entries: Vec<_> = files.iter().flat_map(|name| read_entries(&sandbox.path(name))).collect();
        let summary = run.summary();
        assert!(entries.iter().all(|entry| entry.job_id == summary.job_id), "{run}");
        assert_eq!(summary.collected, entries.len() as u64, "{run}");
        let entries: Vec<_> = entries.iter().map(Entry::without_run).collect();
        let text = if clean.ends_with(".gz") { gunzip(&sandbox.bytes(clean)) } else { sandbox.bytes(clean) };
        let outcome = (summary.read, summary.written, summary.ignored_lines, text, entries);
        assert!(*undisturbed.get_or_insert_with(|| outcome.clone()) == outcome, "the outcome differs\n{run}");
        for name in files.iter().map(String::as_str).chain([clean]) {
            fs::remove_file(sandbox.path(name)).unwrap();
        }
    });
}

#[test]
fn a_killed_job_resumes_from_a_workbook_to_the_same_packed_output() {
    let (sandbox, orders) = (Sandbox::new(), Orders { seed: seed(), ..Orders::csv(10_000, 0.05) });
    orders.set_up(&sandbox);
    sandbox.write("orders.xlsx", orders.workbook());
    let settings = ["reader.path=orders.xlsx", "reader.ignore-lines=rush", "writer.path=clean.csv.gz"];
    kill_file_job(&sandbox, &settings, "clean.csv.gz");
}

#[test]
fn a_killed_json_lines_job_resumes_to_the_same_output_in_rotated_files() {
    let sandbox = Sandbox::new();
    Orders { seed: seed(), ..Orders::json_lines(10_000, 0.05) }.set_up(&sandbox);
    kill_file_job(&sandbox, &["dirty-data.csv.max-bytes=60000"], "clean.jsonl");
}

#[test]
fn a_killed_job_over_a_glob_of_plain_and_packed_files_resumes_to_the_same_output() {
    let sandbox = Load::new(6000, 0.03).sandbox;
    let input = sandbox.bytes("orders.csv");
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&input).unwrap();
    sandbox.write("in/a.csv", &input);
    sandbox.write("in/b.csv.gz", packed.finish().unwrap());
    sandbox.write("in/c.csv", "");
    sandbox.write("in/d.csv.zst", zstd::encode_all(input.as_slice(), 1).unwrap());
    kill_file_job(&sandbox, &["reader.type=csv", "reader.path=in/*"], "clean.csv");
}

#[test]
fn a_killed_job_leaves_each_entry_once_in_the_full_table_and_in_the_file() {
    let (server, load) = (MysqlServer::start(), Load::new(20_000, 0.03));
    let [url, username, password] = &server.settings("dirty-data.jdbc");
    kill_often(&load.sandbox, &["dirty-data.output-type=mysql,csv", url, username, password], |run| {
        load.assert_whole(run);
        assert!(record_numbers(&server.entries(TABLE)) == load.spoiled, "entries are lost or doubled");
        server.execute(&format!("DELETE FROM {TABLE}"));
        fs::remove_file(load.sandbox.path("dirty.csv")).unwrap();
    });
}

#[test]
fn kills_while_the_spool_fills_and_empties_lose_nothing() {
    let (mut rng, mut kills) = (Rng::with_seed(seed()), 0);
    while kills < scaled(40) {
        let load = Load::new(20_000, 0.03);
        load.take_collector_down();
        for attempt in 0.. {
            if attempt == 5 {
                load.bring_collector_back();
            }
            let job = load.resume().set(&[OFTEN, "dirty-data.batch-size=100", "dirty-data.retry-for=200ms"]);
            let run = run_until_step(&load.sandbox, job, rng.u32(1..40));
            kills += u64::from(run.killed);
            if !run.killed && attempt >= 5 {
                load.assert_whole(run);
                break;
            }
        }
        let left = fs::read_dir(load.sandbox.path(STATE).join("spool")).map_or(0, Iterator::count);
        assert_eq!(left, 0, "a half-written segment stays for ever");
    }
}
