//! What a writer gets of the Kafka messages that a batch was read from, besides their values.

use super::work::Checked;
use crate::record::Envelope;

impl Checked {
    /// The message of each clean record; empty if they weren't read from messages.
    pub fn clean_envelopes(&self) -> Vec<&Envelope> {
        let envelopes = &self.batch.envelopes;
        if envelopes.len() != self.batch.records.len() {
            return Vec::new();
        }
        self.clean_indexes().map(|index| &envelopes[index]).collect()
    }

    /// Makes each tombstone a clean record with an empty row, in its place among the others.
    pub fn keep_tombstones(&mut self) {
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
