//! Reads a ChunJun or FlinkX job file into the tree of settings. `docs/chunjun.md` says what carries over.

mod columns;
mod jdbc;
mod kafka;
mod object;
mod setting;
mod stream;

use std::path::Path;

use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::section::Value;

use self::object::Object;
use super::{Needs, Sources, Tree};
use crate::registry::jdbc_types;

/// Where the translated settings go.
struct Out<'a> {
    tree: &'a mut Tree,
    base: &'a Path,
}

impl Out<'_> {
    fn set(&mut self, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.tree.root.set(key, value.into(), self.base);
        }
    }
}

/// The job file's text with each `${NAME}` replaced. One may stand for a number, so this precedes parsing.
fn expand(sources: &Sources, text: &str) -> Result<String> {
    let escape = |value: &str| {
        let quoted = serde_json::Value::from(value).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    match sources.expand_with(text, escape) {
        Value::Text(text) => Ok(text),
        Value::Unset { text, .. } if sources.needs != Needs::Everything => Ok(text),
        Value::Unset { variable: name, .. } => Err(Error::config(format!(
            "{} uses ${{{name}}}, which is not set by -p or in the environment",
            sources.job.display()
        ))),
        Value::List(_) => unreachable!("text stays text"),
    }
}

/// The `mysql` of `mysqlreader` or `mysqlsource`.
fn connector_kind(name: &str, end: &str) -> Option<String> {
    let name = name.to_lowercase();
    let synonym = if end == "reader" { "source" } else { "sink" };
    let kind = name.strip_suffix(end).or_else(|| name.strip_suffix(synonym))?;
    Some(kind.into())
}

/// `end` is `reader` or `writer`.
fn read_connector(mut connector: Object, end: &str, channels: u64, out: &mut Out) -> Result {
    let name = connector.required("name")?;
    let mut parameter = connector.object("parameter")?;
    let kind = connector_kind(&name, end);
    let server = jdbc_types().find(|(jdbc, _)| Some(jdbc.name) == kind.as_deref());
    match (kind.as_deref(), end) {
        _ if let Some((server, own_type)) = server => {
            out.set(&format!("{end}.type"), Some(own_type));
            jdbc::read(&mut parameter, end, server, out)?;
        }
        (Some("kafka"), "reader") => kafka::read_reader(&mut parameter, out)?,
        (Some("kafka"), _) => kafka::read_writer(&mut parameter, out)?,
        (Some("stream"), "reader") => stream::read_reader(&mut parameter, channels, out)?,
        (Some("stream"), _) => stream::read_writer(&mut parameter, out)?,
        _ => {
            let servers: Vec<&str> = jdbc_types().map(|(jdbc, _)| jdbc.name).collect();
            return Err(Error::config(format!(
                "the connector \"{name}\" is not supported as a {end}; {}, kafka and stream are",
                servers.join(", ")
            )));
        }
    }
    parameter.finish(&["parallelism", "metricPluginName", "metricPluginRoot"])?;
    connector.finish(&["table", "type"])
}

pub(super) fn read(sources: &Sources, text: &str, base: &Path, tree: &mut Tree) -> Result {
    let json = serde_json::from_str(&expand(sources, text)?)
        .or_config(format!("{} is not valid JSON", sources.job.display()))?;
    let mut top = Object::new("", json)?;
    let out = &mut Out { tree, base };
    let mut job = top.required_object("job")?;
    let mut setting = job.object("setting")?;
    let channels = setting::read(&mut setting, out)?;
    for holder in [&mut top, &mut job, &mut setting] {
        setting::read_dirty(holder.object("dirty")?, out)?;
    }
    let mut content = job.only_object("content")?;
    for end in ["reader", "writer"] {
        read_connector(content.required_object(end)?, end, channels, out)?;
    }
    content.object("transformer")?.finish(&[])?;
    content.finish(&[])?;
    setting.finish(&["log", "metricPluginConf", "restart", "restore"])?;
    job.finish(&[])?;
    if sources.needs != Needs::Everything {
        // Those that `expand` has left fail where they are used, as in a TOML file.
        out.tree.root.mark_unset(|text| sources.expand(text));
    }
    top.finish(&[])
}
