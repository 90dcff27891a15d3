//! When offsets are committed.

use dirtygate_kafka::CommitMode;

/// When offsets are committed, which decides what a crash loses or repeats. The default is after each batch,
/// waiting for the broker: at least once.
///
/// ```
/// let at_most_once = dirtygate::sdk::CommitPolicy::before().single();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CommitPolicy {
    pub(super) is_auto: bool,
    pub(super) is_before: bool,
    pub(super) is_single: bool,
    pub(super) is_async: bool,
}

impl CommitPolicy {
    /// Commits what has been handled every `auto.commit.interval.ms` (5000), without waiting.
    pub fn auto() -> Self {
        Self { is_auto: true, is_async: true, ..Self::default() }
    }

    /// Commits messages before they are handled, so a crash loses them.
    pub fn before() -> Self {
        Self { is_before: true, ..Self::default() }
    }

    /// Commits messages after they are handled, so a crash repeats them.
    pub fn after() -> Self {
        Self::default()
    }

    /// Commits a poll's messages together. This is the default.
    pub fn batch(self) -> Self {
        Self { is_single: false, ..self }
    }

    /// Commits each message by itself.
    pub fn single(self) -> Self {
        Self { is_single: true, ..self }
    }

    /// Waits for the broker's answer to each commit. This is the default.
    pub fn sync(self) -> Self {
        Self { is_async: false, ..self }
    }

    /// Goes on without waiting for the answer, so a crash may undo the last commits.
    pub fn asynchronous(self) -> Self {
        Self { is_async: true, ..self }
    }

    pub(super) fn mode(self) -> CommitMode {
        if self.is_async { CommitMode::Async } else { CommitMode::Sync }
    }
}
