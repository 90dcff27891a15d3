//! One JSON object of a ChunJun job, from which keys are taken. One that nobody takes is refused by name.

use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::nearest;
use serde_json::{Map, Value};

use crate::config::overrides::json_text;

pub(super) struct Object {
    /// Where it is in the file, with a dot after.
    path: String,
    members: Map<String, Value>,
    known: Vec<String>,
}

/// Generated job files carry every option, with these for the unused ones.
fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_unset),
        Value::Object(members) => members.values().all(is_unset),
        _ => false,
    }
}

impl Object {
    pub fn new(path: &str, value: Value) -> Result<Self> {
        let Value::Object(members) = value else {
            let what = if path.is_empty() { "the job file" } else { path };
            return Err(Error::config(format!("{what} must be a JSON object")));
        };
        let path = if path.is_empty() { String::new() } else { format!("{path}.") };
        Ok(Self { path, members, known: Vec::new() })
    }

    pub fn invalid(&self, key: &str, why: impl std::fmt::Display) -> Error {
        Error::config(format!("{}{key} {why}", self.path))
    }

    pub fn take_exact(&mut self, key: &str) -> Option<Value> {
        self.known.push(key.into());
        self.members.shift_remove(key)
    }

    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.take_exact(key).filter(|value| !is_unset(value))
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.take(key).as_ref().map(json_text)
    }

    pub fn required(&mut self, key: &str) -> Result<String> {
        self.text(key).ok_or_else(|| self.invalid(key, "is not set"))
    }

    pub fn flag(&mut self, key: &str) -> bool {
        self.text(key).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    pub fn number(&mut self, key: &str) -> Result<Option<i64>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match text.trim().parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(self.invalid(key, format!("must be a whole number, not {text}"))),
        }
    }

    /// A list; a single value is a list of one.
    pub fn items(&mut self, key: &str) -> Vec<Value> {
        match self.take(key) {
            Some(Value::Array(items)) => items,
            single => single.into_iter().collect(),
        }
    }

    pub fn list(&mut self, key: &str) -> Option<Vec<String>> {
        let list: Vec<String> = self.items(key).iter().map(json_text).collect();
        if list.is_empty() { None } else { Some(list) }
    }

    /// The one item of a list.
    pub fn only(&mut self, key: &str) -> Result<Option<Value>> {
        let mut items = self.items(key);
        if items.len() > 1 {
            Err(self.invalid(key, "has more than one item, and one is supported; make a job for each"))
        } else {
            Ok(items.pop())
        }
    }

    pub fn child(&self, key: &str, value: Value) -> Result<Self> {
        Self::new(&format!("{}{key}", self.path), value)
    }

    pub fn only_object(&mut self, key: &str) -> Result<Self> {
        let value = self.only(key)?.ok_or_else(|| self.invalid(key, "is not set"))?;
        self.child(key, value)
    }

    /// An empty one if it is missing.
    pub fn object(&mut self, key: &str) -> Result<Self> {
        let value = self.take(key).unwrap_or_else(|| Map::new().into());
        self.child(key, value)
    }

    pub fn required_object(&mut self, key: &str) -> Result<Self> {
        let value = self
            .take_exact(key)
            .ok_or_else(|| self.invalid(key, "is not set, so this is not a ChunJun job"))?;
        self.child(key, value)
    }

    pub fn pairs(self) -> impl Iterator<Item = (String, String)> {
        self.members
            .into_iter()
            .filter(|(_, value)| !is_unset(value))
            .map(|(key, value)| (key, json_text(&value)))
    }

    /// Fails on a key that is set, that nobody took, and that isn't one of the `harmless`, which change no result.
    pub fn finish(self, harmless: &[&str]) -> Result {
        let is_off = |value: &Value| is_unset(value) || *value == false;
        let Some((key, _)) =
            self.members.iter().find(|(key, value)| !harmless.contains(&key.as_str()) && !is_off(value))
        else {
            return Ok(());
        };
        match self.nearest_known(key) {
            Some(near) => Err(self.invalid(key, format!("is not supported (did you mean \"{near}\"?)"))),
            None => Err(self.invalid(key, "is not supported")),
        }
    }

    fn nearest_known(&self, key: &str) -> Option<&String> {
        let lowered: Vec<String> = self.known.iter().map(|known| known.to_lowercase()).collect();
        let near = nearest(key, lowered.iter().map(String::as_str))?;
        self.known.iter().find(|known| known.to_lowercase() == near)
    }
}
