//! How a column's values are written in the input, where the job has to say: date formats, units and negatives.

use std::borrow::Cow;

use dirtygate_record::DecimalMark;
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;

use crate::moment::{self, Moment};
use crate::number::{Number, narrow};
use crate::{Type, amount, serial};

/// The format that stands for Excel's serial numbers.
const EXCEL: &str = "excel";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spelling {
    /// With none, any date or time that has one reading.
    pub formats: Vec<String>,
    /// The first of the hundred years that `%y` means.
    pub(crate) first_year: Option<i16>,
    pub(crate) unit: Option<String>,
    /// Brackets, or a minus at the end, make a number negative.
    pub(crate) is_accounting: bool,
}

impl Spelling {
    pub fn in_format(format: Option<String>) -> Self {
        Self { formats: Vec::from_iter(format), ..Self::default() }
    }

    /// Takes its keys out of the section of a column of this `kind`.
    pub(crate) fn read(section: &mut Section, kind: Type) -> Result<Self> {
        let formats = read_formats(section, kind)?;
        let first_year = section.parsed("first-year", "a year from 1000 to 9900", |text| {
            text.parse().ok().filter(|year| (1000..=9900).contains(year))
        })?;
        if first_year.is_some() && !formats.iter().any(|format| moment::has_short_year(format)) {
            return Err(section.invalid("first-year", "is for a format with %y, such as \"%d/%m/%y\""));
        }
        let unit = section.parsed("unit", "a sign or a word, such as \"$\" or \"kg\"", |text| {
            let unit = narrow(text);
            let is_of_a_number = |character: char| character.is_ascii_digit() || "+-.,()".contains(character);
            (!unit.is_empty() && !unit.starts_with(is_of_a_number)).then(|| unit.into_owned())
        })?;
        let is_accounting = section.choice("negatives", &[("accounting", ())])?.is_some() || unit.is_some();
        if is_accounting && !kind.is_number() {
            let key = if unit.is_some() { "unit" } else { "negatives" };
            return Err(section.invalid(key, format!("is for numbers, and the column's type is {kind}")));
        }
        Ok(Self { formats, first_year, unit, is_accounting })
    }

    /// Finishes "is not a date".
    pub(crate) fn in_words(&self) -> String {
        match &self.formats[..] {
            [] => String::new(),
            [format] => format!(" in the format \"{format}\""),
            formats => format!(" in any of the formats \"{}\"", formats.join("\", \"")),
        }
    }

    /// `text` as a plain number is written. It is narrow and trimmed.
    pub(crate) fn bare<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        if self.is_accounting {
            amount::bare(text, self.unit.as_deref()).map(Cow::from)
        } else {
            Some(text.into())
        }
    }

    /// What each format that fits `text` reads it as.
    pub(crate) fn moments(&self, text: &str, mark: DecimalMark) -> impl Iterator<Item = Moment> {
        self.formats.iter().filter_map(move |format| match format.as_str() {
            EXCEL => serial::moment(Number::read(text, mark).ok()?),
            format => Moment::read_as(text, format, self.first_year),
        })
    }
}

/// The start of 1970 in `format`, if that is in strftime's letters.
pub(crate) fn sample_in(format: &str) -> Option<String> {
    let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    jiff::fmt::strtime::format(format, &sample).ok()
}

fn read_formats(section: &mut Section, kind: Type) -> Result<Vec<String>> {
    let formats = section.list("format")?.unwrap_or_default();
    for format in &formats {
        let alone = Spelling::in_format(Some(format.clone()));
        let reads_back = |sample: String| kind.read(sample.trim(), DecimalMark::Point, &alone).is_ok();
        if !kind.is_moment() || format != EXCEL && !sample_in(format).is_some_and(reads_back) {
            let why = format!(
                "\"{format}\" can't spell a {kind}; it takes strftime's letters, such as \"%d/%m/%Y\", or \"excel\", and is for dates and times"
            );
            return Err(section.invalid("format", why));
        }
    }
    Ok(formats)
}
