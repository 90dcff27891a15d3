//! Tells numbers from codes, and finds their type and their decimal mark.

use dirtygate_check::{Type, amount};
use dirtygate_record::{DecimalMark, Kind, Source};

use super::evidence::Candidate::{self, Sure, Unsure};
use super::evidence::{Evidence, TOLERATED, examples, plain, read};
use super::sample::{Value, Values};

const INT: Type = Type::Integer { bits: 32, is_unsigned: false };
const BIGINT: Type = Type::Integer { bits: 64, is_unsigned: false };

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

impl Evidence<'_> {
    pub fn number(&self) -> Option<Candidate> {
        if !self.resembles(Type::Double) {
            return self.amount();
        }
        let double = plain(Type::Double);
        let numbers: Vec<(&str, String)> = (self.values.iter())
            .filter_map(|value| Some((value.text.trim(), read(&double, value, self.source).ok()?)))
            .collect();
        let is_lot = |text: &str| {
            text.split_once(['E', 'e']).is_some_and(|parts| {
                [parts.0, parts.1]
                    .iter()
                    .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
            })
        };
        let is_measure = |(text, plain): &(&str, String)| {
            plain.contains(['.', 'e']) && !is_lot(text) && !amount::is_rounded(text)
        };
        let are_whole = !numbers.iter().any(is_measure);
        let is_spaced =
            |text: &str| text.contains(' ') && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_digit());
        if let Some(code) = self.cell(|text| is_code(text) || are_whole && (is_lot(text) || is_spaced(text)))
        {
            return Some(Unsure(format!(
                "{code} looks like a code; if these are numbers, set a type such as \"decimal\""
            )));
        }
        if self.has_ambiguous(Type::Double) {
            return Some(Unsure("a number, if you set reader.decimal-mark".into()));
        }
        if are_whole && let Some(rounded) = self.cell(amount::is_rounded) {
            let why = format!(
                "{rounded} has lost digits in a spreadsheet; if these are measurements, set \"double\""
            );
            return Some(
                self.misfits(&plain(BIGINT), TOLERATED).map_or(Unsure(why), |_| Sure(plain(BIGINT))),
            );
        }
        Some(holding_all(&numbers.into_iter().map(|(_, plain)| plain).collect::<Vec<_>>()))
    }

    /// Numbers with a currency or a percent sign, which a type would leave out.
    fn amount(&self) -> Option<Candidate> {
        let unit = self.values.iter().find_map(|value| amount::unit_in(&value.text));
        let is_number = |bare: String| {
            [DecimalMark::Point, DecimalMark::Comma]
                .iter()
                .any(|&mark| plain(Type::Double).check(&bare, mark).is_ok())
        };
        self.all_but(TOLERATED, |value| {
            value.kind == Kind::Cell && amount::bare(value.text.trim(), unit).is_some_and(is_number)
        })?;
        Some(Unsure(match unit {
            Some(unit) => format!("a number, if you set {{ type = \"decimal\", unit = {unit:?} }}"),
            None if self.cell(|text| text.ends_with([')', '-'])).is_some() => {
                "a number, if you set { type = \"decimal\", negatives = \"accounting\" }".into()
            }
            None => "a number, if you set reader.decimal-mark".into(),
        }))
    }

    /// Says how a number with two readings is taken, if no other of its column shows the decimal mark.
    pub fn open_reading(&self) -> Option<String> {
        let double = plain(Type::Double);
        let mut open = None;
        for value in self.values.iter().filter(|value| value.kind == Kind::Cell) {
            match [DecimalMark::Point, DecimalMark::Comma].map(|mark| double.check(&value.text, mark).ok()) {
                [Some(one), Some(other)] if one != other => open = open.or(Some(*value)),
                [Some(_), None] | [None, Some(_)] => return None,
                _ => {}
            }
        }
        let number = read(&double, open?, self.source).ok()?;
        let shortest =
            if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { &number };
        Some(format!(
            "{} is read as {shortest}; if it isn't, set reader.decimal-mark or \"text\"",
            examples(&[open?])
        ))
    }
}

/// The narrowest type that keeps every digit of these plain numbers.
fn holding_all(numbers: &[String]) -> Candidate {
    let parts = || numbers.iter().map(|number| number.split_once('.').unwrap_or((number, "")));
    let whole = parts().map(|(before, _)| before.len()).max().unwrap_or(0);
    let scale = parts().map(|(_, after)| after.len()).max().unwrap_or(0);
    let holds_all = |kind: &Type| {
        let column = plain(*kind);
        scale == 0 && numbers.iter().all(|number| column.check(number, DecimalMark::Point).is_ok())
    };
    Sure(plain(if numbers.iter().any(|number| number.contains('e')) || scale > 8 {
        Type::Double
    } else if let Some(integer) = [INT, BIGINT].into_iter().find(holds_all) {
        integer
    } else if scale == 0 && numbers.iter().all(|number| number.len() == whole) {
        return Unsure(format!(
            "{whole} digits each look like a code; if these are numbers, set \"decimal\""
        ));
    } else {
        Type::Decimal(Some(((whole + scale + 4).max(18), scale)).filter(|(precision, _)| *precision <= 38))
    }))
}

/// The mark that the numbers show, if setting it changes anything.
pub(super) fn decimal_mark(columns: &[Values], source: &Source) -> Option<DecimalMark> {
    let number = plain(Type::Double);
    let fits = |value: &Value, mark| value.kind == Kind::Cell && number.check(&value.text, mark).is_ok();
    let is_number = |value: &Value| {
        value.kind == Kind::Number || fits(value, DecimalMark::Point) || fits(value, DecimalMark::Comma)
    };
    let columns = columns.iter().map(|column| Evidence::without_nulls(column, source));
    let numeric: Vec<Evidence> = columns
        .filter(|column| column.all_but(TOLERATED, is_number).is_some() && column.cell(is_code).is_none())
        .collect();
    let needing = |mark, other| {
        let values = numeric.iter().flat_map(|column| &column.values);
        values
            .filter(move |value| value.text.contains(['.', ',']) && fits(value, mark) && !fits(value, other))
    };
    let points = needing(DecimalMark::Point, DecimalMark::Comma).count();
    let commas: Vec<&Value> = needing(DecimalMark::Comma, DecimalMark::Point).copied().collect();
    // Where commas separate cells, "1,2" is as likely a list.
    let is_money = |value: &Value| {
        value.text.contains('.')
            || value.text.trim().rsplit_once(',').is_some_and(|(_, cents)| cents.len() == 2)
    };
    let may_be_lists = source.header.as_ref().is_some_and(|header| header.dialect.delimiter.has(b','))
        && !commas.iter().all(|value| is_money(value));
    let is_unclear = source.decimal_mark == DecimalMark::Either
        || numeric.iter().any(|column| column.has_ambiguous(Type::Double));
    if commas.len() > 9 * points {
        (!may_be_lists).then_some(DecimalMark::Comma)
    } else {
        (points > 9 * commas.len() && is_unclear).then_some(DecimalMark::Point)
    }
}
