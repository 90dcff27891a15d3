//! The `kafka` collector: a dead-letter topic. A message has the record's own key and value, and the rest of
//! the entry in headers.

mod message;
mod read;

use std::time::Duration;

use dirtygate_kafka_client::{ConnectError, Sender, configure};
use dirtygate_plugin_api::{Batch, Collector, Config, Entry, Error, Result, Setting, export};

use crate::message::Letter;

/// Shorter than the host's own timeout, so that a silent broker is an outage and not a hang.
const PATIENCE: Duration = Duration::from_secs(10);
/// How much is kept of each part of an entry that is too large: at most, and at least.
const MAX_ROOM: usize = 64 << 10;
const MIN_ROOM: usize = 32;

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
        let mut sender = Sender::new(brokers, topic, &properties, PATIENCE)
            .map_err(|why| Error::refused(format!("kafka.properties: {why}")))?;
        sender.connect(|| false).map_err(|error| match error {
            ConnectError::NoSuchTopic(why) => Error::refused(format!("kafka.topic: {why}")),
            outage => Error::retry(outage),
        })?;
        Ok(Self { sender, brokers: brokers.into(), topic: topic.into(), properties })
    }

    fn read(&mut self, job_name: &str, visit: &mut dyn FnMut(&Entry) -> bool) -> Result {
        let defaults = [
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.wait.max.ms", "10"),
            // Another program's open transaction would hide every letter after it.
            ("isolation.level", "read_uncommitted"),
        ];
        let config = configure(&self.brokers, &defaults, &self.properties).map_err(Error::refused)?;
        read::read(config, &self.topic, job_name, visit)
    }

    fn write(&mut self, batch: &Batch) -> Result {
        let entries: Vec<Entry> = batch.entries().collect();
        let letters: Vec<_> = entries.iter().map(Letter::whole).collect();
        let messages: Vec<_> = letters.iter().map(Letter::outgoing).collect();
        for refusal in self.sender.send(&messages, || false).map_err(Error::retry)? {
            if refusal.is_too_large && self.send_cut(&entries[refusal.index])? {
                batch.partial(refusal.index);
            } else {
                batch.refuse(refusal.index, &refusal.why);
            }
        }
        Ok(())
    }
}

impl Kafka {
    /// Sends less and less of the entry, and says whether the topic took any of it.
    fn send_cut(&mut self, entry: &Entry) -> Result<bool> {
        let mut room = MAX_ROOM.min(self.sender.max_message_bytes() / 4);
        while room >= MIN_ROOM {
            let letter = Letter::cut(entry, room);
            if self.sender.send(&[letter.outgoing()], || false).map_err(Error::retry)?.is_empty() {
                return Ok(true);
            }
            room /= 4;
        }
        Ok(false)
    }
}

export!(Kafka);
