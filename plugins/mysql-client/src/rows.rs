//! Rows as `LOAD DATA` reads them: cells that end in a tab, and a line break after the last. Its escapes
//! are those of an SQL literal too, so the same bytes make an `INSERT`.

use std::io::Write;
use std::sync::Arc;

use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler, Value};

const NULL: &[u8] = b"\\N";
/// Starts a cell that is an SQL expression of our own making, which only an `INSERT` can take.
const EXPRESSION: &[u8] = b"\\E";

/// The most that a parameter of a prepared statement takes beyond its own bytes.
pub const PARAMETER_BYTES: usize = 12;

/// Appends a cell of UTF-8 text, or NULL.
#[inline]
pub fn push_cell(out: &mut Vec<u8>, text: Option<&[u8]>) {
    let is_special = |byte: &u8| matches!(byte, b'\\' | b'\t' | b'\n');
    match text {
        None => out.extend_from_slice(NULL),
        // A fold, unlike `any`, compiles to vector instructions.
        Some(text) if !text.iter().fold(false, |any, byte| any | is_special(byte)) => {
            out.extend_from_slice(text)
        }
        Some(text) => {
            let mut from = 0;
            for at in memchr::memchr3_iter(b'\\', b'\t', b'\n', text) {
                out.extend_from_slice(&text[from..at]);
                out.extend_from_slice(match text[at] {
                    b'\t' => b"\\t",
                    b'\n' => b"\\n",
                    _ => b"\\\\",
                });
                from = at + 1;
            }
            out.extend_from_slice(&text[from..]);
        }
    }
    out.push(b'\t');
}

/// Appends a cell that is `expression`, which holds no user's text, no tab and no line break.
pub fn push_expression(out: &mut Vec<u8>, expression: &str) {
    out.extend_from_slice(&[EXPRESSION, expression.as_bytes(), b"\t"].concat());
}

/// Ends a row of at least one cell.
#[inline]
pub fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

/// The cells of one row, still escaped; `None` for NULL.
pub fn cells(row: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    row.strip_suffix(b"\n")
        .unwrap_or(row)
        .split(|&byte| byte == b'\t')
        .map(|cell| (cell != NULL).then_some(cell))
}

/// The SQL of a cell that [`push_expression`] made.
pub fn expression(cell: &[u8]) -> Option<&[u8]> {
    cell.strip_prefix(EXPRESSION)
}

/// Appends a cell as SQL.
pub fn push_literal(sql: &mut Vec<u8>, cell: Option<&[u8]>) {
    let Some(cell) = cell else { return sql.extend_from_slice(b"NULL") };
    if let Some(expression) = expression(cell) {
        return sql.extend_from_slice(expression);
    }
    sql.push(b'\'');
    for piece in cell.split_inclusive(|&byte| byte == b'\'') {
        sql.extend_from_slice(piece);
        sql.extend(piece.ends_with(b"'").then_some(b'\''));
    }
    sql.push(b'\'');
}

/// `head`, then the rows as `(…),(…)`, then `tail`.
pub fn statement(head: &str, rows: &[u8], tail: &str) -> String {
    let mut sql = Vec::with_capacity(head.len() + rows.len() * 3 / 2 + tail.len());
    sql.extend_from_slice(head.as_bytes());
    for (index, row) in rows.split_inclusive(|&byte| byte == b'\n').enumerate() {
        sql.extend_from_slice(if index == 0 { b"(" } else { b",(" });
        for cell in cells(row) {
            push_literal(&mut sql, cell);
            sql.push(b',');
        }
        sql.pop();
        sql.push(b')');
    }
    sql.extend_from_slice(tail.as_bytes());
    String::from_utf8(sql).expect("rows are made of text")
}

/// `head`, then one row as `(?,…)`, then `tail`; and the bytes for each `?`. These are sent as they are,
/// where a literal may be twice as long.
pub fn prepared(head: &str, row: &[u8], tail: &str) -> (String, Vec<Vec<u8>>) {
    let mut sql = format!("{head}(").into_bytes();
    let mut values = Vec::new();
    for cell in cells(row) {
        match cell.and_then(bytes_of) {
            Some(bytes) => {
                values.push(bytes);
                sql.push(b'?');
            }
            None => push_literal(&mut sql, cell),
        }
        sql.push(b',');
    }
    sql.pop();
    (format!("{}){tail}", String::from_utf8_lossy(&sql)), values)
}

/// What a cell stands for, if it is text or a literal in hex.
fn bytes_of(cell: &[u8]) -> Option<Vec<u8>> {
    if let Some(expression) = cell.strip_prefix(EXPRESSION) {
        let hex = expression.strip_prefix(b"X'")?.strip_suffix(b"'")?;
        return hex.chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect();
    }
    Some(unescaped(cell))
}

fn unescaped(cell: &[u8]) -> Vec<u8> {
    if !cell.contains(&b'\\') {
        return cell.into();
    }
    let mut text = Vec::with_capacity(cell.len());
    let mut bytes = cell.iter().copied();
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            _ => byte,
        });
    }
    text
}

