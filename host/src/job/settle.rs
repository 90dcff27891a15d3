//! Settles checked batches in order: holds their records to the limits, writes the clean ones and queues
//! the entries. Only what is settled is counted, and only that may a checkpoint cover.

use std::sync::Arc;

use super::checkpoint::Progress;
use super::layout::Layout;
use super::work::{Checked, Plan};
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

    pub fn settle(&mut self, mut checked: Checked) -> Result {
        checked.layout.as_ref().map(Arc::clone).map_or(Ok(()), |layout| self.begin(&layout))?;
        // What the writer refuses counts too, so this is only a trial of where the limits would stop.
        let mut trial = self.manager.with_meter(|meter| meter.clone());
        let (len, _) = hold(&mut trial, checked.batch.records.len(), &checked.dirty, false);
        checked.entries.truncate(checked.dirty.partition_point(|&index| (index as usize) < len));
        let rows = Rows { buffer: &checked.clean, ends: &checked.ends[..len - checked.entries.len()] };
        let refusals = self.writer.write(rows)?;
        if !refusals.is_empty() {
            self.plan.add_refusals(&mut checked, &refusals);
        }
        let Checked { batch, dirty, entries, .. } = checked;
        let ((_, stop), consecutive) =
            self.manager.with_meter(|meter| (hold(meter, len, &dirty, true), meter.reading.consecutive));
        let (written, has_entries) = ((len - entries.len()) as u64, !entries.is_empty());
        self.manager.submit(0, 0, entries);

        let mut counts = self.manager.counts();
        (counts.read, counts.written) = (counts.read + written, counts.written + written);
        let progress = Progress {
            counts,
            consecutive,
            position: Some(batch.position(len - 1)),
            ..self.progress.clone()
        };
        if self.writer.may_refuse() {
            // A commit moves the position past these entries, so they must be safe first.
            if has_entries && !self.manager.make_durable() {
                return self.manager.health();
            }
            self.writer.commit(&progress.to_json())?;
        }
        self.manager.tally.written.add(written);
        self.progress = progress;
        stop.map_or(Ok(()), Err)
    }
}
