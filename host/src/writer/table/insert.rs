//! Gets a batch into a table, and finds the rows that the server refuses without trying all one by one.
//!
//! Duplicates are the common refusal, and can be foreseen: once one is met, each batch's keys are looked up
//! first, and only the suspects go singly, so that the verdict and its words are still the server's. Any
//! other refusal is found by halving the statement.

use std::collections::HashSet;
use std::ops::Range;

use dirtygate_mysql_client::rows::{self, Loaded};
use dirtygate_mysql_client::{Failure, describe, sql};
use mysql::Conn;
use mysql::prelude::Queryable;

use super::describe::Table;
use super::{Mode, TableSettings};
use crate::database::UniqueKey;
use crate::record::Destination;
use crate::writer::{Refusal, Rows};

const DUPLICATE: u16 = 1062;
/// Below this many rows, `LOAD DATA` saves less than its extra round trips cost.
const FEWEST_LOADED: usize = 100;

pub(super) struct Inserter {
    table: String,
    /// The written columns as the table names them, each with its slot.
    columns: Vec<(usize, String)>,
    list: String,
    head: String,
    tail: String,
    /// Each unique key whose columns are all written, by their places in a row.
    keys: Vec<Vec<usize>>,
    /// The places of the integer columns.
    integers: Vec<usize>,
    /// The name of each unique key of one column, and that column's.
    sole_columns: Vec<(String, String)>,
    max_rows: usize,
    max_packet: usize,
    may_load: bool,
    expects_duplicates: bool,
    /// The last batch had a refusal that no lookup foresaw, so a load would likely be undone.
    expects_others: bool,
}

impl Inserter {
    pub fn new(settings: &TableSettings, table: &Table, to: &Destination) -> Self {
        let written = to.columns.iter().enumerate().filter(|(_, column)| !column.is_generated);
        let columns: Vec<_> = written.map(|(slot, column)| (slot, column.name.clone())).collect();
        let (name, quoted) =
            (sql::table(&settings.table), || columns.iter().map(|(_, name)| sql::name(name)));
        let list = quoted().collect::<Vec<_>>().join(",");
        let update = |column| {
            if settings.keeps_old_on_null {
                format!("{column}=IFNULL(VALUES({column}),{column})")
            } else {
                format!("{column}=VALUES({column})")
            }
        };
        let tail = format!(" ON DUPLICATE KEY UPDATE {}", quoted().map(update).collect::<Vec<_>>().join(","));
        let places = |key: &UniqueKey| {
            key.columns.iter().map(|part| columns.iter().position(|(_, name)| name == part)).collect()
        };
        Self {
            head: format!(
                "{} INTO {name} ({list}) VALUES ",
                if settings.mode == Mode::Replace { "REPLACE" } else { "INSERT" }
            ),
            tail: if settings.mode == Mode::Update { tail } else { String::new() },
            keys: table
                .unique_keys
                .iter()
                .filter(|_| settings.mode == Mode::Insert)
                .filter_map(places)
                .collect(),
            integers: (0..columns.len()).filter(|&place| to.columns[columns[place].0].is_integer()).collect(),
            sole_columns: table
                .unique_keys
                .iter()
                .filter(|key| key.columns.len() == 1)
                .map(|key| (key.name.clone(), key.columns[0].clone()))
                .collect(),
            // Without transactions a failed statement keeps its first rows, which halving would double.
            max_rows: if table.is_transactional { settings.batch_size.unwrap_or(usize::MAX) } else { 1 },
            max_packet: table.max_packet,
            may_load: table.takes_local_files && table.is_transactional && settings.mode == Mode::Insert,
            expects_duplicates: false,
            expects_others: false,
            table: name,
            columns,
            list,
        }
    }

    pub fn insert(&mut self, conn: &mut Conn, rows: Rows) -> mysql::Result<Vec<Refusal>> {
        let (mut refusals, count) = (Vec::new(), rows.ends.len());
        for start in (0..count).step_by(self.max_rows) {
            self.insert_some(
                conn,
                rows,
                start..count.min(start.saturating_add(self.max_rows)),
                &mut refusals,
            )?;
        }
        refusals.sort_by_key(|refusal| refusal.row);
        Ok(refusals)
    }

