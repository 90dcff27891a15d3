//! A member of a consumer group. One thread polls, and any may settle and commit.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset};

use super::Subscription;
use super::cluster::{self, Client, Place};
use super::roster::{Roster, gap};
use crate::error::{Context, Error, Result};
use crate::record::{Envelope, Lease, Watch};

/// How often the group's commits and the partitions' ends are looked up.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

/// Messages of one partition, in order.
pub(crate) struct Fetched {
    pub lease: Lease,
    pub bytes: Vec<u8>,
    /// Each with its value in `bytes`. A tombstone has none.
    pub messages: Vec<(Envelope, Option<Range<usize>>)>,
}

pub(crate) struct Member {
    /// Taken only to be dropped.
    client: Option<Client>,
    /// Where the partitions ended when it joined, if it stops there.
    ends: Option<HashMap<Place, i64>>,
}

impl Member {
    pub fn join(subscription: &Subscription, watch: &Arc<Watch>) -> Result<Arc<Self>> {
        let mut member = Self { client: Some(cluster::connect(subscription, watch)?), ends: None };
        let client = member.client();
        let mut places = cluster::patiently(client, true, || cluster::places(client))?;
        let (commits, highs) = cluster::patiently(client, true, || {
            Ok((cluster::committed(client, &places)?, cluster::offsets_at(client, &places, Offset::End)?))
        })?;
        let mut state = client.context().state.lock();
        (state.commits, state.highs) = (commits, highs.clone());
        drop(state);
        if let Some(wanted) = &subscription.partitions {
            if let Some(missing) =
                wanted.iter().find(|&&partition| places.iter().all(|place| place.1 != partition))
            {
                return Err(Error::config(format!(
                    "topic {} has no partition {missing}",
                    subscription.topics.join(", ")
                )));
            }
            places.retain(|place| wanted.contains(&place.1));
        }
        if subscription.partitions.is_some() || subscription.only_looks {
            client.context().take(client, &places, false)?;
        } else {
            client
                .subscribe(&subscription.topics.iter().map(String::as_str).collect::<Vec<_>>())
                .or_failed("can't join the group")?;
        }
        member.ends = subscription.stops_at_end.then_some(highs);
        let member = Arc::new(member);
        let weak = Arc::downgrade(&member);
        std::thread::Builder::new()
            .name("survey".into())
            .spawn(move || survey(&weak))
            .or_failed("can't start a thread")?;
        Ok(member)
    }

    fn client(&self) -> &Client {
        self.client.as_ref().expect("not dropped")
    }

    fn roster(&self) -> &Roster {
        self.client().context()
    }

    /// Waits up to `wait` for the first message, and takes those that are ready after it. While the watch is
    /// paused this gives nothing, and must still be called, or the group would drop this member.
    pub fn poll(&self, wait: Duration, max_messages: usize, max_bytes: usize) -> Result<Vec<Fetched>> {
        self.follow_pause()?;
        let (mut fetched, mut count, mut bytes) = (Vec::<Fetched>::new(), 0, 0);
        while count < max_messages && bytes < max_bytes {
            match self.client().poll(if count == 0 { wait } else { Duration::ZERO }) {
                // That may have been a rebalance, and what comes after it is under other leases.
                None => break,
                Some(Err(error)) => {
                    self.hear(error)?;
                    break;
                }
                Some(Ok(message)) => {
                    (count, bytes) = (count + 1, bytes + message.payload_len() + message.key_len());
                    self.add(&message, &mut fetched);
                }
            }
        }
        let mut state = self.roster().state.lock();
        state.failure.clone().map_or(Ok(()), Err)?;
        fetched.retain_mut(|Fetched { lease, messages, .. }| {
            let place = (lease.topic.clone(), lease.partition);
            let Some(held) = state.held.get_mut(&place).filter(|held| held.lease.epoch == lease.epoch) else {
                return false;
            };
            let end = self.end_of(&place);
            held.is_at_end |= messages.last().is_some_and(|(last, _)| last.offset + 1 >= end);
            messages.retain(|(envelope, _)| envelope.offset < end);
            messages.last().inspect(|(last, _)| held.handed_out = last.offset + 1).is_some()
        });
        Ok(fetched)
    }

    fn end_of(&self, place: &Place) -> i64 {
        self.ends.as_ref().map_or(i64::MAX, |ends| ends.get(place).copied().unwrap_or(0))
    }

