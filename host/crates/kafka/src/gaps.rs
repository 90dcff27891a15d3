//! Offsets that point outside their partition: naming them, and `dirtygate reset`, which can move them.

use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_connector::{Gaps, Watch};
use dirtygate_record::error::{Context, Error, Result};
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::Subscription;
use super::cluster::{self, Connected, Connection, TopicPartition};
use crate::metadata::OffsetMetadata;

/// An offset that its partition doesn't have.
struct Gap {
    partition: TopicPartition,
    offset: i64,
    low: i64,
    high: i64,
}

fn find(client: &BaseConsumer<impl Connected>, offsets: &HashMap<TopicPartition, i64>) -> Result<Vec<Gap>> {
    let partitions: Vec<TopicPartition> = offsets.keys().cloned().collect();
    let lows = offsets_at(client, &partitions, Offset::Beginning)?;
    let mut highs = offsets_at(client, &partitions, Offset::End)?;
    if highs.iter().any(|(partition, high)| offsets[partition] > *high) {
        highs = uncommitted_ends(client.context().connection(), &partitions)?;
    }
    let gaps = offsets.iter().filter_map(|(partition, &offset)| {
        let gap = Gap {
            partition: partition.clone(),
            offset,
            low: *lows.get(partition)?,
            high: *highs.get(partition)?,
        };
        (offset < gap.low || offset > gap.high).then_some(gap)
    });
    Ok(gaps.collect())
}

fn offsets_at(
    client: &BaseConsumer<impl Connected>,
    partitions: &[TopicPartition],
    at: Offset,
) -> Result<HashMap<TopicPartition, i64>> {
    cluster::with_retries(client, partitions, || cluster::offsets_at(client, partitions, at))
}

/// To a client that reads only what is committed, a partition ends at its first open transaction. This asks
/// through one that reads everything.
fn uncommitted_ends(
    connection: &Connection,
    partitions: &[TopicPartition],
) -> Result<HashMap<TopicPartition, i64>> {
    let mut subscription = connection.subscription.clone();
    subscription.properties.push(("isolation.level".into(), "read_uncommitted".into()));
    let client = cluster::connect(Connection::new(&subscription, &connection.watch))?;
    let ends = offsets_at(&client, partitions, Offset::End);
    cluster::disconnect(client);
    ends
}

/// Fails if any of the `offsets` is outside its partition.
pub(super) fn check(client: &BaseConsumer<impl Connected>, offsets: &HashMap<TopicPartition, i64>) -> Result {
    let Some(Gap { partition: (topic, id), offset, low, high }) = find(client, offsets)?.pop() else {
        return Ok(());
    };
    let group = &client.context().connection().subscription.group;
    let what = if offset < low {
        format!(
            "retention has removed offsets {offset} to {} of {topic}/{id}, which the group {group} had not read",
            low - 1
        )
    } else {
        format!(
            "the group {group} is at offset {offset} of {topic}/{id}, which ends at {high}; was the topic made anew?"
        )
    };
    Err(Error::failed(format!("{what}; `dirtygate reset JOB --skip-gaps` goes on from offset {low}")))
}

/// Clears the counts in the group's committed offsets. With `Gaps::Skip`, one that points at messages that
/// are gone moves to the first that is left.
pub(crate) fn reset(subscription: &Subscription, at_gaps: Gaps, watch: &Arc<Watch>) -> Result {
    let client = cluster::connect(Connection::new(subscription, watch))?;
    let partitions = cluster::with_retries(&client, &[], || cluster::partitions(&client))?;
    let committed = cluster::with_retries(&client, &[], || cluster::committed(&client, &partitions))?;
    if committed.is_empty() {
        return Ok(());
    }
    let mut gaps = Vec::new();
    if at_gaps == Gaps::Skip {
        let offsets = committed.iter().map(|(partition, mark)| (partition.clone(), mark.offset)).collect();
        gaps = find(&client, &offsets)?;
    }
    let mut cleared = Vec::new();
    for (partition, mark) in &committed {
        let mut offset = mark.offset;
        let mut counts = OffsetMetadata::parse(&mark.metadata).cleared();
        if let Some(gap) = gaps.iter().find(|gap| gap.partition == *partition) {
            offset = gap.low;
            counts.parts = 0;
        }
        cleared.push((partition, Offset::Offset(offset), counts.to_metadata()));
    }
    let group = &subscription.group;
    match client.commit(&cluster::list(cleared), CommitMode::Sync) {
        Err(KafkaError::ConsumerCommit(
            Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress,
        )) => Err(Error::failed(format!("the group {group} has running members; stop them, then reset it"))),
        committed => committed.or_failed(format!("can't reset the group {group}")),
    }
}
