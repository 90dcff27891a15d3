//! The MySQL writer. Each batch is one transaction, which also records how far the job has come.

mod clock;
mod counter;
mod describe;
mod insert;
mod keys;
mod progress;
mod script;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use dirtygate_mysql_client::rows;
use mysql::prelude::Queryable;

use self::clock::Clock;
use self::describe::Table;
use self::insert::Inserter;
use self::progress::Ledger;
use self::script::Script;
use super::{Refusal, Rows, Writer};
use crate::database::{Database, Session};
use crate::error::{Error, Result};
use crate::record::{Destination, Kind, Row, Watch};
use crate::section::Section;

/// What writing needs, whatever the server or `pre-sql` has set: rows are UTF-8, no warning goes unrecorded,
/// and the input may pause for any time with a transaction open.
const WRITING_SESSION: &str = "SET NAMES utf8mb4, sql_notes = 1, wait_timeout = 31536000 \
    /*M!100300 , max_error_count = 1024, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, \
    idle_write_transaction_timeout = 0 */";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Insert,
    Replace,
    Update,
}

#[derive(Clone)]
pub(crate) struct TableSettings {
    database: Database,
    table: String,
    mode: Mode,
    batch_size: Option<usize>,
    pub is_atomic: bool,
    /// In `update`, a null leaves the old value as it is.
    keeps_old_on_null: bool,
    pre_sql: Script,
    post_sql: Script,
}

impl TableSettings {
    pub fn read(section: &mut Section, retry_for: Duration) -> Result<Self> {
        let modes = [("insert", Mode::Insert), ("replace", Mode::Replace), ("update", Mode::Update)];
        let settings = Self {
            database: Database::read(section, retry_for)?,
            table: section.text("table")?.ok_or_else(|| section.missing("table"))?,
            mode: section.choice("mode", &modes)?.unwrap_or(Mode::Insert),
            batch_size: section.positive("batch-size")?,
            is_atomic: section.boolean("atomic")?.unwrap_or(false),
            keeps_old_on_null: section.boolean("keep-old-on-null")?.unwrap_or(false),
            pre_sql: Script::read(section, "pre-sql")?,
            post_sql: Script::read(section, "post-sql")?,
        };
        if settings.is_atomic && settings.pre_sql.may_commit() {
            return Err(section.invalid("atomic", "can't undo this pre-sql; use DELETE in place of TRUNCATE"));
        }
        Ok(settings)
    }

    pub fn name(&self) -> String {
        self.database.name_of(&self.table)
    }

    /// Whether a statement that runs first may give the table other columns.
    pub fn may_be_redefined(&self) -> bool {
        self.pre_sql.may_change(&self.table)
    }

    pub fn make_adding(&mut self, overwrites: bool) {
        self.mode = match self.mode {
            _ if !overwrites => Mode::Insert,
            Mode::Insert => Mode::Update,
            mode => mode,
        };
        self.is_atomic = false;
        self.pre_sql = self.pre_sql.settings();
        self.post_sql = Script::default();
    }

    pub fn identity(&self) -> String {
        self.database.identity(&self.table)
    }
}

pub(super) fn push_row(row: &Row, to: &Destination, out: &mut Vec<u8>) {
    for (field, _) in row.by_slot().zip(&to.columns).filter(|(_, column)| !column.is_generated) {
        match field {
            Some(field) if field.kind == Kind::Expression => rows::push_expression(out, &field.value),
            field => rows::push_cell(out, field.map(|field| field.value.as_bytes())),
        }
    }
    rows::end_row(out);
}

pub(super) struct TableWriter {
    settings: TableSettings,
    watch: Arc<Watch>,
    place: String,
    /// `None` after an outage. Dropping it rolls back what was open.
    session: Option<Session>,
    /// `None` if there is no such table yet.
    table: Option<Table>,
    inserter: Option<Inserter>,
    ledger: Option<Ledger>,
    /// Empty unless each `TIMESTAMP` arrives with its offset, and so means the same in any zone.
    clock: Clock,
    /// The rows of the open transaction that the server took, for writing them again if it is lost.
    open_rows: Option<(Vec<u8>, Vec<u32>)>,
    is_in_transaction: bool,
    /// `pre-sql` has run, in this run or an earlier one, so each new session needs its settings.
    is_prepared: bool,
}

