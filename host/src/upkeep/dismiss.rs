//! `dirtygate dismiss`: resolves entries without writing their records.

use std::collections::BTreeSet;

use dirtygate_plugin_api::Entry;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::fold;

use crate::job::{Ending, Handle, Job, Summary};
use crate::stored::faults::{Fault, faults};
use crate::stored::keys::release_keys;
use crate::stored::ledger;
use crate::stored::lock::LedgerLock;
use crate::stored::summary;
use crate::stored::unresolved::{Filter, Purpose, Unresolved};

/// An entry is dismissed if it meets all of these.
pub(crate) struct Dismissal {
    pub filter: Filter,
    /// With none, any.
    pub entry_ids: BTreeSet<String>,
    /// One and the same fault has all three.
    pub field: Option<String>,
    pub code: Option<String>,
    pub rule: Option<String>,
    /// It is meant for every entry, although nothing narrows it.
    pub is_all: bool,
}

impl Dismissal {
    fn takes(&self, entry: &Entry) -> bool {
        let is_meant = |fault: &Fault| {
            self.code.as_ref().is_none_or(|code| *code == fault.code)
                && self.rule.as_deref().is_none_or(|rule| fault.rule.as_deref() == Some(rule))
                && self
                    .field
                    .as_deref()
                    .is_none_or(|field| fault.field.as_deref().map(fold) == Some(fold(field)))
        };
        (self.entry_ids.is_empty() || self.entry_ids.contains(entry.entry_id))
            && faults(entry).iter().any(is_meant)
    }

    fn is_narrowed(&self) -> bool {
        !self.entry_ids.is_empty()
            || [&self.field, &self.code, &self.rule].iter().any(|part| part.is_some())
            || !self.filter.is_empty()
    }
}

pub(crate) fn dismiss(job: &Job, dismissal: &Dismissal, handle: &Handle) -> Result<Summary> {
    if !dismissal.is_all && !dismissal.is_narrowed() {
        return Err(Error::config(
            "say which entries to dismiss: --entry, --field, --code, --rule, --source, or --all",
        ));
    }
    let lock = LedgerLock::to_change(job, handle)?;
    let unresolved = Unresolved::open(job, &dismissal.filter, Purpose::Report, lock)?;
    let mut entry_ids = Vec::new();
    let mut unmatched = dismissal.entry_ids.clone();
    unresolved.each(handle, |entry| {
        if dismissal.takes(entry) {
            // An id is a word of a ledger's line.
            if entry.entry_id.is_empty() || entry.entry_id.contains(char::is_whitespace) {
                return Err(Error::config(
                    "these entries have no entry_id of ours, so they can only be reported",
                ));
            }
            unmatched.remove(entry.entry_id);
            entry_ids.push(entry.entry_id.to_owned());
        }
        Ok(())
    })?;

    unmatched.retain(|id| !unresolved.ledger.is_closed(id));
    if let Some(id) = unmatched.first() {
        return Err(Error::config(format!(
            "no unresolved entry of this job has the id \"{id}\", so none is dismissed"
        )));
    }
    if entry_ids.is_empty() {
        tracing::info!("no unresolved entry matches, so none is dismissed");
    } else {
        ledger::dismiss(&job.state_dir, &entry_ids)?;
        tracing::info!("dismissed {} entries", entry_ids.len());
        release_keys(job);
    }
    Ok(summary(job, 0, entry_ids.len() as u64, Ending::Finished))
}
