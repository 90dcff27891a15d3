//! A batch whose records are sorted into encoded rows and entries.

use std::sync::Arc;

use dirtygate_collect::plugin::Entries;
use dirtygate_connector::{Layout, Settled};
use dirtygate_record::{Batch, Envelope};

#[derive(Default)]
pub(crate) struct Checked {
    pub batch: Batch,
    /// `None` until a record has fixed the columns.
    pub layout: Option<Arc<Layout>>,
    /// The clean records, encoded for the writer, and where each ends.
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
    pub(super) fn clean_indexes(&self) -> impl Iterator<Item = usize> {
        let mut dirty = self.dirty.iter().copied().peekable();
        let mut skipped = self.skipped.iter().copied().peekable();
        let indexes = 0..self.batch.records.len() as u32;
        indexes
            .filter(move |index| dirty.next_if_eq(index).is_none() && skipped.next_if_eq(index).is_none())
            .map(|index| index as usize)
    }

    /// The first `len` records, which have every dirty one among them.
    pub(super) fn first(&self, len: usize) -> Settled<'_> {
        Settled { batch: &self.batch, len, dirty: &self.dirty }
    }

    /// Forgets the rows and the entries of all but the first `len` records.
    pub(super) fn truncate(&mut self, len: usize) {
        let is_kept = |index: &u32| (*index as usize) < len;
        self.dirty.truncate(self.dirty.partition_point(is_kept));
        self.skipped.truncate(self.skipped.partition_point(is_kept));
        self.entries.truncate(self.dirty.len());
        self.ends.truncate(len - self.dirty.len() - self.skipped.len());
    }

    /// The message of each clean record; empty if they weren't read from messages.
    pub fn clean_envelopes(&self) -> Vec<&Envelope> {
        let envelopes = &self.batch.envelopes;
        if envelopes.len() != self.batch.records.len() {
            return Vec::new();
        }
        self.clean_indexes().map(|index| &envelopes[index]).collect()
    }

    /// Makes each tombstone a clean record with an empty row, in its place among the others.
    pub(super) fn keep_tombstones(&mut self) {
        let envelopes = &self.batch.envelopes;
        let is_tombstone = |index: usize| envelopes.get(index).is_some_and(|envelope| envelope.is_tombstone);
        let skipped = self.skipped.len();
        self.skipped.retain(|&index| !is_tombstone(index as usize));
        if self.skipped.len() == skipped {
            return;
        }
        let mut row_ends = self.ends.iter();
        let mut ends = Vec::new();
        let mut end = 0;
        for index in self.clean_indexes() {
            if !is_tombstone(index) {
                end = *row_ends.next().expect("a row for each clean record");
            }
            ends.push(end);
        }
        self.ends = ends;
    }
}
