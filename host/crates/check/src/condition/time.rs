//! Dates, times and timestamps as a condition compares and moves them.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::{Date, date};

use super::Failure;
use super::interval::{DAY, Interval};

const EPOCH: Date = date(1970, 1, 1);
/// As many as a value may have.
const FRACTION_DIGITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Offset {
    None,
    Seconds(i32),
    /// It is made from `current_date`, which is in UTC and compares with either of the others.
    Utc,
}

/// A date is its midnight, and a time alone is on the first day of 1970.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Time {
    /// Since the start of 1970, on its own clock.
    seconds: i64,
    /// The digits of the fraction, with zeros after them.
    fraction: u128,
    offset: Offset,
}

#[inline(always)]
fn two_digits(text: &[u8], at: usize) -> i8 {
    (10 * (text[at] - b'0') + (text[at + 1] - b'0')) as i8
}

#[inline(always)]
fn seconds_until(day: Date) -> i64 {
    day.duration_since(EPOCH).as_secs()
}

/// `HH:MM`, in seconds.
#[inline(always)]
fn hours_and_minutes(text: &[u8]) -> i32 {
    3600 * i32::from(two_digits(text, 0)) + 60 * i32::from(two_digits(text, 3))
}

impl Time {
    /// `text` is a normalized date, time or timestamp.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Self {
        let mut rest = text;
        let mut time = Self { seconds: 0, fraction: 0, offset: Offset::None };
        if rest[4] == b'-' {
            let year = 100 * i16::from(two_digits(rest, 0)) + i16::from(two_digits(rest, 2));
            time.seconds = seconds_until(date(year, two_digits(rest, 5), two_digits(rest, 8)));
            rest = rest.get(11..).unwrap_or_default();
        }
        if let Some((clock, rest)) = rest.split_first_chunk::<8>() {
            time.seconds += i64::from(hours_and_minutes(clock)) + i64::from(two_digits(clock, 6));
            if !rest.is_empty() {
                time.read_fraction_and_offset(rest);
            }
        }
        time
    }

    fn read_fraction_and_offset(&mut self, mut text: &[u8]) {
        if let Some(after_point) = text.strip_prefix(b".") {
            let count = after_point.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let digits = after_point[..count].iter().chain(std::iter::repeat(&b'0'));
            for digit in digits.take(FRACTION_DIGITS as usize) {
                self.fraction = 10 * self.fraction + u128::from(digit - b'0');
            }
            text = &after_point[count..];
        }
        self.offset = match text {
            [] => Offset::None,
            [b'+', size @ ..] => Offset::Seconds(hours_and_minutes(size)),
            [b'-', size @ ..] => Offset::Seconds(-hours_and_minutes(size)),
            _ => Offset::Seconds(0),
        };
    }

    pub(super) fn current_date(today: Date) -> Self {
        Self { seconds: seconds_until(today), fraction: 0, offset: Offset::Utc }
    }

    /// If it has an offset, the instant that it stands for: seconds since 1970, and the fraction's digits.
    pub fn instant(&self) -> Option<(i64, u128)> {
        match self.offset {
            Offset::Seconds(offset) => Some((self.seconds - i64::from(offset), self.fraction)),
            Offset::None | Offset::Utc => None,
        }
    }

    #[inline(always)]
    pub(super) fn compare(&self, other: &Self) -> Result<Ordering, Failure> {
        if let (Offset::None, Offset::Seconds(_)) | (Offset::Seconds(_), Offset::None) =
            (self.offset, other.offset)
        {
            return Err(Failure::MixedOffsets);
        }
        let [one, other] = [self, other].map(|time| time.instant().unwrap_or((time.seconds, time.fraction)));
        Ok(one.cmp(&other))
    }

    /// Its seconds, if they alone decide how it compares with another such time.
    #[inline(always)]
    pub(super) fn plain_seconds(&self) -> Option<i64> {
        (self.fraction == 0 && !matches!(self.offset, Offset::Seconds(_))).then_some(self.seconds)
    }

    /// Both are dates.
    pub(super) fn days_since(&self, earlier: &Self) -> i64 {
        (self.seconds - earlier.seconds) / DAY
    }

    /// Months come first, and a day that the month lacks becomes its last.
    pub(super) fn add(&self, interval: Interval, times: i64) -> Result<Self, Failure> {
        let moved = || {
            let mut seconds = self.seconds;
            if interval.months != 0 {
                let day = EPOCH.checked_add(SignedDuration::from_secs(seconds.div_euclid(DAY) * DAY)).ok()?;
                let months = jiff::Span::new().try_months(interval.months.checked_mul(times)?).ok()?;
                seconds = seconds_until(day.checked_add(months).ok()?) + seconds.rem_euclid(DAY);
            }
            seconds.checked_add(interval.seconds.checked_mul(times)?)
        };
        let range = seconds_until(date(1, 1, 1))..seconds_until(Date::MAX) + DAY;
        match moved() {
            Some(seconds) if range.contains(&seconds) => Ok(Self { seconds, ..*self }),
            _ => Err(Failure::DateOverflow),
        }
    }
}
