//! Runs a reader's query, again after each outage and at each poll, and cuts its rows into batches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;
use dirtygate_mysql_client::{describe, session};
use mysql::prelude::Queryable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::TableSettings;
use super::query::Query;
use super::value::Encoder;
use crate::database::{Session, code};
use crate::error::{Error, Result};
use crate::record::{
    BATCH_BYTES, BATCH_RECORDS, Batch, DecimalMark, Flaw, KEPT_BYTES, Position, Record, Source, Watch,
};

/// A batch that isn't full goes out after this long, if the server is slow.
const LINGER: Duration = Duration::from_millis(200);
/// A batch grows to this many times its size to keep the rows of one key together.
const STRETCH: usize = 8;

/// This mode adds spaces to a value that were never stored.
const PADDING: &str = "PAD_CHAR_TO_FULL_LENGTH";
/// Modes that forbid a loose `GROUP BY` or a zero date, and those that stand for a set with one of them. A key may
/// well be a zero date.
const FORBIDDING: [&str; 5] =
    ["ONLY_FULL_GROUP_BY", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "ANSI", "TRADITIONAL"];
/// The errors that they cause.
const FORBIDDEN: [u16; 6] = [1055, 1140, 1292, 1463, 1525, 3065];

/// What the scan sends: a batch, the end of the input, or why it stopped.
pub(super) type Scanned = Result<Option<Batch>>;

/// The reader's session, which is in the user's `sql_mode`, since its statement holds the user's SQL.
struct Connection {
    settings: TableSettings,
    /// `None` after an outage.
    session: Option<Session>,
    /// It does without the modes in `FORBIDDING`.
    is_lenient: bool,
}

impl Connection {
    fn open(&self) -> mysql::Result<Session> {
        let mut session = self.settings.database.connect()?;
        let mut left_out = vec![PADDING];
        if self.is_lenient {
            left_out.extend(FORBIDDING);
        }
        session::use_users_mode(&mut session.conn, &left_out)?;
        if self.settings.query.is_none() || self.settings.increment.is_some() {
            // `ORDER BY` looks at only this much of a key, and going on after a row compares all of it.
            session
                .conn
                .query_drop("SET max_sort_length = CAST(GREATEST(@@max_sort_length, 16384) AS UNSIGNED)")?;
        }
        Ok(session)
    }

    /// Runs `work` on a live session, and again if only the `sql_mode` forbids it.
    fn run<T>(&mut self, mut work: impl FnMut(&mut Session) -> mysql::Result<T>) -> mysql::Result<T> {
        let mut session = self.session.take().map_or_else(|| self.open(), Ok)?;
        let done = match work(&mut session) {
            Err(error) if !self.is_lenient && code(&error).is_some_and(|code| FORBIDDEN.contains(&code)) => {
                self.is_lenient = true;
                tracing::warn!(
                    "{}: trying without ONLY_FULL_GROUP_BY, NO_ZERO_DATE and NO_ZERO_IN_DATE in sql_mode, after: {}",
                    self.settings.place(),
                    describe(&error)
                );
                session = self.open()?;
                work(&mut session)?
            }
            done => done?,
        };
        self.session = Some(session);
        Ok(done)
    }

    /// The same before the first row, through any outage.
    fn prepare<T>(
        &mut self,
        watch: &Watch,
        mut work: impl FnMut(&mut Session) -> mysql::Result<T>,
    ) -> Result<T> {
        let (database, place) = (self.settings.database.clone(), self.settings.place());
        let done = database.retry(&place, &watch.halt, || self.run(&mut work));
        done.map_err(|error| database.error(&place, &error, true))
    }
}

pub(super) struct Scan {
    connection: Connection,
    pub query: Query,
    /// The last row sent.
    pub position: Position,
    watch: Arc<Watch>,
}

impl Scan {
    pub fn open(settings: &TableSettings, watch: &Arc<Watch>) -> Result<Self> {
        let mut connection = Connection { settings: settings.clone(), session: None, is_lenient: false };
        let query = connection.prepare(watch, |session| Query::plan(&mut session.conn, settings))??;
        if let Some(session) = &connection.session
            && (settings.condition.is_some() || settings.query.is_some())
        {
            settings.database.warn_of_stand_in(&settings.place(), session);
        }
        Ok(Self { connection, query, position: Position::default(), watch: Arc::clone(watch) })
    }

    /// Reads those of the table's invisible columns too that are among `names`.
    pub fn reveal(&mut self, names: &[String]) -> Result {
        self.connection.prepare(&self.watch, |session| self.query.reveal(&mut session.conn, names))
    }

    pub fn binary_columns(&self) -> Vec<String> {
        let binary = self.query.columns.iter().filter(|column| column.is_binary);
        binary.map(|column| column.name.clone()).collect()
    }

