//! The partitions that this member holds: taking them at the right offset, and committing as it gives them up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use dirtygate_kafka_client::{Complaints, forward_complaints};
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};

use super::cluster::{self, Client, Place};
use super::held::Held;
use super::{Start, Subscription, gaps};
use crate::error::{Context, Error, Result};
use crate::record::{Lease, Ledger, Mark, Watch};

/// How long a rebalance waits for what was handed out to become safe. After that it is read again by another.
const HANDOVER: Duration = Duration::from_secs(8);
/// How long a commit is tried again while the group is between two generations.
const REGROUPING: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct State {
    pub held: HashMap<Place, Held>,
    pub was_assigned: bool,
    pub is_paused: bool,
    pub failure: Option<Error>,
    /// When the first of an unbroken run of commits failed.
    pub refused_since: Option<Instant>,
    /// What the group has committed, and where the held partitions end, as last heard.
    pub commits: HashMap<Place, Mark>,
    pub highs: HashMap<Place, i64>,
    /// The partitions that there were when it joined.
    pub first_places: Vec<Place>,
    /// Where those that it may come to hold ended then, if it stops there.
    pub ends: Option<HashMap<Place, i64>>,
    epoch: u64,
}

impl State {
    pub fn held_under(&mut self, lease: &Lease) -> Option<&mut Held> {
        let held = self.held.get_mut(&(lease.topic.clone(), lease.partition))?;
        (held.lease.epoch == lease.epoch).then_some(held)
    }

    /// How many partitions `topic` had when the group's first member joined.
    fn first_partition_count(&self, topic: &str) -> i32 {
        let own = self.first_places.iter().filter(|place| *place.0 == *topic).count() as i32;
        let commits = self.commits.iter().filter(|(place, _)| *place.0 == *topic);
        commits.filter_map(|(_, mark)| Ledger::parse(&mark.metadata).partitions).fold(own, i32::min)
    }
}

pub(super) struct Roster {
    pub subscription: Subscription,
    pub watch: Arc<Watch>,
    pub complaints: Complaints,
    pub state: Mutex<State>,
    /// From now on a poll may give messages.
    pub has_joined: AtomicBool,
    pub is_handing_over: AtomicBool,
    /// Nothing more is settled or committed.
    pub is_leaving: AtomicBool,
    /// Held through a commit, so that an older offset never overtakes a newer one.
    committing: Mutex<()>,
}

/// Whether a commit was refused because the group has moved on, or is about to.
pub(super) fn is_rebalancing(error: &KafkaError) -> bool {
    let codes = [
        Code::RebalanceInProgress,
        Code::IllegalGeneration,
        Code::UnknownMemberId,
        Code::AssignmentLost,
        Code::StaleMemberEpoch,
        Code::FencedMemberEpoch,
    ];
    error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
}

impl Roster {
    pub fn new(subscription: &Subscription, watch: &Arc<Watch>) -> Self {
        Self {
            subscription: subscription.clone(),
            watch: Arc::clone(watch),
            complaints: Complaints::default(),
            state: Mutex::default(),
            has_joined: AtomicBool::new(false),
            is_handing_over: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
            committing: Mutex::default(),
        }
    }

