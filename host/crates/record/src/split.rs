//! Finds where CSV records and cells end, and where a quote is broken. CSV crates accept any quoting, so
//! one stray quote would swallow the records after it.

use wide::u8x16;

use crate::{Batch, Dialect, Flaw, Record};

const BLOCK: usize = 64;

/// One record, from the place where splitting began.
#[derive(Debug, Default, PartialEq)]
pub struct Cut {
    /// Where its line end starts.
    pub end: usize,
    /// Where the next record starts.
    pub next: usize,
    pub lines: u64,
    pub cells: usize,
    pub is_oddly_quoted: bool,
    pub flaw: Option<Flaw>,
}

/// The line that starts at `start`, or `None` if more bytes are needed to tell.
#[inline(always)]
pub fn line(bytes: &[u8], start: usize, is_last: bool) -> Option<Cut> {
    let end = memchr::memchr2(b'\n', b'\r', &bytes[start..]).map_or(bytes.len(), |at| start + at);
    Some(Cut { end, next: after_line_end(bytes, end, is_last)?, lines: 1, ..Cut::default() })
}

#[inline]
fn after_line_end(bytes: &[u8], end: usize, is_last: bool) -> Option<usize> {
    match bytes[end..] {
        [b'\n', ..] => Some(end + 1),
        [b'\r', b'\n', ..] => Some(end + 2),
        [] | [b'\r'] => is_last.then_some(bytes.len()),
        _ => Some(end + 1),
    }
}

/// Adds the record that is all of `span` in the batch's bytes, as a message or an entry holds one.
pub fn push_record(batch: &mut Batch, span: std::ops::Range<usize>, number: u64) {
    let mut record = Record { number, ..Record::default() };
    let mut end = span.end;
    let first_cell = batch.cell_ends.len();
    match &batch.source.header {
        Some(header) if header.dialect == Dialect::UNSPLIT => {
            batch.cell_ends.push(end as u32);
            record.cell_count = 1;
            record.is_oddly_quoted = true;
        }
        Some(header) => {
            let is_last = true;
            let mut splitter = Splitter::new(&batch.bytes[..end], is_last, header.dialect);
            splitter.seek(span.start);
            match splitter.record(span.start, header.names.len() + header.spare, &mut batch.cell_ends) {
                Some(cut) if cut.flaw.is_none() && cut.next == end => {
                    record.cell_count = cut.cells as u32;
                    record.is_oddly_quoted = cut.is_oddly_quoted;
                    end = cut.end;
                }
                cut => {
                    record.flaw = cut.and_then(|cut| cut.flaw).or(Some(Flaw::SeveralRows));
                    batch.cell_ends.truncate(first_cell);
                }
            }
        }
        None => {}
    }
    batch.records.push(Record {
        span: span.start as u32..end as u32,
        cells: first_cell as u32..batch.cell_ends.len() as u32,
        ..record
    });
}

