//! How the cells of a CSV record are separated, quoted and escaped.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use crate::is_same;

#[derive(Clone, Debug, PartialEq)]
pub enum Delimiter {
    Byte(u8),
    /// Several characters, or one that isn't ASCII.
    Text(String),
    /// A run of spaces and tabs. One at a line's start or end separates nothing.
    Whitespace,
}

impl Delimiter {
    /// From the text of a job file or an entry. `None` if that is empty or has a line break.
    pub fn parse(text: &str) -> Option<Self> {
        match text.as_bytes() {
            _ if text.is_empty() || text.contains(['\n', '\r']) => None,
            b"\\t" | b"tab" => Some(Self::Byte(b'\t')),
            b"whitespace" => Some(Self::Whitespace),
            &[byte] => Some(Self::Byte(byte)),
            _ => Some(Self::Text(text.into())),
        }
    }

    /// What is written between two cells.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Byte(byte) => std::slice::from_ref(byte),
            Self::Text(text) => text.as_bytes(),
            Self::Whitespace => b" ",
        }
    }

    #[inline]
    pub fn starts(&self, bytes: &[u8]) -> bool {
        match self {
            Self::Byte(byte) => bytes.first() == Some(byte),
            Self::Text(text) => bytes.get(..text.len()).is_some_and(|start| is_same(start, text.as_bytes())),
            Self::Whitespace => matches!(bytes.first(), Some(b' ' | b'\t')),
        }
    }

    /// Whether `byte` may be a part of it.
    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        match self {
            Self::Byte(own) => byte == *own,
            Self::Text(text) => text.as_bytes().contains(&byte),
            Self::Whitespace => matches!(byte, b' ' | b'\t'),
        }
    }
}

/// As [`Delimiter::parse`] reads it.
impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(byte) => char::from(*byte).fmt(f),
            Self::Text(text) => f.write_str(text),
            Self::Whitespace => f.write_str("whitespace"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quote: Option<u8>,
    /// The character after it is text.
    pub escape: Option<u8>,
    /// Spaces around a cell are not part of it.
    pub trims: bool,
}

impl Dialect {
    /// The whole record is one cell.
    pub const UNSPLIT: Self = Self { delimiter: Delimiter::Byte(0), quote: None, escape: None, trims: false };
    pub const PLAIN: Self =
        Self { delimiter: Delimiter::Byte(b','), quote: Some(b'"'), escape: None, trims: false };
    /// That of a workbook's rows, each of which must be one line.
    pub const SHEET: Self =
        Self { delimiter: Delimiter::Byte(b','), quote: Some(b'"'), escape: Some(b'\\'), trims: false };

    /// The delimiter, if it is one byte and quotes are all else that there is to mind.
    #[inline]
    pub fn simple_delimiter(&self) -> Option<u8> {
        match self.delimiter {
            Delimiter::Byte(byte) if self.escape.is_none() && !self.trims => Some(byte),
            _ => None,
        }
    }

    /// Whether `byte` is no part of a cell that it stands around.
    #[inline]
    pub(crate) fn is_padding(&self, byte: u8) -> bool {
        match self.delimiter {
            Delimiter::Whitespace => self.delimiter.has(byte),
            _ => self.trims && byte == b' ',
        }
    }

    /// Whether the byte that follows `before` is escaped.
    fn escapes_next(&self, before: &[u8]) -> bool {
        before.iter().rev().take_while(|&&byte| Some(byte) == self.escape).count() % 2 == 1
    }

    /// The cell at `span` of `record`, without its padding.
    #[inline]
    pub(crate) fn unpadded(&self, record: &[u8], span: Range<usize>) -> Range<usize> {
        let Range { mut start, mut end } = span;
        while start < end && self.is_padding(record[start]) {
            start += 1;
        }
        while start < end && self.is_padding(record[end - 1]) && !self.escapes_next(&record[start..end - 1]) {
            end -= 1;
        }
        start..end
    }

    #[inline(always)]
    pub fn is_quoted(&self, cell: &[u8]) -> bool {
        self.quote.is_some() && cell.first() == self.quote.as_ref()
    }

