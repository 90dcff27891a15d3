//! Settles checked batches in order: holds their records to the limits, writes the clean ones and queues
//! the entries. Only what is settled is counted, and only that may saved progress cover.
//!
//! A batch that reaches no limit may be sent ahead, and is settled once the writer has its answer.

use std::collections::VecDeque;

use dirtygate_collect::Manager;
use dirtygate_connector::{Layout, Occasion, Outputs, Progress, ProgressStore, Settled, Trial, Writer, perf};
use dirtygate_record::Shape;
use dirtygate_record::error::{Error, Result};

use super::checked::Checked;
use super::rules::{Decision, RunKeys};
use super::warnings::WarningCounts;
use super::work::Plan;

/// What the batches that are ahead may come to. Each batch is tried against the dirty records of all those.
const MAX_BYTES_AHEAD: usize = 16 << 20;
const MAX_DIRTY_AHEAD: usize = 4096;
const MAX_BATCHES_AHEAD: usize = 4096;

/// A batch that has been tried against the limits, and is cut where they would stop the job.
struct Tried {
    checked: Checked,
    trial: Trial,
    /// The keys that it has taken.
    taken: Vec<usize>,
}

impl Tried {
    fn records(&self) -> Settled<'_> {
        self.checked.first(self.trial.len)
    }
}

pub(super) struct Settler<'a> {
    pub manager: &'a Manager,
    pub writer: Box<dyn Writer>,
    pub store: Box<dyn ProgressStore>,
    pub plan: Plan,
    pub progress: Progress,
    /// `None` in a job with no `unique` rule.
    pub keys: Option<RunKeys>,
    has_begun: bool,
    /// The batches that were sent ahead, oldest first.
    ahead: VecDeque<Tried>,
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
        Self { manager, writer, store, plan, progress, keys: None, has_begun: false, ahead: VecDeque::new() }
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

    /// A batch that is sent ahead is settled by a later call, or by [`Self::catch_up`].
    pub fn settle(&mut self, mut checked: Checked) -> Result {
        if !self.store.holds(&checked.batch) {
            return Ok(());
        }
        if let Some(failure) = checked.failure {
            return self.catch_up().and(Err(failure));
        }
        let _span = perf::span("consume_data");
        if let Some(layout) = &checked.layout {
            self.begin(layout)?;
        }
        if self.writer.takes_tombstones() {
            checked.keep_tombstones();
        }
        self.settle_ahead_while(Self::is_far_ahead)?;
        let taken = self.find_duplicates(&mut checked)?;
        let len = checked.batch.records.len();
        // What the writer refuses counts too, so this is only a trial of where the limits would stop.
        let mut trial = self.try_limits(checked.first(len));
        if trial.stop.is_none() && self.writer.max_rows_ahead() > 0 && checked.send_ahead(&mut *self.writer) {
            self.ahead.push_back(Tried { checked, trial, taken });
            return Ok(());
        }
        if !self.ahead.is_empty() {
            self.catch_up()?;
            trial = self.try_limits(checked.first(len));
        }
        checked.truncate(trial.len);
        self.write_and_count(Tried { checked, trial, taken })?.map_or(Ok(()), Err)
    }

    fn is_far_ahead(&self) -> bool {
        let sum =
            |size: fn(&Checked) -> usize| self.ahead.iter().map(|tried| size(&tried.checked)).sum::<usize>();
        self.ahead.len() >= MAX_BATCHES_AHEAD
            || sum(|checked| checked.ends.len()) >= self.writer.max_rows_ahead()
            || sum(|checked| checked.dirty.len()) >= MAX_DIRTY_AHEAD
            || sum(Checked::size) >= MAX_BYTES_AHEAD
    }

    /// Settles the batches that were sent ahead, as far as that takes no wait.
    pub fn settle_answered(&mut self) -> Result {
        self.settle_ahead_while(|settler| settler.writer.has_answer())
    }

    /// Settles all that were sent ahead.
    pub fn catch_up(&mut self) -> Result {
        self.settle_ahead_while(|_| true)
    }

    /// Past a limit it settles all, since they are sent. Past a failure it settles none.
    fn settle_ahead_while(&mut self, goes_on: impl Fn(&Self) -> bool) -> Result {
        let mut stop = None;
        while !self.ahead.is_empty() && (stop.is_some() || goes_on(self)) {
            let oldest = self.ahead.pop_front().expect("not empty");
            let reached = self.write_and_count(oldest).inspect_err(|_| self.ahead.clear())?;
            stop = stop.or(reached);
        }
        stop.map_or(Ok(()), Err)
    }

    /// Returns the limit that is reached.
    fn write_and_count(&mut self, Tried { mut checked, trial, taken }: Tried) -> Result<Option<Error>> {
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
        Ok(stop)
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
        let mut ahead = self.ahead.iter().map(Tried::records);
        if let Some(shared) = self.store.shared_limits() {
            return records.count_until_stop(&mut *shared.judge(records.batch, &mut ahead));
        }
        let mut meter = self.manager.with_meter(|meter| meter.clone());
        for earlier in ahead {
            earlier.count_all(&mut meter);
        }
        records.count_until_stop(&mut meter)
    }

    /// The records are written already, so all count, also those past a limit. Returns the first limit reached.
    fn count_all(&self, records: Settled) -> Option<Error> {
        match self.store.shared_limits() {
            Some(shared) => records.count_all(&mut *shared.judge(records.batch, &mut std::iter::empty())),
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
