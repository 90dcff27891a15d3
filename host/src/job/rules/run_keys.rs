//! The keys that a run's records have taken: at hand to decide by, and in a file for a resume or a replay.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use dirtygate_check::rules::{KeyColumn, Keys};
use dirtygate_connector::{Progress, Settled, Watch};
use dirtygate_record::error::{Error, ErrorKind, Result};
use dirtygate_record::{Batch, Mask};

use super::key_file::{Extent, KeyFileReader, KeyFileWriter, StoredKey, path_of};
use super::taken::At;
use super::{Decision, JobRules, ReplayedKey, Snapshot, TakenKeys};
use crate::job::{Job, ledger_files};

/// For each rule by its index, the kind of a file's keys that are its own.
pub(super) struct KindsByRule(Vec<Option<usize>>);

impl KindsByRule {
    pub fn find(rules: &JobRules, kinds: &[Vec<KeyColumn>]) -> Self {
        let mut by_rule = vec![None; rules.compiled.list().len()];
        for (index, rule) in rules.unique() {
            by_rule[index] = kinds.iter().position(|columns| rules.is_served_by(rule, columns));
        }
        Self(by_rule)
    }

    pub fn without(self, given_up: &[usize]) -> Self {
        Self(self.0.into_iter().map(|kind| kind.filter(|kind| !given_up.contains(kind))).collect())
    }

    pub fn has(&self, rule: usize) -> bool {
        self.0[rule].is_some()
    }

    /// Gives a stored key to each rule that it is of.
    pub fn restore(&self, source: &str, key: &StoredKey, taken: &mut TakenKeys, watch: &Watch) -> Result {
        if watch.halt.load(Relaxed) {
            return Err(Error::interrupted());
        }
        for (rule, _) in self.0.iter().enumerate().filter(|(_, kind)| **kind == Some(key.kind)) {
            taken.restore(rule, key.bytes, source, key.at)?;
        }
        Ok(())
    }
}

pub(crate) struct RunKeys {
    taken: TakenKeys,
    /// `None` in a dry run, and in a run that began with no `unique` rule.
    file: Option<(KeyFileWriter, KindsByRule)>,
}

impl RunKeys {
    /// For a run that writes nothing to `state-dir`.
    pub fn in_memory(job: &Job, snapshot: &Snapshot) -> Self {
        Self { taken: TakenKeys::new(job, snapshot), file: None }
    }

    /// The keys of the run `job_id` at its `progress`. Nothing is written yet.
    pub fn open(
        job: &Job,
        snapshot: &Snapshot,
        job_id: &str,
        progress: &Progress,
        watch: &Watch,
    ) -> Result<Self> {
        let rules = &job.rules;
        let mut keys = Self::in_memory(job, snapshot);
        if progress.position.is_none() {
            let kinds: Vec<_> = rules.unique().map(|(_, rule)| rules.key_columns(rule)).collect();
            let by_rule = KindsByRule::find(rules, &kinds);
            keys.file = Some((KeyFileWriter::new(path_of(&job.state_dir, job_id), kinds), by_rule));
            return Ok(keys);
        }

        match keys.restore(job, job_id, progress.keys_bytes, watch) {
            Err(error) if error.kind() == ErrorKind::Config && rules.needs_keys() => {
                return Err(Error::config(format!("can't resume: {error}; pass --restart to start over")));
            }
            Err(error) if error.kind() != ErrorKind::Config => return Err(error),
            _ => {}
        }
        for (index, rule) in rules.unique() {
            if !keys.file.as_ref().is_some_and(|(_, by_rule)| by_rule.has(index)) {
                tracing::warn!("rule \"{}\" doesn't know the keys from before the resume", rule.name);
            }
        }
        Ok(keys)
    }

    /// Adds the keys that replays have taken while the run was stopped.
    pub fn add_replayed(&mut self, job: &Job, job_id: &str) -> Result {
        if job.rules.needs_keys() && ledger_files::is_unsettled(&job.state_dir)? {
            return Err(Error::config(
                "a replay was cut short, so it is not known which keys its rows have taken; replay again first",
            ));
        }
        let mut unknowing = BTreeSet::new();
        ReplayedKey::each(&job.state_dir, |key| {
            if key.job_id == job_id {
                unknowing.extend(key.restore(&mut self.taken)?);
            }
            Ok(())
        })?;
        for rule in unknowing {
            tracing::warn!(
                "rule \"{}\" doesn't know the keys of rows that were replayed without it",
                job.rules.rule(rule).name
            );
        }
        Ok(())
    }

    fn restore(&mut self, job: &Job, job_id: &str, len: u64, watch: &Watch) -> Result {
        let path = path_of(&job.state_dir, job_id);
        let reader = KeyFileReader::open(path.clone(), Extent::Until(len))?;
        let by_rule = KindsByRule::find(&job.rules, &reader.kinds);
        let kind_count = reader.kinds.len();
        let given_up = reader.each(|source, key| by_rule.restore(source, &key, &mut self.taken, watch))?;
        let by_rule = by_rule.without(&given_up);
        let mut writer = KeyFileWriter::after(path, len);
        for kind in (0..kind_count).filter(|kind| !by_rule.0.contains(&Some(*kind))) {
            writer.give_up(kind);
        }
        self.file = Some((writer, by_rule));
        Ok(())
    }

    pub fn decide(&mut self, batch: &Batch, keys: &Keys, dirty: &[u32]) -> Result<Decision> {
        if let Some((writer, _)) = &mut self.file {
            writer.write()?;
        }
        self.taken.decide(batch, keys, dirty)
    }

    /// Adds the keys that the `settled` records have taken to the file, and returns its length with them.
    pub fn note(&mut self, settled: Settled, keys: &Keys, taken: &[usize]) -> u64 {
        let Some((writer, by_rule)) = &mut self.file else { return 0 };
        let mut dirty = settled.dirty.iter().copied().peekable();
        let taken = taken.iter().map(|&index| keys.get(index));
        let stored = taken.take_while(|key| (key.record as usize) < settled.len).filter_map(|key| {
            while dirty.next_if(|&index| index < key.record).is_some() {}
            Some(StoredKey {
                kind: by_rule.0[key.rule]?,
                bytes: key.bytes,
                at: At::of(&settled.batch.records[key.record as usize]),
                is_refused: dirty.peek() == Some(&key.record),
            })
        });
        writer.push(&settled.batch.source.name, stored);
        writer.len()
    }

    /// Comes before any progress that names the file's length.
    pub fn sync(&mut self) -> Result {
        self.file.as_mut().map_or(Ok(()), |(writer, _)| writer.sync())
    }

    /// The input has ended.
    pub fn end(&mut self) -> Result {
        self.file.as_mut().map_or(Ok(()), |(writer, _)| writer.end())
    }

    /// The run has finished with so many `dirty` records. The file stays only if a replay may need it.
    pub fn finish(self, job: &Job, dirty: u64) {
        let rules = &job.rules;
        let mut columns = rules.unique().flat_map(|(_, rule)| rules.compiled.columns_of(rule));
        let is_secret = columns.any(|column| job.validator.masks().of_value(&column.name, "") == Mask::All);
        if let Some((writer, _)) = self.file
            && (dirty == 0 || is_secret || matches!(job.dirty.first_readable(), Ok(None)))
        {
            writer.remove();
        }
    }
}
