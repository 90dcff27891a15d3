//! One part of a job's settings, from which a stage takes the keys that it knows. What is left over is an
//! unknown key. Every value is text here, since `-D` and ChunJun's settings give nothing else.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::known_keys::{KnownKeys, Takes};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    List(Vec<String>),
    /// The `text` names a `variable` that isn't set. That is an error only if the value is used.
    Unset {
        variable: String,
        text: String,
    },
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<String>> for Value {
    fn from(list: Vec<String>) -> Self {
        Self::List(list)
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    pub key: String,
    pub value: Value,
    /// The folder that a relative path in the value starts from.
    pub base: PathBuf,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    /// Empty, or the section's name and a dot.
    prefix: String,
    items: Vec<Item>,
    /// The keys asked for so far: the known ones.
    known: Vec<String>,
    /// Is told of each of them, and of those in its sections.
    observer: Option<KnownKeys>,
}

impl Section {
    pub fn named(name: &str) -> Self {
        Self { prefix: format!("{name}."), ..Self::default() }
    }

    pub fn observe(&mut self, observer: &KnownKeys) {
        self.observer = Some(observer.clone());
    }

    fn note(&self, key: &str, takes: impl FnOnce() -> Takes) {
        if let Some(observer) = &self.observer {
            observer.note(self.full_key(key), takes());
        }
    }

    /// Puts a stand-in for each unset `${NAME}` in the keys that are `unneeded`. Says whether there was one.
    pub fn overlook_unset(&mut self, unneeded: impl Fn(&str) -> bool) -> bool {
        let mut was_any = false;
        for item in self.items.iter_mut().filter(|item| unneeded(&item.key)) {
            if let Value::Unset { text, .. } = &mut item.value {
                // As it is written, it would be hidden in messages if this key is a secret.
                item.value = Value::Text(text.replace("${", "{unset-"));
                was_any = true;
            }
        }
        was_any
    }

    /// Marks each text in which `expand` finds a variable that isn't set.
    pub fn mark_unset(&mut self, expand: impl Fn(&str) -> Value) {
        for item in &mut self.items {
            if let Value::Text(text) = &item.value
                && let unset @ Value::Unset { .. } = expand(text)
            {
                item.value = unset;
            }
        }
    }

    /// Takes out the keys that are `unneeded`.
    pub fn discard(&mut self, unneeded: impl Fn(&str) -> bool) {
        self.items.retain(|item| !unneeded(&item.key));
    }

    /// Sets a key; the later value wins.
    pub fn set(&mut self, key: &str, value: Value, base: &Path) {
        let item = Item { key: key.into(), value, base: base.into() };
        match self.items.iter_mut().find(|item| item.key == key) {
            Some(earlier) => *earlier = item,
            None => self.items.push(item),
        }
    }

    /// Sets each of `other`'s keys.
    pub fn extend(&mut self, other: Section) {
        for item in other.items {
            self.set(&item.key, item.value, &item.base);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.items.iter().map(|item| item.key.as_str())
    }

    /// The text of `key`, which stays to be taken.
    pub fn peek(&self, key: &str) -> Option<&str> {
        match &self.items.iter().find(|item| item.key == key)?.value {
            Value::Text(text) | Value::Unset { text, .. } => Some(text),
            Value::List(_) => None,
        }
    }

    pub fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn invalid(&self, key: &str, why: impl Display) -> Error {
        Error::config(format!("{} {why}", self.full_key(key)))
    }

    /// `error` is the `regex` crate's, of which only the cause at its end is shown.
    pub fn invalid_pattern(&self, key: &str, error: impl Display) -> Error {
        let error = error.to_string();
        let why = error.rsplit("error: ").next().unwrap_or_default();
        self.invalid(key, format!("is not a regular expression: {why}"))
    }

    pub fn missing(&self, key: &str) -> Error {
        // A misspelt key is the likelier cause.
        match self.keys().find(|given| nearest(given, [key]).is_some()) {
            Some(given) => unknown_key(&self.prefix, given, [key]),
            None => self.invalid(key, "is not set"),
        }
    }

    /// Takes out every key under `name.`.
    pub fn section(&mut self, name: &str) -> Section {
        self.known.push(name.into());
        self.note(name, || Takes::Section);
        let dotted = format!("{name}.");
        let items = self.items.extract_if(.., |item| item.key.starts_with(&dotted));
        let items = items.map(|item| Item { key: item.key[dotted.len()..].into(), ..item }).collect();
        Section { prefix: self.full_key(&dotted), items, known: Vec::new(), observer: self.observer.clone() }
    }

    fn take(&mut self, key: &str) -> Result<Option<Item>> {
        self.known.push(key.into());
        let Some(at) = self.items.iter().position(|item| item.key == key) else { return Ok(None) };
        match self.items.remove(at) {
            Item { value: Value::Unset { variable, .. }, .. } => Err(self
                .invalid(key, format!("uses ${{{variable}}}, which is not set in the environment or by -p"))),
            item => Ok(Some(item)),
        }
    }

    fn scalar(&mut self, key: &str) -> Result<Option<(String, PathBuf)>> {
        self.note(key, || Takes::Text(String::new()));
        match self.take(key)? {
            Some(Item { value: Value::Text(text), base, .. }) => Ok(Some((text, base))),
            Some(_) => Err(self.invalid(key, "takes one value, not a list")),
            None => Ok(None),
        }
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.scalar(key)?.map(|(text, _)| text))
    }

    pub fn secret(&mut self, key: &str) -> Result<Option<String>> {
        let secret = self.text(key)?;
        if let Some(secret) = &secret {
            crate::secret::register(secret);
        }
        Ok(secret)
    }

    /// Reads a value with `parse`; `expected` finishes the sentence "KEY must be …".
    pub fn parsed<T>(
        &mut self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.note(key, || Takes::Text(expected.into()));
        let Some(text) = self.text(key)? else { return Ok(None) };
        match parse(text.trim()) {
            Some(value) => Ok(Some(value)),
            None => Err(self.invalid(key, format!("must be {expected}, not {text:?}"))),
        }
    }

    pub fn integer(&mut self, key: &str) -> Result<Option<i64>> {
        self.note(key, || Takes::Integer(None));
        self.parsed(key, "a whole number", |text| text.parse().ok())
    }

    pub fn count(&mut self, key: &str) -> Result<Option<u64>> {
        self.note(key, || Takes::Integer(Some(0)));
        self.parsed(key, "a whole number, 0 or more", |text| text.parse().ok())
    }

    pub fn positive(&mut self, key: &str) -> Result<Option<usize>> {
        self.note(key, || Takes::Integer(Some(1)));
        self.parsed(key, "a whole number above 0", |text| text.parse().ok().filter(|&n| n > 0))
    }

    pub fn boolean(&mut self, key: &str) -> Result<Option<bool>> {
        self.note(key, || Takes::Boolean);
        self.parsed(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, r#"a duration such as "500ms", "30s" or "1m""#, parse_duration)
    }

    pub fn bytes(&mut self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, r#"a number of bytes above 0, such as 65536 or "16MiB""#, parse_bytes)
    }

    /// One of the named values, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.note(key, || Takes::Choice(choices.iter().map(|(name, _)| (*name).into()).collect()));
        let names = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        self.parsed(key, &format!("one of {names}"), |text| {
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
        })
    }

    /// The `type`. With none, a key that `implies` one decides.
    pub fn kind<T: Copy>(&mut self, types: &[(&str, T)], implies: &[(&str, &str)]) -> Result<Option<T>> {
        let has = |key: &str| self.keys().any(|given| given == key);
        if !has("type")
            && !has("path")
            && let Some((_, implied)) = implies.iter().find(|(key, _)| has(key))
        {
            self.set("type", (*implied).into(), Path::new(""));
        }
        self.choice("type", types)
    }

    /// A list; a single value is a list of one.
    pub fn list(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        self.note(key, || Takes::List);
        Ok(self.take(key)?.map(|item| match item.value {
            Value::List(list) => list,
            Value::Text(text) | Value::Unset { text, .. } => vec![text],
        }))
    }

    /// A list of words, which may also be given with commas between them.
    pub fn words(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        Ok(self.list(key)?.map(|list| {
            let words = list.iter().flat_map(|text| text.split(',')).map(str::trim);
            words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
        }))
    }

    /// A path as it was written, and the folder that it is relative to. `~` is expanded.
    pub fn relative_path(&mut self, key: &str) -> Result<Option<(String, PathBuf)>> {
        let Some((text, base)) = self.scalar(key)? else { return Ok(None) };
        if text.is_empty() {
            return Err(self.invalid(key, "is empty"));
        }
        refuse_scheme(&self.full_key(key), &text)?;
        if text != "~" && !text.starts_with("~/") {
            return Ok(Some((text, base)));
        }
        let home = std::env::home_dir().ok_or_else(|| self.invalid(key, "uses ~, and HOME is not set"))?;
        Ok(Some((text[1..].trim_start_matches('/').into(), home)))
    }

    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        match self.relative_path(key)? {
            Some((path, _)) if path == "-" => {
                Err(self.invalid(key, "takes a path; \"-\" is only for a reader or a writer"))
            }
            path => Ok(path.map(|(path, base)| base.join(path))),
        }
    }

    /// Takes every key that is left, with its value. Those named like a secret are kept out of messages.
    pub fn pairs(mut self) -> Result<Vec<(String, String)>> {
        let keys: Vec<String> = self.keys().map(str::to_owned).collect();
        let mut pairs = Vec::new();
        for key in keys {
            let value = self.list(&key)?.unwrap_or_default().join(",");
            let is_switch = matches!(value.as_str(), "true" | "false" | "1" | "0");
            if crate::secret::is_secret_key(&key) && !is_switch {
                crate::secret::register(&value);
            }
            pairs.push((key, value));
        }
        Ok(pairs)
    }

    /// The keys that have been asked for, whether it had them or not.
    pub fn known(&self) -> &[String] {
        &self.known
    }

    /// Fails on a key that nobody took.
    pub fn finish(self) -> Result {
        self.reject(|_| true)
    }

    /// Like `finish`, but lets `spare` keys be, which `-D` can't take out when it changes the type.
    pub fn finish_but(self, spare: &[&str]) -> Result {
        self.reject(|key| !spare.contains(&key))
    }

    /// Fails on a key that nobody took and for which `is_wrong` holds.
    pub fn reject(&self, is_wrong: impl Fn(&str) -> bool) -> Result {
        match self.keys().find(|key| is_wrong(key)) {
            Some(key) => Err(unknown_key(&self.prefix, key, self.known.iter().map(String::as_str))),
            None => Ok(()),
        }
    }
}

