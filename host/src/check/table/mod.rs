//! Holds a row to its target table's own definition, so that what the server would round, clamp or cut is
//! dirty first, and spells each value as the server reads it.

mod document;
mod time;

use std::borrow::Cow;
use std::fmt::Write;

use self::time::is_duration;
use super::column::Column;
use super::number::Number;
use super::types::{Misfit, Type};
use crate::record::{Code, DecimalMark, Definition, Destination, Fault, Field, Kind, Mask, Row, Source};

/// What is left to do once a value has been read as its column's type.
enum Fitting {
    Nothing,
    /// An integer that may be spelt as a boolean, within these bounds.
    Integer(i128, i128),
    Unsigned,
    Float {
        is_single: bool,
        is_unsigned: bool,
    },
    Bytes,
    /// A `CHAR`, which drops spaces at the end.
    Padded,
    /// MySQL's `JSON`, which keeps a document's values and not its text.
    Document,
    Binary {
        is_fixed: bool,
    },
    Members(Vec<String>, bool),
    /// Each of these keeps this many places of a second.
    Time(usize),
    Datetime(usize),
    Timestamp(usize),
}

/// The rules of one of the table's columns.
pub(crate) struct TargetColumn {
    column: Column,
    fitting: Fitting,
    definition: Definition,
}

fn members(column_type: &str) -> Vec<String> {
    let list = column_type.split_once("('").and_then(|(_, rest)| rest.strip_suffix("')")).unwrap_or_default();
    let escaped = list.replace("\\\\", "\u{1}").replace("\\n", "\n").replace("\\r", "\r");
    let (mut members, mut characters) = (vec![String::new()], escaped.chars());
    while let Some(character) = characters.next() {
        // A quote is either doubled, or starts the `','` between two members.
        if character == '\'' && characters.next() == Some(',') {
            characters.next();
            members.push(String::new());
        } else if let Some(member) = members.last_mut() {
            member.push(if character == '\u{1}' { '\\' } else { character });
        }
    }
    members
}

impl TargetColumn {
    pub fn new(definition: &Definition) -> Self {
        let Definition { data_type, column_type, .. } = definition;
        let inside = column_type.split(['(', ')']).nth(1).unwrap_or_default();
        let sizes: Vec<usize> = inside.split(',').filter_map(|size| size.parse().ok()).collect();
        let (size, is_unsigned) = (sizes.first().copied().unwrap_or(0), column_type.contains(" unsigned"));
        let wide = Type::Integer { bits: 64, is_unsigned: true };
        let (kind, fitting) = match (data_type.as_str(), sizes.as_slice()) {
            ("decimal" | "float" | "double", &[precision, scale])
                if data_type == "decimal" || precision >= scale =>
            {
                (
                    Type::Decimal(Some((precision, scale))),
                    match data_type.as_str() {
                        "decimal" if is_unsigned => Fitting::Unsigned,
                        "decimal" => Fitting::Nothing,
                        name => Fitting::Float { is_single: name == "float", is_unsigned },
                    },
                )
            }
            ("float", _) => (Type::Float, Fitting::Float { is_single: true, is_unsigned }),
            ("double", _) => (Type::Double, Fitting::Float { is_single: false, is_unsigned }),
            ("bit", _) => (wide, Fitting::Integer(0, (1 << size.max(1)) - 1)),
            ("year", _) => (wide, Fitting::Integer(1901, 2155)),
            ("char", _) => (Type::Varchar(size), Fitting::Padded),
            ("varchar", _) => (Type::Varchar(size), Fitting::Nothing),
            ("enum" | "set", _) => (Type::Text, Fitting::Members(members(column_type), data_type == "set")),
            ("date", _) => (Type::Date, Fitting::Nothing),
            ("time", _) => (Type::Time, Fitting::Time(size)),
            ("datetime", _) => (Type::Timestamp, Fitting::Datetime(size)),
            ("timestamp", _) => (Type::Timestamp, Fitting::Timestamp(size)),
            ("json", _) => (Type::Json, Fitting::Document),
            ("uuid", _) => (Type::Uuid, Fitting::Nothing),
            _ if definition.is_binary() => (Type::Text, Fitting::Binary { is_fixed: data_type == "binary" }),
            (name, _) => match Type::parse(name) {
                Some((Type::Integer { bits, .. }, _)) => {
                    (Type::Integer { bits, is_unsigned }, Fitting::Nothing)
                }
                _ => (Type::Text, if name.ends_with("text") { Fitting::Bytes } else { Fitting::Nothing }),
            },
        };
        Self { column: Column::new(&definition.name, kind, None), fitting, definition: definition.clone() }
    }

