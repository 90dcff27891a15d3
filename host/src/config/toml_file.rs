//! Reads a TOML job file into the tree of settings.

use std::path::Path;

use dirtygate_check::Column;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::{Value, unknown_key};
use toml::de::{DeArray, DeTable, DeValue};

use super::Sources;
use super::tree::{REFERENCES, Tree, is_column_key, is_reference_key};

/// A number keeps its own digits, since a bound must not pass through a float.
fn scalar(value: &DeValue) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(integer) => {
            i128::from_str_radix(integer.as_str(), integer.radix()).ok()?.to_string()
        }
        DeValue::Float(float) => float.as_str().into(),
        DeValue::Boolean(boolean) => boolean.to_string(),
        DeValue::Datetime(datetime) => datetime.to_string(),
        DeValue::Array(_) | DeValue::Table(_) => return None,
    })
}

fn scalars(items: &DeArray) -> Option<Vec<String>> {
    items.iter().map(|item| scalar(item.get_ref())).collect()
}

/// The list with each item expanded, or else the first item that names something unset.
fn expand_list(items: &[String], expand: &dyn Fn(&str) -> Value) -> Value {
    let mut texts = Vec::new();
    for item in items {
        match expand(item) {
            Value::Text(text) => texts.push(text),
            unset => return unset,
        }
    }
    Value::List(texts)
}

/// What a `-D` sets if its `text` is a TOML string, list or inline table.
pub(super) fn parse_define(key: &str, text: &str) -> Result<Option<Vec<(String, Value)>>> {
    let value = match DeValue::parse(text).map(toml::Spanned::into_inner) {
        Ok(DeValue::String(text)) => Value::Text(text.into()),
        Ok(DeValue::Array(items)) if let Some(texts) = scalars(&items) => Value::List(texts),
        // `{}` may be meant as text, such as a constant for a JSON column.
        Ok(DeValue::Table(table)) if !table.is_empty() => return Ok(Some(flatten(key, &table)?)),
        _ => return Ok(None),
    };
    Ok(Some(vec![(key.into(), value)]))
}

/// Each value of the inline table at `key`, with its whole key.
fn flatten(key: &str, table: &DeTable) -> Result<Vec<(String, Value)>> {
    let mut pairs = Vec::new();
    let mut set = |path: &[&str], value, column_len: Option<usize>| {
        let (last, column) = path.split_last().expect("a key");
        let is_column = column_len == Some(column.len());
        let keys = || Column::KEYS.into_iter().chain(Column::INPUT_KEYS);
        if is_column && !keys().any(|key| key == *last) {
            return Err(unknown_key(&format!("{}.", column.join(".")), last, keys()));
        }
        // Alone, a name that spells a type would declare a nested column.
        let value = match value {
            Value::Text(name) if is_column && *last == "from" => Value::List(vec![name]),
            Value::Text(name) if column_len.is_some() && *last == "column" => Value::List(vec![name]),
            value => value,
        };
        pairs.push((path.join("."), value));
        Ok(())
    };
    walk(table, &mut key.split('.').collect(), None, &|text| text.into(), &mut set)?;
    Ok(pairs)
}

/// The likely cause of a `line` that isn't TOML.
fn hint(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "; use straight quotes, not curly ones"
    } else if line.contains(['\u{a0}', '\u{3000}', '\u{200b}', '\u{feff}']) {
        "; the line has an invisible character, such as a no-break space"
    } else if line.contains('\\') {
        "; put a value with backslashes in single quotes"
    } else if line.contains('\0') {
        "; save the file as UTF-8"
    } else if !line.contains('=') && line.contains(',') {
        "; is this a data file? `dirtygate init` makes a job file from one"
    } else {
        ""
    }
}

/// The line itself is not shown, since it may hold a password.
fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> Error {
    let before = &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
    let number = before.matches('\n').count() + 1;
    let start = before.rfind('\n').map_or(0, |at| at + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let why = error.message().trim().replace('\n', "; ");
    Error::config(format!("{} line {number} is not valid TOML: {why}{}", path.display(), hint(line)))
}

pub(super) fn read(sources: &Sources, text: &str, base: &Path, tree: &mut Tree) -> Result {
    let table = DeTable::parse(text).map_err(|error| syntax_error(&sources.job, text, &error))?;
    let mut set = |path: &[&str], value, column_len| {
        match column_len {
            Some(len) => tree.column(&path[1..len].join(".")).set(&path[len..].join("."), value, base),
            None => tree.set(path, value, base),
        }
        Ok(())
    };
    walk(table.get_ref(), &mut Vec::new(), None, &|text| sources.expand(text), &mut set)
}

/// Takes the path of a value and the value. In a column's table, also how many parts of the path name that column.
type Set<'s> = dyn FnMut(&[&str], Value, Option<usize>) -> Result + 's;

/// Whether the `table` under `key` of a column is its reference.
fn is_reference(key: &str, table: &DeTable, expand: &dyn Fn(&str) -> Value) -> bool {
    key == REFERENCES
        && table.iter().any(|(key, value)| match value.get_ref() {
            DeValue::Table(_) => false,
            single => is_reference_key(key.get_ref(), &expand(&scalar(single).unwrap_or_default())),
        })
}

/// A table with one of a column's keys is a column, and its other keys are slips. Any other nests names.
fn is_column(table: &DeTable, path: &[&str], expand: &dyn Fn(&str) -> Value) -> bool {
    path.len() > 1
        && path[0] == "columns"
        && table.iter().any(|(key, value)| match value.get_ref() {
            DeValue::Table(inner) => {
                Column::KEYS.contains(&&**key.get_ref()) || is_reference(key.get_ref(), inner, expand)
            }
            single => is_column_key(key.get_ref(), &expand(&scalar(single).unwrap_or_default())),
        })
}

/// Calls `set` for each value in `table`. With `reference_of`, that is in the reference of a column with a path so long.
fn walk<'a>(
    table: &'a DeTable,
    path: &mut Vec<&'a str>,
    reference_of: Option<usize>,
    expand: &dyn Fn(&str) -> Value,
    set: &mut Set,
) -> Result {
    let column_len = reference_of.or_else(|| is_column(table, path, expand).then_some(path.len()));
    for (key, value) in table {
        path.push(key.get_ref());
        let wrong = || Error::config(format!("{} must be a value or a list of values", path.join(".")));
        match value.get_ref() {
            DeValue::Table(inner) => {
                let is_in_reference = reference_of.is_some() || is_reference(key.get_ref(), inner, expand);
                walk(inner, path, column_len.filter(|_| is_in_reference), expand, set)?;
            }
            DeValue::Array(items) => {
                let texts = scalars(items).ok_or_else(wrong)?;
                set(path, expand_list(&texts, expand), column_len)?;
            }
            single => {
                let text = scalar(single).ok_or_else(wrong)?;
                set(path, expand(&text), column_len)?;
            }
        }
        path.pop();
    }
    Ok(())
}
