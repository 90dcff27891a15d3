//! Sums entries up into a report, in one pass and in bounded memory. Nothing masked gets past this file.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use dirtygate_plugin_api::Entry;
use serde::{Deserialize, Serialize};

use super::advice::{Adviser, Change};
use super::restore::Restorer;
use super::unresolved::LeftOut;
use crate::error::Result;
use crate::job::Job;
use crate::reader::{Parser, push_record};
use crate::record::{Batch, Field, HIDDEN, Kind, Mask, Row, Shape};

const MAX_GROUPS: usize = 200;
const MAX_VALUES: usize = 1000;
const SAMPLES_PER_GROUP: usize = 20;
const MAX_CELLS: usize = 40;
const MAX_BARS: i64 = 60;

#[derive(Serialize)]
pub(super) struct Report {
    pub job_name: String,
    /// Unresolved entries.
    pub dirty: u64,
    pub resolved: u64,
    pub superseded: u64,
    /// Unresolved entries whose records can't be replayed.
    pub unreplayable: u64,
    pub groups: Vec<Group>,
    #[serde(skip)]
    pub spread: Spread,
}

#[derive(Default, Serialize)]
pub(super) struct Group {
    pub field: Option<String>,
    pub code: String,
    /// The records that have such a fault, and their share of the unresolved ones.
    pub count: u64,
    pub share: f64,
    pub values: Vec<Counted>,
    pub samples: Vec<Sample>,
    pub suggestions: Vec<Suggestion>,
    #[serde(skip)]
    tally: HashMap<String, u64>,
    #[serde(skip)]
    changes: HashMap<Change, u64>,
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

#[derive(Serialize)]
pub(super) struct Sample {
    pub source: String,
    pub record_no: Option<u64>,
    pub line_no: Option<u64>,
    pub error_message: String,
    pub dirty_data: String,
    /// Each cell's name and value, and whether it is at fault. Empty if the record doesn't split.
    #[serde(skip)]
    pub cells: Vec<(String, String, bool)>,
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
        (self.width, self.end) = (self.width.max(1), self.end.max(at));
        *self.bars.entry(at.div_euclid(self.width)).or_default() += 1;
        while self
            .bars
            .keys()
            .next_back()
            .zip(self.bars.keys().next())
            .is_some_and(|(last, first)| last.saturating_sub(*first) >= MAX_BARS)
        {
            self.width *= 2;
            std::mem::take(&mut self.bars)
                .into_iter()
                .for_each(|(bar, count)| *self.bars.entry(bar.div_euclid(2)).or_default() += count);
        }
    }
}

impl Sample {
    pub fn place(&self) -> String {
        let number = self
            .line_no
            .map(|line| format!(" line {line}"))
            .or(self.record_no.map(|record| format!(" record {record}")));
        format!("{}{}", self.source, number.unwrap_or_default())
    }
}

#[derive(Deserialize)]
struct Fault<'a> {
    #[serde(borrow)]
    field: Option<Cow<'a, str>>,
    #[serde(borrow)]
    code: Cow<'a, str>,
    #[serde(borrow)]
    message: Cow<'a, str>,
}

fn faults<'a>(entry: &Entry<'a>) -> Vec<Fault<'a>> {
    let several =
        entry.errors.contains("},{").then(|| serde_json::from_str::<Vec<Fault>>(entry.errors).ok()).flatten();
    several.filter(|faults| !faults.is_empty()).unwrap_or_else(|| {
        let (field, code) = (
            Some(entry.field_name).filter(|name| !name.is_empty()),
            if entry.error_code.is_empty() { "external" } else { entry.error_code },
        );
        vec![Fault { field: field.map(Cow::from), code: code.into(), message: entry.error_message.into() }]
    })
}

fn clip(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(most)]).into()
    }
}

impl Group {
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
    shape: Shape,
    has_mask: bool,
    restorer: Restorer,
    adviser: Adviser<'a>,
    /// Whether the reader takes `null-values` and `decimal-mark`.
    has_spelling: bool,
    clears: HashMap<Change, u64>,
    batch: Batch,
    groups: Vec<Group>,
    by_line: Spread,
    by_time: Spread,
    dirty: u64,
    unreplayable: u64,
}

