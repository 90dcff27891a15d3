//! Looks a batch's unique keys up in the table, to foresee which rows are duplicates.

use std::collections::HashSet;
use std::ops::Range;

use dirtygate_mysql_client::{Failure, rows, sql};
use mysql::Conn;
use mysql::prelude::Queryable;

use super::describe::Table;
use super::sender::Sender;
use super::{Mode, TableSettings};
use crate::database::UniqueKey;
use crate::record::Definition;
use crate::writer::Rows;

pub(super) struct Keys {
    /// Quoted.
    table: String,
    columns: Vec<Definition>,
    /// Each unique key that refuses a duplicate and whose columns are all written, by their places in a row.
    keys: Vec<Vec<usize>>,
}

impl Keys {
    /// `columns` are those that are written.
    pub fn new(settings: &TableSettings, table: &Table, columns: Vec<Definition>) -> Self {
        let places = |key: &UniqueKey| {
            key.columns.iter().map(|part| columns.iter().position(|column| column.name == *part)).collect()
        };
        let refusing = table.unique_keys.iter().filter(|_| settings.mode == Mode::Insert);
        Self { table: sql::table(&settings.table), keys: refusing.filter_map(places).collect(), columns }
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
                key.iter().map(|&place| sql::name(&self.columns[place].name)).collect::<Vec<_>>().join(",");
            // Keys mostly rise, and one above the table's greatest needs no lookup.
            let greatest = match key[..] {
                [place] if self.columns[place].is_integer() => {
                    self.greatest(conn, &self.columns[place].name)?
                }
                _ => None,
            };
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
                if sender.fits(query.len()) {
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

    /// What no value of the integer `column` is above, if it may be read.
    pub fn greatest(&self, conn: &mut Conn, column: &str) -> mysql::Result<Option<i128>> {
        let found = look_up(conn, format!("SELECT MAX({}) FROM {}", sql::name(column), self.table))?;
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
