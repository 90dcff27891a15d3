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

/// A key that a record would take.
struct Offer<'a> {
    record: u32,
    rule: u32,
    key: Key<'a>,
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

    /// A rule's tag in the set is this plus its index.
    fn first_tag(&self) -> u64 {
        self.run * self.rules.compiled.list().len() as u64
    }

    /// Adds a key that was stored.
    pub(super) fn restore(&mut self, rule: usize, bytes: &[u8], source: &str, at: At) -> Result {
        let place = Place { source: self.source_id(source), number: at.to_number() };
        self.set.add(Key::new(self.first_tag() + rule as u64, bytes), place)?;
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
        let first_tag = self.first_tag();
        let offers: Vec<Offer> = keys
            .iter()
            .map(|key| Offer {
                record: key.record,
                rule: key.rule as u32,
                key: Key::new(first_tag + key.rule as u64, key.bytes),
            })
            .collect();
        let mut decision = Decision { duplicates: Vec::new(), taken: Vec::with_capacity(offers.len()) };
        let place_of =
            |record: u32| Place { source, number: At::of(&batch.records[record as usize]).to_number() };
        let mut dirty = dirty.iter().copied();
        let mut next_dirty = dirty.next().unwrap_or(u32::MAX);
        let mut start = 0;
        while let [Offer { record, key, .. }, later @ ..] = &offers[start..] {
            if let Some(ahead) = offers.get(start + FAR_AHEAD) {
                self.set.prefetch(ahead.key);
            }
            while next_dirty < *record {
                next_dirty = dirty.next().unwrap_or(u32::MAX);
            }
            let is_clean = next_dirty != *record;
            let is_alone = later.first().is_none_or(|next| next.record != *record);
            // Nearly always, so it has the shortest way.
            if is_clean && is_alone && self.set.add(*key, place_of(*record))? {
                decision.taken.push(start);
                start += 1;
            } else {
                start =
                    self.decide_record(&offers, start, is_clean.then(|| place_of(*record)), &mut decision)?;
            }
        }
        Ok(decision)
    }

    /// Returns where the `offers` of one record end, which begin at `start`. It has a `place` to take them for, unless it is dirty.
    #[inline(never)]
    fn decide_record(
        &mut self,
        offers: &[Offer],
        start: usize,
        mut place: Option<Place>,
        decision: &mut Decision,
    ) -> Result<usize> {
        let record = offers[start].record;
        let end = start + offers[start..].iter().take_while(|offer| offer.record == record).count();
        let taken_before = decision.taken.len();
        for (index, &Offer { rule, key, .. }) in (start..end).zip(&offers[start..]) {
            if let Some(ahead) = offers.get(index + FAR_AHEAD) {
                self.set.prefetch(ahead.key);
            }
            let Some(first) = self.set.get(key)? else {
                decision.taken.push(index);
                continue;
            };
            let rule = rule as usize;
            decision.duplicates.push(KeyFault { record, rule, first: Some(self.in_words(first)) });
            if self.rules.rule(rule).severity == Severity::Dirty {
                place = None;
            }
        }
        let Some(place) = place else {
            decision.taken.truncate(taken_before);
            return Ok(end);
        };
        for &index in &decision.taken[taken_before..] {
            self.set.add(offers[index].key, place)?;
        }
        Ok(end)
    }
}
