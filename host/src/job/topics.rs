//! Keeps a job from writing to a topic that it reads.

use crate::dirty::Selected;
use crate::error::{Error, Result};

/// Refuses a job that would read what it sends.
pub(super) fn check(
    reader: &crate::reader::Settings,
    writer: &crate::writer::Settings,
    collectors: &[Selected],
) -> Result {
    let Some(read) = reader.subscription() else { return Ok(()) };
    let of_collector = |one: &Selected| {
        let value =
            |name: &str| one.config.pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        Some((
            format!("dirty-data.{}.topic", one.plugin.description.section),
            value("brokers")?,
            value("topic")?,
        ))
    };
    let of_writer = writer.brokers().map(|brokers| ("writer.topic".into(), brokers.into(), writer.name()));
    let is_read = |brokers: &str, topic| {
        read.topics.contains(topic)
            && brokers.split(',').any(|one| read.brokers.split(',').any(|other| one.trim() == other))
    };
    match collectors
        .iter()
        .filter_map(of_collector)
        .chain(of_writer)
        .collect::<Vec<_>>()
        .iter()
        .find(|(_, brokers, topic)| is_read(brokers, topic))
    {
        Some((key, _, topic)) => {
            Err(Error::config(format!("{key} is the input, {topic}; give it a topic of its own")))
        }
        None => Ok(()),
    }
}
