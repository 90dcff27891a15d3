//! Chooses a column's type, and the settings that its values show.

use super::sample::Values;
use crate::check::{Column, Type};
use crate::record::{Code, DecimalMark, Kind};

pub(crate) const NULL_SPELLINGS: [&str; 10] =
    ["NULL", "null", "NA", "N/A", "n/a", "#N/A", "\\N", "None", "NaN", "-"];
const INT: Type = Type::Integer { bits: 32, is_unsigned: false };
const BIGINT: Type = Type::Integer { bits: 64, is_unsigned: false };

pub(super) struct Guess {
    /// `None` if no type would take the values as they are.
    pub kind: Option<Type>,
    pub format: Option<String>,
    pub outliers: usize,
    pub comment: String,
}

type Value<'a> = &'a (Kind, String);

fn misfit(column: &Column, (kind, text): Value, mark: DecimalMark) -> Option<Code> {
    let is_meant = match kind {
        Kind::Number => column.kind.is_number(),
        Kind::Boolean => column.kind == Type::Boolean,
        Kind::Json => column.kind == Type::Json,
        // A JSON string stays a string.
        Kind::Text => column.kind.is_moment() || column.kind.is_text() || column.kind == Type::Uuid,
        _ => column.kind != Type::Json,
    };
    let mark = if *kind == Kind::Number { DecimalMark::Point } else { mark };
    if is_meant { column.check(text, mark).err().map(|(code, _)| code) } else { Some(Code::Type) }
}

/// The values that don't fit, unless they are more than `percent` of all.
fn outliers<'a>(
    values: &[Value<'a>],
    column: &Column,
    mark: DecimalMark,
    percent: usize,
) -> Option<Vec<&'a str>> {
    let allowed = values.len() * percent / 100;
    let misfits = values.iter().filter(|value| misfit(column, value, mark).is_some());
    Some(misfits.map(|(_, text)| text.as_str()).take(allowed + 1).collect::<Vec<_>>())
        .filter(|found| found.len() <= allowed)
}

fn without<'a>(column: &'a Values, nulls: &[&str]) -> Vec<Value<'a>> {
    column.values.iter().filter(|(_, text)| !nulls.contains(&text.as_str())).collect()
}

/// The mark that more columns need than need the other, if setting it changes anything.
pub(super) fn decimal_mark(columns: &[Values], unset: DecimalMark) -> Option<DecimalMark> {
    let number = Column::new("", Type::Double, None);
    let fitting = |mark| {
        columns
            .iter()
            .filter(|column| outliers(&without(column, &NULL_SPELLINGS), &number, mark, 1).is_some())
            .count()
    };
    let is_unclear = columns
        .iter()
        .flat_map(|column| &column.values)
        .any(|value| misfit(&number, value, unset) == Some(Code::Ambiguous));
    match fitting(DecimalMark::Comma).cmp(&fitting(DecimalMark::Point)) {
        std::cmp::Ordering::Greater => Some(DecimalMark::Comma),
        std::cmp::Ordering::Less if is_unclear || unset == DecimalMark::Either => Some(DecimalMark::Point),
        _ => None,
    }
}

/// The spellings of null that alone keep a column from its type, and that no text column has.
pub(super) fn null_spellings(columns: &[Values], mark: DecimalMark) -> Vec<&'static str> {
    let has =
        |column: &Values, spelling: &str| column.values.iter().filter(|(_, text)| text == spelling).count();
    let is_typed = |column: &Values| {
        guess(column, mark, &NULL_SPELLINGS).kind != Some(Type::Text)
            || without(column, &NULL_SPELLINGS).is_empty()
    };
    let is_null = |spelling: &&str| {
        columns.iter().any(|column| has(column, spelling) * 100 > column.values.len())
            && columns.iter().all(|column| has(column, spelling) == 0 || is_typed(column))
    };
    NULL_SPELLINGS.into_iter().filter(is_null).collect()
}

/// A leading zero or plus makes a number a code, such as 007, 01.10 or a telephone number.
fn is_code(text: &str) -> bool {
    let is_all =
        |rest: &[u8], others: &[u8]| rest.iter().all(|byte| byte.is_ascii_digit() || others.contains(byte));
    match text.as_bytes() {
        [b'+', b'0'..=b'9', rest @ ..] => is_all(rest, b" "),
        [b'0', b'0'..=b'9', rest @ ..] | [b'-', b'0', b'0'..=b'9', rest @ ..] => is_all(rest, b" .,"),
        _ => false,
    }
}

