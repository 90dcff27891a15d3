//! An object's properties, read as whatever type the caller wants. Clients on different platforms send the
//! same property as a string or as a number.

use std::collections::BTreeMap;
use std::fmt;

use bigdecimal::{BigDecimal, ToPrimitive};
use serde_json::value::RawValue;

/// Properties by name. A number keeps its digits, and a null counts as missing.
#[derive(Clone, Debug, Default)]
pub struct Properties(pub(super) BTreeMap<String, Box<RawValue>>);

/// A property that can't be read as the type asked for. It never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PropertyError {
    pub(super) name: String,
    wanted: &'static str,
}

impl fmt::Display for PropertyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the property \"{}\" can't be read as {}", self.name, self.wanted)
    }
}

impl std::error::Error for PropertyError {}

/// A type that a property can be read as.
pub trait FromProperty: Sized {
    /// `text` is a string's own text, or any other value as it is written in JSON.
    fn from_property(text: &str) -> Option<Self>;
}

impl FromProperty for String {
    fn from_property(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl FromProperty for bool {
    fn from_property(text: &str) -> Option<Self> {
        match text.trim() {
            "1" => Some(true),
            "0" => Some(false),
            word => word.to_lowercase().parse().ok(),
        }
    }
}

impl FromProperty for BigDecimal {
    fn from_property(text: &str) -> Option<Self> {
        // Working with `1e999999999` would take gigabytes.
        text.trim().parse().ok().filter(|number: &Self| number.fractional_digit_count().abs() <= 1000)
    }
}

macro_rules! from_property {
    (whole: $($whole:ty),*; float: $($float:ty),*) => {
        $(impl FromProperty for $whole {
            fn from_property(text: &str) -> Option<Self> {
                BigDecimal::from_property(text).filter(BigDecimal::is_integer)?.to_i128()?.try_into().ok()
            }
        })*
        $(impl FromProperty for $float {
            fn from_property(text: &str) -> Option<Self> {
                text.trim().parse().ok().filter(|number: &Self| number.is_finite())
            }
        })*
    };
}

from_property!(whole: i32, i64, u32, u64; float: f32, f64);

fn text(raw: &RawValue) -> Option<String> {
    let json = raw.get();
    if json == "null" {
        return None;
    }
    Some(serde_json::from_str(json).unwrap_or_else(|_| json.into()))
}

impl Properties {
    /// The property as a `T`, or `None` if it is missing. `"123"` is an `i32`; `"abc"` and `1.5` are errors.
    pub fn get<T: FromProperty>(&self, name: &str) -> Result<Option<T>, PropertyError> {
        let Some(text) = self.0.get(name).and_then(|raw| text(raw)) else { return Ok(None) };
        match T::from_property(&text) {
            Some(value) => Ok(Some(value)),
            None => {
                let wanted = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
                Err(PropertyError { name: name.into(), wanted })
            }
        }
    }

    /// The property as a `T`, or `default` if it is missing.
    pub fn get_or<T: FromProperty>(&self, name: &str, default: T) -> Result<T, PropertyError> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// The property as text, which any value is: `1.0` is `"1.0"`.
    pub fn text_or(&self, name: &str, default: &str) -> String {
        self.0.get(name).and_then(|raw| text(raw)).unwrap_or_else(|| default.into())
    }

    /// Every property that isn't null, as text, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().filter_map(|(name, raw)| Some((name.as_str(), text(raw)?)))
    }
}
