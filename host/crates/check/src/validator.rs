//! A compiled schema, and its verdicts on the records of a batch.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use dirtygate_record::{Batch, Code, Declared, Fault, Flaw, Mask, Parser, Row, Shape, Syntax, widen};
use jiff::civil::Date;

use crate::checker::Checker;
use crate::condition::Cell;
use crate::fast_path::{CsvFastPath, JsonFastPath};
use crate::rules::{Findings, KeyFault, RuleChecker, Rules, Severity};
use crate::{Column, Masks};

/// How many JSON records of a batch are taken as the model for those after them.
const JSON_MODELS: usize = 8;

/// A compiled [`Schema`](crate::Schema). Threads can share it.
#[derive(Default)]
pub struct Validator {
    columns: Vec<Column>,
    masks: Masks,
    /// For callers that have no shape of their own.
    open_shape: OnceLock<Shape>,
}

impl Validator {
    pub(crate) fn new(columns: Vec<Column>) -> Self {
        Self { masks: Masks::new(&columns), columns, open_shape: OnceLock::new() }
    }

    /// The declared columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Their names.
    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// What a reader has to know of them.
    pub fn declared(&self) -> Vec<Declared> {
        self.columns.iter().map(Column::declared).collect()
    }

    /// What their masks cover.
    pub fn masks(&self) -> &Masks {
        &self.masks
    }

    /// The strongest mask of any column.
    pub fn strongest_mask(&self) -> Mask {
        self.columns.iter().map(|column| column.mask).max().unwrap_or_default()
    }

    /// The shape of an output that takes any columns.
    pub fn open_shape(&self) -> &Shape {
        self.open_shape.get_or_init(|| Shape::open(&self.declared()))
    }

    /// Checks `batch` for an output that takes any columns.
    pub fn verdicts<'a>(&'a self, batch: &'a Batch) -> Verdicts<'a> {
        self.verdicts_in(batch, self.open_shape())
    }

    /// Checks `batch` for an output of this `shape`.
    pub fn verdicts_in<'a>(&'a self, batch: &'a Batch, shape: &'a Shape) -> Verdicts<'a> {
        self.verdicts_with(Parser::new(batch, shape), batch, shape)
    }

    /// As [`Self::verdicts_in`], for a caller that asks about few of the records.
    pub fn few_verdicts_in<'a>(&'a self, batch: &'a Batch, shape: &'a Shape) -> Verdicts<'a> {
        self.verdicts_with(Parser::for_few(batch, shape), batch, shape)
    }

    fn verdicts_with<'a>(&'a self, parser: Parser<'a>, batch: &'a Batch, shape: &'a Shape) -> Verdicts<'a> {
        Verdicts {
            batch,
            masks: &self.masks,
            parser,
            checker: Checker::new(&self.columns, shape, &batch.source),
            rules: None,
            cells: Vec::new(),
            json: None,
            models_wanted: 0,
            row: Row::default(),
            faults: Vec::new(),
        }
    }
}

/// What the check says of one record.
pub enum Verdict<'r, 'a> {
    /// Its fields, with their values normalized.
    Clean(&'r Row<'a>),
    /// What is wrong with it.
    Dirty(Dirty<'r, 'a>),
    /// Its reader was told to leave it out.
    Skipped,
}

/// A record that has failed.
pub struct Dirty<'r, 'a> {
    /// Never empty. The masks are applied.
    pub faults: &'r [Fault<'a>],
    /// `None` if it could not be split into the right fields.
    pub row: Option<&'r Row<'a>>,
    /// It fits the schema and the rules, and only the caller's further check has failed.
    pub fits_schema: bool,
}

/// The check of one batch. A verdict borrows from it, so that no record costs an allocation.
pub struct Verdicts<'a> {
    batch: &'a Batch,
    masks: &'a Masks,
    parser: Parser<'a>,
    checker: Checker<'a>,
    rules: Option<RuleChecker<'a>>,
    /// The rules' cells of the JSON record that the fast path has in hand.
    cells: Vec<Cell<'a>>,
    json: Option<JsonFastPath<'a>>,
    models_wanted: usize,
    row: Row<'a>,
    faults: Vec<Fault<'a>>,
}

impl<'a> Verdicts<'a> {
    /// Holds the records to `rules` too. `today` is `current_date`. The `key_faults` are in the order of their records.
    pub fn hold_to(&mut self, rules: &'a Rules, today: Date, key_faults: &'a [KeyFault]) {
        if !rules.list().is_empty() {
            self.rules = Some(RuleChecker::new(
                rules,
                today,
                key_faults,
                self.checker.shape,
                self.batch.records.len(),
            ));
        }
    }

    /// What the rules have found so far, beside faults.
    pub fn take_findings(&mut self) -> Findings {
        self.rules.as_mut().map(|rules| std::mem::take(&mut rules.findings)).unwrap_or_default()
    }

