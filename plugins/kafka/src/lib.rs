//! The `kafka` collector: a dead-letter topic. A message has the record's own key and value, and the rest of
//! the entry in headers.

mod message;
mod read;

use std::time::Duration;

use dirtygate_kafka_client::{Outgoing, Sender, configure};
use dirtygate_plugin_api::{Batch, Collector, Config, Entry, Error, Result, Setting, export};

/// Shorter than the host's own timeout, so that a silent broker is an outage and not a hang.
const PATIENCE: Duration = Duration::from_secs(10);

struct Kafka {
    sender: Sender,
    brokers: String,
    topic: String,
    properties: Vec<(String, String)>,
}

impl Collector for Kafka {
    const NAME: &str = "kafka";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
    const CAN_READ: bool = true;
    const SETTINGS: &[Setting] = &[
        Setting::text("brokers", "host:port, with commas between several.").required(),
        Setting::text("topic", "The dead-letter topic.").required(),
        Setting::map("properties", "The client's properties, by Java's names or librdkafka's."),
    ];

    fn open(config: &Config) -> Result<Self> {
        let (brokers, topic) = (config.text("brokers")?, config.text("topic")?);
        let properties: Vec<_> =
            config.map("properties").map(|(key, value)| (key.into(), value.into())).collect();
        let sender = Sender::new(brokers, topic, &properties, PATIENCE)
            .map_err(|why| Error::refused(format!("kafka.properties: {why}")))?;
        Ok(Self { sender, brokers: brokers.into(), topic: topic.into(), properties })
    }

    fn read(&mut self, job_name: &str, visit: &mut dyn FnMut(&Entry) -> bool) -> Result {
        let defaults = [
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.wait.max.ms", "10"),
        ];
        let config = configure(&self.brokers, &defaults, &self.properties).map_err(Error::refused)?;
        read::read(config, &self.topic, job_name, visit)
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
