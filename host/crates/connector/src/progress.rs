//! How far a run has come, and the place where that is kept.

use std::time::Duration;

use dirtygate_collect::limits::{Judge, Limits};
use dirtygate_collect::{Carryover, Counts, Manager, Warnings};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::{Batch, Position};
use serde::{Deserialize, Serialize};

use crate::Writer;

/// How far a run has come. See `docs/guarantees.md`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Of all the records up to `position`.
    pub counts: Counts,
    /// The dirty records in a row that end there.
    pub consecutive: u64,
    /// What else the limits and the counts go on from.
    #[serde(default)]
    pub carryover: Carryover,
    /// The last settled record.
    pub position: Option<Position>,
    /// The lines that were not records: those before `position`, or all once the input has ended.
    #[serde(default)]
    pub ignored_lines: u64,
    /// The output's columns, once they are fixed.
    pub columns: Option<Vec<String>>,
    /// The columns of a table that were read as instants.
    pub with_offsets: Vec<String>,
    /// Of all the records up to `position`.
    #[serde(default)]
    pub warnings: Warnings,
    /// How much of the run's file of `unique` keys those records have made.
    #[serde(default)]
    pub keys_bytes: u64,
}

impl Progress {
    /// For [`Writer::commit`].
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data")
    }

    /// From [`Writer::track`].
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).or_config(
            "can't resume: the run's row in dirtygate_checkpoint is damaged; pass --restart to start over",
        )
    }
}

/// What a run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It reads and writes.
    Running,
    /// It has ended short of its input, and has written nothing past what is saved.
    Stopped,
    /// All is stored, and the output is about to be put in place.
    Finishing,
    /// The output is in place.
    Finished,
}

/// Why progress is saved.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// [`ProgressStore::is_due`] has said so.
    Due,
    /// The run is about to wait for a collector that is down, and may be killed meanwhile.
    BeforeWaiting,
    /// The run reads no more.
    Last,
}

/// Where a run's records have gone. Both must be durable before the progress that covers them is.
pub struct Outputs<'a> {
    /// Has the clean ones.
    pub writer: &'a mut dyn Writer,
    /// Has the entries of the dirty ones.
    pub manager: &'a Manager,
}

/// What the job says about keeping its progress.
pub struct ProgressOptions<'a> {
    /// `checkpoint-interval`.
    pub interval: Duration,
    /// For a store that has [`SharedLimits`].
    pub limits: &'a Limits,
    /// An entry in the spool is as good as stored, also for a run on another machine.
    pub trusts_spool: bool,
}

/// Keeps how far a run has come: the checkpoint file, the writer's transaction, or the reader's consumer group.
pub trait ProgressStore {
    /// Whether it is time to `save`.
    fn is_due(&self, progress: &Progress, since_saved: Duration) -> bool;

    /// Makes the `outputs` durable, and then `progress`.
    fn save(&mut self, occasion: Occasion, progress: &Progress, outputs: Outputs) -> Result;

    /// The run has begun, is finishing or has finished.
    fn reach(&mut self, _phase: Phase) -> Result {
        Ok(())
    }

    /// False once the batch's source has passed to another process, so that it must not be settled here.
    fn holds(&self, _batch: &Batch) -> bool {
        true
    }

    /// Has a writer that may refuse commit the rows of a batch, after which the run is at `progress`.
    fn commit(&mut self, _settled: Settled, progress: &mut Progress, outputs: Outputs) -> Result {
        outputs.writer.commit(&progress.to_json())
    }

    /// The records are written or queued, and counted.
    fn advance(&mut self, _settled: Settled) {}

    /// The counts that the limits are held against, if the store keeps them for several processes.
    fn shared_limits(&self) -> Option<&dyn SharedLimits> {
        None
    }
}

/// Limits that hold for all the processes that share an input.
pub trait SharedLimits {
    /// A judge of the batch's records, as it will be once those `ahead` are settled. What it counts is forgotten with it.
    fn judge(&self, batch: &Batch, ahead: &mut dyn Iterator<Item = Settled>) -> Box<dyn Judge>;

    /// Fails if a limit is reached, through this process or another, now or in an earlier run.
    fn check(&self) -> Result;

    /// At the end of the input, fails if the share of dirty records is too large.
    fn check_share(&self) -> Result;
}

/// The first records of a batch, and which of them are dirty.
#[derive(Clone, Copy)]
pub struct Settled<'a> {
    /// All of it.
    pub batch: &'a Batch,
    /// How many of its records.
    pub len: usize,
    /// The indexes of the dirty ones among them, in order.
    pub dirty: &'a [u32],
}

/// How far the limits let records go.
pub struct Trial {
    /// How many were counted, the one that stops the job included.
    pub len: usize,
    /// The limit that was reached.
    pub stop: Option<Error>,
}

impl Settled<'_> {
    /// Shows `judge` the records up to the one that stops the job.
    pub fn count_until_stop(self, judge: &mut dyn Judge) -> Trial {
        self.count_from(0, judge)
    }

    /// Shows `judge` every record, and returns the first limit that was reached.
    pub fn count_all(self, judge: &mut dyn Judge) -> Option<Error> {
        let Trial { mut len, stop } = self.count_from(0, judge);
        while len < self.len {
            len = self.count_from(len, judge).len;
        }
        stop
    }

    fn count_from(self, start: usize, judge: &mut dyn Judge) -> Trial {
        let counted = self.dirty.partition_point(|&index| (index as usize) < start);
        let mut dirty = self.dirty[counted..].iter().map(|&index| index as usize).peekable();
        let mut at = start;
        while at < self.len {
            if dirty.next_if_eq(&at).is_some() {
                at += 1;
                if let Err(stop) = judge.dirty() {
                    return Trial { len: at, stop: Some(stop) };
                }
                continue;
            }
            let end = dirty.peek().copied().unwrap_or(self.len);
            if let Err((counted, stop)) = judge.clean((end - at) as u64) {
                return Trial { len: at + counted as usize, stop: Some(stop) };
            }
            at = end;
        }
        Trial { len: at, stop: None }
    }
}
