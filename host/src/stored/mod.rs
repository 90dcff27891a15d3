//! The entries that a job's collectors hold: which are unresolved, and the records that they were made of.

pub(crate) mod faults;
pub(crate) mod keys;
pub(crate) mod ledger;
pub(crate) mod lock;
pub(crate) mod pruned;
pub(crate) mod restore;
pub(crate) mod unresolved;

use dirtygate_collect::Used;

use crate::job::{Ending, Job, Summary};

/// The summary of a command that has looked at `dirty` stored entries, and written `written` records.
pub(crate) fn summary(job: &Job, written: u64, dirty: u64, ending: Ending) -> Summary {
    let mut summary = Summary::new(&job.name, ending);
    summary.counts.read = written + dirty;
    summary.counts.written = written;
    summary.counts.dirty = dirty;
    summary.counts.collected = dirty;
    let collectors = job.dirty.select().unwrap_or_default();
    summary.collectors = collectors.iter().map(|collector| Used::of(&collector.plugin)).collect();
    summary
}