impl TableWriter {
    pub fn open(settings: &TableSettings, watch: &Arc<Watch>) -> Result<Self> {
        let place = format!("writing {}", settings.name());
        let (settings, watch) = (settings.clone(), Arc::clone(watch));
        let mut writer = Self {
            settings,
            watch,
            place,
            session: None,
            table: None,
            inserter: None,
            ledger: None,
            clock: Clock::default(),
            open_rows: None,
            is_in_transaction: false,
            is_prepared: false,
        };
        writer.describe()?;
        if writer.table.is_none() && !writer.settings.pre_sql.may_create(&writer.settings.table) {
            return Err(writer.no_such_table());
        }
        if let Some(session) = &writer.session {
            writer.settings.database.warn_of_stand_in(&writer.place, session);
        }
        Ok(writer)
    }

    fn no_such_table(&self) -> Error {
        Error::config(format!("{}: there is no such table, or the account may not use it", self.place))
    }

    fn describe(&mut self) -> Result {
        self.table = self.attempt(true, |writer| {
            Table::describe(&mut writer.session.as_mut().expect("connected").conn, &writer.settings.table)
        })?;
        match &self.table {
            Some(table) if self.settings.is_atomic && !table.is_transactional => {
                Err(Error::config(format!("{}: writer.atomic needs an InnoDB table", self.place)))
            }
            _ => Ok(()),
        }
    }

    fn conn(&mut self) -> &mut mysql::Conn {
        &mut self.session.as_mut().expect("connected").conn
    }

    fn connect(&self) -> mysql::Result<Session> {
        let mut session = self.settings.database.connect()?;
        if self.is_prepared {
            self.settings.pre_sql.settings().run(&mut session.conn)?;
            self.settings.pre_sql.warn_of_lost_settings();
        }
        session.conn.query_drop(WRITING_SESSION)?;
        Ok(session)
    }

    /// Runs `work` on a live session, and again on a new one after an outage. What can't be rolled back to
    /// the last commit can't be done again, so an outage then is a failure at once.
    fn attempt<T>(
        &mut self,
        is_starting: bool,
        mut work: impl FnMut(&mut Self) -> mysql::Result<T>,
    ) -> Result<T> {
        let (database, watch, place) =
            (self.settings.database.clone(), Arc::clone(&self.watch), self.place.clone());
        let done = database.retry(&place, &watch.is_interrupted, || {
            let is_final = self.settings.is_atomic && self.is_in_transaction;
            if self.session.is_none() {
                self.session = Some(self.connect()?);
            }
            let done = work(self);
            if done.is_err() {
                (self.session, self.is_in_transaction) = (None, false);
            }
            let may_have_written =
                !is_starting && self.table.as_ref().is_some_and(|table| !table.is_transactional);
            if is_final || may_have_written { Ok(done) } else { done.map(Ok) }
        });
        done.flatten().map_err(|error| database.error(&place, &error, is_starting))
    }

    fn begin_transaction(&mut self) -> mysql::Result<()> {
        if std::mem::replace(&mut self.is_in_transaction, true) {
            Ok(())
        } else {
            self.conn().query_drop("START TRANSACTION")
        }
    }

    fn insert(&mut self, rows: Rows) -> mysql::Result<Vec<Refusal>> {
        self.begin_transaction()?;
        let session = self.session.as_mut().expect("connected");
        let Some(inserter) = &mut self.inserter else { return Ok(Vec::new()) };
        self.settings.database.follow_clocks(session)?;
        self.clock.insert(&mut session.conn, rows, |conn, rows| inserter.insert(conn, rows))
    }

    /// Statements are not tried twice, since the first try may have run.
    fn execute(&mut self, script: &Script) -> Result {
        self.attempt(true, |writer| writer.conn().ping())?;
        let ran = script.run(self.conn()).and_then(|()| self.conn().query_drop(WRITING_SESSION));
        ran.map_err(|error| {
            self.session = None;
            self.settings.database.error(&script.key, &error, false)
        })
    }
}

impl Writer for TableWriter {
    fn table(&self) -> Option<Destination> {
        let (table, database) = (self.table.as_ref()?, &self.settings.database);
        let is_zone_unknown = self.session.as_ref().is_some_and(|session| session.stand_in.is_some());
        let zone = database.zone().map(|zone| (zone.clone(), is_zone_unknown));
        Some(Destination {
            name: self.settings.name(),
            columns: table.columns.clone(),
            zone,
            takes_zero_dates: table.takes_zero_dates,
            misreads_json_doubles: table.misreads_json_doubles,
        })
    }

