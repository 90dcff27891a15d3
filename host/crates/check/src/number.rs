//! Reads numbers as people write them, digit by digit: no value passes through a float.

use std::borrow::Cow;
use std::cmp::Ordering;

use dirtygate_record::DecimalMark;

/// No column holds a number whose exponent is larger, and writing one out would take memory.
const MAX_EXPONENT: i32 = 1000;

#[derive(Debug, PartialEq)]
pub enum Misread {
    NotANumber,
    Ambiguous,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Number<'a> {
    pub is_negative: bool,
    /// With no leading zeros, so empty for 0.
    pub whole: Cow<'a, str>,
    pub fraction: Cow<'a, str>,
    pub exponent: Option<i32>,
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Full-width characters, the typographic minus and apostrophe, and other spaces, as their ASCII twins.
pub(crate) fn narrow(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let twins = text.chars().map(|character| match character {
        '\u{ff01}'..='\u{ff5e}' => char::from((character as u32 - 0xfee0) as u8),
        '\u{2212}' => '-',
        '\u{2019}' => '\'',
        _ if character.is_whitespace() => ' ',
        _ => character,
    });
    twins.collect::<String>().into()
}

/// The digits before and after `mark`, if the rest of `text` is proper grouping.
fn reading(text: &str, mark: char, group: char) -> Option<(Cow<'_, str>, &str)> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    if !is_digits(fraction) || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let Some(separator) = whole.chars().find(|character| !character.is_ascii_digit()) else {
        return Some((whole.trim_start_matches('0').into(), fraction));
    };
    if ![group, ' ', '\''].contains(&separator) {
        return None;
    }
    let groups: Vec<&str> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return None };
    // Indian grouping has twos before the last three.
    let all_of = |len| first.len() <= len && middle.iter().all(|group| group.len() == len);
    let is_grouped = !first.is_empty()
        && !first.starts_with('0')
        && last.len() == 3
        && (all_of(3) || separator == ',' && all_of(2));
    if !is_grouped || !groups.iter().all(|group| is_digits(group)) {
        return None;
    }
    Some((groups.concat().into(), fraction))
}

impl<'a> Number<'a> {
    /// `text` is narrow and trimmed.
    pub fn read(text: &'a str, mark: DecimalMark) -> Result<Self, Misread> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = match digits.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&digits[..at], Some(digits[at + 1..].parse().map_err(|_| Misread::NotANumber)?)),
            None => (digits, None),
        };
        let point = || reading(digits, '.', ',');
        let comma = || reading(digits, ',', '.');
        let found = match mark {
            DecimalMark::Point => point(),
            DecimalMark::Comma => comma(),
            DecimalMark::Assumed => match point() {
                Some(found) if !digits.contains(',') => Some(found),
                _ if comma().is_some() => return Err(Misread::Ambiguous),
                found => found,
            },
            DecimalMark::Either => match (point(), comma()) {
                (Some(one), Some(other)) if one != other => return Err(Misread::Ambiguous),
                (one, other) => one.or(other),
            },
        };
        let (whole, fraction) = found.ok_or(Misread::NotANumber)?;
        Ok(Self { is_negative: text.starts_with('-'), whole, fraction: fraction.into(), exponent })
    }

    /// The same number with no exponent, unless that is absurdly long.
    pub fn expanded(self) -> Option<Self> {
        let Some(exponent) = self.exponent else { return Some(self) };
        if !(-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent) {
            return None;
        }
        let zeros = |count: isize| "0".repeat(count.max(0) as usize);
        let point = self.whole.len() as isize + exponent as isize;
        let leading_zeros = zeros(-point);
        let trailing_zeros = zeros(exponent as isize - self.fraction.len() as isize);
        let digits = [&leading_zeros, &*self.whole, &self.fraction, &trailing_zeros].concat();
        let (whole, fraction) = digits.split_at(point.max(0) as usize);
        let whole = whole.trim_start_matches('0').to_owned().into();
        let fraction = fraction.to_owned().into();
        Some(Self { is_negative: self.is_negative, whole, fraction, exponent: None })
    }

    pub fn significant_fraction(&self) -> &str {
        self.fraction.trim_end_matches('0')
    }

    pub fn is_zero(&self) -> bool {
        self.whole.is_empty() && self.significant_fraction().is_empty()
    }

    /// Compares two numbers that have no exponent.
    pub fn compare(&self, other: &Self) -> Ordering {
        let [own, theirs] =
            [self, other].map(|number| (number.whole.len(), &*number.whole, number.significant_fraction()));
        match [self, other].map(|number| number.is_negative && !number.is_zero()) {
            [false, false] => own.cmp(&theirs),
            [true, true] => theirs.cmp(&own),
            [true, false] => Ordering::Less,
            [false, true] => Ordering::Greater,
        }
    }

    /// With a point and no grouping.
    pub fn plain(&self) -> String {
        let sign = if self.is_negative { "-" } else { "" };
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        let point = if self.fraction.is_empty() { "" } else { "." };
        let text = [sign, whole, point, &self.fraction].concat();
        match self.exponent {
            Some(exponent) => format!("{text}e{exponent}"),
            None => text,
        }
    }
}
