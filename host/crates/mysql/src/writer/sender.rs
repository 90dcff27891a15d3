//! Sends rows as `INSERT` statements, and tells whether the server took them as they are.
//!
//! Even a strict server cuts some values with only a note. So a statement's warnings are read, and one that
//! changed a value is undone like one that failed.

use std::ops::Range;

use dirtygate_connector::Rows;
use dirtygate_mysql_client::rows::{self, Loaded};
use dirtygate_mysql_client::{Failure, describe, sql};
use dirtygate_sql::Mode;
use mysql::Conn;
use mysql::prelude::Queryable;

use super::TableSettings;
use super::describe::Table;
use crate::definition::Definition;

const PACKET_TOO_LARGE: u16 = 1153;
/// The warnings that say that a value was stored as another.
const CHANGES: [u16; 7] = [1048, 1263, 1264, 1265, 1292, 1366, 1406];
/// What follows a refused row in its packet is sent again, so such packets are short.
const MOST_PIPELINED_BYTES: usize = 32 << 10;

/// A row of `SHOW WARNINGS`: the level, the number and the message.
type Warning = (String, u16, Vec<u8>);

/// Why a statement wrote nothing.
pub(super) struct Refused {
    pub message: String,
    pub code: u16,
}

impl Refused {
    /// Hands back an `error` that is no row's fault.
    fn by(error: mysql::Error) -> mysql::Result<Self> {
        match crate::database::code(&error) {
            Some(code) if Failure::of(&error) == Failure::Row => Ok(Self { message: describe(&error), code }),
            _ => Err(error),
        }
    }
}

pub(super) struct Sender {
    head: String,
    tail: String,
    columns: Vec<Definition>,
    max_packet: usize,
    can_undo: bool,
    /// The savepoint is set, and nothing has been written since.
    is_at_savepoint: bool,
}

impl Sender {
    /// `columns` are those that are written.
    pub fn new(settings: &TableSettings, table: &Table, columns: Vec<Definition>) -> Self {
        let quoted: Vec<String> = columns.iter().map(|column| sql::name(&column.name)).collect();
        let update = |column| {
            if settings.keeps_old_on_null {
                format!("{column}=IFNULL(VALUES({column}),{column})")
            } else {
                format!("{column}=VALUES({column})")
            }
        };
        let updates: Vec<String> = quoted.iter().map(update).collect();
        let (verb, tail) = match settings.mode {
            Mode::Insert => ("INSERT", String::new()),
            Mode::Replace => ("REPLACE", String::new()),
            Mode::Update => ("INSERT", format!(" ON DUPLICATE KEY UPDATE {}", updates.join(","))),
        };
        Self {
            head: format!("{verb} INTO {} ({}) VALUES ", sql::table(&settings.table), quoted.join(",")),
            tail,
            columns,
            max_packet: table.max_packet,
            can_undo: table.is_transactional,
            is_at_savepoint: false,
        }
    }

    /// To be called when something else may have been written.
    pub fn forget_savepoint(&mut self) {
        self.is_at_savepoint = false;
    }

    pub fn fits(&self, bytes: usize) -> bool {
        bytes + 64 <= self.max_packet
    }

    /// As [`rows::load_prepared`], if these `count` rows fit a packet.
    pub fn load_prepared(&self, conn: &mut Conn, bytes: &[u8], count: usize) -> mysql::Result<Loaded> {
        // As text, a quote takes two bytes.
        if !self.fits(self.head.len() + 2 * bytes.len() + count * self.columns.len() * rows::PARAMETER_BYTES)
        {
            return Ok(Loaded::Nothing);
        }
        rows::load_prepared(conn, &self.head, bytes, count)
    }

    /// Writes all of `run` in one statement, or none of it.
    pub fn together(
        &mut self,
        conn: &mut Conn,
        rows: Rows,
        run: Range<usize>,
    ) -> mysql::Result<Option<Refused>> {
        let bytes = rows.slice(run.clone());
        let statement = rows::statement(&self.head, bytes, &self.tail);
        self.set_savepoint(conn)?;
        let sent = if self.fits(statement.len()) {
            conn.query_drop(statement)
        } else if run.len() == 1
            && let (prepared, values) = rows::prepared(&self.head, bytes, &self.tail)
            && self.fits(values.iter().map(|value| value.len() + rows::PARAMETER_BYTES).sum())
            && self.fits(prepared.len())
        {
            conn.exec_drop(prepared, values)
        } else {
            let message = "the row is larger than the server's max_allowed_packet".into();
            return Ok(Some(Refused { message, code: PACKET_TOO_LARGE }));
        };
        if let Err(error) = sent {
            return Refused::by(error).map(Some);
        }
        self.is_at_savepoint = false;
        self.undo_if_changed(conn)
    }

