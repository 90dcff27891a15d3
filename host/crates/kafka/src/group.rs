//! Keeps a job's progress as its consumer group's offsets, and holds the whole group to the job's limits.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use dirtygate_collect::limits::{Judge, Limits, Reading};
use dirtygate_collect::stamp;
use dirtygate_connector::{
    Occasion, Outputs, Progress, ProgressOptions, ProgressStore, Settled, SharedLimits, perf,
};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::{Batch, Lease};

use crate::Member;
use crate::metadata::{OffsetMetadata, ParsedMetadata};

/// The window is kept in this many slices, and forgets a slice at a time.
const SLICES: i64 = 10;

pub(crate) struct Group {
    member: Arc<Member>,
    limits: Limits,
    interval: Duration,
    /// An entry in the spool is as good as stored.
    trusts_spool: bool,
    parsed: RefCell<ParsedMetadata>,
}

impl Group {
    pub fn new(member: &Arc<Member>, options: &ProgressOptions) -> Self {
        Self {
            member: Arc::clone(member),
            limits: options.limits.clone(),
            interval: options.interval,
            trusts_spool: options.trusts_spool,
            parsed: RefCell::default(),
        }
    }

    /// With no lease it judges the group as it stands, by the longest run of any partition.
    fn partition_judge(&self, lease: Option<&Lease>) -> PartitionJudge {
        let now = stamp::now() / 1000;
        let window = self.limits.window.as_millis() as i64;
        let mut reading = Reading::default();
        let mut own = OffsetMetadata::default();
        let mut parsed = self.parsed.borrow_mut();
        self.member.visit_metadata(|(topic, partition), metadata| {
            let counts = parsed.of(metadata);
            let is_recent = |&&(start, ..): &&(i64, u64, u64)| now - start < window;
            reading.dirty += counts.dirty;
            reading.consecutive = reading.consecutive.max(counts.consecutive);
            for &(_, read, dirty) in counts.window.iter().filter(is_recent) {
                reading.in_window += dirty;
                reading.share = (reading.in_window, reading.share.1 + read);
            }
            if lease.is_some_and(|lease| lease.partition == *partition && lease.topic == *topic) {
                own = OffsetMetadata {
                    window: counts.window.iter().filter(is_recent).copied().collect(),
                    ..*counts
                };
            }
        });
        parsed.rewind();
        if own.window.last().is_none_or(|&(start, ..)| now - start >= (window / SLICES).max(1)) {
            own.window.push((now, 0, 0));
        }
        if lease.is_some() {
            reading.consecutive = own.consecutive;
        }
        PartitionJudge { limits: self.limits.clone(), reading, own }
    }

    /// Lets the offsets move past all that is settled, if the writer and the collectors have it.
    fn secure(&self, Outputs { writer, manager }: Outputs) -> Secured {
        let queued = manager.make_durable();
        let is_delivered = manager.tally.spool_bytes.get() == 0 && manager.health().is_ok();
        let synced = writer.sync();
        if queued.is_ok() && (self.trusts_spool || is_delivered) && synced.is_ok() {
            self.member.secure();
        }
        Secured { queued, synced }
    }
}

/// Whether the entries and the rows could be made durable. What was safe before is committed either way.
struct Secured {
    queued: Result,
    synced: Result,
}

impl ProgressStore for Group {
    fn is_due(&self, _: &Progress, since_saved: Duration) -> bool {
        since_saved >= self.interval || self.member.awaits_commit()
    }

    fn save(&mut self, occasion: Occasion, _: &Progress, outputs: Outputs) -> Result {
        const SPAN: &str = "consumer_loop.commit_offset";
        match occasion {
            Occasion::Due => {
                self.check()?;
                let _span = perf::span(SPAN);
                let synced = self.secure(outputs).synced;
                let committed = self.member.commit_in_time();
                synced.and(committed)
            }
            // A kill meanwhile only has the records since the last commit read again.
            Occasion::BeforeWaiting => outputs.writer.sync(),
            Occasion::Last => {
                let _span = perf::span(SPAN);
                let Secured { queued, synced } = self.secure(outputs);
                let committed = self.member.commit_at_last();
                self.member.leave();
                queued.and(synced).and(committed)
            }
        }
    }

    fn holds(&self, batch: &Batch) -> bool {
        self.member.holds_batch(batch)
    }

    /// Moves the partition's offset past the records, with their counts.
    fn advance(&mut self, settled: Settled) {
        let batch = settled.batch;
        let Some(lease) = &batch.lease else { return };
        let mut judge = self.partition_judge(Some(lease));
        settled.count_all(&mut judge);
        let last = &batch.envelopes[settled.len - 1];
        let mut offset = last.offset;
        if last.has_more {
            judge.own.parts = last.part + 1;
        } else {
            judge.own.parts = 0;
            offset += 1;
        }
        self.member.advance(lease, offset, &judge.own.to_metadata());
        self.member.complete(lease, batch.records.len());
    }

    fn shared_limits(&self) -> Option<&dyn SharedLimits> {
        Some(self)
    }
}

impl SharedLimits for Group {
    fn judge(&self, batch: &Batch, ahead: &mut dyn Iterator<Item = Settled>) -> Box<dyn Judge> {
        let mut judge = self.partition_judge(batch.lease.as_ref());
        for earlier in ahead {
            if is_same_partition(earlier.batch, batch) {
                earlier.count_all(&mut judge);
            } else {
                judge.count_for_group(earlier.len as u64, earlier.dirty.len() as u64);
            }
        }
        Box::new(judge)
    }

    fn check(&self) -> Result {
        let reading = self.partition_judge(None).reading;
        if reading.dirty == 0 {
            return Ok(());
        }
        let hint = "the counts are the whole group's, and last until `dirtygate reset JOB`";
        self.limits.judge(reading).map_err(|stop| stop.with_hint(hint))
    }

    fn check_share(&self) -> Result {
        self.limits.judge_share(self.partition_judge(None).reading.share)
    }
}

fn is_same_partition(one: &Batch, other: &Batch) -> bool {
    let leases = one.lease.as_ref().zip(other.lease.as_ref());
    leases.is_some_and(|(one, other)| one.partition == other.partition && one.topic == other.topic)
}

/// The judge of one partition's next records.
struct PartitionJudge {
    limits: Limits,
    reading: Reading,
    /// Its last slice is the present one.
    own: OffsetMetadata,
}

impl PartitionJudge {
    fn count_for_group(&mut self, read: u64, dirty: u64) {
        let reading = &mut self.reading;
        reading.dirty += dirty;
        reading.in_window += dirty;
        reading.share = (reading.share.0 + dirty, reading.share.1 + read);
    }

    /// The records are all clean, or one that is dirty.
    fn count(&mut self, read: u64, dirty: u64) {
        self.count_for_group(read, dirty);
        let reading = &mut self.reading;
        reading.consecutive = if dirty > 0 { reading.consecutive + dirty } else { 0 };
        self.own.dirty += dirty;
        self.own.consecutive = reading.consecutive;
        if let Some((_, slice_read, slice_dirty)) = self.own.window.last_mut() {
            *slice_read += read;
            *slice_dirty += dirty;
        }
    }
}

impl Judge for PartitionJudge {
    fn clean(&mut self, count: u64) -> std::result::Result<(), (u64, Error)> {
        let verdict = self.limits.judge_clean(self.reading.share, count);
        let counted = match &verdict {
            Ok(()) => count,
            Err((counted, _)) => *counted,
        };
        self.count(counted, 0);
        verdict
    }

    fn dirty(&mut self) -> Result {
        self.count(1, 1);
        self.limits.judge(self.reading)
    }
}
