//! The fast path for CSV of any dialect: checks some records a column at a time, and rewrites only the cells that change.
//! It marks the records that it can't vouch for as suspects, and the full check then decides on those.

use std::ops::Range;

use dirtygate_record::values::{CellReading, MAX_ROWS, Outcome, Span, Values};
use dirtygate_record::{BATCH_BYTES, Batch, Dialect, Field, Header, Kind, Record, Row, is_same, widen};

use super::column::ColumnCheck;
use crate::checker::Checker;
use crate::condition::Cell;
use crate::rules::RuleChecker;

/// Few records are checked together at a batch's start, since the work is lost where nearly all are dirty.
const FIRST_ROWS: usize = 32;
const MAX_CELLS: usize = 16_384;
/// With more, a batch has too few records to pay for setting each column up.
const MAX_COLUMNS: usize = 4096;

/// What the caller needs of the clean records.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Only to know that they are.
    Nothing,
    /// Their values, unless their lines are plain CSV with normalized values in the shape's order.
    LinesOrValues,
    Values,
}

/// A column of the header.
struct Input<'a> {
    /// `None` where every value passes as it is.
    check: Option<ColumnCheck<'a>>,
    reading: CellReading,
    /// The other texts that mean null.
    null_words: Vec<&'a [u8]>,
    is_in_rules: bool,
}

impl Input<'_> {
    fn needs_look(&self) -> bool {
        self.check.is_some() || self.is_in_rules || !self.null_words.is_empty()
    }
}

pub struct CsvFastPath<'a> {
    batch: &'a Batch,
    /// The whole batch, if all of it is UTF-8.
    text: Option<&'a str>,
    header: &'a Header,
    inputs: Vec<Input<'a>>,
    /// What every clean record is like but for its values: a field for each column of the header. Free text is a
    /// [`Kind::Cell`] there, and [`Kind::Text`] is that of a date, a time or a UUID.
    pub model: Row<'a>,
    pub wanted: Wanted,
    /// A line in which no value changes is as the output would have it.
    has_plain_lines: bool,
    /// For each of the rules' cells, its place in the header, and its values before an encoder has had them.
    rule_columns: Vec<(Option<usize>, Vec<Span>)>,
    /// Those of the records in hand.
    pub values: Values,
    /// The clean ones among those can be copied as lines, and `values` may lack columns.
    pub is_verbatim: bool,
}

impl<'a> CsvFastPath<'a> {
    /// `None` where no record can be clean, or a column needs more than its own cell.
    pub(crate) fn new(
        batch: &'a Batch,
        text: Option<&'a str>,
        checker: &Checker<'a>,
        rule_slots: &[Option<usize>],
    ) -> Option<Self> {
        let source = &*batch.source;
        let header = source.header.as_ref().filter(|_| source.sheet.is_none() && batch.typed.is_none())?;
        if header.names.len() > MAX_COLUMNS {
            return None;
        }
        let model = model(header, checker)?;
        let mut inputs = Vec::new();
        for field in &model.fields {
            let compiled = field.slot.and_then(|slot| checker.columns[slot]);
            let nulls = checker.shape.null_values(field.slot).unwrap_or(&source.null_values);
            let may_hold_quotes = header.dialect.quote != Some(b'"')
                || nulls.iter().any(|null| null.contains('"'))
                || compiled.is_none_or(|compiled| compiled.column.may_hold_double_quotes());
            inputs.push(Input {
                check: compiled.and_then(|compiled| ColumnCheck::new(compiled.column, source.decimal_mark)),
                reading: CellReading { empty_is_null: nulls.iter().any(String::is_empty), may_hold_quotes },
                null_words: nulls.iter().filter(|null| !null.is_empty()).map(String::as_bytes).collect(),
                is_in_rules: false,
            });
        }
        let place_of = |slot: &Option<usize>| Some(model.placed[(*slot)?]? as usize);
        let rule_columns: Vec<_> = rule_slots.iter().map(|slot| (place_of(slot), Vec::new())).collect();
        for place in rule_columns.iter().filter_map(|(place, _)| *place) {
            inputs[place].is_in_rules = true;
        }
        // A lone cell has quotes where others have none.
        let has_plain_lines = header.dialect == Dialect::PLAIN
            && header.spare == 0
            && inputs.len() > 1
            && inputs.iter().all(|input| input.reading.empty_is_null)
            && model.placed.iter().copied().eq((0..inputs.len() as u32).map(Some));
        Some(Self {
            batch,
            text,
            header,
            inputs,
            model,
            wanted: Wanted::Nothing,
            has_plain_lines,
            rule_columns,
            values: Values::default(),
            is_verbatim: false,
        })
    }

    /// Makes sure that the record at `index` is in hand. Returns whether that has brought new values which are wanted.
    #[inline]
    pub fn reach(&mut self, index: usize) -> bool {
        if self.values.records.contains(&index) {
            return false;
        }
        let rows = (MAX_CELLS / self.inputs.len()).min(if index == 0 { FIRST_ROWS } else { MAX_ROWS });
        self.check(index..self.batch.records.len().min(index + rows))
    }