    fn add(&self, message: &BorrowedMessage, fetched: &mut Vec<Fetched>) {
        let has_one_topic = self.roster().subscription.topics.len() == 1;
        let is_its = |one: &Fetched| {
            one.lease.partition == message.partition()
                && (has_one_topic || *one.lease.topic == *message.topic())
        };
        let at = fetched.iter().rposition(is_its).or_else(|| {
            let lease = self
                .roster()
                .state
                .lock()
                .held
                .get(&(message.topic().into(), message.partition()))?
                .lease
                .clone();
            fetched.push(Fetched { lease, bytes: Vec::new(), messages: Vec::new() });
            Some(fetched.len() - 1)
        });
        let Some(Fetched { bytes, messages, .. }) = at.map(|at| &mut fetched[at]) else { return };
        let value = message.payload().map(|value| {
            bytes.extend_from_slice(value);
            bytes.len() - value.len()..bytes.len()
        });
        let headers = message
            .headers()
            .into_iter()
            .flat_map(|headers| (0..headers.count()).filter_map(|at| headers.try_get(at)));
        let envelope = Envelope {
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().unwrap_or(0),
            key: message.key().map(Into::into),
            headers: headers.map(|header| (header.key.into(), header.value.map(Into::into))).collect(),
            ..Envelope::default()
        };
        messages.push((envelope, value));
    }

    fn follow_pause(&self) -> Result {
        let (client, is_paused) = (self.client(), self.roster().watch.is_paused.load(SeqCst));
        if std::mem::replace(&mut self.roster().state.lock().is_paused, is_paused) == is_paused {
            return Ok(());
        }
        client
            .assignment()
            .and_then(|held| if is_paused { client.pause(&held) } else { client.resume(&held) })
            .or_failed("can't pause or resume")
    }