/// Fails on a path that starts like a URL, which would otherwise make a folder such as `s3:`.
pub fn refuse_scheme(key: &str, path: &str) -> Result {
    let is_scheme = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c))
    };
    match path.split_once(":/") {
        Some((scheme, _)) if is_scheme(scheme) => Err(Error::config(format!(
            "{key} has the scheme \"{scheme}\", which is not supported; give a path on this machine"
        ))),
        _ => Ok(()),
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit).filter(|&bytes| bytes > 0)
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

pub fn unknown_key<'a>(prefix: &str, key: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<&str> = known.into_iter().collect();
    let first = key.split('.').next().unwrap_or(key);
    let hint = match nearest(key, known.iter().copied()).or_else(|| nearest(first, known.iter().copied())) {
        Some(near) if near == key => format!("; it is a section, so write [{prefix}{key}]"),
        Some(near) => format!(" (did you mean \"{prefix}{near}\"?)"),
        None if known.is_empty() => String::new(),
        None => format!("; the keys here are {}", known.join(", ")),
    };
    Error::config(format!("unknown key \"{prefix}{key}\"{hint}"))
}

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase().replace('_', "-");
    let distances = known.into_iter().map(|known| (strsim::damerau_levenshtein(&word, known), known));
    distances.filter(|(distance, known)| *distance <= known.len().div_ceil(3)).min().map(|(_, known)| known)
}
