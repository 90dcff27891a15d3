//! Sorts a server's errors. The error number decides where it is known, since SQLSTATE lumps most bad rows
//! together with outages.

use mysql::{DriverError, Error, MySqlError};

use crate::authorities::Unusable;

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
            Error::MySqlError(error) => Self::of_server(error),
            Error::IoError(error) if error.get_ref().is_some_and(|cause| cause.is::<Unusable>()) => {
                Self::Setup
            }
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

    fn of_server(error: &MySqlError) -> Self {
        let class = error.state.get(..2).unwrap_or_default();
        match error.code {
            // A trigger's `SIGNAL` in its usual state, which may borrow any number.
            _ if class == "45" => Self::Row,
            // Out of space or memory.
            1021 | 1037 | 1041 | 1114 | 1135 => Self::Outage,
            // Too many connections or statements, for the server or the account.
            1040 | 1203 | 1226 | 1637 => Self::Outage,
            // Stopping, cut off from its cluster, or the connection is lost or killed.
            1047 | 1053 | 1152 | 1158..=1161 | 1184 | 1317 | 1927 | 3032 | 4031 => Self::Outage,
            // Locked, in conflict with another transaction, or read-only.
            1205 | 1213 | 1290 | 1614 | 1792 | 1836 | 3101 => Self::Outage,
            // A `SIGNAL` in another state, by its usual numbers or one that no server uses.
            1643 | 1644 | 20_000..50_000 => Self::Row,
            // A trigger finds several rows for this one, or no branch of a `CASE`.
            1172 | 1242 | 1339 => Self::Row,
            // A value that an expression takes as a JSON path or a pattern is none.
            3143 | 3691 | 4042 => Self::Row,
            // A key, a constraint, a view's check or a partition.
            1048 | 1062 | 1263 | 1364 | 1369 | 1451 | 1452 | 1526 | 1586 | 1748 | 3819 | 4025 => Self::Row,
            // A value that its column, or an expression over it, can't take.
            1118 | 1264 | 1265 | 1292 | 1300 | 1301 | 1365 | 1366 | 1367 | 1406 | 1411 | 1416 | 1690 => {
                Self::Row
            }
            3140 | 3156 | 3157 | 3643 | 3751..=3752 | 3854 | 3903..=3908 | 3988 => Self::Row,
            1044 | 1045 | 1049 | 1052 | 1054 | 1064 | 1130 | 1142 | 1143 | 1146 | 1298 | 1698 | 3159 => {
                Self::Setup
            }
            // MariaDB's full `AUTO_INCREMENT` counter has the state of a value out of range.
            167 => Self::Unknown,
            // The standard's "data exception" and "integrity constraint violation".
            _ if matches!(class, "22" | "23") => Self::Row,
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
        Error::DriverError(DriverError::TlsNotSupported) => {
            "the server offers no TLS, and the URL demands it; sslMode=PREFERRED goes on without".into()
        }
        Error::DriverError(error) => error.to_string(),
        error => error.to_string(),
    }
}
