//! Holds the records of one batch to the rules.

use std::borrow::Cow;

use dirtygate_record::{Broken, BrokenValue, Code, Fault, Kind, Row, Shape, Source};
use jiff::civil::Date;

use super::key::{Keys, is_own_key, push_value};
use super::{Demand, Rule, Rules, Severity};
use crate::Type;
use crate::condition::{Cell, Condition, Failure};

/// A message shows this many of a rule's values.
const VALUES_SHOWN: usize = 20;

/// A record that breaks a rule of [`Severity::Warn`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// Its index in the batch.
    pub record: u32,
    pub rule: usize,
}

/// What the rules have found in a batch, beside faults. It covers the dirty records too.
#[derive(Default)]
pub struct Findings {
    pub unique_keys: Keys,
    /// Those of each `references` rule apart.
    pub reference_keys: Vec<Keys>,
    pub warnings: Vec<Warning>,
}

/// A record whose key is a duplicate, or is not in its rule's reference.
pub struct KeyFault {
    /// Its index in the batch.
    pub record: u32,
    pub rule: usize,
    /// For a duplicate, where the first record with its key is, in words.
    pub first: Option<String>,
}

/// How a record breaks a rule.
#[derive(Clone, Copy)]
enum Breach<'a> {
    False,
    Failed(Failure),
    Key(&'a KeyFault),
}

pub(crate) struct RuleChecker<'a> {
    rules: &'a Rules,
    today: Date,
    /// In the order of their records.
    key_faults: &'a [KeyFault],
    shape: &'a Shape,
    /// Each cell's slot in the shape.
    pub slots: Vec<Option<usize>>,
    /// Each with its rule's index.
    checks: Vec<(usize, &'a Condition, Severity)>,
    keyed: Vec<Keyed<'a>>,
    /// The cells of the last record to get a verdict, and the rules that it breaks.
    values: Vec<Option<Cow<'a, str>>>,
    breaches: Vec<(usize, Breach<'a>)>,
    /// The cells whose columns are written in a format, with their values as they were read.
    unformatted: Vec<(usize, Option<String>)>,
    pub findings: Findings,
}

/// A `unique` or a `references` rule, with all that making its key needs.
struct Keyed<'a> {
    index: usize,
    /// Its place among the `references` rules, if it is one.
    reference: Option<usize>,
    cells: &'a [usize],
    /// It has one column, whose normalized values are their own keys.
    plain_cell: Option<usize>,
    kinds: Vec<Type>,
}

impl<'a> Keyed<'a> {
    fn new(index: usize, rule: &'a Rule, rules: &Rules, reference: Option<usize>) -> Self {
        let kinds: Vec<Type> = rules.columns_of(rule).map(|column| column.kind).collect();
        let plain_cell = matches!(kinds[..], [only] if is_own_key(only)).then(|| rule.cells[0]);
        Self { index, reference, cells: &rule.cells, plain_cell, kinds }
    }

    /// A key with a null is none.
    #[inline(always)]
    fn push_key(&self, record: u32, cells: &[Cell], findings: &mut Findings) {
        let keys = self.reference.map_or(&mut findings.unique_keys, |at| &mut findings.reference_keys[at]);
        let has_key = match self.plain_cell {
            Some(cell) => cells[cell].map(|text| keys.bytes.extend_from_slice(text)).is_some(),
            None => self.push_values(cells, &mut keys.bytes),
        };
        if has_key {
            keys.end_key(record, self.index);
        }
    }

    #[inline(never)]
    fn push_values(&self, cells: &[Cell], key: &mut Vec<u8>) -> bool {
        if self.cells.iter().any(|&cell| cells[cell].is_none()) {
            return false;
        }
        for (place, (&cell, &kind)) in self.cells.iter().zip(&self.kinds).enumerate() {
            push_value(place, cells[cell].unwrap_or_default(), kind, key);
        }
        true
    }
}

impl<'a> RuleChecker<'a> {
    pub fn new(
        rules: &'a Rules,
        today: Date,
        key_faults: &'a [KeyFault],
        shape: &'a Shape,
        records: usize,
    ) -> Self {
        let mut checks = Vec::new();
        let mut keyed = Vec::new();
        let mut reference_keys = Vec::new();
        for (index, rule) in rules.rules.iter().enumerate() {
            match &rule.condition {
                Some(condition) => checks.push((index, condition, rule.severity)),
                None if rule.is_unique() => keyed.push(Keyed::new(index, rule, rules, None)),
                None => {
                    keyed.push(Keyed::new(index, rule, rules, Some(reference_keys.len())));
                    reference_keys.push(Keys::with_capacity(records));
                }
            }
        }
        let unique_keys = Keys::with_capacity((keyed.len() - reference_keys.len()) * records);
        let findings = Findings { unique_keys, reference_keys, warnings: Vec::new() };
        let columns = rules.columns.iter().enumerate();
        let formatted =
            columns.filter(|(_, column)| column.output_format.is_some() && column.kind.is_moment());
        Self {
            rules,
            today,
            key_faults,
            shape,
            slots: rules.columns.iter().map(|column| shape.find(&column.name, 0)).collect(),
            values: vec![None; rules.columns.len()],
            breaches: Vec::new(),
            unformatted: formatted.map(|(cell, _)| (cell, None)).collect(),
            checks,
            keyed,
            findings,
        }
    }

