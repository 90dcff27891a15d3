//! Holds records back until it is known that they aren't among an input's last rows.

use std::collections::VecDeque;

use dirtygate_record::Batch;
use dirtygate_record::split;

use super::cut::Tally;

pub(super) struct Tail {
    /// How many lines at the end are not records. Empty ones count unless they come last.
    lines: u64,
    held: VecDeque<Batch>,
    has_ended: bool,
}

/// The number of the line that the batch's last record ends on.
fn last_line(batch: &Batch) -> Option<u64> {
    let mut line = batch.records.last()?.line;
    let text = batch.text(batch.records.len() - 1);
    let mut start = 0;
    while let Some(cut) = split::line(text, start, true).filter(|cut| cut.next > cut.end) {
        start = cut.next;
        line += 1;
    }
    Some(line)
}

impl Tail {
    pub fn new(lines: u64) -> Self {
        Self { lines, held: VecDeque::new(), has_ended: false }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn push(&mut self, batch: Batch) {
        self.held.push_back(batch);
    }

    /// The first batch, if enough records follow it or the input has ended.
    pub fn pop(&mut self) -> Option<Batch> {
        let following: usize = self.held.iter().skip(1).map(|batch| batch.records.len()).sum();
        self.held.pop_front_if(|_| self.has_ended || following as u64 >= self.lines)
    }

    /// The input has ended. Drops the records of its last lines, and counts those as ignored.
    pub fn end(&mut self, tally: &mut Tally) {
        self.has_ended = true;
        let end = self.held.back().and_then(last_line).max(Some(tally.last_ignored));
        let kept = end.unwrap_or(0).saturating_sub(self.lines);
        while let Some(batch) = self.held.back_mut()
            && let Some(last) = last_line(batch).filter(|&last| last > kept)
            && let Some(record) = batch.records.pop()
        {
            tally.ignored += last - record.line + 1;
            if let Some((_, spans)) = &mut batch.undecoded {
                spans.pop();
            }
            self.held.pop_back_if(|batch| batch.records.is_empty());
        }
    }
}
