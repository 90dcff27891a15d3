//! The MySQL reader. It streams a table or a query, and spells each row as a JSON record.

mod column;
mod key;
mod query;
mod scan;
mod start;
mod value;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError, bounded};

use self::scan::{Scan, Scanned};
use self::start::Increment;
use super::Reader;
use crate::database::Database;
use crate::error::{Context, Error, Result};
use crate::record::{Batch, Position, Watch};
use crate::section::Section;

#[derive(Clone)]
pub(crate) struct TableSettings {
    database: Database,
    table: Option<String>,
    query: Option<String>,
    condition: Option<String>,
    /// The columns to read, each with the constant that stands in for it, if any.
    columns: Vec<(String, Option<String>)>,
    increment: Option<Increment>,
    pub poll_interval: Option<Duration>,
    max_record_bytes: usize,
}

impl TableSettings {
    pub fn read(section: &mut Section, retry_for: Duration) -> Result<Self> {
        let database = Database::read(section, retry_for)?;
        let (table, query, condition) =
            (section.text("table")?, section.text("query")?, section.text("where")?);
        if table.is_none() && query.is_none() {
            return Err(section.missing("table"));
        }
        let increment = Increment::read(section)?;
        let poll_interval = section.duration("poll-interval")?;
        if increment.is_none() && poll_interval.is_some() {
            return Err(section.invalid("increment-column", "is not set, and polling needs it"));
        }
        let max_record_bytes = section.bytes("max-record-bytes")?.unwrap_or(16 << 20).min(512 << 20) as usize;
        Ok(Self {
            database,
            table,
            query,
            condition,
            columns: super::selected_columns(section)?,
            increment,
            poll_interval,
            max_record_bytes,
        })
    }

    pub fn name(&self) -> String {
        self.table.as_ref().map_or("query".into(), |table| self.database.name_of(table))
    }

    /// How a message begins.
    fn place(&self) -> String {
        format!("reading {}", self.name())
    }

    /// What is read, for telling whether a job has changed.
    pub fn describe(&self) -> String {
        let identity = self.database.identity(self.table.as_deref().unwrap_or_default());
        let increment = self.increment.as_ref().map(|it| (&it.column, &it.start, it.is_included));
        serde_json::json!([identity, self.query, self.condition, self.columns, increment]).to_string()
    }
}

pub(crate) struct TableReader {
    settings: TableSettings,
    /// Until the first batch is asked for.
    scan: Option<Scan>,
    batches: Option<Receiver<Scanned>>,
    names: Vec<String>,
    binary_columns: Vec<String>,
    watch: Arc<Watch>,
}

impl TableReader {
    pub fn open(settings: &TableSettings, declared: &[String], watch: &Arc<Watch>) -> Result<Self> {
        let mut reader = Self {
            settings: settings.clone(),
            scan: Some(Scan::open(settings, watch)?),
            batches: None,
            names: Vec::new(),
            binary_columns: Vec::new(),
            watch: Arc::clone(watch),
        };
        reader.reveal_columns(declared)?;
        let names = &reader.names;
        let is_repeated =
            |at: &usize| names[..*at].iter().any(|other| other.eq_ignore_ascii_case(&names[*at]));
        match (0..names.len()).find(is_repeated) {
            Some(at) => Err(Error::config(format!(
                "{}: two columns are named \"{}\"; give one another name with AS",
                settings.place(),
                names[at]
            ))),
            None => Ok(reader),
        }
    }

    fn scan(&mut self) -> &mut Scan {
        self.scan.as_mut().expect("not started")
    }

    fn note_columns(&mut self) {
        self.names = self.scan().query.names();
        self.binary_columns = self.scan().binary_columns();
    }

    /// On a thread of its own, since a result can't be put down before its last row has come.
    fn start(&mut self, scan: Scan) -> Result {
        let (sender, batches) = bounded(1);
        self.batches = Some(batches);
        let thread = std::thread::Builder::new().name("scan".into()).spawn(move || {
            let ended = scan.run(&sender);
            let _ = sender.send(ended.map(|()| None));
        });
        thread.map(drop).or_failed("can't start a thread")
    }
}

impl Reader for TableReader {
    fn header(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn binary_columns(&self) -> &[String] {
        &self.binary_columns
    }

    fn reveal_columns(&mut self, names: &[String]) -> Result {
        self.scan().reveal(names)?;
        self.note_columns();
        Ok(())
    }

    fn keep_columns(&mut self, names: &[String]) {
        self.scan().query.keep(names);
        self.note_columns();
    }

    fn give_offsets(&mut self, columns: &[&String]) -> bool {
        self.scan().query.give_offsets(columns)
    }

    fn resume_after(&mut self, position: &Position) -> Result {
        let parts = self.scan().query.key.len();
        let why = match &position.key {
            Some(key) if key.len() == parts || self.settings.increment.is_some() => {
                self.scan().position = position.clone();
                return Ok(());
            }
            Some(_) => "its primary key has changed",
            None if self.settings.increment.is_some() => {
                "it stopped among rows that share a value of reader.increment-column"
            }
            None => "only a table with a primary key can be",
        };
        Err(Error::config(format!(
            "can't resume {}: {why}; pass --restart to start over",
            self.settings.place()
        )))
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if let Some(scan) = self.scan.take() {
            self.start(scan)?;
        }
        while !self.watch.halt.load(Relaxed) {
            match self.batches.as_ref().expect("started").recv_timeout(Duration::from_millis(50)) {
                Ok(scanned) => return scanned,
                Err(RecvTimeoutError::Timeout) => {}
                // The end of the input is always announced.
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::failed(format!("{}: its thread panicked", self.settings.place())));
                }
            }
        }
        Err(super::interrupted())
    }
}
