//! Tells what a spreadsheet has done to a cell from what a person has. Opening and saving a file reformats
//! whatever looks like a number, a date or a boolean, and loses digits and seconds on the way.

use dirtygate_check::{Column, Type};
use dirtygate_record::DecimalMark;
use jiff::fmt::strtime::BrokenDownTime;

/// A spreadsheet keeps this many digits of a number.
const KEPT_DIGITS: usize = 15;
/// It shows, and so saves, a fraction rounded only if that is about this wide or wider.
const SHOWN_WIDTH: usize = 10;

pub(super) struct Spreadsheet {
    boolean: Column,
    decimal: Column,
}

impl Spreadsheet {
    pub fn new() -> Self {
        Self {
            boolean: Column::new("", Type::Boolean, None),
            decimal: Column::new("", Type::Decimal(None), None),
        }
    }

    /// Whether a spreadsheet may save `stored` as `saved`, with nobody touching the cell.
    pub fn reformats(&self, stored: &str, saved: &str) -> bool {
        let stored = stored.trim();
        let saved = saved.trim();
        stored == saved
            || self.is_same_boolean(stored, saved)
            || self.is_same_number(stored, saved)
            || Calendar::read(stored)
                .zip(Calendar::read(saved))
                .is_some_and(|(stored, saved)| stored.shows_as(&saved))
    }

    fn is_same_boolean(&self, stored: &str, saved: &str) -> bool {
        let is_word_in_capitals = saved.len() > 2 && saved == saved.to_uppercase();
        is_word_in_capitals
            && self
                .boolean
                .check(saved, DecimalMark::Point)
                .is_ok_and(|plain| plain.eq_ignore_ascii_case(stored))
    }

    /// Each number that `text` is with either decimal mark.
    fn numbers(&self, text: &str) -> Vec<Number> {
        let is_unit = |c: char| "%$€£¥ ".contains(c);
        let unit: String = text.chars().filter(|&c| c != ' ' && is_unit(c)).collect();
        let bare = text.trim_matches(is_unit);
        let bracketed = bare.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        let signed = bracketed.map_or(bare.to_owned(), |inner| format!("-{inner}"));
        let marks = [DecimalMark::Point, DecimalMark::Comma];
        let readings = marks.into_iter().filter_map(|mark| self.decimal.check(&signed, mark).ok());
        readings.map(|plain| Number::of(&plain, &unit)).collect()
    }

    fn is_same_number(&self, stored: &str, saved: &str) -> bool {
        let digits = |text: &str| {
            text.trim_start_matches(['-', '0', '.', ',']).bytes().filter(u8::is_ascii_digit).count()
        };
        let shown_digits = match saved.split_once(['E', 'e']) {
            Some((mantissa, _)) => digits(mantissa),
            None if saved.len() >= SHOWN_WIDTH
                && stored.len() > SHOWN_WIDTH + 1
                && saved.contains(['.', ',']) =>
            {
                digits(saved)
            }
            None => KEPT_DIGITS,
        };
        // A spreadsheet takes zeros off the front and never puts them on, so that is a person's work.
        let zeros = |text: &str| {
            text.as_bytes().windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count()
        };
        if zeros(saved) > zeros(stored) {
            return false;
        }
        let saved = self.numbers(saved);
        self.numbers(stored).iter().any(|stored| {
            saved.contains(stored)
                || saved.contains(&stored.cut(KEPT_DIGITS))
                || saved.contains(&stored.rounded(shown_digits))
        })
    }
}

#[derive(Clone, PartialEq)]
struct Number {
    unit: String,
    is_negative: bool,
    /// With no zero at either end.
    digits: Vec<u8>,
    /// How many of them are before the point; negative for zeros after it.
    point: isize,
}

impl Number {
    /// `plain` has a point and no exponent.
    fn of(plain: &str, unit: &str) -> Self {
        let unsigned = plain.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        let digits = all.trim_start_matches('0');
        let number = Self {
            unit: unit.into(),
            is_negative: plain.starts_with('-') && !digits.is_empty(),
            digits: digits.into(),
            point: if digits.is_empty() { 0 } else { digits.len() as isize - fraction.len() as isize },
        };
        number.cut(usize::MAX)
    }

    fn cut(&self, len: usize) -> Self {
        let mut cut = self.clone();
        cut.digits.truncate(len);
        while cut.digits.pop_if(|digit| *digit == b'0').is_some() {}
        cut
    }

    fn rounded(&self, len: usize) -> Self {
        if self.digits.get(len).is_none_or(|&next| next < b'5') {
            return self.cut(len);
        }
        let mut rounded = self.clone();
        rounded.digits.truncate(len);
        while rounded.digits.pop_if(|digit| *digit == b'9').is_some() {}
        match rounded.digits.last_mut() {
            Some(last) => *last += 1,
            None => {
                rounded.digits = vec![b'1'];
                rounded.point += 1;
            }
        }
        rounded
    }
}

/// Whatever a spreadsheet takes for a date or a time, which `1-2` and `SEPT2` are too.
#[derive(Default)]
struct Calendar {
    /// As they are written. A year is without its century.
    date: Vec<u32>,
    starts_with_year: bool,
    /// Known if it is named or follows the year. Otherwise it depends on the spreadsheet's language.
    month: Option<u32>,
    /// Hours, minutes and any seconds.
    time: Vec<u32>,
}

