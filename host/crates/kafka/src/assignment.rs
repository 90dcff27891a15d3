//! The partitions that this member holds: taking them at the right offset, and committing as it gives them up.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::{Lease, Mark};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::cluster::{self, Connected, Connection, TopicPartition};
use super::held::Held;
use super::{Start, gaps};
use crate::metadata::OffsetMetadata;

pub(super) type Client = BaseConsumer<Assignment>;

/// How long a rebalance waits for what was handed out to become safe. After that it is read again by another.
const HANDOVER: Duration = Duration::from_secs(8);
/// How long a commit is tried again while the group is between two generations.
const REGROUPING: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct State {
    pub held: HashMap<TopicPartition, Held>,
    pub was_assigned: bool,
    pub is_paused: bool,
    pub failure: Option<Error>,
    /// When the first of an unbroken run of commits failed.
    pub refused_since: Option<Instant>,
    /// What the group has committed, and where the held partitions end, as last heard.
    pub commits: HashMap<TopicPartition, Mark>,
    pub highs: HashMap<TopicPartition, i64>,
    /// The partitions that there were when it joined.
    pub first_partitions: Vec<TopicPartition>,
    /// Where those that it may come to hold ended then, if it stops there.
    pub ends: Option<HashMap<TopicPartition, i64>>,
    epoch: u64,
}

impl State {
    pub fn held_under(&mut self, lease: &Lease) -> Option<&mut Held> {
        let held = self.held.get_mut(&(lease.topic.clone(), lease.partition))?;
        (held.lease.epoch == lease.epoch).then_some(held)
    }

    /// How many partitions `topic` had when the group's first member joined.
    fn first_partition_count(&self, topic: &str) -> i32 {
        let own = self.first_partitions.iter().filter(|(name, _)| **name == *topic).count() as i32;
        let commits = self.commits.iter().filter(|((name, _), _)| **name == *topic);
        commits.filter_map(|(_, mark)| OffsetMetadata::parse(&mark.metadata).partitions).fold(own, i32::min)
    }
}

pub(super) struct Assignment {
    pub connection: Connection,
    pub state: Mutex<State>,
    pub is_handing_over: AtomicBool,
    /// Nothing more is settled or committed.
    pub is_leaving: AtomicBool,
    /// Held through a commit, so that an older offset never overtakes a newer one.
    committing: Mutex<()>,
}

