//! Sums entries up into a report, in one pass and in bounded memory.

use std::collections::{BTreeMap, HashMap};

use dirtygate_collect::Warnings;
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::Result;
use dirtygate_record::{Batch, DecimalMark, Field, HIDDEN, Kind, Parser, Row, Shape};
use serde::Serialize;

use super::advice::{Adviser, Change};
use super::shown::{Sample, Shown, Values, clip};
use super::trend::Trend;
use crate::job::Job;
use crate::stored::faults::{Fault, faults};
use crate::stored::restore::Restorer;
use crate::stored::unresolved::Census;

const MAX_GROUPS: usize = 200;
const MAX_VALUES: usize = 1000;
const SAMPLES_PER_GROUP: usize = 20;
const MAX_BARS: i64 = 60;

#[derive(Serialize)]
pub(super) struct Report {
    pub job_name: String,
    /// Unresolved entries.
    pub dirty: u64,
    pub resolved: u64,
    pub dismissed: u64,
    pub superseded: u64,
    /// Unresolved entries whose records can't be replayed.
    pub unreplayable: u64,
    /// Unresolved entries of a run whose good rows aren't in the output either.
    pub rolled_back: u64,
    /// Entries that a run has counted, and that the collector doesn't have.
    pub missing: u64,
    pub groups: Vec<Group>,
    /// Of the runs that aren't superseded. Their records were written, so they have no entries.
    pub warnings: Warnings,
    #[serde(skip)]
    pub spread: Spread,
    #[serde(skip)]
    pub trend: Trend,
}

#[derive(Default, Serialize)]
pub(super) struct Group {
    pub field: Option<String>,
    pub code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The records that have such a fault, and their share of the unresolved ones.
    pub count: u64,
    pub share: f64,
    /// The last run has such a fault, and no run before it.
    #[serde(rename = "new")]
    pub is_new: bool,
    pub values: Vec<Counted>,
    pub samples: Vec<Sample>,
    pub suggestions: Vec<Suggestion>,
    #[serde(skip)]
    tally: HashMap<String, u64>,
    #[serde(skip)]
    changes: HashMap<Change, u64>,
    /// The number of the last entry counted here.
    #[serde(skip)]
    last_entry: u64,
}

#[derive(Serialize)]
pub(super) struct Counted {
    pub value: String,
    pub count: u64,
}

#[derive(Serialize)]
pub(super) struct Suggestion {
    pub change: String,
    /// The records, of any group, that it would leave with no fault at all.
    pub clears: u64,
}

/// Counts along a line, in bars that widen to stay few.
#[derive(Default)]
pub(super) struct Spread {
    pub is_time: bool,
    pub width: i64,
    /// The furthest that anything falls.
    pub end: i64,
    pub bars: BTreeMap<i64, u64>,
}

impl Spread {
    fn add(&mut self, at: i64) {
        self.width = self.width.max(1);
        self.end = self.end.max(at);
        *self.bars.entry(at.div_euclid(self.width)).or_default() += 1;
        while self.has_too_many_bars() {
            self.width *= 2;
            for (bar, count) in std::mem::take(&mut self.bars) {
                *self.bars.entry(bar.div_euclid(2)).or_default() += count;
            }
        }
    }

    fn has_too_many_bars(&self) -> bool {
        match (self.bars.keys().next(), self.bars.keys().next_back()) {
            (Some(first), Some(last)) => last.saturating_sub(*first) >= MAX_BARS,
            _ => false,
        }
    }
}

impl Group {
    /// Its rule, or else its column.
    pub fn name(&self) -> Option<&str> {
        self.rule.as_deref().or(self.field.as_deref())
    }

    fn keep_commonest_values(&mut self) {
        self.values = self.tally.drain().map(|(value, count)| Counted { value, count }).collect();
        self.values
            .sort_by(|one, other| other.count.cmp(&one.count).then_with(|| one.value.cmp(&other.value)));
        self.values.truncate(10);
    }

