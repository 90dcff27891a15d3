//! Chooses a column's type, and the settings that its values show.

use dirtygate_check::{Column, Type};
use dirtygate_record::{Code, DecimalMark, Kind};

use super::sample::Values;

pub(crate) const NULL_MARKERS: [&str; 10] =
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
    let found: Vec<&str> = misfits.map(|(_, text)| text.as_str()).take(allowed + 1).collect();
    if found.len() <= allowed { Some(found) } else { None }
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
            .filter(|column| outliers(&without(column, &NULL_MARKERS), &number, mark, 1).is_some())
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

/// The markers of null that alone keep a column from its type, and that no text column has.
pub(super) fn null_markers(columns: &[Values], mark: DecimalMark) -> Vec<&'static str> {
    let has = |column: &Values, marker: &str| column.values.iter().filter(|(_, text)| text == marker).count();
    let is_typed = |column: &Values| {
        guess(column, mark, &NULL_MARKERS).kind != Some(Type::Text)
            || without(column, &NULL_MARKERS).is_empty()
    };
    let is_null = |marker: &&str| {
        columns.iter().any(|column| has(column, marker) * 100 > column.values.len())
            && columns.iter().all(|column| has(column, marker) == 0 || is_typed(column))
    };
    NULL_MARKERS.into_iter().filter(is_null).collect()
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

/// The types of number that would keep the values' digits, narrowest first.
fn number_candidates(values: &[Value], mark: DecimalMark) -> Vec<Type> {
    let number = Column::new("", Type::Double, None);
    let mut whole = 0;
    let mut scale = 0;
    let mut fractions = 0;
    let mut has_exponent = false;
    for (kind, text) in values {
        let mark = if *kind == Kind::Number { DecimalMark::Point } else { mark };
        let Ok(plain) = number.check(text, mark) else { continue };
        let (before, after) = plain.split_once('.').unwrap_or((&plain, ""));
        whole = whole.max(before.len());
        scale = scale.max(after.len());
        fractions += usize::from(!after.is_empty());
        has_exponent |= plain.contains('e');
    }
    if fractions * 100 <= values.len() && !has_exponent {
        vec![INT, BIGINT]
    } else if has_exponent || scale > 8 {
        vec![Type::Double]
    } else {
        let precision = (whole + scale + 4).max(18);
        vec![Type::Decimal(Some((precision, scale)))]
    }
}

/// The types that the values could have without being normalized into something else, narrowest first.
fn candidates(values: &[Value], mark: DecimalMark) -> Vec<Type> {
    let texts = || values.iter().map(|(_, text)| text.trim());
    let mut kinds = if texts().any(is_code) { Vec::new() } else { number_candidates(values, mark) };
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
    let mut fits = Vec::new();
    for format in date_formats(kind) {
        let column = Column::new("", kind, Some(format.clone()));
        if let Some(found) = outliers(values, &column, DecimalMark::Point, 1) {
            fits.push((found.len(), format));
        }
    }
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
    let fits_with_point =
        || outliers(&values, &Column::new("", Type::Double, None), DecimalMark::Point, 1).is_some();
    let kinds = if values.is_empty() { Vec::new() } else { candidates(&values, mark) };
    // Says why a narrower type was passed over, for a column that ends up as text.
    let mut comment = String::new();
    for kind in kinds.into_iter().chain([Type::Text]) {
        let mut fitting =
            if kind.is_moment() && is_ambiguous(kind) { formats(&values, kind) } else { Vec::new() };
        if fitting.len() > 1 {
            comment = format!("a {kind}, if you set its format: the sample fits {}", fitting.join(" and "));
            continue;
        }
        let format = fitting.pop();
        let found = outliers(&values, &Column::new("", kind, format.clone()), mark, 20);
        if let Some(found) = &found
            && found.len() * 100 <= values.len()
        {
            if !found.is_empty() {
                comment =
                    format!("{} of {} values don't fit: {}", found.len(), values.len(), examples(found));
            } else if kind != Type::Text {
                comment.clear();
            }
            return Guess { kind: Some(kind), format, outliers: found.len(), comment };
        }
        if !comment.is_empty() {
            continue;
        }
        if kind.is_number() && is_ambiguous(kind) && fits_with_point() {
            comment = "a number, if you set reader.decimal-mark".into();
        } else if let Some(found) = found {
            comment = format!(
                "as {kind}, {} of {} values would be dirty: {}",
                found.len(),
                values.len(),
                examples(&found)
            );
        }
    }
    Guess {
        kind: None,
        format: None,
        outliers: 0,
        comment: "its values are of several kinds, so it passes unchecked".into(),
    }
}
