//! A format of dates or times, compiled once into steps. It reads the values that are written just so, and leaves those
//! with more space or other oddities to the full check.

use std::sync::LazyLock;

use super::fixed_date::{DATE_LEN, FixedDate, TIMESTAMP_LEN};
use super::is_day;
use crate::Type;
use crate::moment::MONTHS;

/// The first of the hundred years that `%y` means, unless the column says.
const FIRST_YEAR: u16 = 1969;

/// The places of a value's parts.
const YEAR: usize = 0;
const MONTH: usize = 1;
const DAY: usize = 2;
const HOUR: usize = 3;
const MINUTE: usize = 4;
const SECOND: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Literal(u8),
    /// One or two digits of the part at this place.
    Digits(usize),
    Year,
    ShortMonthName,
    MonthName,
    /// `am` or `pm`.
    Half,
    Fraction,
    /// A point and a fraction, or nothing.
    OptionalFraction,
    Offset {
        has_colon: bool,
    },
    /// A fraction and an offset that are normalized, or one of them, or nothing.
    Rest,
}

impl Step {
    /// The place of the part that it reads.
    fn part(self) -> Option<usize> {
        match self {
            Self::Digits(place) => Some(place),
            Self::Year => Some(YEAR),
            Self::ShortMonthName | Self::MonthName => Some(MONTH),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct DateFormat {
    steps: Vec<Step>,
    kind: Type,
    /// For a year of two digits.
    first_year: Option<u16>,
    has_12_hours: bool,
}

/// What the steps have read so far.
#[derive(Default)]
struct Reading<'t> {
    parts: [u16; 6],
    is_pm: bool,
    fraction: &'t [u8],
    offset: Option<[u8; 6]>,
    rest: &'t [u8],
}

impl DateFormat {
    /// `None` if `format` has what no step reads, or doesn't give just the parts of this `kind`.
    pub fn new(format: &str, kind: Type, first_year: Option<i16>) -> Option<Self> {
        if format != format.trim() {
            return None;
        }
        let mut compiled = Self { steps: Vec::new(), kind, first_year: None, has_12_hours: false };
        compiled.add_steps(format.as_bytes())?;
        if compiled.steps.contains(&Step::Digits(YEAR)) {
            compiled.first_year = Some(first_year.map_or(FIRST_YEAR, |year| year as u16));
        }
        compiled.fits_its_kind().then_some(compiled)
    }

    /// The commonest of the forms that need no format.
    pub fn usual(kind: Type) -> &'static [Self] {
        const KINDS: [Type; 3] = [Type::Date, Type::Time, Type::Timestamp];
        static USUAL: LazyLock<[Vec<DateFormat>; 3]> = LazyLock::new(|| KINDS.map(DateFormat::compile_usual));
        KINDS.iter().position(|&known| known == kind).map_or(&[], |place| &USUAL[place])
    }

    fn compile_usual(kind: Type) -> Vec<Self> {
        let dates: &[&str] = if kind == Type::Time { &[""] } else { &["%F", "%Y/%m/%d"] };
        let times: &[&str] = match kind {
            Type::Date => &[""],
            Type::Time => &["%T", "%R"],
            _ => &[" %T", "T%T", " %R", ""],
        };
        let mut formats = Vec::new();
        for (date, time) in dates.iter().flat_map(|date| times.iter().map(move |time| (date, time))) {
            let mut format = Self::new(&format!("{date}{time}"), kind, None).expect("it has steps");
            if time.ends_with("%T") {
                format.steps.push(Step::Rest);
            }
            formats.push(format);
        }
        formats
    }

    fn add_steps(&mut self, mut format: &[u8]) -> Option<()> {
        while let Some((&first, rest)) = format.split_first() {
            format = rest;
            if first != b'%' {
                self.steps.push(Step::Literal(first));
                continue;
            }
            let directive = format.split_off(..=format.iter().position(u8::is_ascii_alphabetic)?)?;
            let step = match directive {
                b"F" => return self.add_steps(&[b"%Y-%m-%d", format].concat()),
                b"D" => return self.add_steps(&[b"%m/%d/%y", format].concat()),
                b"T" => return self.add_steps(&[b"%H:%M:%S", format].concat()),
                b"R" => return self.add_steps(&[b"%H:%M", format].concat()),
                b"Y" => Step::Year,
                b"y" => Step::Digits(YEAR),
                b"m" | b"-m" => Step::Digits(MONTH),
                b"d" | b"-d" | b"e" => Step::Digits(DAY),
                b"H" | b"-H" | b"k" => Step::Digits(HOUR),
                b"I" | b"-I" | b"l" => {
                    self.has_12_hours = true;
                    Step::Digits(HOUR)
                }
                b"M" => Step::Digits(MINUTE),
                b"S" => Step::Digits(SECOND),
                b"b" | b"h" => Step::ShortMonthName,
                b"B" => Step::MonthName,
                b"p" | b"P" => Step::Half,
                b"f" | [b'1'..=b'9', b'f'] => Step::Fraction,
                b".f" | [b'.', b'1'..=b'9', b'f'] => Step::OptionalFraction,
                b"z" | b":z" if format.is_empty() => Step::Offset { has_colon: directive.len() == 2 },
                _ => return None,
            };
            self.steps.push(step);
        }
        Some(())
    }

    fn fits_its_kind(&self) -> bool {
        let count = |is_it: &dyn Fn(Step) -> bool| self.steps.iter().filter(|&&step| is_it(step)).count();
        let [years, months, days, hours, minutes, seconds] =
            std::array::from_fn(|place| count(&|step| step.part() == Some(place)));
        let fractions = count(&|step| matches!(step, Step::Fraction | Step::OptionalFraction));
        let offsets = count(&|step| matches!(step, Step::Offset { .. }));
        let has_its_hours = match self.kind {
            Type::Date => hours == 0,
            Type::Time => hours == 1,
            _ => hours <= 1,
        };
        [years, months, days] == [usize::from(self.kind != Type::Time); 3]
            && has_its_hours
            && [fractions, seconds, minutes, hours].is_sorted()
            && offsets <= hours
            && count(&|step| step == Step::Half) == usize::from(self.has_12_hours)
    }

    /// The same format for the values that have all their digits, if those are then at fixed places.
    pub fn fixed(&self) -> Option<FixedDate> {
        let mut fixed = match self.kind {
            Type::Date => FixedDate::new(DATE_LEN),
            Type::Timestamp => FixedDate::new(TIMESTAMP_LEN),
            _ => return None,
        };
        for &step in &self.steps {
            match step {
                Step::Literal(byte) => fixed.push_literal(byte)?,
                Step::Year => (0..2).try_for_each(|pair| fixed.push_pair(pair))?,
                Step::Digits(part) if part != YEAR => fixed.push_pair(part + 1)?,
                Step::Rest => {}
                _ => return None,
            }
        }
        Some(fixed)
    }

    /// Appends `text` normalized. With `None` it has appended nothing.
    #[inline(always)]
    pub fn read(&self, mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut reading = Reading::default();
        for &step in &self.steps {
            text = match step {
                Step::Literal(byte) => text.strip_prefix(&[byte])?,
                Step::Digits(place) => {
                    let rest;
                    (reading.parts[place], rest) = one_or_two_digits(text)?;
                    rest
                }
                Step::Year => {
                    let (&[a, b, c, d], rest) = text.split_first_chunk()?;
                    reading.parts[YEAR] =
                        two_digits(a, b).filter(|&century| century >= 10)? * 100 + two_digits(c, d)?;
                    rest
                }
                _ => reading.take(step, text)?,
            };
        }
        if !text.is_empty() {
            return None;
        }
        self.write(&reading, out)
    }

    #[inline(always)]
    fn write(&self, reading: &Reading, out: &mut Vec<u8>) -> Option<()> {
        let [mut year, month, day, mut hour, minute, second] = reading.parts;
        if let Some(first) = self.first_year {
            year = first + (year + 100 - first % 100) % 100;
        }
        if self.has_12_hours {
            hour = (1..=12).contains(&hour).then(|| hour % 12 + 12 * u16::from(reading.is_pm))?;
        }
        let has_its_day = self.kind == Type::Time || is_day(year.into(), month as u8, day as u8);
        if !has_its_day || hour >= 24 || minute >= 60 || second >= 60 {
            return None;
        }
        let mut text = *b"0000-00-00 00:00:00";
        for (at, part) in
            [(0, year / 100), (2, year % 100), (5, month), (8, day), (11, hour), (14, minute), (17, second)]
        {
            text[at] += (part / 10) as u8;
            text[at + 1] += (part % 10) as u8;
        }
        match self.kind {
            Type::Date => out.extend_from_slice(&text[..10]),
            Type::Time => out.extend_from_slice(&text[11..]),
            _ => out.extend_from_slice(&text),
        }
        if !reading.fraction.is_empty() {
            out.push(b'.');
            out.extend_from_slice(reading.fraction);
        }
        if let Some(offset) = reading.offset {
            out.extend_from_slice(&offset);
        }
        if !reading.rest.is_empty() {
            out.extend_from_slice(reading.rest);
        }
        Some(())
    }
}

impl<'t> Reading<'t> {
    /// Takes one of the rarer steps, and returns what follows.
    fn take(&mut self, step: Step, text: &'t [u8]) -> Option<&'t [u8]> {
        match step {
            Step::ShortMonthName | Step::MonthName => {
                let short = text.first_chunk::<3>()?.map(|letter| letter.to_ascii_lowercase());
                let month = MONTHS.iter().position(|name| name.as_bytes().starts_with(&short))?;
                self.parts[MONTH] = month as u16 + 1;
                let name = if step == Step::MonthName { MONTHS[month] } else { &MONTHS[month][..3] };
                let (found, rest) = text.split_at_checked(name.len())?;
                found.eq_ignore_ascii_case(name.as_bytes()).then_some(rest)
            }
            Step::Half => {
                let (&[half, m], rest) = text.split_first_chunk()?;
                self.is_pm = half.eq_ignore_ascii_case(&b'p');
                ((self.is_pm | half.eq_ignore_ascii_case(&b'a')) & m.eq_ignore_ascii_case(&b'm'))
                    .then_some(rest)
            }
            Step::OptionalFraction => match text {
                [b'.', digits @ ..] => self.take(Step::Fraction, digits),
                _ => Some(text),
            },
            Step::Fraction => {
                let (mut digits, rest) = fraction(text)?;
                while let [start @ .., b'0'] = digits {
                    digits = start;
                }
                self.fraction = digits;
                Some(rest)
            }
            Step::Offset { has_colon } => {
                let offset = match (text, has_colon) {
                    (&[sign, a, b, c, d], false) | (&[sign, a, b, b':', c, d], true) => {
                        [sign, a, b, b':', c, d]
                    }
                    _ => return None,
                };
                self.offset = Some(offset);
                (is_offset(&offset) && offset != *b"-00:00").then_some(&[])
            }
            Step::Rest => {
                let offset = match text {
                    [b'.', digits @ ..] => fraction(digits)?.1,
                    _ => text,
                };
                self.rest = text;
                (matches!(offset, b"" | b"Z") || is_offset(offset)).then_some(&[])
            }
            Step::Literal(_) | Step::Digits(_) | Step::Year => unreachable!("`read` takes these"),
        }
    }
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<u16> {
    (tens.is_ascii_digit() & ones.is_ascii_digit())
        .then(|| u16::from(tens - b'0') * 10 + u16::from(ones - b'0'))
}

#[inline(always)]
fn one_or_two_digits(text: &[u8]) -> Option<(u16, &[u8])> {
    match *text {
        [tens, ones, ref rest @ ..] if let Some(number) = two_digits(tens, ones) => Some((number, rest)),
        [ones, ref rest @ ..] => Some((two_digits(b'0', ones)?, rest)),
        [] => None,
    }
}

/// The one to nine digits that `text` starts with, and what follows them.
fn fraction(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (1..=9).contains(&len).then(|| text.split_at(len))
}

fn is_offset(text: &[u8]) -> bool {
    let &[b'+' | b'-', a, b, b':', c, d] = text else { return false };
    two_digits(a, b).is_some_and(|hours| hours < 24) && two_digits(c, d).is_some_and(|minutes| minutes < 60)
}

#[cfg(test)]
mod tests {
    use dirtygate_record::DecimalMark;
    use proptest::prelude::*;

    use super::*;
    use crate::Spelling;

    const KINDS: [Type; 3] = [Type::Date, Type::Time, Type::Timestamp];

    /// A piece of a format, and text that it may or may not read.
    fn piece(directives: &'static [(&str, &str)]) -> impl Strategy<Value = (String, String)> {
        let separator = prop::sample::select(&["", " ", " ", "-", "/", ".", ", ", "T", "年", "0"][..]);
        (prop::sample::select(directives), separator).prop_flat_map(|((directive, text), separator)| {
            text.prop_map(move |text| (format!("{separator}{directive}"), format!("{separator}{text}")))
        })
    }

    fn date() -> impl Strategy<Value = Vec<(String, String)>> {
        let year = piece(&[("%Y", "(19|20|21|09)(00|24|[0-9]{2})"), ("%y", "[0-9]{1,2}")]);
        let month = piece(&[
            ("%m", "0?[0-9]|1[0-3]|02"),
            ("%-m", "[1-9]"),
            ("%b", "Feb|MAY|dec|Mai"),
            ("%B", "May|june|Sep"),
        ]);
        let day = piece(&[("%d", "[0-3]?[0-9]|29"), ("%e", " ?[1-9]|2[89]")]);
        (year, month, day).prop_map(|(year, month, day)| vec![year, month, day]).prop_shuffle()
    }

    fn time() -> impl Strategy<Value = Vec<(String, String)>> {
        let clock = piece(&[
            ("%T", "[0-2]?[0-9]:[0-6][0-9]:[0-6]?[0-9]"),
            ("%H%M", "[0-2][0-9][0-6][0-9]"),
            ("%T%.f", r"10:00:00(\.[015]{0,10})?"),
            ("%T%.3f", r"10:00:00\.[015]{1,4}"),
            ("%T,%3f", r"10:00:00,[015]{1,4}"),
            ("%-I:%M %p", "[01]?[0-9]:30 (AM|pm|Pm|xm)"),
            ("%I:%M", "[01][0-9]:30"),
            ("%H %p", "[01][0-9] (AM|PM)"),
        ]);
        let offset = piece(&[("%z", "[-+](00|05|24)[036]0|Z"), ("%:z", "[-+](00|05|24):[036]0")]);
        (clock, prop::option::of(offset))
            .prop_map(|(clock, offset)| [clock].into_iter().chain(offset).collect())
    }

    /// What `format` reads, which must be what the full check does.
    fn read(format: &DateFormat, text: &str, spelling: &Spelling) -> Option<String> {
        let mut out = Vec::new();
        format.read(text.as_bytes(), &mut out)?;
        let read = String::from_utf8(out).unwrap();
        assert_eq!(
            format.kind.read(text, DecimalMark::Point, spelling).as_deref(),
            Ok(read.as_str()),
            "{text}"
        );
        Some(read)
    }

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(10_000))]

