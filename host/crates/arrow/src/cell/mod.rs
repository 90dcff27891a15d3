//! Encodes a field's text as a cell of an Arrow type, or says why that would change its value. `builder` reads cells.
//!
//! A cell is a tag, and after [`VALUE`] the value: as Arrow stores it if that has a fixed width; a length and the
//! bytes; a count and the cells of a list or a map; or a cell for each member of a struct.

mod values;

use std::borrow::Cow;

use arrow_buffer::i256;
use arrow_schema::{DataType, Field};
use dirtygate_check::{FastPath, Misfit, Spelling, Type};
use dirtygate_record::json::{Scanner, unescape, validate};
use dirtygate_record::{Code, DecimalMark, Kind};
use half::f16;
use jiff::tz::TimeZone;
use uuid::Uuid;

use crate::time::{Clock, read_interval};
use crate::types::{is_interval, list_len, type_of};

pub(crate) const NULL: u8 = 0;
pub(crate) const VALUE: u8 = 1;
/// The value is in the batch's typed column.
pub(crate) const TYPED: u8 = 2;

pub(crate) type Encoded = Result<(), Misfit<'static>>;

pub(crate) struct CellEncoder {
    name: String,
    pub is_nullable: bool,
    /// The type that text is read as first, and its fast path. `None` where it comes normalized, or is no such value.
    reads_as: Option<(Type, FastPath)>,
    stores: Stores,
}

enum Stores {
    Nothing,
    Boolean,
    /// Of this many bytes.
    Integer(usize),
    Float(usize),
    Decimal {
        width: usize,
        scale: usize,
    },
    Ticks {
        width: usize,
        clock: Clock,
        zone: Option<TimeZone>,
    },
    Text,
    Uuid,
    Interval,
    /// Of this length, if it is fixed.
    Bytes(Option<usize>),
    /// With its length, if that is fixed.
    List(Box<CellEncoder>, Option<usize>),
    Map(Box<[CellEncoder; 2]>),
    Struct(Vec<CellEncoder>),
}

fn mistyped(what: &str) -> Misfit<'static> {
    (Code::Type, format!("is not {what}, which the output has here").into())
}

impl CellEncoder {
    /// Its values come normalized as the `declared` type, if it has one. Times with no offset are meant in `zone`.
    pub fn new(field: &Field, declared: Option<Type>, zone: Option<&TimeZone>) -> Self {
        let own = type_of(field);
        let inner = |field: &Field| Self::new(field, None, zone);
        let data_type = field.data_type();
        let width = data_type.primitive_width().unwrap_or(0);
        let stores = match (data_type, own) {
            (DataType::List(item), _) => Stores::List(inner(item).into(), list_len(field)),
            (DataType::Map(pair, _), _) if let DataType::Struct(parts) = pair.data_type() => {
                Stores::Map([inner(&parts[0]), inner(&parts[1])].into())
            }
            (DataType::Struct(members), _) => Stores::Struct(members.iter().map(|one| inner(one)).collect()),
            (DataType::Utf8, _) => Stores::Text,
            (DataType::Binary, _) => Stores::Bytes(None),
            (_, Some(Type::Uuid)) => Stores::Uuid,
            _ if is_interval(field) => Stores::Interval,
            (&DataType::FixedSizeBinary(len), _) => Stores::Bytes(Some(len as usize)),
            (_, Some(Type::Boolean)) => Stores::Boolean,
            (_, Some(Type::Integer { .. })) => Stores::Integer(width),
            (_, Some(Type::Float | Type::Double)) => Stores::Float(width),
            (_, Some(Type::Decimal(Some((_, scale))))) => Stores::Decimal { width, scale },
            _ if let Some(clock) = Clock::of(data_type) => {
                Stores::Ticks { width, clock, zone: zone.cloned() }
            }
            _ => Stores::Nothing,
        };
        let is_normalized = declared.is_some_and(|declared| declared != Type::Decimal(None));
        let reads_as = own.filter(|&own| !is_normalized && own != Type::Text);
        Self {
            name: field.name().clone(),
            is_nullable: field.is_nullable(),
            reads_as: reads_as.map(|own| (own, FastPath::of(own, DecimalMark::Assumed))),
            stores,
        }
    }

    /// False if it takes every value that it can be given.
    pub fn may_refuse(&self) -> bool {
        let takes_all_of_its_type = matches!(
            self.stores,
            Stores::Boolean | Stores::Integer(_) | Stores::Decimal { .. } | Stores::Text | Stores::Uuid
        );
        self.reads_as.is_some() || !takes_all_of_its_type
    }

