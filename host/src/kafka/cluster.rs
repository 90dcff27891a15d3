//! Questions to the brokers: which partitions there are, where they begin and end, and what is committed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::Subscription;
use super::roster::Roster;
use crate::error::{Context, Error, Result};
use crate::record::{Mark, Watch};

pub(super) type Client = BaseConsumer<Roster>;
/// A topic and a partition of it.
pub(super) type Place = (Arc<str>, i32);

const TIMEOUT: Duration = Duration::from_secs(3);
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn connect(subscription: &Subscription, watch: &Arc<Watch>) -> Result<Client> {
    // A full queue would otherwise hold up the next fetch for a second. A queued message takes some hundred
    // bytes beyond its own, so their number bounds the memory more than their size does.
    let mut defaults = vec![
        ("fetch.queue.backoff.ms", "2"),
        ("queued.min.messages", "10000"),
        ("max.partition.fetch.bytes", "524288"),
        ("queued.max.messages.kbytes", "16384"),
        ("fetch.wait.max.ms", "100"),
        // Only the client's own refresh tells the group of a new partition. The cache's age would follow it.
        ("topic.metadata.refresh.interval.ms", "3000"),
        ("metadata.max.age.ms", "900000"),
    ];
    // Under the newer protocol these are the broker's to set.
    let session_timeout = SESSION_TIMEOUT.min(subscription.max_poll_interval()).as_millis().to_string();
    if !subscription.property("group.protocol").is_some_and(|name| name.eq_ignore_ascii_case("consumer")) {
        defaults.push(("session.timeout.ms", &session_timeout));
        defaults.push(("heartbeat.interval.ms", "1000"));
    }
    let is_ours = |key: &str| {
        ["auto.offset.reset", "enable.auto.commit", "enable.auto.offset.store", "group.id"].contains(&key)
    };
    let properties: Vec<_> =
        subscription.properties.iter().filter(|(key, _)| !is_ours(key)).cloned().collect();
    let mut config = dirtygate_kafka_client::configure(&subscription.brokers, &defaults, &properties)
        .or_config("Kafka properties")?;
    config
        .set("group.id", &subscription.group)
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false");
    config
        .set("auto.offset.reset", "error")
        .set("enable.partition.eof", subscription.stops_at_end.to_string());
    config.create_with_context(Roster::new(subscription, watch)).or_config("Kafka properties")
}

/// Dropping a client blocks for as long as its broker is down.
pub(super) fn disconnect(client: Client) {
    std::thread::spawn(move || drop(client));
}

pub(super) fn names(places: &[Place]) -> String {
    let mut places = places.to_vec();
    places.sort();
    let names: Vec<String> = places.iter().map(|(topic, partition)| format!("{topic}/{partition}")).collect();
    names.join(", ")
}

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Place, Offset, impl AsRef<str>)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset, metadata) in offsets {
        let mut element = list.add_partition(topic, *partition);
        let _ = element.set_offset(offset);
        if !metadata.as_ref().is_empty() {
            element.set_metadata(metadata);
        }
    }
    list
}

/// The partitions that have an offset, each with its metadata.
pub(super) fn unlist(list: &TopicPartitionList) -> KafkaResult<HashMap<Place, Mark>> {
    let mut offsets = HashMap::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            let mark = Mark { offset, metadata: element.metadata().into() };
            offsets.insert((element.topic().into(), element.partition()), mark);
        }
    }
    Ok(offsets)
}

/// Asks again through an outage. The answer needs the leaders of `places`.
pub(super) fn patiently<T>(
    client: &Client,
    places: &[Place],
    mut ask: impl FnMut() -> KafkaResult<T>,
) -> Result<T> {
    let (roster, since) = (client.context(), Instant::now());
    loop {
        let error = match ask() {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let pause = Instant::now();
        // Polling lets the client's complaints be heard. Later it would take messages too.
        while !roster.has_joined.load(Relaxed) && pause.elapsed() < Duration::from_millis(100) {
            client.poll(Duration::from_millis(20));
        }
        let is_final = matches!(
            error.rdkafka_error_code(),
            Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::InvalidTopic)
        );
        // A topic that was just made takes a moment to be known.
        let is_unknown =
            error.rdkafka_error_code() == Some(Code::UnknownTopicOrPartition) && since.elapsed() > TIMEOUT;
        if is_final
            || is_unknown
            || roster.complaints.is_shut_out()
            || since.elapsed() >= roster.subscription.patience
            || roster.watch.halt.load(Relaxed)
        {
            let Subscription { topics, brokers, .. } = &roster.subscription;
            let why = explain_leaderless(client, places)
                .unwrap_or_else(|| format!("topic {} on {brokers}: {error}", topics.join(", ")));
            return Err(Error::failed(roster.complaints.explain(why)));
        }
        std::thread::sleep(Duration::from_millis(100).saturating_sub(pause.elapsed()));
    }
}

pub(super) fn places(client: &Client) -> KafkaResult<Vec<Place>> {
    let mut places = Vec::new();
    for name in &client.context().subscription.topics {
        for topic in client.fetch_metadata(Some(name), TIMEOUT)?.topics() {
            topic.error().map_or(Ok(()), |error| Err(KafkaError::MetadataFetch(error.into())))?;
            places.extend(topic.partitions().iter().map(|partition| (name.as_str().into(), partition.id())));
        }
    }
    Ok(places)
}

/// Names those of `places` that have no leader, if the brokers answer and there are any.
pub(super) fn explain_leaderless(client: &Client, places: &[Place]) -> Option<String> {
    let mut leaderless = Vec::new();
    for name in &client.context().subscription.topics {
        if places.iter().all(|(topic, _)| **topic != **name) {
            continue;
        }
        for topic in client.fetch_metadata(Some(name), TIMEOUT).ok()?.topics() {
            let partitions = topic.partitions().iter().filter(|partition| partition.leader() < 0);
            leaderless.extend(partitions.map(|partition| (name.as_str().into(), partition.id())));
        }
    }
    leaderless.retain(|place| places.contains(place));
    (!leaderless.is_empty())
        .then(|| format!("the brokers answer, but there is no leader for {}", names(&leaderless)))
}

pub(super) fn committed(client: &Client, places: &[Place]) -> KafkaResult<HashMap<Place, Mark>> {
    if places.is_empty() {
        return Ok(HashMap::new());
    }
    unlist(&client.committed_offsets(list(places.iter().map(|place| (place, Offset::Invalid, ""))), TIMEOUT)?)
}

/// The offsets at the `Beginning`, at the `End`, or at a time, which is spelt as an offset.
pub(super) fn offsets_at(client: &Client, places: &[Place], at: Offset) -> KafkaResult<HashMap<Place, i64>> {
    if places.is_empty() {
        return Ok(HashMap::new());
    }
    let found =
        unlist(&client.offsets_for_times(list(places.iter().map(|place| (place, at, ""))), TIMEOUT)?)?;
    Ok(found.into_iter().map(|(place, mark)| (place, mark.offset)).collect())
}