        #[test]
        fn what_the_steps_read_the_full_check_reads_alike(
            date in prop::option::weighted(0.8, date()),
            time in prop::option::of(time()),
            first_year in prop::option::of(1000..=9900_i16),
        ) {
            let (format, text): (String, String) = date.into_iter().chain(time).flatten().unzip();
            let spelling = Spelling { first_year, ..Spelling::in_format(Some(format.clone())) };
            for compiled in KINDS.into_iter().filter_map(|kind| DateFormat::new(&format, kind, first_year)) {
                read(&compiled, &text, &spelling);
            }
        }

        #[test]
        fn the_usual_forms_are_read_as_with_no_format(
            text in r"(20(00|23|24)(-[01]?[0-3]-|/0?2/)[0-3]?[019])?([ T]?[0-2]?[049]:[056]?[09](:[056]?[09])?(\.[01]{0,10})?(Z|[-+][02][04]:[06]0)?)?",
        ) {
            for format in KINDS.into_iter().flat_map(DateFormat::usual) {
                read(format, &text, &Spelling::default());
            }
        }
    }

    #[test]
    fn the_formats_that_people_use_have_steps() {
        for (format, text, expected) in [
            ("%d.%m.%Y %H:%M:%S", "29.02.2024 23:59:59", "2024-02-29 23:59:59"),
            ("%-m/%-d/%y %-I:%M %p", "3/5/68 12:07 AM", "2068-03-05 00:07:00"),
            ("%d-%b-%Y", "05-MAR-2024", "2024-03-05 00:00:00"),
            ("%Y%m%d%H%M%S", "20240305100000", "2024-03-05 10:00:00"),
            ("%FT%T%.f%z", "2024-03-05T10:00:00.250-0330", "2024-03-05 10:00:00.25-03:30"),
            ("%Y年%m月%d日", "2024年3月5日", "2024-03-05 00:00:00"),
        ] {
            let compiled = DateFormat::new(format, Type::Timestamp, None).unwrap();
            assert_eq!(read(&compiled, text, &Spelling::in_format(Some(format.into()))).unwrap(), expected);
        }
    }
}
