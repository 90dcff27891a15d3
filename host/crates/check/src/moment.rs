//! Reads dates and times as people write them. Day and month are never guessed, and no zone is shifted.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

pub(crate) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misread {
    NotAMoment,
    /// Day and month could be swapped, or the century is missing.
    Ambiguous,
}

/// The half of the day, on a clock of 12 hours.
#[derive(Clone, Copy)]
enum Half {
    Am,
    Pm,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub date: Option<Date>,
    /// To the second.
    pub time: Option<Time>,
    pub fraction: String,
    /// Empty, `Z`, or like `+08:00`.
    pub offset: String,
}

fn number<T: std::str::FromStr>(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<T> {
    if !lengths.contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

fn name_index(word: &str, names: &[&str]) -> Option<i8> {
    let is_named = |name: &&str| {
        word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    names.iter().position(is_named).map(|index| index as i8)
}

fn offset_text(sign: char, hours: u32, minutes: u32) -> Option<String> {
    (hours < 24 && minutes < 60).then(|| format!("{sign}{hours:02}:{minutes:02}"))
}

fn read_offset(text: &str) -> Option<String> {
    let signed = text.strip_prefix("utc").or(text.strip_prefix("gmt")).unwrap_or(text);
    match signed {
        "" if text.is_empty() => Some(String::new()),
        "" | "z" => Some("Z".into()),
        _ => {
            let digits = signed.strip_prefix(['+', '-'])?;
            let (hours, minutes) = match digits.split_once(':') {
                Some(parts) => parts,
                None if digits.len() == 4 => digits.split_at_checked(2)?,
                None => (digits, "00"),
            };
            offset_text(signed.chars().next()?, number(hours, 1..=2)?, number(minutes, 2..=2)?)
        }
    }
}

/// The runs of digits and of letters in a date.
fn words(text: &str) -> Option<Vec<&str>> {
    const SEPARATORS: &str = "-/., 年月日号년월일";
    let mut words = Vec::with_capacity(4);
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let run = |is_in: fn(&u8) -> bool| rest.bytes().take_while(is_in).count();
        let len = run(u8::is_ascii_digit) + run(u8::is_ascii_alphabetic);
        let is_suffix = !words.is_empty()
            && ["st", "nd", "rd", "th"].iter().any(|suffix| suffix.eq_ignore_ascii_case(&rest[..len]));
        let is_stray = len == 0 && (words.is_empty() || !SEPARATORS.contains(first));
        if is_stray || words.len() > 4 {
            return None;
        }
        if len > 0 && !is_suffix {
            words.push(&rest[..len]);
        }
        rest = &rest[len.max(first.len_utf8())..];
    }
    Some(words)
}

fn read_date(text: &str) -> Result<Date, Misread> {
    let mut words = words(text).ok_or(Misread::NotAMoment)?;
    let weekday = words.first().and_then(|word| name_index(word, &WEEKDAYS));
    if weekday.is_some() {
        words.remove(0);
    }
    let [a, b, c] = match words[..] {
        [a, b, c] => [a, b, c],
        [digits] if digits.len() == 8 => [&digits[..4], &digits[4..6], &digits[6..]],
        _ => return Err(Misread::NotAMoment),
    };
    let date = |year: i16, month: &str, day: &str| {
        let month = number(month, 1..=2).or_else(|| Some(name_index(month, &MONTHS)? + 1))?;
        let date = Date::new(year, month, number(day, 1..=2)?).ok()?;
        let is_on_weekday = weekday.is_none_or(|weekday| date.weekday().to_monday_zero_offset() == weekday);
        (year > 0 && is_on_weekday).then_some(date)
    };
    match (number(a, 4..=4), number(c, 4..=4)) {
        (Some(year), _) => date(year, b, c).ok_or(Misread::NotAMoment),
        (_, Some(year)) => match (date(year, a, b), date(year, b, a)) {
            (Some(one), Some(other)) if one != other => Err(Misread::Ambiguous),
            (one, other) => one.or(other).ok_or(Misread::NotAMoment),
        },
        _ => {
            let fits = |[year, month, day]: [&str; 3]| {
                number::<i16>(year, 2..=2).and_then(|year| date(2000 + year, month, day)).is_some()
            };
            let orders = [[a, b, c], [c, a, b], [c, b, a]];
            if orders.into_iter().any(fits) { Err(Misread::Ambiguous) } else { Err(Misread::NotAMoment) }
        }
    }
}

/// The forms that have the time in an odd place or with no minutes, as a date and then a time.
fn rearranged(text: &str) -> Option<String> {
    let Some(colon) = text.find(':') else {
        let hour = text.strip_suffix("am").or(text.strip_suffix("pm"))?;
        return Some(format!("{}:00{}", hour.trim_end(), &text[hour.len()..]));
    };
    // A web server's log: 05/Mar/2024:10:00:00 +0000.
    if text[..colon].rsplit_once('/').is_some_and(|(_, year)| number::<u16>(year, 4..=4).is_some()) {
        return Some(text.replacen(':', " ", 1));
    }
    // C's ctime, and `date`: Tue Mar  5 10:00:00 UTC 2024.
    let (rest, year) = text.rsplit_once(' ').filter(|(_, year)| number::<u16>(year, 4..=4).is_some())?;
    let (day, time) = rest.split_at(rest.get(..colon)?.rfind(' ')?);
    day.starts_with(|first: char| first.is_ascii_alphabetic()).then(|| format!("{day} {year}{time}"))
}

/// The compact form of ISO 8601, 20240305T100000, with a space and colons.
fn punctuated(text: &str) -> Option<String> {
    let (date, rest) = text.split_at_checked(8)?;
    let time = rest.strip_prefix('t').unwrap_or(rest);
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(date) || !is_digits(time.get(..6)?) {
        return None;
    }
    Some(format!("{date} {}:{}:{}", &time[..2], &time[2..4], &time[4..]))
}

/// Takes the Chinese word for morning or afternoon off the end of `date`.
fn strip_half_suffix(date: &str) -> (&str, Option<Half>) {
    for (word, half) in [("上午", Half::Am), ("下午", Half::Pm)] {
        if let Some(date) = date.strip_suffix(word) {
            return (date, Some(half));
        }
    }
    (date, None)
}

/// Takes `am` or `pm` off the start of what follows a time.
fn strip_half_prefix(text: &str) -> (&str, Option<Half>) {
    for (word, half) in [("am", Half::Am), ("a.m.", Half::Am), ("pm", Half::Pm), ("p.m.", Half::Pm)] {
        if let Some(rest) = text.trim_start().strip_prefix(word) {
            return (rest, Some(half));
        }
    }
    (text, None)
}

/// An offset as a `Moment` holds it, unless it has seconds.
fn format_offset(offset: jiff::tz::Offset) -> Option<String> {
    let sign = if offset.is_negative() { '-' } else { '+' };
    let seconds = offset.seconds().unsigned_abs();
    if !seconds.is_multiple_of(60) {
        return None;
    }
    offset_text(sign, seconds / 3600, seconds / 60 % 60)
}

/// Whether `format` has a year without its century.
pub fn has_short_year(format: &str) -> bool {
    let directives = format.split("%%").flat_map(|part| part.split('%').skip(1));
    let mut letters = directives.filter_map(|directive| directive.chars().find(char::is_ascii_alphabetic));
    letters.any(|letter| matches!(letter, 'y' | 'D'))
}

/// `text` without a word such as `EST` or `(CET)` after its time, if it has one.
pub(crate) fn without_zone_abbreviation(text: &str) -> Option<String> {
    let is_abbreviation = |word: &&str| {
        let letters = word.trim_matches(['(', ')']);
        (2..=5).contains(&letters.len())
            && letters.bytes().all(|byte| byte.is_ascii_uppercase())
            && !["AM", "PM"].contains(&letters)
    };
    let (start, rest) = text.split_once(':')?;
    let word = rest.split([' ', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9']).rfind(is_abbreviation)?;
    Some(format!("{start}:{}", rest.replacen(&format!(" {word}"), "", 1).replacen(word, "", 1)))
}

impl Moment {
    /// `text` is narrow and trimmed.
    pub fn read(text: &str) -> Result<Self, Misread> {
        if text.len() > 80 {
            return Err(Misread::NotAMoment);
        }
        let mut text = text.to_ascii_lowercase();
        if !text.is_ascii() {
            text = text.replace(['时', '時', '点', '分'], ":").replace('秒', "").trim_end_matches(':').into();
        }
        let text = punctuated(&text).unwrap_or(text);
        let text = rearranged(&text).unwrap_or(text);
        let Some(colon) = text.find(':') else {
            return Ok(Self { date: Some(read_date(&text)?), ..Self::default() });
        };
        let hour_start = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let (date, time) = text.split_at(hour_start);
        // In XML's 2024-03-05-05:00, what looks like a time is an offset.
        if date.ends_with('-') && time.matches(':').count() == 1 {
            return Err(Misread::NotAMoment);
        }
        let (date, half) = strip_half_suffix(date.trim_end());
        let date = date.strip_suffix(" at").or(date.strip_suffix('t')).unwrap_or(date);
        let mut moment = Self::read_time(time, half).ok_or(Misread::NotAMoment)?;
        if !date.is_empty() {
            moment.date = Some(read_date(date)?);
        }
        Ok(moment)
    }

    /// A half of the day that follows the time outranks `half_before`.
    fn read_time(text: &str, half_before: Option<Half>) -> Option<Self> {
        let clock_end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len());
        let (clock, rest) = text.split_at(clock_end);
        let (clock, fraction) = match clock.split_once(['.', ',']) {
            Some((_, fraction)) if number::<u128>(fraction, 1..=30).is_none() => return None,
            Some(parts) => parts,
            None => (clock, ""),
        };
        let mut parts = clock.splitn(3, ':');
        let hour: i8 = number(parts.next()?, 1..=2)?;
        let minute = number(parts.next()?, 1..=2)?;
        let second = match parts.next() {
            Some(second) => number(second, 1..=2)?,
            None if fraction.is_empty() => 0,
            None => return None,
        };
        let (rest, half_after) = strip_half_prefix(rest);
        let hour = match half_after.or(half_before) {
            None => hour,
            Some(_) if !(1..=12).contains(&hour) => return None,
            Some(Half::Am) => hour % 12,
            Some(Half::Pm) => hour % 12 + 12,
        };
        let time = Time::new(hour, minute, second, 0).ok()?;
        let offset = read_offset(rest.trim())?;
        Some(Self { date: None, time: Some(time), fraction: fraction.into(), offset })
    }

    /// `first_year` is the first of the hundred years that `%y` means.
    pub fn read_as(text: &str, format: &str, first_year: Option<i16>) -> Option<Self> {
        let mut parsed = BrokenDownTime::parse(format, text).ok()?;
        if let (Some(first), Some(year)) = (first_year, parsed.year())
            && has_short_year(format)
        {
            parsed.set_year(Some(first + (year - first).rem_euclid(100))).ok()?;
        }
        let (date, time, offset) = if format.contains("%s") {
            let utc = jiff::tz::Offset::UTC.to_datetime(parsed.to_timestamp().ok()?);
            (Some(utc.date()), Some(utc.time()), "Z".into())
        } else {
            let date = if parsed.year().is_some() { Some(parsed.to_date().ok()?) } else { None };
            let time = if parsed.hour().is_some() { Some(parsed.to_time().ok()?) } else { None };
            let offset = match parsed.offset() {
                Some(offset) => format_offset(offset)?,
                None => String::new(),
            };
            (date, time, offset)
        };
        if let Some(year) = date.map(Date::year) {
            // `%Y` would take "24" for the year 24.
            let is_shortened = year < 1000 && !text.contains(&format!("{year:04}"));
            if year < 1 || is_shortened {
                return None;
            }
        }
        let nanoseconds = time.map_or(0, Time::subsec_nanosecond);
        let fraction = format!("{nanoseconds:09}").trim_end_matches('0').into();
        let time = time.and_then(|time| time.with().subsec_nanosecond(0).build().ok());
        Some(Self { date, time, fraction, offset })
    }

    /// In strftime's letters. `None` if they ask for a date or an offset that it lacks.
    pub fn format(&self, format: &str) -> Option<String> {
        let nanoseconds = format!("{:0<9.9}", self.fraction).parse().ok()?;
        let time = self.time.unwrap_or_default().with().subsec_nanosecond(nanoseconds).build().ok()?;
        let mut parts = match self.date {
            Some(date) => BrokenDownTime::from(date.to_datetime(time)),
            None => BrokenDownTime::from(time),
        };
        parts.set_offset(
            self.offset_seconds().and_then(|seconds| jiff::tz::Offset::from_seconds(seconds).ok()),
        );
        parts.to_string(format).ok()
    }

    pub fn is_midnight(&self) -> bool {
        self.time.is_none_or(|time| time == Time::midnight())
            && self.fraction.bytes().all(|digit| digit == b'0')
    }

    pub fn plain(&self) -> String {
        let parts = [self.date.map(|date| date.to_string()), self.time.map(|time| time.to_string())];
        let point = if self.fraction.is_empty() { "" } else { "." };
        let civil = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
        [&civil, point, &self.fraction, &self.offset].concat()
    }

    pub fn civil(&self) -> DateTime {
        self.date.unwrap_or_default().to_datetime(self.time.unwrap_or_default())
    }

    pub fn offset_seconds(&self) -> Option<i32> {
        let Some((hours, minutes)) = self.offset.get(1..)?.split_once(':') else { return Some(0) };
        let seconds = hours.parse::<i32>().ok()? * 3600 + minutes.parse::<i32>().ok()? * 60;
        Some(if self.offset.starts_with('-') { -seconds } else { seconds })
    }

    /// As instants if both have an offset, and otherwise as the clock shows them.
    pub fn compare(&self, other: &Self) -> std::cmp::Ordering {
        let apart = self.offset_seconds().zip(other.offset_seconds()).map_or(0, |(own, theirs)| own - theirs);
        let seconds = self.civil().duration_since(other.civil()).as_secs().cmp(&apart.into());
        seconds.then_with(|| self.fraction.trim_end_matches('0').cmp(other.fraction.trim_end_matches('0')))
    }
}
