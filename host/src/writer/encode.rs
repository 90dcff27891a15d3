//! Encodes clean rows as CSV or as JSON Lines. This runs on the checking threads.

use crate::record::json::push_string;
use crate::record::{Destination, Field, Kind, Row, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Csv,
    Jsonl,
    #[cfg(feature = "mysql")]
    Table,
    /// Rows are only counted.
    Nothing,
}

impl Format {
    /// Whether the first header or record fixes the columns.
    pub fn fixes_columns(self) -> bool {
        !matches!(self, Self::Jsonl | Self::Nothing)
    }

    /// What comes before the first row.
    pub fn header(self, shape: &Shape) -> Vec<u8> {
        let mut out = Vec::new();
        if self == Self::Csv && !shape.names.is_empty() {
            let cells = shape.labels.iter().map(|name| if name.is_empty() { None } else { Some(name) });
            push_csv_row(cells, &mut out);
        }
        out
    }

    #[inline]
    pub fn push(self, row: &Row, shape: &Shape, table: Option<&Destination>, out: &mut Vec<u8>) {
        match self {
            #[cfg(feature = "mysql")]
            Self::Table => {
                if let Some(to) = table {
                    super::table::push_row(row, to, out);
                }
            }
            Self::Csv if shape.names.len() == 1 => push_lone_cell(row.by_slot().next().flatten(), out),
            Self::Csv => push_csv_row(row.by_slot().map(|field| field.map(Field::text)), out),
            Self::Jsonl => push_object(row, shape, out),
            Self::Nothing => {}
        }
    }
}

/// A blank line would be read back as no record, so such a cell is quoted, null or not.
fn push_lone_cell(field: Option<&Field>, out: &mut Vec<u8>) {
    let text = field.map(Field::text).unwrap_or_default();
    if text.trim_ascii().is_empty() {
        out.extend_from_slice(format!("\"{text}\"\n").as_bytes());
    } else {
        push_csv_row([Some(text)].into_iter(), out);
    }
}

/// Null is an empty cell, and empty text is a pair of quotes.
pub(crate) fn push_csv_row(cells: impl Iterator<Item = Option<impl AsRef<str>>>, out: &mut Vec<u8>) {
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let Some(cell) = cell else { continue };
        let cell = cell.as_ref().as_bytes();
        if !cell.is_empty() && !cell.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
            out.extend_from_slice(cell);
            continue;
        }
        out.push(b'"');
        for piece in cell.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(piece);
            if piece.ends_with(b"\"") {
                out.push(b'"');
            }
        }
        out.push(b'"');
    }
    out.push(b'\n');
}

#[inline]
fn push_key(name: &str, out: &mut Vec<u8>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    push_string(name, out);
    out.push(b':');
}

#[inline]
fn push_value(field: &Field, out: &mut Vec<u8>) {
    let value = field.value.as_bytes();
    match field.kind {
        Kind::Null | Kind::Close => out.extend_from_slice(b"null"),
        Kind::Cell | Kind::Text | Kind::Expression => push_string(&field.value, out),
        Kind::Escaped => {
            out.push(b'"');
            out.extend_from_slice(value);
            out.push(b'"');
        }
        Kind::Number | Kind::Boolean => out.extend_from_slice(value),
        // In JSON a line break can only be space between values.
        Kind::Json | Kind::Open => {
            out.extend(value.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }))
        }
    }
}

fn push_object(row: &Row, shape: &Shape, out: &mut Vec<u8>) {
    out.push(b'{');
    if shape.is_fixed {
        push_fixed_members(row, shape, out);
    } else {
        push_own_members(row, shape, out);
    }
    out.extend_from_slice(b"}\n");
}

/// The shape's columns, in its order.
#[inline]
fn push_fixed_members(row: &Row, shape: &Shape, out: &mut Vec<u8>) {
    for (label, field) in shape.labels.iter().zip(row.by_slot()) {
        push_key(label, out);
        match field {
            Some(field) => push_value(field, out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

/// The record's fields, in its order, and then a null for each declared column that it lacks at the top level.
#[inline]
fn push_own_members(row: &Row, shape: &Shape, out: &mut Vec<u8>) {
    for field in &row.fields {
        if field.kind == Kind::Close {
            out.push(b'}');
            continue;
        }
        let key = match field.slot {
            Some(slot) if field.key_at == 0 => shape.names[slot].as_str(),
            _ => &field.name[field.key_at..],
        };
        push_key(key, out);
        if field.kind == Kind::Open { out.push(b'{') } else { push_value(field, out) }
    }
    for (name, place) in shape.names.iter().zip(&row.placed) {
        if place.is_none() && !name.contains('.') {
            push_key(name, out);
            out.extend_from_slice(b"null");
        }
    }
}
