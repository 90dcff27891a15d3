//! `dirtygate prune`: deletes old entries that are closed.
//!
//! The steps come in an order that a kill can cut anywhere: the entries are noted as pending in `pruned.json`, the
//! collectors delete them, and the ledger then forgets those that none of them has or can get again.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dirtygate_collect::plugin::TimeLimit;
use dirtygate_collect::{Selected, stamp};
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::{Error, Result};

use crate::job::{Checkpoint, Ending, Handle, History, Job, Status, Summary};
use crate::stored::keys::release_keys;
use crate::stored::ledger::{self, Ledger};
use crate::stored::lock::LedgerLock;
use crate::stored::pruned::Pruned;
use crate::stored::summary;
use crate::stored::unresolved::{has_undelivered, is_closed, readable_collector};

type Keys = HashSet<[u64; 2]>;

pub(crate) struct Pruning {
    pub older_than: Duration,
    pub takes_unresolved: bool,
    pub is_dry: bool,
}

struct Prune<'a> {
    job: &'a Job,
    pruning: &'a Pruning,
    handle: &'a Handle,
    collectors: Vec<Selected>,
    history: History,
    ledger: Ledger,
    pruned: Pruned,
}

/// What a look at the collectors has found.
#[derive(Default)]
struct Choice {
    due: Keys,
    /// Their ids, by `job_id`.
    due_ids: HashMap<String, Vec<String>>,
    /// Entries that stay, although an earlier `prune` was about to delete them.
    spared: Keys,
    /// Old entries that stay, since they are unresolved.
    unresolved: Keys,
    /// Old entries that stay, since nothing tells one from another.
    without_id: u64,
}

pub(crate) fn prune(job: &Job, pruning: &Pruning, handle: &Handle) -> Result<Summary> {
    let collectors = job.dirty.select()?;
    readable_collector(job)?;
    let _lock =
        if pruning.is_dry { LedgerLock::to_read(job, handle)? } else { LedgerLock::to_change(job, handle)? };
    let mut prune = Prune {
        job,
        pruning,
        handle,
        collectors,
        history: History::load(job)?,
        ledger: Ledger::load(&job.state_dir)?,
        pruned: Pruned::load(&job.state_dir)?,
    };
    // A run may finish, or the spool be delivered, while this is at work. So both are looked at first.
    let open_runs = prune.open_runs()?;
    let was_all_delivered = !has_undelivered(job);
    let mut choice = prune.choose()?;
    for (job_id, ids) in choice.due_ids.drain() {
        prune.pruned.pending.entry(job_id).or_default().extend(ids);
    }
    prune.warn_of_what_stays(&choice);

    let can_delete = prune.collectors.iter().any(|collector| collector.plugin.description.can_delete);
    let deleted = if can_delete { choice.due.len() } else { 0 };
    if can_delete && !pruning.is_dry && !prune.pruned.pending.is_empty() {
        prune.pruned.save(&job.state_dir)?;
        prune.delete(&choice)?;
        let stored = prune.read_back(&choice)?;
        release_keys(job);
        if was_all_delivered && prune.is_each_accounted_for() {
            prune.forget(&stored, &open_runs)?;
        }
    }
    let stay = match choice.unresolved.len() {
        0 => String::new(),
        count => format!("; {count} as old are unresolved, and stay without --unresolved"),
    };
    tracing::info!("{} {deleted} entries{stay}", if pruning.is_dry { "would prune" } else { "pruned" });
    Ok(summary(job, 0, deleted as u64, Ending::Finished))
}