    pub fn take(&self, client: &Client, places: &[Place], is_incremental: bool) -> Result {
        let committed = cluster::patiently(client, &[], || cluster::committed(client, places))?;
        self.state.lock().commits.extend(committed.clone());
        let uncommitted: Vec<Place> =
            places.iter().filter(|place| !committed.contains_key(place)).cloned().collect();
        let mut offsets = self.first_offsets(client, &uncommitted)?;
        offsets.extend(committed.iter().map(|(place, mark)| (place.clone(), mark.offset)));
        gaps::check(client, &offsets)?;
        let highs = cluster::patiently(client, places, || cluster::offsets_at(client, places, Offset::End))?;

        let mut state = self.state.lock();
        state.highs.extend(highs);
        for (place, &offset) in &offsets {
            let committed = committed.get(place).cloned();
            state.epoch += 1;
            let lease = Lease {
                group: self.subscription.group.as_str().into(),
                topic: place.0.clone(),
                partition: place.1,
                epoch: state.epoch,
                start: committed.clone().unwrap_or(Mark { offset, metadata: "".into() }),
            };
            let end = state.ends.as_ref().map_or(i64::MAX, |ends| ends.get(place).copied().unwrap_or(0));
            state.held.insert(place.clone(), Held::new(lease, committed, end));
        }
        let list = cluster::list(places.iter().map(|place| (place, Offset::Offset(offsets[place]), "")));
        let assigned = if is_incremental { client.incremental_assign(&list) } else { client.assign(&list) };
        // A new partition comes unpaused, and one that was held before comes as it was left.
        assigned
            .and_then(|()| if state.is_paused { client.pause(&list) } else { client.resume(&list) })
            .or_failed("can't take the partitions")?;
        state.was_assigned = true;
        let held: Vec<Place> = state.held.keys().cloned().collect();
        if held.is_empty() {
            tracing::info!("reading no partition; the group's other members have them all");
        } else {
            tracing::info!("reading {}", cluster::names(&held));
        }
        Ok(())
    }

    /// Where each of `places`, for which the group has no offset, begins.
    fn first_offsets(&self, client: &Client, places: &[Place]) -> Result<HashMap<Place, i64>> {
        let start = self.subscription.start()?;
        let ask = |at| cluster::patiently(client, places, || cluster::offsets_at(client, places, at));
        let lows = ask(Offset::Beginning)?;
        let highs = ask(Offset::End)?;
        let timed =
            if let Start::Time(millis) = start { ask(Offset::Offset(millis))? } else { HashMap::new() };

        let state = self.state.lock();
        let mut offsets = HashMap::new();
        for place @ (topic, partition) in places {
            let offset = match &start {
                Start::Earliest => lows.get(place),
                Start::Latest if *partition >= state.first_partition_count(topic) => lows.get(place),
                Start::Latest | Start::Time(_) => timed.get(place).or(highs.get(place)),
                Start::Offsets(offsets) => offsets.get(partition).or(lows.get(place)),
                Start::Nowhere => {
                    return Err(Error::failed(format!(
                        "the group {} has no offset for {topic}/{partition}, and auto.offset.reset is none",
                        self.subscription.group
                    )));
                }
            };
            offsets.insert(place.clone(), offset.copied().unwrap_or(0));
        }
        Ok(offsets)
    }

    fn give_up(&self, client: &Client, places: &[Place]) {
        if !client.assignment_lost() && !self.is_leaving.load(SeqCst) {
            self.wait_until_safe(places);
            if let Err(error) = self.commit_through_rebalance(client, places) {
                tracing::debug!("can't commit offsets: {error}");
            }
        }
        self.release(places);
    }

    fn wait_until_safe(&self, places: &[Place]) {
        let is_settling = || {
            let state = self.state.lock();
            places.iter().filter_map(|place| state.held.get(place)).any(Held::is_settling)
        };
        let since = Instant::now();
        self.is_handing_over.store(true, SeqCst);
        while is_settling() && since.elapsed() < HANDOVER && !self.is_leaving.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.is_handing_over.store(false, SeqCst);
    }

    /// Stops holding `places`, and warns of what their next holder may repeat.
    pub fn release(&self, places: &[Place]) {
        let _turn = self.committing.lock();
        let mut state = self.state.lock();
        for place in places {
            if let Some(held) = state.held.remove(place)
                && !self.subscription.only_looks
            {
                held.warn_of_repeats();
            }
        }
    }

    pub fn held_places(&self) -> Vec<Place> {
        self.state.lock().held.keys().cloned().collect()
    }

