//! Dates, times, durations and intervals as Arrow counts them, and as text.

use arrow_schema::{DataType, TimeUnit};
use dirtygate_check::Misfit;
use dirtygate_connector::zone::offset_in;
use dirtygate_record::Code;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// In nanoseconds since 1970: the years 1 to 9999, which are those that a job's dates have.
const CALENDAR: std::ops::Range<i128> = -719_162 * DAY..2_932_897 * DAY;

/// What the numbers of a column of dates or times count.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// The length of one tick.
    nanoseconds: i128,
    unit: &'static str,
    shows: Shows,
}

#[derive(Clone, Copy, PartialEq)]
enum Shows {
    Date,
    Time,
    DateTime,
    Instant,
    Duration,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (unit, shows) = match data_type {
            DataType::Date32 => return Some(Self { nanoseconds: DAY, unit: "days", shows: Shows::Date }),
            DataType::Time32(unit) | DataType::Time64(unit) => (unit, Shows::Time),
            DataType::Timestamp(unit, None) => (unit, Shows::DateTime),
            DataType::Timestamp(unit, Some(_)) => (unit, Shows::Instant),
            DataType::Duration(unit) => (unit, Shows::Duration),
            _ => return None,
        };
        let (nanoseconds, unit) = match unit {
            TimeUnit::Second => (SECOND, "seconds"),
            TimeUnit::Millisecond => (1_000_000, "milliseconds"),
            TimeUnit::Microsecond => (1000, "microseconds"),
            TimeUnit::Nanosecond => (1, "nanoseconds"),
        };
        Some(Self { nanoseconds, unit, shows })
    }

    pub fn counts_days(self) -> bool {
        self.shows == Shows::Date
    }

    /// Whether it counts microseconds since 1970 in no zone.
    pub fn counts_local_microseconds(self) -> bool {
        self.shows == Shows::DateTime && self.nanoseconds == 1000
    }

    /// Whether the value can be spelt as a date or a time.
    #[inline]
    pub fn can_show(self, ticks: i64) -> bool {
        let range = if self.shows == Shows::Time { 0..DAY } else { CALENDAR };
        range.contains(&(i128::from(ticks) * self.nanoseconds))
    }

    fn origin(self) -> &'static str {
        if self.shows == Shows::Time { "midnight" } else { "1970" }
    }

    /// One that no calendar has, such as DuckDB's infinity, is spelt as its count.
    pub fn to_text(self, ticks: i64) -> String {
        let since_origin = SignedDuration::from_nanos_i128(i128::from(ticks) * self.nanoseconds);
        let shown = EPOCH.saturating_add(since_origin);
        match self.shows {
            Shows::Duration => since_origin.to_string(),
            _ if !self.can_show(ticks) => format!("{ticks} {} after {}", self.unit, self.origin()),
            Shows::Date => shown.date().to_string(),
            Shows::Time => shown.time().to_string(),
            Shows::DateTime => format!("{} {}", shown.date(), shown.time()),
            Shows::Instant => format!("{} {}Z", shown.date(), shown.time()),
        }
    }

    /// The value that [`Self::to_text`] has written as its count.
    pub fn read_count(self, text: &str) -> Option<i64> {
        text.strip_suffix(self.origin())?
            .strip_suffix(" after ")?
            .strip_suffix(self.unit)?
            .trim()
            .parse()
            .ok()
    }

    /// The ticks of a normalized date or time, or of a duration. An instant with no offset is meant in `zone`.
    #[inline]
    pub fn count(self, plain: &str, zone: Option<&TimeZone>) -> Result<i64, Misfit<'static>> {
        let (date, time) = match self.shows {
            Shows::Duration => return self.count_duration(plain),
            Shows::Date => (date_of(plain), "00:00:00"),
            Shows::Time => (EPOCH.date(), plain),
            Shows::DateTime | Shows::Instant => (date_of(plain), &plain[11..]),
        };
        let (clock, rest) = time.split_at(8);
        let (fraction, offset) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
        let civil = date.to_datetime(time_of(clock));
        let seconds = civil.duration_since(EPOCH).as_secs() - self.offset_seconds(offset, civil, zone)?;
        if self.shows == Shows::Date {
            return Ok(seconds / 86_400);
        }
        let per_second = SECOND as i64 / self.nanoseconds as i64;
        let places = per_second.ilog10() as usize;
        let fraction = fraction.trim_start_matches('.').trim_end_matches('0');
        if fraction.len() > places {
            return Err(self.too_fine());
        }
        let within_second = digits(fraction) * 10_i64.pow((places - fraction.len()) as u32);
        self.within_range(i128::from(seconds) * i128::from(per_second) + i128::from(within_second))
    }

    fn count_duration(self, text: &str) -> Result<i64, Misfit<'static>> {
        let Ok(duration) = text.parse::<SignedDuration>() else {
            return Err((Code::Type, "is not a duration such as PT1H30M, which the output has here".into()));
        };
        if duration.as_nanos() % self.nanoseconds != 0 {
            return Err(self.too_fine());
        }
        self.within_range(duration.as_nanos() / self.nanoseconds)
    }

    fn too_fine(self) -> Misfit<'static> {
        (Code::Range, format!("is finer than the output's {}", self.unit).into())
    }

    #[inline]
    fn within_range(self, ticks: i128) -> Result<i64, Misfit<'static>> {
        i64::try_from(ticks)
            .map_err(|_| (Code::Range, format!("is out of range for the output's {}", self.unit).into()))
    }

    fn offset_seconds(
        self,
        offset: &str,
        civil: DateTime,
        zone: Option<&TimeZone>,
    ) -> Result<i64, Misfit<'static>> {
        let misfit = |code, why: &'static str| Err((code, why.into()));
        match (self.shows, offset, zone) {
            (Shows::Instant, "", Some(zone)) => Ok(offset_in(zone, civil)?.seconds().into()),
            (Shows::Instant, "", None) => {
                misfit(Code::Ambiguous, "has no offset, and the output holds instants; set writer.time-zone")
            }
            (_, "", _) | (Shows::Instant, "Z", _) => Ok(0),
            (Shows::Instant, ..) => {
                let seconds = digits(&offset[1..3]) * 3600 + digits(&offset[4..]) * 60;
                Ok(if offset.starts_with('-') { -seconds } else { seconds })
            }
            (Shows::DateTime, _, None) => misfit(
                Code::Ambiguous,
                "has an offset, which the output's timestamp would lose; set writer.time-zone",
            ),
            _ => misfit(Code::Type, "has an offset, which the output would lose"),
        }
    }
}

