//! The keys of a `[reader]` that reads a table or a query.

use std::time::Duration;

use dirtygate_connector::{SelectedColumn, selected_columns};
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;

use crate::Database;

/// A rising column, and where to start in it.
#[derive(Clone)]
pub struct Increment {
    /// Its name.
    pub column: String,
    /// As the user wrote it.
    pub start: Option<String>,
    /// The start itself is read too.
    pub is_included: bool,
    /// With this, `start` is a list of n, and a row's own is at this column's value modulo n.
    pub split_column: Option<String>,
}

impl Increment {
    fn read(section: &mut Section) -> Result<Option<Self>> {
        let after = section.text("start-after")?;
        let is_included = after.is_none();
        let start = after.or(section.text("start-at")?);
        let split_column = section.text("start-split-by")?;
        match section.text("increment-column")? {
            Some(column) => Ok(Some(Self { column, start, is_included, split_column })),
            None if start.is_some() => {
                Err(section.invalid("increment-column", "is not set, and a start needs it"))
            }
            None => Ok(None),
        }
    }
}

/// What to read. There is a table or a query, or both.
#[derive(Clone)]
pub struct ReadSettings<D> {
    /// Where it is.
    pub database: D,
    /// `table`.
    pub table: Option<String>,
    /// `query`.
    pub query: Option<String>,
    /// `where`.
    pub condition: Option<String>,
    /// With none, all.
    pub columns: Vec<SelectedColumn>,
    /// `increment-column`, with its start.
    pub increment: Option<Increment>,
    /// With this the table is a stream.
    pub poll_interval: Option<Duration>,
    pub(super) max_record_bytes: usize,
}

impl<D: Database> ReadSettings<D> {
    pub(super) fn read(database: D, section: &mut Section) -> Result<Self> {
        let table = section.text("table")?;
        let query = section.text("query")?;
        let condition = section.text("where")?;
        if table.is_none() && query.is_none() {
            return Err(section.missing("table"));
        }
        let increment = Increment::read(section)?;
        let poll_interval = section.duration("poll-interval")?;
        if increment.is_none() && poll_interval.is_some() {
            return Err(section.invalid("increment-column", "is not set, and polling needs it"));
        }
        let max_record_bytes = section.bytes("max-record-bytes")?.unwrap_or(16 << 20).min(512 << 20) as usize;
        let columns = selected_columns(section)?;
        Ok(Self { database, table, query, condition, columns, increment, poll_interval, max_record_bytes })
    }

    /// The `source` of its entries.
    pub(super) fn name(&self) -> String {
        self.table.as_ref().map_or("query".into(), |table| self.database.name_of(table))
    }

    /// How a message begins.
    pub fn place(&self) -> String {
        format!("reading {}", self.name())
    }

    /// What is read, for telling whether a job has changed.
    pub(super) fn fingerprint(&self) -> String {
        let identity = self.database.identity(self.table.as_deref().unwrap_or_default());
        let increment = self.increment.as_ref().map(|it| (&it.column, &it.start, it.is_included));
        serde_json::json!([identity, self.query, self.condition, self.columns, increment]).to_string()
    }
}
