//! The values of some CSV records, a column at a time. The fast path checks and rewrites them here, and an encoder
//! joins them into rows.
//!
//! A value is a span of one buffer, which starts with the records themselves. The buffer only grows, so a span stays
//! true when its value is rewritten. A [`BLOCK`] can be loaded at any place in a span, and at its end.
//!
//! A column is gone through in two loops. The first sees only a block of each value, makes no call, and lists the rows
//! that it leaves. What it is given to run needs `#[inline(always)]`, as for [`with_processor`]. The second takes those rows.

mod cells;
mod join;

use std::ops::Range;

pub use self::cells::CellReading;
pub use self::join::Template;
use crate::{BLOCK, Processor, first_bits, with_processor};

/// So many records are taken at a time, and stay in a core's cache.
pub const MAX_ROWS: usize = 256;

/// Where a value is in the buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    start: u32,
    len: u32,
}

impl Span {
    /// No other span starts where it does.
    const NULL: Self = Self { start: 0, len: 0 };

    #[inline(always)]
    fn is_null(self) -> bool {
        self.start == 0
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    #[inline(always)]
    fn short(self, buffer: &[u8]) -> Option<Short<'_>> {
        let len = self.len as usize;
        (len <= BLOCK).then(|| Short { bytes: self.block(buffer), len, processor: Processor::ANY })
    }

    #[inline(always)]
    fn block(self, buffer: &[u8]) -> &[u8; BLOCK] {
        buffer[self.start as usize..self.start as usize + BLOCK].try_into().expect("a block")
    }
}

/// A value as the first loop sees it. What is said of one that is longer than a block doesn't count.
#[derive(Clone, Copy)]
pub struct Short<'a> {
    /// Those past `len` are any.
    pub bytes: &'a [u8; BLOCK],
    pub len: usize,
    pub processor: Processor,
}

impl Short<'_> {
    /// Where it has one of these `bytes`.
    #[inline(always)]
    pub fn find<const N: usize>(self, bytes: [u8; N]) -> u32 {
        self.processor.find(self.bytes, bytes) & first_bits(self.len)
    }

    /// Where its bytes are not from those of `lowest` to those of `highest`.
    #[inline(always)]
    pub fn outside(self, lowest: &[u8; BLOCK], highest: &[u8; BLOCK]) -> u32 {
        !self.processor.within(self.bytes, lowest, highest) & first_bits(self.len)
    }

    /// Appends it, with each byte at one of the `places` replaced by what `replace` appends for that.
    #[inline(always)]
    pub fn append_replacing(
        self,
        mut places: u32,
        out: &mut Vec<u8>,
        mut replace: impl FnMut(u8, &mut Vec<u8>),
    ) {
        let mut twice = [0; 2 * BLOCK];
        twice[..BLOCK].copy_from_slice(self.bytes);
        let mut start = 0;
        let mut bytes: &[u8] = self.bytes;
        loop {
            let end = (places.trailing_zeros() as usize).min(self.len);
            let len = out.len() + end - start;
            out.extend_from_slice(&bytes[..BLOCK]);
            out.truncate(len);
            if places == 0 {
                return;
            }
            replace(self.bytes[end], out);
            places &= places - 1;
            start = end + 1;
            bytes = &twice[start..];
        }
    }

    /// Its first eight bytes, with the first lowest.
    #[inline(always)]
    pub fn word(self) -> u64 {
        u64::from_le_bytes(self.bytes.as_chunks().0[0])
    }
}

/// What the second loop makes of a value.
pub enum Outcome {
    Same,
    Null,
    /// What has just been appended takes its place.
    Rewritten,
    /// Its record is left to the full check.
    Suspect,
}