impl Prune<'_> {
    /// The runs whose entries may be made again, with the same ids: a group's, and one that may yet be resumed.
    fn open_runs(&self) -> Result<HashSet<String>> {
        let unfinished = Checkpoint::load_unfinished(&self.job.state_dir)?;
        let in_group = self.history.runs.iter().filter(|run| run.has_group).map(|run| run.job_id.clone());
        Ok(in_group.chain(unfinished.map(|last| last.job_id)).collect())
    }

    fn each_stored(&self, collector: &Selected, mut visit: impl FnMut(&Entry)) -> Result {
        collector.plugin.read(&collector.config, &self.job.name, |entries| {
            if self.handle.watch.halt.load(Relaxed) {
                return Err(Error::interrupted());
            }
            entries.iter().for_each(|entry| visit(&entry));
            Ok(())
        })
    }

    fn readable(&self) -> impl Iterator<Item = &Selected> {
        self.collectors.iter().filter(|collector| collector.plugin.description.can_read)
    }

    fn choose(&self) -> Result<Choice> {
        let cutoff = i128::from(stamp::now()) - self.pruning.older_than.as_micros() as i128;
        let mut choice = Choice::default();
        for collector in self.readable() {
            self.each_stored(collector, |entry| {
                let is_old = i128::from(entry.create_time) < cutoff;
                let is_due = is_old
                    && (self.pruning.takes_unresolved || is_closed(entry, &self.ledger, &self.history));
                let key = ledger::key(entry.entry_id);
                if entry.entry_id.is_empty() {
                    choice.without_id += u64::from(is_old);
                } else if is_due || self.pruned.was_gone(entry) {
                    if choice.due.insert(key) {
                        choice.due_ids.entry(entry.job_id.into()).or_default().push(entry.entry_id.into());
                    }
                } else {
                    if is_old {
                        choice.unresolved.insert(key);
                    }
                    if self.pruned.is_pending(entry) {
                        choice.spared.insert(key);
                    }
                }
            })?;
        }
        Ok(choice)
    }

    fn warn_of_what_stays(&self, choice: &Choice) {
        for Selected { plugin, .. } in &self.collectors {
            if !plugin.description.can_delete && !choice.due.is_empty() {
                tracing::warn!(
                    "collector \"{}\" can't delete, so {} entries are left in it",
                    plugin.name,
                    choice.due.len()
                );
            }
        }
        if choice.without_id > 0 {
            tracing::warn!(
                "{} entries are left, since they have no entry_id, as in ChunJun's seven-column table",
                choice.without_id
            );
        }
    }

    /// Those of an earlier `prune` are among them: it may have been killed between two collectors.
    fn delete(&self, choice: &Choice) -> Result {
        let pending = self.pruned.pending.values().flatten();
        let entry_ids: Vec<String> =
            pending.filter(|id| !choice.spared.contains(&ledger::key(id))).cloned().collect();
        for Selected { plugin, config } in
            self.collectors.iter().filter(|one| one.plugin.description.can_delete)
        {
            plugin.delete(config, &self.job.name, &entry_ids, TimeLimit::None).map_err(|why| {
                Error::failed(format!("collector \"{}\" can't delete its entries: {why}", plugin.name))
            })?;
        }
        Ok(())
    }

    /// The pending entries that some collector still has. A collector's word that it has deleted one is not enough.
    fn read_back(&self, choice: &Choice) -> Result<Keys> {
        let mut stored = Keys::new();
        for collector in self.readable() {
            let mut undeleted = 0;
            self.each_stored(collector, |entry| {
                if self.pruned.is_pending(entry) {
                    let key = ledger::key(entry.entry_id);
                    undeleted += u64::from(choice.due.contains(&key));
                    stored.insert(key);
                }
            })?;
            if undeleted > 0 && collector.plugin.description.can_delete {
                let name = &collector.plugin.name;
                return Err(Error::failed(format!(
                    "collector \"{name}\" still has {undeleted} of the entries that it was to delete"
                )));
            }
        }
        Ok(stored)
    }

    /// Whether every collector has either deleted the entries, or shown which it still has.
    fn is_each_accounted_for(&self) -> bool {
        self.collectors
            .iter()
            .map(|one| &one.plugin.description)
            .all(|about| about.can_read || about.can_delete)
    }

    /// Takes the entries that are gone for good out of the ledger.
    fn forget(mut self, stored: &Keys, open_runs: &HashSet<String>) -> Result {
        let Pruned { whole, gone, pending } = &mut self.pruned;
        let mut forgotten = Keys::new();
        for (job_id, ids) in pending.iter_mut().filter(|(job_id, _)| !open_runs.contains(*job_id)) {
            for id in ids.extract_if(.., |id| !stored.contains(&ledger::key(id))) {
                forgotten.insert(ledger::key(&id));
                gone.entry(job_id.clone()).or_default().insert(id);
            }
        }
        pending.retain(|_, ids| !ids.is_empty());

        // A run that has no entry left needs no more than a count. One that was killed may have more than it counted.
        for run in
            self.history.runs.iter().filter(|run| matches!(run.status, Status::Finished | Status::Rejected))
        {
            let count = gone.get(&run.job_id).map_or(0, |ids| ids.len() as u64);
            if count > 0 && run.counts().is_some_and(|counts| counts.dirty == count) {
                whole.insert(run.job_id.clone(), count);
            }
        }
        gone.retain(|job_id, _| !whole.contains_key(job_id));
        self.ledger.forget(&forgotten, &self.job.state_dir)?;
        self.pruned.save(&self.job.state_dir)
    }
}