    /// `text` is that of a field of this `kind`, which is not null.
    #[inline]
    pub fn push(&self, kind: Kind, text: &str, out: &mut Vec<u8>) -> Encoded {
        out.push(VALUE);
        match self.reads_as {
            Some((own, fast_path)) if !fast_path.passes(text.as_bytes()) => {
                self.read_and_push(own, kind, text, out)
            }
            _ => self.push_plain(text, out),
        }
    }

    fn read_and_push(&self, own: Type, kind: Kind, text: &str, out: &mut Vec<u8>) -> Encoded {
        match self.stores {
            Stores::Float(_) if matches!(text, "NaN" | "Infinity" | "-Infinity") => {
                self.push_plain(text, out)
            }
            Stores::Ticks { width, clock, .. } if let Some(ticks) = clock.read_count(text) => {
                push_ticks(ticks, width, out)
            }
            _ => {
                let mark = if kind == Kind::Number { DecimalMark::Point } else { DecimalMark::Assumed };
                match own.read(text, mark, &Spelling::default()) {
                    Ok(plain) => self.push_plain(&plain, out),
                    Err(misfit) => Err(misfit.unwrap_or_else(|| mistyped(&format!("of the type {own}")))),
                }
            }
        }
    }

    #[inline]
    fn push_plain(&self, plain: &str, out: &mut Vec<u8>) -> Encoded {
        match &self.stores {
            Stores::Text => push_bytes(plain.as_bytes(), out),
            Stores::Boolean => out.push(u8::from(plain == "true")),
            &Stores::Integer(width) => out.extend_from_slice(&unscaled(plain, 0).to_le_bytes()[..width]),
            &Stores::Decimal { width: 16, scale } => out.extend(unscaled(plain, scale).to_le_bytes()),
            &Stores::Decimal { scale, .. } => out.extend(wide_unscaled(plain, scale).to_le_bytes()),
            &Stores::Float(width) => return push_float(plain, width, out),
            Stores::Ticks { width, clock, zone } => {
                return push_ticks(clock.count(plain, zone.as_ref())?, *width, out);
            }
            Stores::Uuid => out.extend(Uuid::try_parse(plain).expect("normalized").as_bytes()),
            Stores::Interval => {
                out.extend(read_interval(plain).ok_or_else(|| mistyped("an interval such as P1M2DT3.000S"))?)
            }
            &Stores::Bytes(len) => return push_hex(plain, len, out),
            Stores::List(item, len) => return push_list(item, *len, plain, out),
            Stores::Map(pair) => return push_map(pair, plain, out),
            Stores::Struct(members) => return push_struct(members, plain, out),
            Stores::Nothing => {
                return Err((
                    Code::Type,
                    "is in a column that the output has only nulls in; declare it, and run the job again"
                        .into(),
                ));
            }
        }
        Ok(())
    }

    /// For a value inside JSON.
    fn push_member(&self, (kind, text): (Kind, &str), out: &mut Vec<u8>) -> Encoded {
        let pushed = match kind {
            Kind::Null if !self.is_nullable => Err((Code::Null, "is null, and must not be".into())),
            Kind::Null => {
                out.push(NULL);
                Ok(())
            }
            _ => self.push(kind, &unescaped(kind, text), out),
        };
        pushed.map_err(|(code, why)| (code, format!("has a value in \"{}\" that {why}", self.name).into()))
    }
}

fn unescaped(kind: Kind, text: &str) -> Cow<'_, str> {
    if kind == Kind::Escaped { unescape(text).into() } else { text.into() }
}

#[inline]
fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn push_hex(text: &str, len: Option<usize>, out: &mut Vec<u8>) -> Encoded {
    let bytes = text.strip_prefix("0x").and_then(|digits| hex::decode(digits).ok());
    match (bytes.ok_or_else(|| mistyped("0x and bytes in hex"))?, len) {
        (bytes, None) => push_bytes(&bytes, out),
        (bytes, Some(len)) if bytes.len() == len => out.extend(bytes),
        (_, Some(len)) => {
            return Err((Code::Length, format!("is not {len} bytes long, as the output's are").into()));
        }
    }
    Ok(())
}

#[inline]
fn push_ticks(ticks: i64, width: usize, out: &mut Vec<u8>) -> Encoded {
    if width < 8 && i32::try_from(ticks).is_err() {
        return Err((Code::Range, "is out of range for the output".into()));
    }
    out.extend_from_slice(&ticks.to_le_bytes()[..width]);
    Ok(())
}