/// How the partitions of a rebalance relate to those that are held.
#[derive(Clone, Copy)]
pub(super) enum Protocol {
    /// They are the whole assignment.
    Eager,
    /// They are added to it, or taken from it.
    Cooperative,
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

impl Assignment {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            state: Mutex::default(),
            is_handing_over: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
            committing: Mutex::default(),
        }
    }

    pub fn assign(&self, client: &Client, partitions: &[TopicPartition], protocol: Protocol) -> Result {
        let committed = cluster::with_retries(client, &[], || cluster::committed(client, partitions))?;
        self.state.lock().commits.extend(committed.clone());
        let uncommitted: Vec<TopicPartition> =
            partitions.iter().filter(|partition| !committed.contains_key(partition)).cloned().collect();
        let mut offsets = self.first_offsets(client, &uncommitted)?;
        offsets.extend(committed.iter().map(|(partition, mark)| (partition.clone(), mark.offset)));
        gaps::check(client, &offsets)?;
        let highs = cluster::with_retries(client, partitions, || {
            cluster::offsets_at(client, partitions, Offset::End)
        })?;

        let mut state = self.state.lock();
        state.highs.extend(highs);
        for (partition, &offset) in &offsets {
            let committed = committed.get(partition).cloned();
            self.hold(&mut state, partition, offset, committed);
        }
        let list = cluster::list(
            partitions.iter().map(|partition| (partition, Offset::Offset(offsets[partition]), "")),
        );
        let assigned = match protocol {
            Protocol::Eager => client.assign(&list),
            Protocol::Cooperative => client.incremental_assign(&list),
        };
        assigned.or_failed("can't take the partitions")?;
        // A new partition comes unpaused, and one that was held before comes as it was left.
        let steered = if state.is_paused { client.pause(&list) } else { client.resume(&list) };
        steered.or_failed("can't take the partitions")?;
        state.was_assigned = true;
        let held: Vec<TopicPartition> = state.held.keys().cloned().collect();
        if held.is_empty() {
            tracing::info!("reading no partition; the group's other members have them all");
        } else {
            tracing::info!("reading {}", cluster::names(&held));
        }
        Ok(())
    }

    /// Starts holding `partition` at `offset`, under a new lease.
    fn hold(&self, state: &mut State, partition: &TopicPartition, offset: i64, committed: Option<Mark>) {
        let (topic, id) = partition;
        state.epoch += 1;
        let lease = Lease {
            group: self.connection.subscription.group.as_str().into(),
            topic: topic.clone(),
            partition: *id,
            epoch: state.epoch,
            start: committed.clone().unwrap_or(Mark { offset, metadata: "".into() }),
        };
        let end = match &state.ends {
            Some(ends) => ends.get(partition).copied().unwrap_or(0),
            None => i64::MAX,
        };
        state.held.insert(partition.clone(), Held::new(lease, committed, end));
    }

    /// Where each of `partitions`, for which the group has no offset, begins.
    fn first_offsets(
        &self,
        client: &Client,
        partitions: &[TopicPartition],
    ) -> Result<HashMap<TopicPartition, i64>> {
        let start = self.connection.subscription.start()?;
        let ask =
            |at| cluster::with_retries(client, partitions, || cluster::offsets_at(client, partitions, at));
        let lows = ask(Offset::Beginning)?;
        let highs = ask(Offset::End)?;
        let timed =
            if let Start::Time(millis) = start { ask(Offset::Offset(millis))? } else { HashMap::new() };

        let state = self.state.lock();
        let mut offsets = HashMap::new();
        for partition @ (topic, id) in partitions {
            let offset = match &start {
                Start::Earliest => lows.get(partition),
                Start::Latest if *id >= state.first_partition_count(topic) => lows.get(partition),
                Start::Latest | Start::Time(_) => timed.get(partition).or(highs.get(partition)),
                Start::Offsets(offsets) => offsets.get(id).or(lows.get(partition)),
                Start::Nowhere => {
                    return Err(Error::failed(format!(
                        "the group {} has no offset for {topic}/{id}, and auto.offset.reset is none",
                        self.connection.subscription.group
                    )));
                }
            };
            offsets.insert(partition.clone(), offset.copied().unwrap_or(0));
        }
        Ok(offsets)
    }

    fn revoke(&self, client: &Client, partitions: &[TopicPartition]) {
        if !client.assignment_lost() && !self.is_leaving.load(SeqCst) {
            self.wait_until_safe(partitions);
            if let Err(error) = self.commit_through_rebalance(client, partitions) {
                tracing::debug!("can't commit offsets: {error}");
            }
        }
        self.release(partitions);
    }

    fn wait_until_safe(&self, partitions: &[TopicPartition]) {
        let is_settling = || {
            let state = self.state.lock();
            partitions.iter().filter_map(|partition| state.held.get(partition)).any(Held::is_settling)
        };
        let since = Instant::now();
        self.is_handing_over.store(true, SeqCst);
        while is_settling() && since.elapsed() < HANDOVER && !self.is_leaving.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.is_handing_over.store(false, SeqCst);
    }

    /// Stops holding `partitions`, and warns of what their next holder may repeat.
    pub fn release(&self, partitions: &[TopicPartition]) {
        let _turn = self.committing.lock();
        let mut state = self.state.lock();
        for partition in partitions {
            if let Some(held) = state.held.remove(partition)
                && !self.connection.subscription.only_looks
            {
                held.warn_of_repeats();
            }
        }
    }

    pub fn held_partitions(&self) -> Vec<TopicPartition> {
        self.state.lock().held.keys().cloned().collect()
    }

    /// For a last commit. The client finishes a round of rebalancing by itself, and the member may commit again then.
    pub fn commit_through_rebalance(
        &self,
        client: &Client,
        partitions: &[TopicPartition],
    ) -> KafkaResult<()> {
        let since = Instant::now();
        loop {
            match self.commit(client, partitions, CommitMode::Sync) {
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

    /// Commits the safe offsets of `partitions`, unless the broker is known to have them.
    pub fn commit(
        &self,
        client: &Client,
        partitions: &[TopicPartition],
        mode: CommitMode,
    ) -> KafkaResult<()> {
        let _turn = self.committing.lock();
        let mut due = Vec::new();
        let mut state = self.state.lock();
        for partition in partitions {
            if let Some(held) = state.held.get_mut(partition)
                && held.committed.as_ref() != Some(&held.safe)
            {
                // Until it is answered the broker may have either offset, so even a return to the old one is due.
                held.committed = None;
                due.push((partition.clone(), held.safe.clone()));
            }
        }
        drop(state);
        self.send(client, &due, mode)?;
        // Only a commit that was answered is known to have worked.
        if matches!(mode, CommitMode::Sync) {
            let mut state = self.state.lock();
            for (partition, mark) in due {
                if let Some(held) = state.held.get_mut(&partition) {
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
        let marks: Vec<(TopicPartition, Mark)> = state
            .held
            .iter()
            .filter_map(|(partition, held)| Some((partition.clone(), held.committed.clone()?)))
            .collect();
        drop(state);
        if let Err(error) = self.send(client, &marks, CommitMode::Sync) {
            tracing::warn!("can't commit the offsets again, and the broker lets old ones expire: {error}");
        }
    }

    fn send(&self, client: &Client, marks: &[(TopicPartition, Mark)], mode: CommitMode) -> KafkaResult<()> {
        if marks.is_empty() || self.connection.subscription.only_looks {
            return Ok(());
        }
        let mut marks = marks.to_vec();
        if self.connection.subscription.start().is_ok_and(|start| start == Start::Latest) {
            self.note_partition_counts(&mut marks);
        }
        let offsets =
            marks.iter().map(|(partition, mark)| (partition, Offset::Offset(mark.offset), &mark.metadata));
        client.commit(&cluster::list(offsets), mode)?;
        if matches!(mode, CommitMode::Sync) {
            self.state.lock().commits.extend(marks);
        }
        Ok(())
    }

    /// Lets a member that starts later tell which partitions were added since the group began.
    fn note_partition_counts(&self, marks: &mut [(TopicPartition, Mark)]) {
        let state = self.state.lock();
        let mut by_topic = HashMap::new();
        for ((topic, _), mark) in marks {
            let mut counts = OffsetMetadata::parse(&mark.metadata);
            let count = by_topic.entry(topic.clone()).or_insert_with(|| state.first_partition_count(topic));
            counts.partitions = Some(*count);
            mark.metadata = counts.to_metadata().into();
        }
    }
}

impl Connected for Assignment {
    fn connection(&self) -> &Connection {
        &self.connection
    }
}

impl ClientContext for Assignment {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.connection.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.connection.error(error, reason);
    }
}

impl ConsumerContext for Assignment {
    fn rebalance(&self, client: &Client, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions: Vec<TopicPartition> =
            list.elements().iter().map(|element| (element.topic().into(), element.partition())).collect();
        let protocol = match client.rebalance_protocol() {
            RebalanceProtocol::Cooperative => Protocol::Cooperative,
            _ => Protocol::Eager,
        };
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            if let Err(error) = self.assign(client, &partitions, protocol) {
                self.state.lock().failure = Some(error);
                // The client waits for an answer to every rebalance, even while it closes.
                let _ = match protocol {
                    Protocol::Eager => client.unassign(),
                    Protocol::Cooperative => client.incremental_assign(&TopicPartitionList::new()),
                };
            }
        } else {
            self.revoke(client, &partitions);
            let _ = match protocol {
                Protocol::Eager => client.unassign(),
                Protocol::Cooperative => client.incremental_unassign(list),
            };
        }
    }
}
