//! The thread that asks what the group has committed and where the held partitions end, and so notices an outage.

use std::sync::Weak;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::Member;
use super::cluster::{self, Client, Place};
use crate::error::Error;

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
        let roster = client.context();
        if roster.watch.halt.load(SeqCst) {
            return;
        }
        if let Err(why) = look(client) {
            if heard_at.elapsed() >= roster.subscription.patience {
                roster.state.lock().failure = Some(Error::failed(roster.complaints.explain(why)));
            }
            continue;
        }
        heard_at = Instant::now();
        if roster.subscription.partitions.is_some() && recommitted_at.elapsed() >= RECOMMIT_INTERVAL {
            roster.recommit(client);
            recommitted_at = Instant::now();
        }
    }
}

/// Asks no partition's leader but those of the held ones. The error says who didn't answer.
fn look(client: &Client) -> Result<(), String> {
    let roster = client.context();
    let brokers = &roster.subscription.brokers;
    let commits = cluster::places(client)
        .and_then(|places| cluster::committed(client, &places))
        .map_err(|error| format!("{brokers} is out of reach: {error}"))?;
    let held: Vec<Place> = {
        let mut state = roster.state.lock();
        state.commits = commits;
        state.held.keys().cloned().collect()
    };
    let highs = cluster::offsets_at(client, &held, Offset::End).map_err(|error| {
        cluster::explain_leaderless(client, &held)
            .unwrap_or_else(|| format!("a leader of {} is out of reach: {error}", cluster::names(&held)))
    })?;
    roster.state.lock().highs = highs;
    Ok(())
}
