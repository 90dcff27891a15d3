//! A member of a consumer group. One thread polls, and any may settle and commit.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use dirtygate_connector::Watch;
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::{Batch, Lease, Mark};
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::assignment::{Assignment, Client, Protocol, State, is_rebalancing};
use super::cluster::{self, Connection, TopicPartition};
use super::held::Held;
use super::{Fetched, Subscription, gaps, monitor};
use crate::metadata::OffsetMetadata;

/// The longest that a busy member lets its group wait for a poll.
const MAX_POLL_GAP: Duration = Duration::from_secs(3);
/// Asking for the client's positions waits for its main thread, so a busy member seldom does.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub struct Member {
    /// Taken only to be dropped.
    client: Option<Client>,
    polled_at: Mutex<Instant>,
    poll_gap: Duration,
    followed_at: Mutex<Option<Instant>>,
    /// It has read its own partitions to their ends, and waits for the rest of the group.
    is_waiting: AtomicBool,
}

/// The partitions that a member may come to hold.
fn wanted_partitions(subscription: &Subscription, all: &[TopicPartition]) -> Result<Vec<TopicPartition>> {
    let Some(wanted) = &subscription.partitions else { return Ok(all.to_vec()) };
    let exists = |id: i32| all.iter().any(|&(_, known)| known == id);
    if let Some(missing) = wanted.iter().find(|&&id| !exists(id)) {
        let topics = subscription.topics.join(", ");
        return Err(Error::config(format!("topic {topics} has no partition {missing}")));
    }
    Ok(all.iter().filter(|(_, id)| wanted.contains(id)).cloned().collect())
}