/// The types that the values could have without being respelt into something else, narrowest first.
fn candidates(values: &[Value], mark: DecimalMark) -> Vec<Type> {
    let texts = || values.iter().map(|(_, text)| text.trim());
    let is_code = texts().any(is_code);
    let number = Column::new("", Type::Double, None);
    let numbers = values.iter().filter_map(|(kind, text)| {
        number.check(text, if *kind == Kind::Number { DecimalMark::Point } else { mark }).ok()
    });
    let (mut whole, mut scale, mut fractions, mut has_exponent) = (0, 0, 0, false);
    for plain in numbers {
        let (before, after) = plain.split_once('.').unwrap_or((&plain, ""));
        (whole, scale, fractions) =
            (whole.max(before.len()), scale.max(after.len()), fractions + usize::from(!after.is_empty()));
        has_exponent |= plain.contains('e');
    }
    let mut kinds = Vec::new();
    if !is_code && fractions * 100 <= values.len() && !has_exponent {
        kinds.extend([INT, BIGINT]);
    } else if !is_code {
        kinds.push(if has_exponent || scale > 8 {
            Type::Double
        } else {
            Type::Decimal(Some(((whole + scale + 4).max(18), scale)))
        });
    }
    // One letter throughout is more likely a grade or a sex than a truth value.
    if texts().any(|text| text.len() > 1 || !text.eq_ignore_ascii_case(values[0].1.trim())) {
        kinds.push(Type::Boolean);
    }
    if texts().any(|text| !text.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        let has_clock = texts().filter(|text| text.contains(':')).count() * 100 > values.len();
        kinds.extend([if has_clock { Type::Timestamp } else { Type::Date }, Type::Time, Type::Uuid]);
    }
    kinds.push(Type::Json);
    kinds
}

/// The formats worth trying for dates that can't be read without one.
pub(crate) fn date_formats(kind: Type) -> impl Iterator<Item = String> {
    let orders = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d/%b/%y", "%y/%b/%d"];
    let dates = orders
        .into_iter()
        .flat_map(|order| ["/", ".", "-", " "].map(|separator| order.replace('/', separator)));
    let clocks: &'static [&str] =
        if kind == Type::Date { &[""] } else { &[" %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"] };
    dates.flat_map(move |date| clocks.iter().map(move |clock| format!("{date}{clock}")))
}

/// The formats that fit the most values.
fn formats(values: &[Value], kind: Type) -> Vec<String> {
    let fits = date_formats(kind).filter_map(|format| {
        Some((
            outliers(values, &Column::new("", kind, Some(format.clone())), DecimalMark::Point, 1)?.len(),
            format,
        ))
    });
    let fits: Vec<_> = fits.collect();
    let fewest = fits.iter().map(|(outliers, _)| *outliers).min();
    fits.into_iter().filter(|(outliers, _)| Some(*outliers) == fewest).map(|(_, format)| format).collect()
}

fn examples(outliers: &[&str]) -> String {
    let mut shown: Vec<String> = Vec::new();
    for example in outliers.iter().map(|text| format!("{:?}", &text[..text.floor_char_boundary(30)])) {
        if shown.len() < 3 && !shown.contains(&example) {
            shown.push(example);
        }
    }
    shown.join(", ")
}

pub(super) fn guess(column: &Values, mark: DecimalMark, nulls: &[&str]) -> Guess {
    let values = without(column, nulls);
    let is_ambiguous = |kind| {
        values.iter().any(|value| misfit(&Column::new("", kind, None), value, mark) == Some(Code::Ambiguous))
    };
    let (kinds, mut comment) =
        (if values.is_empty() { Vec::new() } else { candidates(&values, mark) }, String::new());
    for kind in kinds.into_iter().chain([Type::Text]) {
        let format =
            match if kind.is_moment() && is_ambiguous(kind) { formats(&values, kind) } else { Vec::new() }
                .as_slice()
            {
                [] => None,
                [only] => Some(only.clone()),
                several => {
                    comment =
                        format!("a {kind}, if you set its format: the sample fits {}", several.join(" and "));
                    continue;
                }
            };
        match outliers(&values, &Column::new("", kind, format.clone()), mark, 20) {
            Some(found) if found.len() * 100 <= values.len() => {
                if kind != Type::Text || !found.is_empty() {
                    comment = if found.is_empty() {
                        String::new()
                    } else {
                        format!("{} of {} values don't fit: {}", found.len(), values.len(), examples(&found))
                    };
                }
                return Guess { kind: Some(kind), format, outliers: found.len(), comment };
            }
            _ if !comment.is_empty() => {}
            _ if kind.is_number()
                && is_ambiguous(kind)
                && outliers(&values, &Column::new("", Type::Double, None), DecimalMark::Point, 1)
                    .is_some() =>
            {
                comment = "a number, if you set reader.decimal-mark".into();
            }
            Some(found) => {
                comment = format!(
                    "as {kind}, {} of {} values would be dirty: {}",
                    found.len(),
                    values.len(),
                    examples(&found)
                )
            }
            None => {}
        }
    }
    Guess {
        kind: None,
        format: None,
        outliers: 0,
        comment: "its values are of several kinds, so it passes unchecked".into(),
    }
}
