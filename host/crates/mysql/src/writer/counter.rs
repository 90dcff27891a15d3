//! Keeps refused rows from using up a table's `AUTO_INCREMENT` ids.
//!
//! A statement draws an id for each of its rows, and gives none back if it fails. So a statement may hold
//! only a small share of the rows that have gone in since the last refusal.

use dirtygate_check::integer_bits;
use dirtygate_mysql_client::rows;
use mysql::MySqlError;

use crate::definition::Definition;

/// Rows that must go in for each id that a statement may put at stake.
const ROWS_PER_STAKED_ID: usize = 16;
/// A type of at most this many bits has no ids to spare.
const SCARCE_BITS: u32 = 16;
/// What MariaDB and MySQL say when a statement needs more ids than are left.
const OUT_OF_IDS: [u16; 2] = [167, 1467];

pub(super) struct Counter {
    pub column: String,
    /// Its place in a row, if it is written.
    place: Option<usize>,
    pub last_id: i128,
    is_scarce: bool,
    /// The rows since the last refusal that was not foreseen.
    streak: usize,
}

impl Counter {
    pub fn new(column: &Definition, place: Option<usize>) -> Self {
        let bits = integer_bits(&column.data_type).unwrap_or(64);
        let value_bits = if column.column_type.contains(" unsigned") { bits } else { bits - 1 };
        Self {
            column: column.name.clone(),
            place,
            last_id: (1 << value_bits) - 1,
            is_scarce: bits <= SCARCE_BITS,
            streak: 0,
        }
    }

    /// Whether `row` leaves its id to the server.
    pub fn is_drawn_by(&self, row: &[u8]) -> bool {
        self.place.is_none_or(|place| rows::cells(row).nth(place) == Some(None))
    }

    /// The most rows that the next statement may hold.
    pub fn stake(&self) -> usize {
        if self.is_scarce { 0 } else { self.streak / ROWS_PER_STAKED_ID }
    }

    pub fn count(&mut self, rows: usize) {
        self.streak = self.streak.saturating_add(rows);
    }

    pub fn start_over(&mut self) {
        self.streak = 0;
    }

    pub fn full(&self) -> mysql::Error {
        let message = format!(
            "the AUTO_INCREMENT counter of the column \"{}\" is at its end, {}; widen the column",
            self.column, self.last_id
        );
        MySqlError { state: "HY000".into(), message, code: OUT_OF_IDS[1] }.into()
    }

    /// `error`, in plainer words if it is about this counter.
    pub fn explain(&self, error: mysql::Error) -> mysql::Error {
        match crate::database::code(&error) {
            Some(code) if OUT_OF_IDS.contains(&code) => self.full(),
            _ => error,
        }
    }
}
