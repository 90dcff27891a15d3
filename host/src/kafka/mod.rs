//! The one poll-and-commit loop, under both the consumer SDK and a job's Kafka reader.
//!
//! A held partition has four offsets, each at most the one before: handed out by `poll`, settled by
//! `advance`, made safe by `secure`, and committed. Only a safe offset is ever committed.

mod cluster;
mod member;
mod roster;
pub(crate) mod zhuge;

use std::collections::HashMap;
use std::time::Duration;

pub(crate) use self::cluster::reset;
pub(crate) use self::member::{Fetched, Member};

/// Where a partition with no committed offset starts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Start {
    Earliest,
    Latest,
    /// In milliseconds since 1970.
    Time(i64),
    /// By partition. The others start at their earliest.
    Offsets(HashMap<i32, i64>),
    /// Having no committed offset is an error.
    Nowhere,
}

#[derive(Clone)]
pub(crate) struct Subscription {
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

    fn start(&self) -> Start {
        self.start.clone().unwrap_or_else(|| match self.property("auto.offset.reset") {
            None => self.unset_start.clone(),
            Some("earliest" | "smallest" | "beginning") => Start::Earliest,
            Some("latest" | "largest" | "end") => Start::Latest,
            Some(_) => Start::Nowhere,
        })
    }

    /// `max.poll.records`, which the client accepts and does nothing about.
    pub fn max_poll_records(&self) -> Option<usize> {
        self.property("max.poll.records")?.parse().ok().filter(|&count| count > 0)
    }
}
