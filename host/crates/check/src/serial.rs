//! Excel's serial numbers: days since the end of 1899, with the time as a fraction of a day.

use jiff::ToSpan;
use jiff::civil::{Time, date};

use crate::moment::Moment;
use crate::number::Number;

const DAY_MILLISECONDS: u128 = 86_400_000;
/// A float has no more places than these.
const MAX_PLACES: usize = 18;

/// The part of a day that these decimal places stand for. Few places can't hit a second exactly, so they mean
/// the whole second that they are a rounding of, if there is one.
fn milliseconds(places: &str) -> u128 {
    let places = &places[..places.len().min(MAX_PLACES)];
    let one = 10u128.pow(places.len() as u32);
    let exact = places.parse::<u128>().unwrap_or(0) * DAY_MILLISECONDS;
    let to_the_second = (exact + 500 * one) / (1000 * one) * 1000;
    let is_whole_second = (to_the_second * one).abs_diff(exact) <= DAY_MILLISECONDS / 2;
    if is_whole_second { to_the_second } else { (exact + one / 2) / one }
}

/// A number below 1 is a time with no date.
pub(crate) fn moment(serial: Number) -> Option<Moment> {
    let serial = serial.expanded().filter(|serial| !serial.is_negative)?;
    let whole_days: u32 = if serial.whole.is_empty() { 0 } else { serial.whole.parse().ok()? };
    let of_day = milliseconds(&serial.fraction);
    let date = match i64::from(whole_days) + (of_day / DAY_MILLISECONDS) as i64 {
        0 => None,
        // Excel counts a 29 February 1900, which never was.
        60 => return None,
        days @ ..60 => Some(date(1899, 12, 31) + days.days()),
        days => Some(date(1899, 12, 30).checked_add(jiff::Span::new().try_days(days).ok()?).ok()?),
    };
    let seconds = (of_day % DAY_MILLISECONDS / 1000) as i64;
    let fraction = format!("{:03}", of_day % 1000).trim_end_matches('0').into();
    Some(Moment { date, time: Some(Time::midnight() + seconds.seconds()), fraction, offset: String::new() })
}