impl Member {
    pub fn join(subscription: &Subscription, watch: &Arc<Watch>) -> Result<Arc<Self>> {
        let connection = Connection::new(subscription, watch);
        let member = Arc::new(Self {
            client: Some(cluster::connect(Assignment::new(connection))?),
            polled_at: Mutex::new(Instant::now()),
            poll_gap: MAX_POLL_GAP.min(subscription.max_poll_interval() / 4),
            followed_at: Mutex::default(),
            is_waiting: AtomicBool::new(false),
        });
        let client = member.client();
        let assignment = client.context();
        let all = cluster::with_retries(client, &[], || cluster::partitions(client))?;
        let partitions = wanted_partitions(subscription, &all)?;
        let commits = cluster::with_retries(client, &[], || cluster::committed(client, &all))?;
        let mut ends = None;
        if subscription.stops_at_end {
            ends = Some(cluster::with_retries(client, &partitions, || {
                cluster::offsets_at(client, &partitions, Offset::End)
            })?);
        }
        let mut state = assignment.state.lock();
        state.first_partitions = all;
        state.commits = commits;
        state.ends = ends;
        drop(state);

        assignment.connection.has_joined.store(true, SeqCst);
        if subscription.joins_group() {
            let topics: Vec<&str> = subscription.topics.iter().map(String::as_str).collect();
            client.subscribe(&topics).or_failed("can't join the group")?;
        } else {
            assignment.assign(client, &partitions, Protocol::Eager)?;
        }
        let weak = Arc::downgrade(&member);
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || monitor::run(&weak))
            .or_failed("can't start a thread")?;
        Ok(member)
    }

    pub(super) fn client(&self) -> &Client {
        self.client.as_ref().expect("not dropped")
    }

    fn assignment(&self) -> &Assignment {
        self.client().context()
    }

    fn connection(&self) -> &Connection {
        &self.assignment().connection
    }

    /// Waits up to `wait` for the first message, and takes those that are ready after it. While the watch is
    /// paused this gives nothing, and must still be called, or the group would drop this member.
    pub fn poll(&self, wait: Duration, max_messages: usize, max_bytes: usize) -> Result<Vec<Fetched>> {
        if self.connection().watch.is_paused.load(SeqCst) {
            self.pause()?;
        } else {
            self.resume()?;
        }
        let mut fetched = Vec::new();
        let mut count = 0;
        let mut bytes = 0;
        let mut error = None;
        while count < max_messages && bytes < max_bytes {
            match self.client().poll(if count == 0 { wait } else { Duration::ZERO }) {
                // That may have been a rebalance, and what comes after it is under other leases.
                None => break,
                Some(Err(heard)) => {
                    error = Some(heard);
                    break;
                }
                Some(Ok(message)) => {
                    count += 1;
                    bytes += message.payload_len() + message.key_len();
                    self.add(&message, &mut fetched);
                }
            }
        }
        *self.polled_at.lock() = Instant::now();
        self.hand_out(&mut fetched);
        if let Some(error) = error {
            self.handle_error(error)?;
        }
        if count == 0 || self.followed_at.lock().is_none_or(|then| then.elapsed() >= FOLLOW_INTERVAL) {
            self.follow_positions();
        }
        self.health()?;
        Ok(fetched)
    }

    fn health(&self) -> Result {
        match &self.assignment().state.lock().failure {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    fn add(&self, message: &BorrowedMessage, fetched: &mut Vec<Fetched>) {
        let has_one_topic = self.connection().subscription.topics.len() == 1;
        let is_its = |one: &&mut Fetched| {
            one.lease.partition == message.partition()
                && (has_one_topic || *one.lease.topic == *message.topic())
        };
        if let Some(its) = fetched.iter_mut().rfind(is_its) {
            return its.push(message);
        }
        let state = self.assignment().state.lock();
        if let Some(held) = state.held.get(&(message.topic().into(), message.partition())) {
            let mut its = Fetched::new(held.lease.clone());
            its.push(message);
            fetched.push(its);
        }
    }

    /// Drops the messages that are past their partition's end, or no longer this member's.
    fn hand_out(&self, fetched: &mut Vec<Fetched>) {
        let mut state = self.assignment().state.lock();
        fetched.retain_mut(|Fetched { lease, messages, .. }| {
            let Some(held) = state.held_under(lease) else { return false };
            let position = messages.last().map_or(0, |(last, _)| last.offset + 1);
            messages.retain(|(envelope, _)| envelope.offset < held.end);
            if let Some((last, _)) = messages.last() {
                held.handed_out = last.offset + 1;
            }
            held.reach(position);
            !messages.is_empty()
        });
    }

    /// A transaction's marker moves the client's position, and is no message.
    fn follow_positions(&self) {
        *self.followed_at.lock() = Some(Instant::now());
        let positions = self.client().position().and_then(|list| cluster::marks(&list)).unwrap_or_default();
        for (partition, held) in &mut self.assignment().state.lock().held {
            held.reach(positions.get(partition).map_or(0, |mark| mark.offset));
        }
    }

    /// Whether it is time for `keep_alive`.
    pub fn is_poll_due(&self) -> bool {
        self.polled_at.lock().elapsed() >= self.poll_gap
    }

    /// For the polling thread to call often while it has no room for messages. It stays in the group and takes
    /// part in rebalances, so a lease may end here.
    pub fn keep_alive(&self) -> Result {
        if !self.is_poll_due() {
            return Ok(());
        }
        // The next `poll` resumes, and fetches again what the client had queued.
        self.pause()?;
        let since = Instant::now();
        while let Some(left) = Duration::from_millis(10).checked_sub(since.elapsed()) {
            match self.client().poll(left) {
                None => {}
                Some(Err(error)) => self.handle_error(error)?,
                Some(Ok(_)) => {
                    return Err(Error::failed("the Kafka client gave a message of a paused partition"));
                }
            }
        }
        *self.polled_at.lock() = Instant::now();
        self.health()
    }

    fn pause(&self) -> Result {
        let was_paused = std::mem::replace(&mut self.assignment().state.lock().is_paused, true);
        if was_paused {
            return Ok(());
        }
        let client = self.client();
        client.assignment().and_then(|held| client.pause(&held)).or_failed("can't pause or resume")
    }

    fn resume(&self) -> Result {
        let was_paused = std::mem::replace(&mut self.assignment().state.lock().is_paused, false);
        if !was_paused {
            return Ok(());
        }
        let client = self.client();
        client.assignment().and_then(|held| client.resume(&held)).or_failed("can't pause or resume")
    }

    /// Most of a client's errors pass by themselves. An outage that doesn't is noticed by the monitor.
    fn handle_error(&self, error: KafkaError) -> Result {
        let assignment = self.assignment();
        let failure = || Error::failed(self.connection().complaints.explain(&error));
        match (&error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(partition), _) if self.connection().subscription.topics.len() == 1 => {
                let mut state = assignment.state.lock();
                for held in state.held.values_mut() {
                    if held.lease.partition == *partition {
                        held.meet_eof();
                    }
                }
                Ok(())
            }
            (_, Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) => {
                let state = assignment.state.lock();
                let offsets =
                    state.held.iter().map(|(partition, held)| (partition.clone(), held.position)).collect();
                drop(state);
                gaps::check(self.client(), &offsets)?;
                Err(failure())
            }
            (KafkaError::MessageConsumptionFatal(_), _)
            | (
                _,
                Some(
                    Code::TopicAuthorizationFailed
                    | Code::GroupAuthorizationFailed
                    | Code::InconsistentGroupProtocol
                    | Code::InvalidSessionTimeout
                    | Code::BadCompression
                    | Code::NotImplemented,
                ),
            ) => Err(failure()),
            _ => Ok(()),
        }
    }

    /// Whether it stops at the end, has handed out all that it holds, and the group has committed the rest.
    pub fn has_finished(&self) -> bool {
        let state = self.assignment().state.lock();
        let is_at_end =
            state.ends.is_some() && state.was_assigned && state.held.values().all(Held::is_at_end);
        let unread = if is_at_end { unread_by_others(&state) } else { Vec::new() };
        let was_waiting = self.is_waiting.swap(!unread.is_empty(), SeqCst);
        if !was_waiting && !unread.is_empty() && !state.held.is_empty() {
            tracing::info!("waiting until the group has read {}", cluster::names(&unread));
        }
        is_at_end && unread.is_empty()
    }

    /// Whether the batch is of a partition that is still held under the same lease.
    pub(crate) fn holds_batch(&self, batch: &Batch) -> bool {
        batch.lease.as_ref().is_none_or(|lease| self.holds(lease))
    }

    pub fn holds(&self, lease: &Lease) -> bool {
        self.assignment().state.lock().held_under(lease).is_some()
    }

    /// Says that so many records are on their way to another thread. A rebalance waits for them.
    pub fn dispatch(&self, lease: &Lease, records: usize) {
        if let Some(held) = self.assignment().state.lock().held_under(lease) {
            held.in_flight += records;
        }
    }

    /// Says that so many of the records of `dispatch` have been through `advance`.
    pub fn complete(&self, lease: &Lease, records: usize) {
        match self.assignment().state.lock().held_under(lease) {
            Some(held) => held.in_flight -= records,
            None => tracing::warn!(
                "{} went to another member while {records} of its records were written, so they may be read again",
                lease.source()
            ),
        }
    }

    /// Says that all before `offset` is settled.
    pub fn advance(&self, lease: &Lease, offset: i64, metadata: &str) {
        if let Some(held) = self.assignment().state.lock().held_under(lease) {
            held.settle(Mark { offset, metadata: metadata.into() });
        }
    }

    /// Says that all that is settled is durable, and so may be committed.
    pub fn secure(&self) {
        for held in self.assignment().state.lock().held.values_mut() {
            held.safe = held.settled.clone();
        }
    }

    /// False if a rebalance got in the way. The partitions' next holder then reads from the last commit.
    pub fn commit(&self, mode: CommitMode) -> Result<bool> {
        let assignment = self.assignment();
        self.judge_commit(assignment.commit(self.client(), &assignment.held_partitions(), mode))
    }

    fn judge_commit(&self, answer: KafkaResult<()>) -> Result<bool> {
        match answer {
            Ok(()) => Ok(true),
            Err(error) if is_rebalancing(&error) => Ok(false),
            Err(error) => Err(Error::failed(
                self.connection().complaints.explain(format!("can't commit offsets: {error}")),
            )),
        }
    }

    /// Commits, or leaves it to the next call. Fails once no commit has worked for as long as an outage may last.
    pub fn commit_in_time(&self) -> Result {
        let started = Instant::now();
        let committed = self.commit(CommitMode::Sync);
        let mut state = self.assignment().state.lock();
        let Err(error) = committed else {
            state.refused_since = None;
            return Ok(());
        };
        if state.refused_since.is_none() {
            tracing::warn!("{error}");
        }
        let since = state.refused_since.get_or_insert(started);
        if since.elapsed() < self.connection().subscription.patience { Ok(()) } else { Err(error) }
    }

    /// Commits for the last time, through an outage if need be. If a rebalance prevents it, `leave` warns.
    pub fn commit_at_last(&self) -> Result {
        let assignment = self.assignment();
        let since = assignment.state.lock().refused_since.unwrap_or_else(Instant::now);
        loop {
            let answer = assignment.commit_through_rebalance(self.client(), &assignment.held_partitions());
            let Err(error) = self.judge_commit(answer) else { return Ok(()) };
            let Connection { subscription, watch, .. } = self.connection();
            if since.elapsed() >= subscription.patience || watch.is_interrupted.load(SeqCst) {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Goes back to the safe offsets, so that what was handed out after them comes again.
    pub fn rewind(&self) -> Result {
        let mut offsets = Vec::new();
        for (partition, held) in &mut self.assignment().state.lock().held {
            if held.safe.offset < held.handed_out {
                held.rewind();
                offsets.push((partition.clone(), Offset::Offset(held.safe.offset)));
            }
        }
        if offsets.is_empty() {
            return Ok(());
        }
        let list = cluster::list(offsets.iter().map(|(partition, offset)| (partition, *offset, "")));
        let sought = self.client().seek_partitions(list, Duration::from_secs(5));
        sought.and_then(|list| cluster::marks(&list)).or_failed("can't seek")?;
        Ok(())
    }

    /// Forgets its partitions, so that nothing more is committed for them.
    pub fn abandon(&self) {
        self.assignment().state.lock().held.clear();
    }

    /// Tells the group that this member is gone, so that the others need not wait for its session to end.
    pub fn leave(&self) {
        let client = self.client();
        let since = Instant::now();
        let assignment = self.assignment();
        self.connection().watch.halt.store(true, SeqCst);
        assignment.is_leaving.store(true, SeqCst);
        assignment.release(&assignment.held_partitions());
        if client.close_queue().is_ok() {
            while !client.closed() && since.elapsed() < Duration::from_secs(3) {
                client.poll(Duration::from_millis(5));
            }
        }
    }

    /// Whether the group is waiting for `secure` and a commit: to rebalance, or to finish.
    pub fn awaits_commit(&self) -> bool {
        if self.assignment().is_handing_over.load(SeqCst) {
            return true;
        }
        let is_uncommitted = |held: &Held| held.committed.as_ref() != Some(&held.settled);
        self.is_waiting.load(SeqCst) && self.assignment().state.lock().held.values().any(is_uncommitted)
    }

    /// Shows `visit` the metadata of every partition: as settled here if it is held, and as committed if not.
    pub(crate) fn visit_metadata(&self, mut visit: impl FnMut(&TopicPartition, &Arc<str>)) {
        let state = self.assignment().state.lock();
        for (partition, held) in &state.held {
            visit(partition, &held.settled.metadata);
        }
        for (partition, mark) in
            state.commits.iter().filter(|(partition, _)| !state.held.contains_key(partition))
        {
            visit(partition, &mark.metadata);
        }
    }

    /// For each held partition, how many messages are not settled yet.
    pub fn lag(&self) -> Vec<(String, i32, i64)> {
        let state = self.assignment().state.lock();
        let mut lags = Vec::new();
        for (partition @ (topic, id), held) in &state.held {
            let high = state.highs.get(partition).copied().unwrap_or(0);
            let lag = (high - held.settled.offset).max(0);
            lags.push((topic.to_string(), *id, lag));
        }
        lags
    }
}

/// The partitions that this member doesn't hold, and that the group hasn't committed to their ends.
fn unread_by_others(state: &State) -> Vec<TopicPartition> {
    let read_until =
        |mark: &Mark| mark.offset.max(OffsetMetadata::parse(&mark.metadata).empty_until.unwrap_or(0));
    let others = state.ends.iter().flatten().filter(|(partition, _)| !state.held.contains_key(partition));
    let unread = others.filter(|&(partition, &end)| state.commits.get(partition).map_or(0, read_until) < end);
    unread.map(|(partition, _)| partition.clone()).collect()
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(client) = self.client.take() {
            cluster::disconnect(client);
        }
    }
}
