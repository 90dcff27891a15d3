//! The `SELECT` that a reader's settings come to, from any key onwards.

use dirtygate_mysql_client::sql;
use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{Column, Conn};

use super::TableSettings;

/// A result row is the record's columns, then the key's, then an instant for each of `with_offsets`.
pub(super) struct Query {
    pub columns: Vec<Column>,
    pub key: Vec<Column>,
    /// Places in `columns`.
    pub with_offsets: Vec<usize>,
    list: String,
    from: String,
    /// The user's own query, if nothing needs to be put around it.
    whole: Option<String>,
    conditions: Vec<String>,
    key_parts: Vec<String>,
}

fn literal(text: &str) -> String {
    let mut literal = Vec::new();
    sql::push_text(&mut literal, text.as_bytes());
    String::from_utf8(literal).expect("made of text")
}

fn is_time(column: &Column) -> bool {
    use ColumnType::{MYSQL_TYPE_DATE, MYSQL_TYPE_DATETIME, MYSQL_TYPE_TIMESTAMP};
    matches!(column.column_type(), MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATE)
}

/// For a column of times, digits alone count from 1970, in seconds or a thousandth, millionth or billionth.
fn start_literal(column: &Column, start: &str) -> String {
    let is_epoch = is_time(column)
        && start.bytes().all(|digit| digit.is_ascii_digit())
        && start.len() != 8
        && !start.is_empty();
    if !is_epoch {
        return literal(start);
    }
    let (seconds, fraction) = start.split_at(start.len() - start.len().saturating_sub(8) / 3 * 3);
    format!("FROM_UNIXTIME({seconds}.{fraction:0<6.6})")
}

impl Query {
    pub fn plan(conn: &mut Conn, settings: &TableSettings) -> mysql::Result<Self> {
        let own = settings.query.as_ref().map(|query| query.trim().trim_end_matches(';'));
        // The line breaks end a comment at the end of the user's SQL.
        let from = own.map_or_else(
            || sql::table(settings.table.as_deref().unwrap_or_default()),
            |query| format!("({query}\n) source"),
        );
        let column = |(name, value): &(String, Option<String>)| {
            value
                .as_ref()
                .map_or(sql::name(name), |value| format!("{} AS {}", literal(value), sql::name(name)))
        };
        let list = if settings.columns.is_empty() {
            "*".into()
        } else {
            settings.columns.iter().map(column).collect::<Vec<_>>().join(",")
        };
        let mut key_names = Vec::from_iter(settings.increment.as_ref().map(|(column, ..)| column.clone()));
        if let (Some(table), None) = (&settings.table, own)
            && let Some(key) =
                crate::database::unique_keys(conn, table)?.into_iter().find(|key| key.name == "PRIMARY")
        {
            key_names.extend(key.columns);
        }
        let mut key_parts: Vec<String> = key_names.iter().map(|name| sql::name(name)).collect();
        key_parts.dedup();
        let conditions = settings.condition.iter().map(|condition| format!("({condition}\n)")).collect();
        let is_alone = settings.columns.is_empty() && settings.condition.is_none() && key_parts.is_empty();
        let whole = own.filter(|_| is_alone).map(str::to_owned);
        let mut query = Self {
            columns: Vec::new(),
            key: Vec::new(),
            with_offsets: Vec::new(),
            list,
            from,
            whole,
            conditions,
            key_parts,
        };
        query.columns = conn.prep(query.text(None))?.columns().to_vec();
        query.key = query.columns.split_off(query.columns.len() - query.key_parts.len());
        for (part, column) in query.key_parts.iter_mut().zip(&query.key) {
            // These sort by a member's number, but would compare with a literal as text.
            if column
                .flags()
                .intersects(mysql::consts::ColumnFlags::ENUM_FLAG | mysql::consts::ColumnFlags::SET_FLAG)
            {
                part.push_str("+0");
            }
        }
        if let Some((_, start, is_included)) = &settings.increment {
            let operator = if *is_included { ">=" } else { ">" };
            let bound =
                start.as_ref().map(|start| format!("{operator} {}", start_literal(&query.key[0], start)));
            query.conditions.extend(
                bound
                    .or(settings.poll_interval.map(|_| "IS NOT NULL".into()))
                    .map(|bound| format!("{} {bound}", query.key_parts[0])),
            );
        }
        Ok(query)
    }

    /// Has the `TIMESTAMP`s among `names` read as instants. Says whether all of them are.
    pub fn give_offsets(&mut self, names: &[&String]) -> bool {
        let is_instant = |column: &Column| {
            column.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP
                && names.iter().any(|name| name.eq_ignore_ascii_case(&column.name_str()))
        };
        self.with_offsets = (0..self.columns.len()).filter(|&at| is_instant(&self.columns[at])).collect();
        !names.is_empty() && self.with_offsets.len() == names.len()
    }

    /// `after` holds a literal for each part of the key.
    pub fn text(&self, after: Option<&[String]>) -> String {
        if let Some(whole) = self.whole.as_ref().filter(|_| self.with_offsets.is_empty()) {
            return whole.clone();
        }
        let instants = self
            .with_offsets
            .iter()
            .map(|&at| format!("FLOOR(UNIX_TIMESTAMP({}))", sql::name(&self.columns[at].name_str())));
        let extras = self
            .key_parts
            .iter()
            .cloned()
            .chain(instants)
            .enumerate()
            .map(|(at, extra)| format!(",{extra} AS `dirtygate {at}`"));
        // Spelt out, since not every server uses an index for `(a, b) > (1, 2)`.
        let beyond = after.map(|after| {
            let parts = self.key_parts.iter().zip(after).rev();
            parts.fold("FALSE".to_owned(), |rest, (part, value)| match value.as_str() {
                "NULL" => format!("({part} IS NOT NULL OR {rest})"),
                _ => format!("({part} > {value} OR {part} = {value} AND {rest})"),
            })
        });
        let conditions: Vec<&str> = self.conditions.iter().chain(&beyond).map(String::as_str).collect();
        let clause =
            |word: &str, text: String| if text.is_empty() { text } else { format!(" {word} {text}") };
        let (filter, order) =
            (clause("WHERE", conditions.join(" AND ")), clause("ORDER BY", self.key_parts.join(",")));
        format!("SELECT {}{} FROM {}{filter}{order}", self.list, extras.collect::<String>(), self.from)
    }
}
