//! The fast path for one value: tells that it fits its column and is normalized already. A "no" here says
//! nothing: the full check then decides.

use dirtygate_record::DecimalMark;

use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FastPath {
    Any,
    Bytes(usize),
    /// At most this many digits before the point, and after it.
    Number {
        whole: usize,
        fraction: usize,
        is_signed: bool,
    },
    Boolean,
    Date,
    Timestamp,
    Never,
}

impl FastPath {
    pub fn of(kind: Type, mark: DecimalMark) -> Self {
        // Where a point may be grouping, three digits after it need a closer look.
        let places = match mark {
            DecimalMark::Assumed | DecimalMark::Point => usize::MAX,
            DecimalMark::Either => 2,
            DecimalMark::Comma => 0,
        };
        let number =
            |whole, fraction: usize| Self::Number { whole, fraction: fraction.min(places), is_signed: true };
        match kind {
            Type::Integer { bits, is_unsigned } => {
                let (_, max) = Type::integer_range(bits, is_unsigned);
                let whole = max.ilog10() as usize;
                Self::Number { whole, fraction: 0, is_signed: !is_unsigned }
            }
            Type::Decimal(Some((precision, scale))) => number(precision - scale, scale),
            Type::Decimal(None) | Type::Float | Type::Double => number(30, 30),
            Type::Boolean => Self::Boolean,
            Type::Date => Self::Date,
            Type::Timestamp => Self::Timestamp,
            Type::Varchar(length) => Self::Bytes(length),
            Type::Text => Self::Any,
            Type::Time | Type::Json | Type::Uuid => Self::Never,
        }
    }

    #[inline(always)]
    pub fn passes(self, value: &[u8]) -> bool {
        match self {
            Self::Any => true,
            Self::Bytes(max) => value.len() <= max,
            Self::Number { whole, fraction, is_signed } => match value {
                [b'-', b'0'] => false,
                [b'-', digits @ ..] => is_signed && is_number(digits, whole, fraction),
                digits => is_number(digits, whole, fraction),
            },
            Self::Boolean => (value == b"true") | (value == b"false"),
            Self::Date => value.try_into().is_ok_and(is_date),
            Self::Timestamp => {
                value.split_first_chunk().is_some_and(|(date, time)| is_date(date) && is_time(time))
            }
            Self::Never => false,
        }
    }
}

#[inline(always)]
fn is_number(text: &[u8], max_whole: usize, max_fraction: usize) -> bool {
    let whole = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (1..=max_whole).contains(&whole)
        && (whole == 1 || text[0] != b'0')
        && match &text[whole..] {
            [] => true,
            [b'.', fraction @ ..] => {
                (1..=max_fraction).contains(&fraction.len()) && fraction.iter().all(u8::is_ascii_digit)
            }
            _ => false,
        }
}

/// The eight bytes less the template's, if none of them is then above the highest's.
#[inline(always)]
fn digits(bytes: [u8; 8], template: &[u8; 8], highest: &[u8; 8]) -> Option<[u8; 8]> {
    const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);
    let [bytes, template, highest] = [bytes, *template, *highest].map(u64::from_ne_bytes);
    let values = bytes ^ template;
    let room = !HIGH_BITS - (highest ^ template);
    ((values | values.wrapping_add(room)) & HIGH_BITS == 0).then_some(values.to_ne_bytes())
}

/// Whether the calendar has this day. The `year` is at most 9999.
#[inline(always)]
pub fn is_day(year: u32, month: u8, day: u8) -> bool {
    const LENGTHS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    LENGTHS.get(usize::from(month)).is_some_and(|&length| day.wrapping_sub(1) < length)
        || is_leap_day(year, month, day)
}

#[cold]
fn is_leap_day(year: u32, month: u8, day: u8) -> bool {
    (month, day) == (2, 29) && jiff::civil::date(year as i16, 1, 1).in_leap_year()
}

#[inline(always)]
fn is_date(&[thousands, hundreds, ref rest @ ..]: &[u8; 10]) -> bool {
    (b'1'..=b'9').contains(&thousands)
        && hundreds.is_ascii_digit()
        && digits(*rest, b"00-00-00", b"99-19-39").is_some_and(
            #[inline(always)]
            |digits| {
                let two = |at: usize| digits[at] * 10 + digits[at + 1];
                let century = (thousands - b'0') * 10 + (hundreds - b'0');
                is_day(u32::from(century) * 100 + u32::from(two(0)), two(3), two(6))
            },
        )
}

#[inline(always)]
fn is_time(text: &[u8]) -> bool {
    let Some((b" ", &clock)) = text.split_last_chunk() else {
        return false;
    };
    digits(clock, b"00:00:00", b"29:59:59").is_some_and(|digits| digits[0] * 10 + digits[1] < 24)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(20_000))]

        #[test]
        fn what_passes_the_fast_path_passes_the_full_check_unchanged(
            text in r"-?[0-9]{0,11}([.,][0-9]{0,4})?|true|false|[0-2][0-9]{3}[-/][01][0-9]-[0-3][0-9:]( [0-2][0-9]:[0-6][0-9]:[0-6][0-9;])?",
            mark in prop::sample::select(vec![DecimalMark::Assumed, DecimalMark::Either, DecimalMark::Comma]),
        ) {
            for name in ["tinyint", "int", "int unsigned", "decimal(6,3)", "decimal(2,2)", "float", "boolean", "date", "timestamp", "varchar(4)"] {
                let (kind, _) = Type::parse(name).unwrap();
                if FastPath::of(kind, mark).passes(text.as_bytes()) {
                    prop_assert_eq!(kind.read(&text, mark, &Default::default()), Ok(text.as_str().into()), "{}", name);
                }
            }
        }
    }
}
