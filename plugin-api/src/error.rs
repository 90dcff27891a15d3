//! The error that a collector returns, which tells the host what to do next.

use std::fmt;
use std::time::Duration;

use crate::abi;

/// The result of a collector's call.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a call failed. `?` turns any other error into [`Error::retry`], which loses nothing.
#[derive(Debug)]
pub struct Error {
    pub(crate) status: i32,
    pub(crate) message: String,
    pub(crate) wait: Option<Duration>,
}

impl Error {
    /// The destination is unavailable. The host keeps the entries, and opens a new instance later.
    pub fn retry(why: impl fmt::Display) -> Self {
        Self { status: abi::DG_RETRY, message: why.to_string(), wait: None }
    }

    /// Like [`retry`](Self::retry), for a destination that has said how long to `wait` before the next `write`.
    /// A host that is older than this feature keeps to its own pauses.
    pub fn retry_after(wait: Duration, why: impl fmt::Display) -> Self {
        Self { wait: Some(wait), ..Self::retry(why) }
    }

    /// Trying again will not help: wrong settings in `open`, the whole batch refused in `write`.
    pub fn refused(why: impl fmt::Display) -> Self {
        Self { status: abi::DG_REFUSED, ..Self::retry(why) }
    }

    /// Whether the host will try again.
    pub fn is_retry(&self) -> bool {
        self.status == abi::DG_RETRY
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::retry(error)
    }
}
