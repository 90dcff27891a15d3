//! What an error handler sees, and what it may decide.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Any error that a callback returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How long errors are remembered unless that is set, and how many at most.
const DEFAULT_MEMORY: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 100_000;
const MOST_IN_A_ROW: u64 = 5;

/// What to do about a message that could not be decoded, or whose callback failed or panicked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Store it as dirty, and go on. A batch that failed is first tried one by one, so that only what fails
    /// alone is dirty; under a `before` policy nothing is tried twice, and all of the batch is dirty.
    Collect,
    /// Call the callback again, after the pause between batches.
    Retry,
    /// Close the consumer. The message is not committed, so the next one to start gets it again.
    Close,
}

/// An error, with those that came before it.
#[non_exhaustive]
pub struct Failure<'a> {
    /// What went wrong.
    pub error: &'a BoxError,
    /// The errors since the last success, this one included.
    pub in_a_row: u64,
    times: &'a VecDeque<Instant>,
}

impl Failure<'_> {
    /// The errors within the last `window`, this one included. It looks no further back than
    /// [`error_memory`](super::Consumer::error_memory), and counts at most 100,000.
    pub fn count_within(&self, window: Duration) -> usize {
        self.times.iter().rev().take_while(|time| time.elapsed() <= window).count().max(1)
    }

    /// What happens with no handler: collect, but close at the fifth error in a row.
    pub fn default_decision(&self) -> Decision {
        if self.in_a_row >= MOST_IN_A_ROW { Decision::Close } else { Decision::Collect }
    }
}

/// The error's message, and those of its causes that it doesn't repeat.
pub(super) fn with_causes(error: &BoxError) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.ends_with(&cause) {
            text.push_str(": ");
            text.push_str(&cause);
        }
    }
    text
}

pub(super) struct History {
    pub handler: Box<dyn FnMut(&Failure) -> Decision + Send>,
    pub in_a_row: u64,
    pub memory: Duration,
    times: VecDeque<Instant>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            handler: Box::new(|failure| failure.default_decision()),
            in_a_row: 0,
            memory: DEFAULT_MEMORY,
            times: VecDeque::new(),
        }
    }
}

impl History {
    pub fn decide(&mut self, error: &BoxError) -> Decision {
        while self.times.len() >= MAX_REMEMBERED
            || self.times.front().is_some_and(|time| time.elapsed() > self.memory)
        {
            self.times.pop_front();
        }
        self.times.push_back(Instant::now());
        self.in_a_row += 1;
        (self.handler)(&Failure { error, in_a_row: self.in_a_row, times: &self.times })
    }
}