    /// For a last commit. The client finishes a round of rebalancing by itself, and the member may commit again then.
    pub fn commit_through_rebalance(&self, client: &Client, places: &[Place]) -> KafkaResult<()> {
        let since = Instant::now();
        loop {
            match self.commit(client, places, CommitMode::Sync) {
                Err(error)
                    if is_rebalancing(&error)
                        && !client.assignment_lost()
                        && since.elapsed() < REGROUPING =>
                {
                    std::thread::sleep(Duration::from_millis(100));
                }
                committed => return committed,
            }
        }
    }

    /// Commits the safe offsets of `places`, unless the broker is known to have them.
    pub fn commit(&self, client: &Client, places: &[Place], mode: CommitMode) -> KafkaResult<()> {
        let _turn = self.committing.lock();
        let mut due = Vec::new();
        let mut state = self.state.lock();
        for place in places {
            if let Some(held) = state.held.get_mut(place)
                && held.committed.as_ref() != Some(&held.safe)
            {
                // Until it is answered the broker may have either offset, so even a return to the old one is due.
                held.committed = None;
                due.push((place.clone(), held.safe.clone()));
            }
        }
        drop(state);
        self.send(client, &due, mode)?;
        // Only a commit that was answered is known to have worked.
        if matches!(mode, CommitMode::Sync) {
            let mut state = self.state.lock();
            for (place, mark) in due {
                if let Some(held) = state.held.get_mut(&place) {
                    held.confirmed = mark.offset;
                    held.committed = Some(mark);
                }
            }
        }
        Ok(())
    }

    /// Commits again what is committed already, so that it doesn't expire. The next time makes up for a failure.
    pub fn recommit(&self, client: &Client) {
        let _turn = self.committing.lock();
        let state = self.state.lock();
        let marks: Vec<(Place, Mark)> = state
            .held
            .iter()
            .filter_map(|(place, held)| Some((place.clone(), held.committed.clone()?)))
            .collect();
        drop(state);
        if let Err(error) = self.send(client, &marks, CommitMode::Sync) {
            tracing::warn!("can't commit the offsets again, and the broker lets old ones expire: {error}");
        }
    }

    fn send(&self, client: &Client, marks: &[(Place, Mark)], mode: CommitMode) -> KafkaResult<()> {
        if marks.is_empty() || self.subscription.only_looks {
            return Ok(());
        }
        let mut marks = marks.to_vec();
        if self.subscription.start().is_ok_and(|start| start == Start::Latest) {
            self.note_partition_counts(&mut marks);
        }
        let offsets = marks.iter().map(|(place, mark)| (place, Offset::Offset(mark.offset), &mark.metadata));
        client.commit(&cluster::list(offsets), mode)?;
        if matches!(mode, CommitMode::Sync) {
            self.state.lock().commits.extend(marks);
        }
        Ok(())
    }

    /// Lets a member that starts later tell which partitions were added since the group began.
    fn note_partition_counts(&self, marks: &mut [(Place, Mark)]) {
        let state = self.state.lock();
        let mut counts = HashMap::new();
        for ((topic, _), mark) in marks {
            let mut ledger = Ledger::parse(&mark.metadata);
            let count = counts.entry(topic.clone()).or_insert_with(|| state.first_partition_count(topic));
            ledger.partitions = Some(*count);
            mark.metadata = ledger.to_metadata().into();
        }
    }
}

forward_complaints!(Roster);

impl ConsumerContext for Roster {
    fn rebalance(&self, client: &Client, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let places: Vec<Place> =
            list.elements().iter().map(|element| (element.topic().into(), element.partition())).collect();
        let is_incremental = matches!(client.rebalance_protocol(), RebalanceProtocol::Cooperative);
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            if let Err(error) = self.take(client, &places, is_incremental) {
                self.state.lock().failure = Some(error);
                // The client waits for an answer to every rebalance, even while it closes.
                let _ = if is_incremental {
                    client.incremental_assign(&TopicPartitionList::new())
                } else {
                    client.unassign()
                };
            }
        } else {
            self.give_up(client, &places);
            let _ = if is_incremental { client.incremental_unassign(list) } else { client.unassign() };
        }
    }
}
