//! `kafkareader` and `kafkawriter`.

use super::object::Object;
use super::{Out, columns};
use crate::error::Result;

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
    columns.iter().for_each(|column| column.declare(out));
    out.set("drop-undeclared", (!columns.is_empty()).then_some("true"));
    let unnamed = if columns.iter().all(|column| column.name == "message") { "text" } else { "json" };
    let codec = parameter.text("codec").map_or(unnamed.into(), |codec| codec.to_lowercase());
    out.set("reader.format", Some(if codec == "plain" { "text" } else { &codec }));
    let (time, offsets) = (parameter.number("timestamp")?, parameter.text("offset"));
    let start = match parameter.text("mode").map(|mode| mode.to_lowercase()).as_deref() {
        None | Some("group-offsets") => None,
        Some("earliest-offset") => Some("earliest".into()),
        Some("latest-offset") => Some("latest".into()),
        Some("timestamp") => {
            let time = time.and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
            Some(
                time.ok_or_else(|| parameter.invalid("timestamp", "must be milliseconds since 1970"))?
                    .to_string(),
            )
        }
        Some("specific-offsets") => {
            let offsets = offsets.ok_or_else(|| parameter.invalid("offset", "is not set"))?.replace(' ', "");
            Some(
                offsets
                    .trim_end_matches(';')
                    .replace("partition:", "")
                    .replace(",offset:", ":")
                    .replace(';', ","),
            )
        }
        Some(other) => return Err(parameter.invalid("mode", format!("\"{other}\" is not supported"))),
    };
    out.set("reader.start", start);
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
