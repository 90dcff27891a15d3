//! The column types: how they are named, and how a value is read as one.

use std::borrow::Cow;
use std::fmt;

use dirtygate_record::{Code, DecimalMark, Kind, json};
use uuid::Uuid;

use super::Spelling;
use super::moment::{self, Moment};
use super::number::{self, Number, narrow};

/// The integer types, each with its bits.
const INTEGERS: [(&str, u32); 5] =
    [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)];

/// The bits of the integer type `name`, if it is one.
pub fn integer_bits(name: &str) -> Option<u32> {
    INTEGERS.iter().find(|(known, _)| *known == name).map(|(_, bits)| *bits)
}

/// With the words that Excel saves in other languages.
const TRUE: [&str; 13] =
    ["true", "t", "yes", "y", "1", "on", "是", "真", "wahr", "vrai", "verdadero", "verdadeiro", "vero"];
const FALSE: [&str; 11] = ["false", "f", "no", "n", "0", "off", "否", "假", "falsch", "faux", "falso"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Integer {
        bits: u32,
        is_unsigned: bool,
    },
    /// Precision and scale, if it has them.
    Decimal(Option<(usize, usize)>),
    Float,
    Double,
    Boolean,
    Date,
    Time,
    Timestamp,
    Varchar(usize),
    Text,
    Json,
    Uuid,
}

/// Why a value doesn't fit its column. The words finish a sentence that starts with the value.
pub type Misfit<'a> = (Code, Cow<'a, str>);

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer { bits, is_unsigned } => {
                let name = INTEGERS.iter().find(|(_, size)| *size == bits).map_or("int", |(name, _)| name);
                write!(f, "{name}{}", if is_unsigned { " unsigned" } else { "" })
            }
            Self::Decimal(Some((precision, scale))) => write!(f, "decimal({precision},{scale})"),
            Self::Decimal(None) => f.write_str("decimal"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            simple => f.write_str(&format!("{simple:?}").to_lowercase()),
        }
    }
}

impl Type {
    pub const NAMES: [&str; 18] = [
        "tinyint",
        "smallint",
        "mediumint",
        "int",
        "bigint",
        "decimal",
        "float",
        "double",
        "boolean",
        "date",
        "time",
        "timestamp",
        "datetime",
        "varchar",
        "text",
        "string",
        "json",
        "uuid",
    ];

