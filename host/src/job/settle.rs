//! Settles checked batches in order: holds their records to the limits, writes the clean ones and queues
//! the entries. Only what is settled is counted, and only that may a checkpoint cover.

use std::sync::Arc;

use super::checkpoint::Progress;
use super::layout::Layout;
use super::work::{Checked, Plan};
use crate::control::perf;
use crate::dirty::DirtyManager;
use crate::dirty::limits::Judge;
use crate::error::{Error, Result};
use crate::writer::{Rows, Writer};

/// Shows `judge` the first `len` records of a batch. Returns how many it counted, and the limit that stops
/// the job. With `goes_on` it counts them all, since they are written already.
fn hold(judge: &mut dyn Judge, len: usize, dirty: &[u32], goes_on: bool) -> (usize, Option<Error>) {
    let (mut at, mut first_stop) = (0, None);
    let mut dirty = dirty.iter().map(|&index| index as usize).peekable();
    while at < len && (goes_on || first_stop.is_none()) {
        let (counted, stop) = if dirty.next_if_eq(&at).is_some() {
            (1, judge.dirty().err())
        } else {
            let clean = dirty.peek().map_or(len, |&next| next.min(len)) - at;
            judge
                .clean(clean as u64)
                .map_or_else(|(counted, stop)| (counted as usize, Some(stop)), |()| (clean, None))
        };
        (at, first_stop) = (at + counted, first_stop.or(stop));
    }
    (at, first_stop)
}

pub(super) struct Settler<'a> {
    pub manager: &'a DirtyManager,
    pub writer: Box<dyn Writer>,
    pub plan: Plan,
    pub progress: Progress,
    /// Every timestamp for the table comes with its offset.
    pub are_instants: bool,
    pub has_begun: bool,
    /// The writer keeps the progress with its rows.
    pub is_tracked: bool,
    #[cfg(feature = "kafka")]
    pub group: Option<super::group::Group>,
}

impl Settler<'_> {
    pub fn begin(&mut self, Layout { shape, table }: &Layout) -> Result {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.writer.begin(
                &self.plan.format.header(shape),
                table.as_ref().map(|(_, to)| to),
                self.are_instants,
            )?;
            self.progress.columns = shape.is_fixed.then(|| shape.names.clone());
        }
        Ok(())
    }

    /// Shows the limits the first `len` records. A trial leaves no trace, and ends at the record that stops the job.
    fn judge(&self, checked: &Checked, len: usize, is_trial: bool) -> (usize, Option<Error>) {
        #[cfg(feature = "kafka")]
        if let (Some(group), Some(lease)) = (&self.group, &checked.batch.lease) {
            return hold(&mut group.judge(Some(lease)), len, &checked.dirty, !is_trial);
        }
        self.manager.with_meter(|meter| match is_trial {
            true => hold(&mut meter.clone(), len, &checked.dirty, false),
            false => hold(meter, len, &checked.dirty, true),
        })
    }

    /// Moves the partition's offset past the first `len` records, with their counts.
    #[cfg(feature = "kafka")]
    fn advance(&self, checked: &Checked, len: usize) {
        if let (Some(group), Some(lease)) = (&self.group, &checked.batch.lease) {
            let mut judge = group.judge(Some(lease));
            hold(&mut judge, len, &checked.dirty, true);
            group.advance(lease, &checked.batch.envelopes[len - 1], judge);
            group.member.complete(lease, checked.batch.records.len());
        }
    }

    pub fn settle(&mut self, mut checked: Checked) -> Result {
        #[cfg(feature = "kafka")]
        if self
            .group
            .as_ref()
            .zip(checked.batch.lease.as_ref())
            .is_some_and(|(group, lease)| !group.member.holds(lease))
        {
            return Ok(());
        }
        let _span = perf::span("consume_data");
        checked.layout.as_ref().map(Arc::clone).map_or(Ok(()), |layout| self.begin(&layout))?;
        if self.writer.takes_tombstones() {
            checked.keep_tombstones();
        }
        // What the writer refuses counts too, so this is only a trial of where the limits would stop.
        let (len, early_stop) = self.judge(&checked, checked.batch.records.len(), true);
        let [dirty, skipped] = [&checked.dirty, &checked.skipped]
            .map(|indexes| indexes.partition_point(|&index| (index as usize) < len));
        checked.entries.truncate(dirty);
        let envelopes = if self.writer.may_refuse() { checked.clean_envelopes() } else { Vec::new() };
        let refusals = self.writer.write(Rows {
            buffer: &checked.clean,
            ends: &checked.ends[..len - dirty - skipped],
            envelopes: &envelopes,
        })?;
        if !refusals.is_empty() {
            self.plan.add_refusals(&mut checked, &refusals);
        }
        // A window may have moved on meanwhile, but the rest of the batch is unwritten, so the stop stands.
        let stop = self.judge(&checked, len, false).1.or(early_stop);
        let (written, skipped, has_entries) =
            ((len - checked.entries.len() - skipped) as u64, skipped as u64, !checked.entries.is_empty());
        self.manager.submit(std::mem::take(&mut checked.entries));

        let mut counts = self.manager.counts();
        (counts.read, counts.written, counts.skipped) =
            (counts.read + written + skipped, counts.written + written, counts.skipped + skipped);
        let (consecutive, position) = (
            self.manager.with_meter(|meter| meter.reading.consecutive),
            Some(checked.batch.position(len - 1)),
        );
        let mut progress = Progress { counts, consecutive, position, ..self.progress.clone() };
        progress.carryover = self.manager.carryover();
        if self.writer.may_refuse() {
            // A commit moves the position past these entries, so they must be safe first.
            if has_entries && self.is_tracked {
                if !self.manager.make_durable() {
                    return self.manager.health();
                }
                // Only now is it known which of them are unrecoverable.
                progress.counts.unrecoverable = self.manager.counts().unrecoverable;
                progress.carryover = self.manager.carryover();
            }
            self.writer.commit(&progress.to_json())?;
        }
        self.manager.tally.written.add(written);
        self.manager.tally.skipped.add(skipped);
        #[cfg(feature = "kafka")]
        self.advance(&checked, len);
        self.progress = progress;
        stop.map_or(Ok(()), Err)
    }
}
