//! The Kafka writer. A row is one message, with the key of the message that it was read from, if any.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dirtygate_kafka_client::{Outgoing, Sender};

use super::{Refusal, Rows, Writer};
use crate::error::{Context, Result};
use crate::record::Watch;
use crate::section::Section;

#[derive(Clone)]
pub(crate) struct TopicSettings {
    pub brokers: String,
    pub topic: String,
    properties: Vec<(String, String)>,
    patience: Duration,
}

impl TopicSettings {
    pub fn read(section: &mut Section, patience: Duration) -> Result<Self> {
        Ok(Self {
            brokers: section.words("brokers")?.ok_or_else(|| section.missing("brokers"))?.join(","),
            topic: section.text("topic")?.ok_or_else(|| section.missing("topic"))?,
            properties: section.section("properties").pairs()?,
            patience: section.duration("retry-for")?.unwrap_or(patience),
        })
    }

    pub fn open(&self, watch: &Arc<Watch>) -> Result<impl Writer + use<>> {
        let sender = Sender::new(&self.brokers, &self.topic, &self.properties, self.patience)
            .or_config("writer.properties")?;
        Ok(TopicWriter { sender, watch: Arc::clone(watch) })
    }
}

struct TopicWriter {
    sender: Sender,
    watch: Arc<Watch>,
}

impl Writer for TopicWriter {
    fn may_refuse(&self) -> bool {
        true
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        let message = |row: usize| {
            let line = rows.slice(row..row + 1);
            Outgoing {
                key: rows.keys.get(row).copied().flatten(),
                value: &line[..line.len() - 1],
                headers: None,
            }
        };
        let refused = self
            .sender
            .send(rows.ends.len(), message, || self.watch.is_interrupted.load(Relaxed))
            .or_failed("can't write")?;
        Ok(refused
            .into_iter()
            .map(|(row, message)| Refusal { row, slot: None, without_values: message.clone(), message })
            .collect())
    }
}