    fn insert_some(
        &mut self,
        conn: &mut Conn,
        rows: Rows,
        all: Range<usize>,
        refusals: &mut Vec<Refusal>,
    ) -> mysql::Result<()> {
        let looks_up = self.expects_duplicates && all.len() > 1;
        let suspects = if looks_up { self.suspects(conn, rows, all.clone())? } else { Vec::new() };
        let (starts, ends) = (
            [all.start].into_iter().chain(suspects.iter().map(|row| row + 1)),
            suspects.iter().copied().chain([all.end]),
        );
        let runs: Vec<Range<usize>> = starts.zip(ends).map(|(start, end)| start..end).collect();
        let (others, before) = (all.len() - suspects.len(), refusals.len());
        let mut is_loaded = false;
        if self.may_load && !self.expects_others && others >= FEWEST_LOADED {
            let bytes = runs.iter().map(|run| rows.slice(run.clone())).collect::<Vec<_>>().concat();
            let loaded = rows::load(conn, &self.table, &self.list, bytes, others)?;
            (is_loaded, self.may_load) = (loaded == Loaded::All, loaded != Loaded::Unavailable);
        }
        self.expects_duplicates = !suspects.is_empty();
        for run in runs {
            if !is_loaded && !self.halve(conn, rows, run.clone(), !looks_up, refusals)? {
                self.expects_duplicates = true;
                return self.insert_some(conn, rows, all, refusals);
            }
            if run.end < all.end {
                self.halve(conn, rows, run.end..run.end + 1, false, refusals)?;
            }
        }
        self.expects_others = refusals[before..].iter().any(|refusal| !suspects.contains(&refusal.row));
        Ok(())
    }

    /// False, with nothing written, if it `may_yield` and met a duplicate that a lookup could have foreseen.
    fn halve(
        &self,
        conn: &mut Conn,
        rows: Rows,
        run: Range<usize>,
        may_yield: bool,
        refusals: &mut Vec<Refusal>,
    ) -> mysql::Result<bool> {
        if run.is_empty() {
            return Ok(true);
        }
        let statement = rows::statement(&self.head, rows.slice(run.clone()), &self.tail);
        let (message, code) = if !self.fits(&statement) {
            ("the row is larger than the server's max_allowed_packet".into(), 1153)
        } else {
            match conn.query_drop(statement) {
                Ok(()) => return Ok(true),
                Err(error) if Failure::of(&error) == Failure::Row => {
                    (describe(&error), crate::database::code(&error).unwrap_or(0))
                }
                Err(error) => return Err(error),
            }
        };
        if run.len() == 1 {
            let slot = self.named_column(&message, code);
            refusals.push(Refusal {
                row: run.start,
                slot,
                message,
                without_values: format!("the table refused the row (error {code})"),
            });
            return Ok(true);
        }
        if code == DUPLICATE && may_yield && !self.keys.is_empty() {
            return Ok(false);
        }
        let middle = run.start + run.len() / 2;
        self.halve(conn, rows, run.start..middle, false, refusals)?;
        self.halve(conn, rows, middle..run.end, false, refusals)
    }

    fn fits(&self, statement: &str) -> bool {
        statement.len() + 64 <= self.max_packet
    }

    /// The slot of the column that a server's message names, itself or by its key.
    fn named_column(&self, message: &str, code: u16) -> Option<usize> {
        // The value comes first in a message, and may hold anything.
        let leads = [" for key ", "FOREIGN KEY (", "CONSTRAINT ", "Check constraint ", "olumn ", "Field "];
        let named = leads.iter().find_map(|lead| message.rsplit_once(lead)).map_or("", |(_, rest)| rest);
        let named = [" at row", " failed for", ")", " (error", "' "]
            .iter()
            .fold(named, |named, end| named.split(end).next().unwrap_or(named));
        let name = named.trim_matches(['\'', '`']).rsplit(['`', '.']).next().unwrap_or_default();
        let key = self.sole_columns.iter().find(|(key, _)| code == DUPLICATE && key == name);
        let name = key.map_or(name, |(_, column)| column);
        self.columns.iter().find(|(_, column)| column.eq_ignore_ascii_case(name)).map(|(slot, _)| *slot)
    }

