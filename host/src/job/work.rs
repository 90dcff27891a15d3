//! What a checking thread does with one batch: sorts its records into encoded rows and entries.

use std::ops::Range;
use std::sync::Arc;

use super::Job;
use super::entry::EntryMaker;
use super::layout::Layout;
use crate::check::{Checker, Column, CsvGlance, JsonGlance, Masks, check_for_table};
use crate::dirty::Run;
use crate::plugin::Entries;
use crate::reader::Parser;
use crate::record::{Batch, Code, Fault, Flaw, Kind, Mask, Row, widen};
use crate::writer::{self, Format, Refusal};

/// How many JSON records of a batch are taken as the model for those after them.
const LESSONS: usize = 8;

/// This many entries tell how much room those of the rest of the batch will take.
const SAMPLED_ENTRIES: usize = 64;
/// A batch is cut where its rows and entries outgrow its own bytes by this much. With many columns, a record of
/// two bytes makes a row or an entry of thousands.
const MAX_GROWTH: usize = 2 << 20;

/// What every batch of a run is checked against.
#[derive(Clone)]
pub(super) struct Plan {
    pub run: Run,
    pub columns: Arc<[Column]>,
    pub masks: Arc<Masks>,
    pub format: Format,
    /// The table or topic, for entries.
    pub writer_name: String,
}

pub(super) struct Checked {
    pub batch: Batch,
    /// `None` until a record has fixed the columns.
    pub layout: Option<Arc<Layout>>,
    /// The clean records, spelt for the writer, and where each ends.
    pub clean: Vec<u8>,
    pub ends: Vec<u32>,
    /// The indexes of the dirty records, and an entry for each.
    pub dirty: Vec<u32>,
    pub entries: Entries,
    /// The indexes of the records that are left out on purpose.
    pub skipped: Vec<u32>,
    /// The records that were cut off the batch, and are yet to be checked.
    pub rest: Option<Batch>,
}

impl Checked {
    /// The index of each clean record.
    pub fn clean_indexes(&self) -> impl Iterator<Item = usize> {
        let (mut dirty, mut skipped) = (self.dirty.iter().peekable(), self.skipped.iter().peekable());
        (0..self.batch.records.len()).filter(move |&index| {
            dirty.next_if_eq(&&(index as u32)).or_else(|| skipped.next_if_eq(&&(index as u32))).is_none()
        })
    }
}

impl Plan {
    pub fn new(job: &Job, run: Run, writer: &writer::Settings) -> Self {
        Self {
            run,
            columns: Arc::clone(&job.columns),
            masks: Arc::clone(&job.masks),
            format: writer.format,
            writer_name: format!("writer:{}", writer.name()),
        }
    }

    fn find_masked(&self, row: &Row, masked: &mut Vec<(Range<usize>, Mask)>) {
        masked.clear();
        if self.run.mask != Mask::None {
            let fields = row.fields.iter().filter(|field| field.kind != Kind::Null && !field.span.is_empty());
            masked.extend(fields.map(|field| (field.span.clone(), self.masks.of_field(field))));
            masked.sort_by_key(|(span, _)| span.start);
        }
    }

