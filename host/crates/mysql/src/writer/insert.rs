//! Gets a batch into a table, and finds the rows that the server refuses without trying all one by one.
//!
//! Duplicates are the common refusal, and can be foreseen: once one is met, each batch's keys are looked up
//! first, and only the suspects go singly, so that the verdict and its words are still the server's. Any
//! other refusal is found by halving the statement, unless each failed half would use up ids.

use std::ops::Range;

use dirtygate_connector::{Refusal, Rows};
use dirtygate_mysql_client::rows::{self, Loaded};
use dirtygate_mysql_client::sql;
use dirtygate_sql::{Mode, Sent, find_refusals};
use mysql::Conn;

use super::TableSettings;
use super::counter::Counter;
use super::describe::Table;
use super::keys::Keys;
use super::sender::{Refused, Sender};
use crate::definition::Definition;

const DUPLICATE: u16 = 1062;
/// Below this many rows, a load saves less than its extra round trips cost.
const FEWEST_LOADED: usize = 100;
/// Rows that draw ids go singly until a statement may hold this many.
const FEWEST_STAKED: usize = 50;

/// A quicker way for many rows, which takes all of them as they are, or none.
#[derive(Clone, Copy, PartialEq)]
enum Loader {
    LocalFile,
    Prepared,
}

pub(super) struct Inserter {
    table: String,
    /// The written columns as the table names them, each with its slot.
    columns: Vec<(usize, String)>,
    list: String,
    /// The name of each unique key of one column, and that column's.
    sole_columns: Vec<(String, String)>,
    sender: Sender,
    keys: Keys,
    counter: Option<Counter>,
    mode: Mode,
    max_rows: usize,
    /// `None` where rows go only as the text of `INSERT`s.
    loader: Option<Loader>,
    expects_duplicates: bool,
    /// The last batch had a refusal that no lookup foresaw, so a load would likely be undone.
    expects_others: bool,
}

/// A batch on its way into the table.
struct Batch<'a> {
    conn: &'a mut Conn,
    rows: Rows<'a>,
    /// Some rows leave their id to the table's counter.
    draws_ids: bool,
    refusals: Vec<Refusal>,
}

impl Inserter {
    /// `by_slot` has the table's column for each of the job's.
    pub fn new(settings: &TableSettings, table: &Table, by_slot: &[Definition]) -> Self {
        let written = || by_slot.iter().enumerate().filter(|(_, column)| !column.is_generated);
        let definitions: Vec<_> = written().map(|(_, column)| column.clone()).collect();
        let counter = table.counted_column.as_ref().map(|counted| {
            Counter::new(counted, definitions.iter().position(|column| column.name == counted.name))
        });
        let quickest = if table.takes_local_files { Loader::LocalFile } else { Loader::Prepared };
        Self {
            table: sql::table(&settings.table),
            columns: written().map(|(slot, column)| (slot, column.name.clone())).collect(),
            list: written().map(|(_, column)| sql::name(&column.name)).collect::<Vec<_>>().join(","),
            sole_columns: table
                .unique_keys
                .iter()
                .filter(|key| key.columns.len() == 1)
                .map(|key| (key.name.clone(), key.columns[0].clone()))
                .collect(),
            sender: Sender::new(settings, table, definitions.clone()),
            keys: Keys::new(settings, table, definitions),
            counter,
            mode: settings.mode,
            // Without transactions a failed statement keeps its first rows, which halving would double.
            max_rows: if table.is_transactional { settings.batch_size.unwrap_or(usize::MAX) } else { 1 },
            loader: (table.is_transactional && settings.mode == Mode::Insert).then_some(quickest),
            expects_duplicates: false,
            expects_others: false,
        }
    }