    /// The changes that clear the most of this group's records.
    fn take_best_changes(&mut self) -> impl Iterator<Item = Change> + use<> {
        let mut changes: Vec<_> = self.changes.drain().collect();
        changes.sort_by(|(one, one_count), (other, other_count)| {
            other_count.cmp(one_count).then_with(|| one.cmp(other))
        });
        changes.into_iter().take(3).map(|(change, _)| change)
    }

    /// Past the limit the rarest values make room now and then, so the common ones stay, with counts that may fall short.
    fn count_value(&mut self, value: &str) {
        let value = clip(value, 120);
        if let Some(count) = self.tally.get_mut(&*value) {
            *count += 1;
        } else if self.tally.len() < MAX_VALUES {
            self.tally.insert(value.into(), 1);
        } else if self.count.is_multiple_of(MAX_VALUES as u64) {
            let least = self.tally.values().min().copied().unwrap_or(0);
            self.tally.retain(|_, count| *count > least);
        }
    }
}

pub(super) struct Survey<'a> {
    job: &'a Job,
    values: Values,
    shape: Shape,
    restorer: Restorer,
    batch: Batch,
    sums: Sums<'a>,
    by_line: Spread,
    by_time: Spread,
    unreplayable: u64,
}

/// The groups so far, and what would clear their records.
struct Sums<'a> {
    adviser: Adviser<'a>,
    /// Whether the reader takes `null-values` and `decimal-mark`.
    has_format_settings: bool,
    clears: HashMap<Change, u64>,
    groups: Vec<Group>,
    dirty: u64,
}

impl Sums<'_> {
    /// The changes to the job that would each mend the value that has `fault`.
    fn changes(&mut self, record: &Shown, fault: &Fault, mark: DecimalMark) -> Vec<Change> {
        let Some(field @ Field { slot: Some(slot), .. }) = record.at_fault(fault) else { return Vec::new() };
        if field.kind == Kind::Null {
            return Vec::new();
        }
        let mut changes = self.adviser.changes(*slot, &fault.code, &field.text(), mark);
        changes.retain(|change| match change {
            Change::Null(_) => self.has_format_settings && !record.is_hidden(field),
            Change::DecimalMark(_) => self.has_format_settings,
            _ => true,
        });
        changes
    }

    /// The changes that would each leave the record with no fault.
    fn cures(&mut self, record: &Shown, mark: DecimalMark) -> Vec<Change> {
        let mut each = record.faults.iter().map(|fault| self.changes(record, fault, mark));
        let mut cures = each.next().unwrap_or_default();
        for changes in each {
            cures.retain(|change| changes.contains(change));
        }
        cures.retain(|change| !record.fields.iter().any(|field| self.adviser.spoils(change, field)));
        cures
    }

    /// Past the limit on groups, a new column's faults are counted by their code alone.
    fn group(&mut self, column: Option<&str>, code: &str, rule: Option<&str>) -> &mut Group {
        let find = |column: Option<&str>| {
            self.groups.iter().position(|group| {
                group.field.as_deref() == column && group.code == code && group.rule.as_deref() == rule
            })
        };
        let kept = if self.groups.len() < MAX_GROUPS { column } else { None };
        if let Some(at) = find(column).or_else(|| find(kept)) {
            return &mut self.groups[at];
        }
        let at = self.groups.len();
        self.groups.push(Group {
            field: kept.map(Into::into),
            code: code.into(),
            rule: rule.map(Into::into),
            ..Group::default()
        });
        &mut self.groups[at]
    }

    fn add(&mut self, record: &Shown, cures: &[Change]) {
        self.dirty += 1;
        let number = self.dirty;
        for change in cures {
            *self.clears.entry(change.clone()).or_default() += 1;
        }
        for fault in record.faults {
            let rule = fault.rule.as_deref().map(|rule| clip(rule, 120));
            let group = self.group(record.column(fault).as_deref(), &clip(&fault.code, 40), rule.as_deref());
            if group.last_entry == number {
                continue;
            }
            group.last_entry = number;
            group.count += 1;
            for change in cures {
                *group.changes.entry(change.clone()).or_default() += 1;
            }
            if let Some(value) = record.value(fault) {
                group.count_value(&value);
            }
            if group.samples.len() < SAMPLES_PER_GROUP {
                group.samples.push(record.sample());
            }
        }
    }
}

