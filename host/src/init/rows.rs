//! The start of a file as rows of cells, in a dialect that is being tried.

use std::collections::HashMap;

use dirtygate_check::{Column, Type, amount};
use dirtygate_files::{Head, excel_separator};
use dirtygate_record::split::{self, Cut};
use dirtygate_record::{Code, DecimalMark, Dialect};

use super::evidence::NULLS;

const MAX_CELLS: usize = 65_535;
/// Lines that one record may join, which keeps a file of stray quotes linear.
const MAX_RECORD_BYTES: usize = 256 << 10;

pub(super) struct Row<'a> {
    pub text: &'a [u8],
    /// The lines before it, and its own.
    pub line: u64,
    pub lines: u64,
    /// Trimmed. There are none if its quotes are broken.
    pub cells: Vec<String>,
    pub has_quoted_cell: bool,
    /// It has separators, and a space follows each.
    pub is_spaced: bool,
}

impl Row<'_> {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The lines up to its end.
    pub fn end_line(&self) -> u64 {
        self.line + self.lines
    }

    pub fn is_marked_as_comment(&self) -> bool {
        self.text.starts_with(b"#")
    }
}

/// Whether `cell` stands in for a number that is missing, or that is past what could be measured.
fn is_placeholder(cell: &str) -> bool {
    let words = ["nan", "none", "null", "n/a", "n.a.", "inf", "-inf"];
    let bound = cell.strip_prefix(['<', '>']).map(str::trim_start);
    NULLS.contains(&cell)
        || words.iter().any(|word| word.eq_ignore_ascii_case(cell))
        || bound.is_some_and(|bound| bound.replace(',', ".").parse::<f64>().is_ok())
}

/// What a cell looks like, with no column to go by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Empty,
    Null,
    Number,
    Moment,
    Text,
}

impl Look {
    pub fn of(cell: &str) -> Self {
        let fits = |kind, text: &str| {
            let column = Column::new("", kind, None);
            matches!(column.check(text, DecimalMark::Either), Ok(_) | Err((Code::Ambiguous, _)))
        };
        if cell.is_empty() {
            Self::Empty
        } else if is_placeholder(cell) {
            Self::Null
        } else if cell.len() > 64 || !cell.contains(char::is_numeric) {
            Self::Text
        } else if amount::bare(cell, amount::unit_in(cell)).is_some_and(|bare| fits(Type::Double, &bare)) {
            Self::Number
        } else if fits(Type::Timestamp, cell) || fits(Type::Time, cell) {
            Self::Moment
        } else {
            Self::Text
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Moment)
    }
}

/// Up to `max` rows, without those that are empty or that the user's settings leave out.
pub(super) fn split<'a>(head: &'a Head, dialect: &Dialect, max: usize) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    let mut start = 0;
    let mut line = 0;
    while rows.len() < max
        && start < head.text.len()
        && let Some(first_line) = split::line(&head.text[start..], 0, head.is_whole)
    {
        let rest = &head.text[start..];
        let text = &rest[..first_line.end];
        let is_left_out = head.ignores(text) || rows.is_empty() && excel_separator(text).is_some();
        let mut cut = first_line;
        if !is_left_out && !dialect.is_empty_row(text) {
            let bytes = &rest[..rest.len().min(cut.next + MAX_RECORD_BYTES)];
            let mut ends = Vec::new();
            let is_last = head.is_whole && bytes.len() == rest.len();
            match split::record(bytes, 0, is_last, dialect, MAX_CELLS, &mut ends) {
                Some(whole @ Cut { flaw: None, .. }) => cut = whole,
                _ => ends.clear(),
            }
            let written = || split::cells(bytes, 0, &ends, dialect);
            rows.push(Row {
                text: &bytes[..cut.end],
                line,
                lines: cut.lines,
                cells: written().map(|cell| split::cell_text(cell, dialect).trim().into()).collect(),
                has_quoted_cell: written().any(|cell| dialect.is_quoted(cell)),
                is_spaced: split::has_spaced_cells(bytes, &ends, dialect),
            });
        }
        start += cut.next;
        line += cut.lines;
    }
    rows
}

/// The commonest number of cells. Of two that are as common, the greater.
pub(super) fn usual_width<'a>(rows: impl IntoIterator<Item = &'a Row<'a>>) -> usize {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    for row in rows.into_iter().filter(|row| row.width() > 0) {
        *counts.entry(row.width()).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |(width, _)| width)
}
