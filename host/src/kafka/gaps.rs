//! Offsets that point outside their partition: naming them, and `dirtygate reset`, which can move them.

use std::collections::HashMap;
use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::Subscription;
use super::cluster::{self, Client, Place};
use crate::error::{Context, Error, Result};
use crate::record::{Ledger, Watch};

/// An offset that its partition doesn't have.
struct Gap {
    place: Place,
    offset: i64,
    low: i64,
    high: i64,
}

fn find(client: &Client, offsets: &HashMap<Place, i64>) -> Result<Vec<Gap>> {
    let places: Vec<Place> = offsets.keys().cloned().collect();
    let ask = |client: &Client, at| {
        cluster::patiently(client, &places, || cluster::offsets_at(client, &places, at))
    };
    let lows = ask(client, Offset::Beginning)?;
    let mut highs = ask(client, Offset::End)?;
    if highs.iter().any(|(place, high)| offsets[place] > *high) {
        // To a client that reads only what is committed, a partition ends at its first open transaction.
        let roster = client.context();
        let mut uncommitted = roster.subscription.clone();
        uncommitted.properties.push(("isolation.level".into(), "read_uncommitted".into()));
        let other = cluster::connect(&uncommitted, &roster.watch)?;
        let answer = ask(&other, Offset::End);
        cluster::disconnect(other);
        highs = answer?;
    }
    let gaps = offsets.iter().filter_map(|(place, &offset)| {
        let gap = Gap { place: place.clone(), offset, low: *lows.get(place)?, high: *highs.get(place)? };
        (offset < gap.low || offset > gap.high).then_some(gap)
    });
    Ok(gaps.collect())
}

/// Fails if any of the `offsets` is outside its partition.
pub(super) fn check(client: &Client, offsets: &HashMap<Place, i64>) -> Result {
    let Some(Gap { place: (topic, partition), offset, low, high }) = find(client, offsets)?.pop() else {
        return Ok(());
    };
    let group = &client.context().subscription.group;
    let what = if offset < low {
        format!(
            "retention has removed offsets {offset} to {} of {topic}/{partition}, which the group {group} had not read",
            low - 1
        )
    } else {
        format!(
            "the group {group} is at offset {offset} of {topic}/{partition}, which ends at {high}; was the topic made anew?"
        )
    };
    Err(Error::failed(format!("{what}; `dirtygate reset JOB --skip-gaps` goes on from offset {low}")))
}

/// Clears the counts in the group's committed offsets. With `skips_gaps`, one that points at messages that
/// are gone moves to the first that is left.
pub(crate) fn reset(subscription: &Subscription, skips_gaps: bool, watch: &Arc<Watch>) -> Result {
    let client = cluster::connect(subscription, watch)?;
    let places = cluster::patiently(&client, &[], || cluster::places(&client))?;
    let committed = cluster::patiently(&client, &[], || cluster::committed(&client, &places))?;
    if committed.is_empty() {
        return Ok(());
    }
    let mut gaps = Vec::new();
    if skips_gaps {
        gaps = find(&client, &committed.iter().map(|(place, mark)| (place.clone(), mark.offset)).collect())?;
    }
    let mut cleared = Vec::new();
    for (place, mark) in &committed {
        let mut offset = mark.offset;
        let mut ledger = Ledger::parse(&mark.metadata).cleared();
        if let Some(gap) = gaps.iter().find(|gap| gap.place == *place) {
            offset = gap.low;
            ledger.parts = 0;
        }
        cleared.push((place, Offset::Offset(offset), ledger.to_metadata()));
    }
    let group = &subscription.group;
    match client.commit(&cluster::list(cleared), CommitMode::Sync) {
        Err(KafkaError::ConsumerCommit(
            Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress,
        )) => Err(Error::failed(format!("the group {group} has running members; stop them, then reset it"))),
        committed => committed.or_failed(format!("can't reset the group {group}")),
    }
}
