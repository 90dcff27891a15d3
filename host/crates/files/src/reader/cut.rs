//! Lists the records in some lines of CSV or JSON. Every record of a file passes through here.

use std::ops::RangeInclusive;

use dirtygate_record::split::{self, Cut, Regular, Splitter, VectorSplitter};
use dirtygate_record::{BATCH_BYTES, BATCH_RECORDS, Batch, Flaw, Header, Record, prefetch_for_writing};

use super::ignored::Sieve;

const CACHE_LINE: usize = 64;
const PREFETCHED_RECORDS: usize = 32;

/// How far into an input reading has come.
#[derive(Default)]
pub(super) struct Tally {
    /// The lines that have been passed.
    pub lines: u64,
    pub records: u64,
    /// The lines that were neither records, the header nor empty.
    pub ignored: u64,
    /// The number of the last of those.
    pub last_ignored: u64,
}

impl Tally {
    /// Counts the next `lines` as ignored. They have yet to be passed.
    pub fn ignore(&mut self, lines: u64) {
        self.ignored += lines;
        self.last_ignored = self.lines + lines;
    }

    /// Tells `batch` how many lines were ignored before its next record.
    pub fn mark(&self, batch: &mut Batch) {
        batch.ignored_lines.push((self.records + 1, self.ignored));
    }
}

pub(super) struct Cutter<'a> {
    pub bytes: &'a [u8],
    /// No more input follows `bytes`.
    pub is_last: bool,
    /// The place of `bytes` in the input.
    pub offset: u64,
    pub max_record_bytes: usize,
    pub sieve: &'a Sieve,
    pub tally: &'a mut Tally,
}

/// Whether `row` is the record of one null, which is written `""` since an empty line would be no record.
#[inline]
fn is_lone_null(row: &[u8], header: &Header) -> bool {
    header.names.len() + header.spare == 1 && header.dialect.quote.is_some_and(|quote| row == [quote; 2])
}

/// What a record that needs no closer look is like.
struct Ordinary {
    /// As [`Sieve::ordinary_starts`] has them.
    starts: [bool; 256],
    quote: Option<u8>,
    widths: RangeInclusive<usize>,
}

impl Ordinary {
    fn new(header: &Header, sieve: &Sieve) -> Self {
        Self {
            starts: sieve.ordinary_starts(&header.dialect),
            quote: header.dialect.quote,
            widths: header.widths(),
        }
    }

    /// `line` goes on past the record.
    #[inline(always)]
    fn starts(&self, line: &[u8]) -> bool {
        let &[first, second, ..] = line else { return false };
        self.starts[usize::from(if Some(first) == self.quote { second } else { first })]
    }
}

