//! Holds a Kafka job to its limits for the whole consumer group, and moves its offsets.

use std::sync::Arc;

use crate::dirty::limits::{Judge, Limits, Reading};
use crate::dirty::stamp;
use crate::error::{Error, Result};
use crate::kafka::Member;
use crate::record::{Envelope, Lease, Ledger};

/// The window is kept in this many slices, and forgets a slice at a time.
const SLICES: i64 = 10;

pub(super) struct Group {
    pub member: Arc<Member>,
    pub limits: Limits,
    /// An entry in the spool is as good as stored.
    pub trusts_spool: bool,
}

/// The judge of one partition's next records.
#[derive(Clone)]
pub(super) struct PartitionJudge {
    limits: Limits,
    reading: Reading,
    /// Its last slice is the present one.
    own: Ledger,
}

impl Group {
    /// With no lease it judges the group as it stands, by the longest run of any partition.
    pub fn judge(&self, lease: Option<&Lease>) -> PartitionJudge {
        let (now, window) = (stamp::now() / 1000, self.limits.window.as_millis() as i64);
        let (mut reading, mut own) = (Reading::default(), Ledger::default());
        for ((topic, partition), metadata) in self.member.metadata() {
            let mut ledger = Ledger::parse(&metadata);
            ledger.window.retain(|&(start, ..)| now - start < window);
            reading.dirty += ledger.dirty;
            reading.consecutive = reading.consecutive.max(ledger.consecutive);
            ledger.window.iter().for_each(|&(_, read, dirty)| {
                reading.share = (reading.share.0 + dirty, reading.share.1 + read)
            });
            if lease.is_some_and(|lease| lease.topic == topic && lease.partition == partition) {
                own = ledger;
            }
        }
        if own.window.last().is_none_or(|&(start, ..)| now - start >= (window / SLICES).max(1)) {
            own.window.push((now, 0, 0));
        }
        reading.consecutive = lease.map_or(reading.consecutive, |_| own.consecutive);
        PartitionJudge {
            limits: self.limits.clone(),
            reading: Reading { in_window: reading.share.0, ..reading },
            own,
        }
    }

    /// Fails if the group has reached a limit, through this member or another, now or in an earlier run.
    pub fn check(&self) -> Result {
        let reading = self.judge(None).reading;
        let hint = |stop: Error| {
            stop.with_hint("the counts are the whole group's, and last until `dirtygate reset JOB`")
        };
        if reading.dirty > 0 { self.limits.judge(reading).map_err(hint) } else { Ok(()) }
    }

    pub fn judge_end(&self) -> Result {
        self.limits.judge_share(self.judge(None).reading.share)
    }

    /// `last` is the last record that `judge` has counted.
    pub fn advance(&self, lease: &Lease, last: &Envelope, mut judge: PartitionJudge) {
        judge.own.parts = if last.has_more { last.part + 1 } else { 0 };
        self.member.advance(lease, last.offset + i64::from(!last.has_more), &judge.own.to_metadata());
    }
}

impl PartitionJudge {
    fn count(&mut self, read: u64, dirty: u64) {
        let Reading { dirty: all, consecutive, in_window, share } = &mut self.reading;
        (*all, *in_window, *share) = (*all + dirty, *in_window + dirty, (share.0 + dirty, share.1 + read));
        *consecutive = if dirty > 0 { *consecutive + dirty } else { 0 };
        (self.own.dirty, self.own.consecutive) = (self.own.dirty + dirty, *consecutive);
        if let Some(slice) = self.own.window.last_mut() {
            (slice.1, slice.2) = (slice.1 + read, slice.2 + dirty);
        }
    }
}

impl Judge for PartitionJudge {
    fn clean(&mut self, count: u64) -> std::result::Result<(), (u64, Error)> {
        let verdict = self.limits.judge_clean(self.reading.share, count);
        self.count(verdict.as_ref().map_or_else(|(counted, _)| *counted, |()| count), 0);
        verdict
    }

    fn dirty(&mut self) -> Result {
        self.count(1, 1);
        self.limits.judge(self.reading)
    }
}