    /// The text of a cell that has been split off and has no padding. `None` for the escape that means null.
    pub fn text<'a>(&self, cell: &'a str) -> Option<Cow<'a, str>> {
        let quote = self.quote.filter(|_| self.is_quoted(cell.as_bytes()));
        let inner = if quote.is_some() { &cell[1..cell.len() - 1] } else { cell };
        match (self.escape, quote) {
            (Some(escape), _) if inner.as_bytes() == [escape, b'N'] => None,
            (Some(escape), _) if inner.as_bytes().contains(&escape) => {
                Some(unescape(inner, escape, quote).into())
            }
            (_, Some(quote)) => Some(undouble(inner, quote)),
            (_, None) => Some(inner.into()),
        }
    }

    /// Whether `row` has nothing but delimiters, space and empty cells.
    #[inline(always)]
    pub fn is_empty_row(&self, row: &[u8]) -> bool {
        row.first().is_none_or(|&byte| self.is_filler(byte)) && self.has_only_empty_cells(row)
    }

    /// Whether an empty row may have `byte`.
    #[inline]
    pub fn is_filler(&self, byte: u8) -> bool {
        self.delimiter.has(byte) || byte.is_ascii_whitespace() || Some(byte) == self.quote
    }

    // Out of line, since most records are told by their first byte.
    #[inline(never)]
    fn has_only_empty_cells(&self, row: &[u8]) -> bool {
        if !row.iter().all(|&byte| self.is_filler(byte)) {
            return false;
        }
        let is_empty = |cell: &[u8]| match cell.trim_ascii() {
            [] => true,
            &[open, close] => Some(open) == self.quote && open == close,
            _ => false,
        };
        match &self.delimiter {
            Delimiter::Text(text) => {
                String::from_utf8_lossy(row).split(text.as_str()).all(|cell| is_empty(cell.as_bytes()))
            }
            single => row.split(|&byte| single.has(byte)).all(is_empty),
        }
    }

    /// Whether `text` would be read as something else if it were written bare.
    pub fn needs_quotes(&self, text: &str) -> bool {
        let bytes = text.as_bytes();
        let is_special = |&byte: &u8| self.delimiter.has(byte) || Some(byte) == self.quote;
        let breaks_line = self.escape.is_none() && text.contains(['\n', '\r']);
        let is_padded = [bytes.first(), bytes.last()].into_iter().flatten().any(|&end| self.is_padding(end));
        let would_vanish = text.is_empty() && self.delimiter == Delimiter::Whitespace;
        bytes.iter().any(is_special) || breaks_line || is_padded || would_vanish
    }

    /// Appends `text` as a cell that reads back as it is, as far as the dialect has the means.
    pub fn push_cell(&self, text: &str, out: &mut Vec<u8>) {
        if self.needs_quotes(text) {
            self.push_quoted(text, out);
        } else {
            self.push_escaped(text, out);
        }
    }

    /// Like [`Self::push_cell`], with quotes whether it needs them or not.
    fn push_quoted(&self, text: &str, out: &mut Vec<u8>) {
        out.extend(self.quote);
        self.push_escaped(text, out);
        out.extend(self.quote);
    }

    /// Appends the text of a sheet's cell. Quotes tell it from the number or the truth value that it looks like.
    pub fn push_sheet_text(&self, text: &str, out: &mut Vec<u8>) {
        if crate::json::is_number(text) || text == "true" || text == "false" {
            self.push_quoted(text, out);
        } else {
            self.push_cell(text, out);
        }
    }

    fn push_escaped(&self, text: &str, out: &mut Vec<u8>) {
        let delimiter = self.delimiter.bytes()[0];
        let is_exposed = |byte| self.quote.is_none() && (byte == delimiter || self.is_padding(byte));
        for byte in text.bytes() {
            match self.escape {
                _ if Some(byte) == self.quote => out.extend([byte, byte]),
                Some(escape) if byte == b'\n' => out.extend([escape, b'n']),
                Some(escape) if byte == b'\r' => out.extend([escape, b'r']),
                Some(escape) if byte == escape || is_exposed(byte) => out.extend([escape, byte]),
                _ => out.push(byte),
            }
        }
    }
}

/// The inside of a quoted cell, in which quotes come in pairs.
pub(crate) fn undouble(inner: &str, quote: u8) -> Cow<'_, str> {
    let mut text = String::new();
    let mut start = 0;
    for first in memchr::memchr_iter(quote, inner.as_bytes()).step_by(2) {
        text.reserve(inner.len() - start);
        text.push_str(&inner[start..=first]);
        start = first + 2;
    }
    if start == 0 { inner.into() } else { (text + &inner[start..]).into() }
}

/// `quote` is given for the inside of a quoted cell.
fn unescape(escaped: &str, escape: u8, quote: Option<u8>) -> String {
    let mut text = String::with_capacity(escaped.len());
    let mut characters = escaped.chars();
    while let Some(character) = characters.next() {
        if character == char::from(escape) {
            text.push(match characters.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('0') => '\0',
                Some(same) => same,
                None => character,
            });
            continue;
        }
        text.push(character);
        if Some(character) == quote.map(char::from) {
            characters.next();
        }
    }
    text
}
