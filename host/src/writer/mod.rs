//! Writers: each takes clean rows that are spelt for it already, and makes them durable.

mod encode;
mod file;
mod part;
mod rolling;
mod settings;
#[cfg(feature = "mysql")]
mod table;
#[cfg(feature = "kafka")]
mod topic;

use std::ops::Range;

pub(crate) use self::encode::{Format, push_csv_row};
pub(crate) use self::file::Output;
pub(crate) use self::part::part_path;
pub(crate) use self::rolling::numbered_path;
pub(crate) use self::settings::Settings;
use crate::error::Result;
use crate::proof::Checksum;
use crate::record::{Destination, Envelope};

/// Encoded rows, one after the other.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub buffer: &'a [u8],
    /// Where each ends in `buffer`.
    pub ends: &'a [u32],
    /// The message that each was read from; empty if they weren't.
    pub envelopes: &'a [&'a Envelope],
}

impl<'a> Rows<'a> {
    /// Rows that were not read from messages.
    pub fn new(buffer: &'a [u8], ends: &'a [u32]) -> Self {
        Self { buffer, ends, envelopes: &[] }
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.slice(0..self.ends.len())
    }

    pub fn slice(&self, rows: Range<usize>) -> &'a [u8] {
        let [start, end] =
            [rows.start, rows.end].map(|row| row.checked_sub(1).map_or(0, |last| self.ends[last] as usize));
        &self.buffer[start..end]
    }

    /// A copy of the buffer and the ends, less the rows in the sorted list `left_out`.
    pub fn without(&self, left_out: &[usize]) -> (Vec<u8>, Vec<u32>) {
        let mut buffer = Vec::with_capacity(self.buffer.len());
        let ends = (0..self.ends.len()).filter(|row| left_out.binary_search(row).is_err()).map(|row| {
            buffer.extend_from_slice(self.slice(row..row + 1));
            buffer.len() as u32
        });
        let ends = ends.collect();
        (buffer, ends)
    }
}

/// A row that the destination will never take.
pub(crate) struct Refusal {
    pub row: usize,
    /// The column that it named.
    pub slot: Option<usize>,
    pub message: String,
    /// What is said in place of `message`, which may quote any value, where a mask applies.
    pub without_values: String,
}

/// The calls come in the order that they have here. Until `prepare`, a writer changes no output.
pub(crate) trait Writer {
    /// The table with all its columns, if it writes to one and that exists.
    fn table(&self) -> Option<Destination> {
        None
    }

    /// Asks the writer to keep the progress of the run `job_id` along with its rows. If it can, it answers
    /// with what `commit` last stored.
    fn track(&mut self, _job_id: &str) -> Result<Option<Option<String>>> {
        Ok(None)
    }

    /// Goes on after the first `len` bytes of an earlier run's file, and fails if they aren't those any more.
    /// A checkpoint may lack their `crc32`.
    fn resume_after(&mut self, _len: u64, _crc32: Option<u32>) -> Result {
        Ok(())
    }

    /// A run that `is_fresh` does not go on from an earlier one.
    fn prepare(&mut self, _is_fresh: bool) -> Result {
        Ok(())
    }

    /// The columns are known. With `are_instants`, every timestamp will come with its offset.
    fn begin(&mut self, _header: &[u8], _to: Option<&Destination>, _are_instants: bool) -> Result {
        Ok(())
    }

    fn may_refuse(&self) -> bool {
        false
    }

    /// Whether it wants a tombstone as an empty row, which is otherwise skipped.
    fn takes_tombstones(&self) -> bool {
        false
    }

    /// The refusals come in order.
    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>>;

    /// Follows each `write` of a writer that may refuse, once the entries are durable.
    fn commit(&mut self, _progress: &str) -> Result {
        Ok(())
    }

    /// Called often, also while no rows come.
    fn tick(&mut self) -> Result {
        Ok(())
    }

    /// Makes all that was written durable.
    fn sync(&mut self) -> Result {
        Ok(())
    }

    /// What a file that is put in place at the end holds so far.
    fn written(&self) -> Checksum {
        Checksum::default()
    }

    /// A stream has been closed, to go on another time.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// The job has finished within its limits.
    fn finish(&mut self) -> Result {
        Ok(())
    }

    /// What `track` keeps is no longer needed.
    fn forget(&mut self) {}
}

/// Takes everything and keeps nothing. In a dry run it stands in for a writer, whose checks it keeps.
pub(crate) struct Discard(pub Option<Box<dyn Writer>>);

impl Discard {
    /// Stands in for the `writer` of the table or topic `name`, and says what that leaves unchecked.
    pub fn for_dry_run(writer: Box<dyn Writer>, name: &str) -> Self {
        if writer.may_refuse() {
            let unchecked = match writer.table() {
                Some(_) => "duplicate keys, foreign keys, CHECK constraints and triggers",
                None => "whether it takes each row",
            };
            tracing::warn!(
                "a dry run sends nothing to {name}, so it misses what only the server can check: {unchecked}"
            );
        }
        Self(Some(writer))
    }
}

impl Writer for Discard {
    fn table(&self) -> Option<Destination> {
        self.0.as_ref()?.table()
    }

    fn takes_tombstones(&self) -> bool {
        self.0.as_ref().is_some_and(|writer| writer.takes_tombstones())
    }

    fn write(&mut self, _: Rows) -> Result<Vec<Refusal>> {
        Ok(Vec::new())
    }
}