    /// What the rules that only warn say of the last record to get a verdict with fields. The masks are applied.
    pub fn warnings(&self) -> Vec<Fault<'a>> {
        let mut warnings: Vec<_> = self.rules.iter().flat_map(|rules| rules.faults(Severity::Warn)).collect();
        for warning in &mut warnings {
            self.masks.apply(warning);
        }
        warnings
    }

    /// The verdict on the record at `index`.
    pub fn of(&mut self, index: usize) -> Verdict<'_, 'a> {
        self.with_further_check(index, |_, _| {})
    }

    /// Like [`Self::of`], and `further` may add faults and change values of any record that has fields.
    #[inline]
    pub fn with_further_check(
        &mut self,
        index: usize,
        further: impl FnOnce(&mut Row<'a>, &mut Vec<Fault<'a>>),
    ) -> Verdict<'_, 'a> {
        if self.batch.records[index].flaw == Some(Flaw::Unwanted) {
            return Verdict::Skipped;
        }
        self.faults.clear();
        if let Err(fault) = self.parser.parse(index, &mut self.row) {
            self.faults.push(fault);
            self.mask_faults();
            return Verdict::Dirty(Dirty { faults: &self.faults, row: None, fits_schema: false });
        }
        match &mut self.rules {
            None => self.checker.check(&mut self.row, &mut self.faults),
            Some(rules) => {
                rules.note_unformatted(&self.row, &self.batch.source);
                self.checker.check(&mut self.row, &mut self.faults);
                rules.check(index, &self.row, &mut self.faults);
            }
        }
        let fits_schema = self.faults.is_empty();
        further(&mut self.row, &mut self.faults);
        if self.faults.is_empty() {
            self.take_as_model();
            return Verdict::Clean(&self.row);
        }
        self.mask_faults();
        let is_split = self.faults.iter().all(|fault| fault.code != Code::Columns);
        Verdict::Dirty(Dirty { faults: &self.faults, row: is_split.then_some(&self.row), fits_schema })
    }

    #[inline]
    fn mask_faults(&mut self) {
        for fault in &mut self.faults {
            self.masks.apply(fault);
        }
    }

    #[inline]
    fn take_as_model(&mut self) {
        if self.models_wanted > 0 {
            self.models_wanted -= 1;
            if let Some(json) = JsonFastPath::like(&self.row, &self.checker, &self.batch.source) {
                self.json = Some(json);
            }
        }
    }

    /// The whole batch, if all of it is UTF-8.
    pub fn text(&self) -> Option<&'a str> {
        self.parser.text
    }

    fn rule_slots(&self) -> &[Option<usize>] {
        self.rules.as_ref().map_or(&[], |rules| &rules.slots)
    }

    /// Turns on [`Self::copy_object`], for a caller that has no further check.
    pub fn allow_copying_objects(&mut self) {
        if self.batch.typed.is_none() && self.batch.source.syntax() == Syntax::JsonLines {
            self.models_wanted = JSON_MODELS;
            self.cells = vec![None; self.rule_slots().len()];
        }
    }

    /// The fast path for a batch of CSV, if it has one. It comes after [`Self::hold_to`].
    pub fn csv_fast_path(&self) -> Option<CsvFastPath<'a>> {
        CsvFastPath::new(self.batch, self.parser.text, &self.checker, self.rule_slots())
    }

    /// Leaves values in their typed columns where nothing more is asked of them. `fit_their_types` says for each
    /// slot that the caller takes them from there, and that all are of the declared type.
    pub fn keep_typed(&mut self, fit_their_types: &[bool]) {
        let in_rules: HashSet<usize> =
            self.rules.iter().flat_map(|rules| rules.slots.iter().flatten().copied()).collect();
        let columns = &self.checker.columns;
        self.parser.keep_typed(|slot| {
            fit_their_types.get(slot) == Some(&true)
                && !in_rules.contains(&slot)
                && columns[slot].is_none_or(|compiled| compiled.column.is_only_a_type())
        });
    }

    /// The rows of the fast path's values that are clean, from the record at `index` on, which it has reached. With
    /// none, that record needs a verdict.
    pub fn clean_rows(&mut self, fast_path: &mut CsvFastPath, index: usize) -> Range<usize> {
        fast_path.clean_rows(index, self.rules.as_mut())
    }

    /// Appends the record as a line of JSON, if it is clean and needs no change. If not, it needs a verdict.
    #[inline(always)]
    pub fn copy_object(&mut self, index: usize, out: &mut Vec<u8>) -> bool {
        let record = &self.batch.records[index];
        let (Some(json), Some(text), None) = (&mut self.json, self.parser.text, record.flaw) else {
            return false;
        };
        let span = widen(&record.span);
        let len_before = out.len();
        let is_clean = json.copy(text, span.start, span.end, out).is_some()
            && self.rules.as_mut().is_none_or(|rules| {
                json.fill(text, &rules.slots, &mut self.cells) && rules.passes(index, &self.cells)
            });
        if !is_clean {
            out.truncate(len_before);
        }
        is_clean
    }
}
