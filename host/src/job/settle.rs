//! Settles checked batches in order: holds their records to the limits, writes the clean ones and queues
//! the entries. Only what is settled is counted, and only that may saved progress cover.

use dirtygate_collect::Manager;
use dirtygate_connector::{Layout, Occasion, Outputs, Progress, ProgressStore, Settled, Trial, Writer, perf};
use dirtygate_record::Shape;
use dirtygate_record::error::{Error, Result};

use super::checked::Checked;
use super::rules::{Decision, RunKeys};
use super::warnings::WarningCounts;
use super::work::Plan;

pub(super) struct Settler<'a> {
    pub manager: &'a Manager,
    pub writer: Box<dyn Writer>,
    pub store: Box<dyn ProgressStore>,
    pub plan: Plan,
    pub progress: Progress,
    /// `None` in a job with no `unique` rule.
    pub keys: Option<RunKeys>,
    has_begun: bool,
}

impl<'a> Settler<'a> {
    pub fn new(
        manager: &'a Manager,
        writer: Box<dyn Writer>,
        store: Box<dyn ProgressStore>,
        plan: Plan,
        progress: Progress,
    ) -> Self {
        manager.tally.warnings.lock().clone_from(&progress.warnings);
        Self { manager, writer, store, plan, progress, keys: None, has_begun: false }
    }

    /// Tells the writer its columns, the first time that it is called.
    pub fn begin(&mut self, layout: &Layout) -> Result {
        if !self.has_begun {
            self.has_begun = true;
            self.writer.begin(layout)?;
            self.progress.columns = layout.shape.is_fixed.then(|| layout.shape.names.clone());
        }
        Ok(())
    }

    /// An input that had neither a header nor an intact record gives the writer the declared columns.
    pub fn begin_if_empty(&mut self) -> Result {
        if !self.has_begun {
            self.begin(&Layout::unbound(Shape::fixed(&[], &self.plan.validator.declared())))?;
        }
        Ok(())
    }

    /// A limit that stopped the earlier run stops this one too, unless it was raised.
    pub fn check_earlier_counts(&self) -> Result {
        self.manager.with_meter(|meter| {
            if meter.reading.dirty > 0 { meter.limits.judge(meter.reading) } else { Ok(()) }
        })?;
        if let Some(shared) = self.store.shared_limits() {
            shared.check()?;
        }
        Ok(())
    }

    /// At the end of the input, the percentage holds however small the sample.
    pub fn check_share(&self) -> Result {
        if let Some(shared) = self.store.shared_limits() {
            shared.check_share()?;
        }
        self.manager.with_meter(|meter| meter.end())
    }

    pub fn save(&mut self, occasion: Occasion) -> Result {
        self.sync_keys()?;
        let outputs = Outputs { writer: &mut *self.writer, manager: self.manager };
        self.store.save(occasion, &self.progress, outputs)
    }

    pub fn settle(&mut self, mut checked: Checked) -> Result {
        if !self.store.holds(&checked.batch) {
            return Ok(());
        }
        if let Some(failure) = checked.failure {
            return Err(failure);
        }
        let _span = perf::span("consume_data");
        if let Some(layout) = &checked.layout {
            self.begin(layout)?;
        }
        if self.writer.takes_tombstones() {
            checked.keep_tombstones();
        }
        let taken = self.find_duplicates(&mut checked)?;
        // What the writer refuses counts too, so this is only a trial of where the limits would stop.
        let trial = self.try_limits(checked.first(checked.batch.records.len()));
        checked.truncate(trial.len);
        self.plan.write(&mut checked, &mut *self.writer)?;
        let entries = std::mem::take(&mut checked.entries);
        let settled = checked.first(trial.len);
        // A window may have moved on meanwhile, but the rest of the batch is unwritten, so the stop stands.
        let stop = self.count_all(settled).or(trial.stop);
        self.manager.submit(entries);

        let skipped = checked.skipped.len() as u64;
        let written = (settled.len - settled.dirty.len()) as u64 - skipped;
        let mut progress = self.progress_after(settled, written, skipped);
        self.count_warnings(&checked, settled.len, &mut progress);
        if let Some(keys) = &mut self.keys {
            progress.keys_bytes = keys.note(settled, &checked.findings.unique_keys, &taken);
        }
        if self.writer.may_refuse() {
            self.sync_keys()?;
            let outputs = Outputs { writer: &mut *self.writer, manager: self.manager };
            self.store.commit(settled, &mut progress, outputs)?;
        }
        self.manager.tally.written.add(written);
        self.manager.tally.skipped.add(skipped);
        self.manager.tally.warned.set(progress.counts.warned);
        self.manager.tally.warnings.lock().clone_from(&progress.warnings);
        self.store.advance(settled);
        self.progress = progress;
        match stop {
            Some(limit) => Err(limit),
            None => Ok(()),
        }
    }

    /// Returns the keys that are taken. Those past a limit's stop do no harm: the run ends there, and they aren't stored.
    fn find_duplicates(&mut self, checked: &mut Checked) -> Result<Vec<usize>> {
        let Some(keys) = &mut self.keys else { return Ok(Vec::new()) };
        let Decision { duplicates, taken } =
            keys.decide(&checked.batch, &checked.findings.unique_keys, &checked.dirty)?;
        self.plan.add_key_faults(checked, duplicates);
        Ok(taken)
    }

    fn sync_keys(&mut self) -> Result {
        self.keys.as_mut().map_or(Ok(()), RunKeys::sync)
    }

    fn count_warnings(&self, checked: &Checked, len: usize, progress: &mut Progress) {
        let mut counts = WarningCounts {
            records: progress.counts.warned,
            by_rule: std::mem::take(&mut progress.warnings),
        };
        counts.add(&self.plan, checked, len);
        progress.counts.warned = counts.records;
        progress.warnings = counts.by_rule;
    }

    /// Leaves no trace.
    fn try_limits(&self, records: Settled) -> Trial {
        match self.store.shared_limits() {
            Some(shared) => records.count_until_stop(&mut *shared.judge(records.batch)),
            None => self.manager.with_meter(|meter| records.count_until_stop(&mut meter.clone())),
        }
    }

    /// The records are written already, so all count, also those past a limit. Returns the first limit reached.
    fn count_all(&self, records: Settled) -> Option<Error> {
        match self.store.shared_limits() {
            Some(shared) => records.count_all(&mut *shared.judge(records.batch)),
            None => self.manager.with_meter(|meter| records.count_all(meter)),
        }
    }

    /// The manager has counted the dirty records by now, and not yet the others.
    fn progress_after(&self, settled: Settled, written: u64, skipped: u64) -> Progress {
        let mut counts = self.manager.counts();
        counts.read += written + skipped;
        counts.written += written;
        counts.skipped += skipped;
        let position = settled.batch.position(settled.len - 1);
        Progress {
            counts,
            ignored_lines: position.ignored_lines,
            consecutive: self.manager.with_meter(|meter| meter.reading.consecutive),
            carryover: self.manager.carryover(),
            position: Some(position),
            ..self.progress.clone()
        }
    }
}