/// The sign of a normalized number, and its digits with just `scale` of them after the point.
#[inline]
fn scaled_digits(plain: &str, scale: usize) -> (bool, impl Iterator<Item = u8>) {
    let unsigned = plain.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(scale));
    (unsigned.len() < plain.len(), digits.map(|digit| digit - b'0'))
}

#[inline]
fn unscaled(plain: &str, scale: usize) -> i128 {
    let (is_negative, digits) = scaled_digits(plain, scale);
    let size = digits.fold(0, |size, digit| size * 10 + i128::from(digit));
    if is_negative { -size } else { size }
}

fn wide_unscaled(plain: &str, scale: usize) -> i256 {
    let (is_negative, digits) = scaled_digits(plain, scale);
    let size = digits.fold(i256::ZERO, |size, digit| size * i256::from(10) + i256::from(i32::from(digit)));
    if is_negative { -size } else { size }
}

fn push_float(plain: &str, width: usize, out: &mut Vec<u8>) -> Encoded {
    let single = || plain.parse::<f32>().expect("normalized");
    let (stored, exact_digits) = match width {
        2 => {
            let half = f16::from_f32(single());
            out.extend(half.to_le_bytes());
            (half.to_f64(), 0)
        }
        4 => {
            out.extend(single().to_le_bytes());
            (single().into(), f32::DIGITS)
        }
        _ => {
            let double = plain.parse::<f64>().expect("normalized");
            out.extend(double.to_le_bytes());
            (double, f64::DIGITS)
        }
    };
    let is_short = plain.len() <= exact_digits as usize && !plain.contains('e');
    if is_short || plain.ends_with(['N', 'y']) || gives_back(plain, stored, width) {
        Ok(())
    } else {
        Err((Code::Range, "has more digits than the output's floating-point type keeps".into()))
    }
}

/// Whether the `stored` float has the digits of `plain`, when it is printed with the fewest or with as many.
fn gives_back(plain: &str, stored: f64, width: usize) -> bool {
    let significant = |number: &str| -> String {
        let digits: String = number.chars().take_while(|&c| c != 'e').filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').into()
    };
    let given = significant(plain);
    let fewest = if width == 8 { format!("{stored:e}") } else { format!("{:e}", stored as f32) };
    given == significant(&fewest)
        || given == significant(&format!("{stored:.*e}", given.len().clamp(1, 800) - 1))
}

/// The items of a JSON array if `close` is `]`, or the members of an object, each with its key.
type Member<'t> = (Cow<'t, str>, (Kind, &'t str));

fn members(json: &str, [open, close]: [u8; 2]) -> Option<Vec<Member<'_>>> {
    let mut scanner = Scanner::new(json);
    if validate(json).is_err() || scanner.peek() != Some(open) {
        return None;
    }
    let mut members = Vec::new();
    while scanner.has_more(members.is_empty(), close, 0).ok()? {
        let (kind, key) = if open == b'{' { scanner.key().ok()? } else { (Kind::Text, "") };
        members.push((unescaped(kind, key), scanner.value(1).ok()?));
    }
    Some(members)
}

fn push_list(item: &CellEncoder, len: Option<usize>, json: &str, out: &mut Vec<u8>) -> Encoded {
    let items = members(json, *b"[]").ok_or_else(|| mistyped("a list"))?;
    if let Some(len) = len.filter(|&len| len != items.len()) {
        return Err((Code::Length, format!("has not {len} items, as the output's lists have").into()));
    }
    out.extend((items.len() as u32).to_le_bytes());
    items.into_iter().try_for_each(|(_, value)| item.push_member(value, out))
}

fn push_map([keys, values]: &[CellEncoder; 2], json: &str, out: &mut Vec<u8>) -> Encoded {
    let pairs = members(json, *b"{}").ok_or_else(|| mistyped("an object"))?;
    out.extend((pairs.len() as u32).to_le_bytes());
    for (key, value) in pairs {
        // Arrow has a map as a list of structs.
        out.push(VALUE);
        keys.push_member((Kind::Number, &key), out)?;
        values.push_member(value, out)?;
    }
    Ok(())
}

fn push_struct(encoders: &[CellEncoder], json: &str, out: &mut Vec<u8>) -> Encoded {
    let mut given = members(json, *b"{}").ok_or_else(|| mistyped("an object"))?;
    // They mostly come in the struct's order, so each is then the last.
    given.reverse();
    for encoder in encoders {
        let found = given.iter().rposition(|(key, _)| *key == encoder.name);
        encoder.push_member(found.map_or((Kind::Null, ""), |at| given.remove(at).1), out)?;
    }
    if given.is_empty() {
        Ok(())
    } else {
        Err((Code::Type, "has a key that the output has no place for".into()))
    }
}