/// Sets the savepoint `name`. False if the transaction has used a table that has none, such as an Aria table
/// that a trigger writes to.
pub fn savepoint(conn: &mut Conn, name: &str) -> mysql::Result<bool> {
    const UNSUPPORTED: u16 = 1178;
    match conn.query_drop(format!("SAVEPOINT {name}")) {
        Err(mysql::Error::MySqlError(error)) if error.code == UNSUPPORTED => Ok(false),
        set => set.map(|()| true),
    }
}

/// What came of [`load`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loaded {
    /// Every row is in the table as it was sent.
    All,
    /// Nothing has changed, and these rows need an `INSERT`.
    Nothing,
    /// The server would have changed or refused a row, so the load was undone, but for the ids that it drew.
    Undone,
    /// Nothing has changed, and this server takes no such statement.
    Unavailable,
}

/// Loads `count` rows into `columns` of an InnoDB `table`, inside an open transaction.
///
/// `LOAD DATA LOCAL` is twice as fast as `INSERT`, but it cuts, clamps and drops with only a warning. So a
/// load with any warning is undone.
pub fn load(
    conn: &mut Conn,
    table: &str,
    columns: &str,
    rows: Vec<u8>,
    count: usize,
) -> mysql::Result<Loaded> {
    if has_expression(&rows) {
        return Ok(Loaded::Nothing);
    }
    if !savepoint(conn, "dirtygate_load")? {
        return Ok(Loaded::Unavailable);
    }
    // Whatever file the server asks for, it gets these rows.
    let rows = Arc::new(rows);
    conn.set_local_infile_handler(Some(LocalInfileHandler::new(move |_, file| file.write_all(&rows))));
    let loaded = conn.query_drop(format!(
        "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 ({columns})"
    ));
    conn.set_local_infile_handler(None);
    let is_whole = loaded.map(|()| has_taken(conn, count));
    undo_unless_whole(conn, is_whole)
}

/// Does what [`load`] does by prepared statements, which start with `head`, and which the server parses only once. Each
/// cell takes up to [`PARAMETER_BYTES`] more than it has in `rows`.
pub fn load_prepared(conn: &mut Conn, head: &str, rows: &[u8], count: usize) -> mysql::Result<Loaded> {
    /// A session keeps each statement, so there are few sizes. The last rows go as text.
    const ROWS_IN_STATEMENT: [usize; 2] = [512, 64];
    const MAX_PARAMETERS: usize = 16_384;
    if has_expression(rows) {
        return Ok(Loaded::Nothing);
    }
    if !savepoint(conn, "dirtygate_load")? {
        return Ok(Loaded::Unavailable);
    }
    let width = cells(rows.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default()).count();
    let mut insert = || {
        let (mut rest, mut left) = (rows, count);
        for size in ROWS_IN_STATEMENT.map(|size| size.min(MAX_PARAMETERS / width).max(1)) {
            if left < size {
                continue;
            }
            let row = format!("({})", vec!["?"; width].join(","));
            let prepared = conn.prep(format!("{head}{}", vec![row; size].join(",")))?;
            while left >= size {
                conn.exec_drop(&prepared, take_parameters(&mut rest, size * width))?;
                if !has_taken(conn, size) {
                    return Ok(false);
                }
                left -= size;
            }
        }
        if left == 0 {
            return Ok(true);
        }
        conn.query_drop(statement(head, rest, ""))?;
        Ok(has_taken(conn, left))
    };
    let is_whole = insert();
    undo_unless_whole(conn, is_whole)
}

/// Takes so many cells off `rows`.
fn take_parameters(rows: &mut &[u8], count: usize) -> Vec<Value> {
    let mut parameters = Vec::with_capacity(count);
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\t', b'\n', rows).take(count) {
        let cell = &rows[start..end];
        parameters.push(if cell == NULL { Value::NULL } else { Value::Bytes(unescaped(cell)) });
        start = end + 1;
    }
    *rows = &rows[start..];
    parameters
}

fn has_expression(rows: &[u8]) -> bool {
    memchr::memmem::find_iter(rows, EXPRESSION).any(|at| at == 0 || matches!(rows[at - 1], b'\t' | b'\n'))
}

/// Whether the last statement has added so many rows, just as they were sent.
fn has_taken(conn: &Conn, count: usize) -> bool {
    conn.warnings() == 0 && conn.affected_rows() == count as u64
}

fn undo_unless_whole(conn: &mut Conn, is_whole: mysql::Result<bool>) -> mysql::Result<Loaded> {
    let verdict = match is_whole {
        Ok(true) => return Ok(Loaded::All),
        Ok(false) => Loaded::Undone,
        Err(error) => match crate::Failure::of(&error) {
            crate::Failure::Outage => return Err(error),
            crate::Failure::Row => Loaded::Undone,
            _ => Loaded::Unavailable,
        },
    };
    conn.query_drop("ROLLBACK TO SAVEPOINT dirtygate_load").map(|()| verdict)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_null_an_expression_or_another_cell() {
        let mut rows = Vec::new();
        [Some(&b"\\N"[..]), Some(b"\\Enow()"), Some(b"a\tb\n'\\"), None]
            .into_iter()
            .for_each(|cell| push_cell(&mut rows, cell));
        push_expression(&mut rows, "0x00");
        end_row(&mut rows);
        assert_eq!(statement("", &rows, ""), r"('\\N','\\Enow()','a\tb\n''\\',NULL,0x00)");
    }
}