    pub fn insert(&mut self, conn: &mut Conn, rows: Rows) -> mysql::Result<Vec<Refusal>> {
        self.sender.forget_savepoint();
        let draws_ids = self.counter.as_ref().is_some_and(|counter| {
            (0..rows.ends.len()).any(|row| counter.is_drawn_by(rows.slice(row..row + 1)))
        });
        let mut batch = Batch { conn, rows, draws_ids, refusals: Vec::new() };
        let inserted = self.insert_all(&mut batch);
        if draws_ids && let Some(counter) = &self.counter {
            inserted.map_err(|error| counter.explain(error))?;
            // MySQL hands out the last id again and again, and each such row would update the one before.
            if self.mode == Mode::Update
                && self.keys.greatest(batch.conn, &counter.column)? == Some(counter.last_id)
            {
                return Err(counter.full());
            }
        } else {
            inserted?;
        }
        batch.refusals.sort_by_key(|refusal| refusal.row);
        Ok(batch.refusals)
    }

    fn insert_all(&mut self, batch: &mut Batch) -> mysql::Result<()> {
        let count = batch.rows.ends.len();
        let mut start = 0;
        while start < count {
            let stake = self.stake(batch);
            let end = start + (count - start).min(self.max_rows).min(stake.max(FEWEST_STAKED));
            if let Some(counter) = &mut self.counter {
                counter.count(end - start);
            }
            if stake < end - start {
                self.singly(batch, start..end)?;
            } else {
                // A load rounds the ids that it draws up, so many small ones would leave many gaps.
                let may_load = stake >= count.min(self.max_rows);
                self.insert_some(batch, start..end, may_load)?;
            }
            start = end;
        }
        Ok(())
    }

    /// The most rows that one statement may hold, for the sake of the table's ids.
    fn stake(&self, batch: &Batch) -> usize {
        self.counter.as_ref().filter(|_| batch.draws_ids).map_or(usize::MAX, Counter::stake)
    }

    fn insert_some(&mut self, batch: &mut Batch, all: Range<usize>, may_load: bool) -> mysql::Result<()> {
        let looks_up = self.expects_duplicates && all.len() > 1;
        let mut suspects = Vec::new();
        if looks_up {
            suspects = self.keys.suspects(batch.conn, &self.sender, batch.rows, all.clone())?;
        }
        let starts = [all.start].into_iter().chain(suspects.iter().map(|row| row + 1));
        let ends = suspects.iter().copied().chain([all.end]);
        let runs: Vec<Range<usize>> = starts.zip(ends).map(|(start, end)| start..end).collect();
        let before = batch.refusals.len();
        let loaded = if may_load { self.load(batch, &runs)? } else { Loaded::Nothing };
        if batch.draws_ids && loaded == Loaded::Undone {
            self.singly_after_failure(batch, all)?;
            self.learn_from(loaded, &batch.refusals[before..]);
            return Ok(());
        }
        // A duplicate that comes unforeseen costs ids, so the lookups then go on.
        self.expects_duplicates = !suspects.is_empty() || batch.draws_ids && self.expects_duplicates;
        for run in runs {
            if loaded != Loaded::All && !run.is_empty() {
                let refused = self.sender.together(batch.conn, batch.rows, run.clone())?;
                let is_foreseeable = refused.as_ref().is_some_and(|refused| self.is_foreseeable(refused));
                if is_foreseeable && !looks_up && run.len() > 1 && !batch.draws_ids {
                    // Nothing is written yet, and a lookup finds the duplicates sooner than halving would.
                    self.expects_duplicates = true;
                    return self.insert_some(batch, all, may_load);
                }
                if self.settle(batch, run.clone(), refused)? == Sent::Undone {
                    find_refusals(run.clone(), &mut |half| self.send(batch, half))?;
                }
            }
            if run.end < all.end {
                self.send(batch, run.end..run.end + 1)?;
            }
        }
        self.expects_others = batch.refusals[before..].iter().any(|refusal| !suspects.contains(&refusal.row));
        self.learn_from(loaded, &batch.refusals[before..]);
        Ok(())
    }

    /// If a load was undone and no row was at fault, the table warns at every load.
    fn learn_from(&mut self, loaded: Loaded, refusals: &[Refusal]) {
        if loaded == Loaded::Undone && refusals.is_empty() {
            self.loader = None;
        }
    }

