//! Settles checked batches in order: holds their records to the limits, writes the clean ones and queues
//! the entries. Only what is settled is counted, and only that may a checkpoint cover.

use std::sync::Arc;

use super::work::Checked;
use crate::dirty::DirtyManager;
use crate::dirty::limits::Judge;
use crate::error::{Error, Result};
use crate::record::{Position, Shape};
use crate::writer::{Format, Rows, Writer};

/// How many of a batch's records the limits let through, and the limit that stops the job after the last.
pub(super) fn judge(judge: &mut dyn Judge, len: usize, dirty: &[u32]) -> (usize, Option<Error>) {
    let mut at = 0;
    for next_dirty in dirty.iter().map(|&index| index as usize).chain([len]) {
        if let Err((counted, stop)) = judge.clean((next_dirty - at) as u64) {
            return (at + counted as usize, Some(stop));
        }
        at = next_dirty + 1;
        if next_dirty < len
            && let Err(stop) = judge.dirty()
        {
            return (at, Some(stop));
        }
    }
    (len, None)
}

pub(super) struct Settler<'a> {
    pub manager: &'a DirtyManager,
    pub writer: Box<dyn Writer>,
    pub format: Format,
    /// The columns that the writer has been told of.
    pub shape: Option<Arc<Shape>>,
    /// The last settled record.
    pub position: Option<Position>,
    /// The dirty records in a row that end there.
    pub consecutive: u64,
}

impl Settler<'_> {
    pub fn begin(&mut self, shape: &Arc<Shape>) -> Result {
        if self.shape.is_none() {
            self.writer.begin(&self.format.header(shape))?;
            self.shape = Some(Arc::clone(shape));
        }
        Ok(())
    }

    pub fn settle(&mut self, checked: Checked) -> Result {
        let Checked { batch, shape, clean, ends, dirty, mut entries } = checked;
        shape.map_or(Ok(()), |shape| self.begin(&shape))?;
        let ((len, stop), consecutive) = self
            .manager
            .with_meter(|meter| (judge(meter, batch.records.len(), &dirty), meter.reading.consecutive));
        entries.truncate(dirty.partition_point(|&index| (index as usize) < len));
        let written = len - entries.len();
        self.writer.write(Rows { buffer: &clean, ends: &ends[..written] })?;
        self.manager.submit(written as u64, 0, entries);
        (self.position, self.consecutive) = (Some(batch.position(len - 1)), consecutive);
        stop.map_or(Ok(()), Err)
    }
}