    /// Sends every row. A polling scan ends only by an error.
    pub fn run(mut self, batches: &Sender<Scanned>) -> Result {
        let settings = self.connection.settings.clone();
        let (database, place) = (&settings.database, settings.place());
        let source = Arc::new(Source {
            name: settings.name(),
            decimal_mark: DecimalMark::Assumed,
            binary_columns: Some(self.binary_columns()),
            ..Source::default()
        });
        let mut cutter =
            Cutter { settings: &settings, source, batches, position: self.position, has_met_tie: false };
        while !self.watch.halt.load(Relaxed) {
            let read = database.retry(&place, &self.watch.halt, || {
                let before = cutter.position.record;
                match self.connection.run(|session| cutter.pass(session, &mut self.query)) {
                    // Without a key there is no going on from the middle. With one, each outage has its own time.
                    Err(error) if cutter.position.record > before => Ok(Err(error)),
                    read => read.map(Ok),
                }
            });
            match read {
                Ok(Ok(Ok(()))) => match settings.poll_interval {
                    Some(interval) => std::thread::sleep(interval),
                    None => return Ok(()),
                },
                Ok(Ok(Err(error))) => return Err(error),
                Ok(Err(_)) if cutter.position.key.is_some() => {}
                Ok(Err(error)) | Err(error) => return Err(database.error(&place, &error, false)),
            }
        }
        Err(crate::reader::interrupted())
    }
}

/// Cuts rows into batches.
struct Cutter<'a> {
    settings: &'a TableSettings,
    source: Arc<Source>,
    batches: &'a Sender<Scanned>,
    /// The last row sent.
    position: Position,
    has_met_tie: bool,
}

impl Cutter<'_> {
    /// Reads the rows after `position`. The inner error says why no later pass could.
    fn pass(&mut self, session: &mut Session, query: &mut Query) -> mysql::Result<Result> {
        if self.position.record > 0 && self.position.key.is_none() {
            let place = self.settings.place();
            return Ok(Err(Error::failed(format!(
                "{place}: the query failed, and there is no key to go on from"
            ))));
        }
        if let Err(error) = query.refresh(&mut session.conn)? {
            return Ok(Err(error));
        }
        let database = &self.settings.database;
        database.follow_clocks(session)?;
        let encoder = Encoder::new(query, database.zone().zip(session.stand_in));
        let text = query.text(self.position.key.as_deref(), session.stand_in.is_some());

        let mut batch = Batch::new(&self.source);
        let mut since = Instant::now();
        let Position { mut record, mut digest, .. } = self.position;
        for row in session.conn.exec_iter(text, ())? {
            let values = row?.unwrap();
            let key = encoder.key(&values);
            let is_tied = self.untie(&mut batch, key.as_ref());
            let stretch = if is_tied { STRETCH } else { 1 };
            if batch.bytes.len() >= stretch * BATCH_BYTES
                || batch.records.len() >= stretch * BATCH_RECORDS
                || !is_tied && since.elapsed() >= LINGER
            {
                self.send(&mut batch);
                since = Instant::now();
            }
            let start = batch.bytes.len();
            encoder.push_object(&values, &mut batch.bytes);
            record += 1;
            digest = xxh3_64_with_seed(&batch.bytes[start..], digest);
            let flaw = (batch.bytes.len() - start > self.settings.max_record_bytes).then_some(Flaw::TooLarge);
            if flaw.is_some() {
                batch.bytes.truncate(start + KEPT_BYTES);
            }
            let span = start as u32..batch.bytes.len() as u32;
            batch.records.push(Record { span, flaw, number: record, ..Record::default() });
            batch.places.push((key, digest));
        }
        self.send(&mut batch);
        Ok(Ok(()))
    }

    /// Reading goes on after a key, so only the last of the rows that share one is a place to go on from. Takes
    /// the key from the batch's last row if the next has it too, and says so.
    fn untie(&mut self, batch: &mut Batch, next: Option<&Vec<String>>) -> bool {
        let Some((last, _)) = batch.places.last_mut() else { return false };
        let is_tied = last.take_if(|last| next == Some(last)).is_some();
        if is_tied && !self.has_met_tie {
            self.has_met_tie = true;
            tracing::warn!(
                "{}: reader.increment-column repeats a value and there is no primary key, so a run that stops among one value's rows can't be resumed",
                self.settings.place()
            );
        }
        is_tied
    }

    fn send(&mut self, batch: &mut Batch) {
        if let Some(index) = batch.records.len().checked_sub(1) {
            self.position = batch.position(index);
            let _ = self.batches.send(Ok(Some(std::mem::replace(batch, Batch::new(&self.source)))));
        }
    }
}
