//! `ledger/pruned.json`: the entries that `prune` has deleted, so that a report doesn't take them for lost.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use dirtygate_collect::state;
use dirtygate_record::error::{Context, Result};
use serde::{Deserialize, Serialize};

/// Both maps are by `job_id`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pruned {
    /// How many entries are gone for good.
    pub counts: BTreeMap<String, u64>,
    /// The ids of those that were about to be deleted, and that some collector may still have, or get again.
    pub pending: BTreeMap<String, BTreeSet<String>>,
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

    /// Each run's `job_id` with a number of its entries that were pruned, given which ids are still stored.
    pub fn gone(&self, is_stored: impl Fn(&str) -> bool) -> impl Iterator<Item = (&String, u64)> {
        let pending = self
            .pending
            .iter()
            .map(move |(job_id, ids)| (job_id, ids.iter().filter(|id| !is_stored(id)).count() as u64));
        self.counts.iter().map(|(job_id, count)| (job_id, *count)).chain(pending)
    }
}
