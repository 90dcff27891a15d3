//! The MySQL reader. It streams a table or a query, and spells each row as a JSON record.

mod query;
mod value;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use mysql::prelude::Queryable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::query::Query;
use super::Reader;
use crate::database::{Database, Session};
use crate::error::{Error, Result};
use crate::record::{
    BATCH_BYTES, BATCH_RECORDS, Batch, DecimalMark, Flaw, KEPT_BYTES, Position, Record, Source, Watch,
};
use crate::section::Section;

/// A batch that isn't full goes out after this long, if the server is slow.
const LINGER: Duration = Duration::from_millis(200);
/// A batch grows to this many times its size to keep the rows of one key together.
const STRETCH: usize = 8;

#[derive(Clone)]
pub(crate) struct TableSettings {
    database: Database,
    table: Option<String>,
    query: Option<String>,
    condition: Option<String>,
    /// The columns to read, each with the constant that stands in for it, if any.
    columns: Vec<(String, Option<String>)>,
    /// A rising column, the value after which to start, and whether that value itself is read.
    increment: Option<(String, Option<String>, bool)>,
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
        let (after, from) = (section.text("start-after")?, section.text("start-at")?);
        let increment = section
            .text("increment-column")?
            .map(|column| (column, after.clone().or(from.clone()), after.is_none()));
        let poll_interval = section.duration("poll-interval")?;
        if increment.is_none() && (poll_interval.is_some() || after.or(from).is_some()) {
            return Err(section.invalid("increment-column", "is not set, and polling or a start needs it"));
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

    /// What is read, for telling whether a job has changed.
    pub fn describe(&self) -> String {
        let identity = self.database.identity(self.table.as_deref().unwrap_or_default());
        serde_json::json!([identity, self.query, self.condition, self.columns, self.increment]).to_string()
    }
}

pub(crate) struct TableReader {
    /// Until the first batch is asked for.
    scan: Option<Scan>,
    batches: Option<Receiver<Result<Batch>>>,
    names: Vec<String>,
    source: Arc<Source>,
    watch: Arc<Watch>,
}

impl TableReader {
    pub fn open(settings: &TableSettings, watch: &Arc<Watch>) -> Result<Self> {
        let (database, place) = (&settings.database, format!("reading {}", settings.name()));
        let opened = database.retry(&place, &watch.halt, || {
            let mut session = database.connect()?;
            Ok((Query::plan(&mut session.conn, settings)?, session))
        });
        let (query, session) = opened.map_err(|error| database.error(&place, &error, true))?;
        let names: Vec<String> = query.columns.iter().map(|column| column.name_str().into()).collect();
        if let Some((_, twice)) = names
            .iter()
            .enumerate()
            .find(|(at, name)| names[..*at].iter().any(|other| other.eq_ignore_ascii_case(name)))
        {
            return Err(Error::config(format!(
                "{place}: two columns are named \"{twice}\"; give one another name with AS"
            )));
        }
        if session.is_zone_unknown && (settings.condition.is_some() || settings.query.is_some()) {
            tracing::warn!(
                "{place}: the server doesn't know reader.time-zone, so the times written in the SQL are UTC"
            );
        }
        let binary = query
            .columns
            .iter()
            .filter(|column| value::is_binary(column))
            .map(|column| column.name_str().into());
        let source = Arc::new(Source {
            name: settings.name(),
            decimal_mark: DecimalMark::Assumed,
            binary_columns: Some(binary.collect()),
            ..Source::default()
        });
        let (watch, position) = (Arc::clone(watch), Position::default());
        let scan = Scan {
            settings: settings.clone(),
            query,
            session: Some(session),
            source: Arc::clone(&source),
            position,
            has_met_tie: false,
            place,
            watch: Arc::clone(&watch),
        };
        Ok(Self { scan: Some(scan), batches: None, names, source, watch })
    }
}

impl Reader for TableReader {
    fn header(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn binary_columns(&self) -> &[String] {
        self.source.binary_columns.as_deref().unwrap_or_default()
    }

    fn give_offsets(&mut self, columns: &[&String]) -> bool {
        self.scan.as_mut().is_some_and(|scan| scan.query.give_offsets(columns))
    }

    fn resume_after(&mut self, position: &Position) -> Result {
        let scan = self.scan.as_mut().expect("not started");
        if position.key.is_none() {
            let why = match scan.settings.increment {
                Some(_) => "it stopped among rows that share a value of reader.increment-column",
                None => "only a table with a primary key can be",
            };
            return Err(Error::config(format!(
                "can't resume {}: {why}; pass --restart to start over",
                scan.place
            )));
        }
        scan.position = position.clone();
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        // On a thread of its own, since a result can't be put down before its last row has come.
        if let Some(mut scan) = self.scan.take() {
            let (sender, batches) = bounded(1);
            std::thread::spawn(move || scan.run(&sender).map_err(|error| sender.send(Err(error)).is_ok()));
            self.batches = Some(batches);
        }
        while !self.watch.halt.load(Relaxed) {
            match self.batches.as_ref().expect("started").recv_timeout(Duration::from_millis(50)) {
                Ok(batch) => return batch.map(Some),
                Err(RecvTimeoutError::Disconnected) if !self.watch.halt.load(Relaxed) => return Ok(None),
                Err(_) => {}
            }
        }
        Err(super::interrupted())
    }
}

struct Scan {
    settings: TableSettings,
    query: Query,
    session: Option<Session>,
    source: Arc<Source>,
    /// The last row sent.
    position: Position,
    has_met_tie: bool,
    place: String,
    watch: Arc<Watch>,
}

impl Scan {
    fn run(&mut self, batches: &Sender<Result<Batch>>) -> Result {
        let (database, place, watch) =
            (self.settings.database.clone(), self.place.clone(), Arc::clone(&self.watch));
        while !watch.halt.load(Relaxed) {
            let read = database.retry(&place, &watch.halt, || {
                let before = self.position.record;
                match self.pass(batches) {
                    // Without a key there is no going on from the middle. With one, each outage has its own time.
                    Err(error) if self.position.record > before => Ok(Err(error)),
                    read => read.map(Ok),
                }
            });
            match (read, self.settings.poll_interval) {
                (Ok(Ok(())), Some(interval)) => std::thread::sleep(interval),
                (Ok(Ok(())), None) => break,
                (Ok(Err(_)), _) if self.position.key.is_some() => {}
                (Ok(Err(error)) | Err(error), _) => return Err(database.error(&place, &error, false)),
            }
        }
        Ok(())
    }

