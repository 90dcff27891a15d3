//! What the rules need for a replay: the references as they are now, and the keys of the entries' runs.

use std::cell::RefCell;
use std::collections::BTreeMap;

use dirtygate_collect::state::StateDir;
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::Result;

use crate::job::{Handle, Job, ReplayKeys, Snapshot, has_key_files};
use crate::stored::unresolved::{Unresolved, is_from_a_run};

/// All the outputs of a replay share it.
pub(super) struct ReplayRules {
    pub snapshot: Snapshot,
    /// `None` if neither the job nor any of its runs has a `unique` rule.
    pub keys: Option<RefCell<ReplayKeys>>,
}

impl ReplayRules {
    /// Fails, before any record is replayed, if one of them couldn't be told from a duplicate.
    pub fn load(
        job: &Job,
        state: Option<&StateDir>,
        unresolved: &Unresolved,
        mut is_replayed: impl FnMut(&Entry) -> bool,
        handle: &Handle,
    ) -> Result<Self> {
        let snapshot = Snapshot::take(job, state, &handle.watch)?;
        if !job.rules.has_unique() && !has_key_files(job) {
            return Ok(Self { snapshot, keys: None });
        }
        let mut runs = BTreeMap::new();
        unresolved.each(handle, |entry| {
            if !runs.contains_key(entry.job_id) && is_replayed(entry) {
                runs.insert(entry.job_id.to_owned(), is_from_a_run(entry));
            }
            Ok(())
        })?;
        let keys = ReplayKeys::load(job, &snapshot, runs, &unresolved.history, &handle.watch)?;
        Ok(Self { snapshot, keys: Some(keys.into()) })
    }
}
