//! Reads a TOML job file into the tree of settings.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Sources, Tree};
use crate::check::Column;
use crate::error::{Error, Result};
use crate::section::Value;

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

/// A string or a list as TOML spells it, for `-D`.
pub(super) fn quoted_value(text: &str) -> Option<Value> {
    match DeValue::parse(text).ok()?.into_inner() {
        DeValue::String(text) => Some(Value::Text(text.into())),
        DeValue::Array(items) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Option<_>>().map(Value::List)
        }
        _ => None,
    }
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
    walk(sources, table.get_ref(), &mut Vec::new(), base, tree)
}

fn walk<'a>(
    sources: &Sources,
    table: &'a DeTable,
    path: &mut Vec<&'a str>,
    base: &Path,
    tree: &mut Tree,
) -> Result {
    // A table with one of a column's keys is a column, and its other keys are slips. Any other nests names.
    let is_column = path.len() > 1
        && path[0] == "columns"
        && table.keys().any(|key| Column::KEYS.contains(&&**key.get_ref()));
    for (key, value) in table {
        path.push(key.get_ref());
        let wrong = || Error::config(format!("{} must be a value or a list of values", path.join(".")));
        let value = match value.get_ref() {
            DeValue::Table(inner) => walk(sources, inner, path, base, tree).map(|()| None)?,
            DeValue::Array(items) => {
                let items = items.iter().map(|item| scalar(item.get_ref()).map(|text| sources.expand(&text)));
                let items = items.collect::<Option<Vec<_>>>().ok_or_else(wrong)?;
                let texts = items
                    .into_iter()
                    .map(|item| if let Value::Text(text) = item { Ok(text) } else { Err(item) });
                Some(texts.collect::<std::result::Result<_, _>>().map_or_else(|unset| unset, Value::List))
            }
            single => Some(sources.expand(&scalar(single).ok_or_else(wrong)?)),
        };
        match value {
            Some(value) if is_column => {
                tree.column(&path[1..path.len() - 1].join(".")).set(key.get_ref(), value, base)
            }
            Some(value) => tree.set(path, value, base),
            None => {}
        }
        path.pop();
    }
    Ok(())
}