    /// Reads the rows after `position`.
    fn pass(&mut self, batches: &Sender<Result<Batch>>) -> mysql::Result<()> {
        let mut session = self.session.take().map_or_else(|| self.settings.database.connect(), Ok)?;
        let zone = self.settings.database.zone().filter(|_| session.is_zone_unknown);
        let speller = value::Speller::new(&self.query, zone);
        let (mut batch, mut since, mut last) =
            (Batch::new(&self.source), Instant::now(), self.position.clone());
        let mut send = |batch: &mut Batch| {
            if let Some(index) = batch.records.len().checked_sub(1) {
                self.position = batch.position(index);
                let _ = batches.send(Ok(std::mem::replace(batch, Batch::new(&self.source))));
            }
        };
        for row in session.conn.exec_iter(self.query.text(last.key.as_deref()), ())? {
            let values = row?.unwrap();
            let key = speller.key(&values);
            // Reading goes on after a key, so only the last of the rows that share one is a place to go on from.
            let tied = batch
                .places
                .last_mut()
                .and_then(|(before, _)| before.take_if(|before| key.as_ref() == Some(before)));
            if tied.is_some() && !std::mem::replace(&mut self.has_met_tie, true) {
                tracing::warn!(
                    "{}: reader.increment-column repeats a value and there is no primary key, so a run that stops among one value's rows can't be resumed",
                    self.place
                );
            }
            let stretch = if tied.is_some() { STRETCH } else { 1 };
            if batch.bytes.len() >= stretch * BATCH_BYTES
                || batch.records.len() >= stretch * BATCH_RECORDS
                || tied.is_none() && since.elapsed() >= LINGER
            {
                send(&mut batch);
                since = Instant::now();
            }
            let start = batch.bytes.len();
            speller.push_object(&values, &mut batch.bytes);
            (last.record, last.digest) =
                (last.record + 1, xxh3_64_with_seed(&batch.bytes[start..], last.digest));
            let flaw = (batch.bytes.len() - start > self.settings.max_record_bytes).then_some(Flaw::TooLarge);
            if flaw.is_some() {
                batch.bytes.truncate(start + KEPT_BYTES);
            }
            batch.records.push(Record {
                span: start as u32..batch.bytes.len() as u32,
                flaw,
                number: last.record,
                ..Record::default()
            });
            batch.places.push((key, last.digest));
        }
        send(&mut batch);
        self.session = Some(session);
        Ok(())
    }
}
