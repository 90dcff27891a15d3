//! The partitions that this member holds: taking them at the right offset, and committing as it gives them up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use dirtygate_kafka_client::Complaints;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::cluster::{self, Client, Place};
use super::{Start, Subscription};
use crate::error::{Context, Error, Result};
use crate::record::{Lease, Watch};

/// How long a rebalance waits for what was handed out to become safe. After that it is read again by another.
const HANDOVER: Duration = Duration::from_secs(8);

/// An offset, and the metadata that goes with it.
pub(super) type Mark = (i64, Arc<str>);

pub(super) struct Held {
    pub lease: Lease,
    pub handed_out: i64,
    pub settled: Mark,
    pub safe: Mark,
    pub committed: Option<Mark>,
    pub is_at_end: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub held: HashMap<Place, Held>,
    pub is_assigned: bool,
    pub is_paused: bool,
    pub failure: Option<Error>,
    /// When the first of an unbroken run of commits failed.
    pub refused_since: Option<Instant>,
    /// What the group has committed, and where the partitions end, as last heard.
    pub commits: HashMap<Place, Mark>,
    pub highs: HashMap<Place, i64>,
    epoch: u64,
}

pub(super) struct Roster {
    pub subscription: Subscription,
    pub watch: Arc<Watch>,
    pub complaints: Complaints,
    pub state: Mutex<State>,
    pub is_handing_over: AtomicBool,
}

pub(super) fn gap(
    group: &str,
    (topic, partition): &Place,
    offset: i64,
    (low, high): (i64, i64),
) -> Option<Error> {
    let what = match offset {
        _ if offset < low => format!(
            "retention has removed offsets {offset} to {} of {topic}/{partition}, which the group {group} had not read",
            low - 1
        ),
        _ if offset > high => format!(
            "the group {group} is at offset {offset} of {topic}/{partition}, which ends at {high}; was the topic made anew?"
        ),
        _ => return None,
    };
    Some(Error::failed(format!("{what}; `dirtygate reset JOB --skip-gaps` goes on from offset {low}")))
}

impl Roster {
    pub fn new(subscription: &Subscription, watch: &Arc<Watch>) -> Self {
        let (subscription, watch) = (subscription.clone(), Arc::clone(watch));
        Self {
            subscription,
            watch,
            complaints: Complaints::default(),
            state: Mutex::default(),
            is_handing_over: AtomicBool::new(false),
        }
    }

    pub fn take(&self, client: &Client, places: &[Place], is_incremental: bool) -> Result {
        let start = self.subscription.start();
        let (committed, lows, highs, timed) = cluster::patiently(client, false, || {
            let at = |at| cluster::offsets_at(client, places, at);
            let timed =
                if let Start::Time(millis) = start { at(Offset::Offset(millis))? } else { HashMap::new() };
            Ok((cluster::committed(client, places)?, at(Offset::Beginning)?, at(Offset::End)?, timed))
        })?;
        let (mut state, group) = (self.state.lock(), &self.subscription.group);
        for place in places {
            let [low, high] = [&lows, &highs].map(|offsets| offsets.get(place).copied().unwrap_or(0));
            let mark = match (committed.get(place), &start) {
                (Some(mark), _) => mark.clone(),
                (None, Start::Earliest) => (low, "".into()),
                (None, Start::Latest | Start::Time(_)) => {
                    (timed.get(place).copied().unwrap_or(high), "".into())
                }
                (None, Start::Offsets(offsets)) => (offsets.get(&place.1).copied().unwrap_or(low), "".into()),
                (None, Start::Nowhere) => {
                    return Err(Error::failed(format!(
                        "the group {group} has no offset for {}/{}, and auto.offset.reset is none",
                        place.0, place.1
                    )));
                }
            };
            gap(group, place, mark.0, (low, high)).map_or(Ok(()), Err)?;
            state.epoch += 1;
            let lease = Lease {
                group: group.as_str().into(),
                topic: place.0.clone(),
                partition: place.1,
                epoch: state.epoch,
                start: mark.clone(),
            };
            let held = Held {
                lease,
                handed_out: mark.0,
                settled: mark.clone(),
                safe: mark,
                committed: committed.get(place).cloned(),
                is_at_end: false,
            };
            state.held.insert(place.clone(), held);
        }
        state.commits.extend(committed);
        let list = cluster::list(
            places.iter().map(|place| (place, Offset::Offset(state.held[place].handed_out), "")),
        );
        let assigned = if is_incremental { client.incremental_assign(&list) } else { client.assign(&list) };
        // A new partition comes unpaused, and one that was held before comes as it was left.
        assigned
            .and_then(|()| if state.is_paused { client.pause(&list) } else { client.resume(&list) })
            .or_failed("can't take the partitions")?;
        state.is_assigned = true;
        let names: Vec<String> = state.held.values().map(|held| held.lease.source()).collect();
        tracing::info!(
            "reading {}",
            if names.is_empty() {
                "no partition; the group's other members have them all".into()
            } else {
                names.join(", ")
            }
        );
        Ok(())
    }

    fn give_up(&self, client: &Client, places: &[Place]) {
        let since = Instant::now();
        if !client.assignment_lost() {
            self.is_handing_over.store(true, SeqCst);
            let is_behind = || {
                self.state
                    .lock()
                    .held
                    .iter()
                    .any(|(place, held)| places.contains(place) && held.safe.0 < held.handed_out)
            };
            while is_behind() && since.elapsed() < HANDOVER && !self.watch.halt.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(5));
            }
            self.is_handing_over.store(false, SeqCst);
            let _ = self.commit(client, CommitMode::Sync);
        }
        self.state.lock().held.retain(|place, _| !places.contains(place));
    }

    pub fn commit(&self, client: &Client, mode: CommitMode) -> KafkaResult<()> {
        let state = self.state.lock();
        let due = state
            .held
            .iter()
            .filter(|(_, held)| held.committed.as_ref() != Some(&held.safe) && !self.subscription.only_looks);
        let due: Vec<(Place, Mark)> = due.map(|(place, held)| (place.clone(), held.safe.clone())).collect();
        drop(state);
        if due.is_empty() {
            return Ok(());
        }
        // Until it is answered the broker may have either offset, so even a return to the old one is due.
        for (place, _) in &due {
            self.state.lock().held.entry(place.clone()).and_modify(|held| held.committed = None);
        }
        client.commit(
            &cluster::list(
                due.iter().map(|(place, (offset, metadata))| (place, Offset::Offset(*offset), &**metadata)),
            ),
            mode,
        )?;
        // Only a commit that was answered is known to have worked.
        for (place, mark) in due.into_iter().filter(|_| matches!(mode, CommitMode::Sync)) {
            let mut state = self.state.lock();
            state.held.entry(place.clone()).and_modify(|held| held.committed = Some(mark.clone()));
            state.commits.insert(place, mark);
        }
        Ok(())
    }
}

impl ClientContext for Roster {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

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
            self.state.lock().is_assigned = false;
            let _ = if is_incremental { client.incremental_unassign(list) } else { client.unassign() };
        }
    }
}
