//! Decides which records are duplicates. It sees the batches in order, so the threads change nothing.

use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_check::rules::{KeyFault, Keys, Severity};
use dirtygate_keys::{FAR_AHEAD, Key, KeySet, Place};
use dirtygate_record::error::Result;
use dirtygate_record::{Batch, Record};
use serde::{Deserialize, Serialize};

use super::{JobRules, Snapshot};
use crate::job::Job;

/// Where a record is in its source.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum At {
    Line(u64),
    /// For a source that has no lines.
    Record(u64),
}

impl At {
    #[inline]
    pub fn of(record: &Record) -> Self {
        if record.line > 0 { Self::Line(record.line) } else { Self::Record(record.number) }
    }

    #[inline]
    pub fn to_number(self) -> u64 {
        match self {
            Self::Line(line) => line << 1,
            Self::Record(record) => record << 1 | 1,
        }
    }

    pub fn from_number(number: u64) -> Self {
        if number & 1 == 0 { Self::Line(number >> 1) } else { Self::Record(number >> 1) }
    }
}

/// What has come of the keys of a batch.
pub(crate) struct Decision {
    /// In the order of their records.
    pub duplicates: Vec<KeyFault>,
    /// The indexes of the keys that their records now have.
    pub taken: Vec<usize>,
}

/// The keys that records have taken, for all `unique` rules together.
pub(crate) struct TakenKeys {
    pub(super) rules: Arc<JobRules>,
    set: KeySet,
    /// Which run's keys are meant. Only a replay has those of several.
    pub(super) run: u64,
    sources: Vec<String>,
    /// Each name's place in `sources`.
    source_ids: HashMap<String, u64>,
}

impl TakenKeys {
    pub fn new(job: &Job, snapshot: &Snapshot) -> Self {
        Self {
            rules: Arc::clone(&job.rules),
            set: KeySet::new(snapshot.memory_left(job), &snapshot.folder),
            run: 0,
            sources: Vec::new(),
            source_ids: HashMap::new(),
        }
    }

    fn source_id(&mut self, name: &str) -> u64 {
        if self.sources.last().is_some_and(|last| last == name) {
            return self.sources.len() as u64 - 1;
        }
        *self.source_ids.entry(name.into()).or_insert_with(|| {
            self.sources.push(name.into());
            self.sources.len() as u64 - 1
        })
    }

    #[inline(always)]
    fn key<'k>(&self, rule: usize, bytes: &'k [u8]) -> Key<'k> {
        Key::new(self.run * self.rules.compiled.list().len() as u64 + rule as u64, bytes)
    }

    /// Adds a key that was stored.
    pub(super) fn restore(&mut self, rule: usize, bytes: &[u8], source: &str, at: At) -> Result {
        let place = Place { source: self.source_id(source), number: at.to_number() };
        self.set.add(self.key(rule, bytes), place)?;
        Ok(())
    }

    fn in_words(&self, place: Place) -> String {
        let source = &self.sources[place.source as usize];
        match At::from_number(place.number) {
            At::Line(line) => format!("{source} line {line}"),
            At::Record(record) => format!("{source} record {record}"),
        }
    }

    /// A record takes its keys only if it is clean: none of the `dirty` ones, and no duplicate under another rule.
    pub fn decide(&mut self, batch: &Batch, keys: &Keys, dirty: &[u32]) -> Result<Decision> {
        let source = self.source_id(&batch.source.name);
        let hashed: Vec<Key> = keys.iter().map(|key| self.key(key.rule, key.bytes)).collect();
        let mut decision = Decision { duplicates: Vec::new(), taken: Vec::with_capacity(keys.len()) };
        let mut dirty = dirty.iter().copied().peekable();
        let mut next = 0;
        while next < keys.len() {
            let record = keys.get(next).record;
            while dirty.next_if(|&index| index < record).is_some() {}
            let mut is_clean = dirty.peek() != Some(&record);
            let taken_before = decision.taken.len();
            while next < keys.len() && keys.get(next).record == record {
                if let Some(&key) = hashed.get(next + FAR_AHEAD) {
                    self.set.prefetch_place(key);
                }
                match self.set.get(hashed[next])? {
                    None => decision.taken.push(next),
                    Some(first) => {
                        let rule = keys.get(next).rule;
                        is_clean &= self.rules.rule(rule).severity == Severity::Warn;
                        decision.duplicates.push(KeyFault {
                            record,
                            rule,
                            first: Some(self.in_words(first)),
                        });
                    }
                }
                next += 1;
            }
            if !is_clean {
                decision.taken.truncate(taken_before);
            }
            let place = Place { source, number: At::of(&batch.records[record as usize]).to_number() };
            for &index in &decision.taken[taken_before..] {
                self.set.insert(hashed[index], place)?;
            }
        }
        Ok(decision)
    }
}
