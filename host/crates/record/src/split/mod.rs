//! Finds where CSV records and cells end, and where a quote is broken. CSV crates accept any quoting, so
//! one stray quote would swallow the records after it.

#[cfg(test)]
mod property_tests;
mod scalar;
mod vector;

use std::ops::Range;

use self::scalar::ScalarSplitter;
pub use self::vector::{Regular, VectorSplitter};
use crate::{Batch, Dialect, Flaw, Record};

/// One record, from the place where splitting began.
#[derive(Debug, Default, PartialEq)]
pub struct Cut {
    /// Where its line end starts.
    pub end: usize,
    /// Where the next record starts.
    pub next: usize,
    pub lines: u64,
    /// How many of its line breaks are escaped.
    pub escaped_breaks: u32,
    pub cells: usize,
    pub is_oddly_quoted: bool,
    pub flaw: Option<Flaw>,
}

impl Cut {
    /// Whether quotes join lines in it, as a stray one would.
    #[inline(always)]
    pub fn has_quoted_breaks(&self) -> bool {
        self.lines > 1 + u64::from(self.escaped_breaks)
    }
}

/// Splits some bytes into records.
pub struct Splitter<'a> {
    /// `None` unless the dialect is simple. A caller may take many records from it at once.
    pub vector: Option<VectorSplitter<'a>>,
    scalar: ScalarSplitter<'a>,
}

impl<'a> Splitter<'a> {
    /// `is_last` says that no input follows `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], is_last: bool, dialect: &'a Dialect) -> Self {
        let vector = |delimiter| VectorSplitter::new(bytes, is_last, delimiter, dialect.quote);
        Self {
            vector: dialect.simple_delimiter().map(vector),
            scalar: ScalarSplitter::new(bytes, is_last, dialect),
        }
    }

    /// Splits the record at `start`, and appends the ends of up to `max_cells` cells. `None` if more bytes are needed
    /// to tell.
    pub fn record(&mut self, start: usize, max_cells: usize, ends: &mut Vec<u32>) -> Option<Cut> {
        let mut cut = None;
        if let Some(vector) = &mut self.vector {
            vector.reach(start, max_cells);
            ends.extend_from_slice(vector.take_while(
                |Regular { end, next, lines, cells, is_oddly_quoted }| {
                    let takes = cut.is_none() && cells.len() <= max_cells;
                    if takes {
                        cut = Some(Cut {
                            end,
                            next,
                            lines,
                            cells: cells.len(),
                            is_oddly_quoted,
                            ..Cut::default()
                        });
                    }
                    takes
                },
            ));
        }
        cut.or_else(|| self.scalar.record(start, max_cells, ends))
    }

    /// Gives up on the record at `start`: its first line is broken, and the next is read afresh.
    pub fn first_line(&self, start: usize, flaw: Flaw) -> Option<Cut> {
        self.scalar.first_line(start, flaw)
    }
}

/// Splits the one record at `start`, as [`Splitter::record`] does.
pub fn record(
    bytes: &[u8],
    start: usize,
    is_last: bool,
    dialect: &Dialect,
    max_cells: usize,
    ends: &mut Vec<u32>,
) -> Option<Cut> {
    Splitter::new(bytes, is_last, dialect).record(start, max_cells, ends)
}

/// The cells of the record at `start` of `bytes`, as they are written but for their padding.
pub fn cells<'a>(
    bytes: &'a [u8],
    mut start: usize,
    ends: &'a [u32],
    dialect: &'a Dialect,
) -> impl Iterator<Item = &'a [u8]> {
    ends.iter().map(move |&end| {
        let span = dialect.unpadded(bytes, start..end as usize);
        start = end as usize + dialect.delimiter.bytes().len();
        &bytes[span]
    })
}

/// Whether the record whose cells end at `ends` has separators, and a space follows each that doesn't end it.
pub fn has_spaced_cells(bytes: &[u8], ends: &[u32], dialect: &Dialect) -> bool {
    let Some((&last, others)) = ends.split_last() else { return false };
    let starts = others.iter().map(|&end| end as usize + dialect.delimiter.bytes().len());
    let mut starts = starts.filter(|&start| start < last as usize).peekable();
    starts.peek().is_some() && starts.all(|start| bytes[start] == b' ')
}

/// The text of one of those [`cells`], in which null is empty.
pub fn cell_text(cell: &[u8], dialect: &Dialect) -> String {
    dialect.text(&String::from_utf8_lossy(cell)).unwrap_or_default().into_owned()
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
pub fn push_record(batch: &mut Batch, span: Range<usize>, number: u64) {
    let mut pushed = Record { number, ..Record::default() };
    let mut end = span.end;
    let first_cell = batch.cell_ends.len();
    match &batch.source.header {
        Some(header) if header.dialect == Dialect::UNSPLIT => {
            batch.cell_ends.push(end as u32);
            pushed.cell_count = 1;
            pushed.is_oddly_quoted = true;
        }
        Some(header) => {
            let is_last = true;
            let max_cells = *header.widths().end();
            let bytes = &batch.bytes[..end];
            match record(bytes, span.start, is_last, &header.dialect, max_cells, &mut batch.cell_ends) {
                Some(cut) if cut.flaw.is_none() && cut.next == end => {
                    pushed.cell_count = cut.cells as u32;
                    pushed.is_oddly_quoted = cut.is_oddly_quoted;
                    end = cut.end;
                }
                cut => {
                    pushed.flaw = cut.and_then(|cut| cut.flaw).or(Some(Flaw::SeveralRows));
                    batch.cell_ends.truncate(first_cell);
                }
            }
        }
        None => {}
    }
    batch.records.push(Record {
        span: span.start as u32..end as u32,
        cells: first_cell as u32..batch.cell_ends.len() as u32,
        ..pushed
    });
}
