//! `kafkareader` and `kafkawriter`.

use dirtygate_record::error::Result;

use super::object::Object;
use super::{Out, columns};

fn client(parameter: &mut Object, settings: &str, end: &str, out: &mut Out) -> Result {
    out.set(&format!("{end}.type"), Some("kafka"));
    let mut properties = parameter.object(settings)?;
    out.set(&format!("{end}.brokers"), Some(properties.required("bootstrap.servers")?));
    // Clients from before Kafka 0.9 went through ZooKeeper.
    for (key, value) in properties.pairs().filter(|(key, _)| !key.starts_with("zookeeper.")) {
        out.set(&format!("{end}.properties.{key}"), Some(value));
    }
    Ok(())
}

/// The value of `reader.start`, if the mode needs one.
fn start(parameter: &mut Object) -> Result<Option<String>> {
    let millis = parameter.number("timestamp")?;
    let offsets = parameter.text("offset");
    let mode = parameter.text("mode").map(|mode| mode.to_lowercase());
    match mode.as_deref() {
        None | Some("group-offsets") => Ok(None),
        Some("earliest-offset") => Ok(Some("earliest".into())),
        Some("latest-offset") => Ok(Some("latest".into())),
        Some("timestamp") => match millis.map(jiff::Timestamp::from_millisecond) {
            Some(Ok(time)) => Ok(Some(time.to_string())),
            _ => Err(parameter.invalid("timestamp", "must be milliseconds since 1970")),
        },
        Some("specific-offsets") => match offsets {
            Some(offsets) => Ok(Some(our_offsets(&offsets))),
            None => Err(parameter.invalid("offset", "is not set")),
        },
        Some(other) => Err(parameter.invalid("mode", format!("\"{other}\" is not supported"))),
    }
}

/// `partition:0,offset:42;partition:1,offset:7` as `0:42,1:7`.
fn our_offsets(theirs: &str) -> String {
    theirs
        .replace(' ', "")
        .trim_end_matches(';')
        .replace("partition:", "")
        .replace(",offset:", ":")
        .replace(';', ",")
}

pub(super) fn read_reader(parameter: &mut Object, out: &mut Out) -> Result {
    client(parameter, "consumerSettings", "reader", out)?;
    let topic = parameter.list("topic");
    out.set("reader.topic", parameter.list("topics").or(topic));
    out.set("reader.group", parameter.text("groupId"));
    let columns = columns::read(parameter)?;
    if let Some(column) = columns.iter().find(|column| column.constant.is_some()) {
        return Err(parameter.invalid(
            "column",
            format!("has a value for \"{}\", which is not supported for Kafka", column.name),
        ));
    }
    for column in &columns {
        column.declare(out);
    }
    if !columns.is_empty() {
        out.set("drop-undeclared", Some("true"));
    }
    let unnamed = if columns.iter().all(|column| column.name == "message") { "text" } else { "json" };
    let codec = parameter.text("codec").map_or(unnamed.into(), |codec| codec.to_lowercase());
    out.set("reader.format", Some(if codec == "plain" { "text" } else { &codec }));
    out.set("reader.start", start(parameter)?);
    for (key, plain) in [("deserialization", "default"), ("encoding", "utf-8")] {
        if let Some(other) = parameter.text(key).filter(|given| !given.eq_ignore_ascii_case(plain)) {
            return Err(parameter.invalid(key, format!("\"{other}\" is not supported")));
        }
    }
    Ok(())
}

pub(super) fn read_writer(parameter: &mut Object, out: &mut Out) -> Result {
    client(parameter, "producerSettings", "writer", out)?;
    out.set("writer.topic", parameter.text("topic"));
    let columns = columns::names(&columns::read(parameter)?);
    out.set("writer.columns", parameter.list("tableFields").or(columns));
    Ok(())
}