    fn load(&mut self, batch: &mut Batch, runs: &[Range<usize>]) -> mysql::Result<Loaded> {
        let count = runs.iter().map(Range::len).sum();
        let Some(loader) = self.loader.filter(|_| !self.expects_others && count >= FEWEST_LOADED) else {
            return Ok(Loaded::Nothing);
        };
        let bytes = runs.iter().map(|run| batch.rows.slice(run.clone())).collect::<Vec<_>>().concat();
        self.sender.forget_savepoint();
        let loaded = match loader {
            Loader::LocalFile => rows::load(batch.conn, &self.table, &self.list, bytes, count)?,
            Loader::Prepared => self.sender.load_prepared(batch.conn, &bytes, count)?,
        };
        if loaded == Loaded::Unavailable {
            self.loader = (loader == Loader::LocalFile).then_some(Loader::Prepared);
        }
        Ok(loaded)
    }

    fn send(&mut self, batch: &mut Batch, run: Range<usize>) -> mysql::Result<Sent> {
        let refused = self.sender.together(batch.conn, batch.rows, run.clone())?;
        self.settle(batch, run, refused)
    }

    /// Acts on the server's answer to the one statement that held `run`.
    fn settle(
        &mut self,
        batch: &mut Batch,
        run: Range<usize>,
        refused: Option<Refused>,
    ) -> mysql::Result<Sent> {
        match refused {
            None => {}
            Some(refused) if run.len() == 1 => self.refuse(batch, run.start, refused)?,
            Some(_) if batch.draws_ids => self.singly_after_failure(batch, run)?,
            Some(_) => return Ok(Sent::Undone),
        }
        Ok(Sent::Settled)
    }

    fn singly_after_failure(&mut self, batch: &mut Batch, run: Range<usize>) -> mysql::Result<()> {
        if let Some(counter) = &mut self.counter {
            counter.start_over();
        }
        self.singly(batch, run)
    }

    /// Gives each row a statement of its own, so that a refused one uses up no id but its own.
    fn singly(&mut self, batch: &mut Batch, mut run: Range<usize>) -> mysql::Result<()> {
        while !run.is_empty() {
            let (taken, refused) = self.sender.singly(batch.conn, batch.rows, run.clone())?;
            run.start += taken;
            let Some(refused) = refused else { continue };
            if self.is_foreseeable(&refused) {
                self.expects_duplicates = true;
            } else if let Some(counter) = &mut self.counter {
                counter.start_over();
            }
            self.refuse(batch, run.start, refused)?;
            run.start += 1;
        }
        Ok(())
    }

    fn is_foreseeable(&self, refused: &Refused) -> bool {
        refused.code == DUPLICATE && !self.keys.is_empty()
    }

    /// Fails if the fault is the table's after all.
    fn refuse(&self, batch: &mut Batch, row: usize, refused: Refused) -> mysql::Result<()> {
        let name = self.named_column(&refused);
        // MySQL hands out the last id again and again, and calls each such row a duplicate.
        if let Some(counter) = &self.counter
            && refused.code == DUPLICATE
            && name == counter.column
            && refused.message.contains(&format!("'{}'", counter.last_id))
            && counter.is_drawn_by(batch.rows.slice(row..row + 1))
        {
            return Err(counter.full());
        }
        let column = self.columns.iter().find(|(_, column)| column.eq_ignore_ascii_case(name));
        batch.refusals.push(Refusal {
            row,
            slot: column.map(|(slot, _)| *slot),
            without_values: format!("the table refused the row (error {})", refused.code),
            message: refused.message,
        });
        Ok(())
    }

    /// The column that a server's message names, itself or by its key.
    fn named_column<'a>(&'a self, Refused { message, code }: &'a Refused) -> &'a str {
        // The value comes first in a message, and may hold anything.
        let leads = [" for key ", "FOREIGN KEY (", "CONSTRAINT ", "Check constraint ", "olumn ", "Field "];
        let named = leads.iter().find_map(|lead| message.rsplit_once(lead)).map_or("", |(_, rest)| rest);
        let named = [" at row", " failed for", ")", " (error", "' "]
            .iter()
            .fold(named, |named, end| named.split(end).next().unwrap_or(named));
        let name = named.trim_matches(['\'', '`']).rsplit(['`', '.']).next().unwrap_or_default();
        let key = self.sole_columns.iter().find(|(key, _)| *code == DUPLICATE && key == name);
        key.map_or(name, |(_, column)| column)
    }
}