    fn misfit(&self, code: Code, why: &str) -> Misfit<'static> {
        (code, format!("{why} the table's {}", self.definition.column_type).into())
    }

    /// The value as the server should get it.
    fn fit<'v>(
        &self,
        text: &'v str,
        kind: Kind,
        mark: DecimalMark,
        source: &Source,
        to: &Destination,
    ) -> Result<(Kind, Cow<'v, str>), Misfit<'_>> {
        let own = self.column.kind;
        let may_be_boolean = kind == Kind::Boolean
            || ["tinyint(1)", "bit(1)"].iter().any(|flag| self.definition.column_type.starts_with(flag));
        let as_boolean = || {
            Type::Boolean
                .read(text, mark, None)
                .ok()
                .map(|plain| Cow::from(if plain == "true" { "1" } else { "0" }))
        };
        let is_from_table = source.binary_columns.is_some();
        let plain = match self.column.check(text, mark) {
            Ok(plain) => plain,
            Err(_)
                if own.is_number()
                    && may_be_boolean
                    && let Some(digit) = as_boolean() =>
            {
                digit
            }
            Err(_) if own == Type::Time && is_duration(text.trim()) => text.trim().into(),
            Err(_)
                if own.is_moment()
                    && is_from_table
                    && to.takes_zero_dates
                    && text.trim_matches(['0', '-', ':', ' ', '.']).is_empty()
                    && text.starts_with("0000-00-00") =>
            {
                return Ok((Kind::Text, text.into()));
            }
            Err(misfit) => return Err(misfit),
        };
        let out_of_range = || self.misfit(Code::Range, "is out of range for");
        let is_negative = || {
            plain.starts_with('-')
                && plain.split('e').next().is_some_and(|digits| digits.contains(|c| ('1'..='9').contains(&c)))
        };
        match self.fitting {
            Fitting::Integer(min, max) => {
                let value = plain
                    .parse()
                    .ok()
                    .filter(|value| (min..=max).contains(value) || *value == 0)
                    .ok_or_else(out_of_range)?;
                return Ok((if min == 0 || value == 0 { Kind::Expression } else { Kind::Text }, plain));
            }
            Fitting::Unsigned | Fitting::Float { is_unsigned: true, .. } if is_negative() => {
                return Err(out_of_range());
            }
            Fitting::Float { is_single, .. } if !survives_as_float(&plain, is_single) => {
                return Err(self.misfit(Code::Range, "would be rounded by"));
            }
            // The server reads a double first, and the fewest digits of the largest float lie beyond it.
            Fitting::Float { .. }
                if own == Type::Float
                    && let Ok(value) = plain.parse::<f32>() =>
            {
                return Ok((Kind::Text, format!("{:e}", f64::from(value)).into()));
            }
            Fitting::Padded if plain.ends_with(' ') => {
                return Err(self.misfit(Code::Length, "would lose the spaces at its end in"));
            }
            Fitting::Document => {
                if let Some((code, why)) = document::loss(&plain, to.misreads_json_doubles) {
                    return Err(self.misfit(code, why));
                }
            }
            Fitting::Bytes => {
                let charset = self.definition.charset.as_deref().unwrap_or("utf8mb4");
                if fewest_bytes(&plain, charset) > self.definition.max_bytes {
                    return Err(self.misfit(Code::Length, "is too long for"));
                }
            }
            Fitting::Members(ref members, is_set) => {
                let is_member = |text: &str| members.iter().any(|member| member == text);
                if !if is_set {
                    plain.is_empty() || plain.split(',').all(is_member)
                } else {
                    is_member(&plain)
                } {
                    return Err(self.misfit(Code::OneOf, "is not in"));
                }
            }
            Fitting::Time(places) | Fitting::Datetime(places) | Fitting::Timestamp(places) => {
                return self.fit_moment(plain, places, to);
            }
            _ => {}
        }
        Ok((Kind::Text, plain))
    }

    fn fit_binary(
        &self,
        text: &str,
        is_hex: bool,
        is_fixed: bool,
    ) -> Result<(Kind, Cow<'static, str>), Misfit<'static>> {
        let given = text
            .strip_prefix("0x")
            .filter(|hex| is_hex && hex.len() % 2 == 0 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()));
        // Any text of the right length would pass for floats.
        if self.definition.data_type == "vector"
            && given.is_none_or(|hex| hex.is_empty() || hex.len() % 8 != 0)
        {
            return Err(self.misfit(Code::Type, "is not 0x and four bytes for each number of"));
        }
        let hex = given.map_or_else(
            || {
                text.bytes().fold(String::new(), |mut hex, byte| {
                    write!(hex, "{byte:02x}").map_or(String::new(), |()| hex)
                })
            },
            str::to_owned,
        );
        match (hex.len() / 2).cmp(&self.definition.max_bytes) {
            std::cmp::Ordering::Greater => Err(self.misfit(Code::Length, "is too long for")),
            std::cmp::Ordering::Less if is_fixed => Err(self.misfit(Code::Length, "would be padded by")),
            _ => Ok((Kind::Expression, format!("X'{hex}'").into())),
        }
    }
}

