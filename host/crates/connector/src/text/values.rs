//! Encodes the fast path's values as CSV or as JSON Lines, a column at a time, to the bytes that `encode` makes of a row.

use dirtygate_record::json::{escape_string, push_string};
use dirtygate_record::values::{Outcome, Short, Template, Values, text_of};
use dirtygate_record::{BLOCK, Kind, Row, Shape, push_quoted_cell};

const NEED_QUOTES: [u8; 4] = *b",\"\n\r";

/// `None` for a lone column that the input lacks.
pub(super) fn csv_template(model: &Row) -> Option<Template> {
    let mut template = Template::default();
    for (slot, place) in model.placed.iter().enumerate() {
        template.push_text(if slot == 0 { b"" } else { b"," });
        if let Some(place) = *place {
            template.push_column(place as usize);
        }
    }
    template.push_text(b"\n");
    (model.placed != [None]).then_some(template)
}

pub(super) fn encode_as_csv(model: &Row, shape: &Shape, values: &mut Values) {
    for (place, field) in model.fields.iter().enumerate().filter(|(_, field)| field.slot.is_some()) {
        // A blank line would be read back as no record.
        if shape.names.len() == 1 {
            values.all(place).decide(|value, _| {
                if value.trim_ascii().is_empty() { Outcome::Suspect } else { Outcome::Same }
            });
        }
        if matches!(field.kind, Kind::Cell | Kind::Json) {
            values
                .sift(
                    place,
                    #[inline(always)]
                    |value| (value.find(NEED_QUOTES) == 0) & (value.len > 0),
                )
                .decide_short(as_cell);
        }
        if shape.names.len() == 1 {
            values.replace_nulls(place, b"\"\"");
        }
    }
}

/// For a value that is long, or else needs quotes.
#[inline]
fn as_cell(value: &[u8], short: Option<Short>, out: &mut Vec<u8>) -> Outcome {
    if let Some(value) = short {
        out.push(b'"');
        value.append_replacing(value.find(*b"\""), out, |_, out| out.extend_from_slice(b"\"\""));
        out.push(b'"');
    } else if memchr::memchr2(b',', b'"', value).or_else(|| memchr::memchr2(b'\n', b'\r', value)).is_some() {
        push_quoted_cell(value, out);
    } else {
        return Outcome::Same;
    }
    Outcome::Rewritten
}

/// Each key of an object, with the place of its value if the input has that.
fn members<'a>(model: &'a Row, shape: &'a Shape) -> Vec<(&'a str, Option<u32>)> {
    if shape.is_fixed {
        return shape.labels.iter().map(String::as_str).zip(model.placed.iter().copied()).collect();
    }
    let keys = model.fields.iter().map(|field| field.slot.map_or(&*field.name, |slot| &shape.names[slot]));
    let slots = shape.names.iter().map(String::as_str).zip(model.placed.iter().copied());
    let lacking = slots.filter(|(name, place)| place.is_none() && !name.contains('.'));
    keys.zip((0..).map(Some)).chain(lacking).collect()
}

pub(super) fn json_template(model: &Row, shape: &Shape) -> Template {
    let mut template = Template::default();
    template.push_text(b"{");
    for (index, (name, place)) in members(model, shape).into_iter().enumerate() {
        let mut key = Vec::from_iter((index > 0).then_some(b','));
        push_string(name, &mut key);
        key.push(b':');
        template.push_text(&key);
        match place {
            Some(place) => template.push_column(place as usize),
            None => template.push_text(b"null"),
        }
    }
    template.push_text(b"}\n");
    template
}

#[expect(clippy::redundant_closure, reason = "a function's own name is not inlined")]
pub(super) fn encode_as_json(model: &Row, values: &mut Values) {
    for (place, field) in model.fields.iter().enumerate() {
        match field.kind {
            Kind::Number | Kind::Boolean => {}
            Kind::Json => {
                let is_one_line = |value: &[u8]| memchr::memchr2(b'\n', b'\r', value).is_none();
                values
                    .all(place)
                    .decide(|value, _| if is_one_line(value) { Outcome::Same } else { Outcome::Suspect });
            }
            _ => {
                let left = values.convert(
                    place,
                    #[inline(always)]
                    |value, out| as_string(value, out),
                );
                left.decide_short(|value, short, out| {
                    push_escaped(value, short, out);
                    Outcome::Rewritten
                });
            }
        }
        values.replace_nulls(place, b"null");
    }
}

/// Writes `value` in quotes, unless it needs escapes.
#[inline(always)]
fn as_string(value: Short, out: &mut [u8; BLOCK + 2]) -> Option<usize> {
    out[0] = b'"';
    out[1..=BLOCK].copy_from_slice(value.bytes);
    out[1 + value.len.min(BLOCK)] = b'"';
    (escapes(value) == 0).then_some(value.len + 2)
}

/// Where `value` has what a JSON string can't hold as it is.
#[inline(always)]
fn escapes(value: Short) -> u32 {
    value.find(*b"\"\\") | value.outside(&[b' '; BLOCK], &[u8::MAX; BLOCK])
}

#[inline]
fn push_escaped(value: &[u8], short: Option<Short>, out: &mut Vec<u8>) {
    let Some(short) = short else { return push_string(text_of(value), out) };
    out.push(b'"');
    short.append_replacing(escapes(short), out, |byte, out| match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        _ => escape_string(text_of(&[byte]), |piece| out.extend_from_slice(piece.as_bytes())),
    });
    out.push(b'"');
}
