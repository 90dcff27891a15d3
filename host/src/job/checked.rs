//! A batch whose records are sorted into encoded rows and entries.

use std::sync::Arc;

use dirtygate_check::rules::{Findings, KeyFault};
use dirtygate_collect::plugin::Entries;
use dirtygate_connector::{Layout, Refusal, Rows, Settled, TypedRows, Writer};
use dirtygate_record::Batch;
use dirtygate_record::error::{Error, Result};
use jiff::civil::Date;

use super::gapped::GappedBytes;

#[derive(Default)]
pub(crate) struct Checked {
    pub batch: Batch,
    /// `None` until a record has fixed the columns.
    pub layout: Option<Arc<Layout>>,
    /// The clean records, encoded for the writer, and where each ends.
    pub clean: GappedBytes,
    pub ends: Vec<u32>,
    /// The indexes of the dirty records, and an entry for each.
    pub dirty: Vec<u32>,
    pub entries: Entries,
    /// The indexes of the records that are left out on purpose.
    pub skipped: Vec<u32>,
    /// The records that were cut off the batch, and are yet to be checked.
    pub rest: Option<Batch>,
    /// What `current_date` was for the rules, and what they have found beside faults.
    pub today: Date,
    pub findings: Findings,
    /// Those that are known so far, in the order of their records.
    pub key_faults: Vec<KeyFault>,
    /// With this, none of the verdicts counts.
    pub failure: Option<Error>,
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

    /// Takes out the rows of those of the records at these `indexes` that have one. They are about to be dirty.
    pub(super) fn remove_rows(&mut self, indexes: &[u32]) {
        let mut removed_rows = Vec::new();
        for &index in indexes {
            if let (Err(dirty_before), Err(skipped_before)) =
                (self.dirty.binary_search(&index), self.skipped.binary_search(&index))
            {
                removed_rows.push(index as usize - dirty_before - skipped_before);
            }
        }
        let Some(&first) = removed_rows.first() else { return };
        let start_of = |row: usize| row.checked_sub(1).map_or(0, |before| self.ends[before]);
        let removed: Vec<_> = removed_rows.iter().map(|&row| start_of(row)..self.ends[row]).collect();
        let mut kept_rows = first;
        let mut removed_bytes = 0;
        for (at, &row) in removed_rows.iter().enumerate() {
            removed_bytes += removed[at].len() as u32;
            for moved in row + 1..removed_rows.get(at + 1).copied().unwrap_or(self.ends.len()) {
                self.ends[kept_rows] = self.ends[moved] - removed_bytes;
                kept_rows += 1;
            }
        }
        self.ends.truncate(kept_rows);
        self.clean.remove(&removed);
    }

    /// Makes the records at these `indexes` dirty, each with its one of the `entries` in place of any that it had.
    pub(super) fn add_entries(&mut self, indexes: &[u32], entries: &Entries) {
        // Each record with the place of its entry. The new ones come first, so they are those that stay.
        let added = indexes.iter().copied().zip(self.entries.len()..);
        let mut dirty: Vec<(u32, usize)> = added.chain(self.dirty.iter().copied().zip(0..)).collect();
        dirty.sort_by_key(|(index, _)| *index);
        dirty.dedup_by_key(|(index, _)| *index);
        entries.iter().for_each(|entry| self.entries.push(&entry));
        self.entries.select(dirty.iter().map(|(_, place)| *place));
        self.dirty = dirty.into_iter().map(|(index, _)| index).collect();
    }

    /// About how many bytes it holds.
    pub(super) fn size(&self) -> usize {
        self.batch.size() + self.ends.last().map_or(0, |&end| end as usize) + self.entries.bytes()
    }

    /// Gives `writer` the clean rows.
    pub(super) fn write_to(&mut self, writer: &mut dyn Writer) -> Result<Vec<Refusal>> {
        self.with_rows(&self.envelopes_for(writer), |rows| writer.write(rows))
    }

    /// As [`Writer::send_ahead`].
    pub(super) fn send_ahead(&mut self, writer: &mut dyn Writer) -> bool {
        self.with_rows(&self.envelopes_for(writer), |rows| writer.send_ahead(rows))
    }

    /// The indexes of the clean rows' messages, if they were read from any.
    fn envelopes_for(&self, writer: &dyn Writer) -> Vec<usize> {
        let has_messages = self.batch.envelopes.len() == self.batch.records.len();
        if writer.may_refuse() && has_messages { self.clean_indexes().collect() } else { Vec::new() }
    }

    /// Shows `take` the clean rows, with the messages at these indexes.
    pub(super) fn with_rows<T>(&mut self, envelopes: &[usize], take: impl FnOnce(Rows) -> T) -> T {
        let envelopes: Vec<_> = envelopes.iter().map(|&index| &self.batch.envelopes[index]).collect();
        let mut rows = Vec::new();
        if self.batch.typed.is_some() {
            rows.extend(
                self.clean_indexes()
                    .take(self.ends.len())
                    .map(|index| self.batch.records[index].offset as u32),
            );
        }
        let typed = self.batch.typed.as_deref().map(|columns| TypedRows { columns, rows: &rows });
        take(Rows { buffer: self.clean.close(), ends: &self.ends, envelopes: &envelopes, typed })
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
