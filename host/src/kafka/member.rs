//! A member of a consumer group. One thread polls, and any may settle and commit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::cluster::{self, Client, Place};
use super::held::Held;
use super::roster::{Roster, State, is_rebalancing};
use super::{Fetched, Subscription, gaps, survey};
use crate::error::{Context, Error, Result};
use crate::record::{Lease, Ledger, Mark, Watch};

/// The longest that a busy member lets its group wait for a poll.
const MAX_POLL_GAP: Duration = Duration::from_secs(3);
/// Asking for the client's positions waits for its main thread, so a busy member seldom does.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Member {
    /// Taken only to be dropped.
    client: Option<Client>,
    polled_at: Mutex<Instant>,
    poll_gap: Duration,
    followed_at: Mutex<Option<Instant>>,
    /// It has read its own partitions to their ends, and waits for the rest of the group.
    is_waiting: AtomicBool,
}

/// The partitions that a member may come to hold.
fn wanted_places(subscription: &Subscription, all: &[Place]) -> Result<Vec<Place>> {
    let Some(wanted) = &subscription.partitions else { return Ok(all.to_vec()) };
    if let Some(missing) = wanted.iter().find(|&&partition| all.iter().all(|place| place.1 != partition)) {
        let topics = subscription.topics.join(", ");
        return Err(Error::config(format!("topic {topics} has no partition {missing}")));
    }
    Ok(all.iter().filter(|place| wanted.contains(&place.1)).cloned().collect())
}

impl Member {
    pub fn join(subscription: &Subscription, watch: &Arc<Watch>) -> Result<Arc<Self>> {
        let member = Arc::new(Self {
            client: Some(cluster::connect(subscription, watch)?),
            polled_at: Mutex::new(Instant::now()),
            poll_gap: MAX_POLL_GAP.min(subscription.max_poll_interval() / 4),
            followed_at: Mutex::default(),
            is_waiting: AtomicBool::new(false),
        });
        let client = member.client();
        let roster = client.context();
        let all = cluster::patiently(client, &[], || cluster::places(client))?;
        let places = wanted_places(subscription, &all)?;
        let commits = cluster::patiently(client, &[], || cluster::committed(client, &all))?;
        let mut ends = None;
        if subscription.stops_at_end {
            ends = Some(cluster::patiently(client, &places, || {
                cluster::offsets_at(client, &places, Offset::End)
            })?);
        }
        let mut state = roster.state.lock();
        state.first_places = all;
        state.commits = commits;
        state.ends = ends;
        drop(state);

        roster.has_joined.store(true, SeqCst);
        if subscription.joins_group() {
            let topics: Vec<&str> = subscription.topics.iter().map(String::as_str).collect();
            client.subscribe(&topics).or_failed("can't join the group")?;
        } else {
            roster.take(client, &places, false)?;
        }
        let weak = Arc::downgrade(&member);
        std::thread::Builder::new()
            .name("survey".into())
            .spawn(move || survey::run(&weak))
            .or_failed("can't start a thread")?;
        Ok(member)
    }

    pub(super) fn client(&self) -> &Client {
        self.client.as_ref().expect("not dropped")
    }

    fn roster(&self) -> &Roster {
        self.client().context()
    }

