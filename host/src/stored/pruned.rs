//! `ledger/pruned.json`: the entries that `prune` has deleted, so that none is taken for lost, or for
//! unresolved if it turns up again.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use dirtygate_collect::state;
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::{Context, Result};
use serde::{Deserialize, Serialize};

type IdsByRun = BTreeMap<String, BTreeSet<String>>;

/// Each map is by `job_id`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pruned {
    /// How many entries a run had, all of which are gone.
    pub whole: BTreeMap<String, u64>,
    /// The entries that are gone, of the runs that have others.
    pub gone: IdsByRun,
    /// Those that were about to be deleted, and that some collector may still have, or get again.
    pub pending: IdsByRun,
}

fn has(ids_by_run: &IdsByRun, entry: &Entry) -> bool {
    ids_by_run.get(entry.job_id).is_some_and(|ids| ids.contains(entry.entry_id))
}

fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("ledger/pruned.json")
}

impl Pruned {
    pub fn load(state_dir: &Path) -> Result<Self> {
        let path = path(state_dir);
        match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => serde_json::from_slice(&bytes.or_failed(path.display())?)
                .or_failed(format!("{} is damaged", path.display())),
        }
    }

    pub fn save(&self, state_dir: &Path) -> Result {
        let path = path(state_dir);
        let json = serde_json::to_vec(self).expect("plain data");
        state::replace(&path, &json).or_failed(format!("can't write {}", path.display()))
    }

    /// Whether it was gone. It is back if someone has restored a backup, or saved a file that was open meanwhile.
    pub fn was_gone(&self, entry: &Entry) -> bool {
        self.whole.contains_key(entry.job_id) || has(&self.gone, entry)
    }

    pub fn is_pending(&self, entry: &Entry) -> bool {
        has(&self.pending, entry)
    }

    /// Each run's `job_id` with a number of its entries that were pruned, given which ids are still stored.
    pub fn counts(&self, is_stored: impl Fn(&str) -> bool) -> Vec<(&String, u64)> {
        let mut counts: Vec<_> = self.whole.iter().map(|(job_id, count)| (job_id, *count)).collect();
        for (job_id, ids) in self.gone.iter().chain(&self.pending) {
            counts.push((job_id, ids.iter().filter(|id| !is_stored(id)).count() as u64));
        }
        counts
    }
}
