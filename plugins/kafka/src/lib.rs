//! The `kafka` collector: a dead-letter topic. A message has the record's own key and value, and the rest of
//! the entry in headers.

mod message;

use std::time::Duration;

use dirtygate_kafka_client::{Outgoing, Sender};
use dirtygate_plugin_api::{Batch, Collector, Config, Error, Result, Setting, export};

/// Shorter than the host's own timeout, so that a silent broker is an outage and not a hang.
const PATIENCE: Duration = Duration::from_secs(10);

struct Kafka {
    sender: Sender,
}

fn properties(config: &Config) -> Vec<(String, String)> {
    config.map("properties").map(|(key, value)| (key.into(), value.into())).collect()
}

impl Collector for Kafka {
    const NAME: &str = "kafka";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
    const SETTINGS: &[Setting] = &[
        Setting::text("brokers", "host:port, with commas between several.").required(),
        Setting::text("topic", "The dead-letter topic.").required(),
        Setting::map("properties", "The client's properties, by Java's names or librdkafka's."),
    ];

    fn open(config: &Config) -> Result<Self> {
        let sender =
            Sender::new(config.text("brokers")?, config.text("topic")?, &properties(config), PATIENCE);
        Ok(Self { sender: sender.map_err(|why| Error::refused(format!("kafka.properties: {why}")))? })
    }

    fn write(&mut self, batch: &Batch) -> Result {
        let letters: Vec<_> = batch.entries().map(message::Letter::of).collect();
        let message = |index: usize| {
            let letter = &letters[index];
            Outgoing {
                key: letter.key.as_deref(),
                value: letter.entry.bytes(),
                headers: Some(letter.headers()),
            }
        };
        let refused = self.sender.send(letters.len(), message, || false).map_err(Error::retry)?;
        refused.iter().for_each(|(index, why)| batch.refuse(*index, why));
        Ok(())
    }
}

export!(Kafka);
