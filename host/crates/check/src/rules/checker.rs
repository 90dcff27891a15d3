//! Holds the records of one batch to the rules.

use std::borrow::Cow;

use dirtygate_record::{Broken, BrokenValue, Code, Fault, Kind, Row, Shape, Source};
use jiff::civil::Date;

use super::key::{Keys, push_value};
use super::{Demand, Rule, Rules, Severity};
use crate::condition::{Cell, Failure};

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
    pub reference_keys: Keys,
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
    slots: Vec<Option<usize>>,
    /// Those of the record that a fast path has in hand.
    cells: Vec<Cell<'a>>,
    /// The cells of the last record to get a verdict, and the rules that it breaks.
    values: Vec<Option<Cow<'a, str>>>,
    breaches: Vec<(usize, Breach<'a>)>,
    /// The cells whose columns are written in a format, with their values as they were read.
    unformatted: Vec<(usize, Option<String>)>,
    pub findings: Findings,
}

/// One record, as the rules see it.
#[derive(Clone, Copy)]
struct Trial<'r> {
    rules: &'r Rules,
    today: Date,
    record: u32,
    cells: &'r [Cell<'r>],
}

impl Trial<'_> {
    /// Tries the rule with this `index`, and notes its key or its warning.
    #[inline(always)]
    fn run(self, index: usize, rule: &Rule, findings: &mut Findings) -> Option<Breach<'static>> {
        let Some(condition) = &rule.condition else {
            let keys =
                if rule.is_unique() { &mut findings.unique_keys } else { &mut findings.reference_keys };
            self.push_key(index, rule, keys);
            return None;
        };
        let breach = match condition.holds(self.cells, self.today) {
            Ok(true) => return None,
            Ok(false) => Breach::False,
            Err(failure) => Breach::Failed(failure),
        };
        if rule.severity == Severity::Warn {
            findings.warnings.push(Warning { record: self.record, rule: index });
        }
        Some(breach)
    }

    /// A key with a null is none.
    #[inline(always)]
    fn push_key(self, index: usize, rule: &Rule, keys: &mut Keys) {
        for (place, &cell) in rule.cells.iter().enumerate() {
            let Some(text) = self.cells[cell] else { return keys.truncate(keys.len()) };
            push_value(place, text, self.rules.columns[cell].kind, &mut keys.bytes);
        }
        keys.end_key(self.record, index);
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
        let unique = rules.rules.iter().filter(|rule| rule.is_unique()).count();
        let keyed = rules.rules.iter().filter(|rule| rule.condition.is_none()).count();
        let columns = rules.columns.iter().enumerate();
        let formatted =
            columns.filter(|(_, column)| column.output_format.is_some() && column.kind.is_moment());
        Self {
            rules,
            today,
            key_faults,
            shape,
            slots: rules.columns.iter().map(|column| shape.find(&column.name, 0)).collect(),
            cells: vec![None; rules.columns.len()],
            values: vec![None; rules.columns.len()],
            breaches: Vec::new(),
            unformatted: formatted.map(|(cell, _)| (cell, None)).collect(),
            findings: Findings {
                unique_keys: Keys::with_capacity(unique * records),
                reference_keys: Keys::with_capacity((keyed - unique) * records),
                warnings: Vec::new(),
            },
        }
    }

    /// For a record that a fast path has passed. A "no" leaves no trace.
    ///
    /// `value_in` gives the value in a slot, unless that would have to be unescaped.
    #[inline(never)]
    pub fn passes(&mut self, record: usize, value_in: impl Fn(usize) -> Option<Cell<'a>>) -> bool {
        for (cell, slot) in self.cells.iter_mut().zip(&self.slots) {
            let Some(slot) = *slot else { continue };
            let Some(value) = value_in(slot) else { return false };
            *cell = value;
        }
        let trial = Trial { rules: self.rules, today: self.today, record: record as u32, cells: &self.cells };
        for (index, rule) in self.rules.rules.iter().enumerate() {
            if trial.run(index, rule, &mut self.findings).is_some() && rule.severity == Severity::Dirty {
                self.findings.forget(trial.record);
                return false;
            }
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
        let trial = Trial { rules: self.rules, today: self.today, record, cells: &cells };
        let at_fault: Vec<Option<usize>> =
            faults.iter().filter_map(|fault| Some(self.shape.find(fault.field.as_ref()?, 0))).collect();

        self.breaches.clear();
        for (index, rule) in self.rules.rules.iter().enumerate() {
            if !rule.cells.iter().any(|&cell| at_fault.contains(&self.slots[cell]))
                && let Some(breach) = trial.run(index, rule, &mut self.findings)
            {
                self.breaches.push((index, breach));
            }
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

impl Findings {
    /// Takes out what is known of the last record, which has this index.
    fn forget(&mut self, record: u32) {
        for keys in [&mut self.unique_keys, &mut self.reference_keys] {
            while !keys.is_empty() && keys.get(keys.len() - 1).record == record {
                keys.truncate(keys.len() - 1);
            }
        }
        while self.warnings.pop_if(|warning| warning.record == record).is_some() {}
    }
}
