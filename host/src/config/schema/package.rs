//! Finds a resource that a foreign key names: in a data package beside the schema, or else by its name.

use std::path::Path;

use dirtygate_record::section::{Section, Value};
use serde_json::value::RawValue;

use super::{Object, list, parse, text};
use crate::config::read_text;

/// The keys of a reader for the `fields` of the resource `name`. `has_format` says whether a field's values can be read
/// in this format of the resource's.
pub(super) fn find_resource(
    name: &str,
    fields: &[String],
    folder: &Path,
    has_format: impl Fn(usize, &str) -> bool,
) -> Result<Section, String> {
    let mut section = Section::named("references");
    let mut set = |key: &str, value: Value| section.set(key, value, folder);
    set("columns", fields.to_vec().into());
    let Some(resource) = in_package(name, folder) else {
        let path = [name.into(), format!("{name}.csv")].into_iter().find(|path| folder.join(path).is_file());
        set(
            "path",
            path.ok_or(format!("there is no file for the resource \"{name}\" beside the schema"))?.into(),
        );
        return Ok(section);
    };

    let path: String =
        resource.get("path").and_then(|raw| parse(raw)).ok_or("its resource is not one file")?;
    set("path", path.into());
    if let Some(encoding) = resource.get("encoding") {
        set("encoding", text(encoding).into());
    }
    let dialect = part(&resource, "dialect", folder);
    for (theirs, ours) in [("delimiter", "delimiter"), ("quoteChar", "quote"), ("commentChar", "comment")] {
        if let Some(raw) = dialect.get(theirs) {
            set(ours, text(raw).into());
        }
    }
    if dialect.get("header").is_some_and(|raw| raw.get() == "false") {
        return Err("its resource has no header".into());
    }
    let schema = part(&resource, "schema", folder);
    if let Some(raw) = schema.get("missingValues") {
        set("null-values", list(raw).into());
    }
    for field in schema.get("fields").and_then(|raw| parse::<Vec<Object>>(raw)).unwrap_or_default() {
        let property = |key: &str| field.get(key).map(|raw| text(raw));
        let Some(at) = fields.iter().position(|name| property("name").as_ref() == Some(name)) else {
            continue;
        };
        if let Some(mark) = property("decimalChar") {
            set("decimal-mark", mark.into());
        }
        if property("format")
            .is_some_and(|format| format.contains('%') && !has_format(at, format.trim_start_matches("fmt:")))
        {
            return Err("its resource has another date format".into());
        }
    }
    Ok(section)
}

fn object_in(path: &Path) -> Option<Object> {
    serde_json::from_str(&read_text(path).ok()?).ok()
}

fn in_package(name: &str, folder: &Path) -> Option<Object> {
    let resources: Vec<Object> = parse(object_in(&folder.join("datapackage.json"))?.get("resources")?)?;
    resources.into_iter().find(|resource| resource.get("name").is_some_and(|own| text(own) == name))
}

/// An object that the resource has in place, or in a file.
fn part(resource: &Object, key: &str, folder: &Path) -> Object {
    let read = |raw: &RawValue| parse(raw).or_else(|| object_in(&folder.join(text(raw))));
    resource.get(key).and_then(|raw| read(raw)).unwrap_or_default()
}