    /// The rows whose key is in the table or in an earlier row. A miss here only costs time.
    fn suspects(&self, conn: &mut Conn, rows: Rows, all: Range<usize>) -> mysql::Result<Vec<usize>> {
        let alike = |parts: &mut dyn Iterator<Item = &[u8]>| {
            parts
                .flat_map(|part| part.trim_ascii_end().iter().chain(b"\t"))
                .map(u8::to_ascii_lowercase)
                .collect::<Vec<u8>>()
        };
        let mut suspects = Vec::new();
        for key in &self.keys {
            let parts = |row: usize| {
                key.iter()
                    .map(|&place| rows::cells(rows.slice(row..row + 1)).nth(place).flatten())
                    .collect::<Option<Vec<_>>>()
            };
            let keyed: Vec<(usize, Vec<&[u8]>)> =
                all.clone().filter_map(|row| Some((row, parts(row)?))).collect();
            let names =
                key.iter().map(|&place| sql::name(&self.columns[place].1)).collect::<Vec<_>>().join(",");
            // Keys mostly rise, and one above the table's greatest needs no lookup.
            let greatest = self.greatest(conn, key)?;
            let asked: Vec<_> = keyed
                .iter()
                .filter(|(_, parts)| {
                    integer(parts[0]).zip(greatest).is_none_or(|(id, greatest)| id <= greatest)
                })
                .collect();
            let mut taken = HashSet::new();
            // MariaDB turns a longer list into a subquery, which may scan the table.
            for chunk in asked.chunks(900) {
                let tuples = chunk
                    .iter()
                    .flat_map(|(_, parts)| [parts.join(&b'\t'), b"\n".to_vec()])
                    .collect::<Vec<_>>()
                    .concat();
                let query = rows::statement(
                    &format!("SELECT {names} FROM {} WHERE ({names}) IN (", self.table),
                    &tuples,
                    ")",
                );
                if self.fits(&query) {
                    let found = look_up(conn, query)?;
                    taken.extend(found.iter().map(|row| alike(&mut row.iter().map(Vec::as_slice))));
                }
            }
            suspects.extend(
                keyed
                    .into_iter()
                    .filter(|(_, parts)| !taken.insert(alike(&mut parts.iter().copied())))
                    .map(|(row, _)| row),
            );
        }
        suspects.sort_unstable();
        suspects.dedup();
        Ok(suspects)
    }

    /// What no value of `key` in the table is above, if it is one integer column that may be read.
    fn greatest(&self, conn: &mut Conn, key: &[usize]) -> mysql::Result<Option<i128>> {
        let name = match key {
            [place] if self.integers.contains(place) => sql::name(&self.columns[*place].1),
            _ => return Ok(None),
        };
        let found = look_up(conn, format!("SELECT MAX({name}) FROM {}", self.table))?;
        // An empty table answers NULL.
        Ok(found.first().map(|row| integer(&row[0]).unwrap_or(i128::MIN)))
    }
}

/// The cells of each row found, with NULL as empty. A query that isn't allowed finds nothing.
fn look_up(conn: &mut Conn, query: String) -> mysql::Result<Vec<Vec<Vec<u8>>>> {
    let bytes = |cell| if let mysql::Value::Bytes(bytes) = cell { bytes } else { Vec::new() };
    match conn.query_map(query, |row: mysql::Row| row.unwrap().into_iter().map(bytes).collect()) {
        Err(error) if Failure::of(&error) != Failure::Outage => Ok(Vec::new()),
        found => found,
    }
}

fn integer(cell: &[u8]) -> Option<i128> {
    str::from_utf8(cell).ok()?.parse().ok()
}
