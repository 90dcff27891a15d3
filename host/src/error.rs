//! The one error type, sorted by what the caller should do.

use std::fmt::{self, Display};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// What went wrong, and so whether trying again may help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Input, output or a server failed. Trying again may help.
    Failed,
    /// A setting is wrong, or a collector can't be loaded.
    Config,
    /// A dirty-data limit was reached.
    Limit,
    /// `max-collect-failed-rows` was reached.
    CollectFailed,
    /// Whoever reads the output has closed it.
    OutputClosed,
}

/// An error that says what happened, where, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    stopped_by: Option<&'static str>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: crate::secret::hide(&message.to_string()).into_owned(), stopped_by: None }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn config(message: impl Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn stopped(kind: ErrorKind, setting: &'static str, message: impl Display) -> Self {
        Self { stopped_by: Some(setting), ..Self::new(kind, message) }
    }

    pub(crate) fn with_hint(self, hint: &str) -> Self {
        Self { message: format!("{}; {hint}", self.message), ..self }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The setting that stopped the job, such as `max-rows`.
    pub fn stopped_by(&self) -> Option<&str> {
        self.stopped_by
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Says where a foreign error happened.
pub(crate) trait Context<T> {
    fn or_failed(self, place: impl Display) -> Result<T>;
    fn or_config(self, place: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn or_failed(self, place: impl Display) -> Result<T> {
        self.map_err(|error| Error::failed(format_args!("{place}: {error}")))
    }

    fn or_config(self, place: impl Display) -> Result<T> {
        self.map_err(|error| Error::config(format_args!("{place}: {error}")))
    }
}
