//! Holds any reader to a rate, and holds it up while the job is paused.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::record::{Batch, Watch};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    pub bytes: Option<u64>,
    pub records: Option<usize>,
}

pub(crate) struct Throttle {
    rate: Rate,
    watch: Arc<Watch>,
    /// When what has passed so far is paid for.
    due: Instant,
}

impl Throttle {
    pub fn new(rate: Rate, watch: &Arc<Watch>) -> Self {
        Self { rate, watch: Arc::clone(watch), due: Instant::now() }
    }

    /// Hands `batch` to `pass`, in pieces of about a tenth of a second if there is a rate, until that says no.
    pub fn pace(&mut self, mut batch: Batch, mut pass: impl FnMut(Batch) -> bool) -> bool {
        let watch = Arc::clone(&self.watch);
        let mut pass = |batch: Batch| {
            // A group's member must go on polling, so it pauses its partitions instead.
            while batch.lease.is_none() && watch.is_paused.load(Relaxed) && !watch.halt.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(20));
            }
            pass(batch)
        };
        let by_bytes = self
            .rate
            .bytes
            .map_or(0.0, |rate| batch.bytes.len() as f64 / batch.records.len() as f64 / rate as f64);
        let each = by_bytes.max(self.rate.records.map_or(0.0, |rate| 1.0 / rate as f64));
        if each == 0.0 {
            return pass(batch);
        }
        while !batch.records.is_empty() {
            let piece = batch.take_first(((0.1 / each) as usize).max(1));
            self.due = self.due.max(Instant::now() - Duration::from_millis(100))
                + Duration::from_secs_f64(each * piece.records.len() as f64);
            while !self.watch.halt.load(Relaxed)
                && let Some(left) = self.due.checked_duration_since(Instant::now())
            {
                std::thread::sleep(left.min(Duration::from_millis(50)));
            }
            if !pass(piece) {
                return false;
            }
        }
        true
    }
}
