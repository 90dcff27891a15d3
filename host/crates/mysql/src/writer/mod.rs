//! The writer. It runs the user's statements around the transactions that write the rows.

mod clock;
mod counter;
mod describe;
mod encode;
mod insert;
mod keys;
mod load;
mod script;
mod sender;

use std::sync::Arc;

use dirtygate_connector::{
    Beginning, Delivery, Layout, Purpose, Refusal, Rows, StoredProgress, Target, Watch, Writer,
    WriterContext, WriterSettings,
};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::Section;
use dirtygate_sql::{Database, Load, Stage, Transactions};

use self::clock::Clock;
use self::describe::Table;
use self::encode::{MissingTable, TableTarget};
use self::insert::Inserter;
use self::load::TableLoad;
use self::script::Script;
use crate::database::MySql;
use crate::fit::{Destination, Zone};

type TableSettings = dirtygate_sql::WriteSettings<MySql>;

struct Settings {
    target: TableSettings,
    pre_sql: Script,
    post_sql: Script,
}

pub(crate) fn read(section: &mut Section, context: &WriterContext) -> Result<Arc<dyn WriterSettings>> {
    let database = MySql::read(section, context.retry_for)?;
    let settings = Settings {
        target: TableSettings::read(database, section)?,
        pre_sql: Script::read(section, "pre-sql")?,
        post_sql: Script::read(section, "post-sql")?,
    };
    if settings.target.is_atomic && settings.pre_sql.may_commit() {
        return Err(section.invalid("atomic", "can't undo this pre-sql; use DELETE in place of TRUNCATE"));
    }
    Ok(Arc::new(settings))
}

impl WriterSettings for Settings {
    fn delivery(&self) -> Delivery {
        self.target.delivery()
    }

    fn fingerprint(&self) -> String {
        format!("mysql {}", self.target.database.identity(&self.target.table))
    }

    fn open(&self, purpose: Purpose, watch: &Arc<Watch>) -> Result<Box<dyn Writer>> {
        let target = self.target.for_purpose(purpose);
        let settings = if purpose == Purpose::Run {
            Self { target, pre_sql: self.pre_sql.clone(), post_sql: self.post_sql.clone() }
        } else {
            Self { target, pre_sql: self.pre_sql.settings(), post_sql: Script::default() }
        };
        Ok(Box::new(TableWriter::open(settings, watch)?))
    }

    fn name(&self) -> String {
        self.target.name()
    }

    fn may_redefine_table(&self) -> bool {
        self.pre_sql.may_change(&self.target.table)
    }
}

struct TableWriter {
    settings: Settings,
    transactions: Transactions<TableLoad>,
    expects_instants: bool,
}

impl TableWriter {
    fn open(settings: Settings, watch: &Arc<Watch>) -> Result<Self> {
        let transactions = Transactions::new(TableLoad::new(&settings.target), &settings.target, watch);
        let mut writer = Self { settings, transactions, expects_instants: false };
        writer.describe()?;
        let Settings { target, pre_sql, .. } = &writer.settings;
        let load = &writer.transactions.load;
        if load.table.is_none() && !pre_sql.may_create(&target.table) {
            return Err(writer.no_such_table());
        }
        if let Some(session) = &load.session {
            target.database.warn_of_stand_in(&writer.transactions.place, session);
        }
        Ok(writer)
    }

    fn no_such_table(&self) -> Error {
        let place = &self.transactions.place;
        Error::config(format!("{place}: there is no such table, or the account may not use it"))
    }

    fn describe(&mut self) -> Result {
        let target = &self.settings.target;
        self.transactions.load.table = self
            .transactions
            .attempt(Stage::Starting, |it| Table::describe(it.load.conn(), &target.table))?;
        if target.is_atomic && !self.transactions.load.has_transactions() {
            let place = &self.transactions.place;
            return Err(Error::config(format!("{place}: writer.atomic needs an InnoDB table")));
        }
        Ok(())
    }

    /// Statements are not tried twice, since the first try may have run.
    fn execute(&mut self, script: &Script) -> Result {
        self.transactions.attempt(Stage::Starting, |it| it.load.conn().ping())?;
        if let Err(error) = self.transactions.load.run(script) {
            self.transactions.load.disconnect();
            return Err(self.settings.target.database.error(&script.key, &error, Stage::Running));
        }
        Ok(())
    }
}

impl Writer for TableWriter {
    fn target(&self) -> Arc<dyn Target> {
        let load = &self.transactions.load;
        let Some(table) = &load.table else { return Arc::new(MissingTable) };
        let is_unknown = load.session.as_ref().is_some_and(|session| session.stand_in.is_some());
        let destination = Destination {
            zone: self.settings.target.database.zone().map(|zone| Zone { zone: zone.clone(), is_unknown }),
            takes_zero_dates: table.takes_zero_dates,
            misreads_json_doubles: table.misreads_json_doubles,
        };
        Arc::new(TableTarget::new(self.settings.name(), table.columns.clone(), destination))
    }

    fn may_refuse(&self) -> bool {
        true
    }

    fn track(&mut self, job_id: &str) -> Result<StoredProgress> {
        self.transactions.track(job_id)
    }

    fn prepare(&mut self, beginning: Beginning) -> Result {
        self.transactions.prepare()?;
        let pre_sql = self.settings.pre_sql.clone();
        if beginning == Beginning::Fresh {
            pre_sql.check_files()?;
            self.execute(&pre_sql)?;
        } else {
            self.execute(&pre_sql.settings())?;
            pre_sql.warn_of_lost_settings();
        }
        let may_be_redefined = beginning == Beginning::Fresh && !pre_sql.is_empty();
        self.transactions.load.prepared_by = Some(pre_sql);
        if may_be_redefined {
            self.describe()?;
        }
        if self.transactions.load.table.is_none() {
            return Err(self.no_such_table());
        }
        Ok(())
    }

    fn expect_instants(&mut self) {
        self.expects_instants = true;
    }

    fn begin(&mut self, layout: &Layout) -> Result {
        let load = &mut self.transactions.load;
        let (Some(table), Some(bound)) = (&load.table, &layout.table) else { return Ok(()) };
        let columns: Vec<_> =
            bound.columns.iter().map(|column| table.columns[column.place].clone()).collect();
        load.inserter = Some(Inserter::new(&self.settings.target, table, &columns));
        if self.expects_instants {
            self.transactions.load.clock =
                self.transactions.attempt(Stage::Starting, |it| Clock::of_session(it.load.conn()))?;
        }
        Ok(())
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        self.transactions.write(rows)
    }

    fn commit(&mut self, progress: &str) -> Result {
        self.transactions.commit(progress)
    }

    fn finish(&mut self) -> Result {
        self.transactions.finish()?;
        self.execute(&self.settings.post_sql.clone())
            .map_err(|error| Error::failed(format!("{error}; the rows are committed all the same")))
    }

    fn forget(&mut self) {
        self.transactions.forget();
    }
}
