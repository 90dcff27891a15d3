//! Questions to the brokers: which partitions there are, where they begin and end, and what is committed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::Subscription;
use super::roster::Roster;
use crate::error::{Context, Error, Result};
use crate::record::{Ledger, Watch};

pub(super) type Client = BaseConsumer<Roster>;
/// A topic and a partition of it.
pub(super) type Place = (Arc<str>, i32);

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn connect(subscription: &Subscription, watch: &Arc<Watch>) -> Result<Client> {
    // A full queue would otherwise hold up the next fetch for a second. A queued message takes some hundred
    // bytes beyond its own, so their number bounds the memory more than their size does.
    let defaults = [
        ("session.timeout.ms", "10000"),
        ("heartbeat.interval.ms", "1000"),
        ("fetch.queue.backoff.ms", "2"),
        ("queued.min.messages", "10000"),
        ("max.partition.fetch.bytes", "524288"),
        ("queued.max.messages.kbytes", "16384"),
        ("fetch.wait.max.ms", "100"),
    ];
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

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Place, Offset, &'a str)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset, metadata) in offsets {
        let mut element = list.add_partition(topic, *partition);
        let _ = element.set_offset(offset);
        if !metadata.is_empty() {
            element.set_metadata(metadata);
        }
    }
    list
}

/// The partitions that have an offset, each with its metadata.
pub(super) fn unlist(list: &TopicPartitionList) -> KafkaResult<HashMap<Place, (i64, Arc<str>)>> {
    let mut offsets = HashMap::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            offsets
                .insert((element.topic().into(), element.partition()), (offset, element.metadata().into()));
        }
    }
    Ok(offsets)
}

/// Asks again through an outage. Before the client has partitions, `may_poll` lets its complaints be heard.
pub(super) fn patiently<T>(
    client: &Client,
    may_poll: bool,
    mut ask: impl FnMut() -> KafkaResult<T>,
) -> Result<T> {
    let (roster, since) = (client.context(), Instant::now());
    loop {
        let error = match ask() {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let pause = Instant::now();
        while may_poll && pause.elapsed() < Duration::from_millis(100) {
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
            return Err(Error::failed(
                roster.complaints.explain(format!("topic {} on {brokers}: {error}", topics.join(", "))),
            ));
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

pub(super) fn committed(client: &Client, places: &[Place]) -> KafkaResult<HashMap<Place, (i64, Arc<str>)>> {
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
    Ok(found.into_iter().map(|(place, (offset, _))| (place, offset)).collect())
}

/// Clears the counts in the group's committed offsets. With `skips_gaps`, one that points at messages that
/// are gone moves to the first that is left.
pub(crate) fn reset(subscription: &Subscription, skips_gaps: bool, watch: &Arc<Watch>) -> Result {
    let client = connect(subscription, watch)?;
    let places = patiently(&client, true, || places(&client))?;
    let (committed, lows, highs) = patiently(&client, true, || {
        Ok((
            committed(&client, &places)?,
            offsets_at(&client, &places, Offset::Beginning)?,
            offsets_at(&client, &places, Offset::End)?,
        ))
    })?;
    let cleared = committed.iter().map(|(place, (offset, metadata))| {
        let first = lows
            .get(place)
            .zip(highs.get(place))
            .filter(|&(low, high)| skips_gaps && !(low..=high).contains(&offset));
        // How far into the message at the offset the group has come is its position, and not a count.
        let mut ledger = Ledger::default();
        ledger.parts = if first.is_some() { 0 } else { Ledger::parse(metadata).parts };
        (place, first.map_or(*offset, |(&low, _)| low), ledger.to_metadata())
    });
    let cleared: Vec<_> = cleared.collect();
    let offsets =
        list(cleared.iter().map(|(place, offset, metadata)| (*place, Offset::Offset(*offset), &**metadata)));
    let group = &subscription.group;
    match if committed.is_empty() { Ok(()) } else { client.commit(&offsets, CommitMode::Sync) } {
        Err(KafkaError::ConsumerCommit(
            Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress,
        )) => Err(Error::failed(format!("the group {group} has running members; stop them, then reset it"))),
        committed => committed.or_failed(format!("can't reset the group {group}")),
    }
}
