//! Reads a TOML job file into the tree of settings.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Sources, Tree};
use crate::check::Column;
use crate::error::{Error, Result};
use crate::section::{Value, unknown_key};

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

/// What a `-D` sets if its `text` is a string, a list or an inline table as TOML spells them.
pub(super) fn spelt_value(key: &str, text: &str) -> Result<Option<Vec<(String, Value)>>> {
    let value = match DeValue::parse(text).map(toml::Spanned::into_inner) {
        Ok(DeValue::String(text)) => Some(Value::Text(text.into())),
        Ok(DeValue::Array(items)) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Option<_>>().map(Value::List)
        }
        // `{}` may be meant as text, such as a constant for a JSON column.
        Ok(DeValue::Table(table)) if !table.is_empty() => {
            let mut pairs = Vec::new();
            let mut set = |path: &[&str], value, is_column| {
                let (last, column) = path.split_last().expect("a key");
                if is_column && !Column::KEYS.contains(last) {
                    return Err(unknown_key(&format!("{}.", column.join(".")), last, Column::KEYS));
                }
                pairs.push((path.join("."), value));
                Ok(())
            };
            walk(&table, &mut key.split('.').collect(), &|text| text.into(), &mut set)?;
            return Ok(Some(pairs));
        }
        _ => None,
    };
    Ok(value.map(|value| vec![(key.into(), value)]))
}

pub(super) fn read(sources: &Sources, text: &str, base: &Path, tree: &mut Tree) -> Result {
    let table = DeTable::parse(text).map_err(|error| {
        // The line itself is not shown, since it may hold a password.
        let before = &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
        let (number, start) = (before.matches('\n').count() + 1, before.rfind('\n').map_or(0, |at| at + 1));
        let line = text[start..].lines().next().unwrap_or_default();
        let hint = match () {
            () if line.contains(['“', '”', '‘', '’']) => "; use straight quotes, not curly ones",
            () if line.contains(['\u{a0}', '\u{3000}', '\u{200b}', '\u{feff}']) => {
                "; the line has an invisible character, such as a no-break space"
            }
            () if line.contains('\\') => "; put a value with backslashes in single quotes",
            () if line.contains('\0') => "; save the file as UTF-8",
            () if !line.contains('=') && line.contains(',') => {
                "; is this a data file? `dirtygate init` makes a job file from one"
            }
            () => "",
        };
        Error::config(format!(
            "{} line {number} is not valid TOML: {}{hint}",
            sources.job.display(),
            error.message().trim().replace('\n', "; ")
        ))
    })?;
    let mut set = |path: &[&str], value, is_column| {
        match path {
            [_, name @ .., key] if is_column => tree.column(&name.join(".")).set(key, value, base),
            _ => tree.set(path, value, base),
        }
        Ok(())
    };
    walk(table.get_ref(), &mut Vec::new(), &|text| sources.expand(text), &mut set)
}

/// Calls `set` with the path of each value in `table`, the value, and whether its table is a column.
fn walk<'a>(
    table: &'a DeTable,
    path: &mut Vec<&'a str>,
    expand: &dyn Fn(&str) -> Value,
    set: &mut dyn FnMut(&[&str], Value, bool) -> Result,
) -> Result {
    // A table with one of a column's keys is a column, and its other keys are slips. Any other nests names.
    let is_column = path.len() > 1
        && path[0] == "columns"
        && table.keys().any(|key| Column::KEYS.contains(&&**key.get_ref()));
    for (key, value) in table {
        path.push(key.get_ref());
        let wrong = || Error::config(format!("{} must be a value or a list of values", path.join(".")));
        let value = match value.get_ref() {
            DeValue::Table(inner) => walk(inner, path, expand, set).map(|()| None)?,
            DeValue::Array(items) => {
                let items = items.iter().map(|item| scalar(item.get_ref()).map(|text| expand(&text)));
                let items = items.collect::<Option<Vec<_>>>().ok_or_else(wrong)?;
                let texts = items
                    .into_iter()
                    .map(|item| if let Value::Text(text) = item { Ok(text) } else { Err(item) });
                Some(texts.collect::<std::result::Result<_, _>>().map_or_else(|unset| unset, Value::List))
            }
            single => Some(expand(&scalar(single).ok_or_else(wrong)?)),
        };
        if let Some(value) = value {
            set(path, value, is_column)?;
        }
        path.pop();
    }
    Ok(())
}
