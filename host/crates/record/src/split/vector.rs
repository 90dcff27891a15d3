//! The fast path for splitting a simple dialect: lists the cells of many records ahead, 64 bytes at a time. It takes only
//! records whose quotes are all in order, and leaves any other to the scalar splitter.
//!
//! A `u64` here has a bit for each of those bytes, with the first lowest.

use std::ops::Range;

use super::after_line_end;
use crate::{Processor, with_processor};

const WORD: usize = 64;
/// So many bytes are listed at a time, and more only for a record that is longer.
const STRETCH: usize = 8192;

/// A record whose quotes are in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Regular {
    /// Where its line end starts, and where the next record does.
    pub end: usize,
    pub next: usize,
    pub lines: u64,
    /// Among those that are listed.
    pub cells: Range<usize>,
    /// It may have quotes that it doesn't need.
    pub is_oddly_quoted: bool,
}

/// Moves bits on to the bytes after theirs, from one word into the next.
#[derive(Clone, Copy, Default)]
struct Shift {
    carry: u64,
}

impl Shift {
    #[inline(always)]
    fn after(&mut self, bits: u64) -> u64 {
        bits << 1 | std::mem::replace(&mut self.carry, bits >> 63)
    }
}

/// How far the listing has come.
#[derive(Clone, Copy, Default)]
struct Scan {
    base: usize,
    cells: usize,
    lines: usize,
    /// All ones if the next word starts inside quotes.
    inside: u64,
    cell_ends: Shift,
    closes: Shift,
    plain_closes: Shift,
    is_in_plain_cell: bool,
    needless_quotes: u64,
    has_met_stray: bool,
}

/// How far the listed records have been passed.
#[derive(Clone, Copy, Default)]
struct Cursor {
    start: usize,
    cell: usize,
    line: usize,
    quoted_break: usize,
}

pub struct VectorSplitter<'a> {
    bytes: &'a [u8],
    /// No more input follows `bytes`.
    is_last: bool,
    delimiter: u8,
    quote: Option<u8>,
    scan: Scan,
    /// Where each cell ends, and for each line how many cells there are up to its end. The `\n` of `\r\n` ends an empty
    /// line of its own. Only the counts of `scan` say how long these are.
    cell_ends: Vec<u32>,
    line_ends: Vec<u32>,
    /// Where each line break inside quotes is.
    quoted_breaks: Vec<u32>,
    cursor: Cursor,
}

/// Writes what `entry` makes of each of the `bits` and those above it, from `list[len]` on. It writes `N` at a time,
/// since a loop over the bits would end at a place that the processor can't foresee.
#[inline(always)]
fn list<const N: usize>(mut bits: u64, list: &mut [u32], mut len: usize, entry: impl Fn(u64) -> u32) {
    loop {
        for place in &mut list[len..len + N] {
            *place = entry(bits);
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            return;
        }
        len += N;
    }
}

#[inline(always)]
fn find<const N: usize>(processor: Processor, word: &[u8; WORD], bytes: [u8; N]) -> u64 {
    let blocks = word.as_chunks().0;
    u64::from(processor.find(&blocks[0], bytes)) | u64::from(processor.find(&blocks[1], bytes)) << 32
}

#[cold]
fn list_quoted_breaks(bytes: &[u8], base: usize, mut bits: u64, list: &mut Vec<u32>) {
    while bits != 0 {
        let at = base + bits.trailing_zeros() as usize;
        if !matches!(bytes.get(at..), Some([b'\r', b'\n', ..])) {
            list.push(at as u32);
        }
        bits &= bits - 1;
    }
}

impl<'a> VectorSplitter<'a> {
    pub fn new(bytes: &'a [u8], is_last: bool, delimiter: u8, quote: Option<u8>) -> Self {
        Self {
            bytes,
            is_last,
            delimiter,
            quote,
            scan: Scan::default(),
            cell_ends: Vec::new(),
            line_ends: Vec::new(),
            quoted_breaks: Vec::new(),
            cursor: Cursor::default(),
        }
    }

    /// Makes sure that the record at `start` is listed, if it is regular and has about `max_cells` at most.
    pub fn reach(&mut self, start: usize, max_cells: usize) {
        if self.cursor.start < start {
            // Another has taken a line, such as a comment.
            self.take_while(|record| record.next <= start);
        }
        if self.cursor.start == start && self.cursor.line < self.scan.lines {
            return;
        }
        self.cursor = Cursor { start, ..Cursor::default() };
        // Only lines with commas are ever copied as they are, so of others it isn't asked.
        let needless_quotes = u64::from(self.delimiter != b',');
        self.scan = Scan { base: start, cell_ends: Shift { carry: 1 }, needless_quotes, ..Scan::default() };
        self.quoted_breaks.clear();
        while self.scan.lines == 0 && self.scan.cells <= max_cells && !self.scan.has_met_stray {
            let Some(rest) = self.bytes.get(self.scan.base..) else { return };
            match rest[..rest.len().min(STRETCH)].as_chunks() {
                ([], last) => {
                    // Line breaks follow the last byte.
                    let mut padded = [b'\n'; WORD];
                    padded[..last.len()].copy_from_slice(last);
                    self.list_words(&[padded]);
                }
                (words, _) => self.list_words(words),
            }
        }
    }

