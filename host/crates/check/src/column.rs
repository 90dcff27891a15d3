//! A declared column: its type and constraints, and the full check of one value.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::OnceLock;

use dirtygate_record::error::Result;
use dirtygate_record::section::{Section, nearest};
use dirtygate_record::{Code, DecimalMark, Declared, Field, Kind, Mask, Source, Storage, json};
use regex::Regex;

use super::fast_path::Constraints;
use super::moment::{self, Moment};
use super::number::Number;
use super::spelling::sample_in;
use super::types::{Misfit, Type, only_reading};
use super::{FastPath, Spelling, amount};

/// A value's normalized form, or why it doesn't fit.
type Checked<'v, 'c> = std::result::Result<Cow<'v, str>, Misfit<'c>>;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    pub is_required: bool,
    pub mask: Mask,
    pub spelling: Spelling,
    /// Its other names in the input.
    pub from: Vec<String>,
    /// A header may lack it.
    pub is_optional: bool,
    /// In place of the reader's.
    pub null_values: Option<Vec<String>>,
    /// A value is a date or a time, and is written in this format wherever it is written as text.
    pub output_format: Option<String>,
    /// Bounds and choices are held in their normalized form.
    pub(crate) min: Option<String>,
    pub(crate) max: Option<String>,
    pub(crate) one_of: Option<Vec<String>>,
    pub(crate) pattern: Option<(String, Regex)>,
    pub(crate) min_length: usize,
    pub(crate) max_length: usize,
    /// The fast path for those six, if they have one.
    compiled: OnceLock<Option<Box<Constraints>>>,
    /// Finishes the sentence about a value of another type.
    not_this_type: String,
}

impl Column {
    pub const KEYS: [&str; 10] = [
        "type",
        "min",
        "max",
        "pattern",
        "one-of",
        "format",
        "output-format",
        "mask",
        "min-length",
        "max-length",
    ];
    /// Its further keys. With a type for a value, each is the name of a nested column, as in `mail.from = "text"`.
    pub const INPUT_KEYS: [&str; 8] =
        ["from", "optional", "null-values", "first-year", "unit", "negatives", "unique", "severity"];

    pub fn new(name: &str, kind: Type, format: Option<String>) -> Self {
        Self::spelt(name, kind, Spelling::in_format(format))
    }

    pub(crate) fn spelt(name: &str, kind: Type, spelling: Spelling) -> Self {
        let article = if kind.to_string().starts_with('i') { "an" } else { "a" };
        let in_format = spelling.in_words();
        Self {
            name: name.trim().into(),
            kind,
            is_required: false,
            mask: Mask::None,
            spelling,
            from: Vec::new(),
            is_optional: false,
            null_values: None,
            output_format: None,
            min: None,
            max: None,
            one_of: None,
            pattern: None,
            min_length: 0,
            max_length: usize::MAX,
            compiled: OnceLock::new(),
            not_this_type: format!("is not {article} {kind}{in_format}"),
        }
    }

    pub fn read(name: &str, mut section: Section) -> Result<Self> {
        let (kind, is_required) = read_type(&mut section)?;
        let mut column = Self::spelt(name, kind, Spelling::read(&mut section, kind)?);
        column.is_required = is_required;
        column.from = section.list("from")?.unwrap_or_default();
        column.is_optional = section.boolean("optional")?.unwrap_or(false);
        column.null_values = section.list("null-values")?;
        column.output_format = read_output_format(&mut section)?;
        column.read_constraints(&mut section)?;
        let masks = [("none", Mask::None), ("logs", Mask::Logs), ("all", Mask::All)];
        column.mask = section.choice("mask", &masks)?.unwrap_or_default();
        section.finish()?;
        Ok(column)
    }

    fn read_constraints(&mut self, section: &mut Section) -> Result {
        self.min = self.read_bound(section, "min")?;
        self.max = self.read_bound(section, "max")?;
        self.one_of = self.read_choices(section)?;
        if let (Some(min), Some(max)) = (&self.min, &self.max)
            && self.compare(min, max).is_gt()
        {
            return Err(section.invalid("min", "is above max"));
        }
        self.pattern = read_pattern(section)?;
        if let Some(length) = section.count("min-length")? {
            self.min_length = length as usize;
        }
        if let Some(length) = section.count("max-length")? {
            self.max_length = length as usize;
        }
        Ok(())
    }

    fn read_bound(&self, section: &mut Section, key: &str) -> Result<Option<String>> {
        let Some(text) = section.text(key)? else { return Ok(None) };
        if self.kind.is_moment() {
            return self.normalize_setting(section, key, &text).map(Some);
        }
        if !self.kind.is_number() {
            let why =
                format!("is for numbers, dates and times; for the length of text there is {key}-length");
            return Err(section.invalid(key, why));
        }
        match expanded_number(text.trim()) {
            Some(number) => Ok(Some(number.plain())),
            None => Err(section.invalid(key, format!("must be a number, not \"{text}\""))),
        }
    }

