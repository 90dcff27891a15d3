//! Lets go of a run's `unique` keys once it has no unresolved entry.

use std::collections::{HashMap, HashSet};

use dirtygate_record::error::Result;

use super::ledger::{self, Ledger};
use super::pruned::Pruned;
use super::unresolved::{is_closed, readable_collector};
use crate::job::{History, Job, has_key_files, remove_unneeded_keys};

/// For a command that has closed entries, and still has the ledger's lock. Keys that stay only take room.
pub(crate) fn release_keys(job: &Job) {
    if has_key_files(job)
        && let Err(error) = try_release(job)
    {
        tracing::warn!("the keys of runs that have no unresolved entry are still kept: {error}");
    }
}

/// An entry that the collector lacks for now may be back, so each that a run has counted must be accounted for.
fn try_release(job: &Job) -> Result {
    let history = History::load(job)?;
    let ledger = Ledger::load(&job.state_dir)?;
    let pruned = Pruned::load(&job.state_dir)?;
    let mut seen = HashSet::new();
    let mut closed: HashMap<String, u64> = HashMap::new();
    let mut open = HashSet::new();
    let collector = readable_collector(job)?;
    collector.plugin.read(&collector.config, &job.name, |entries| {
        for entry in
            entries.iter().filter(|entry| !pruned.was_gone(entry) && seen.insert(ledger::key(entry.entry_id)))
        {
            if is_closed(&entry, &ledger, &history) {
                *closed.entry(entry.job_id.into()).or_default() += 1;
            } else if !open.contains(entry.job_id) {
                open.insert(entry.job_id.to_owned());
            }
        }
        Ok(())
    })?;
    for (job_id, count) in pruned.counts(|id| seen.contains(&ledger::key(id))) {
        *closed.entry(job_id.clone()).or_default() += count;
    }
    remove_unneeded_keys(job, &history, |run| {
        let closed = closed.get(&run.job_id).copied().unwrap_or(0);
        !open.contains(&run.job_id) && run.counts().is_some_and(|counts| closed >= counts.dirty)
    })
}
