//! Encodes clean rows as CSV or as JSON Lines. This runs on the checking threads.

use dirtygate_record::error::Result;
use dirtygate_record::json::push_string;
use dirtygate_record::values::{Template, Values};
use dirtygate_record::{Field, Kind, Row, Shape, Syntax, push_csv_row};

use super::values;
use crate::{Binding, Encoder, Target};

/// The target and the encoder of rows that are lines of text.
#[derive(Clone, Copy)]
pub struct TextEncoder(pub Syntax);

impl TextEncoder {
    /// What comes before the first row of a file.
    pub fn header(self, shape: &Shape) -> Vec<u8> {
        let mut out = Vec::new();
        if self.0 == Syntax::Csv && !shape.names.is_empty() {
            push_csv_row(shape.labels.iter().map(|name| (!name.is_empty()).then_some(name)), &mut out);
        }
        out
    }
}

impl Target for TextEncoder {
    fn fixes_columns(&self) -> bool {
        self.0 == Syntax::Csv
    }

    fn bind(&self, _: Binding) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(*self))
    }
}

impl Encoder for TextEncoder {
    fn encode(&self, row: &Row, shape: &Shape, out: &mut Vec<u8>) {
        match self.0 {
            Syntax::Csv if shape.names.len() == 1 => push_lone_cell(row.by_slot().next().flatten(), out),
            Syntax::Csv => push_csv_row(row.by_slot().map(|field| field.map(Field::text)), out),
            Syntax::JsonLines => push_object(row, shape, out),
        }
    }

    fn takes_as_is(&self, syntax: Syntax) -> bool {
        self.0 == syntax
    }

    fn template(&self, model: &Row, shape: &Shape) -> Option<Template> {
        match self.0 {
            Syntax::Csv => values::csv_template(model),
            Syntax::JsonLines => Some(values::json_template(model, shape)),
        }
    }

    fn encode_values(&self, model: &Row, shape: &Shape, values: &mut Values) {
        match self.0 {
            Syntax::Csv => values::encode_as_csv(model, shape, values),
            Syntax::JsonLines => values::encode_as_json(model, values),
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
        Kind::Cell | Kind::Text | Kind::Expression | Kind::NotFinite => push_string(&field.value, out),
        Kind::Typed => unreachable!("this encoder keeps no value typed"),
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
