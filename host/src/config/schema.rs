//! Reads a Frictionless Table Schema as columns, and says what of it can't be enforced.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Tree, read_text};
use crate::check::{Column, Type};
use crate::error::{Context, Error, Result};
use crate::record::DecimalMark;
use crate::section::{Section, Value};

/// Raw, so that a bound keeps its digits.
type Object = BTreeMap<String, Box<RawValue>>;

/// Properties that describe, and ask for nothing.
const DESCRIPTIVE: [&str; 9] = [
    "$schema",
    "name",
    "title",
    "description",
    "example",
    "rdfType",
    "fields",
    "profile",
    "categoriesOrdered",
];
const CONSTRAINTS: [(&str, &str); 6] = [
    ("minimum", "min"),
    ("maximum", "max"),
    ("minLength", "min-length"),
    ("maxLength", "max-length"),
    ("pattern", "pattern"),
    ("enum", "one-of"),
];

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

/// A string's text, a labelled value's value, or any other value as it is spelt.
fn text(raw: &RawValue) -> String {
    let labelled = parse::<Object>(raw).and_then(|object| object.get("value").map(|value| text(value)));
    labelled.or_else(|| parse(raw)).unwrap_or_else(|| raw.get().into())
}

fn list(raw: &RawValue) -> Vec<String> {
    parse::<Vec<&RawValue>>(raw)
        .map_or_else(|| vec![text(raw)], |items| items.into_iter().map(text).collect())
}

