//! Runs a reader's query in the user's own `sql_mode`, and encodes each row as a JSON record.

mod column;
mod key;
mod query;
mod start;
mod value;

use std::sync::Arc;

use dirtygate_connector::{ReaderContext, ReaderSettings, Watch};
use dirtygate_mysql_client::{describe, session};
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;
use dirtygate_sql::{Batcher, Database, Scan, Stage};
use mysql::prelude::Queryable;

use self::query::Query;
use self::value::Encoder;
use crate::database::{MySql, Session, code};

type TableSettings = dirtygate_sql::ReadSettings<MySql>;

/// This mode adds spaces to a value that were never stored.
const PADDING: &str = "PAD_CHAR_TO_FULL_LENGTH";
/// Modes that forbid a loose `GROUP BY` or a zero date, and those that stand for a set with one of them. A key may
/// well be a zero date.
const FORBIDDING: [&str; 5] =
    ["ONLY_FULL_GROUP_BY", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "ANSI", "TRADITIONAL"];
/// The errors that they cause.
const FORBIDDEN: [u16; 6] = [1055, 1140, 1292, 1463, 1525, 3065];

pub(crate) fn read(section: &mut Section, context: &ReaderContext) -> Result<Arc<dyn ReaderSettings>> {
    dirtygate_sql::read_reader::<TableScan>(MySql::read(section, context.retry_for)?, section)
}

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
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.open()?,
        };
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
        let database = self.settings.database.clone();
        let place = self.settings.place();
        let done = database.retry(&place, &watch.halt, || self.run(&mut work));
        done.map_err(|error| database.error(&place, &error, Stage::Starting))
    }
}

struct TableScan {
    connection: Connection,
    query: Query,
    watch: Arc<Watch>,
}

impl Scan for TableScan {
    type Database = MySql;

    fn open(settings: &TableSettings, watch: &Arc<Watch>) -> Result<Self> {
        let mut connection = Connection { settings: settings.clone(), session: None, is_lenient: false };
        let query = connection.prepare(watch, |session| Query::plan(&mut session.conn, settings))??;
        if let Some(session) = &connection.session
            && (settings.condition.is_some() || settings.query.is_some())
        {
            settings.database.warn_of_stand_in(&settings.place(), session);
        }
        Ok(Self { connection, query, watch: Arc::clone(watch) })
    }

    fn names(&self) -> Vec<String> {
        self.query.names()
    }

    fn binary_columns(&self) -> Vec<String> {
        let binary = self.query.columns.iter().filter(|column| column.is_binary);
        binary.map(|column| column.name.clone()).collect()
    }

    fn key_len(&self) -> usize {
        self.query.key.len()
    }

    fn reveal_columns(&mut self, names: &[String]) -> Result {
        self.connection.prepare(&self.watch, |session| self.query.reveal(&mut session.conn, names))
    }

    fn keep_columns(&mut self, names: &[String]) {
        self.query.keep(names);
    }

    fn read_as_instants(&mut self, names: &[String]) -> bool {
        self.query.read_as_instants(names)
    }

    fn query(&mut self, batcher: &mut Batcher) -> mysql::Result<Result> {
        let database = self.connection.settings.database.clone();
        self.connection.run(|session| send_rows(&database, session, &mut self.query, batcher))
    }
}

fn send_rows(
    database: &MySql,
    session: &mut Session,
    query: &mut Query,
    batcher: &mut Batcher,
) -> mysql::Result<Result> {
    let mut pass = match batcher.start_pass() {
        Ok(pass) => pass,
        Err(error) => return Ok(Err(error)),
    };
    if let Err(error) = query.refresh(&mut session.conn)? {
        return Ok(Err(error));
    }
    database.follow_clocks(session)?;
    let encoder = Encoder::new(query, database.zone().zip(session.stand_in));
    let text = query.text(pass.after(), session.stand_in.is_some());
    for row in session.conn.exec_iter(text, ())? {
        let values = row?.unwrap();
        pass.push(encoder.key(&values), |out| encoder.push_object(&values, out));
    }
    pass.finish();
    Ok(Ok(()))
}
