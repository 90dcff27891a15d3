//! How many entries a collector gets in one call.

use std::time::Duration;

const SHRINKING: usize = 4;
/// A batch is at most this many times the one before: at first, and once a large one has failed.
const BOLD_GROWTH: f64 = 100.0;
const WARY_GROWTH: f64 = 1.25;

#[derive(Clone, Copy)]
pub struct BatchSize {
    pub entries: usize,
    /// A call's timeout, if the size follows the collector's pace.
    timeout: Option<Duration>,
    fastest_growth: f64,
}

impl BatchSize {
    pub const USUAL: usize = 1000;
    /// No batch grows beyond this, which `plugin check` tries.
    pub const LARGEST: usize = 100_000;

    pub fn fixed(entries: usize) -> Self {
        Self { entries, timeout: None, fastest_growth: BOLD_GROWTH }
    }

    /// For a collector that is slow to start a call: as many as it can be expected to store in half its timeout.
    pub fn growing(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..Self::fixed(Self::USUAL) }
    }

    pub fn grows(self) -> bool {
        self.timeout.is_some()
    }

    pub fn note_stored(&mut self, count: usize, took: Duration) {
        if let Some(timeout) = self.timeout {
            let growth = (timeout / 2).div_duration_f64(took).min(self.fastest_growth);
            self.entries = self.entries.max((count as f64 * growth) as usize).min(Self::LARGEST);
        }
    }

    /// A collector may fail for a batch's size without saying so.
    pub fn note_failed(&mut self, count: usize, took: Duration) {
        let Some(timeout) = self.timeout else { return };
        let smallest = if took >= timeout { 1 } else { Self::USUAL };
        if count > smallest {
            self.entries = count.div_ceil(SHRINKING).max(smallest);
            self.fastest_growth = WARY_GROWTH;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);
    const QUICK: Duration = Duration::from_millis(50);

    #[test]
    fn it_grows_only_as_far_as_half_the_timeout() {
        let mut size = BatchSize::growing(TIMEOUT);
        size.note_stored(1000, Duration::from_secs(3));
        assert_eq!(size.entries, 5000);
        size.note_stored(5000, QUICK);
        assert_eq!(size.entries, BatchSize::LARGEST);
        size.note_stored(3, Duration::from_secs(20));
        assert_eq!(size.entries, BatchSize::LARGEST);
    }

    #[test]
    fn a_failure_takes_growth_back_and_it_returns_slowly() {
        let mut size = BatchSize::growing(TIMEOUT);
        size.note_stored(1000, QUICK);
        size.note_failed(8000, QUICK);
        assert_eq!(size.entries, 2000);
        size.note_failed(2000, QUICK);
        size.note_failed(1000, QUICK);
        assert_eq!(size.entries, 1000);
        size.note_stored(1000, QUICK);
        assert_eq!(size.entries, 1250);
    }

    #[test]
    fn only_a_timeout_shrinks_it_below_the_usual_and_never_to_nothing() {
        let mut size = BatchSize::growing(TIMEOUT);
        size.note_failed(1000, TIMEOUT);
        assert_eq!(size.entries, 250);
        size.note_failed(2, TIMEOUT);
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