impl<'a> Survey<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        Ok(Self {
            job,
            shape: Shape::open(&job.declared()),
            has_mask: job.columns.iter().any(|column| column.mask != Mask::None),
            restorer: Restorer::new(job)?,
            adviser: Adviser::new(&job.columns),
            has_spelling: job.reader.as_ref().is_ok_and(|reader| reader.spelling().is_some()),
            clears: HashMap::new(),
            batch: Batch::default(),
            groups: Vec::new(),
            by_line: Spread::default(),
            by_time: Spread { is_time: true, ..Spread::default() },
            dirty: 0,
            unreplayable: 0,
        })
    }

    pub fn add(&mut self, entry: &Entry) {
        self.dirty += 1;
        let is_lost = self.restorer.look_at(entry).is_some();
        self.unreplayable += u64::from(is_lost);
        match entry.line_no {
            Some(line) => self.by_line.add(line as i64),
            None => self.by_time.add(entry.create_time / 1_000_000),
        }
        let (text, batch) = (self.restorer.text(entry), &mut self.batch);
        batch.source.clone_from(&self.restorer.source);
        batch.records.clear();
        batch.cell_ends.clear();
        text[..].clone_into(&mut batch.bytes);
        push_record(batch, 0..text.len(), 0);
        let (parser, mut row, faults) = (Parser::new(batch, &self.shape), Row::default(), faults(entry));
        // With a column astray, a masked value may be anywhere.
        if parser.parse(0, &mut row).is_err()
            || self.has_mask && faults.iter().any(|fault| fault.code == "columns")
        {
            row.fields.clear();
        }
        let columns = &self.job.columns;
        let is_masked = |field: &Field| {
            let masked = row
                .fields
                .iter()
                .filter(|other| other.slot.is_some_and(|slot| columns[slot].mask != Mask::None));
            self.has_mask
                && masked
                    .into_iter()
                    .any(|other| other.span.start < field.span.end && field.span.start < other.span.end)
        };
        let at_fault = |fault: &Fault| {
            let name = fault.field.as_deref()?;
            let slot = self.shape.find(name, 0);
            row.fields
                .iter()
                .find(|field| if slot.is_some() { field.slot == slot } else { field.name == name })
        };
        let mut changes = faults.iter().map(|fault| match at_fault(fault) {
            Some(field @ Field { slot: Some(slot), .. }) if field.kind != Kind::Null => {
                let mut changes =
                    self.adviser.changes(*slot, &fault.code, &field.text(), batch.source.decimal_mark);
                changes.retain(|change| match change {
                    Change::Null(_) => self.has_spelling && !is_masked(field),
                    Change::DecimalMark(_) => self.has_spelling,
                    _ => true,
                });
                changes
            }
            _ => Vec::new(),
        });
        let first = changes.next().unwrap_or_default();
        let mut cures = changes
            .fold(first, |common, own| common.into_iter().filter(|change| own.contains(change)).collect());
        // A value that was masked before it was stored can't tell what would mend it.
        let is_known = !is_lost
            || faults.iter().all(|fault| at_fault(fault).is_some_and(|field| field.text() != HIDDEN));
        cures.retain(|change| is_known && !row.fields.iter().any(|field| self.adviser.spoils(change, field)));
        cures.iter().for_each(|change| *self.clears.entry(change.clone()).or_default() += 1);
        // Only a message that this program wrote about a value that isn't masked is known to hold none that is.
        let is_safe = |fault: &Fault| match at_fault(fault) {
            _ if !self.has_mask => true,
            _ if ["refused", "external"].contains(&&*fault.code) => false,
            Some(field) => !is_masked(field),
            None => fault.field.is_none() || ["null", "columns"].contains(&&*fault.code),
        };

        for (index, fault) in faults.iter().enumerate() {
            let find = |groups: &[Group], field: Option<&str>| {
                groups.iter().position(|group| group.code == fault.code && group.field.as_deref() == field)
            };
            let kept = fault.field.as_deref().filter(|_| self.groups.len() < MAX_GROUPS);
            let at = find(&self.groups, fault.field.as_deref())
                .or_else(|| find(&self.groups, kept))
                .unwrap_or_else(|| {
                    self.groups.push(Group {
                        field: kept.map(Into::into),
                        code: clip(&fault.code, 40).into(),
                        ..Group::default()
                    });
                    self.groups.len() - 1
                });
            if faults[..index]
                .iter()
                .any(|earlier| earlier.code == fault.code && earlier.field == fault.field)
            {
                continue;
            }
            let group = &mut self.groups[at];
            group.count += 1;
            cures.iter().for_each(|change| *group.changes.entry(change.clone()).or_default() += 1);
            match at_fault(fault).filter(|field| field.kind != Kind::Null) {
                Some(field) if !is_masked(field) => group.count_value(&field.text()),
                None if fault.code == "external" && !self.has_mask => {
                    group.count_value(fault.message.lines().next().unwrap_or_default())
                }
                _ => {}
            }
            if group.samples.len() >= SAMPLES_PER_GROUP {
                continue;
            }
            let is_bad = |field: &Field| {
                faults.iter().any(|fault| at_fault(fault).is_some_and(|bad| std::ptr::eq(bad, field)))
            };
            let fields = row.fields.iter().filter(|field| !matches!(field.kind, Kind::Open | Kind::Close));
            let shown = |field: &Field| {
                if is_masked(field) { HIDDEN.into() } else { clip(&field.text(), 120).into_owned() }
            };
            let cells =
                fields.enumerate().filter(|(at, field)| *at < MAX_CELLS || is_bad(field)).take(2 * MAX_CELLS);
            let cells: Vec<_> = cells
                .map(|(_, field)| (clip(&field.name, 60).into_owned(), shown(field), is_bad(field)))
                .collect();
            let messages = faults.iter().take(MAX_CELLS).map(|fault| match &fault.field {
                _ if is_safe(fault) => clip(&fault.message, 300),
                Some(field) => format!("column \"{field}\": {HIDDEN} ({})", fault.code).into(),
                None => format!("{HIDDEN} ({})", fault.code).into(),
            });
            let dirty_data = match () {
                () if !self.has_mask => clip(entry.dirty_data, 400).into(),
                () if cells.is_empty() => HIDDEN.into(),
                () => {
                    clip(&cells.iter().map(|(_, value, _)| value.as_str()).collect::<Vec<_>>().join(","), 400)
                        .into()
                }
            };
            let (source, error_message) =
                (clip(entry.source, 200).into(), messages.collect::<Vec<_>>().join("; "));
            group.samples.push(Sample {
                source,
                record_no: entry.record_no,
                line_no: entry.line_no,
                error_message,
                dirty_data,
                cells,
            });
        }
    }

    pub fn finish(mut self, left_out: &LeftOut) -> Report {
        self.groups.sort_by(|one, other| {
            other
                .count
                .cmp(&one.count)
                .then_with(|| (&one.field, &one.code).cmp(&(&other.field, &other.code)))
        });
        for group in &mut self.groups {
            group.share = group.count as f64 / self.dirty as f64;
            group.values = group.tally.drain().map(|(value, count)| Counted { value, count }).collect();
            group
                .values
                .sort_by(|one, other| other.count.cmp(&one.count).then_with(|| one.value.cmp(&other.value)));
            group.values.truncate(10);
            let mut changes: Vec<_> = group.changes.drain().collect();
            changes.sort_by(|one, other| other.1.cmp(&one.1).then_with(|| one.0.cmp(&other.0)));
            let spell = |(change, _): (Change, u64)| Suggestion {
                change: self.adviser.spell(&change, &self.restorer.source.null_values),
                clears: self.clears[&change],
            };
            group.suggestions = changes.into_iter().take(3).map(spell).collect();
        }
        let spread = if self.by_line.bars.values().sum::<u64>() * 2 >= self.dirty {
            self.by_line
        } else {
            self.by_time
        };
        let LeftOut { resolved, superseded } = *left_out;
        Report {
            job_name: self.job.name.clone(),
            dirty: self.dirty,
            resolved,
            superseded,
            unreplayable: self.unreplayable,
            groups: self.groups,
            spread,
        }
    }
}
