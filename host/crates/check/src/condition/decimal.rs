//! Exact decimal arithmetic. Most numbers fit 128 bits, and the others take the slow way.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

use super::Failure;

/// Before the point, and after it.
const MAX_DIGITS: i64 = 1000;
const QUOTIENT_DIGITS: i64 = 28;
/// All that fit 128 bits.
pub(super) const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};

type Result<T = Decimal> = std::result::Result<T, Failure>;

#[derive(Clone, Debug)]
pub(super) enum Decimal {
    /// `units` with the point moved `scale` places to the left.
    Small {
        units: i128,
        scale: u8,
    },
    Big(Box<BigDecimal>),
}

#[inline(always)]
fn product(one: i128, other: i128) -> Option<i128> {
    match (i64::try_from(one), i64::try_from(other)) {
        (Ok(one), Ok(other)) => Some(i128::from(one) * i128::from(other)),
        _ => one.checked_mul(other),
    }
}

#[inline(always)]
fn shifted(units: i128, places: u8) -> Option<i128> {
    if places == 0 { Some(units) } else { product(units, *POWERS_OF_TEN.get(usize::from(places))?) }
}

/// A half goes away from zero.
fn rounded_quotient(dividend: i128, divisor: i128) -> Option<i128> {
    let quotient = dividend.checked_div(divisor)?;
    let rest = (dividend - quotient * divisor).unsigned_abs();
    let goes_up = rest >= divisor.unsigned_abs() - rest;
    Some(if goes_up { quotient + dividend.signum() * divisor.signum() } else { quotient })
}

/// The units and the scale of a normalized number that has few digits and no exponent.
#[inline(always)]
pub(super) fn parse_short(text: &[u8]) -> Option<(i64, u8)> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if let (Some(&first), Some(&last), ..=8) = (digits.first_chunk(), digits.last_chunk(), digits.len()) {
        let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(half)));
        return parse_word(last << 32 | first << (64 - 8 * digits.len()))
            .map(|(size, scale)| (sign * size, scale));
    }
    if digits.len() > 18 {
        return None;
    }
    let (mut size, mut scale) = (0, 0);
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => size = 10 * size + i64::from(byte - b'0'),
            b'.' => scale = digits.len() - at - 1,
            _ => return None,
        }
    }
    Some((sign * size, scale as u8))
}