    pub fn check(&self, mut batch: Batch, layout: Option<Arc<Layout>>) -> Checked {
        let _span = crate::control::perf::span("consumer_loop.consume_data.decode_data");
        let (mut clean, mut ends) = (Vec::new(), Vec::with_capacity(batch.records.len()));
        let (mut dirty, mut entries, mut skipped) = (Vec::new(), Entries::default(), Vec::new());
        clean.reserve(if self.format == Format::Nothing { 0 } else { batch.bytes.len() + 1 });
        let unknown = Layout::default();
        let Layout { shape, table } = layout.as_deref().unwrap_or(&unknown);
        let (parser, checker) =
            (Parser::new(&batch, shape), Checker::new(&self.columns, shape, &batch.source));
        let may_copy = |format| {
            parser.text.is_some() && table.is_none() && [format, Format::Nothing].contains(&self.format)
        };
        let csv = CsvGlance::new(&checker, &batch.source).filter(|_| may_copy(Format::Csv));
        let (mut json, mut lessons) = (None::<JsonGlance>, if may_copy(Format::Jsonl) { LESSONS } else { 0 });
        let (mut row, mut faults, mut masked, mut maker) = (Row::default(), Vec::new(), Vec::new(), None);
        for index in 0..batch.records.len() {
            let span = widen(&batch.records[index].span);
            // Where nearly every record is dirty, a glance only adds to the full check.
            let is_storm = ends.len() < dirty.len() / 8;
            if !is_storm && csv.as_ref().is_some_and(|glance| glance.passes(&batch, index)) {
                if self.format == Format::Csv {
                    clean.extend_from_slice(batch.text(index));
                    clean.push(b'\n');
                }
                ends.push(clean.len() as u32);
                continue;
            }
            if clean.len() + entries.bytes() > batch.bytes.len() + MAX_GROWTH {
                break;
            }
            if let (Some(glance), Some(text), None) = (&mut json, parser.text, batch.records[index].flaw)
                && glance.copy(text, span.start, span.end, &mut clean).is_some()
            {
                ends.push(clean.len() as u32);
                continue;
            }
            if batch.records[index].flaw == Some(Flaw::Unwanted) {
                skipped.push(index as u32);
                continue;
            }
            faults.clear();
            let parsed = parser.parse(index, &mut row).map_err(|fault| faults.push(fault));
            if parsed.is_ok() {
                checker.check(&mut row, &mut faults);
            }
            let is_for_writer = faults.is_empty();
            if let (Ok(()), Some((columns, to))) = (parsed, table) {
                check_for_table(
                    (columns, to),
                    (&batch.source, &shape.names, |field| checker.mask(field)),
                    &mut row,
                    &mut faults,
                );
            }
            if faults.is_empty() {
                if lessons > 0 {
                    (json, lessons) = (JsonGlance::like(&row, &checker, &batch.source).or(json), lessons - 1);
                }
                self.format.push(&row, shape, table.as_ref().map(|(_, to)| to), &mut clean);
                ends.push(clean.len() as u32);
                continue;
            }
            self.find_masked(&row, &mut masked);
            faults.iter_mut().for_each(|fault| self.masks.apply(fault));
            let is_split = parsed.is_ok() && faults.iter().all(|fault| fault.code != Code::Columns);
            let maker = maker
                .get_or_insert_with(|| EntryMaker::new(&self.run, &batch, parser.text, &self.writer_name));
            maker.push(index, is_for_writer, &faults, is_split.then_some(&masked), &mut entries);
            dirty.push(index as u32);
            if dirty.len() == SAMPLED_ENTRIES {
                entries.reserve_like(SAMPLED_ENTRIES * (batch.records.len() - index) / (index + 1));
            }
        }
        drop((row, faults, maker));

        let checked = ends.len() + dirty.len() + skipped.len();
        let mut rest = None;
        if checked < batch.records.len() {
            let first = batch.take_first(checked);
            rest = Some(std::mem::replace(&mut batch, first));
        }
        Checked { batch, layout, clean, ends, dirty, entries, skipped, rest }
    }

    /// Makes the refused rows of `checked` dirty, with their entries in order among the others.
    pub fn add_refusals(&self, checked: &mut Checked, refusals: &[Refusal]) {
        let indexes: Vec<usize> = checked.clean_indexes().collect();
        let Checked { batch, layout, dirty, entries, .. } = checked;
        // A tombstone may be refused before any record has fixed the columns.
        let layout = layout.clone().unwrap_or_default();
        let parser = Parser::new(batch, &layout.shape);
        let (mut maker, mut row, mut masked) =
            (EntryMaker::new(&self.run, batch, parser.text, &self.writer_name), Row::default(), Vec::new());
        let (mut all_dirty, mut all_entries, mut passed) = (Vec::new(), Entries::default(), 0);
        for refusal in refusals.iter().map(Some).chain([None]) {
            while passed < entries.len()
                && refusal.is_none_or(|refusal| (dirty[passed] as usize) < indexes[refusal.row])
            {
                all_dirty.push(dirty[passed]);
                all_entries.push(&entries.get(passed));
                passed += 1;
            }
            let Some(refusal) = refusal else { break };
            let index = indexes[refusal.row];
            let is_split = parser.parse(index, &mut row).is_ok();
            self.find_masked(&row, &mut masked);
            let fault = Fault {
                field: refusal.slot.map(|slot| layout.shape.names[slot].as_str().into()),
                unmasked: Some((refusal.message.as_str().into(), self.run.mask)),
                ..Fault::new(Code::Refused, &refusal.without_values)
            };
            maker.push(index, true, &[fault], is_split.then_some(&masked), &mut all_entries);
            all_dirty.push(index as u32);
        }
        (*dirty, *entries) = (all_dirty, all_entries);
    }
}
