//! Splits the records of a simple dialect, looking at 64 bytes at a time.

use wide::u8x16;

use super::{Cut, Split, after_line_end, line};
use crate::Flaw;

const BLOCK: usize = 64;

pub struct VectorSplitter<'a> {
    bytes: &'a [u8],
    /// No more input follows `bytes`.
    is_last: bool,
    delimiter: u8,
    /// The delimiter in every lane, and the quote, or a line break if there is none.
    delimiter_lanes: u8x16,
    quote_lanes: u8x16,
    /// Where the block starts whose unread delimiters, and unread quotes and line breaks, are the bits below.
    base: usize,
    delimiters: u64,
    others: u64,
}

impl<'a> VectorSplitter<'a> {
    pub fn new(bytes: &'a [u8], is_last: bool, delimiter: u8, quote: Option<u8>) -> Self {
        let mut splitter = Self {
            bytes,
            is_last,
            delimiter,
            delimiter_lanes: u8x16::splat(delimiter),
            quote_lanes: u8x16::splat(quote.unwrap_or(b'\n')),
            base: 0,
            delimiters: 0,
            others: 0,
        };
        splitter.seek(0);
        splitter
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
                (_, Some(next)) if next == self.delimiter || matches!(next, b'\n' | b'\r') => {
                    return Some(Ok(()));
                }
                _ => return Some(Err(if *lines == 1 { Flaw::TextAfterQuote } else { Flaw::UnclosedQuote })),
            }
        }
    }
}

impl Split for VectorSplitter<'_> {
    #[inline(always)]
    fn seek(&mut self, to: usize) {
        let rest = self.bytes.get(to..).unwrap_or_default();
        let mut padded;
        let block = match rest.first_chunk() {
            Some(whole) => whole,
            None => {
                padded = [0xff; BLOCK];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        self.base = to;
        self.delimiters = 0;
        self.others = 0;
        for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let is = |lanes| u8x16::new(*lane).simd_eq(lanes);
            let others = is(self.quote_lanes) | is(u8x16::splat(b'\n')) | is(u8x16::splat(b'\r'));
            self.delimiters |= u64::from(is(self.delimiter_lanes).to_bitmask()) << (16 * index);
            self.others |= u64::from(others.to_bitmask()) << (16 * index);
        }
    }

    #[inline(always)]
    fn record(&mut self, start: usize, max_cells: usize, ends: &mut Vec<u32>) -> Option<Cut> {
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

    // Rare, but a call would make every record's `Cut` go through memory.
    #[inline(always)]
    fn first_line(&mut self, start: usize, flaw: Flaw) -> Option<Cut> {
        let cut = line(self.bytes, start, self.is_last)?;
        self.seek(cut.next);
        Some(Cut { flaw: Some(flaw), ..cut })
    }
}