    /// For a record that a fast path has passed, and whose values are `cells`. A "no" leaves no trace.
    #[inline(never)]
    pub fn passes(&mut self, record: usize, cells: &[Cell]) -> bool {
        let record = record as u32;
        for &(rule, condition, severity) in &self.checks {
            if condition.holds(cells, self.today) == Ok(true) {
                continue;
            }
            if severity == Severity::Dirty {
                while self.findings.warnings.pop_if(|warning| warning.record == record).is_some() {}
                return false;
            }
            self.findings.warnings.push(Warning { record, rule });
        }
        for keyed in &self.keyed {
            keyed.push_key(record, cells, &mut self.findings);
        }
        true
    }

    /// Comes before the columns' check, which puts an `output-format` on a value.
    pub fn note_unformatted(&mut self, row: &Row, source: &Source) {
        for (cell, value) in &mut self.unformatted {
            let field =
                row.fields.iter().find(|field| field.slot.is_some() && field.slot == self.slots[*cell]);
            *value = field.and_then(|field| self.rules.columns[*cell].unformatted(field, source));
        }
    }

    fn take_values(&mut self, row: &Row<'a>) {
        for (value, slot) in self.values.iter_mut().zip(&self.slots) {
            let field = slot.and_then(|slot| row.placed[slot]).map(|at| &row.fields[at as usize]);
            *value = field.filter(|field| field.kind != Kind::Null).map(|field| field.text());
        }
        for (cell, value) in &mut self.unformatted {
            if self.values[*cell].is_some() {
                self.values[*cell] = value.take().map(Cow::Owned);
            }
        }
    }

    /// Adds to the `faults` that the columns' check has found in `row`.
    pub fn check(&mut self, record: usize, row: &Row<'a>, faults: &mut Vec<Fault<'a>>) {
        let record = record as u32;
        self.take_values(row);
        let cells: Vec<Cell> = self.values.iter().map(|value| value.as_deref().map(str::as_bytes)).collect();
        let at_fault: Vec<Option<usize>> =
            faults.iter().filter_map(|fault| Some(self.shape.find(fault.field.as_ref()?, 0))).collect();
        let is_tried = |rule: usize| {
            !self.rules.rules[rule].cells.iter().any(|&cell| at_fault.contains(&self.slots[cell]))
        };

        self.breaches.clear();
        for &(rule, condition, severity) in self.checks.iter().filter(|(rule, ..)| is_tried(*rule)) {
            match condition.holds(&cells, self.today) {
                Ok(true) => continue,
                Ok(false) => self.breaches.push((rule, Breach::False)),
                Err(failure) => self.breaches.push((rule, Breach::Failed(failure))),
            }
            if severity == Severity::Warn {
                self.findings.warnings.push(Warning { record, rule });
            }
        }
        for keyed in self.keyed.iter().filter(|keyed| is_tried(keyed.index)) {
            keyed.push_key(record, &cells, &mut self.findings);
        }
        let start = self.key_faults.partition_point(|fault| fault.record < record);
        let own = self.key_faults[start..].iter().take_while(|fault| fault.record == record);
        self.breaches.extend(own.map(|fault| (fault.rule, Breach::Key(fault))));
        faults.extend(self.faults(Severity::Dirty));
    }

    /// Those of the last record to get a verdict.
    pub fn faults(&self, severity: Severity) -> impl Iterator<Item = Fault<'a>> {
        let breaches = self.breaches.iter().map(|&(index, breach)| (&self.rules.rules[index], breach));
        breaches
            .filter(move |(rule, _)| rule.severity == severity)
            .map(|(rule, breach)| self.fault(rule, breach))
    }

    fn fault(&self, rule: &'a Rule, breach: Breach) -> Fault<'a> {
        let (code, why) = match (breach, &rule.demand) {
            (Breach::False, _) => (Code::Rule, format!("breaks {}", rule.shown)),
            (Breach::Failed(failure), _) => {
                (Code::Rule, format!("can't be checked: {} {}", rule.shown, failure.words()))
            }
            (Breach::Key(_), Demand::References { source, .. }) => {
                (Code::Reference, format!("is not in {source}"))
            }
            (Breach::Key(KeyFault { first, .. }), _) => {
                (Code::Duplicate, format!("is a duplicate of {}", first.as_deref().unwrap_or_default()))
            }
        };
        let columns = &self.rules.columns;
        let values = rule.cells.iter().take(VALUES_SHOWN).map(|&cell| BrokenValue {
            column: &columns[cell].name,
            value: self.values[cell].clone(),
            mask: columns[cell].mask,
        });
        Fault {
            field: if let [only] = rule.cells[..] { Some(columns[only].name.as_str().into()) } else { None },
            rule: Some(Box::new(Broken { name: &rule.name, values: values.collect() })),
            ..Fault::new(code, why)
        }
    }
}
