//! A declared column: its type and constraints, and the full check of one value.

use std::borrow::Cow;
use std::cmp::Ordering;

use regex::Regex;

use super::moment::Moment;
use super::number::Number;
use super::quick::Quick;
use super::types::{Misfit, Type};
use crate::error::Result;
use crate::record::{Code, DecimalMark, Mask};
use crate::section::{Section, nearest};

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub kind: Type,
    pub is_required: bool,
    pub mask: Mask,
    pub format: Option<String>,
    /// Bounds and choices are held in their plain spelling.
    min: Option<String>,
    max: Option<String>,
    one_of: Option<Vec<String>>,
    pattern: Option<(String, Regex)>,
    lengths: (usize, usize),
    /// Finishes the sentence about a value of another type.
    not_this_type: String,
}

impl Column {
    pub const KEYS: [&str; 9] =
        ["type", "min", "max", "pattern", "one-of", "format", "mask", "min-length", "max-length"];

    pub fn new(name: &str, kind: Type, format: Option<String>) -> Self {
        let article = if kind.to_string().starts_with('i') { "an" } else { "a" };
        let in_format =
            format.as_ref().map(|format| format!(" in the format \"{format}\"")).unwrap_or_default();
        Self {
            name: name.trim().into(),
            kind,
            is_required: false,
            mask: Mask::None,
            format,
            min: None,
            max: None,
            one_of: None,
            pattern: None,
            lengths: (0, usize::MAX),
            not_this_type: format!("is not {article} {kind}{in_format}"),
        }
    }

    pub fn read(name: &str, mut section: Section) -> Result<Self> {
        let spelling = section.text("type")?.unwrap_or_else(|| "text".into());
        let (kind, is_required) = Type::parse(&spelling).ok_or_else(|| {
            let word = spelling.split([' ', '(']).next().unwrap_or_default();
            let hint = match nearest(word, Type::NAMES) {
                Some(near) if near.eq_ignore_ascii_case(word) => {
                    "write it like \"int unsigned\", \"decimal(10,2)\" or \"varchar(40) not null\"".into()
                }
                Some(near) => format!("did you mean \"{near}\"?"),
                None => format!("the types are {}", Type::NAMES.join(", ")),
            };
            section.invalid("type", format!("\"{spelling}\" is not a type; {hint}"))
        })?;
        let mut column = Self { is_required, ..Self::new(name, kind, section.text("format")?) };
        if let Some(format) = &column.format {
            let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
            let sample = jiff::fmt::strtime::format(format, &sample).ok().filter(|_| kind.is_moment());
            if sample.is_none_or(|sample| kind.read(sample.trim(), DecimalMark::Point, Some(format)).is_err())
            {
                return Err(section.invalid("format", format!("\"{format}\" can't spell a {kind}; it takes strftime's letters, such as \"%d/%m/%Y\", and is for dates and times")));
            }
        }
        let plain = |section: &Section, key: &str, text: &str| {
            let read = |format| kind.read(text, DecimalMark::Point, format).map(Cow::into_owned);
            let read = read(column.format.as_deref()).or_else(|_| read(None));
            read.map_err(|_| {
                section.invalid(key, format!("has \"{text}\", which does not fit the type {kind}"))
            })
        };
        let mut bound = |key| match section.text(key)? {
            None => Ok(None),
            Some(text) if kind.is_moment() => plain(&section, key, &text).map(Some),
            Some(text) if kind.is_number() => {
                let number = Number::read(text.trim(), DecimalMark::Point).ok().and_then(Number::expanded);
                number
                    .map(|number| Some(number.plain()))
                    .ok_or_else(|| section.invalid(key, format!("must be a number, not \"{text}\"")))
            }
            Some(_) => Err(section.invalid(
                key,
                format!("is for numbers, dates and times; for the length of text there is {key}-length"),
            )),
        };
        let (min, max) = (bound("min")?, bound("max")?);
        let choices = section.list("one-of")?;
        let one_of = choices
            .map(|list| list.iter().map(|text| plain(&section, "one-of", text)).collect::<Result<_>>())
            .transpose()?;
        (column.min, column.max, column.one_of) = (min, max, one_of);
        if column
            .min
            .as_ref()
            .zip(column.max.as_ref())
            .is_some_and(|(min, max)| column.compare(min, max).is_gt())
        {
            return Err(section.invalid("min", "is above max"));
        }
        if let Some(pattern) = section.text("pattern")? {
            let whole = Regex::new(&pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
            let why = |error: regex::Error| {
                format!(
                    "is not a regular expression: {}",
                    error.to_string().rsplit("error: ").next().unwrap_or_default()
                )
            };
            column.pattern = Some((pattern, whole.map_err(|error| section.invalid("pattern", why(error)))?));
        }
        let mut length =
            |key, unset| section.count(key).map(|count| count.map_or(unset, |count| count as usize));
        column.lengths = (length("min-length", 0)?, length("max-length", usize::MAX)?);
        column.mask = section
            .choice("mask", &[("none", Mask::None), ("logs", Mask::Logs), ("all", Mask::All)])?
            .unwrap_or_default();
        section.finish()?;
        Ok(column)
    }

    /// The same constraints on another type or format.
    pub fn with(&self, kind: Type, format: Option<String>) -> Self {
        Self { kind, format, ..self.clone() }
    }

    /// Everything that decides which values pass, for telling whether a job has changed.
    pub fn rules(&self) -> String {
        let pattern = self.pattern.as_ref().map(|(pattern, _)| pattern);
        let Self { name, kind, is_required, format, min, max, one_of, lengths, .. } = self;
        serde_json::json!([name, kind.to_string(), is_required, format, min, max, one_of, pattern, lengths])
            .to_string()
    }

    pub(super) fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Whether `text` is a value of the column's pattern, as it stands or as it would be written.
    pub(super) fn matches_pattern(&self, text: &str) -> bool {
        let text = text.trim();
        let plain = || self.kind.read(text, DecimalMark::Point, self.format.as_deref());
        self.pattern.as_ref().is_some_and(|(_, whole)| {
            !text.is_empty() && (whole.is_match(text) || plain().is_ok_and(|plain| whole.is_match(&plain)))
        })
    }

    pub(super) fn is_constrained(&self) -> bool {
        self.min.is_some()
            || self.max.is_some()
            || self.one_of.is_some()
            || self.pattern.is_some()
            || self.lengths != (0, usize::MAX)
    }

    /// The glance that stands in for reading the type. Constraints come on top.
    pub(super) fn quick(&self, mark: DecimalMark) -> Quick {
        if self.format.is_some() { Quick::Never } else { Quick::of(self.kind, mark) }
    }

    pub(super) fn mistyped(&self) -> Misfit<'_> {
        (Code::Type, self.not_this_type.as_str().into())
    }

