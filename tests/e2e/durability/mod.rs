//! Nothing is lost and nothing is doubled, whatever fails. `DIRTYGATE_TEST_SEED` picks the records and the
//! moments, and `DIRTYGATE_TEST_LONG=1` makes ten times the kills.

mod changed_files;
mod disks;
mod fixtures;
pub mod kills;
mod resuming;
mod servers;
mod signals;
mod spool;

use std::path::PathBuf;
use std::{env, fs};

use dirtygate_seeded::seed;
use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Invocation, MysqlServer, Run, Sandbox, root};

use crate::record_numbers;

const TABLE: &str = "chunjun_dirty_data";
pub const STATE: &str = ".dirtygate/orders";
const OFTEN: &str = "checkpoint-interval=1ms";
const IMPATIENT: &str = "dirty-data.retry-for=50ms";

/// `count`, or ten times that in the longer mode.
fn scaled(count: u64) -> u64 {
    if env::var("DIRTYGATE_TEST_LONG").is_ok_and(|long| long == "1") { count * 10 } else { count }
}

/// A job of orders, with what an undisturbed run of it gives.
struct Load {
    sandbox: Sandbox,
    spoiled: Vec<u64>,
    clean: Vec<u8>,
    rows: u64,
}

impl Load {
    fn new(rows: u64, dirty_share: f64) -> Self {
        let (sandbox, orders) = (Sandbox::new(), Orders { seed: seed(), ..Orders::csv(rows, dirty_share) });
        Self { spoiled: orders.set_up(&sandbox), clean: orders.clean(), sandbox, rows }
    }

    fn resume(&self) -> Invocation<'_> {
        self.sandbox.job().args(&["--resume"])
    }

    fn drain(&self) -> Invocation<'_> {
        self.sandbox.dirtygate(&["drain", "job.toml"])
    }

    /// Puts a file where the `csv` collector needs a folder.
    fn take_collector_down(&self) {
        self.sandbox.write("job.toml", self.sandbox.read("job.toml") + "csv.path = 'store/dirty.csv'\n");
        self.sandbox.write("store", "");
    }

    /// In one step, so that the collector can't make the folder itself.
    fn bring_collector_back(&self) {
        std::os::unix::fs::symlink(".", self.sandbox.path("link")).unwrap();
        fs::rename(self.sandbox.path("link"), self.sandbox.path("store")).unwrap();
    }

    fn segments(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.sandbox.path(STATE).join("spool")).into_iter().flatten();
        let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "seg"));
        paths.sort();
        paths
    }

    #[track_caller]
    fn assert_counts(&self, run: Run) {
        let dirty = self.spoiled.len() as u64;
        let run = run.ok().counts(self.rows - dirty, dirty);
        assert_eq!(run.summary().collected, dirty, "{run}");
    }

    /// Asserts that `run` ended as an undisturbed one does.
    #[track_caller]
    fn assert_whole(&self, run: Run) {
        self.assert_counts(run);
        assert!(self.sandbox.bytes("clean.csv") == self.clean, "the clean output differs");
        assert!(record_numbers(&self.sandbox.entries()) == self.spoiled, "entries are lost or doubled");
        assert!(self.segments().is_empty() && !self.sandbox.exists("clean.csv.part"));
    }

    /// Makes a table for the clean orders, with no key to hide a double, and returns the writer's settings.
    fn write_to_table(&self, server: &MysqlServer) -> [String; 3] {
        server.execute(
            "CREATE TABLE orders (order_id BIGINT, customer TEXT, email TEXT, quantity INT, \
             amount DECIMAL(10,2), ordered_at DATETIME, paid BOOLEAN, note TEXT)",
        );
        let job = self.sandbox.read("job.toml");
        self.sandbox.write("job.toml", job.replace("path = 'clean.csv'", "type = 'mysql'\ntable = 'orders'"));
        server.settings("writer")
    }

    #[track_caller]
    fn assert_loaded(&self, server: &MysqlServer) {
        let loaded: Vec<u64> = server.query("SELECT order_id FROM orders ORDER BY 1");
        let clean = (1..=self.rows).filter(|number| self.spoiled.binary_search(number).is_err());
        assert!(clean.eq(loaded), "rows are lost or doubled");
    }
}

/// Gives `job` the disk of `disk.c`, with these of its variables set.
pub fn on_disk<'a>(sandbox: &Sandbox, job: Invocation<'a>, faults: &[(&str, &str)]) -> Invocation<'a> {
    let library = sandbox.home().join("disk.so");
    if !library.exists() {
        sandbox.compile(root().join("tests/e2e/durability/disk.c"), library.to_str().unwrap(), &[]);
    }
    faults.iter().fold(job.env("LD_PRELOAD", library), |job, (name, value)| job.env(name, value))
}

/// Runs `job`, which is killed at this step on disk if it comes that far.
pub fn run_until_step(sandbox: &Sandbox, job: Invocation, step: u32) -> Run {
    on_disk(sandbox, job, &[("DISK_KILL_AT", &step.to_string())]).run()
}
