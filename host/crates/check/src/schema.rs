//! The declared columns, as they were written down.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::fold;
use dirtygate_record::section::{Section, Value};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value as Json;

use crate::{Column, Validator};

/// Columns in order, each with the keys of a job file's `[columns]`.
///
/// It deserializes from a map of names, each to a type or to a map of keys, and parses from that in JSON.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    columns: Vec<(String, Section)>,
}

impl Schema {
    /// Each column's name, and its keys.
    pub fn new(columns: Vec<(String, Section)>) -> Self {
        Self { columns }
    }

    /// Fails on a key that is unknown or wrong, and on a name that comes twice.
    pub fn compile(self) -> Result<Validator> {
        let mut columns = Vec::with_capacity(self.columns.len());
        for (name, section) in self.columns {
            columns.push(Column::read(&name, section)?);
        }
        let mut seen = HashSet::new();
        if let Some(twice) = columns.iter().find(|column| !seen.insert(fold(&column.name))) {
            return Err(Error::config(format!(
                "the column \"{}\" is declared twice; names match ignoring case",
                twice.name
            )));
        }
        for column in &columns {
            let others: HashSet<String> = column.from.iter().map(|name| fold(name)).collect();
            if let Some(taken) =
                others.into_iter().find(|name| *name != fold(&column.name) && !seen.insert(name.clone()))
            {
                return Err(Error::config(format!(
                    "columns.{}.from has \"{taken}\", which is a name of another column too",
                    column.name
                )));
            }
        }
        Ok(Validator::new(columns))
    }
}

impl FromStr for Schema {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        serde_json::from_str(json).or_config("the schema")
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Columns)
    }
}

/// Takes the columns one by one, since a map would keep just one of two with the same name.
struct Columns;

impl<'de> Visitor<'de> for Columns {
    type Value = Schema;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of columns")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Schema, A::Error> {
        let mut columns = Vec::new();
        while let Some((name, declared)) = map.next_entry::<String, Json>()? {
            let section = section(&name, declared).map_err(de::Error::custom)?;
            columns.push((name, section));
        }
        Ok(Schema { columns })
    }
}

fn section(name: &str, declared: Json) -> Result<Section> {
    let keys = match declared {
        Json::Object(keys) => keys,
        kind => [("type".into(), kind)].into_iter().collect(),
    };
    let mut section = Section::named(&format!("columns.{name}"));
    for (key, given) in keys {
        let value = match &given {
            Json::Array(items) => items.iter().map(text).collect::<Option<_>>().map(Value::List),
            single => text(single).map(Value::Text),
        };
        let Some(value) = value else {
            return Err(section.invalid(&key, "must be in quotes, unless it is a whole number"));
        };
        section.set(&key, value, Path::new(""));
    }
    Ok(section)
}

/// A number with a point has passed through a float by now, and may have lost digits.
fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) if !number.is_f64() => Some(number.to_string()),
        Json::Bool(boolean) => Some(boolean.to_string()),
        _ => None,
    }
}