    fn check(&mut self, records: Range<usize>) -> bool {
        let Self { batch, text, header, .. } = *self;
        let width = self.inputs.len();
        if !self.values.load(batch, records.clone(), width, |record| is_readable(batch, text, header, record))
        {
            return false;
        }
        let is_oddly_quoted = |(record, is_suspect): (&Record, &bool)| record.is_oddly_quoted & !is_suspect;
        self.is_verbatim = self.wanted == Wanted::LinesOrValues
            && self.has_plain_lines
            && !batch.records[records].iter().zip(&self.values.suspects).any(is_oddly_quoted);
        self.check_columns(Input::needs_look);
        let needs_values = self.wanted != Wanted::Nothing && !self.is_verbatim;
        if needs_values {
            self.check_columns(|input| !input.needs_look());
        }
        for (place, spans) in &mut self.rule_columns {
            if let Some(place) = *place {
                self.values.column(place).clone_into(spans);
            }
        }
        needs_values
    }

    fn check_columns(&mut self, is_chosen: impl Fn(&Input<'a>) -> bool) {
        let values = &mut self.values;
        for (place, input) in self.inputs.iter_mut().enumerate().filter(|(_, input)| is_chosen(input)) {
            values.fill(place, self.batch, &self.header.dialect, input.reading);
            let mut has_changed = false;
            for word in &input.null_words {
                let (len, first) = (word.len(), word[0]);
                let alike = values.sift(place, move |value| (value.len != len) | (value.bytes[0] != first));
                has_changed |=
                    alike.decide(|value, _| if is_same(value, word) { Outcome::Null } else { Outcome::Same });
            }
            if let Some(check) = &mut input.check {
                has_changed |= check.run(values, place);
            }
            self.is_verbatim &= !has_changed;
        }
    }

    /// The rows of `values` that are clean, from the record at `index` up to the first that needs a verdict.
    pub(crate) fn clean_rows(&mut self, index: usize, rules: Option<&mut RuleChecker>) -> Range<usize> {
        let first_record = self.values.records.start;
        let start = index - first_record;
        let end = start + self.values.suspects[start..].iter().take_while(|&&is_suspect| !is_suspect).count();
        let Some(rules) = rules else { return start..end };
        let mut cells: Vec<Cell> = vec![None; self.rule_columns.len()];
        for row in start..end {
            for (cell, (_, spans)) in cells.iter_mut().zip(&self.rule_columns) {
                *cell = spans.get(row).and_then(|&span| self.values.get(span));
            }
            if !rules.passes(first_record + row, &cells) {
                self.values.suspects[row] = true;
                return start..row;
            }
        }
        start..end
    }
}

/// `None` if the columns alone make every record dirty, or one of them is written in a format.
fn model<'a>(header: &'a Header, checker: &Checker<'a>) -> Option<Row<'a>> {
    let shape = checker.shape;
    let mut model = Row { fields: Vec::new(), placed: vec![None; checker.columns.len()] };
    for (place, name) in header.names.iter().enumerate() {
        let slot = shape.find(name, place);
        let is_at_fault = match slot {
            Some(slot) => model.placed[slot].replace(place as u32).is_some(),
            None => !shape.drops_others && (shape.is_fixed || shape.is_parent(name)),
        };
        let declared = slot.and_then(|slot| checker.columns[slot]).map(|compiled| compiled.column);
        if is_at_fault || declared.is_some_and(|column| column.output_format.is_some()) {
            return None;
        }
        let kind =
            declared.filter(|column| !column.kind.is_text()).map_or(Kind::Cell, |column| column.kind.kind());
        model.fields.push(Field { name: name.into(), key_at: 0, slot, kind, value: "".into(), span: 0..0 });
    }
    let mut lacking = checker.columns.iter().zip(&model.placed).filter(|(_, place)| place.is_none());
    let lacks_required =
        lacking.any(|(compiled, _)| compiled.is_some_and(|compiled| compiled.column.is_required));
    (!lacks_required && !model.fields.is_empty()).then_some(model)
}

/// Whether `record` is text with a cell for each name, and short enough to be copied once more.
#[inline(always)]
fn is_readable(batch: &Batch, text: Option<&str>, header: &Header, record: &Record) -> bool {
    let span = widen(&record.span);
    record.flaw.is_none()
        && span.len() <= BATCH_BYTES
        && (record.cell_count as usize == header.names.len() || has_empty_spares(batch, header, record))
        && (text.is_some_and(|text| text.get(span.clone()).is_some()) || is_text(&batch.bytes[span]))
}

#[inline(never)]
fn is_text(record: &[u8]) -> bool {
    str::from_utf8(record).is_ok()
}

#[inline(never)]
fn has_empty_spares(batch: &Batch, header: &Header, record: &Record) -> bool {
    let spares = (record.cell_count as usize).wrapping_sub(header.names.len());
    if spares > header.spare {
        return false;
    }
    let ends = &batch.cell_ends[widen(&record.cells)][header.names.len() - 1..];
    (ends[spares] - ends[0]) as usize == spares * header.dialect.delimiter.bytes().len()
}