    /// Stops at the first quote that is out of order.
    fn list_words(&mut self, words: &[[u8; WORD]]) {
        let room = self.scan.cells + (words.len() + 1) * WORD;
        for list in [&mut self.cell_ends, &mut self.line_ends] {
            list.resize(list.len().max(room), 0);
        }
        let Self { bytes, delimiter, quote, scan, .. } = *self;
        let (cell_list, line_list) = (self.cell_ends.as_mut_slice(), self.line_ends.as_mut_slice());
        let quoted_breaks = &mut self.quoted_breaks;
        let any_quotes = if quote.is_some() { u64::MAX } else { 0 };
        self.scan = with_processor(
            #[inline(always)]
            move |processor| {
                // A copy of its own can stay in registers.
                let mut scan = scan;
                for word in words {
                    let quotes = find(processor, word, [quote.unwrap_or_default()]) & any_quotes;
                    let breaks = find(processor, word, *b"\n\r");
                    let stops = find(processor, word, [delimiter]) | breaks;
                    // From a quote that opens up to the one that closes. A doubled quote closes, and opens again.
                    let inside = processor.parity(quotes) ^ scan.inside;
                    scan.inside = (inside as i64 >> 63) as u64;
                    let opens = quotes & inside;
                    let closes = quotes & !inside;
                    let cell_ends = stops & !inside;
                    let cell_starts = scan.cell_ends.after(cell_ends);
                    let after_closes = scan.closes.after(closes);
                    let strays = opens & !(cell_starts | after_closes) | after_closes & !(cell_ends | opens);

                    if scan.needless_quotes == 0 {
                        // A carry runs from a cell's first quote to its next quote, delimiter or line break.
                        let reached;
                        (reached, scan.is_in_plain_cell) =
                            (inside & !stops).carrying_add(opens & cell_starts, scan.is_in_plain_cell);
                        scan.needless_quotes = scan.plain_closes.after(reached & closes) & cell_ends;
                    }

                    let before_strays = !strays & strays.wrapping_sub(1);
                    let line_ends = breaks & !inside & before_strays;
                    let Scan { base, cells, .. } = scan;
                    list::<8>(cell_ends, cell_list, cells, |bits| base as u32 + bits.trailing_zeros());
                    list::<2>(line_ends, line_list, scan.lines, |bits| {
                        cells as u32 + (cell_ends & (bits ^ bits.wrapping_sub(1))).count_ones()
                    });
                    scan.cells += cell_ends.count_ones() as usize;
                    scan.lines += line_ends.count_ones() as usize;
                    scan.base += WORD;
                    if breaks & inside != 0 {
                        list_quoted_breaks(bytes, base, breaks & inside, quoted_breaks);
                    }
                    if strays != 0 {
                        scan.has_met_stray = true;
                        break;
                    }
                }
                scan
            },
        );
    }

    /// Shows `take` the listed records in turn, from the one that was reached on, and passes those that it takes.
    /// Returns where their cells end. In that, a record's cells may be followed by one that is nobody's.
    #[inline(always)]
    pub fn take_while(&mut self, mut take: impl FnMut(Regular) -> bool) -> &[u32] {
        let Self { bytes, is_last, mut cursor, .. } = *self;
        let first_cell = cursor.cell;
        let cell_ends = &self.cell_ends[..self.scan.cells];
        let line_ends = &self.line_ends[..self.scan.lines];
        let is_oddly_quoted = self.scan.needless_quotes != 0;
        let mut end_of_taken = first_cell;
        while let Some(&cells) = line_ends.get(cursor.line) {
            let cells = cells as usize;
            let end = cell_ends[cells - 1] as usize;
            let Some(next) = (end <= bytes.len()).then(|| after_line_end(bytes, end, is_last)).flatten()
            else {
                break;
            };
            let mut quoted_break = cursor.quoted_break;
            while self.quoted_breaks.get(quoted_break).is_some_and(|&at| (at as usize) < end) {
                quoted_break += 1;
            }
            let lines = 1 + (quoted_break - cursor.quoted_break) as u64;
            if !take(Regular {
                end,
                next,
                lines,
                cells: cursor.cell - first_cell..cells - first_cell,
                is_oddly_quoted,
            }) {
                break;
            }
            let line_feeds = usize::from(next == end + 2);
            cursor = Cursor {
                start: next,
                cell: cells + line_feeds,
                line: cursor.line + 1 + line_feeds,
                quoted_break,
            };
            end_of_taken = cells;
        }
        self.cursor = cursor;
        cell_ends.get(first_cell..end_of_taken).unwrap_or_default()
    }
}