/// The column type for a field's type and format, and the pattern that the type leaves to be checked.
fn translate(kind: &str, format: &str) -> Option<(&'static str, Option<&'static str>)> {
    Some(match (kind, format) {
        ("string" | "any", "default") => ("text", None),
        ("string", "uuid") => ("uuid", None),
        ("string", "email") => ("text", Some(r"[^@\s]+@[^@\s]+\.[^@\s]+")),
        ("string", "uri") => ("text", Some(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")),
        ("string", "binary") => ("text", Some("([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")),
        ("integer", "default") => ("bigint", None),
        ("number", "default") => ("decimal", None),
        ("boolean", "default") => ("boolean", None),
        ("year", "default") => ("int", Some("[0-9]{1,4}")),
        ("yearmonth", "default") => ("text", Some("[0-9]{4}-(0[1-9]|1[0-2])")),
        ("object", "default") => ("json", Some(r"(?s)\s*\{.*")),
        ("array", "default") => ("json", Some(r"(?s)\s*\[.*")),
        ("date", _) => ("date", None),
        ("time", _) => ("time", None),
        ("datetime", _) => ("timestamp", None),
        _ => return None,
    })
}

#[derive(Default)]
struct Reading {
    unenforced: Vec<String>,
    /// The decimal mark of each number field, where it names one.
    marks: Vec<Option<String>>,
}

impl Reading {
    fn field(&mut self, name: &str, mut field: Object, is_key: bool) -> Section {
        let mut section = Section::named(&format!("columns.{name}"));
        let mut set = |key: &str, value| section.set(key, value, Path::new(""));
        let mut skipped = Vec::new();
        let mut take = |key: &str| field.remove(key);
        let [kind, format] = [("type", "string"), ("format", "default")]
            .map(|(key, unset)| take(key).map_or(unset.into(), |raw| text(&raw)));
        let (spelling, pattern) = translate(&kind, &format)
            .or_else(|| {
                skipped.push(format!("type {kind} with format {format}"));
                translate(&kind, "default")
            })
            .unwrap_or((if kind == "geojson" { "json" } else { "text" }, None));
        let (own, _) = Type::parse(spelling).expect("a type of our own");
        if own.is_moment() && !["default", "any"].contains(&format.as_str()) {
            set("format", Value::Text(format.trim_start_matches("fmt:").into()));
        }
        let mut constraints: Object = take("constraints").and_then(|raw| parse(&raw)).unwrap_or_default();
        constraints.extend(take("categories").map(|categories| ("enum".into(), categories)));
        let is_required = constraints.remove("required").is_some_and(|raw| text(&raw) == "true") || is_key;
        set("type", Value::Text(format!("{spelling}{}", if is_required { " not null" } else { "" })));
        match pattern {
            Some(_) if constraints.contains_key("pattern") => {
                skipped.push(format!("{kind} {format} beside a pattern"))
            }
            Some(pattern) => set("pattern", Value::Text(pattern.into())),
            None => {}
        }
        for (constraint, raw) in constraints {
            let is_ordered = own.is_number() || own.is_moment();
            match CONSTRAINTS.iter().find(|(theirs, _)| *theirs == constraint).map(|(_, key)| *key) {
                Some("one-of") if own != Type::Json => set("one-of", Value::List(list(&raw))),
                Some(key @ ("min" | "max")) if is_ordered => set(key, Value::Text(text(&raw))),
                Some(key @ ("min-length" | "max-length" | "pattern")) if own != Type::Json => {
                    set(key, Value::Text(text(&raw)))
                }
                _ if raw.get() == "false" => {}
                _ => skipped.push(constraint),
            }
        }
        let (mark, group) =
            (take("decimalChar").map(|raw| text(&raw)), take("groupChar").map(|raw| text(&raw)));
        if own.is_number() {
            self.marks.push(mark.or(group.filter(|group| group == ",").map(|_| ".".into())));
        }
        for (key, meaning) in [("trueValues", "true"), ("falseValues", "false")] {
            let column = Column::new(name, Type::Boolean, None);
            let means =
                |word: &String| column.check(word, DecimalMark::Point).is_ok_and(|plain| plain == meaning);
            skipped.extend(take(key).map(|raw| {
                if list(&raw).iter().all(means) { format!("{key} as the only spellings") } else { key.into() }
            }));
        }
        let is_default = |key: &str, raw: &RawValue| key == "bareNumber" && raw.get() == "true";
        skipped.extend(
            field
                .into_iter()
                .filter(|(key, raw)| !DESCRIPTIVE.contains(&key.as_str()) && !is_default(key, raw))
                .map(|(key, _)| key),
        );
        self.unenforced.extend(skipped.into_iter().map(|what| format!("{what} of \"{name}\"")));
        section
    }
}

/// The job's own `[columns]` and reader settings go on top of the schema's.
pub(super) fn read(path: &Path, tree: &mut Tree) -> Result {
    let place = format!("schema {}", path.display());
    let wrong = |why: &str| Error::config(format!("{place} is not a Table Schema: {why}"));
    let mut schema: Object =
        serde_json::from_str(&read_text(path)?).or_config(format!("{place} is not a JSON object"))?;
    let fields: Vec<Object> = schema
        .get("fields")
        .and_then(|raw| parse(raw))
        .ok_or_else(|| wrong("it has no list of \"fields\""))?;
    let key = schema.get("primaryKey").map(|raw| list(raw)).unwrap_or_default();
    let (mut reading, own_columns) = (Reading::default(), std::mem::take(&mut tree.columns));
    tree.places.clear();
    for field in fields {
        let name = field.get("name").map(|raw| text(raw)).ok_or_else(|| wrong("a field has no \"name\""))?;
        tree.places.entry(name.clone()).or_insert(tree.columns.len());
        tree.columns.push((name.clone(), reading.field(&name, field, key.contains(&name))));
    }
    own_columns.into_iter().for_each(|(name, section)| tree.column(&name).extend(section));

    let mut reader = Vec::from_iter(
        schema
            .remove("missingValues")
            .map(|raw| ("missingValues", "reader.null-values", Value::List(list(&raw)))),
    );
    match reading.marks.iter().flatten().next() {
        Some(mark) if reading.marks.iter().flatten().all(|other| other == mark) => {
            reader.push(("decimalChar", "reader.decimal-mark", Value::Text(mark.clone())));
        }
        Some(_) => reading.unenforced.push("a decimalChar that differs between fields".into()),
        None => {}
    }
    for (property, key, value) in reader {
        if tree.root.keys().all(|given| given != "reader.path") {
            reading.unenforced.push(property.into());
        } else if tree.root.keys().all(|given| given != key) {
            tree.root.set(key, value, Path::new(""));
        }
    }
    let asked =
        schema.into_iter().filter(|(key, raw)| !DESCRIPTIVE.contains(&key.as_str()) && raw.get() != "[]");
    reading.unenforced.extend(
        asked.map(|(key, _)| if key == "primaryKey" { "the uniqueness of primaryKey".into() } else { key }),
    );
    if !reading.unenforced.is_empty() {
        tracing::warn!("{place}: not enforced: {}", reading.unenforced.join("; "));
    }
    Ok(())
}
