//! A month of a supplier's feed into a table with no key, with kills at random moments.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use dirtygate_seeded::seed;
use dirtygate_tests::{Run, Sandbox};
use fastrand::Rng;

use super::crashes::killed_at;
use super::{day, into_table};
use crate::fixing::{edit, history, reported};
use crate::tables::{KEYLESS, ids, server};

const BAD: u64 = 6;
const COPIED: u64 = 11;
const NEW_HEADER: u64 = 17;
const SLOW_UPLOAD: u64 = 23;
/// Enough for two batches.
const ROWS: u64 = 5000;

fn rows(date: u64) -> RangeInclusive<u64> {
    (date - 1) * ROWS + 1..=date * ROWS
}

struct Month {
    sandbox: Sandbox,
    rng: Rng,
    /// Of an undisturbed day.
    length: Duration,
    kills: u32,
}

impl Month {
    /// Puts a file in the folder, as one whose upload ended long ago.
    fn deliver(&self, name: &str, content: &str) {
        let path = format!("inbox/{name}.csv");
        self.sandbox.write(&path, content);
        self.sandbox.set_time(&path, 1_700_000_000);
    }

    /// Runs the job until it ends by itself, and returns all that it has logged.
    fn run_with_kills(&mut self) -> String {
        let mut log = String::new();
        for _ in 0..self.rng.u8(1..=3) {
            let run = self.run_and_kill();
            self.kills += u32::from(run.killed);
            log += &run.stderr;
        }
        let run = self.sandbox.run(&[]);
        assert!(matches!(run.code, 0 | 3), "{run}");
        log + &run.stderr
    }

    /// The clock reaches any moment. Counting calls reaches the short ones between two steps on disk.
    fn run_and_kill(&mut self) -> Run {
        if self.rng.bool() {
            return killed_at(&self.sandbox, self.rng.u32(1..30));
        }
        let running = self.sandbox.job().spawn();
        std::thread::sleep(self.length.mul_f64(self.rng.f64()));
        running.kill()
    }
}

#[test]
fn a_month_ends_with_each_good_row_once_and_a_history_that_agrees() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    edit(&sandbox, "job.toml", "each-file = true", "each-file = true\nmin-age = '1h'");
    let mut month = Month { sandbox, rng: Rng::with_seed(seed()), length: Duration::ZERO, kills: 0 };
    month.deliver("01", &day(rows(1), 1));
    let start = Instant::now();
    month.sandbox.run(&[]).ok();
    month.length = start.elapsed();

    for date in 2..=30 {
        let name = format!("{date:02}");
        let good = day(rows(date), 1);
        let expected = match date {
            BAD => {
                month.deliver(&name, &day(rows(date), 40));
                "06.csv is rejected: the count of dirty records"
            }
            NEW_HEADER => {
                month.deliver(&name, &good.replacen("id,", "order_no,", 1));
                "17.csv is rejected"
            }
            SLOW_UPLOAD => {
                month.sandbox.write(format!("inbox/{name}.csv"), &good[..good.len() / 2]);
                "23.csv is left for next time"
            }
            COPIED => {
                month.deliver(&name, &good);
                month.deliver("03 (resent)", &day(rows(3), 1));
                "03 (resent).csv is passed over: it is a copy of inbox/03.csv"
            }
            _ => {
                month.deliver(&name, &good);
                ""
            }
        };
        // Each of those is put right two days later.
        if let late @ (BAD | NEW_HEADER | SLOW_UPLOAD) = date - 2 {
            month.deliver(&format!("{late:02}"), &day(rows(late), 1));
        }
        let log = month.run_with_kills();
        assert!(log.contains(expected), "day {date}: expected {expected:?} in:\n{log}");
        let waiting =
            [BAD, NEW_HEADER, SLOW_UPLOAD].iter().filter(|&&late| (late..late + 2).contains(&date)).count();
        assert_eq!(server.count("dst"), (date - waiting as u64) * ROWS, "day {date}:\n{log}");
    }

    assert!(month.kills >= 15, "only {} kills have landed", month.kills);
    assert!(ids(&server).into_iter().eq(1..=30 * ROWS), "rows are lost or doubled");
    let runs = history(&month.sandbox);
    let mut loaded = Vec::new();
    for run in &runs {
        if run["status"] == "finished" {
            assert!(run["written"] == ROWS && run["dirty"] == 1 && run["read"] == ROWS + 1, "{run}");
            loaded.push(run["sources"][0].as_str().unwrap().to_owned());
        } else {
            assert!(run["written"].as_u64().unwrap_or(0) == 0 && run["superseded"] == true, "{run}");
        }
    }
    loaded.sort();
    assert_eq!(loaded, Vec::from_iter((1..=30).map(|date| format!("inbox/{date:02}.csv"))));
    for name in ["inbox/06.csv", "inbox/17.csv"] {
        assert!(runs.iter().any(|run| run["status"] == "rejected" && run["sources"][0] == name));
    }
    assert_eq!(reported(&month.sandbox, ["dirty", "rolled_back", "missing"]), [30, 0, 0]);
    assert_eq!(server.count("dirtygate_checkpoint"), 0);
}