    /// Waits up to `wait` for the first message, and takes those that are ready after it. While the watch is
    /// paused this gives nothing, and must still be called, or the group would drop this member.
    pub fn poll(&self, wait: Duration, max_messages: usize, max_bytes: usize) -> Result<Vec<Fetched>> {
        self.set_paused(self.roster().watch.is_paused.load(SeqCst))?;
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
            self.hear(error)?;
        }
        if count == 0 || self.followed_at.lock().is_none_or(|then| then.elapsed() >= FOLLOW_INTERVAL) {
            self.follow_positions();
        }
        self.health().map(|()| fetched)
    }

    fn health(&self) -> Result {
        self.roster().state.lock().failure.clone().map_or(Ok(()), Err)
    }

    fn add(&self, message: &BorrowedMessage, fetched: &mut Vec<Fetched>) {
        let has_one_topic = self.roster().subscription.topics.len() == 1;
        let is_its = |one: &&mut Fetched| {
            one.lease.partition == message.partition()
                && (has_one_topic || *one.lease.topic == *message.topic())
        };
        if let Some(its) = fetched.iter_mut().rfind(is_its) {
            return its.push(message);
        }
        let state = self.roster().state.lock();
        if let Some(held) = state.held.get(&(message.topic().into(), message.partition())) {
            let mut its = Fetched::new(held.lease.clone());
            its.push(message);
            fetched.push(its);
        }
    }

    /// Drops the messages that are past their partition's end, or no longer this member's.
    fn hand_out(&self, fetched: &mut Vec<Fetched>) {
        let mut state = self.roster().state.lock();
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
        let positions = self.client().position().and_then(|list| cluster::unlist(&list)).unwrap_or_default();
        for (place, held) in &mut self.roster().state.lock().held {
            held.reach(positions.get(place).map_or(0, |mark| mark.offset));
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
        self.set_paused(true)?;
        let since = Instant::now();
        while let Some(left) = Duration::from_millis(10).checked_sub(since.elapsed()) {
            match self.client().poll(left) {
                None => {}
                Some(Err(error)) => self.hear(error)?,
                Some(Ok(_)) => {
                    return Err(Error::failed("the Kafka client gave a message of a paused partition"));
                }
            }
        }
        *self.polled_at.lock() = Instant::now();
        self.health()
    }

    fn set_paused(&self, is_paused: bool) -> Result {
        if std::mem::replace(&mut self.roster().state.lock().is_paused, is_paused) == is_paused {
            return Ok(());
        }
        let client = self.client();
        client
            .assignment()
            .and_then(|held| if is_paused { client.pause(&held) } else { client.resume(&held) })
            .or_failed("can't pause or resume")
    }

    /// Most of a client's errors pass by themselves. An outage that doesn't is noticed by the survey.
    fn hear(&self, error: KafkaError) -> Result {
        let roster = self.roster();
        let failure = || Error::failed(roster.complaints.explain(&error));
        match (&error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(partition), _) if roster.subscription.topics.len() == 1 => {
                let mut state = roster.state.lock();
                state
                    .held
                    .values_mut()
                    .filter(|held| held.lease.partition == *partition)
                    .for_each(Held::meet_eof);
                Ok(())
            }
            (_, Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) => {
                let state = roster.state.lock();
                let offsets = state.held.iter().map(|(place, held)| (place.clone(), held.position)).collect();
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
        let state = self.roster().state.lock();
        let is_at_end =
            state.ends.is_some() && state.was_assigned && state.held.values().all(Held::is_at_end);
        let unread = if is_at_end { unread_by_others(&state) } else { Vec::new() };
        let was_waiting = self.is_waiting.swap(!unread.is_empty(), SeqCst);
        if !was_waiting && !unread.is_empty() && !state.held.is_empty() {
            tracing::info!("waiting until the group has read {}", cluster::names(&unread));
        }
        is_at_end && unread.is_empty()
    }

    pub fn holds(&self, lease: &Lease) -> bool {
        self.roster().state.lock().held_under(lease).is_some()
    }

    /// Says that so many records are on their way to another thread. A rebalance waits for them.
    pub fn dispatch(&self, lease: &Lease, records: usize) {
        if let Some(held) = self.roster().state.lock().held_under(lease) {
            held.in_flight += records;
        }
    }

    /// Says that so many of the records of `dispatch` have been through `advance`.
    pub fn complete(&self, lease: &Lease, records: usize) {
        match self.roster().state.lock().held_under(lease) {
            Some(held) => held.in_flight -= records,
            None => tracing::warn!(
                "{} went to another member while {records} of its records were written, so they may be read again",
                lease.source()
            ),
        }
    }

    /// Says that all before `offset` is settled.
    pub fn advance(&self, lease: &Lease, offset: i64, metadata: &str) {
        if let Some(held) = self.roster().state.lock().held_under(lease) {
            held.settle(Mark { offset, metadata: metadata.into() });
        }
    }

    /// Says that all that is settled is durable, and so may be committed.
    pub fn secure(&self) {
        self.roster().state.lock().held.values_mut().for_each(|held| held.safe = held.settled.clone());
    }

    /// False if a rebalance got in the way. The partitions' next holder then reads from the last commit.
    pub fn commit(&self, waits: bool) -> Result<bool> {
        let mode = if waits { CommitMode::Sync } else { CommitMode::Async };
        self.judge_commit(self.roster().commit(self.client(), &self.roster().held_places(), mode))
    }

    fn judge_commit(&self, answer: KafkaResult<()>) -> Result<bool> {
        match answer {
            Ok(()) => Ok(true),
            Err(error) if is_rebalancing(&error) => Ok(false),
            Err(error) => {
                Err(Error::failed(self.roster().complaints.explain(format!("can't commit offsets: {error}"))))
            }
        }
    }

    /// Commits, or leaves it to the next call. Fails once no commit has worked for as long as an outage may last.
    pub fn commit_in_time(&self) -> Result {
        let (started, committed) = (Instant::now(), self.commit(true));
        let mut state = self.roster().state.lock();
        let Err(error) = committed else {
            state.refused_since = None;
            return Ok(());
        };
        if state.refused_since.is_none() {
            tracing::warn!("{error}");
        }
        let since = state.refused_since.get_or_insert(started);
        if since.elapsed() < self.roster().subscription.patience { Ok(()) } else { Err(error) }
    }

    /// Commits for the last time, through an outage if need be. If a rebalance prevents it, `leave` warns.
    pub fn commit_at_last(&self) -> Result {
        let roster = self.roster();
        let since = roster.state.lock().refused_since.unwrap_or_else(Instant::now);
        loop {
            match self.judge_commit(roster.commit_through_rebalance(self.client(), &roster.held_places())) {
                Err(_)
                    if since.elapsed() < roster.subscription.patience
                        && !roster.watch.is_interrupted.load(SeqCst) =>
                {
                    std::thread::sleep(Duration::from_millis(200))
                }
                committed => return committed.map(drop),
            }
        }
    }

    /// Goes back to the safe offsets, so that what was handed out after them comes again.
    pub fn rewind(&self) -> Result {
        let mut offsets = Vec::new();
        for (place, held) in &mut self.roster().state.lock().held {
            if held.safe.offset < held.handed_out {
                held.rewind();
                offsets.push((place.clone(), Offset::Offset(held.safe.offset)));
            }
        }
        if offsets.is_empty() {
            return Ok(());
        }
        let list = cluster::list(offsets.iter().map(|(place, offset)| (place, *offset, "")));
        let sought = self.client().seek_partitions(list, Duration::from_secs(5));
        sought.and_then(|list| cluster::unlist(&list)).map(drop).or_failed("can't seek")
    }

    /// Forgets its partitions, so that nothing more is committed for them.
    pub fn abandon(&self) {
        self.roster().state.lock().held.clear();
    }

    /// Tells the group that this member is gone, so that the others need not wait for its session to end.
    pub fn leave(&self) {
        let (client, since) = (self.client(), Instant::now());
        let roster = self.roster();
        roster.watch.halt.store(true, SeqCst);
        roster.is_leaving.store(true, SeqCst);
        roster.release(&roster.held_places());
        if client.close_queue().is_ok() {
            while !client.closed() && since.elapsed() < Duration::from_secs(3) {
                client.poll(Duration::from_millis(5));
            }
        }
    }

    /// Whether the group is waiting for `secure` and a commit: to rebalance, or to finish.
    pub fn awaits_commit(&self) -> bool {
        let is_uncommitted = |held: &Held| held.committed.as_ref() != Some(&held.settled);
        self.roster().is_handing_over.load(SeqCst)
            || self.is_waiting.load(SeqCst) && self.roster().state.lock().held.values().any(is_uncommitted)
    }

    /// The metadata of every partition: as settled here if it is held, and as committed if not.
    pub fn metadata(&self) -> HashMap<Place, Arc<str>> {
        let state = self.roster().state.lock();
        let own = state.held.iter().map(|(place, held)| (place, &held.settled));
        state.commits.iter().chain(own).map(|(place, mark)| (place.clone(), mark.metadata.clone())).collect()
    }

    /// For each held partition, how many messages are not settled yet.
    pub fn lag(&self) -> Vec<(String, i32, i64)> {
        let state = self.roster().state.lock();
        let lag = |(place, held): (&Place, &Held)| {
            (
                place.0.to_string(),
                place.1,
                (state.highs.get(place).unwrap_or(&0) - held.settled.offset).max(0),
            )
        };
        state.held.iter().map(lag).collect()
    }
}

/// The partitions that this member doesn't hold, and that the group hasn't committed to their ends.
fn unread_by_others(state: &State) -> Vec<Place> {
    let read_until = |mark: &Mark| mark.offset.max(Ledger::parse(&mark.metadata).empty_until.unwrap_or(0));
    let others = state.ends.iter().flatten().filter(|(place, _)| !state.held.contains_key(place));
    let unread = others.filter(|&(place, &end)| state.commits.get(place).map_or(0, read_until) < end);
    unread.map(|(place, _)| place.clone()).collect()
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(client) = self.client.take() {
            cluster::disconnect(client);
        }
    }
}