impl Cutter<'_> {
    /// Lists the whole records at the start, up to one that is too large. Returns their length.
    pub fn cut(mut self, header: Option<&Header>, batch: &mut Batch) -> usize {
        let Self { bytes, is_last, .. } = self;
        batch.bytes.reserve(bytes.len().min(2 * BATCH_BYTES));
        batch.records.reserve(BATCH_RECORDS.min(bytes.len() / 8));
        if let Some(header) = header {
            batch.cell_ends.reserve((BATCH_RECORDS * header.names.len()).min(bytes.len() / 4));
        }
        let mut splitter = header.map(|header| Splitter::new(bytes, is_last, &header.dialect));
        let ordinary = header.map(|header| Ordinary::new(header, self.sieve));
        let widths = header.map_or(0..=0, Header::widths);
        let mut start = 0;
        while start < bytes.len().min(BATCH_BYTES) && batch.records.len() < BATCH_RECORDS {
            if let (Some(ordinary), Some(Splitter { vector: Some(vector), .. })) = (&ordinary, &mut splitter)
            {
                let next = self.cut_ordinary(vector, ordinary, start, batch);
                if next > start {
                    start = next;
                    continue;
                }
            }
            let Self { offset, max_record_bytes: max, sieve, ref mut tally, .. } = self;
            let first_cell = batch.cell_ends.len();
            let is_suspect = sieve.suspects(bytes[start]);
            let is_comment = is_suspect && sieve.starts_comment(&bytes[start..]);
            let cut = match &mut splitter {
                None => split::line(bytes, start, is_last),
                // A quote in a comment opens nothing.
                Some(_) if is_comment => split::line(bytes, start, is_last),
                Some(splitter) => match splitter.record(start, *widths.end(), &mut batch.cell_ends) {
                    Some(cut) if !cut.has_quoted_breaks() => Some(cut),
                    Some(cut) if cut.end - start <= max && widths.contains(&cut.cells) => Some(cut),
                    None if bytes.len() - start <= max + 1 => None,
                    _ => splitter.first_line(start, Flaw::UnclosedQuote),
                },
            };
            let Some(cut) = cut.filter(|cut| cut.end - start <= max) else { break };
            let text = &bytes[start..cut.end];
            let mut is_record = match header {
                None => !text.trim_ascii_start().is_empty(),
                Some(header) => !header.dialect.is_empty_row(text) || is_lone_null(text, header),
            };
            if is_suspect && is_record {
                let ends = &batch.cell_ends[first_cell..];
                if is_comment || sieve.matches(text) || is_repeat(sieve, header, bytes, start, &cut, ends) {
                    tally.ignore(cut.lines);
                    tally.mark(batch);
                    is_record = false;
                }
                is_record &= !sieve.is_end_mark(text);
            }
            if !is_record || cut.flaw.is_some() {
                batch.cell_ends.truncate(first_cell);
            }
            if is_record {
                tally.records += 1;
                batch.records.push(Record {
                    span: start as u32..cut.end as u32,
                    cells: first_cell as u32..batch.cell_ends.len() as u32,
                    cell_count: cut.cells as u32,
                    flaw: cut.flaw,
                    is_oddly_quoted: cut.is_oddly_quoted,
                    number: tally.records,
                    line: tally.lines + 1,
                    offset: offset + start as u64,
                });
            }
            start = cut.next;
            tally.lines += cut.lines;
        }
        start
    }

    /// Lists some records from `start` on that need no closer look. Returns where the next starts.
    #[inline(never)]
    fn cut_ordinary(
        &mut self,
        splitter: &mut VectorSplitter,
        ordinary: &Ordinary,
        mut start: usize,
        batch: &mut Batch,
    ) -> usize {
        let Self { bytes, offset, max_record_bytes, .. } = *self;
        let Tally { records: mut number, lines: mut line, .. } = *self.tally;
        let (fewest, most) = ordinary.widths.clone().into_inner();
        let first_cell = batch.cell_ends.len();
        splitter.reach(start, most);
        let ends = splitter.take_while(|Regular { end, next, lines, cells, is_oddly_quoted }| {
            let is_ordinary = start < BATCH_BYTES
                && batch.records.len() < BATCH_RECORDS
                && (fewest..=most).contains(&(cells.end - cells.start))
                && end - start <= max_record_bytes
                && ordinary.starts(&bytes[start..]);
            if is_ordinary {
                prefetch_for_writing(&batch.records, batch.records.len() + PREFETCHED_RECORDS);
                prefetch_for_writing(&batch.cell_ends, first_cell + cells.end);
                prefetch_for_writing(&batch.bytes, start);
                prefetch_for_writing(&batch.bytes, start + CACHE_LINE);
                number += 1;
                batch.records.push(Record {
                    span: start as u32..end as u32,
                    cells: (first_cell + cells.start) as u32..(first_cell + cells.end) as u32,
                    cell_count: cells.len() as u32,
                    flaw: None,
                    is_oddly_quoted,
                    number,
                    line: line + 1,
                    offset: offset + start as u64,
                });
                line += lines;
                start = next;
            }
            is_ordinary
        });
        batch.cell_ends.extend_from_slice(ends);
        (self.tally.records, self.tally.lines) = (number, line);
        start
    }
}

/// Whether the record at `start`, whose cells end at `ends`, repeats the header.
#[inline]
fn is_repeat(
    sieve: &Sieve,
    header: Option<&Header>,
    bytes: &[u8],
    start: usize,
    cut: &Cut,
    ends: &[u32],
) -> bool {
    header.is_some_and(|header @ Header { dialect, .. }| {
        cut.flaw.is_none()
            && cut.cells <= *header.widths().end()
            && sieve.is_header(split::cells(bytes, start, ends, dialect), dialect)
    })
}
