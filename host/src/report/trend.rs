//! How dirty the job's runs have been, and which faults are new.

use std::collections::{BTreeMap, HashSet};

use dirtygate_check::Masks;
use dirtygate_collect::{Group, Warnings};
use dirtygate_plugin_api::Entry;
use dirtygate_record::Shape;

use super::shown::{Values, clip, column_name};
use crate::job::{History, Job, Status, add_warnings};
use crate::stored::faults::faults;
use crate::stored::unresolved::Filter;

const RUNS_CHARTED: usize = 60;
/// Stray keys could make any number of kinds.
const MAX_KINDS: usize = 200;

/// A rule, or else a column as the report may name it, and a code.
pub(super) type Kind = (Option<String>, String);

pub(super) fn percentage(dirty: u64, read: u64) -> String {
    match dirty as f64 * 100.0 / read as f64 {
        _ if read == 0 => "-".into(),
        rate if dirty > 0 && rate < 0.01 => "<0.01%".into(),
        rate => format!("{rate:.2}%"),
    }
}

/// In UTC, to the minute.
pub(super) fn date_and_time(microseconds: i64) -> String {
    jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default().strftime("%Y-%m-%d %H:%M").to_string()
}

#[derive(Default)]
pub(super) struct Trend {
    /// Of the runs that aren't superseded.
    pub read: u64,
    pub dirty: u64,
    pub warnings: Warnings,
    /// The last ones, oldest first.
    pub runs: Vec<ChartedRun>,
    /// Those of the last run that read anything, and of no run before it.
    pub new: HashSet<Kind>,
}

pub(super) struct ChartedRun {
    pub time: Option<i64>,
    pub source: String,
    pub status: Status,
    pub read: u64,
    pub dirty: u64,
    /// The faults in each column, and those of each rule.
    pub columns: BTreeMap<Option<String>, u64>,
}

/// Counts each run's faults in the stored entries, resolved or not.
pub(super) struct FaultsByRun<'a> {
    history: &'a History,
    shape: Shape,
    masks: &'a Masks,
    values: Values,
    /// By the run's place in the history. A field is as it is stored.
    counts: Vec<Vec<Group>>,
}

impl<'a> FaultsByRun<'a> {
    pub fn new(job: &'a Job, history: &'a History, values: Values) -> Self {
        let shape = Shape::open(&job.validator.declared());
        Self {
            history,
            shape,
            masks: job.validator.masks(),
            values,
            counts: vec![Vec::new(); history.runs.len()],
        }
    }

    pub fn add(&mut self, entry: &Entry) {
        let Some(index) = self.history.index(entry.job_id) else { return };
        let counts = &mut self.counts[index];
        for fault in faults(entry) {
            let field = fault.field.as_deref().unwrap_or_default();
            if let Some(known) =
                counts.iter_mut().find(|known| known.is(field, &fault.code, fault.rule.as_deref()))
            {
                known.count += 1;
            } else if counts.len() < MAX_KINDS {
                counts.push(Group {
                    field: field.into(),
                    code: fault.code.into(),
                    count: 1,
                    rule: fault.rule.map(Into::into),
                });
            }
        }
    }

    /// The history has only each record's first fault, but it has those of pruned entries too.
    fn kinds(&self, index: usize) -> BTreeMap<Kind, u64> {
        let mut most: BTreeMap<(Option<&str>, &str, &str), u64> = BTreeMap::new();
        for Group { field, code, count, rule } in
            self.counts[index].iter().chain(&self.history.runs[index].faults)
        {
            let known = most.entry((rule.as_deref(), field, code)).or_default();
            *known = (*known).max(*count);
        }
        let mut kinds = BTreeMap::new();
        for ((rule, field, code), count) in most {
            let column = (!field.is_empty())
                .then(|| column_name(field, code, &self.shape, self.masks, self.values).into());
            let column = rule.map(|rule| clip(rule, 120).into()).or(column);
            *kinds.entry((column, clip(code, 40).into())).or_default() += count;
        }
        kinds
    }

    pub fn finish(self, filter: &Filter) -> Trend {
        let runs = self.history.runs.iter().enumerate().filter(|(_, run)| filter.touches(run));
        let counted: Vec<_> = runs.filter_map(|(index, run)| Some((index, run, run.counts()?))).collect();
        let mut trend = Trend::default();
        for (_, run, counts) in counted.iter().filter(|(index, ..)| !self.history.is_superseded(*index)) {
            trend.read += counts.read;
            trend.dirty += counts.dirty;
            if let Some(warnings) = run.warnings() {
                add_warnings(&mut trend.warnings, warnings);
            }
        }
        for &(index, run, counts) in &counted[counted.len().saturating_sub(RUNS_CHARTED)..] {
            let mut columns = BTreeMap::new();
            for ((column, _), count) in self.kinds(index) {
                *columns.entry(column).or_default() += count;
            }
            let (time, source, status) = (run.time(), run.label(), run.status);
            trend.runs.push(ChartedRun {
                time,
                source,
                status,
                read: counts.read,
                dirty: counts.dirty,
                columns,
            });
        }
        // In a first run, nothing is new.
        if let Some(&(last @ 1.., ..)) = counted.iter().rfind(|(.., counts)| counts.read > 0) {
            trend.new = self.kinds(last).into_keys().collect();
            for earlier in 0..last {
                for kind in self.kinds(earlier).keys() {
                    trend.new.remove(kind);
                }
            }
        }
        trend
    }
}
