//! The values that a condition works on, and what can go wrong with them in one record.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Time;
use super::decimal::Decimal;
use crate::Type;

/// Why a condition has no answer for a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Failure {
    DivisionByZero,
    NumberOverflow,
    DateOverflow,
    MixedOffsets,
    NotWhole,
    NegativeLength,
    EndsInEscape,
}

impl Failure {
    /// Finishes a sentence that starts with the condition.
    pub fn words(self) -> &'static str {
        match self {
            Self::DivisionByZero => "divides by zero",
            Self::NumberOverflow => "overflows 1,000 digits",
            Self::DateOverflow => "overflows the years 1 to 9999",
            Self::MixedOffsets => {
                "compares a time that has an offset with one that has none; a constant takes one as in '2024-03-05 00:00Z'"
            }
            Self::NotWhole => "has a fraction where a whole number is needed",
            Self::NegativeLength => "takes a substring of negative length",
            Self::EndsInEscape => "has a pattern that ends in its escape character",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Null,
    Boolean(bool),
    Number(Decimal),
    Text(Cow<'a, str>),
    Time(Time),
}

impl<'a> Value<'a> {
    /// `text` is normalized.
    #[inline(always)]
    pub fn read(text: &'a str, kind: Type) -> Result<Self, Failure> {
        Ok(match kind {
            Type::Integer { .. } | Type::Decimal(_) | Type::Float | Type::Double => {
                Self::Number(Decimal::parse(text)?)
            }
            Type::Date | Type::Time | Type::Timestamp => Self::Time(Time::parse(text.as_bytes())),
            Type::Boolean => Self::Boolean(text == "true"),
            Type::Varchar(_) | Type::Text | Type::Json | Type::Uuid => Self::Text(text.into()),
        })
    }

    /// The same value, with no copy of its text.
    #[inline(always)]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    #[inline(always)]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// `None` if either is null. Otherwise both are of one type.
    #[inline(always)]
    pub fn compare(&self, other: &Value) -> Result<Option<Ordering>, Failure> {
        Ok(Some(match (self, other) {
            (Self::Number(one), Value::Number(other)) => one.compare(other),
            // The order of UTF-8's bytes is that of the code points.
            (Self::Text(one), Value::Text(other)) => one.cmp(other),
            (Self::Time(one), Value::Time(other)) => one.compare(other)?,
            (Self::Boolean(one), Value::Boolean(other)) => one.cmp(other),
            _ => return Ok(None),
        }))
    }
}