    /// Most of a client's errors pass by themselves. An outage that doesn't is noticed by the survey.
    fn hear(&self, error: KafkaError) -> Result {
        let (client, roster) = (self.client(), self.roster());
        match (&error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(partition), _) if roster.subscription.topics.len() == 1 => {
                roster
                    .state
                    .lock()
                    .held
                    .values_mut()
                    .filter(|held| held.lease.partition == *partition)
                    .for_each(|held| held.is_at_end = true);
                Ok(())
            }
            (_, Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) => {
                let (places, offsets): (Vec<Place>, Vec<i64>) = roster
                    .state
                    .lock()
                    .held
                    .iter()
                    .map(|(place, held)| (place.clone(), held.handed_out))
                    .unzip();
                let at = |at| cluster::patiently(client, false, || cluster::offsets_at(client, &places, at));
                let (lows, highs) = (at(Offset::Beginning)?, at(Offset::End)?);
                let mut gaps = places.iter().zip(offsets).filter_map(|(place, offset)| {
                    gap(&roster.subscription.group, place, offset, (*lows.get(place)?, *highs.get(place)?))
                });
                Err(gaps.next().unwrap_or_else(|| Error::failed(roster.complaints.explain(&error))))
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
            ) => Err(Error::failed(roster.complaints.explain(&error))),
            _ => Ok(()),
        }
    }

    /// Whether it stops at the end, and all up to there has been handed out.
    pub fn is_at_end(&self) -> bool {
        // The last offset may be a transaction's marker, which moves the position and is no message.
        let positions =
            self.ends.as_ref().and_then(|_| cluster::unlist(&self.client().position().ok()?).ok());
        let state = self.roster().state.lock();
        positions.is_some_and(|positions| {
            let is_past = |place, offset: i64| {
                offset.max(positions.get(place).map_or(0, |mark| mark.0)) >= self.end_of(place)
            };
            state.is_assigned
                && state.held.iter().all(|(place, held)| held.is_at_end || is_past(place, held.handed_out))
        })
    }

    pub fn holds(&self, lease: &Lease) -> bool {
        self.roster()
            .state
            .lock()
            .held
            .get(&(lease.topic.clone(), lease.partition))
            .is_some_and(|held| held.lease.epoch == lease.epoch)
    }

    /// Says that all before `offset` is settled.
    pub fn advance(&self, lease: &Lease, offset: i64, metadata: &str) {
        let mut state = self.roster().state.lock();
        if let Some(held) = state
            .held
            .get_mut(&(lease.topic.clone(), lease.partition))
            .filter(|held| held.lease.epoch == lease.epoch)
        {
            held.settled = (offset, metadata.into());
        }
    }

    /// Says that all that is settled is durable, and so may be committed.
    pub fn secure(&self) {
        self.roster().state.lock().held.values_mut().for_each(|held| held.safe = held.settled.clone());
    }

    /// False if a rebalance got in the way. The partitions' next holder then reads from the last commit.
    pub fn commit(&self, waits: bool) -> Result<bool> {
        match self.roster().commit(self.client(), if waits { CommitMode::Sync } else { CommitMode::Async }) {
            Err(KafkaError::ConsumerCommit(
                Code::RebalanceInProgress
                | Code::IllegalGeneration
                | Code::UnknownMemberId
                | Code::AssignmentLost,
            )) => Ok(false),
            committed => committed.map(|()| true).map_err(|error| {
                Error::failed(self.roster().complaints.explain(format!("can't commit offsets: {error}")))
            }),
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

    /// Commits for the last time, through an outage if need be.
    pub fn commit_at_last(&self) -> Result {
        let since = self.roster().state.lock().refused_since.unwrap_or_else(Instant::now);
        loop {
            match self.commit(true) {
                Err(_)
                    if since.elapsed() < self.roster().subscription.patience
                        && !self.roster().watch.is_interrupted.load(SeqCst) =>
                {
                    std::thread::sleep(Duration::from_millis(200))
                }
                Ok(false) => {
                    tracing::warn!("the group is rebalancing, so the last messages may be read again");
                    return Ok(());
                }
                committed => return committed.map(drop),
            }
        }
    }

    /// Goes back to the safe offsets, so that what was handed out after them comes again.
    pub fn rewind(&self) -> Result {
        let mut state = self.roster().state.lock();
        state.held.values_mut().for_each(|held| held.handed_out = held.safe.0);
        let offsets =
            cluster::list(state.held.iter().map(|(place, held)| (place, Offset::Offset(held.safe.0), "")));
        drop(state);
        if offsets.count() == 0 {
            Ok(())
        } else {
            self.client().seek_partitions(offsets, Duration::from_secs(5)).map(drop).or_failed("can't seek")
        }
    }

    /// Forgets its partitions, so that nothing more is committed for them.
    pub fn abandon(&self) {
        self.roster().state.lock().held.clear();
    }

    /// Tells the group that this member is gone, so that the others need not wait for its session to end.
    pub fn leave(&self) {
        let (client, since) = (self.client(), Instant::now());
        self.roster().watch.halt.store(true, SeqCst);
        if client.close_queue().is_ok() {
            while !client.closed() && since.elapsed() < Duration::from_secs(3) {
                client.poll(Duration::from_millis(5));
            }
        }
    }

    /// Whether a rebalance is waiting for `secure`.
    pub fn is_handing_over(&self) -> bool {
        self.roster().is_handing_over.load(SeqCst)
    }

    /// The metadata of every partition: as settled here if it is held, and as committed if not.
    pub fn metadata(&self) -> HashMap<Place, Arc<str>> {
        let state = self.roster().state.lock();
        let own = state.held.iter().map(|(place, held)| (place, &held.settled));
        state
            .commits
            .iter()
            .chain(own)
            .map(|(place, (_, metadata))| (place.clone(), metadata.clone()))
            .collect()
    }

    /// For each held partition, how many messages are not settled yet.
    pub fn lag(&self) -> Vec<(String, i32, i64)> {
        let state = self.roster().state.lock();
        let lag = |(place, held): (&Place, &super::roster::Held)| {
            (place.0.to_string(), place.1, (state.highs.get(place).unwrap_or(&0) - held.settled.0).max(0))
        };
        state.held.iter().map(lag).collect()
    }
}

fn survey(member: &Weak<Member>) {
    let mut heard_at = Instant::now();
    loop {
        std::thread::sleep(SURVEY_INTERVAL);
        let Some(member) = member.upgrade().filter(|member| !member.roster().watch.halt.load(SeqCst)) else {
            return;
        };
        let (client, roster) = (member.client(), member.roster());
        let answers = cluster::places(client).and_then(|places| {
            Ok((cluster::committed(client, &places)?, cluster::offsets_at(client, &places, Offset::End)?))
        });
        let mut state = roster.state.lock();
        match answers {
            Ok(answers) => ((state.commits, state.highs), heard_at) = (answers, Instant::now()),
            Err(error) if heard_at.elapsed() >= roster.subscription.patience => {
                state.failure = Some(Error::failed(
                    roster
                        .complaints
                        .explain(format!("{} is out of reach: {error}", roster.subscription.brokers)),
                ));
            }
            Err(_) => {}
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // Dropping a client blocks for as long as its broker is down.
        let client = self.client.take();
        std::thread::spawn(move || drop(client));
    }
}