#[inline]
fn digits(text: &str) -> i64 {
    text.bytes().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}

#[inline]
fn date_of(plain: &str) -> Date {
    Date::new(digits(&plain[..4]) as i16, digits(&plain[5..7]) as i8, digits(&plain[8..10]) as i8)
        .expect("a normalized date")
}

#[inline]
fn time_of(plain: &str) -> Time {
    Time::new(digits(&plain[..2]) as i8, digits(&plain[3..5]) as i8, digits(&plain[6..]) as i8, 0)
        .expect("a normalized time")
}

/// As ISO 8601 has it: `P1M2DT3.004S`.
pub(crate) fn interval_to_text(bytes: &[u8]) -> String {
    let part = |at: usize| u32::from_le_bytes(bytes[4 * at..][..4].try_into().expect("four bytes"));
    format!("P{}M{}DT{}.{:03}S", part(0), part(1), part(2) / 1000, part(2) % 1000)
}

/// What [`interval_to_text`] has written.
pub(crate) fn read_interval(text: &str) -> Option<Vec<u8>> {
    let (months, rest) = text.strip_prefix('P')?.split_once('M')?;
    let (days, rest) = rest.split_once("DT")?;
    let (seconds, thousandths) = rest.strip_suffix('S')?.split_once('.').filter(|(_, end)| end.len() == 3)?;
    let mut bytes = Vec::new();
    for part in [months, days, &format!("{seconds}{thousandths}")] {
        bytes.extend(part.parse::<u32>().ok()?.to_le_bytes());
    }
    Some(bytes)
}