    /// Takes the last statement back if its warnings say that it changed a value.
    fn undo_if_changed(&mut self, conn: &mut Conn) -> mysql::Result<Option<Refused>> {
        if conn.warnings() == 0 {
            return Ok(None);
        }
        let warnings: Vec<Warning> = conn.query("SHOW WARNINGS")?;
        let Some(change) = self.first_change(&warnings) else { return Ok(None) };
        if !self.can_undo {
            tracing::warn!("the table changed a value (warning {}), and can't undo that", change.code);
            return Ok(None);
        }
        self.undo(conn)?;
        Ok(Some(change))
    }

    /// Writes the first rows of `run` with a statement each, in one round trip. Returns how many went in, and
    /// why the next one didn't, if it was tried.
    pub fn singly(
        &mut self,
        conn: &mut Conn,
        rows: Rows,
        run: Range<usize>,
    ) -> mysql::Result<(usize, Option<Refused>)> {
        self.set_savepoint(conn)?;
        let packet = if self.can_undo { self.packet(rows, run.clone()) } else { String::new() };
        if packet.is_empty() {
            return match self.together(conn, rows, run.start..run.start + 1)? {
                Some(refused) => Ok((0, Some(refused))),
                None => Ok((1, None)),
            };
        }
        self.is_at_savepoint = false;
        let mut warnings = Vec::new();
        let refused = match pipeline(conn, &packet, &mut warnings) {
            Ok(()) => None,
            Err(error) => Some(Refused::by(error)?),
        };
        let changed =
            warnings.iter().enumerate().find_map(|(index, own)| Some((index, self.first_change(own)?)));
        let Some((unchanged, change)) = changed else {
            return Ok((warnings.len(), refused));
        };
        self.undo(conn)?;
        if unchanged == 0 {
            Ok((0, Some(change)))
        } else {
            self.singly(conn, rows, run.start..run.start + unchanged)
        }
    }

    /// A statement and a `SHOW WARNINGS` for each of the first rows of `run`, as many as fit.
    fn packet(&self, rows: Rows, run: Range<usize>) -> String {
        let mut packet = String::new();
        for row in run {
            let statement =
                rows::statement(&self.head, rows.slice(row..row + 1), &self.tail) + ";SHOW WARNINGS;";
            let bytes = packet.len() + statement.len();
            if bytes > MOST_PIPELINED_BYTES || !self.fits(bytes) {
                break;
            }
            packet += &statement;
        }
        packet
    }

    fn set_savepoint(&mut self, conn: &mut Conn) -> mysql::Result<()> {
        if self.can_undo && !self.is_at_savepoint {
            self.can_undo = rows::savepoint(conn, "dirtygate_insert")?;
            self.is_at_savepoint = true;
        }
        Ok(())
    }

    fn undo(&mut self, conn: &mut Conn) -> mysql::Result<()> {
        self.is_at_savepoint = true;
        conn.query_drop("ROLLBACK TO SAVEPOINT dirtygate_insert")
    }

    fn first_change(&self, warnings: &[Warning]) -> Option<Refused> {
        warnings.iter().find_map(|warning| self.change(warning))
    }

    /// The refusal that a warning amounts to, if it says that a value that was sent has been changed.
    fn change(&self, (level, code, message): &Warning) -> Option<Refused> {
        if !CHANGES.contains(code) {
            return None;
        }
        let message = String::from_utf8_lossy(message);
        // A number was checked to fit, so a note on one is about the table's own arithmetic.
        let mut suspects = self.columns.iter().filter(|column| level != "Note" || column.charset.is_some());
        let is_named = |Definition { name, .. }: &Definition| {
            message.contains(&format!("'{name}'")) || message.contains(&format!("`{name}`"))
        };
        if !suspects.any(is_named) {
            return None;
        }
        Some(Refused { message: format!("{message} (warning {code})"), code: *code })
    }
}

/// Runs `packet`, in which a `SHOW WARNINGS` follows each statement, up to the first that fails. Adds the
/// warnings of each one that ran to `warnings`.
fn pipeline(conn: &mut Conn, packet: &str, warnings: &mut Vec<Vec<Warning>>) -> mysql::Result<()> {
    let mut results = conn.query_iter(packet)?;
    while let Some(result) = results.iter() {
        let is_warnings = !result.columns().as_ref().is_empty();
        let rows = result.map(|row| row.map(mysql::from_row)).collect::<mysql::Result<_>>()?;
        if is_warnings {
            warnings.push(rows);
        }
    }
    Ok(())
}
