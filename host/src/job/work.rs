//! What a checking thread does with one batch: sorts its records into encoded rows and entries.

use std::sync::Arc;

use dirtygate_check::{Validator, Verdict};
use dirtygate_collect::Run;
use dirtygate_collect::plugin::Entries;
use dirtygate_connector::{Encoder, Layout, NoRows, Refusal, WriterSettings, perf};
use dirtygate_record::{Batch, Code, Fault, Parser, Row, Shape};

use super::Job;
use super::checked::Checked;
use super::entry::{EntryMaker, Operator};

/// This many entries tell how much room those of the rest of the batch will take.
const SAMPLED_ENTRIES: usize = 64;
/// A batch is cut where its rows and entries outgrow its own bytes by this much. With many columns, a record of
/// two bytes makes a row or an entry of thousands.
const MAX_GROWTH: usize = 2 << 20;

/// What every batch of a run is checked against.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(super) run: Run,
    pub(super) validator: Arc<Validator>,
    /// The writer as entries name it.
    pub(super) writer_name: String,
}

impl Plan {
    pub fn new(job: &Job, run: Run, writer: &dyn WriterSettings) -> Self {
        Self { run, validator: Arc::clone(&job.validator), writer_name: format!("writer:{}", writer.name()) }
    }

    fn entry_maker<'a>(&'a self, batch: &'a Batch, text: Option<&'a str>) -> EntryMaker<'a> {
        EntryMaker::new(&self.run, self.validator.masks(), &self.writer_name, batch, text)
    }

    /// With no layout, no record of the batch has fields.
    fn shape<'a>(&'a self, layout: Option<&'a Layout>) -> &'a Shape {
        layout.map_or_else(|| self.validator.open_shape(), |layout| &layout.shape)
    }

    pub fn check(&self, mut batch: Batch, layout: Option<Arc<Layout>>) -> Checked {
        let _span = perf::span("consumer_loop.consume_data.decode_data");
        let mut checked = self.sort(&batch, layout.as_deref());
        let count = checked.ends.len() + checked.dirty.len() + checked.skipped.len();
        if count < batch.records.len() {
            checked.batch = batch.take_first(count);
            checked.rest = Some(batch);
        } else {
            checked.batch = batch;
        }
        Checked { layout, ..checked }
    }

    /// Sorts the records from the first on, and stops early if they grow too large.
    fn sort(&self, batch: &Batch, layout: Option<&Layout>) -> Checked {
        let shape = self.shape(layout);
        let encoder: &dyn Encoder = layout.map_or(&NoRows, |layout| &*layout.encoder);
        let needs_bytes = encoder.needs_bytes();
        let mut clean = Vec::with_capacity(if needs_bytes { batch.bytes.len() + 1 } else { 0 });
        let mut ends = Vec::with_capacity(batch.records.len());
        let mut dirty = Vec::new();
        let mut entries = Entries::default();
        let mut skipped = Vec::new();
        let mut verdicts = self.validator.verdicts_in(batch, shape);
        if encoder.takes_as_is(batch.source.syntax()) {
            verdicts.allow_copying();
        }
        let text = verdicts.text();
        let mut maker = None;
        for index in 0..batch.records.len() {
            // Where nearly every record is dirty, the fast path only adds to the full check.
            let is_storm = ends.len() < dirty.len() / 8;
            if !is_storm && verdicts.can_copy_line(index) {
                if needs_bytes {
                    clean.extend_from_slice(batch.text(index));
                    clean.push(b'\n');
                }
                ends.push(clean.len() as u32);
                continue;
            }
            if clean.len() + entries.bytes() > batch.bytes.len() + MAX_GROWTH {
                break;
            }
            if verdicts.copy_object(index, &mut clean) {
                ends.push(clean.len() as u32);
                continue;
            }
            match verdicts
                .with_further_check(index, |row, faults| encoder.check(&batch.source, shape, row, faults))
            {
                Verdict::Skipped => skipped.push(index as u32),
                Verdict::Clean(row) => {
                    encoder.encode(row, shape, &mut clean);
                    ends.push(clean.len() as u32);
                }
                Verdict::Dirty(found) => {
                    let operator = if found.fits_schema { Operator::Writer } else { Operator::Reader };
                    let maker = maker.get_or_insert_with(|| self.entry_maker(batch, text));
                    maker.push(index, operator, found.faults, found.row, &mut entries);
                    dirty.push(index as u32);
                    if dirty.len() == SAMPLED_ENTRIES {
                        entries.reserve_like(SAMPLED_ENTRIES * (batch.records.len() - index) / (index + 1));
                    }
                }
            }
        }
        Checked { clean, ends, dirty, entries, skipped, ..Checked::default() }
    }

    /// Makes the refused rows of `checked` dirty, with their entries in order among the others.
    pub fn add_refusals(&self, checked: &mut Checked, refusals: &[Refusal]) {
        let indexes: Vec<usize> = checked.clean_indexes().collect();
        // A tombstone may be refused before any record has fixed the columns.
        let shape = self.shape(checked.layout.as_deref());
        let parser = Parser::new(&checked.batch, shape);
        let mut maker = self.entry_maker(&checked.batch, parser.text);
        let mut row = Row::default();
        let mut earlier = checked.dirty.iter().zip(checked.entries.iter()).peekable();
        let mut dirty = Vec::new();
        let mut entries = Entries::default();
        for refusal in refusals {
            let index = indexes[refusal.row];
            while let Some((&before, entry)) = earlier.next_if(|(before, _)| (**before as usize) < index) {
                dirty.push(before);
                entries.push(&entry);
            }
            let is_split = parser.parse(index, &mut row).is_ok();
            let fault = Fault {
                field: refusal.slot.map(|slot| shape.names[slot].as_str().into()),
                unmasked: Some((refusal.message.as_str().into(), self.run.mask)),
                ..Fault::new(Code::Refused, &refusal.without_values)
            };
            maker.push(index, Operator::Writer, &[fault], is_split.then_some(&row), &mut entries);
            dirty.push(index as u32);
        }
        for (&after, entry) in earlier {
            dirty.push(after);
            entries.push(&entry);
        }
        checked.dirty = dirty;
        checked.entries = entries;
    }
}
