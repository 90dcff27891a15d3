//! What a checking thread does with one batch: sorts its records into encoded rows and entries.

use std::sync::Arc;

use dirtygate_check::rules::{KeyFault, Severity, Warning};
use dirtygate_check::{Validator, Verdict, Verdicts};
use dirtygate_collect::Run;
use dirtygate_collect::plugin::Entries;
use dirtygate_connector::{Encoder, Layout, NoRows, Refusal, Writer, perf};
use dirtygate_record::error::Result;
use dirtygate_record::{Batch, Code, Fault, Parser, Row, Shape, Syntax};
use jiff::civil::Date;

use super::checked::Checked;
use super::entry::{EntryMaker, Operator};
use super::fast_rows::FastRows;
use super::{Job, JobRules, Snapshot};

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
    pub(super) rules: Arc<JobRules>,
    /// With a record's source and number, this makes its entry's id.
    pub(super) id_seed: String,
    /// The writer as entries name it.
    pub(super) writer_name: String,
    /// The entries of typed rows are only asked for their faults, so no row is spelt out.
    pub(super) omits_typed_rows: bool,
}

impl Plan {
    pub fn new(job: &Job, run: Run, writer_name: &str) -> Self {
        Self {
            id_seed: run.job_id.clone(),
            run,
            validator: Arc::clone(&job.validator),
            rules: Arc::clone(&job.rules),
            writer_name: format!("writer:{writer_name}"),
            omits_typed_rows: false,
        }
    }