#[derive(Default)]
pub struct Values {
    buffer: Vec<u8>,
    /// What the second loop adds to the buffer.
    added: Vec<u8>,
    /// Those of the first column, then those of the next.
    spans: Vec<Span>,
    /// The rows that the first loop has left.
    left: Vec<u32>,
    cells: cells::Cells,
    /// For each record. A suspect's values mean nothing.
    pub suspects: Vec<bool>,
    /// The indexes of the records in their batch.
    pub records: Range<usize>,
}

/// The values of a column that are left for the second loop. None is null.
#[must_use]
pub struct Left<'a> {
    values: &'a mut Values,
    column: usize,
}

impl Values {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.suspects.len()
    }

    #[inline(always)]
    fn places(&self, column: usize) -> Range<usize> {
        column * self.rows()..(column + 1) * self.rows()
    }

    #[inline(always)]
    pub fn column(&self, column: usize) -> &[Span] {
        &self.spans[self.places(column)]
    }

    /// `None` for a null.
    #[inline(always)]
    pub fn get(&self, span: Span) -> Option<&[u8]> {
        (!span.is_null()).then(|| &self.buffer[span.range()])
    }

    /// Leaves every value of `column` for the second loop.
    pub fn all(&mut self, column: usize) -> Left<'_> {
        self.sift(column, |_| false)
    }

    /// Leaves all but the values that stay as they are.
    #[inline(always)]
    pub fn sift(&mut self, column: usize, stays: impl Fn(Short) -> bool) -> Left<'_> {
        self.left.resize(self.rows(), 0);
        let places = self.places(column);
        let (buffer, spans, left) = (self.buffer.as_slice(), &self.spans[places], self.left.as_mut_slice());
        let count = with_processor(
            #[inline(always)]
            move |processor| {
                let mut count = 0;
                for (row, &span) in spans.iter().enumerate() {
                    let value = Short { bytes: span.block(buffer), len: span.len as usize, processor };
                    left[count] = row as u32;
                    count += usize::from(!(stays(value) & (value.len <= BLOCK) | span.is_null()));
                }
                count
            },
        );
        self.left.truncate(count);
        Left { values: self, column }
    }

    /// Like [`Self::sift`], for values that seldom have more than eight bytes, and several times as fast. `stays` gets
    /// those bytes with the first lowest, and the length. It must have no branch, so that it runs for several values at once.
    #[inline(always)]
    pub fn sift_words(&mut self, column: usize, stays: impl Fn(u64, u64) -> bool) -> Left<'_> {
        let (buffer, spans) = (self.buffer.as_slice(), &self.spans[self.places(column)]);
        let are_left = with_processor(
            #[inline(always)]
            move |_| {
                let mut words = [0; MAX_ROWS];
                for (word, span) in words.iter_mut().zip(spans) {
                    *word = u64::from_le_bytes(span.block(buffer).as_chunks().0[0]);
                }
                let mut are_left = [0_u8; MAX_ROWS];
                for ((is_left, &word), span) in are_left.iter_mut().zip(&words).zip(spans) {
                    let is_word = span.len.wrapping_sub(1) < 8;
                    *is_left = u8::from(!(is_word & stays(word, span.len.into()) | span.is_null()));
                }
                are_left
            },
        );
        self.left.clear();
        self.left.extend(memchr::memchr_iter(1, &are_left).map(|row| row as u32));
        Left { values: self, column }
    }

    /// Whether more than a few values of `column` are too long for [`Self::sift_words`].
    pub fn has_long_values(&self, column: usize) -> bool {
        self.column(column).iter().map(|span| u32::from(span.len > 8)).sum::<u32>() as usize
            > self.rows() / 16
    }

    /// Rewrites each value that `write` can, which gives the length of what it has written. Leaves the others.
    #[inline(always)]
    pub fn convert<const ROOM: usize>(
        &mut self,
        column: usize,
        write: impl Fn(Short, &mut [u8; ROOM]) -> Option<usize>,
    ) -> Left<'_> {
        self.left.resize(self.rows(), 0);
        let places = self.places(column);
        let old_len = self.buffer.len();
        self.buffer.resize(old_len + places.len() * ROOM + BLOCK, 0);
        let (buffer, rooms) = self.buffer.split_at_mut(old_len);
        let (spans, left) = (&mut self.spans[places], self.left.as_mut_slice());
        let count = with_processor(
            #[inline(always)]
            move |processor| {
                let mut count = 0;
                for (row, (span, room)) in spans.iter_mut().zip(rooms.as_chunks_mut().0).enumerate() {
                    let value = Short { bytes: span.block(buffer), len: span.len as usize, processor };
                    let written = write(value, room);
                    let is_written = written.is_some() & (value.len <= BLOCK) & !span.is_null();
                    left[count] = row as u32;
                    count += usize::from(!(is_written | span.is_null()));
                    let new = Span { start: (old_len + row * ROOM) as u32, len: written.unwrap_or(0) as u32 };
                    *span = std::hint::select_unpredictable(is_written, new, *span);
                }
                count
            },
        );
        self.left.truncate(count);
        Left { values: self, column }
    }

    /// Puts `bytes` in the place of each null of `column`.
    pub fn replace_nulls(&mut self, column: usize, bytes: &[u8]) {
        let replacement = Span { start: self.buffer.len() as u32, len: bytes.len() as u32 };
        self.buffer.extend_from_slice(bytes);
        self.buffer.extend_from_slice(&[0; BLOCK]);
        let places = self.places(column);
        let spans = &mut self.spans[places];
        with_processor(
            #[inline(always)]
            move |_| {
                for span in spans {
                    // A null's numbers are both 0.
                    let is_null = u32::from(span.is_null());
                    span.start += is_null * replacement.start;
                    span.len += is_null * replacement.len;
                }
            },
        );
    }

    /// Makes a suspect of each record that has a null in `column`.
    pub fn require(&mut self, column: usize) {
        let places = self.places(column);
        for (span, is_suspect) in self.spans[places].iter().zip(&mut self.suspects) {
            *is_suspect |= span.is_null();
        }
    }
}

