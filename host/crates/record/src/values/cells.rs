//! Takes the values out of the cells of CSV records.

use std::ops::Range;

use super::{MAX_ROWS, Outcome, Span, Values, text_of};
use crate::{BLOCK, Batch, Dialect, Record, widen, with_processor};

/// About what a value takes, with what it is rewritten to.
const RESERVED_BYTES_EACH: usize = 48;

/// Where the cells of the records are. A suspect has those of another record.
#[derive(Default)]
pub(super) struct Cells {
    /// For each record, where it starts in the batch's bytes, and in its cells' ends.
    starts: Vec<(u32, u32)>,
    /// What takes a place in the batch's bytes to that in the buffer, wrapping.
    shift: u32,
}

/// How the cells of one column are read.
#[derive(Clone, Copy)]
pub struct CellReading {
    pub empty_is_null: bool,
    /// If not, quotes inside a cell stay doubled, as its record is dirty either way.
    pub may_hold_quotes: bool,
}

impl Cells {
    /// The cell in `column` of the record with these `starts`, as it is written. A delimiter has `gap` bytes.
    #[inline(always)]
    fn span(shift: u32, (start, first): (u32, u32), column: usize, ends: &[u32], gap: u32) -> Span {
        let cell = first as usize + column;
        let end = ends[cell];
        let start = if column == 0 { start } else { ends[cell - 1] + gap };
        Span { start: start.wrapping_add(shift), len: end - start }
    }
}

impl Values {
    /// Starts over with these `records` of `batch`, of which those that aren't `readable` are suspects. Each of the
    /// `columns` is yet to be filled, unless this returns false: then all records are suspects.
    #[inline(always)]
    pub fn load(
        &mut self,
        batch: &Batch,
        records: Range<usize>,
        columns: usize,
        readable: impl Fn(&Record) -> bool,
    ) -> bool {
        assert!(records.len() <= MAX_ROWS);
        self.spans.resize(columns * records.len(), Span::NULL);
        self.records = records.clone();
        let records = &batch.records[records];
        self.suspects.clear();
        self.suspects.extend(records.iter().map(|record| !readable(record)));
        let mut readable = records.iter().zip(&self.suspects).filter(|(_, is_suspect)| !**is_suspect);
        let Some((first, _)) = readable.next() else { return false };
        let last = readable.next_back().map_or(first, |(last, _)| last);

        self.cells.starts.clear();
        self.cells.starts.extend(records.iter().zip(&self.suspects).map(|(record, &is_suspect)| {
            let record = if is_suspect { first } else { record };
            (record.span.start, record.cells.start)
        }));
        // The first byte is that of a null.
        self.cells.shift = 1_u32.wrapping_sub(first.span.start);
        self.buffer.clear();
        self.buffer.reserve(RESERVED_BYTES_EACH * self.spans.len());
        self.buffer.push(0);
        self.buffer.extend_from_slice(&batch.bytes[widen(&(first.span.start..last.span.end))]);
        self.buffer.extend_from_slice(&[0; BLOCK]);
        true
    }

    /// Gives `column` the text of the cells at that place of the records.
    pub fn fill(&mut self, column: usize, batch: &Batch, dialect: &Dialect, reading: CellReading) {
        let CellReading { empty_is_null, may_hold_quotes } = reading;
        let is_simple = dialect.simple_delimiter().is_some();
        let gap = dialect.delimiter.bytes().len() as u32;
        let places = self.places(column);
        let (buffer, spans, ends) =
            (self.buffer.as_slice(), &mut self.spans[places], batch.cell_ends.as_slice());
        let Cells { ref starts, shift } = self.cells;
        let cells = starts.iter().map(|&starts| Cells::span(shift, starts, column, ends, gap));
        // No text has this byte.
        let [quote, escape] = [dialect.quote, dialect.escape].map(|byte| byte.unwrap_or(0xff));
        let has_quotes = if is_simple && column > 0 {
            let ends = &ends[column - 1..];
            let cells = starts.iter().map(move |&(_, first)| {
                let [before, end] = ends[first as usize..first as usize + 2].try_into().expect("two");
                Span { start: (before + 1).wrapping_add(shift), len: end - before - 1 }
            });
            unquote(cells, buffer, quote, empty_is_null, spans)
        } else if is_simple {
            unquote(cells, buffer, quote, empty_is_null, spans)
        } else {
            unquote(cells.map(|cell| unpadded(cell, buffer, dialect)), buffer, quote, empty_is_null, spans)
        };
        if !(has_quotes && may_hold_quotes) && dialect.escape.is_none() {
            return;
        }
        let cells = std::mem::take(&mut self.cells);
        self.sift(
            column,
            #[inline(always)]
            |value| value.find([quote, escape]) == 0,
        )
        .decide_rows(|buffer, span, row, out| {
            if span.len as usize > BLOCK && memchr::memchr2(quote, escape, &buffer[span.range()]).is_none() {
                return Outcome::Same;
            }
            let cell = unpadded(Cells::span(shift, cells.starts[row], column, ends, gap), buffer, dialect);
            if let (Some(value), None, true) = (span.short(buffer), dialect.escape, cell.len > span.len) {
                // Quotes come in pairs here.
                let mut is_first = false;
                value.append_replacing(value.find([quote]), out, |quote, out| {
                    is_first = !is_first;
                    if is_first {
                        out.push(quote);
                    }
                });
                return Outcome::Rewritten;
            }
            let Some(text) = dialect.text(text_of(&buffer[cell.range()])) else { return Outcome::Null };
            out.extend_from_slice(text.as_bytes());
            Outcome::Rewritten
        });
        self.cells = cells;
    }
}

#[inline(always)]
fn unpadded(cell: Span, buffer: &[u8], dialect: &Dialect) -> Span {
    let Range { start, end } = dialect.unpadded(buffer, cell.range());
    Span { start: start as u32, len: (end - start) as u32 }
}

/// Sets `spans` to the `cells` without the quotes around them. Returns whether any had those.
#[inline(never)]
fn unquote(
    cells: impl Iterator<Item = Span>,
    buffer: &[u8],
    quote: u8,
    empty_is_null: bool,
    spans: &mut [Span],
) -> bool {
    let mut first_bytes = [0_u8; MAX_ROWS];
    for ((span, first), cell) in spans.iter_mut().zip(&mut first_bytes).zip(cells) {
        *span = cell;
        *first = buffer[cell.start as usize];
    }
    // This loop is apart, so that it compiles to vector instructions.
    with_processor(
        #[inline(always)]
        |_| {
            let mut any_quotes = 0;
            for (span, &first) in spans.iter_mut().zip(&first_bytes) {
                // An empty cell is followed by anything where records are messages.
                let quotes = u32::from((first == quote) & (span.len > 0));
                any_quotes |= quotes;
                span.len -= 2 * quotes;
                span.start =
                    if (span.len == 0) & empty_is_null { Span::NULL.start } else { span.start + quotes };
            }
            any_quotes != 0
        },
    )
}
