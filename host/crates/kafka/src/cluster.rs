//! Questions to the brokers: which partitions there are, where they begin and end, and what is committed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use dirtygate_connector::Watch;
use dirtygate_kafka_client::{Complaints, forward_complaints};
use dirtygate_record::Mark;
use dirtygate_record::error::{Context, Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::Subscription;

/// A topic and a partition of it.
pub(super) type TopicPartition = (Arc<str>, i32);

const TIMEOUT: Duration = Duration::from_secs(3);
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

/// What every client keeps in its context. It is the whole context of one that joins no group.
pub(super) struct Connection {
    pub subscription: Subscription,
    pub watch: Arc<Watch>,
    pub complaints: Complaints,
    /// From now on a poll may give messages.
    pub has_joined: AtomicBool,
}

impl Connection {
    pub fn new(subscription: &Subscription, watch: &Arc<Watch>) -> Self {
        Self {
            subscription: subscription.clone(),
            watch: Arc::clone(watch),
            complaints: Complaints::default(),
            has_joined: AtomicBool::new(false),
        }
    }
}

forward_complaints!(Connection);

impl ConsumerContext for Connection {}

/// The context of a client that can be asked these questions.
pub(super) trait Connected: ConsumerContext + 'static {
    fn connection(&self) -> &Connection;
}

impl Connected for Connection {
    fn connection(&self) -> &Connection {
        self
    }
}

pub(super) fn connect<C: Connected>(context: C) -> Result<BaseConsumer<C>> {
    let subscription = &context.connection().subscription;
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
    config.create_with_context(context).or_config("Kafka properties")
}

/// Dropping a client blocks for as long as its broker is down.
pub(super) fn disconnect(client: BaseConsumer<impl Connected>) {
    std::thread::spawn(move || drop(client));
}

pub(super) fn names(partitions: &[TopicPartition]) -> String {
    let mut partitions = partitions.to_vec();
    partitions.sort();
    let names: Vec<String> = partitions.iter().map(|(topic, id)| format!("{topic}/{id}")).collect();
    names.join(", ")
}

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a TopicPartition, Offset, impl AsRef<str>)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, id), offset, metadata) in offsets {
        let mut element = list.add_partition(topic, *id);
        let _ = element.set_offset(offset);
        if !metadata.as_ref().is_empty() {
            element.set_metadata(metadata);
        }
    }
    list
}

/// The partitions that have an offset, each with its metadata.
pub(super) fn marks(list: &TopicPartitionList) -> KafkaResult<HashMap<TopicPartition, Mark>> {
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

/// Asks again through an outage. The answer needs the leaders of `partitions`.
pub(super) fn with_retries<T>(
    client: &BaseConsumer<impl Connected>,
    partitions: &[TopicPartition],
    mut ask: impl FnMut() -> KafkaResult<T>,
) -> Result<T> {
    let connection = client.context().connection();
    let since = Instant::now();
    loop {
        let error = match ask() {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let pause = Instant::now();
        // Polling lets the client's complaints be heard. Later it would take messages too.
        while !connection.has_joined.load(Relaxed) && pause.elapsed() < Duration::from_millis(100) {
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
            || connection.complaints.is_shut_out()
            || since.elapsed() >= connection.subscription.patience
            || connection.watch.halt.load(Relaxed)
        {
            let Subscription { topics, brokers, .. } = &connection.subscription;
            let why = explain_leaderless(client, partitions)
                .unwrap_or_else(|| format!("topic {} on {brokers}: {error}", topics.join(", ")));
            return Err(Error::failed(connection.complaints.explain(why)));
        }
        std::thread::sleep(Duration::from_millis(100).saturating_sub(pause.elapsed()));
    }
}

pub(super) fn partitions(client: &BaseConsumer<impl Connected>) -> KafkaResult<Vec<TopicPartition>> {
    let mut partitions = Vec::new();
    for name in &client.context().connection().subscription.topics {
        for topic in client.fetch_metadata(Some(name), TIMEOUT)?.topics() {
            if let Some(error) = topic.error() {
                return Err(KafkaError::MetadataFetch(error.into()));
            }
            partitions
                .extend(topic.partitions().iter().map(|partition| (name.as_str().into(), partition.id())));
        }
    }
    Ok(partitions)
}

/// Names those of `partitions` that have no leader, if the brokers answer and there are any.
pub(super) fn explain_leaderless(
    client: &BaseConsumer<impl Connected>,
    partitions: &[TopicPartition],
) -> Option<String> {
    let mut leaderless = Vec::new();
    for name in &client.context().connection().subscription.topics {
        if partitions.iter().all(|(topic, _)| **topic != **name) {
            continue;
        }
        for topic in client.fetch_metadata(Some(name), TIMEOUT).ok()?.topics() {
            let without_leader = topic.partitions().iter().filter(|partition| partition.leader() < 0);
            leaderless.extend(without_leader.map(|partition| (name.as_str().into(), partition.id())));
        }
    }
    leaderless.retain(|partition| partitions.contains(partition));
    if leaderless.is_empty() {
        return None;
    }
    Some(format!("the brokers answer, but there is no leader for {}", names(&leaderless)))
}

pub(super) fn committed(
    client: &BaseConsumer<impl Connected>,
    partitions: &[TopicPartition],
) -> KafkaResult<HashMap<TopicPartition, Mark>> {
    if partitions.is_empty() {
        return Ok(HashMap::new());
    }
    let asked = list(partitions.iter().map(|partition| (partition, Offset::Invalid, "")));
    marks(&client.committed_offsets(asked, TIMEOUT)?)
}

/// The offsets at the `Beginning`, at the `End`, or at a time, which is encoded as an offset.
pub(super) fn offsets_at(
    client: &BaseConsumer<impl Connected>,
    partitions: &[TopicPartition],
    at: Offset,
) -> KafkaResult<HashMap<TopicPartition, i64>> {
    if partitions.is_empty() {
        return Ok(HashMap::new());
    }
    let asked = list(partitions.iter().map(|partition| (partition, at, "")));
    let found = marks(&client.offsets_for_times(asked, TIMEOUT)?)?;
    Ok(found.into_iter().map(|(partition, mark)| (partition, mark.offset)).collect())
}