/// Whether a float, spelt in its fewest digits, is still the number `plain`.
fn survives_as_float(plain: &str, is_single: bool) -> bool {
    let stored = if is_single {
        plain.parse::<f32>().map(|value| format!("{value:e}"))
    } else {
        plain.parse::<f64>().map(|value| format!("{value:e}"))
    };
    let number = |text| Number::read(text, DecimalMark::Point).ok().and_then(Number::expanded);
    number(plain)
        .zip(stored.as_deref().ok().and_then(number))
        .is_some_and(|(given, stored)| given.compare(&stored).is_eq())
}

/// The fewest bytes that `text` can take in `charset`. Where it takes more, the server says so.
fn fewest_bytes(text: &str, charset: &str) -> usize {
    let wide = || text.chars().filter(|character| !character.is_ascii()).count();
    match charset {
        _ if charset.starts_with("utf8") => text.len(),
        "gbk" | "gb2312" | "gb18030" | "big5" | "euckr" | "ujis" | "eucjpms" => text.chars().count() + wide(),
        "ucs2" | "utf16" | "utf16le" => text.encode_utf16().count() * 2,
        "utf32" => text.chars().count() * 4,
        _ => text.chars().count(),
    }
}

/// Adds the faults that the table would find in fields that have none yet.
pub(crate) fn check_for_table<'a>(
    (columns, to): (&'a [TargetColumn], &Destination),
    (source, names, mask): (&Source, &'a [String], impl Fn(&Field) -> Mask),
    row: &mut Row<'a>,
    faults: &mut Vec<Fault<'a>>,
) {
    let earlier = faults.len();
    for ((target, place), name) in columns.iter().zip(&row.placed).zip(names) {
        if target.definition.is_generated
            || faults[..earlier].iter().any(|fault| fault.field.as_deref() == Some(name))
        {
            continue;
        }
        let own = target.column.kind;
        let mut field = place.map(|at| &mut row.fields[at as usize]);
        if let Some(blank) = field
            .as_mut()
            .filter(|field| field.kind == Kind::Cell && !own.is_text() && field.value.trim().is_empty())
        {
            blank.kind = Kind::Null;
        }
        let Some(field) = field.filter(|field| field.kind != Kind::Null) else {
            faults.extend(
                (!target.definition.takes_null)
                    .then(|| Fault::new(Code::Null, "the table does not take a null here").in_field(name)),
            );
            continue;
        };
        let mark = if field.kind == Kind::Number { DecimalMark::Point } else { source.decimal_mark };
        let is_quick = match target.fitting {
            Fitting::Nothing | Fitting::Datetime(_) => true,
            Fitting::Padded => !field.value.ends_with(' '),
            // No character set takes more than four bytes for one of UTF-8.
            Fitting::Bytes => field.value.len() <= target.definition.max_bytes / 4,
            Fitting::Timestamp(_) => to.zone.as_ref().is_none_or(|(_, is_unknown)| !is_unknown),
            _ => false,
        };
        if is_quick && field.kind != Kind::Escaped && target.column.quick(mark).passes(field.value.as_bytes())
        {
            continue;
        }
        let text = field.text_as(own == Type::Json && source.binary_columns.is_none());
        let fitted = match target.fitting {
            Fitting::Binary { is_fixed } => target.fit_binary(
                &text,
                source.binary_columns.as_ref().is_none_or(|binary| binary.contains(name)),
                is_fixed,
            ),
            _ => target.fit(&text, field.kind, mark, source, to),
        };
        match fitted.map(|(kind, plain)| (kind, (plain != text).then(|| plain.into_owned()))) {
            Ok((kind, respelt)) => (field.kind, field.value) = (kind, respelt.map_or(text, Cow::Owned)),
            Err((code, why)) => faults
                .push(Fault { value: Some((text, mask(field))), ..Fault::new(code, why).in_field(name) }),
        }
    }
}
