//! What a job and its two ends share across threads.

use std::sync::atomic::{AtomicBool, AtomicU64};

/// The flags that steer a run from outside.
#[derive(Default)]
pub struct Watch {
    /// Take no more input.
    pub halt: AtomicBool,
    /// The job was asked to stop, so no outage is waited out.
    pub is_interrupted: AtomicBool,
    /// Take no input for now.
    pub is_paused: AtomicBool,
    /// Bytes taken from files, for the progress bar.
    pub bytes_read: AtomicU64,
}
