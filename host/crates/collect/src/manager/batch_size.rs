//! How many entries a collector gets in one call.

use std::time::Duration;

/// A batch is at most this many times the one before.
const FASTEST_GROWTH: f64 = 100.0;
const SHRINKING: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct BatchSize {
    pub entries: usize,
    /// A call's timeout, if the size follows the collector's pace.
    timeout: Option<Duration>,
}

impl BatchSize {
    pub fn fixed(entries: usize) -> Self {
        Self { entries, timeout: None }
    }

    /// For a collector that is slow to start a call: as many as it can be expected to store in half its timeout.
    pub fn growing(first: usize, timeout: Duration) -> Self {
        Self { entries: first, timeout: Some(timeout) }
    }

    pub fn grows(self) -> bool {
        self.timeout.is_some()
    }

    pub fn note_stored(&mut self, count: usize, took: Duration) {
        if let Some(timeout) = self.timeout {
            let growth = (timeout / 2).div_duration_f64(took).min(FASTEST_GROWTH);
            self.entries = self.entries.max((count as f64 * growth) as usize);
        }
    }

    pub fn note_failed(&mut self, count: usize, took: Duration) {
        if self.timeout.is_some_and(|timeout| took >= timeout) {
            self.entries = count.div_ceil(SHRINKING);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    #[test]
    fn it_grows_only_as_far_as_half_the_timeout() {
        let mut size = BatchSize::growing(1000, TIMEOUT);
        size.note_stored(1000, Duration::from_secs(3));
        assert_eq!(size.entries, 5000);
        size.note_stored(5000, Duration::from_millis(50));
        assert_eq!(size.entries, 500_000);
        size.note_stored(3, Duration::from_secs(20));
        assert_eq!(size.entries, 500_000);
    }

    #[test]
    fn only_a_timeout_shrinks_it_and_never_to_nothing() {
        let mut size = BatchSize::growing(1000, TIMEOUT);
        size.note_failed(1000, Duration::from_secs(1));
        assert_eq!(size.entries, 1000);
        size.note_failed(1000, TIMEOUT);
        assert_eq!(size.entries, 250);
        size.note_failed(1, TIMEOUT);
        assert_eq!(size.entries, 1);
    }

    #[test]
    fn a_size_that_the_job_has_set_stays() {
        let mut size = BatchSize::fixed(10);
        size.note_stored(10, Duration::ZERO);
        size.note_failed(10, TIMEOUT);
        assert_eq!(size.entries, 10);
    }
}
