//! The counts of a run, and the first thing that went wrong with delivery. Any thread may read them.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use dirtygate_record::error::Error;
use dirtygate_record::{Code, is_same};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::stamp;
use crate::plugin::Plugin;

/// Stray keys could make any number of groups, so past this many a fault is counted by its code alone.
const MAX_GROUPS: usize = 200;

/// What has become of the records so far.
///
/// Always `read = written + skipped + dirty` and `dirty = collected + collect_failed + pending`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counts {
    /// Records read and settled.
    pub read: u64,
    /// Clean records.
    pub written: u64,
    /// Records that the job was told to leave out.
    pub skipped: u64,
    /// Dirty records.
    pub dirty: u64,
    /// Entries that every collector has.
    pub collected: u64,
    /// Entries that a collector refused for good.
    pub collect_failed: u64,
    /// Entries on their way, in memory or in the spool.
    pub pending: u64,
    /// Collected entries that no collector kept whole: sampled out, cut or masked.
    pub unrecoverable: u64,
    /// Those of the clean records that break a rule which only warns.
    pub warned: u64,
}

/// How many clean records break each rule that only warns, by its name.
pub type Warnings = BTreeMap<String, u64>;

/// The entries whose first faults are alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// Empty for a fault of the whole record.
    pub field: String,
    pub code: String,
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

impl Group {
    #[inline]
    pub fn is(&self, field: &str, code: &str, rule: Option<&str>) -> bool {
        is_same(self.field.as_bytes(), field.as_bytes())
            && is_same(self.code.as_bytes(), code.as_bytes())
            && self.rule.as_deref() == rule
    }
}

impl Counts {
    /// These counts and `other`'s together.
    #[doc(hidden)]
    pub fn plus(self, other: Self) -> Self {
        Self {
            read: self.read + other.read,
            written: self.written + other.written,
            skipped: self.skipped + other.skipped,
            dirty: self.dirty + other.dirty,
            collected: self.collected + other.collected,
            collect_failed: self.collect_failed + other.collect_failed,
            pending: self.pending + other.pending,
            unrecoverable: self.unrecoverable + other.unrecoverable,
            warned: self.warned + other.warned,
        }
    }

    /// The counts once the clean records have been taken back out of the output.
    #[doc(hidden)]
    pub fn rolled_back(self) -> Self {
        Self { written: 0, warned: 0, skipped: self.skipped + self.written, ..self }
    }
}

/// A collector that a run has used.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Used {
    #[serde(rename = "type")]
    name: String,
    version: Option<String>,
}

impl Used {
    pub fn of(plugin: &Plugin) -> Self {
        let version = Some(plugin.description.version.clone()).filter(|version| !version.is_empty());
        Self { name: plugin.name.clone(), version }
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn set(&self, count: u64) {
        self.0.store(count, SeqCst);
    }

    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, SeqCst);
    }
}

#[derive(Default)]
pub struct Tally {
    pub written: Counter,
    pub skipped: Counter,
    pub warned: Counter,
    pub warnings: Mutex<Warnings>,
    pub dirty: Counter,
    pub collected: Counter,
    pub collect_failed: Counter,
    /// The two parts of `unrecoverable`: entries that no collector kept whole, and those lost in the spool.
    pub incomplete: Counter,
    pub damaged: Counter,
    /// The entries in the spool, and its size.
    pub spooled: Counter,
    pub spool_bytes: Counter,
    /// This process's entries.
    groups: Mutex<Vec<Group>>,
    used: Mutex<Vec<Used>>,
    pub(super) failure: OnceLock<Error>,
    /// An entry is in no collector and not on disk, so no checkpoint may move past it.
    pub(super) dropped: AtomicBool,
    /// The job is being interrupted, so an outage is not waited out.
    pub(super) hurried: AtomicBool,
}

impl Tally {
    pub fn counts(&self) -> Counts {
        // An entry is counted dirty before anything else, so `dirty` is read last.
        let collected = self.collected.get();
        let collect_failed = self.collect_failed.get();
        let warned = self.warned.get();
        let written = self.written.get();
        let skipped = self.skipped.get();
        let dirty = self.dirty.get();
        Counts {
            read: written.saturating_add(skipped + dirty),
            written,
            skipped,
            dirty,
            collected,
            collect_failed,
            pending: dirty - collected - collect_failed,
            unrecoverable: self.incomplete.get() + self.damaged.get(),
            warned,
        }
    }

    pub(super) fn count_faults<'a>(&self, faults: impl IntoIterator<Item = [&'a str; 3]>) {
        let mut groups = self.groups.lock();
        for [field, code, errors] in faults {
            let rule = if Code::is_of_rule(code) { stamp::first_rule(errors) } else { None };
            let find = |groups: &[Group], field| {
                groups.iter().position(|group| group.is(field, code, rule.as_deref()))
            };
            let kept = if groups.len() < MAX_GROUPS { field } else { "" };
            match find(&groups, field).or_else(|| find(&groups, kept)) {
                Some(at) => groups[at].count += 1,
                None => groups.push(Group { field: kept.into(), code: code.into(), count: 1, rule }),
            }
        }
    }

    /// Largest first.
    pub fn groups(&self) -> Vec<Group> {
        let mut groups = self.groups.lock().clone();
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        groups
    }

    /// The job's collectors in its order, and then each version that one has been swapped for.
    pub fn used(&self) -> Vec<Used> {
        self.used.lock().clone()
    }

    pub(super) fn note_used(&self, plugin: &Plugin) {
        let mut used = self.used.lock();
        let new = Used::of(plugin);
        if !used.contains(&new) {
            used.push(new);
        }
    }

    pub(super) fn fail(&self, error: Error) {
        let _ = self.failure.set(error);
    }
}
