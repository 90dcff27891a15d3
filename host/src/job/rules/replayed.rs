//! The keys that a replay holds its records to: those of the rows that each entry's own run wrote, and of earlier replays.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use dirtygate_check::rules::{KeyColumn, Keys, Rule, Severity, join_key, split_key};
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
    /// `None` says that rows were replayed with no rule on these columns, so that their keys are unknown.
    taken: Option<Taken>,
}

#[derive(Serialize, Deserialize)]
struct Taken {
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

    /// Returns the rules that it has no key for, since rows were replayed without them.
    pub(super) fn restore(&self, taken: &mut TakenKeys) -> Result<Vec<usize>> {
        let rules = Arc::clone(&taken.rules);
        let served = rules
            .unique()
            .filter(|(_, rule)| rules.is_served_by(rule, &self.columns))
            .map(|(index, _)| index);
        let Some(Taken { values, source, at }) = &self.taken else { return Ok(served.collect()) };
        for index in served {
            taken.restore(index, &join_key(values), source, *at)?;
        }
        Ok(Vec::new())
    }
}

pub(crate) struct ReplayKeys {
    taken: TakenKeys,
    /// By `job_id`, the number that a run has in `taken`.
    runs: HashMap<String, u64>,
    /// By `job_id`, the columns of the run's keys that the job has no rule for now.
    without_rule: HashMap<String, Vec<Vec<KeyColumn>>>,
    /// The rules that only warn, and have to do without some keys.
    unknowing: BTreeSet<usize>,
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
        let taken = TakenKeys::new(job, snapshot);
        let mut keys =
            Self { taken, runs: HashMap::new(), without_rule: HashMap::new(), unknowing: BTreeSet::new() };
        for (job_id, has_rows) in runs {
            keys.turn_to(&job_id);
            if has_rows {
                let is_finished =
                    history.index(&job_id).is_some_and(|at| history.runs[at].status == Status::Finished);
                let extent = if is_finished { Extent::Whole } else { Extent::AsFarAsItGoes };
                keys.restore_run(job, &job_id, extent, watch)?;
            }
        }
        ReplayedKey::each(&job.state_dir, |key| {
            let Some(&run) = keys.runs.get(&key.job_id) else { return Ok(()) };
            keys.taken.run = run;
            for rule in key.restore(&mut keys.taken)? {
                keys.do_without(rule, &key.job_id, "some of its entries were replayed without that rule")?;
            }
            Ok(())
        })?;
        for &rule in &keys.unknowing {
            let name = &job.rules.rule(rule).name;
            tracing::warn!("rule \"{name}\" doesn't know the keys of some of the entries' runs");
        }
        Ok(keys)
    }

    fn restore_run(&mut self, job: &Job, job_id: &str, extent: Extent, watch: &Watch) -> Result {
        let rules = &job.rules;
        let restored = KeyFileReader::open(path_of(&job.state_dir, job_id), extent).and_then(|reader| {
            let has_no_rule =
                |kind: &&Vec<KeyColumn>| !rules.unique().any(|(_, rule)| rules.is_served_by(rule, kind));
            self.without_rule
                .insert(job_id.into(), reader.kinds.iter().filter(has_no_rule).cloned().collect());
            let by_rule = KindsByRule::find(rules, &reader.kinds);
            let given_up = reader.each(|source, key| match key.is_refused {
                true => Ok(()),
                false => by_rule.restore(source, &key, &mut self.taken, watch),
            })?;
            Ok(by_rule.without(&given_up))
        });
        for (index, _) in rules.unique() {
            match &restored {
                Ok(by_rule) if by_rule.has(index) => {}
                Ok(_) => self.do_without(
                    index,
                    job_id,
                    "that run had no unique rule on these columns with these types",
                )?,
                Err(error) if error.kind() == ErrorKind::Config => {
                    self.do_without(index, job_id, &error.to_string())?
                }
                Err(error) => return Err(error.clone()),
            }
        }
        Ok(())
    }

    /// Fails unless the rule with this `index` only warns.
    fn do_without(&mut self, index: usize, job_id: &str, why: &str) -> Result {
        let Rule { name, severity, .. } = self.taken.rules.rule(index);
        if *severity == Severity::Dirty {
            return Err(Error::config(format!(
                "rule \"{name}\" can't tell a duplicate without the keys of the run {job_id}: {why}; run its input again, \
                 or replay with severity = \"warn\" on the rule or its column; nothing was replayed"
            )));
        }
        self.unknowing.insert(index);
        Ok(())
    }

    /// The lines that say which of the run's keys aren't all known, once a row of it is replayed.
    pub fn given_up(&self, job_id: &str) -> Vec<ReplayedKey> {
        let kinds = self.without_rule.get(job_id).into_iter().flatten();
        kinds
            .map(|columns| ReplayedKey { job_id: job_id.into(), columns: columns.clone(), taken: None })
            .collect()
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
                taken: Some(Taken {
                    values: split_key(key.bytes),
                    source: batch.source.name.clone(),
                    at: At::of(&batch.records[key.record as usize]),
                }),
            };
            (key.record, replayed)
        });
        taken.collect()
    }
}