    /// The type that `text` names, and whether it ends in `not null`.
    pub fn parse(text: &str) -> Option<(Self, bool)> {
        let text = text.to_lowercase().replace(['(', ',', ')'], " ");
        let words: Vec<&str> = text.split_whitespace().collect();
        let nullable = words.strip_suffix(&["not", "null"]);
        let size = |text: &str| text.parse::<usize>().ok();
        let kind = match *nullable.unwrap_or(&words) {
            ["decimal" | "numeric"] => Self::Decimal(None),
            ["decimal" | "numeric", precision] => Self::Decimal(Some((size(precision)?, 0))),
            ["decimal" | "numeric", precision, scale] => {
                let precision = size(precision)?;
                let scale = size(scale)?;
                if precision < scale.max(1) {
                    return None;
                }
                Self::Decimal(Some((precision, scale)))
            }
            ["float"] => Self::Float,
            ["double"] => Self::Double,
            ["boolean" | "bool"] => Self::Boolean,
            ["date"] => Self::Date,
            ["time"] => Self::Time,
            ["timestamp" | "datetime"] => Self::Timestamp,
            ["varchar" | "char", length] => Self::Varchar(size(length)?),
            ["text" | "string"] => Self::Text,
            ["json"] => Self::Json,
            ["uuid"] => Self::Uuid,
            [name, ref sign @ ..] if matches!(sign, [] | ["unsigned"]) => {
                let name = if name == "integer" { "int" } else { name };
                Self::Integer { bits: integer_bits(name)?, is_unsigned: !sign.is_empty() }
            }
            _ => return None,
        };
        Some((kind, nullable.is_some()))
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_))
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal(_) | Self::Float | Self::Double)
    }

    /// Whether it holds whole numbers only, as ids are.
    pub(crate) fn is_whole(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal(Some((_, 0))))
    }

    pub fn is_moment(self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp)
    }

    /// What a clean value of this type is to a writer.
    #[inline]
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Boolean => Kind::Boolean,
            Self::Json => Kind::Json,
            _ if self.is_number() => Kind::Number,
            _ => Kind::Text,
        }
    }

    pub(crate) fn integer_range(bits: u32, is_unsigned: bool) -> (i128, i128) {
        if is_unsigned { (0, (1 << bits) - 1) } else { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) }
    }

    /// The normalized form of `text`. `None` in place of a misfit says only that it isn't of this type.
    pub fn read<'a>(
        self,
        text: &'a str,
        mark: DecimalMark,
        spelling: &Spelling,
    ) -> Result<Cow<'a, str>, Option<Misfit<'static>>> {
        let fail = |code, why: String| Err(Some((code, why.into())));
        match self {
            Self::Varchar(max) if text.len() > max && text.chars().count() > max => {
                fail(Code::Length, format!("has {} characters, too many for a {self}", text.chars().count()))
            }
            Self::Text | Self::Varchar(_) => Ok(text.into()),
            Self::Json => match json::validate(text) {
                Ok(()) => Ok(text.into()),
                Err(why) => fail(Code::Type, format!("is not JSON: {why}")),
            },
            Self::Boolean => read_boolean(text.trim()).map(Cow::from).ok_or(None),
            Self::Uuid => read_uuid(text.trim()).map(Cow::from).ok_or(None),
            Self::Date | Self::Time | Self::Timestamp => {
                self.read_moment(text.trim(), mark, spelling).map(Cow::from)
            }
            _ => match Number::read(&spelling.bare(&narrow(text.trim())).ok_or(None)?, mark) {
                Ok(number) => self.fit_number(number).map(Cow::from),
                Err(number::Misread::NotANumber) => Err(None),
                Err(number::Misread::Ambiguous) => {
                    let why =
                        "depends on which of \".\" and \",\" is the decimal mark; set reader.decimal-mark";
                    Err(Some((Code::Ambiguous, why.into())))
                }
            },
        }
    }

    fn fit_number(self, number: Number) -> Result<String, Option<Misfit<'static>>> {
        let out_of_range = || Some((Code::Range, format!("is out of range for {self}").into()));
        if let Self::Float | Self::Double = self {
            let text = number.plain();
            let value = if self == Self::Float { text.parse::<f32>().map(f64::from) } else { text.parse() };
            let fits = value.is_ok_and(|value| value.is_finite() && (value != 0.0 || number.is_zero()));
            return if fits { Ok(text) } else { Err(out_of_range()) };
        }
        let number = number.expanded().ok_or_else(out_of_range)?;
        match self {
            Self::Integer { .. } if !number.significant_fraction().is_empty() => Err(None),
            Self::Integer { bits, is_unsigned } => {
                let size = if number.whole.is_empty() { Some(0) } else { number.whole.parse::<i128>().ok() };
                let (min, max) = Self::integer_range(bits, is_unsigned);
                match size.map(|size| if number.is_negative { -size } else { size }) {
                    Some(value) if (min..=max).contains(&value) => Ok(value.to_string()),
                    _ => Err(out_of_range()),
                }
            }
            Self::Decimal(Some((precision, scale))) if number.whole.len() > precision - scale => {
                Err(out_of_range())
            }
            Self::Decimal(Some((_, scale))) if number.significant_fraction().len() > scale => {
                Err(Some((Code::Range, format!("has too many decimal places for a {self}").into())))
            }
            _ => Ok(number.plain()),
        }
    }

    fn read_moment(
        self,
        text: &str,
        mark: DecimalMark,
        spelling: &Spelling,
    ) -> Result<String, Option<Misfit<'static>>> {
        if spelling.formats.is_empty() {
            return match Moment::read(&narrow(text)) {
                Ok(moment) => self.fit_moment(moment).ok_or(None),
                Err(moment::Misread::Ambiguous) if self != Self::Time => {
                    let why = "could be more than one date; set the column's format, such as \"%d/%m/%Y\" or \"%m/%d/%Y\"";
                    Err(Some((Code::Ambiguous, why.into())))
                }
                Err(_) => Err(None),
            };
        }
        only_reading(spelling.moments(text, mark).filter_map(|moment| self.fit_moment(moment)))?.ok_or(None)
    }

    fn fit_moment(self, moment: Moment) -> Option<String> {
        match (self, moment) {
            (Self::Date, moment)
                if moment.is_midnight() && matches!(moment.offset_seconds(), None | Some(0)) =>
            {
                moment.date.map(|date| date.to_string())
            }
            (Self::Time, moment @ Moment { date: None, time: Some(_), .. }) => Some(moment.plain()),
            (Self::Timestamp, moment @ Moment { date: Some(_), .. }) => {
                Some(Moment { time: Some(moment.time.unwrap_or_default()), ..moment }.plain())
            }
            _ => None,
        }
    }
}

/// What a column's formats read a value as, if any does and they all agree.
pub(crate) fn only_reading<T: PartialEq>(
    mut readings: impl Iterator<Item = T>,
) -> Result<Option<T>, Misfit<'static>> {
    let first = readings.next();
    if readings.any(|other| Some(other) != first) {
        return Err((Code::Ambiguous, "is read differently by two of the column's formats".into()));
    }
    Ok(first)
}

fn read_boolean(text: &str) -> Option<&'static str> {
    let word = narrow(text);
    let is_in = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(&word));
    if is_in(&TRUE) {
        Some("true")
    } else if is_in(&FALSE) {
        Some("false")
    } else {
        None
    }
}

fn read_uuid(text: &str) -> Option<String> {
    // The crate takes braces and the prefix only with the hyphenated form, so they come off here, and only once.
    let unbraced = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
    let bare = unbraced.or(text.strip_prefix("urn:uuid:")).unwrap_or(text);
    if bare.len() > uuid::fmt::Hyphenated::LENGTH {
        return None;
    }
    Uuid::try_parse(bare).ok().map(|uuid| uuid.to_string())
}
