//! Sorts a server's errors. The error number decides: SQLSTATE lumps bad rows together with outages.

use mysql::{DriverError, Error};

/// What an error means for the statement that met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The server refuses a row. Other rows can still be written.
    Row,
    /// The server is unreachable, busy, read-only or full. Later may work.
    Outage,
    /// The account, the database, the table or the statement is wrong.
    Setup,
    /// Anything else. It is never taken for a bad row.
    Unknown,
}

impl Failure {
    /// Sorts `error`.
    pub fn of(error: &Error) -> Self {
        match error {
            Error::MySqlError(error) => match error.code {
                1048 | 1062 | 1263 | 1264 | 1265 | 1292 | 1364 | 1365 | 1366 | 1367 | 1369 | 1406 | 1416
                | 1451 | 1452 | 1526 | 1586 | 1644 | 1690 | 3140 | 3157 | 3819 | 3988 | 4025 => Self::Row,
                1021 | 1040 | 1053 | 1114 | 1205 | 1213 | 1290 | 1317 | 1792 | 1836 | 1927 | 4031 => {
                    Self::Outage
                }
                1044 | 1045 | 1049 | 1054 | 1064 | 1130 | 1142 | 1143 | 1146 | 1298 | 1698 | 3159 => {
                    Self::Setup
                }
                _ => Self::Unknown,
            },
            Error::DriverError(DriverError::TlsNotSupported | DriverError::UnknownAuthPlugin(_)) => {
                Self::Setup
            }
            Error::TlsError(_) if describe(error).contains("certificate") => Self::Setup,
            // The crate calls an oversized packet a connectivity error, but it would only happen again.
            Error::DriverError(DriverError::PacketTooLarge) => Self::Unknown,
            error if error.is_connectivity_error() => Self::Outage,
            _ => Self::Unknown,
        }
    }
}

/// The error in words, without the crate's wrapping.
pub fn describe(error: &Error) -> String {
    match error {
        Error::MySqlError(error) => format!("{} (error {})", error.message, error.code),
        Error::IoError(error) => error.to_string(),
        Error::CodecError(error) => error.to_string(),
        Error::DriverError(error) => error.to_string(),
        error => error.to_string(),
    }
}
