//! The thread that asks what the group has committed and where the held partitions end, and so notices an outage.

use std::sync::Weak;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use dirtygate_record::error::Error;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::Member;
use super::assignment::Client;
use super::cluster::{self, TopicPartition};

const INTERVAL: Duration = Duration::from_secs(1);
/// A broker keeps the offsets of a group with no members for as little as a minute after their last commit.
const RECOMMIT_INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn run(member: &Weak<Member>) {
    let mut heard_at = Instant::now();
    let mut recommitted_at = Instant::now();
    loop {
        std::thread::sleep(INTERVAL);
        let Some(member) = member.upgrade() else { return };
        let client = member.client();
        let assignment = client.context();
        let connection = &assignment.connection;
        if connection.watch.halt.load(SeqCst) {
            return;
        }
        if let Err(why) = refresh(client) {
            if heard_at.elapsed() >= connection.subscription.patience {
                assignment.state.lock().failure = Some(Error::failed(connection.complaints.explain(why)));
            }
            continue;
        }
        heard_at = Instant::now();
        if connection.subscription.partitions.is_some() && recommitted_at.elapsed() >= RECOMMIT_INTERVAL {
            assignment.recommit(client);
            recommitted_at = Instant::now();
        }
    }
}

/// Asks no partition's leader but those of the held ones. The error says who didn't answer.
fn refresh(client: &Client) -> Result<(), String> {
    let assignment = client.context();
    let brokers = &assignment.connection.subscription.brokers;
    let commits = cluster::partitions(client)
        .and_then(|partitions| cluster::committed(client, &partitions))
        .map_err(|error| format!("{brokers} is out of reach: {error}"))?;
    let held: Vec<TopicPartition> = {
        let mut state = assignment.state.lock();
        state.commits = commits;
        state.held.keys().cloned().collect()
    };
    let highs = cluster::offsets_at(client, &held, Offset::End).map_err(|error| {
        cluster::explain_leaderless(client, &held)
            .unwrap_or_else(|| format!("a leader of {} is out of reach: {error}", cluster::names(&held)))
    })?;
    assignment.state.lock().highs = highs;
    Ok(())
}