    fn read_choices(&self, section: &mut Section) -> Result<Option<Vec<String>>> {
        let Some(written) = section.list("one-of")? else { return Ok(None) };
        let mut choices = Vec::new();
        for text in &written {
            choices.push(self.normalize_setting(section, "one-of", text)?);
        }
        Ok(Some(choices))
    }

    /// A value that the setting `key` gives, in the column's format or in none.
    fn normalize_setting(&self, section: &Section, key: &str, text: &str) -> Result<String> {
        let kind = self.kind;
        let read = |spelling: &Spelling| kind.read(text, DecimalMark::Point, spelling);
        match read(&self.spelling).or_else(|_| read(&Spelling::default())) {
            Ok(plain) => Ok(plain.into_owned()),
            Err(_) => {
                Err(section.invalid(key, format!("has \"{text}\", which does not fit the type {kind}")))
            }
        }
    }

    /// The same constraints on another type or format.
    pub fn with(&self, kind: Type, format: Option<String>) -> Self {
        let spelling = Spelling { formats: Vec::from_iter(format), ..self.spelling.clone() };
        Self { kind, spelling, compiled: OnceLock::new(), ..self.clone() }
    }

    pub(crate) fn declared(&self) -> Declared {
        Declared {
            name: self.name.clone(),
            from: self.from.clone(),
            is_optional: self.is_optional,
            null_values: self.null_values.clone(),
            is_masked: self.mask != Mask::None,
        }
    }

    /// Everything that decides which values pass, for telling whether a job has changed.
    pub fn fingerprint(&self) -> String {
        let pattern = self.pattern.as_ref().map(|(pattern, _)| pattern);
        let Self { name, kind, is_required, min, max, one_of, from, is_optional, null_values, .. } = self;
        let Spelling { formats, first_year, unit, is_accounting } = &self.spelling;
        let lengths = [self.min_length, self.max_length];
        let format = formats.first();
        let rules = serde_json::json!([
            name,
            kind.to_string(),
            is_required,
            format,
            min,
            max,
            one_of,
            pattern,
            lengths
        ]);
        // Checkpoints keep this text, and one of a column with none of these must stay valid.
        let is_plain = self.spelling == Spelling::in_format(format.cloned())
            && from.is_empty()
            && !is_optional
            && null_values.is_none();
        if is_plain {
            return rules.to_string();
        }
        serde_json::json!([rules, formats, first_year, unit, is_accounting, from, is_optional, null_values])
            .to_string()
    }

    pub(crate) fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Whether `text` is a value of the column's pattern, as it stands or as it would be written.
    pub(crate) fn matches_pattern(&self, text: &str) -> bool {
        let text = text.trim();
        let Some((_, whole)) = &self.pattern else { return false };
        if text.is_empty() {
            return false;
        }
        let plain = || self.kind.read(text, DecimalMark::Point, &self.spelling);
        whole.is_match(text) || plain().is_ok_and(|plain| whole.is_match(&plain))
    }

    fn limits_length(&self) -> bool {
        self.min_length != 0 || self.max_length != usize::MAX
    }

    pub fn is_constrained(&self) -> bool {
        self.min.is_some()
            || self.max.is_some()
            || self.one_of.is_some()
            || self.pattern.is_some()
            || self.limits_length()
    }

    /// False if no value that fits is written with a `"`.
    pub(crate) fn may_hold_double_quotes(&self) -> bool {
        let Spelling { formats, unit, .. } = &self.spelling;
        self.kind.is_text()
            || self.kind == Type::Json
            || formats.iter().chain(unit).any(|text| text.contains('"'))
    }

    /// Whether any value of its type passes as it is.
    pub fn is_only_a_type(&self) -> bool {
        !self.is_constrained() && self.spelling == Spelling::default() && self.output_format.is_none()
    }

    /// The fast path that stands in for reading the type. Constraints come on top.
    pub fn fast_path(&self, mark: DecimalMark) -> FastPath {
        if !self.spelling.formats.is_empty() || self.output_format.is_some() {
            FastPath::Never
        } else {
            FastPath::of(self.kind, mark)
        }
    }

