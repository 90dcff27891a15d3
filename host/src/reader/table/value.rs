//! Spells a server's values as JSON, exactly. They come by the binary protocol, since the text one rounds floats.

use std::io::Write;

use dirtygate_mysql_client::sql;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use mysql::consts::ColumnType::{
    self, MYSQL_TYPE_BIT, MYSQL_TYPE_DATE, MYSQL_TYPE_NEWDECIMAL, MYSQL_TYPE_TIMESTAMP,
};
use mysql::{Column, Value};

use super::query::Query;
use crate::record::json::push_string;

const BINARY_CHARSET: u16 = 63;

pub(super) fn is_binary(column: &Column) -> bool {
    let kind = column.column_type();
    column.character_set() == BINARY_CHARSET
        && (kind.is_character_type() || kind == ColumnType::MYSQL_TYPE_GEOMETRY)
}

fn push_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(
        bytes
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15])
            .map(|digit| b"0123456789abcdef"[usize::from(digit)]),
    );
}

fn civil(value: &Value) -> Option<DateTime> {
    let &Value::Date(year, month, day, hour, minute, second, _) = value else { return None };
    DateTime::new(year as i16, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0).ok()
}

/// `value`, which is a date, with the date and the time of `civil`.
fn moved(value: &Value, civil: DateTime) -> Value {
    let micros = if let Value::Date(.., micros) = value { *micros } else { 0 };
    Value::Date(
        civil.year() as u16,
        civil.month() as u8,
        civil.day() as u8,
        civil.hour() as u8,
        civil.minute() as u8,
        civil.second() as u8,
        micros,
    )
}

/// Appends a value that isn't text. Says whether it is a number.
fn push_plain(column: &Column, value: &Value, out: &mut Vec<u8>) -> bool {
    let fraction = |micros: u32| match usize::from(column.decimals()) {
        places @ 1..=6 => format!(".{:.places$}", format!("{micros:06}")),
        _ if micros > 0 => format!(".{micros:06}"),
        _ => String::new(),
    };
    let _ = match *value {
        Value::Int(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes()),
        Value::UInt(number) => write!(out, "{number}"),
        Value::Float(number) => serde_json::to_writer(&mut *out, &number).map_err(Into::into),
        Value::Double(number) => serde_json::to_writer(&mut *out, &number).map_err(Into::into),
        Value::Date(year, month, day, ..) if column.column_type() == MYSQL_TYPE_DATE => {
            write!(out, "{year:04}-{month:02}-{day:02}")
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            write!(out, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}{}", fraction(micros))
        }
        Value::Bytes(ref bits) if column.column_type() == MYSQL_TYPE_BIT => {
            write!(out, "{}", bits.iter().fold(0u64, |number, &byte| number << 8 | u64::from(byte)))
        }
        // ZEROFILL pads a decimal with zeros that JSON doesn't allow.
        Value::Bytes(ref digits) => out.write_all(
            &digits[digits.windows(2).take_while(|pair| pair[0] == b'0' && pair[1] != b'.').count()..],
        ),
        Value::NULL => out.write_all(b"null"),
    };
    !matches!(value, Value::Date(..) | Value::Time(..))
}

fn is_string(column: &Column) -> bool {
    ![MYSQL_TYPE_BIT, MYSQL_TYPE_NEWDECIMAL].contains(&column.column_type())
}

pub(super) struct Speller<'a> {
    query: &'a Query,
    /// The zone to show `TIMESTAMP`s in, which the session has in UTC.
    zone: Option<&'a TimeZone>,
    /// `{"id":`, `,"name":` and so on.
    keys: Vec<Vec<u8>>,
}

impl<'a> Speller<'a> {
    pub fn new(query: &'a Query, zone: Option<&'a TimeZone>) -> Self {
        let keys = query.columns.iter().enumerate().map(|(at, column)| {
            let mut key = vec![if at == 0 { b'{' } else { b',' }];
            push_string(&column.name_str(), &mut key);
            key.push(b':');
            key
        });
        Self { query, zone, keys: keys.collect() }
    }

    pub fn push_object(&self, values: &[Value], out: &mut Vec<u8>) {
        let instants = &values[self.query.columns.len() + self.query.key.len()..];
        for (at, ((column, key), value)) in self.query.columns.iter().zip(&self.keys).zip(values).enumerate()
        {
            out.extend_from_slice(key);
            match value {
                Value::Bytes(bytes) if is_string(column) => match str::from_utf8(bytes) {
                    Ok(text) if !is_binary(column) => push_string(text, out),
                    text => {
                        // Text that isn't text gets a byte that fails the check of the record's encoding.
                        out.extend_from_slice(if is_binary(column) || text.is_ok() {
                            b"\"0x"
                        } else {
                            b"\"\xff"
                        });
                        push_hex(bytes, out);
                        out.push(b'"');
                    }
                },
                Value::Date(..) | Value::Time(..) => {
                    let instant = self
                        .query
                        .with_offsets
                        .iter()
                        .position(|&place| place == at)
                        .map(|extra| &instants[extra]);
                    out.push(b'"');
                    self.push_time(column, value, instant, out);
                    out.push(b'"');
                }
                _ => _ = push_plain(column, value, out),
            }
        }
        out.push(b'}');
    }

    fn push_time(&self, column: &Column, value: &Value, instant: Option<&Value>, out: &mut Vec<u8>) {
        let as_utc = civil(value)
            .filter(|_| column.column_type() == MYSQL_TYPE_TIMESTAMP)
            .and_then(|civil| Offset::UTC.to_timestamp(civil).ok());
        let seconds = instant.and_then(|instant| mysql::from_value_opt::<i64>(instant.clone()).ok());
        match (as_utc, seconds, self.zone) {
            (Some(as_utc), Some(seconds), _) => {
                let minutes = (as_utc.as_second() - seconds) / 60;
                push_plain(column, value, out);
                let _ = write!(
                    out,
                    "{}{:02}:{:02}",
                    if minutes < 0 { '-' } else { '+' },
                    minutes.abs() / 60,
                    minutes.abs() % 60
                );
            }
            (Some(instant), None, Some(zone)) => {
                _ = push_plain(column, &moved(value, zone.to_datetime(instant)), out)
            }
            _ => _ = push_plain(column, value, out),
        }
    }

    /// The row's key as SQL literals, if the query has one.
    pub fn key(&self, values: &[Value]) -> Option<Vec<String>> {
        let parts = self.query.key.iter().zip(&values[self.query.columns.len()..]).map(|(column, value)| {
            let (mut literal, mut text) = (Vec::new(), Vec::new());
            match value {
                Value::NULL => literal.extend_from_slice(b"NULL"),
                Value::Bytes(bytes) if is_binary(column) => {
                    push_hex(bytes, &mut text);
                    literal = [b"X'", &text[..], b"'"].concat();
                }
                Value::Bytes(bytes) if is_string(column) => sql::push_text(&mut literal, bytes),
                // A column of single floats is compared as doubles.
                Value::Float(number) => literal = format!("{:e}", f64::from(*number)).into(),
                _ if push_plain(column, value, &mut text) => literal = text,
                _ => sql::push_text(&mut literal, &text),
            }
            String::from_utf8_lossy(&literal).into_owned()
        });
        Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty())
    }
}
