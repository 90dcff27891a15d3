//! The keys that a replay holds its records to: those of the rows that each entry's own run wrote, and of earlier replays.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use dirtygate_check::rules::{KeyColumn, Keys, Severity, join_key, split_key};
use dirtygate_connector::Watch;
use dirtygate_record::Batch;
use dirtygate_record::error::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::key_file::{Extent, KeyFileReader, path_of};
use super::run_keys::KindsByRule;
use super::taken::At;
use super::{Decision, Snapshot, TakenKeys};
use crate::job::{History, Job, Status, ledger_files};

/// A key that a replayed row has taken. It is a line of the ledger, so it counts exactly if the row does.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReplayedKey {
    /// The run of the row's entry.
    pub job_id: String,
    columns: Vec<KeyColumn>,
    values: Vec<String>,
    source: String,
    #[serde(flatten)]
    at: At,
}

impl ReplayedKey {
    pub fn to_line(&self) -> String {
        format!("key {}", serde_json::to_string(self).expect("plain data"))
    }

    /// `None` for a line of another kind.
    pub fn from_line(line: &str) -> Option<Result<Self>> {
        let parsed = serde_json::from_str(line.strip_prefix("key ")?);
        Some(parsed.map_err(|_| Error::failed("one of the ledger's lines for a key is damaged")))
    }

    pub(super) fn each(state_dir: &Path, mut visit: impl FnMut(Self) -> Result) -> Result {
        ledger_files::each_line(&ledger_files::logs(state_dir)?, |_, line| match Self::from_line(line) {
            Some(key) => visit(key?),
            None => Ok(()),
        })
    }

    pub(super) fn restore(&self, taken: &mut TakenKeys) -> Result {
        let rules = Arc::clone(&taken.rules);
        for (index, _) in rules.unique().filter(|(_, rule)| rules.is_served_by(rule, &self.columns)) {
            taken.restore(index, &join_key(&self.values), &self.source, self.at)?;
        }
        Ok(())
    }
}

pub(crate) struct ReplayKeys {
    taken: TakenKeys,
    /// By `job_id`, the number that a run has in `taken`.
    runs: HashMap<String, u64>,
}

impl ReplayKeys {
    /// `runs` has the `job_id` of each entry that is to be replayed, and whether that is a run which wrote rows.
    pub fn load(
        job: &Job,
        snapshot: &Snapshot,
        runs: impl IntoIterator<Item = (String, bool)>,
        history: &History,
        watch: &Watch,
    ) -> Result<Self> {
        let mut keys = Self { taken: TakenKeys::new(job, snapshot), runs: HashMap::new() };
        let mut unknowing = Vec::new();
        for (job_id, has_rows) in runs {
            keys.turn_to(&job_id);
            if has_rows {
                let is_finished =
                    history.index(&job_id).is_some_and(|at| history.runs[at].status == Status::Finished);
                let extent = if is_finished { Extent::Whole } else { Extent::AsFarAsItGoes };
                unknowing.extend(keys.restore_run(job, &job_id, extent, watch)?);
            }
        }
        unknowing.sort_unstable();
        unknowing.dedup();
        for rule in unknowing {
            tracing::warn!(
                "rule \"{}\" doesn't know the keys of some of the entries' runs",
                job.rules.rule(rule).name
            );
        }
        ReplayedKey::each(&job.state_dir, |key| {
            let Some(&run) = keys.runs.get(&key.job_id) else { return Ok(()) };
            keys.taken.run = run;
            key.restore(&mut keys.taken)
        })?;
        Ok(keys)
    }

    /// Returns the rules that only warn, and have to do without the run's keys.
    fn restore_run(&mut self, job: &Job, job_id: &str, extent: Extent, watch: &Watch) -> Result<Vec<usize>> {
        let restored = KeyFileReader::open(path_of(&job.state_dir, job_id), extent).and_then(|reader| {
            let by_rule = KindsByRule::find(&job.rules, &reader.kinds);
            let given_up = reader.each(|source, key| match key.is_refused {
                true => Ok(()),
                false => by_rule.restore(source, &key, &mut self.taken, watch),
            })?;
            Ok(by_rule.without(&given_up))
        });
        let mut unknowing = Vec::new();
        for (index, rule) in job.rules.unique() {
            let why = match &restored {
                Ok(by_rule) if by_rule.has(index) => continue,
                Ok(_) => "that run had no unique rule on these columns with these types".into(),
                Err(error) if error.kind() == ErrorKind::Config => error.to_string(),
                Err(error) => return Err(error.clone()),
            };
            if rule.severity == Severity::Dirty {
                return Err(Error::config(format!(
                    "rule \"{}\" can't tell a duplicate without the keys of the run {job_id}: {why}; run its input \
                     again, or replay with severity = \"warn\" on the rule; nothing was replayed",
                    rule.name
                )));
            }
            unknowing.push(index);
        }
        Ok(unknowing)
    }

    fn turn_to(&mut self, job_id: &str) {
        let count = self.runs.len() as u64;
        self.taken.run = *self.runs.entry(job_id.into()).or_insert(count);
    }

    /// All the batch's records are of the run `job_id`.
    pub fn decide(&mut self, job_id: &str, batch: &Batch, keys: &Keys, dirty: &[u32]) -> Result<Decision> {
        self.turn_to(job_id);
        self.taken.decide(batch, keys, dirty)
    }

    /// The keys that the batch's records have taken, each with its record's index.
    pub fn taken(
        &self,
        job_id: &str,
        batch: &Batch,
        keys: &Keys,
        decision: &Decision,
    ) -> Vec<(u32, ReplayedKey)> {
        let rules = &self.taken.rules;
        let taken = decision.taken.iter().map(|&index| keys.get(index)).map(|key| {
            let replayed = ReplayedKey {
                job_id: job_id.into(),
                columns: rules.key_columns(rules.rule(key.rule)),
                values: split_key(key.bytes),
                source: batch.source.name.clone(),
                at: At::of(&batch.records[key.record as usize]),
            };
            (key.record, replayed)
        });
        taken.collect()
    }
}