/// The same with no loop, whose end the processor can't foresee. The text is in the highest bytes of `word`, after zeros.
#[inline(always)]
fn parse_word(word: u64) -> Option<(i64, u8)> {
    const EACH: u64 = u64::from_ne_bytes([1; 8]);
    // Only an exponent's letter has the bit 0x40, and only the point has 0x20 without 0x10.
    if word & (0x40 * EACH) != 0 {
        return None;
    }
    let point = (word >> 5) & !(word >> 4) & EACH;
    let mut digits = word & (0x0f * EACH);
    let mut scale = 0;
    if point != 0 {
        digits = digits & !(point << 8).wrapping_sub(1) | (digits & (point - 1)) << 8;
        scale = point.leading_zeros() as u8 / 8;
    }
    let pairs = (10 * digits + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (100 * pairs + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((10_000 * i64::from(fours as u32) + (fours >> 32) as i64, scale))
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Self::Small { units: whole.into(), scale: 0 }
    }
}

impl Decimal {
    /// `text` is a normalized number.
    #[inline(always)]
    pub fn parse(text: &str) -> Result {
        match parse_short(text.as_bytes()) {
            Some((units, scale)) => Ok(Self::Small { units: units.into(), scale }),
            None => Self::parse_long(text),
        }
    }

    fn parse_long(text: &str) -> Result {
        if let Ok(units) = text.parse() {
            return Ok(Self::Small { units, scale: 0 });
        }
        // Parsing takes quadratic time, and a cell may have megabytes.
        if text.len() as i64 > 3 * MAX_DIGITS {
            return Err(Failure::NumberOverflow);
        }
        Self::from_big(text.parse().map_err(|_| Failure::NumberOverflow)?)
    }

    fn from_big(value: BigDecimal) -> Result {
        let value = value.normalized();
        let scale = value.fractional_digit_count();
        if scale > MAX_DIGITS || (value.digits() as i64).saturating_sub(scale) > MAX_DIGITS {
            return Err(Failure::NumberOverflow);
        }
        let value = value.with_scale(scale.max(0));
        let (units, scale) = value.as_bigint_and_scale();
        Ok(match (units.to_i128(), u8::try_from(scale)) {
            (Some(units), Ok(scale)) => Self::Small { units, scale },
            _ => Self::Big(value.into()),
        })
    }

    #[cold]
    fn to_big(&self) -> BigDecimal {
        match self {
            Self::Small { units, scale } => BigDecimal::new((*units).into(), (*scale).into()),
            Self::Big(value) => (**value).clone(),
        }
    }

    #[inline(always)]
    pub fn small(&self) -> Option<(i128, u8)> {
        match *self {
            Self::Small { units, scale } => Some((units, scale)),
            Self::Big(_) => None,
        }
    }

    /// The units of both at one scale, if they fit.
    #[inline(always)]
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u8)> {
        let (one, one_scale) = self.small()?;
        let (other, other_scale) = other.small()?;
        let scale = one_scale.max(other_scale);
        Some((shifted(one, scale - one_scale)?, shifted(other, scale - other_scale)?, scale))
    }

    fn is_zero(&self) -> bool {
        match self {
            Self::Small { units, .. } => *units == 0,
            Self::Big(value) => value.is_zero(),
        }
    }

    #[inline(always)]
    pub fn compare(&self, other: &Self) -> Ordering {
        match self.aligned(other) {
            Some((one, other, _)) => one.cmp(&other),
            None => self.to_big().cmp(&other.to_big()),
        }
    }

    /// Adds, subtracts or takes the remainder, for which both need one scale.
    #[inline(always)]
    fn at_one_scale(
        &self,
        other: &Self,
        small: impl Fn(i128, i128) -> Option<i128>,
        big: impl Fn(BigDecimal, BigDecimal) -> BigDecimal,
    ) -> Result {
        if let Some((one, other, scale)) = self.aligned(other)
            && let Some(units) = small(one, other)
        {
            return Ok(Self::Small { units, scale });
        }
        Self::from_big(big(self.to_big(), other.to_big()))
    }

    #[inline]
    pub fn add(&self, other: &Self) -> Result {
        self.at_one_scale(other, i128::checked_add, |one, other| one + other)
    }

    #[inline]
    pub fn subtract(&self, other: &Self) -> Result {
        self.at_one_scale(other, i128::checked_sub, |one, other| one - other)
    }

    /// It has the sign of `self`.
    pub fn remainder(&self, divisor: &Self) -> Result {
        if divisor.is_zero() {
            return Err(Failure::DivisionByZero);
        }
        self.at_one_scale(divisor, i128::checked_rem, |one, other| one % other)
    }

    #[inline]
    pub fn multiply(&self, other: &Self) -> Result {
        if let Some(((one, one_scale), (other, other_scale))) = self.small().zip(other.small())
            && let Some((units, scale)) = product(one, other).zip(one_scale.checked_add(other_scale))
        {
            return Ok(Self::Small { units, scale });
        }
        Self::from_big(self.to_big() * other.to_big())
    }

    /// To 28 significant digits.
    pub fn divide(&self, divisor: &Self) -> Result {
        if divisor.is_zero() {
            return Err(Failure::DivisionByZero);
        }
        if self.is_zero() {
            return Ok(0.into());
        }
        match self.divide_small(divisor) {
            Some(quotient) => Ok(quotient),
            None => Self::from_big(divide_big(&self.to_big(), &divisor.to_big())),
        }
    }

    fn divide_small(&self, divisor: &Self) -> Option<Self> {
        let (one, one_scale) = self.small()?;
        let (other, other_scale) = divisor.small()?;
        let [one_log, other_log] = [one, other].map(|units| units.unsigned_abs().ilog10() as u8);
        // With as many digits in both, the first digit of the quotient is just before the point or just after it.
        let is_smaller = shifted(one, other_log)?.unsigned_abs() < shifted(other, one_log)?.unsigned_abs();
        let places = (QUOTIENT_DIGITS as u8 - 1 + u8::from(is_smaller) + other_log).checked_sub(one_log)?;
        let scale = one_scale.checked_add(places)?.checked_sub(other_scale)?;
        Some(Self::Small { units: rounded_quotient(shifted(one, places)?, other)?, scale })
    }

    pub fn abs(&self) -> Result {
        let zero = Self::from(0);
        if self.compare(&zero).is_lt() { zero.subtract(self) } else { Ok(self.clone()) }
    }

    /// A half goes away from zero. Negative `places` are before the point.
    pub fn round(&self, places: i64) -> Result {
        if let Some((units, scale)) = self.small()
            && let Ok(places) = u8::try_from(places)
        {
            if places >= scale {
                return Ok(self.clone());
            }
            let divisor = shifted(1, scale - places);
            if let Some(units) = divisor.and_then(|divisor| rounded_quotient(units, divisor)) {
                return Ok(Self::Small { units, scale: places });
            }
        }
        let places = places.clamp(-MAX_DIGITS - 1, MAX_DIGITS);
        Self::from_big(self.to_big().with_scale_round(places, RoundingMode::HalfUp))
    }

    /// For a count of days or characters. One past 64 bits is as good as the largest.
    pub fn to_whole(&self) -> Result<i64> {
        if let Some((units, 0)) = self.small()
            && let Ok(whole) = i64::try_from(units)
        {
            return Ok(whole);
        }
        let value = self.to_big();
        if !value.is_integer() {
            return Err(Failure::NotWhole);
        }
        Ok(value.to_i64().unwrap_or(if value.is_negative() { i64::MIN } else { i64::MAX }))
    }
}