    pub fn mistyped(&self) -> Misfit<'_> {
        (Code::Type, self.not_this_type.as_str().into())
    }

    /// Like [`Self::mistyped`], with the cause if a setting or a habit of the supplier's is that.
    fn mistyped_as(&self, text: &str, mark: DecimalMark) -> Misfit<'_> {
        let fits = |text: &str| self.kind.read(text, mark, &self.spelling) != Err(None);
        let fits_bare = |unit| amount::bare(text, unit).is_some_and(|bare| fits(&bare));
        let is_plain_number = self.kind.is_number() && self.spelling.unit.is_none();
        let cause = if is_plain_number && text.ends_with([')', '-']) && fits_bare(None) {
            "if it is a negative one, set the column's negatives = \"accounting\""
        } else if is_plain_number && amount::unit_in(text).is_some_and(|unit| fits_bare(Some(unit))) {
            "to leave out a currency or a percent sign, set the column's unit"
        } else if self.kind.is_moment()
            && moment::without_zone_abbreviation(text).is_some_and(|rest| fits(&rest))
        {
            "it has a time zone abbreviation, and those have more than one meaning; an offset such as -05:00 has one"
        } else {
            return self.mistyped();
        };
        (Code::Type, format!("{}: {cause}", self.not_this_type).into())
    }

    /// The normalized form of `text`, if it fits.
    pub fn check<'a>(&self, text: &'a str, mark: DecimalMark) -> Checked<'a, '_> {
        if self.kind.is_whole() && amount::is_rounded(text) {
            let why = "has lost its last digits in a spreadsheet; declare the column as text, or export it again with all digits";
            return Err((Code::Ambiguous, why.into()));
        }
        self.check_spelt(text, mark, &self.spelling)
    }

    /// Like [`Self::check`], for the text of a field of this `kind` in `source`.
    pub fn check_field<'a>(&self, text: &'a str, kind: Kind, source: &Source) -> Checked<'a, '_> {
        // A number has a point, whatever the cells and strings around it have.
        match (kind, &source.sheet) {
            (Kind::Number, None) => self.check_spelt(text, DecimalMark::Point, &self.spelling),
            (Kind::Number, Some(_)) => self.check(text, DecimalMark::Point),
            (_, None) => self.check(text, source.decimal_mark),
            (_, Some(_)) => self.check_in_sheet(text, source.decimal_mark),
        }
    }

    /// A workbook's reader writes dates and percentages in one way, whatever its author saw.
    fn check_in_sheet<'a>(&self, text: &'a str, mark: DecimalMark) -> Checked<'a, '_> {
        if self.kind.is_number()
            && let Some(percent) = text.strip_suffix('%').filter(|percent| json::is_number(percent))
        {
            let exponent = if self.spelling.unit.as_deref() == Some("%") { "" } else { "e-2" };
            let number = expanded_number(&format!("{percent}{exponent}")).map(|number| number.plain());
            let number = number.ok_or_else(|| self.mistyped())?;
            return Ok(self.check(&number, DecimalMark::Point)?.into_owned().into());
        }
        if self.kind.is_moment()
            && !self.spelling.formats.is_empty()
            && Moment::read(text).is_ok_and(|moment| moment.plain() == text)
        {
            return self.check_spelt(text, mark, &Spelling::default());
        }
        self.check(text, mark)
    }

    fn check_spelt<'a>(&self, text: &'a str, mark: DecimalMark, spelling: &Spelling) -> Checked<'a, '_> {
        let read = self.kind.read(text, mark, spelling);
        let plain = read.map_err(|misfit| misfit.unwrap_or_else(|| self.mistyped_as(text.trim(), mark)))?;
        self.constrain(&plain)?;
        Ok(plain)
    }

    fn read_to_reformat(
        &self,
        text: &str,
        mark: DecimalMark,
        format: &str,
    ) -> std::result::Result<Option<Moment>, Misfit<'static>> {
        let text = text.trim();
        let given = match self.spelling.formats[..] {
            [] => Moment::read_as(text, format, None),
            _ => only_reading(self.spelling.moments(text, mark))?,
        };
        Ok(given.or_else(|| Moment::read(text).ok()))
    }

    /// The normalized value of a date or a time that is about to get its `output-format`.
    pub(crate) fn unformatted(&self, field: &Field, source: &Source) -> Option<String> {
        let mark = if field.kind == Kind::Number { DecimalMark::Point } else { source.decimal_mark };
        let moment = self.read_to_reformat(&field.text(), mark, self.output_format.as_ref()?).ok()??;
        let date = Some(moment.date.unwrap_or_default());
        let time = Some(moment.time.unwrap_or_default());
        Some(match self.kind {
            Type::Date => Moment { date, ..Moment::default() }.plain(),
            Type::Time => Moment { date: None, time, ..moment }.plain(),
            _ => Moment { date, time, ..moment }.plain(),
        })
    }

    /// `text` in `format`, or as a table's column with this `storage` takes it. It may come in that format too.
    pub(crate) fn reformat(
        &self,
        text: &str,
        mark: DecimalMark,
        format: &str,
        storage: Storage,
    ) -> std::result::Result<String, Misfit<'_>> {
        let misfit =
            || (Code::Type, format!("is not a date or time that fits the format \"{format}\"").into());
        let moment = self.read_to_reformat(text, mark, format)?.ok_or_else(misfit)?;
        let formatted = moment.format(format).ok_or_else(misfit)?;
        self.constrain(&moment.plain())?;
        // Only what the format leaves out may be lost.
        let kept = Moment::read_as(&formatted, format, self.spelling.first_year);
        Ok(match (storage, kept) {
            (Storage::Date, Some(Moment { time: None, .. })) => {
                Moment { date: moment.date, ..Moment::default() }.plain()
            }
            (Storage::Time, Some(time @ Moment { date: None, .. })) => time.plain(),
            (Storage::Date | Storage::Time | Storage::DateTime | Storage::Instant, _) => moment.plain(),
            _ => formatted,
        })
    }

    /// Whether [`Self::constrain`] passes a normalized value, by a fast path where there is one.
    #[inline(always)]
    pub fn allows(&self, plain: &[u8]) -> bool {
        if let Some(compiled) = self.compiled.get_or_init(|| Constraints::new(self).map(Box::new))
            && compiled.allow(plain)
        {
            return true;
        }
        str::from_utf8(plain).is_ok_and(|plain| self.constrain(plain).is_ok())
    }

    /// Holds a plain value to the constraints.
    pub fn constrain(&self, plain: &str) -> std::result::Result<(), Misfit<'static>> {
        if let Some(min) = &self.min
            && self.compare(plain, min).is_lt()
        {
            return Err((Code::Range, format!("is below the minimum, {min}").into()));
        }
        if let Some(max) = &self.max
            && self.compare(plain, max).is_gt()
        {
            return Err((Code::Range, format!("is above the maximum, {max}").into()));
        }
        if self.limits_length() {
            let length = plain.chars().count();
            if length < self.min_length {
                return Err((Code::Length, format!("has fewer than {} characters", self.min_length).into()));
            }
            if length > self.max_length {
                return Err((Code::Length, format!("has more than {} characters", self.max_length).into()));
            }
        }
        if let Some((pattern, whole)) = &self.pattern
            && !whole.is_match(plain)
        {
            return Err((Code::Pattern, format!("does not match the pattern {pattern}").into()));
        }
        if let Some(choices) = &self.one_of
            && !choices.iter().any(|choice| self.compare(plain, choice).is_eq())
        {
            let is_listed = choices.len() <= 12 && self.mask == Mask::None;
            let allowed = if is_listed { choices.join(", ") } else { "the allowed values".into() };
            return Err((Code::OneOf, format!("is not one of {allowed}").into()));
        }
        Ok(())
    }

    fn compare(&self, one: &str, other: &str) -> Ordering {
        if self.kind.is_number()
            && let Some(one) = expanded_number(one)
            && let Some(other) = expanded_number(other)
        {
            return one.compare(&other);
        }
        if self.kind.is_moment()
            && let Ok(one) = Moment::read(one)
            && let Ok(other) = Moment::read(other)
        {
            return one.compare(&other);
        }
        one.cmp(other)
    }
}

