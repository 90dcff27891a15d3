//! Splits the records of any dialect, and finds what is wrong with their quotes.

use wide::u8x16;

use super::{Cut, after_line_end, line};
use crate::{Delimiter, Dialect, Flaw};

pub(super) struct ScalarSplitter<'a> {
    bytes: &'a [u8],
    /// No more input follows `bytes`.
    is_last: bool,
    dialect: &'a Dialect,
    /// The bytes beside line breaks that may mean something, each in every lane.
    specials: [u8x16; 4],
}

impl<'a> ScalarSplitter<'a> {
    pub fn new(bytes: &'a [u8], is_last: bool, dialect: &'a Dialect) -> Self {
        let tab = (dialect.delimiter == Delimiter::Whitespace).then_some(b'\t');
        let specials = [dialect.delimiter.bytes().first().copied(), tab, dialect.quote, dialect.escape];
        Self { bytes, is_last, dialect, specials: specials.map(|byte| u8x16::splat(byte.unwrap_or(b'\n'))) }
    }

    /// Moves past bytes that are surely just text.
    #[inline]
    fn after_text(&self, mut at: usize) -> usize {
        while let Some(&block) = self.bytes[at..].first_chunk() {
            let block = u8x16::new(block);
            let breaks = block.simd_eq(u8x16::splat(b'\n')) | block.simd_eq(u8x16::splat(b'\r'));
            let found = self.specials.iter().fold(breaks, |found, &special| found | block.simd_eq(special));
            match found.to_bitmask() {
                0 => at += 16,
                bits => return at + bits.trailing_zeros() as usize,
            }
        }
        at
    }

    #[inline]
    fn ends_line(&self, at: usize) -> bool {
        matches!(self.bytes.get(at), None | Some(b'\n' | b'\r'))
    }

    #[inline]
    fn ends_cell(&self, at: usize) -> bool {
        self.ends_line(at) || self.dialect.delimiter.starts(&self.bytes[at..])
    }

    #[inline]
    fn after_padding(&self, at: usize) -> usize {
        at + self.bytes[at..].iter().take_while(|&&byte| self.dialect.is_padding(byte)).count()
    }

    /// Where the text of the cell at `at` starts. A delimiter that starts with a space is no padding.
    #[inline]
    fn cell_start(&self, at: usize) -> usize {
        if self.dialect.delimiter == Delimiter::Whitespace {
            self.after_padding(at)
        } else {
            self.trimmed(at)
        }
    }

    /// Moves past padding, up to a delimiter.
    #[inline]
    fn trimmed(&self, mut at: usize) -> usize {
        while !self.ends_cell(at) && self.dialect.is_padding(self.bytes[at]) {
            at += 1;
        }
        at
    }

    /// Moves past the escape at `at` and what it makes text.
    fn escaped(&self, at: usize, cut: &mut Cut) -> usize {
        let len = match self.bytes[at + 1..] {
            [] => return at + 1,
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => return at + 2,
        };
        cut.lines += 1;
        cut.escaped_breaks += 1;
        at + 1 + len
    }

    /// Where the unquoted cell at `at` ends.
    #[inline]
    fn bare(&self, mut at: usize, cut: &mut Cut) -> usize {
        loop {
            at = self.after_text(at);
            if self.ends_cell(at) {
                return at;
            }
            at = if Some(self.bytes[at]) == self.dialect.escape { self.escaped(at, cut) } else { at + 1 };
        }
    }

    /// Where the cell ends that the quote at `open` starts. `None` if more bytes are needed to tell.
    fn quoted(&self, open: usize, cut: &mut Cut) -> Option<Result<usize, Flaw>> {
        let quote = self.bytes[open];
        let mut at = open + 1;
        loop {
            at = self.after_text(at);
            match self.bytes[at..] {
                [] => return self.is_last.then_some(Err(Flaw::UnclosedQuote)),
                [first, second, ..] if first == quote && second == quote => at += 2,
                [byte, ..] if byte == quote => break,
                [byte, ..] if Some(byte) == self.dialect.escape => at = self.escaped(at, cut),
                [b'\r', b'\n', ..] => at += 1,
                [b'\r' | b'\n', ..] => {
                    cut.lines += 1;
                    at += 1;
                }
                _ => at += 1,
            }
        }
        let end = self.trimmed(at + 1);
        if self.ends_cell(end) {
            return Some(Ok(end));
        }
        // What follows may yet turn out to be a long delimiter.
        line(self.bytes, end, self.is_last)?;
        Some(Err(if cut.has_quoted_breaks() { Flaw::UnclosedQuote } else { Flaw::TextAfterQuote }))
    }

    pub fn record(&self, start: usize, max_cells: usize, ends: &mut Vec<u32>) -> Option<Cut> {
        let mut cut = Cut { lines: 1, is_oddly_quoted: true, ..Cut::default() };
        let mut at = start;
        loop {
            at = self.cell_start(at);
            cut.cells += 1;
            let end = if !self.dialect.is_quoted(&self.bytes[at..]) {
                Ok(self.bare(at, &mut cut))
            } else if cut.has_quoted_breaks() && cut.cells > max_cells {
                // Giving up on too many cells keeps a file of stray quotes linear.
                Err(Flaw::UnclosedQuote)
            } else {
                self.quoted(at, &mut cut)?
            };
            match end {
                Ok(end) => at = end,
                Err(flaw) => return self.first_line(start, flaw),
            }
            if cut.cells <= max_cells {
                ends.push(at as u32);
            }
            cut.end = self.cell_start(at);
            if self.ends_line(cut.end) {
                cut.next = after_line_end(self.bytes, cut.end, self.is_last)?;
                return Some(cut);
            }
            at += self.dialect.delimiter.bytes().len();
        }
    }

    /// An escaped line break doesn't end the line.
    pub fn first_line(&self, start: usize, flaw: Flaw) -> Option<Cut> {
        let mut cut = Cut { lines: 1, flaw: Some(flaw), end: start, ..Cut::default() };
        while !self.ends_line(cut.end) {
            let is_escape = Some(self.bytes[cut.end]) == self.dialect.escape;
            cut.end = if is_escape { self.escaped(cut.end, &mut cut) } else { cut.end + 1 };
        }
        cut.next = after_line_end(self.bytes, cut.end, self.is_last)?;
        Some(cut)
    }
}
