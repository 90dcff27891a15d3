//! Reads dates and times as people spell them. Day and month are never guessed, and no zone is shifted.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

const MONTHS: [&str; 12] = [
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
pub(super) enum Misread {
    NotAMoment,
    /// Day and month could be swapped, or the century is missing.
    Ambiguous,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Moment {
    pub date: Option<Date>,
    /// To the second.
    pub time: Option<Time>,
    pub fraction: String,
    /// Empty, `Z`, or like `+08:00`.
    pub offset: String,
}

fn number<T: std::str::FromStr>(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<T> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().ok())?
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
            let (hours, minutes) = digits
                .split_once(':')
                .or(digits.split_at_checked(2).filter(|_| digits.len() == 4))
                .unwrap_or((digits, "00"));
            offset_text(signed.chars().next()?, number(hours, 1..=2)?, number(minutes, 2..=2)?)
        }
    }
}

/// The runs of digits and of letters in a date.
fn words(text: &str) -> Option<Vec<&str>> {
    let (mut words, mut rest) = (Vec::with_capacity(4), text);
    while let Some(first) = rest.chars().next() {
        let run = |is_in: fn(&u8) -> bool| rest.bytes().take_while(is_in).count();
        let len = run(u8::is_ascii_digit) + run(u8::is_ascii_alphabetic);
        let is_suffix = !words.is_empty()
            && ["st", "nd", "rd", "th"].iter().any(|suffix| suffix.eq_ignore_ascii_case(&rest[..len]));
        if len == 0 && (!"-/., 年月日号년월일".contains(first) || words.is_empty()) || words.len() > 4
        {
            return None;
        }
        words.extend((len > 0 && !is_suffix).then(|| &rest[..len]));
        rest = &rest[len.max(first.len_utf8())..];
    }
    Some(words)
}

fn read_date(text: &str) -> Result<Date, Misread> {
    let mut words = words(text).ok_or(Misread::NotAMoment)?;
    let weekday = words.first().and_then(|word| name_index(word, &WEEKDAYS));
    words.drain(..usize::from(weekday.is_some()));
    let [a, b, c] = match words[..] {
        [a, b, c] => [a, b, c],
        [digits] if digits.len() == 8 => [&digits[..4], &digits[4..6], &digits[6..]],
        _ => return Err(Misread::NotAMoment),
    };
    let date = |year: i16, month: &str, day: &str| {
        let month = number(month, 1..=2).or_else(|| Some(name_index(month, &MONTHS)? + 1))?;
        let date = Date::new(year, month, number(day, 1..=2)?).ok()?;
        (year > 0 && weekday.is_none_or(|weekday| date.weekday().to_monday_zero_offset() == weekday))
            .then_some(date)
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
            Err(if [[a, b, c], [c, a, b], [c, b, a]].into_iter().any(fits) {
                Misread::Ambiguous
            } else {
                Misread::NotAMoment
            })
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
        // The compact form of ISO 8601: 20240305T100000.
        let compact = text.get(8..).map(|rest| rest.strip_prefix('t').unwrap_or(rest));
        if let Some(time) = compact.filter(|time| {
            [text.get(..8), time.get(..6)]
                .iter()
                .all(|part| part.and_then(|part| number::<u32>(part, 6..=8)).is_some())
        }) {
            text = format!("{} {}:{}:{}", &text[..8], &time[..2], &time[2..4], &time[4..]);
        }
        let text = rearranged(&text).unwrap_or(text);
        let Some(colon) = text.find(':') else {
            return Ok(Self { date: Some(read_date(&text)?), ..Self::default() });
        };
        let (date, time) = text.split_at(text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        // In XML's 2024-03-05-05:00, what looks like a time is an offset.
        if date.ends_with('-') && time.matches(':').count() == 1 {
            return Err(Misread::NotAMoment);
        }
        let date = date.trim_end();
        let half = [("上午", false), ("下午", true)]
            .into_iter()
            .find_map(|(word, is_pm)| Some((date.strip_suffix(word)?, is_pm)));
        let date = half.map_or(date, |(date, _)| date);
        let date = date.strip_suffix(" at").or(date.strip_suffix('t')).unwrap_or(date);
        let moment = Self::read_time(time, half.map(|(_, is_pm)| is_pm)).ok_or(Misread::NotAMoment)?;
        Ok(Self { date: (!date.is_empty()).then(|| read_date(date)).transpose()?, ..moment })
    }

    fn read_time(text: &str, is_pm: Option<bool>) -> Option<Self> {
        let (clock, rest) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
        let (clock, fraction) =
            clock.split_once(['.', ',']).map_or((clock, None), |(clock, fraction)| (clock, Some(fraction)));
        let mut parts = clock.splitn(3, ':').map(|part| number::<i8>(part, 1..=2));
        let (hour, minute, second) = (parts.next()??, parts.next()??, parts.next());
        if let Some(fraction) = fraction {
            second.and(number::<u128>(fraction, 1..=30))?;
        }
        let halves = [("am", false), ("a.m.", false), ("pm", true), ("p.m.", true)];
        let half =
            halves.into_iter().find_map(|(word, is_pm)| Some((rest.trim_start().strip_prefix(word)?, is_pm)));
        let hour = match half.map(|(_, is_pm)| is_pm).or(is_pm) {
            Some(is_pm) => (1..=12).contains(&hour).then_some(hour % 12 + 12 * i8::from(is_pm))?,
            None => hour,
        };
        let time = Time::new(hour, minute, second.unwrap_or(Some(0))?, 0).ok()?;
        let offset = read_offset(half.map_or(rest, |(rest, _)| rest).trim())?;
        Some(Self { date: None, time: Some(time), fraction: fraction.unwrap_or_default().into(), offset })
    }

    pub fn read_as(text: &str, format: &str) -> Option<Self> {
        let parsed = BrokenDownTime::parse(format, text).ok()?;
        let (date, time, offset) = if format.contains("%s") {
            let utc = jiff::tz::Offset::UTC.to_datetime(parsed.to_timestamp().ok()?);
            (Some(utc.date()), Some(utc.time()), "Z".into())
        } else {
            let offset = parsed.offset().map_or(Some(String::new()), |offset| {
                let (sign, seconds) =
                    (if offset.is_negative() { '-' } else { '+' }, offset.seconds().unsigned_abs());
                offset_text(sign, seconds / 3600, seconds / 60 % 60).filter(|_| seconds % 60 == 0)
            });
            let time = parsed.hour().map(|_| parsed.to_time()).transpose().ok()?;
            (parsed.year().map(|_| parsed.to_date()).transpose().ok()?, time, offset?)
        };
        // `%Y` would take "24" for the year 24.
        if date.is_some_and(|date| {
            date.year() < 1 || date.year() < 1000 && !text.contains(&format!("{:04}", date.year()))
        }) {
            return None;
        }
        let fraction = format!("{:09}", time.map_or(0, Time::subsec_nanosecond)).trim_end_matches('0').into();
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
        [&parts.into_iter().flatten().collect::<Vec<_>>().join(" "), point, &self.fraction, &self.offset]
            .concat()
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
