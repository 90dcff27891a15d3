//! The `mysql` collector: stores entries in ChunJun's seven-column table or in the full one.

mod read;
mod table;

use std::ops::Range;
use std::sync::Once;
use std::time::{Duration, Instant};

use dirtygate_mysql_client::rows::{Loaded, load};
use dirtygate_mysql_client::{Failure, Server, describe, session};
use dirtygate_plugin_api::{Batch, Collector, Config, Entry, Error, Result, Setting, export};
use mysql::{Conn, prelude::Queryable};

use crate::table::{OF_JOB, Table};

/// Longer statements are no faster.
const STATEMENT_BYTES: usize = 4 << 20;
/// Below this many rows, `LOAD DATA` saves less than its extra round trips cost.
const FEWEST_LOADED: usize = 100;
/// A statement deletes this many entries, so that a job beside it never waits long for a lock.
const DELETED_AT_ONCE: usize = 1000;
/// How long the server's offset from UTC is taken to stay the same.
const OFFSET_AGE: Duration = Duration::from_secs(10);

/// The collector is opened anew after each outage.
static WARNED: Once = Once::new();

struct Mysql {
    conn: Conn,
    table: Table,
    /// When the session's offset was last set to the server's.
    offset_set: Option<Instant>,
}

impl Collector for Mysql {
    const NAME: &str = "mysql";
    const SECTION: &str = "jdbc";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
    const CAN_READ: bool = true;
    const CAN_DELETE: bool = true;
    const SETTINGS: &[Setting] = &[
        Setting::text("url", "mysql://host:port/database, or the same after jdbc:.").required().secret(),
        Setting::text("username", "The account, unless the URL has it."),
        Setting::text("password", "Its password, unless the URL has it.").secret(),
        Setting::text("database", "The database, unless the URL has it."),
        Setting::text("table", "The table; it is created if missing.").default("chunjun_dirty_data"),
        Setting::integer("batch-size", "Entries in one write; dirty-data.batch-size by default."),
        Setting::integer("batch-flush-interval", "Milliseconds that an entry may wait for its batch."),
    ];

    fn open(config: &Config) -> Result<Self> {
        let mut server =
            Server::parse(config.text("url")?).map_err(|why| Error::refused(format!("jdbc.url {why}")))?;
        // An entry's time is an instant, whatever zone the URL names.
        WARNED.call_once(|| {
            server.warnings(true).iter().for_each(|warning| tracing::warn!("jdbc.url {warning}"))
        });
        let given = |name| config.get(name).filter(|value| !value.is_empty()).map(str::to_owned);
        server.username = given("username").or(server.username);
        server.password = given("password").or(server.password);
        server.database = given("database").or(server.database);
        let name = config.text("table")?;
        if server.database.is_none() && !name.contains('.') {
            return Err(Error::refused("no database is named; put it in jdbc.url or set jdbc.database"));
        }
        // Shorter than the host's own timeout, so that a silent server is an outage and not a hang.
        server.read_timeout = server.read_timeout.min(Duration::from_secs(20));
        let at_open = |error| {
            let why = format!("{}: {}", server.address(), describe(&error));
            if Failure::of(&error) == Failure::Setup { Error::refused(why) } else { Error::retry(why) }
        };
        let mut conn = server.connect().map_err(at_open)?;
        let table = Table::open(&mut conn, name).map_err(at_open)?.map_err(Error::refused)?;
        Ok(Mysql { conn, table, offset_set: None })
    }

    fn read(&mut self, job_name: &str, visit: &mut dyn FnMut(&Entry) -> bool) -> Result {
        read::read(&mut self.conn, &self.table, job_name, visit)
            .map_err(|error| Error::retry(describe(&error)))
    }

    fn delete(&mut self, job_name: &str, entry_ids: &[&str]) -> Result {
        // In ChunJun's seven columns, no row has any of these ids.
        if !self.table.has("entry_id") {
            return Ok(());
        }
        for ids in entry_ids.chunks(DELETED_AT_ONCE) {
            let places = vec!["?"; ids.len()].join(",");
            let statement =
                format!("DELETE FROM {} WHERE {OF_JOB} AND entry_id IN ({places})", self.table.name);
            let values = [&[job_name, job_name], ids].concat();
            self.conn.exec_drop(statement, values).map_err(|error| Error::retry(describe(&error)))?;
        }
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result {
        self.follow_clocks()?;
        let entries: Vec<Entry> = batch.entries().collect();
        let mut values = Vec::new();
        let mut rows = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let start = values.len();
            if !self.table.push_row(entry, &mut values) {
                batch.partial(index);
            }
            if values.len() > STATEMENT_BYTES.min(self.table.max_packet / 4) && !rows.is_empty() {
                self.store(&values, &rows, batch)?;
                rows.clear();
                values.drain(..start);
                rows.push((index, 0..values.len()));
            } else {
                rows.push((index, start..values.len()));
            }
        }
        self.store(&values, &rows, batch)
    }
}

impl Mysql {
    /// Keeps the session at the offset of the server's zone. Defaults and triggers then see the server's own time,
    /// and an entry's time can be written as text without being one that the clocks repeat.
    fn follow_clocks(&mut self) -> Result {
        if self.offset_set.is_none_or(|set| set.elapsed() >= OFFSET_AGE) {
            let seconds = session::set_servers_offset(&mut self.conn);
            self.table.set_offset(seconds.map_err(|error| Error::retry(describe(&error)))?);
            self.offset_set = Some(Instant::now());
        }
        Ok(())
    }

    /// Loads `rows` if that works without a warning, as it does not for an `entry_id` that is there already.
    fn store(&mut self, values: &[u8], rows: &[(usize, Range<usize>)], batch: &Batch) -> Result {
        let Self { conn, table, .. } = self;
        if let Some((_, last)) =
            rows.last().filter(|_| table.takes_local_files && table.is_atomic && rows.len() >= FEWEST_LOADED)
        {
            let mut try_load = || {
                conn.query_drop("START TRANSACTION")?;
                let loaded = load(conn, &table.name, &table.names, values[..last.end].into(), rows.len())?;
                conn.query_drop("COMMIT").map(|()| loaded)
            };
            match try_load().map_err(|error| Error::retry(describe(&error)))? {
                Loaded::All => return Ok(()),
                loaded => table.takes_local_files = loaded != Loaded::Unavailable,
            }
        }
        self.insert(values, rows, batch)
    }

    /// Inserts `rows`, each an entry's index and its text in `values`. If the server refuses one, halves
    /// the statement until it is found.
    fn insert(&mut self, values: &[u8], rows: &[(usize, Range<usize>)], batch: &Batch) -> Result {
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(()) };
        // Without transactions a failed statement keeps its first rows, which halving would double.
        if self.table.is_atomic || rows.len() == 1 {
            let Err(error) = self.conn.query_drop(self.table.insert(&values[first.1.start..last.1.end]))
            else {
                return Ok(());
            };
            if Failure::of(&error) != Failure::Row {
                return Err(Error::retry(describe(&error)));
            }
            if rows.len() == 1 {
                batch.refuse(first.0, &describe(&error));
                return Ok(());
            }
        }
        let (left, right) = rows.split_at(rows.len() / 2);
        self.insert(values, left, batch)?;
        self.insert(values, right, batch)
    }
}

export!(Mysql);