/// Rounding a half up needs only the digit after the last, so a quotient that is cut after that is enough.
fn divide_big(dividend: &BigDecimal, divisor: &BigDecimal) -> BigDecimal {
    let places = QUOTIENT_DIGITS + 1 + divisor.digits() as i64;
    let (one, one_scale) = dividend.as_bigint_and_scale();
    let (other, other_scale) = divisor.as_bigint_and_scale();
    let units = &*one * BigInt::from(10).pow(places as u32) / &*other;
    let cut = BigDecimal::new(units, one_scale + places - other_scale);
    let spare_digits = cut.digits() as i64 - QUOTIENT_DIGITS;
    cut.with_scale_round(cut.fractional_digit_count() - spare_digits, RoundingMode::HalfUp)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NUMBER: &str = r"-?(0|[1-9][0-9]{0,3}|[1-9][0-9]{0,25})(\.[05]{1,3}|\.[0-9]{1,20})?";

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(5_000))]

        #[test]
        fn a_short_number_has_its_own_digits_and_scale(text in r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,8})?(e[-+]?[0-9])?") {
            let units = text.replace('.', "").parse().ok();
            let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u8);
            prop_assert_eq!(parse_short(text.as_bytes()), units.map(|units| (units, scale)));
        }

        #[test]
        fn the_way_in_128_bits_gives_what_the_slow_way_gives(one in NUMBER, other in NUMBER, places in -3..25_i64) {
            let [one_big, other_big] = [&one, &other].map(|text| Decimal::Big(Box::new(text.parse().unwrap())));
            let [one, other] = [&one, &other].map(|text| Decimal::parse(text).unwrap());
            let value = |result: Result| result.map(|number| number.to_big());
            prop_assert_eq!(one.compare(&other), one_big.compare(&other_big));
            prop_assert_eq!(value(one.round(places)), value(one_big.round(places)));
            for operator in [Decimal::add, Decimal::subtract, Decimal::multiply, Decimal::divide, Decimal::remainder] {
                prop_assert_eq!(value(operator(&one, &other)), value(operator(&one_big, &other_big)));
            }
        }
    }
}
