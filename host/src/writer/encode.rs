//! Spells clean rows as CSV or as JSON Lines. This runs on the checking threads.

use crate::record::json::push_string;
use crate::record::{Field, Kind, Row, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Csv,
    Jsonl,
    /// Rows are only counted.
    Nothing,
}

impl Format {
    /// Whether the first header or record fixes the columns.
    pub fn fixes_columns(self) -> bool {
        self == Self::Csv
    }

    /// What comes before the first row.
    pub fn header(self, shape: &Shape) -> Vec<u8> {
        let mut out = Vec::new();
        if self == Self::Csv && !shape.names.is_empty() {
            push_csv_row(shape.names.iter().map(|name| Some(name).filter(|name| !name.is_empty())), &mut out);
        }
        out
    }

    #[inline]
    pub fn push(self, row: &Row, shape: &Shape, out: &mut Vec<u8>) {
        match self {
            Self::Csv => push_csv_row(row.by_slot().map(|field| field.map(Field::text)), out),
            Self::Jsonl => push_object(row, shape, out),
            Self::Nothing => {}
        }
    }
}

/// Null is an empty cell, and empty text is a pair of quotes.
pub(crate) fn push_csv_row(cells: impl Iterator<Item = Option<impl AsRef<str>>>, out: &mut Vec<u8>) {
    for (index, cell) in cells.enumerate() {
        out.extend((index > 0).then_some(b','));
        let Some(cell) = cell else { continue };
        let cell = cell.as_ref().as_bytes();
        if !cell.is_empty() && !cell.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
            out.extend_from_slice(cell);
            continue;
        }
        out.push(b'"');
        for piece in cell.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(piece);
            out.extend(piece.ends_with(b"\"").then_some(b'"'));
        }
        out.push(b'"');
    }
    out.push(b'\n');
}

fn push_object(row: &Row, shape: &Shape, out: &mut Vec<u8>) {
    let key = |name: &str, out: &mut Vec<u8>| {
        if out.last() != Some(&b'{') {
            out.push(b',');
        }
        push_string(name, out);
        out.push(b':');
    };
    out.push(b'{');
    for field in &row.fields {
        if field.kind != Kind::Close {
            let declared = field.slot.filter(|_| field.key_at == 0).map(|slot| shape.names[slot].as_str());
            key(declared.unwrap_or(&field.name[field.key_at..]), out);
        }
        let value = field.value.as_bytes();
        match field.kind {
            Kind::Null => out.extend_from_slice(b"null"),
            Kind::Cell | Kind::Text => push_string(&field.value, out),
            Kind::Escaped => [b"\"", value, b"\""].iter().for_each(|part| out.extend_from_slice(part)),
            Kind::Number | Kind::Boolean => out.extend_from_slice(value),
            // In JSON a line break can only be space between values.
            Kind::Json => {
                out.extend(value.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }))
            }
            Kind::Open => out.push(b'{'),
            Kind::Close => out.push(b'}'),
        }
    }
    for (name, _) in
        shape.names.iter().zip(&row.placed).filter(|(name, place)| place.is_none() && !name.contains('.'))
    {
        key(name, out);
        out.extend_from_slice(b"null");
    }
    out.extend_from_slice(b"}\n");
}