    fn track(&mut self, job_id: &str) -> Result<Option<Option<String>>> {
        let ledger = Ledger::new(&self.settings.table, job_id);
        let found = self.attempt(true, |writer| ledger.open(writer.conn()))?;
        match found {
            Ok(_) if self.table.as_ref().is_some_and(|table| !table.is_transactional) => {
                tracing::warn!(
                    "{}: the table has no transactions, so rows go one by one, and --resume after a crash is at least once",
                    self.place
                );
                Ok(None)
            }
            Ok(progress) => {
                self.ledger = Some(ledger);
                Ok(Some(progress))
            }
            Err(why) => {
                tracing::warn!(
                    "{}: can't use the table dirtygate_checkpoint, so a lost connection or --resume after a crash is at least once: {why}",
                    self.place
                );
                Ok(None)
            }
        }
    }

    fn prepare(&mut self, is_fresh: bool) -> Result {
        if self.settings.is_atomic {
            self.attempt(true, Self::begin_transaction)?;
        }
        let pre_sql = self.settings.pre_sql.clone();
        if is_fresh {
            pre_sql.check_files()?;
            self.execute(&pre_sql)?;
        } else {
            self.execute(&pre_sql.settings())?;
            pre_sql.warn_of_lost_settings();
        }
        self.is_prepared = true;
        if is_fresh && !pre_sql.is_empty() {
            self.describe()?;
        }
        self.table.as_ref().map(drop).ok_or_else(|| self.no_such_table())
    }

    fn begin(&mut self, _: &[u8], to: Option<&Destination>, are_instants: bool) -> Result {
        let (Some(table), Some(to)) = (&self.table, to) else { return Ok(()) };
        self.inserter = Some(Inserter::new(&self.settings, table, to));
        if are_instants {
            self.clock = self.attempt(true, |writer| Clock::of_session(writer.conn()))?;
        }
        Ok(())
    }

    fn may_refuse(&self) -> bool {
        true
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        let refusals = self.attempt(false, |writer| writer.insert(rows))?;
        self.open_rows = Some(rows.without(&refusals.iter().map(|refusal| refusal.row).collect::<Vec<_>>()));
        Ok(refusals)
    }

    fn commit(&mut self, progress: &str) -> Result {
        let (buffer, ends) = self.open_rows.take().unwrap_or_default();
        let refused_now = self.attempt(false, |writer| {
            let ledger = writer.ledger.clone();
            if !writer.is_in_transaction {
                // The session was lost, perhaps between the commit and its reply.
                writer.begin_transaction()?;
                if ledger.as_ref().map(|ledger| ledger.read(writer.conn())).transpose()?.flatten().as_deref()
                    != Some(progress)
                    && let Some(refusal) = writer.insert(Rows::new(&buffer, &ends))?.pop()
                {
                    writer.session = None;
                    return Ok(Some(refusal.message));
                }
            }
            ledger.map_or(Ok(()), |ledger| ledger.write(writer.conn(), progress))?;
            if !writer.settings.is_atomic {
                writer.conn().query_drop("COMMIT")?;
                writer.is_in_transaction = false;
            }
            Ok(None)
        })?;
        refused_now.map_or(Ok(()), |_| {
            Err(Error::failed(format!(
                "{}: after an outage the table refused rows that it had taken; --resume goes on",
                self.place
            )))
        })
    }

    fn finish(&mut self) -> Result {
        if self.settings.is_atomic {
            self.attempt(false, |writer| writer.conn().query_drop("COMMIT"))?;
            self.is_in_transaction = false;
        }
        self.execute(&self.settings.post_sql.clone())
            .map_err(|error| Error::failed(format!("{error}; the rows are committed all the same")))
    }

    fn forget(&mut self) {
        if let (Some(ledger), Some(session)) = (&self.ledger, &mut self.session) {
            let _ = ledger.remove(&mut session.conn);
        }
    }
}

impl Drop for TableWriter {
    fn drop(&mut self) {
        if self.is_in_transaction
            && let Some(session) = &mut self.session
        {
            let _ = session.conn.query_drop("ROLLBACK");
        }
    }
}