impl Calendar {
    fn read(text: &str) -> Option<Self> {
        if text.len() > 40 {
            return None;
        }
        let text = text.to_lowercase();
        let half = ["am", "pm"].into_iter().find(|half| text.ends_with(half) && text.contains(':'));
        let text = text.strip_suffix(half.unwrap_or_default())?.trim_end();
        let (date, time) = match text.find(':') {
            Some(colon) => text.split_at(text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len()),
            None => (text, ""),
        };

        let mut calendar = Self::default();
        if !time.is_empty() {
            calendar.time = Self::read_time(time, half)?;
        }
        let date = if time.is_empty() { date } else { date.trim_end_matches('t') };
        for word in date.split(['-', '/', '.', ',', ' ', '年', '月', '日']) {
            for run in word.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()) {
                calendar.add_to_date(str::from_utf8(run).ok()?)?;
            }
        }
        if calendar.starts_with_year || date.contains('月') {
            let place = usize::from(calendar.starts_with_year);
            calendar.month = calendar.month.or(calendar.date.get(place).copied());
        }
        let is_date = matches!(calendar.date.len(), 2 | 3);
        let is_time_alone = calendar.date.is_empty() && !time.is_empty();
        if is_date || is_time_alone { Some(calendar) } else { None }
    }

    /// `half` is any `am` or `pm` that followed. A fraction of a second is dropped.
    fn read_time(text: &str, half: Option<&str>) -> Option<Vec<u32>> {
        let clock = match text.split_once(['.', ',']) {
            Some((clock, fraction)) if fraction.parse::<u64>().is_ok() => clock,
            _ => text,
        };
        let mut time: Vec<u32> = clock.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        if let Some(half) = half {
            time[0] = time[0] % 12 + if half == "pm" { 12 } else { 0 };
        }
        Some(time)
    }

    fn add_to_date(&mut self, word: &str) -> Option<()> {
        let number = match (word.parse::<u32>(), word.len()) {
            (Ok(year @ 1900..), 4) => {
                self.starts_with_year |= self.date.is_empty();
                year % 100
            }
            (Ok(number), 1 | 2) => number,
            _ => {
                let named = |format| BrokenDownTime::parse(format, if word == "sept" { "sep" } else { word });
                let month = named("%b").or_else(|_| named("%B")).ok()?.month()?;
                self.month = Some(month as u32);
                month as u32
            }
        };
        self.date.push(number);
        Some(())
    }

    fn shows_as(&self, saved: &Self) -> bool {
        let is_midnight = |time: &[u32]| time.iter().all(|&part| part == 0);
        let is_same_time = match (self.time.as_slice(), saved.time.as_slice()) {
            (time, []) | ([], time) => is_midnight(time),
            (stored, saved) => {
                stored.starts_with(saved) || saved.strip_prefix(stored).is_some_and(is_midnight)
            }
        };
        let sorted = |date: &[u32]| {
            let mut date = date.to_vec();
            date.sort_unstable();
            date
        };
        let is_same_date = match (self.month, saved.month) {
            (Some(stored), Some(saved)) if stored != saved => false,
            // In one and the same style, another order is a person's swap of day and month.
            (None, None) => self.date == saved.date,
            _ => sorted(&self.date) == sorted(&saved.date),
        };
        is_same_time && is_same_date
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_spreadsheets_do_to_a_cell_is_recognized() {
        let reformatted = [
            ("05547", "5547"),
            ("1.50", "1.5"),
            ("1.50", "1,5"),
            ("+4930123", "4930123"),
            ("1,250.00", "1250"),
            ("1E5", "1.00E+05"),
            ("4006381333931", "4.00638E+12"),
            ("9999999999999", "1E+13"),
            ("12345678901234567890", "12345678901234500000"),
            ("0.123456789876", "0.12345679"),
            ("12.5%", "12.50%"),
            ("(87.60)", "-87.6"),
            (" 7 ", "7"),
            ("true", "TRUE"),
            ("false", "FALSCH"),
            ("2024-03-05", "3/5/2024"),
            ("2024-03-05", "05.03.24"),
            ("2024-03-05", "2024/3/5"),
            ("2024-03-05 22:10:07.250", "3/5/2024 22:10"),
            ("2024-03-05T00:00:00", "3/5/2024"),
            ("22:10", "10:10:00 PM"),
            ("1-2", "2-Jan"),
            ("SEPT2", "2-Sep"),
            ("2024-03", "Mar-24"),
            ("3-5", "3月5日"),
        ];
        for (stored, saved) in reformatted {
            assert!(Spreadsheet::new().reformats(stored, saved), "{stored} as {saved}");
        }
    }

    #[test]
    fn what_a_person_does_is_not_taken_for_that() {
        let edited = [
            ("05547", "5548"),
            ("5547", "05547"),
            ("5547", "-5547"),
            ("12.345", "12.35"),
            ("1.25", "25.1"),
            ("4006381333931", "4006381333932"),
            ("12.5%", "12.5"),
            ("true", "FALSE"),
            ("true", "1"),
            ("2024-03-05", "2024-05-03"),
            ("03/05/2024", "05/03/2024"),
            ("2024-03-05", "3-May-24"),
            ("2-Sep", "9-Feb"),
            ("3月5日", "5月3日"),
            ("2024-03-05", "3/6/2024"),
            ("2024-03-05 22:10:07", "3/5/2024"),
            ("2024-03-05 22:10:07", "2024-03-05 22:10:08"),
            ("0", ""),
            ("ada", "Ada"),
        ];
        for (stored, saved) in edited {
            assert!(!Spreadsheet::new().reformats(stored, saved), "{stored} as {saved}");
        }
    }
}
