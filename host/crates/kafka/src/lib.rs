//! The connector for Kafka, and the one poll-and-commit loop under both its reader and the consumer SDK.
//!
//! A held partition has four offsets, each at most the one before: handed out by `poll`, settled by
//! `advance`, made safe by `secure`, and committed. Only a safe offset is ever committed.

#![allow(missing_docs, reason = "no public API; what a name can't say is documented")]

mod assignment;
mod cluster;
mod fetched;
mod gaps;
mod group;
mod held;
mod member;
mod metadata;
mod monitor;
mod reader;
mod writer;
pub mod zhuge;

use std::collections::HashMap;
use std::time::Duration;

use dirtygate_connector::Connector;
use dirtygate_record::error::{Error, Result};

pub use rdkafka::consumer::CommitMode;

pub use self::fetched::{Fetched, Message};
pub use self::member::Member;

pub const CONNECTOR: Connector =
    Connector { readers: &[("kafka", reader::read)], writers: &[("kafka", writer::read)] };

/// Where a partition with no committed offset starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    Earliest,
    /// But a partition that is added later starts at its earliest, since all that it has is new.
    Latest,
    /// In milliseconds since 1970.
    Time(i64),
    /// By partition. The others start at their earliest.
    Offsets(HashMap<i32, i64>),
    /// Having no committed offset is an error.
    Nowhere,
}

#[derive(Clone)]
pub struct Subscription {
    pub brokers: String,
    pub group: String,
    pub topics: Vec<String>,
    /// These partitions, with no rebalancing.
    pub partitions: Option<Vec<i32>>,
    /// With none, `auto.offset.reset` decides, and then `unset_start`.
    pub start: Option<Start>,
    pub unset_start: Start,
    pub properties: Vec<(String, String)>,
    pub stops_at_end: bool,
    /// Reads every partition without joining the group, and commits nothing.
    pub only_looks: bool,
    /// How long the brokers may be out of reach.
    pub patience: Duration,
}

impl Subscription {
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Refuses a wrong value of a property that never reaches the client.
    pub fn check_properties(&self) -> Result {
        self.start()?;
        Ok(())
    }

    fn start(&self) -> Result<Start> {
        let reset = self.property("auto.offset.reset").map(|value| value.trim().to_lowercase());
        let unset = match reset.as_deref() {
            None => self.unset_start.clone(),
            Some("earliest" | "smallest" | "beginning") => Start::Earliest,
            Some("latest" | "largest" | "end") => Start::Latest,
            Some("none" | "error") => Start::Nowhere,
            Some(other) => {
                return Err(Error::config(format!(
                    "auto.offset.reset must be earliest, latest or none, not \"{other}\""
                )));
            }
        };
        Ok(self.start.clone().unwrap_or(unset))
    }

    fn joins_group(&self) -> bool {
        self.partitions.is_none() && !self.only_looks
    }

    /// How long the group waits for a member's next poll.
    fn max_poll_interval(&self) -> Duration {
        let millis = self.property("max.poll.interval.ms").and_then(|millis| millis.parse().ok());
        Duration::from_millis(millis.unwrap_or(300_000))
    }

    /// `max.poll.records`, which the client accepts and does nothing about.
    pub fn max_poll_records(&self) -> Option<usize> {
        self.property("max.poll.records")?.parse().ok().filter(|&count| count > 0)
    }
}