fn expanded_number(text: &str) -> Option<Number<'_>> {
    Number::read(text, DecimalMark::Point).ok()?.expanded()
}

/// The column's type, and whether it is `not null`.
fn read_type(section: &mut Section) -> Result<(Type, bool)> {
    let written = section.text("type")?.unwrap_or_else(|| "text".into());
    if let Some(parsed) = Type::parse(&written) {
        return Ok(parsed);
    }
    let word = written.split([' ', '(']).next().unwrap_or_default();
    let hint = match nearest(word, Type::NAMES) {
        Some(near) if near.eq_ignore_ascii_case(word) => {
            "write it like \"int unsigned\", \"decimal(10,2)\" or \"varchar(40) not null\"".into()
        }
        Some(near) => format!("did you mean \"{near}\"?"),
        None => format!("the types are {}", Type::NAMES.join(", ")),
    };
    Err(section.invalid("type", format!("\"{written}\" is not a type; {hint}")))
}

fn read_output_format(section: &mut Section) -> Result<Option<String>> {
    let Some(format) = section.text("output-format")? else { return Ok(None) };
    if sample_in(&format).is_none() {
        return Err(section.invalid("output-format", format!("\"{format}\" is not in strftime's letters")));
    }
    Ok(Some(format))
}

/// The pattern as it is written, and as it matches a whole value.
fn read_pattern(section: &mut Section) -> Result<Option<(String, Regex)>> {
    let Some(pattern) = section.text("pattern")? else { return Ok(None) };
    let invalid = |error: regex::Error| section.invalid_pattern("pattern", error);
    // It must be valid on its own too: `a)(b` is valid only inside the group.
    Regex::new(&pattern).map_err(invalid)?;
    let whole = Regex::new(&format!(r"\A(?:{pattern})\z")).map_err(invalid)?;
    Ok(Some((pattern, whole)))
}