    /// The plain spelling of `text`, if it fits.
    pub fn check<'a>(
        &self,
        text: &'a str,
        mark: DecimalMark,
    ) -> std::result::Result<Cow<'a, str>, Misfit<'_>> {
        let plain = self
            .kind
            .read(text, mark, self.format.as_deref())
            .map_err(|misfit| misfit.unwrap_or_else(|| self.mistyped()))?;
        self.constrain(&plain).map(|()| plain)
    }

    /// Holds a plain value to the constraints.
    pub(super) fn constrain(&self, plain: &str) -> std::result::Result<(), Misfit<'static>> {
        if let Some(min) = self.min.as_ref().filter(|min| self.compare(plain, min).is_lt()) {
            return Err((Code::Range, format!("is below the minimum, {min}").into()));
        }
        if let Some(max) = self.max.as_ref().filter(|max| self.compare(plain, max).is_gt()) {
            return Err((Code::Range, format!("is above the maximum, {max}").into()));
        }
        if self.lengths != (0, usize::MAX) {
            match plain.chars().count() {
                count if count < self.lengths.0 => {
                    return Err((
                        Code::Length,
                        format!("has fewer than {} characters", self.lengths.0).into(),
                    ));
                }
                count if count > self.lengths.1 => {
                    return Err((
                        Code::Length,
                        format!("has more than {} characters", self.lengths.1).into(),
                    ));
                }
                _ => {}
            }
        }
        if let Some((pattern, _)) = self.pattern.as_ref().filter(|(_, whole)| !whole.is_match(plain)) {
            return Err((Code::Pattern, format!("does not match the pattern {pattern}").into()));
        }
        match &self.one_of {
            Some(choices) if !choices.iter().any(|choice| self.compare(plain, choice).is_eq()) => {
                let is_listed = choices.len() <= 12 && self.mask == Mask::None;
                Err((
                    Code::OneOf,
                    format!(
                        "is not one of {}",
                        if is_listed { choices.join(", ") } else { "the allowed values".into() }
                    )
                    .into(),
                ))
            }
            _ => Ok(()),
        }
    }

    fn compare(&self, one: &str, other: &str) -> Ordering {
        let number = |text| Number::read(text, DecimalMark::Point).ok().and_then(Number::expanded);
        let by_value = match self.kind {
            kind if kind.is_number() => {
                number(one).zip(number(other)).map(|(one, other)| one.compare(&other))
            }
            kind if kind.is_moment() => {
                Moment::read(one).ok().zip(Moment::read(other).ok()).map(|(one, other)| one.compare(&other))
            }
            _ => None,
        };
        by_value.unwrap_or_else(|| one.cmp(other))
    }
}