    fn entry_maker<'a>(
        &'a self,
        batch: &'a Batch,
        shape: &'a Shape,
        text: Option<&'a str>,
    ) -> EntryMaker<'a> {
        EntryMaker::new(self, batch, shape, text)
    }

    /// With no layout, no record of the batch has fields.
    fn shape<'a>(&'a self, layout: Option<&'a Layout>) -> &'a Shape {
        layout.map_or_else(|| self.validator.open_shape(), |layout| &layout.shape)
    }

    /// For a second look at some of the records of `checked`.
    fn verdicts_again<'a>(&'a self, checked: &'a Checked) -> Verdicts<'a> {
        let mut verdicts =
            self.validator.few_verdicts_in(&checked.batch, self.shape(checked.layout.as_deref()));
        verdicts.hold_to(&self.rules.compiled, checked.today, &checked.key_faults);
        verdicts
    }

    /// Finds all faults but duplicates and refusals.
    pub fn check(&self, mut batch: Batch, layout: Option<Arc<Layout>>, snapshot: &Snapshot) -> Checked {
        let _span = perf::span("consumer_loop.consume_data.decode_data");
        let mut checked = self.sort(&batch, layout.as_deref(), snapshot.today);
        let count = checked.ends.len() + checked.dirty.len() + checked.skipped.len();
        if count < batch.records.len() {
            checked.batch = batch.take_first(count);
            checked.rest = Some(batch);
        } else {
            checked.batch = batch;
        }
        checked.layout = layout;
        match snapshot.unknown(&std::mem::take(&mut checked.findings.reference_keys)) {
            Ok(unknown) => self.add_key_faults(&mut checked, unknown),
            Err(failure) => checked.failure = Some(failure),
        }
        // Duplicates would leave more gaps. With none, this spares the thread that writes.
        if !self.rules.has_unique() {
            checked.clean.close();
        }
        checked
    }

    /// Sorts the records from the first on, and stops early if they grow too large.
    fn sort(&self, batch: &Batch, layout: Option<&Layout>, today: Date) -> Checked {
        let shape = self.shape(layout);
        let encoder: &dyn Encoder = layout.map_or(&NoRows, |layout| &*layout.encoder);
        let needs_bytes = encoder.needs_bytes();
        let mut clean = Vec::with_capacity(if needs_bytes { batch.bytes.len() + 1 } else { 0 });
        let mut ends = Vec::with_capacity(batch.records.len());
        let mut dirty = Vec::new();
        let mut entries = Entries::default();
        let mut skipped = Vec::new();
        let mut verdicts = self.validator.verdicts_in(batch, shape);
        verdicts.hold_to(&self.rules.compiled, today, &[]);
        if batch.typed.is_some() {
            verdicts.keep_typed(&encoder.takes_typed(batch));
        } else if encoder.takes_as_is(Syntax::JsonLines) {
            verdicts.allow_copying_objects();
        }
        let mut fast_rows = FastRows::new(&verdicts, batch, shape, encoder);
        let max_bytes = batch.size() + MAX_GROWTH;
        let text = verdicts.text();
        let mut maker = None;
        let mut next = 0;
        while next < batch.records.len() && clean.len() + entries.bytes() <= max_bytes {
            let index = next;
            // Where nearly every record is dirty, the fast path only adds to the full check.
            let is_storm = ends.len() < dirty.len() / 8;
            if let (Some(fast_rows), false) = (&mut fast_rows, is_storm) {
                next += fast_rows.add(&mut verdicts, index, &mut clean, &mut ends);
                if next > index {
                    continue;
                }
            }
            next += 1;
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
                    let maker = maker.get_or_insert_with(|| self.entry_maker(batch, shape, text));
                    maker.push(index, operator, found.faults, found.row, &mut entries);
                    dirty.push(index as u32);
                    if dirty.len() == SAMPLED_ENTRIES {
                        entries.reserve_like(SAMPLED_ENTRIES * (batch.records.len() - index) / (index + 1));
                    }
                }
            }
        }
        Checked {
            clean: clean.into(),
            ends,
            dirty,
            entries,
            skipped,
            today,
            findings: verdicts.take_findings(),
            ..Checked::default()
        }
    }

    /// Makes the records that have these `faults` dirty, or warns of them. One that is dirty already gains the fault.
    pub fn add_key_faults(&self, checked: &mut Checked, faults: Vec<KeyFault>) {
        let mut indexes = Vec::new();
        for &KeyFault { record, rule, .. } in &faults {
            match self.rules.compiled.list()[rule].severity {
                Severity::Dirty => indexes.push(record),
                Severity::Warn => checked.findings.warnings.push(Warning { record, rule }),
            }
        }
        indexes.dedup();
        checked.key_faults.extend(faults);
        checked.key_faults.sort_by_key(|fault| fault.record);
        if !indexes.is_empty() {
            let entries = self.entries_of(checked, &indexes);
            checked.remove_rows(&indexes);
            checked.add_entries(&indexes, &entries);
        }
    }

    /// Checks the records at these `indexes` again, each of which has a key at fault.
    fn entries_of(&self, checked: &Checked, indexes: &[u32]) -> Entries {
        let layout = checked.layout.as_deref();
        let shape = self.shape(layout);
        let encoder: &dyn Encoder = layout.map_or(&NoRows, |layout| &*layout.encoder);
        let mut verdicts = self.verdicts_again(checked);
        let mut maker = self.entry_maker(&checked.batch, shape, verdicts.text());
        let mut entries = Entries::default();
        for index in indexes.iter().map(|&index| index as usize) {
            let verdict = verdicts.with_further_check(index, |row, faults| {
                encoder.check(&checked.batch.source, shape, row, faults)
            });
            let Verdict::Dirty(found) = verdict else { unreachable!("its key is at fault") };
            maker.push(index, Operator::Reader, found.faults, found.row, &mut entries);
        }
        entries
    }

    /// One of the warnings of `checked` in words, as a log may show it.
    pub(super) fn explain(&self, checked: &Checked, warning: Warning) -> String {
        let mut verdicts = self.verdicts_again(checked);
        verdicts.of(warning.record as usize);
        let name = self.rules.compiled.list()[warning.rule].name.as_str();
        let fault = verdicts.warnings().into_iter().find(|fault| fault.rule_name() == Some(name));
        let place = checked.batch.place_of(warning.record as usize);
        format!("{place}: {}", fault.map(|fault| fault.to_string()).unwrap_or_default())
    }

    /// Writes the clean rows, and makes those dirty that are refused.
    pub fn write(&self, checked: &mut Checked, writer: &mut dyn Writer) -> Result {
        let refusals = checked.write_to(writer)?;
        if !refusals.is_empty() {
            self.add_refusals(checked, &refusals);
        }
        Ok(())
    }

    /// Makes the refused rows of `checked` dirty, with their entries in order among the others.
    fn add_refusals(&self, checked: &mut Checked, refusals: &[Refusal]) {
        let indexes: Vec<usize> = checked.clean_indexes().collect();
        // A tombstone may be refused before any record has fixed the columns.
        let shape = self.shape(checked.layout.as_deref());
        let parser = Parser::new(&checked.batch, shape);
        let mut maker = self.entry_maker(&checked.batch, shape, parser.text);
        let mut row = Row::default();
        let mut refused = Vec::new();
        let mut entries = Entries::default();
        for refusal in refusals {
            let index = indexes[refusal.row];
            let is_split = parser.parse(index, &mut row).is_ok();
            let fault = Fault {
                field: refusal.slot.map(|slot| shape.names[slot].as_str().into()),
                unmasked: Some((refusal.message.as_str(), self.run.mask)),
                ..Fault::new(Code::Refused, &refusal.without_values)
            };
            maker.push(index, Operator::Writer, &[fault], is_split.then_some(&row), &mut entries);
            refused.push(index as u32);
        }
        checked.add_entries(&refused, &entries);
    }
}
