//! Looks a batch's unique keys up in the table, to foresee which rows are duplicates.

use std::collections::HashSet;
use std::ops::Range;

use dirtygate_connector::Rows;
use dirtygate_mysql_client::{Failure, rows, sql};
use dirtygate_sql::Mode;
use mysql::Conn;
use mysql::prelude::Queryable;

use super::TableSettings;
use super::describe::Table;
use super::sender::Sender;
use crate::database::UniqueKey;
use crate::definition::Definition;

pub(super) struct Keys {
    /// Quoted.
    table: String,
    columns: Vec<Definition>,
    /// Each unique key that refuses a duplicate and whose columns are all written, by their places in a row.
    keys: Vec<Vec<usize>>,
}

/// A row, and its cells for one key.
struct Keyed<'a> {
    row: usize,
    parts: Vec<&'a [u8]>,
}

impl Keys {
    /// `columns` are those that are written.
    pub fn new(settings: &TableSettings, table: &Table, columns: Vec<Definition>) -> Self {
        let places = |key: &UniqueKey| {
            key.columns.iter().map(|part| columns.iter().position(|column| column.name == *part)).collect()
        };
        let refuses_duplicates = settings.mode == Mode::Insert;
        let keys = if refuses_duplicates {
            table.unique_keys.iter().filter_map(places).collect()
        } else {
            Vec::new()
        };
        Self { table: sql::table(&settings.table), keys, columns }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The rows whose key is in the table or in an earlier row. A miss here only costs time.
    pub fn suspects(
        &self,
        conn: &mut Conn,
        sender: &Sender,
        rows: Rows,
        all: Range<usize>,
    ) -> mysql::Result<Vec<usize>> {
        let mut suspects = Vec::new();
        for key in &self.keys {
            let keyed = keyed_rows(key, &rows, all.clone());
            let mut taken = self.taken(conn, sender, key, &keyed)?;
            for Keyed { row, parts } in keyed {
                if !taken.insert(normalize(parts.into_iter())) {
                    suspects.push(row);
                }
            }
        }
        suspects.sort_unstable();
        suspects.dedup();
        Ok(suspects)
    }

    /// Those values of `key` among `keyed` that the table has, normalized.
    fn taken(
        &self,
        conn: &mut Conn,
        sender: &Sender,
        key: &[usize],
        keyed: &[Keyed],
    ) -> mysql::Result<HashSet<Vec<u8>>> {
        // Keys mostly rise, and one above the table's greatest needs no lookup.
        let greatest = match *key {
            [place] if self.columns[place].is_integer() => self.greatest(conn, &self.columns[place].name)?,
            _ => None,
        };
        let may_be_taken = |keyed: &&Keyed| match (integer(keyed.parts[0]), greatest) {
            (Some(id), Some(greatest)) => id <= greatest,
            _ => true,
        };
        let asked: Vec<&Keyed> = keyed.iter().filter(may_be_taken).collect();

        let names: Vec<String> = key.iter().map(|&place| sql::name(&self.columns[place].name)).collect();
        let names = names.join(",");
        let head = format!("SELECT {names} FROM {} WHERE ({names}) IN (", self.table);
        let mut taken = HashSet::new();
        // MariaDB turns a longer list into a subquery, which may scan the table.
        for chunk in asked.chunks(900) {
            let mut tuples = Vec::new();
            for keyed in chunk {
                tuples.extend(keyed.parts.join(&b'\t'));
                tuples.push(b'\n');
            }
            let query = rows::statement(&head, &tuples, ")");
            if sender.fits(query.len()) {
                let found = look_up(conn, query)?;
                taken.extend(found.iter().map(|row| normalize(row.iter().map(Vec::as_slice))));
            }
        }
        Ok(taken)
    }

    /// What no value of the integer `column` is above, if it may be read.
    pub fn greatest(&self, conn: &mut Conn, column: &str) -> mysql::Result<Option<i128>> {
        let found = look_up(conn, format!("SELECT MAX({}) FROM {}", sql::name(column), self.table))?;
        // An empty table answers NULL.
        Ok(found.first().map(|row| integer(&row[0]).unwrap_or(i128::MIN)))
    }
}

/// The rows among `all` that have no NULL in `key`.
fn keyed_rows<'a>(key: &[usize], rows: &'a Rows, all: Range<usize>) -> Vec<Keyed<'a>> {
    let mut keyed = Vec::new();
    for row in all {
        let cell = |&place: &usize| rows::cells(rows.slice(row..row + 1)).nth(place).flatten();
        if let Some(parts) = key.iter().map(cell).collect() {
            keyed.push(Keyed { row, parts });
        }
    }
    keyed
}

/// A key's value without what most collations ignore: letter case and trailing space.
fn normalize<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut normalized = Vec::new();
    for part in parts {
        normalized.extend(part.trim_ascii_end().iter().map(u8::to_ascii_lowercase));
        normalized.push(b'\t');
    }
    normalized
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
