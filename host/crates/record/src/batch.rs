//! Records as a reader cuts them from its input: ranges of one buffer or rows of typed columns, each with its position.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Envelope, Lease, Source, TypedColumns, push_record};

/// A batch is full at this many bytes, or this many records. It then fits a core's cache.
pub const BATCH_BYTES: usize = 256 << 10;
pub const BATCH_RECORDS: usize = 4096;
/// How much of a record that is too large its entry keeps.
pub const KEPT_BYTES: usize = 64 << 10;

/// Why a reader could not cut a record out properly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    UnclosedQuote,
    TextAfterQuote,
    TooLarge,
    /// A message holds more than one CSV row.
    SeveralRows,
    /// Not a fault: the job was told to leave it out.
    Unwanted,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// In the batch's `bytes`, without the line end.
    pub span: Range<u32>,
    /// In the batch's `cell_ends`. A row with far too many cells has only its first ones there.
    pub cells: Range<u32>,
    pub cell_count: u32,
    pub flaw: Option<Flaw>,
    /// A cell may have quotes that it doesn't need, or hold a quote without being quoted.
    pub is_oddly_quoted: bool,
    pub number: u64,
    /// 0 where the source has no lines, and then it has no offsets either.
    pub line: u64,
    /// In typed columns, its row.
    pub offset: u64,
}

#[inline]
pub fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// A record's place in the input, to resume after.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub source: usize,
    pub record: u64,
    /// For a table: the row's key as SQL literals, and a hash of all rows up to here.
    pub key: Option<Vec<String>>,
    pub digest: u64,
    /// The lines before it that are not records, in all sources.
    #[serde(default)]
    pub ignored_lines: u64,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub source: Arc<Source>,
    /// UTF-8, unless a record is broken.
    pub bytes: Vec<u8>,
    /// Those with no flaw are in the order of their bytes.
    pub records: Vec<Record>,
    /// Where each CSV cell ends in `bytes`. The next starts after the delimiter.
    pub cell_ends: Vec<u32>,
    /// Each record's bytes as they arrived, if `bytes` was decoded from another encoding or framing.
    pub undecoded: Option<(Vec<u8>, Vec<Range<u32>>)>,
    /// For a table, each record's key and digest.
    pub places: Vec<(Option<Vec<String>>, u64)>,
    /// Where [`Position::ignored_lines`] rises: a record's number, and the count from that record on.
    pub ignored_lines: Vec<(u64, u64)>,
    /// For a partition, the hold on it, and each record's message.
    pub lease: Option<Lease>,
    pub envelopes: Vec<Envelope>,
    /// With these, `bytes` is empty.
    pub typed: Option<Arc<dyn TypedColumns>>,
}

impl Batch {
    pub fn new(source: &Arc<Source>) -> Self {
        Self { source: Arc::clone(source), ..Self::default() }
    }

    /// A batch of records that are in memory, numbered from 1.
    pub fn of(source: Source, records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut batch = Self::new(&Arc::new(source));
        for (number, record) in (1..).zip(records) {
            batch.push(record.as_ref(), number);
        }
        batch
    }

    /// A batch of the first `len` rows of `columns`, numbered from `first`.
    pub fn of_columns(source: &Arc<Source>, columns: Arc<dyn TypedColumns>, len: usize, first: u64) -> Self {
        let record = |row| Record { number: first + row, offset: row, ..Record::default() };
        Self { records: (0..len as u64).map(record).collect(), typed: Some(columns), ..Self::new(source) }
    }

    /// About how many bytes its records take.
    pub fn size(&self) -> usize {
        self.typed.as_ref().map_or(self.bytes.len(), |columns| columns.row_bytes() * self.records.len())
    }

    /// The record at `index` as the one record of a batch of JSON, if it is typed.
    pub fn as_json(&self, index: usize) -> Option<Self> {
        let columns = self.typed.as_ref()?;
        let mut batch = Self::new(&self.source);
        let Record { number, offset, .. } = self.records[index];
        batch.push(&columns.object(0..columns.names().len(), offset as usize), number);
        Some(batch)
    }

    /// Adds the record that is all of `text`. It panics if the batch then has 4 GiB or more.
    pub fn push(&mut self, text: &[u8], number: u64) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(text);
        let end = self.bytes.len();
        assert!(u32::try_from(end).is_ok(), "a batch holds less than 4 GiB");
        push_record(self, start..end, number);
    }

    #[inline]
    pub fn text(&self, index: usize) -> &[u8] {
        &self.bytes[widen(&self.records[index].span)]
    }

    /// The exact bytes of a record.
    #[inline]
    pub fn raw(&self, index: usize) -> &[u8] {
        match &self.undecoded {
            Some((bytes, spans)) => &bytes[widen(&spans[index])],
            None => self.text(index),
        }
    }

    /// What its reader reads: the source, or all of that of which the source is a partition.
    pub fn origin(&self) -> &str {
        self.lease.as_ref().map_or(&self.source.name, |lease| &lease.topic)
    }

    /// Where a record is, in words.
    pub fn place_of(&self, index: usize) -> String {
        match self.records[index] {
            Record { line: 0, number, .. } => format!("{} record {number}", self.source.name),
            Record { line, .. } => format!("{} line {line}", self.source.name),
        }
    }

    pub fn position(&self, index: usize) -> Position {
        let (key, digest) = self.places.get(index).cloned().unwrap_or_default();
        let record = self.records[index].number;
        let steps = &self.ignored_lines[..self.ignored_lines.partition_point(|(from, _)| *from <= record)];
        let ignored_lines = steps.last().map_or(0, |(_, count)| *count);
        Position { source: self.source.index, record, key, digest, ignored_lines }
    }

    /// Splits off the first `count` records, or all if there are fewer.
    pub fn take_first(&mut self, count: usize) -> Self {
        fn first<T>(items: &mut Vec<T>, count: usize) -> Vec<T> {
            items.drain(..count.min(items.len())).collect()
        }
        Self {
            source: Arc::clone(&self.source),
            bytes: self.bytes.clone(),
            records: first(&mut self.records, count),
            cell_ends: self.cell_ends.clone(),
            undecoded: self.undecoded.as_mut().map(|(bytes, spans)| (bytes.clone(), first(spans, count))),
            places: first(&mut self.places, count),
            ignored_lines: self.ignored_lines.clone(),
            lease: self.lease.clone(),
            envelopes: first(&mut self.envelopes, count),
            typed: self.typed.clone(),
        }
    }
}