impl<'a> Survey<'a> {
    pub fn new(job: &'a Job, values: Values) -> Result<Self> {
        let sums = Sums {
            adviser: Adviser::new(job.validator.columns()),
            has_format_settings: job.reader.as_ref().is_ok_and(|reader| reader.text_settings().is_some()),
            clears: HashMap::new(),
            groups: Vec::new(),
            dirty: 0,
        };
        Ok(Self {
            job,
            values,
            shape: Shape::open(&job.validator.declared()),
            restorer: Restorer::new(job)?,
            batch: Batch::default(),
            sums,
            by_line: Spread::default(),
            by_time: Spread { is_time: true, ..Spread::default() },
            unreplayable: 0,
        })
    }

    pub fn add(&mut self, entry: &Entry) {
        let is_lost = self.restorer.look_at(entry).is_some();
        self.unreplayable += u64::from(is_lost);
        match entry.line_no {
            Some(line) => self.by_line.add(line as i64),
            None => self.by_time.add(entry.create_time / 1_000_000),
        }

        let text = self.restorer.text(entry);
        let batch = &mut self.batch;
        batch.source.clone_from(&self.restorer.source);
        batch.records.clear();
        batch.cell_ends.clear();
        batch.bytes.clear();
        batch.push(&text, 0);
        let faults = faults(entry);
        let masks = &self.job.validator.masks();
        let mut row = Row::default();
        // With a column astray, a masked value may be anywhere.
        if Parser::new(batch, &self.shape).parse(0, &mut row).is_err()
            || !masks.is_empty() && faults.iter().any(|fault| fault.code == "columns")
        {
            row.fields.clear();
        }
        let record = Shown {
            entry,
            fields: &row.fields,
            faults: &faults,
            shape: &self.shape,
            masks,
            rules: &self.job.rules,
            values: self.values,
        };

        // A value that was masked before it was stored can't tell what would mend it.
        let is_stored = |fault| record.at_fault(fault).is_some_and(|field| field.text() != HIDDEN);
        let is_known = !is_lost || faults.iter().all(is_stored);
        let cures = if is_known { self.sums.cures(&record, batch.source.decimal_mark) } else { Vec::new() };
        self.sums.add(&record, &cures);
    }

    pub fn finish(self, census: &Census, trend: Trend) -> Report {
        let Sums { adviser, clears, mut groups, dirty, .. } = self.sums;
        groups.sort_by(|one, other| {
            other
                .count
                .cmp(&one.count)
                .then_with(|| (one.name(), &one.code).cmp(&(other.name(), &other.code)))
        });
        for group in &mut groups {
            group.share = group.count as f64 / dirty as f64;
            group.is_new = trend.new.contains(&(group.name().map(Into::into), group.code.clone()));
            group.keep_commonest_values();
            for change in group.take_best_changes() {
                let line = adviser.format(&change, &self.restorer.source.null_values);
                group.suggestions.push(Suggestion { change: line, clears: clears[&change] });
            }
        }
        let most_have_lines = self.by_line.bars.values().sum::<u64>() * 2 >= dirty;
        let spread = if most_have_lines { self.by_line } else { self.by_time };
        Report {
            job_name: self.job.name.clone(),
            dirty,
            resolved: census.resolved,
            dismissed: census.dismissed,
            superseded: census.superseded,
            rolled_back: census.rolled_back,
            missing: census.missing,
            unreplayable: self.unreplayable,
            groups,
            warnings: trend.warnings.clone(),
            spread,
            trend,
        }
    }
}
