//! Records as a reader cuts them from its input: ranges of one buffer, each with its position.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Envelope, Lease};

/// A batch is full at this many bytes, or this many records. It then fits a core's cache.
pub(crate) const BATCH_BYTES: usize = 256 << 10;
pub(crate) const BATCH_RECORDS: usize = 4096;

/// Which of `.` and `,` is the decimal mark.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DecimalMark {
    /// Nothing is set: a point, and a comma that could be a mark is ambiguous.
    #[default]
    Assumed,
    /// Nothing is set, in a semicolon file.
    Either,
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

impl Dialect {
    /// The whole record is one cell.
    pub const UNSPLIT: Self = Self { delimiter: 0, quote: None };
    pub const PLAIN: Self = Self { delimiter: b',', quote: Some(b'"') };
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The nameless cells at the header's end. A row may have them too, empty.
    pub spare: usize,
}

/// A file, a table or a partition, and how its records are spelt.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub name: String,
    /// Its place among the job's sources.
    pub index: usize,
    /// With none, each record is a JSON object.
    pub header: Option<Header>,
    pub null_values: Vec<String>,
    pub decimal_mark: DecimalMark,
    /// The name of the encoding, unless that is UTF-8.
    pub encoding: Option<&'static str>,
    /// Each record is a Zhuge message of one object.
    pub is_zhuge: bool,
    /// For a table, the columns whose values are bytes, spelt in hex.
    pub binary_columns: Option<Vec<String>>,
}

/// Why a reader could not cut a record out properly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    UnclosedQuote,
    TextAfterQuote,
    TooLarge,
    /// A message holds more than one CSV row.
    SeveralRows,
    /// Not a fault: the job was told to leave it out.
    Unwanted,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    /// In the batch's `bytes`, without the line end.
    pub span: Range<u32>,
    /// In the batch's `cell_ends`. A row with far too many cells has only its first ones there.
    pub cells: Range<u32>,
    pub cell_count: u32,
    pub flaw: Option<Flaw>,
    /// A cell has quotes that it doesn't need, or holds a quote without being quoted.
    pub is_oddly_quoted: bool,
    pub number: u64,
    /// 0 where the source has no lines, and then it has no offsets either.
    pub line: u64,
    pub offset: u64,
}

pub(crate) fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// A record's place in the input, to resume after.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub source: usize,
    pub record: u64,
    /// For a table: the row's key as SQL literals, and a hash of all rows up to here.
    pub key: Option<Vec<String>>,
    pub digest: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub source: Arc<Source>,
    /// UTF-8, unless a record is broken.
    pub bytes: Vec<u8>,
    pub records: Vec<Record>,
    /// Where each CSV cell ends in `bytes`. The next starts one byte later.
    pub cell_ends: Vec<u32>,
    /// Each record's bytes as they arrived, if `bytes` was decoded from another encoding or framing.
    pub undecoded: Option<(Vec<u8>, Vec<Range<u32>>)>,
    /// For a table, each record's key and digest.
    pub places: Vec<(Option<Vec<String>>, u64)>,
    /// For a partition, the hold on it, and each record's message.
    pub lease: Option<Lease>,
    pub envelopes: Vec<Envelope>,
}

impl Batch {
    pub fn new(source: &Arc<Source>) -> Self {
        Self { source: Arc::clone(source), ..Self::default() }
    }

    pub fn text(&self, index: usize) -> &[u8] {
        &self.bytes[widen(&self.records[index].span)]
    }

    /// The exact bytes of a record.
    pub fn raw(&self, index: usize) -> &[u8] {
        match &self.undecoded {
            Some((bytes, spans)) => &bytes[widen(&spans[index])],
            None => self.text(index),
        }
    }

    pub fn position(&self, index: usize) -> Position {
        let (key, digest) = self.places.get(index).cloned().unwrap_or_default();
        Position { source: self.source.index, record: self.records[index].number, key, digest }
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
            lease: self.lease.clone(),
            envelopes: first(&mut self.envelopes, count),
        }
    }
}