pub struct Splitter<'a> {
    bytes: &'a [u8],
    /// No more input follows `bytes`.
    is_last: bool,
    dialect: Dialect,
    /// Where the block starts whose unread delimiters, and unread quotes and line breaks, are the bits below.
    base: usize,
    delimiters: u64,
    others: u64,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], is_last: bool, dialect: Dialect) -> Self {
        let mut splitter = Self { bytes, is_last, dialect, base: 0, delimiters: 0, others: 0 };
        splitter.seek(0);
        splitter
    }

    #[inline(always)]
    pub fn seek(&mut self, to: usize) {
        let rest = self.bytes.get(to..).unwrap_or_default();
        let mut padded = [0xff; BLOCK];
        let block = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let Dialect { delimiter, quote } = self.dialect;
        self.base = to;
        self.delimiters = 0;
        self.others = 0;
        for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let is = |byte| u8x16::new(*lane).simd_eq(u8x16::splat(byte));
            let others = is(quote.unwrap_or(b'\n')) | is(b'\n') | is(b'\r');
            self.delimiters |= u64::from(is(delimiter).to_bitmask()) << (16 * index);
            self.others |= u64::from(others.to_bitmask()) << (16 * index);
        }
    }

    /// Moves past the next quote or line break, and hands over the delimiters on the way, a block at a time.
    #[inline(always)]
    fn advance(&mut self, mut passed: impl FnMut(usize, u64)) -> Option<usize> {
        while self.others == 0 {
            passed(self.base, self.delimiters);
            if self.base + BLOCK >= self.bytes.len() {
                self.delimiters = 0;
                return None;
            }
            self.seek(self.base + BLOCK);
        }
        let before = self.others ^ (self.others - 1);
        let at = self.others.trailing_zeros();
        passed(self.base, self.delimiters & before);
        self.delimiters &= !before;
        self.others &= !before;
        Some(self.base + at as usize)
    }

    /// Splits the record at `start`, which is where the last one ended or `seek` went. Appends the ends of up
    /// to about `max_cells` cells. `None` if more bytes are needed to tell.
    #[inline(always)]
    pub fn record(&mut self, start: usize, max_cells: usize, ends: &mut Vec<u32>) -> Option<Cut> {
        let bytes = self.bytes;
        let first = ends.len();
        let mut cut = Cut { lines: 1, cells: 1, ..Cut::default() };
        let mut cell_start = start;
        cut.end = loop {
            let stop = self.advance(|base, mut bits| {
                while bits != 0 {
                    let at = base + bits.trailing_zeros() as usize;
                    ends.push(at as u32);
                    cell_start = at + 1;
                    cut.cells += 1;
                    bits &= bits - 1;
                }
                ends.truncate(first + max_cells);
            });
            match stop {
                None => break bytes.len(),
                Some(at) if matches!(bytes[at], b'\n' | b'\r') => break at,
                Some(at) if at != cell_start => cut.is_oddly_quoted = true,
                // Giving up on too many cells keeps a file of stray quotes linear.
                Some(_) if cut.lines > 1 && cut.cells > max_cells => {
                    return self.first_line(start, Flaw::UnclosedQuote);
                }
                Some(_) => {
                    if let Err(flaw) = self.quoted(&mut cut)? {
                        return self.first_line(start, flaw);
                    }
                }
            }
        };
        cut.next = after_line_end(bytes, cut.end, self.is_last)?;
        if cut.next == cut.end + 2 {
            self.advance(|_, _| {});
        }
        ends.push(cut.end as u32);
        Some(cut)
    }

    /// Moves past the quote that closes a cell.
    #[inline(always)]
    fn quoted(&mut self, Cut { lines, is_oddly_quoted, .. }: &mut Cut) -> Option<Result<(), Flaw>> {
        let mut needs_quotes = false;
        loop {
            let Some(at) = self.advance(|_, delimiters| needs_quotes |= delimiters != 0) else {
                return self.is_last.then_some(Err(Flaw::UnclosedQuote));
            };
            let byte = self.bytes[at];
            let next = self.bytes.get(at + 1).copied();
            needs_quotes |= matches!(byte, b'\r' | b'\n') | (next == Some(byte));
            *is_oddly_quoted |= !needs_quotes;
            match (byte, next) {
                (b'\r', Some(b'\n')) => {}
                (b'\r' | b'\n', _) => *lines += 1,
                (_, None) => return self.is_last.then_some(Ok(())),
                (quote, Some(next)) if next == quote => {
                    self.advance(|_, _| {});
                }
                (_, Some(next)) if next == self.dialect.delimiter || matches!(next, b'\n' | b'\r') => {
                    return Some(Ok(()));
                }
                _ => return Some(Err(if *lines == 1 { Flaw::TextAfterQuote } else { Flaw::UnclosedQuote })),
            }
        }
    }

    /// Gives up on the record at `start`: its first line is broken, and the next is read afresh.
    // Rare, but a call would make every record's `Cut` go through memory.
    #[inline(always)]
    pub fn first_line(&mut self, start: usize, flaw: Flaw) -> Option<Cut> {
        let cut = line(self.bytes, start, self.is_last)?;
        self.seek(cut.next);
        Some(Cut { flaw: Some(flaw), ..cut })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The same rules, a byte at a time.
    fn simple(bytes: &[u8], start: usize) -> (Cut, Vec<u32>) {
        let mut cut = Cut { lines: 1, ..Cut::default() };
        let mut ends = Vec::new();
        let mut at = start;
        let is_last = true;
        let broken = |flaw| (Cut { flaw: Some(flaw), ..line(bytes, start, is_last).unwrap() }, Vec::new());
        let ends_cell = |at: usize| matches!(bytes.get(at), None | Some(b',' | b'\n' | b'\r'));
        loop {
            if bytes.get(at) == Some(&b'"') {
                let inside = at + 1;
                loop {
                    at += 1;
                    match bytes[at..] {
                        [] => return broken(Flaw::UnclosedQuote),
                        [b'"', b'"', ..] => at += 1,
                        [b'"', ..] => break,
                        [b'\r', b'\n', ..] => {}
                        [b'\r' | b'\n', ..] => cut.lines += 1,
                        _ => {}
                    }
                }
                cut.is_oddly_quoted |= !bytes[inside..at].iter().any(|byte| b",\"\r\n".contains(byte));
                at += 1;
                if !ends_cell(at) {
                    return broken(if cut.lines == 1 { Flaw::TextAfterQuote } else { Flaw::UnclosedQuote });
                }
            }
            while !ends_cell(at) {
                cut.is_oddly_quoted |= bytes[at] == b'"';
                at += 1;
            }
            ends.push(at as u32);
            if bytes.get(at) != Some(&b',') {
                let next = line(bytes, at, is_last).unwrap().next;
                return (Cut { end: at, next, cells: ends.len(), ..cut }, ends);
            }
            at += 1;
        }
    }

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(4000))]

        #[test]
        fn the_vector_splitter_agrees_with_a_simple_one(text in "(a{1,40}|,|,|\"|\"\"|,\"|\",|\n|\r|\r\n){0,60}", stop in 0..400usize) {
            let bytes = text.as_bytes();
            // What a prefix decides, the rest of the input never changes.
            for seen in [bytes, &bytes[..stop.min(bytes.len())]] {
                let mut splitter = Splitter::new(seen, seen == bytes, Dialect::PLAIN);
                let mut start = 0;
                let mut ends = Vec::new();
                while start < seen.len() && let Some(cut) = splitter.record(start, 1000, &mut ends) {
                    let found = std::mem::take(&mut ends);
                    let found = if cut.flaw.is_some() { Vec::new() } else { found };
                    let expected = simple(bytes, start);
                    start = cut.next;
                    prop_assert_eq!((cut, found), expected);
                }
                prop_assert!(seen != bytes || start == bytes.len());
            }
        }
    }
}