impl Left<'_> {
    /// Does what `decide` says with each. Returns whether that has changed any.
    #[inline]
    pub fn decide(self, mut decide: impl FnMut(&[u8], &mut Vec<u8>) -> Outcome) -> bool {
        self.decide_rows(|buffer, span, _, out| decide(&buffer[span.range()], out))
    }

    /// Like [`Self::decide`], with each value also as a [`Short`], if it is one.
    #[inline]
    pub fn decide_short(self, mut decide: impl FnMut(&[u8], Option<Short>, &mut Vec<u8>) -> Outcome) -> bool {
        self.decide_rows(|buffer, span, _, out| decide(&buffer[span.range()], span.short(buffer), out))
    }

    #[inline(always)]
    fn decide_rows(self, mut decide: impl FnMut(&[u8], Span, usize, &mut Vec<u8>) -> Outcome) -> bool {
        let places = self.values.places(self.column);
        let Values { buffer, added, spans, left, suspects, .. } = self.values;
        let spans = &mut spans[places];
        let mut has_changed = false;
        for row in left.iter().map(|&row| row as usize) {
            let before = added.len();
            spans[row] = match decide(buffer, spans[row], row, added) {
                Outcome::Same => continue,
                Outcome::Null => Span::NULL,
                Outcome::Rewritten => {
                    Span { start: (buffer.len() + before) as u32, len: (added.len() - before) as u32 }
                }
                Outcome::Suspect => {
                    added.truncate(before);
                    suspects[row] = true;
                    spans[row] = Span::NULL;
                    continue;
                }
            };
            has_changed = true;
        }
        if has_changed {
            buffer.append(added);
            buffer.extend_from_slice(&[0; BLOCK]);
        }
        has_changed
    }
}

/// A value as text, which every one is until an encoder has had it.
#[inline]
pub fn text_of(value: &[u8]) -> &str {
    str::from_utf8(value).expect("values are text")
}
