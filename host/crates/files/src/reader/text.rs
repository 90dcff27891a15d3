//! Cuts one CSV or JSON Lines input into batches of records.

use std::fmt::Display;
use std::io::{self, Read};
use std::sync::Arc;

use dirtygate_connector::TextSettings;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::split::{self, Cut, Splitter};
use dirtygate_record::{
    BATCH_BYTES, BATCH_RECORDS, Batch, Dialect, Flaw, Header, KEPT_BYTES, Record, Source,
};

use super::window::Window;

/// Files that people take for text, by how they start.
const NOT_TEXT: [(&[u8], &str); 5] = [
    (
        b"PK\x03\x04",
        "it is an Excel workbook (.xlsx) or a zip archive, not text; save it as CSV, or unpack it",
    ),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook (.xls), not text; save it as CSV"),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it, or give it a name that ends in .gz"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or give it a name that ends in .zst"),
    (b"PAR1\x15", "it is a Parquet file, not text; convert it to CSV or JSON Lines"),
];

pub(super) struct TextInput {
    pub name: String,
    pub window: Window,
    pub max_record_bytes: usize,
    pub rows_above_header: usize,
    /// The line that the window starts at.
    line: u64,
    records: u64,
    /// The window starts inside a record that was too large.
    is_mid_line: bool,
}

fn unreadable(name: &str, error: io::Error) -> Error {
    if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    let hint = if error.kind() == io::ErrorKind::UnexpectedEof { "the file is truncated: " } else { "" };
    Error::failed(format!("can't read {name}: {hint}{error}"))
}

/// A row of nothing but separators, space and empty cells.
#[inline]
pub(super) fn is_empty_row(row: &[u8], Dialect { delimiter, quote }: Dialect) -> bool {
    let may_be_empty = |&byte: &u8| byte == delimiter || Some(byte) == quote || byte.is_ascii_whitespace();
    row.iter().all(may_be_empty)
        && row.split(|&byte| byte == delimiter).all(|cell| match cell.trim_ascii() {
            [] => true,
            &[open, close] => Some(open) == quote && open == close,
            _ => false,
        })
}

/// Whether `row` is the record of one null, which is written `""` since an empty line would be no record.
#[inline]
fn is_lone_null(row: &[u8], header: &Header) -> bool {
    header.names.len() + header.spare == 1 && header.dialect.quote.is_some_and(|quote| row == [quote; 2])
}

impl TextInput {
    pub fn open(
        name: &str,
        input: io::Result<Box<dyn Read + Send>>,
        settings: &TextSettings,
        chunk: usize,
    ) -> Result<Self> {
        let window = input.and_then(|input| Window::open(input, settings.encoding, chunk));
        let mut input = Self {
            name: name.into(),
            window: window.map_err(|error| unreadable(name, error))?,
            max_record_bytes: settings.max_record_bytes,
            rows_above_header: 0,
            line: 1,
            records: 0,
            is_mid_line: false,
        };
        while !input.window.is_last
            && input.window.undecoded().unwrap_or(input.window.bytes()).len() < 5
            && !input.window.bytes().contains(&b'\n')
        {
            input.fill()?;
        }
        let start = input.window.undecoded().unwrap_or(input.window.bytes());
        match NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
            Some((_, what)) => Err(input.misread(what)),
            None => Ok(input),
        }
    }

    /// The file is not what the job says it is.
    pub fn misread(&self, why: impl Display) -> Error {
        Error::config(format!("{}: {why}", self.name))
    }

    pub fn fill(&mut self) -> Result {
        self.window.fill().map_err(|error| unreadable(&self.name, error))
    }

    pub fn consume(&mut self, len: usize, lines: u64) {
        self.window.consume(len);
        self.line += lines;
    }

    /// The line at `start` of the window, or `None` at the end of the input.
    pub fn peek_line(&mut self, start: usize) -> Result<Option<Cut>> {
        loop {
            let bytes = self.window.bytes();
            match split::line(bytes, start, self.window.is_last) {
                Some(cut) if cut.end - start <= self.max_record_bytes => {
                    return Ok((cut.next > start).then_some(cut));
                }
                None if bytes.len() - start <= self.max_record_bytes + 1 => self.fill()?,
                _ => {
                    return Err(self.misread(format!(
                        "line {} is longer than reader.max-record-bytes, so no header can be found",
                        self.line
                    )));
                }
            }
        }
    }

    /// `None` at the end of the input. It waits for input only when it has no record to give.
    pub fn next_batch(&mut self, source: &Arc<Source>) -> Result<Option<Batch>> {
        loop {
            if self.is_mid_line {
                self.skip_line()?;
            }
            let mut batch = Batch::new(source);
            let len = self.cut_records(source.header.as_ref(), &mut batch);
            if len > 0 {
                self.take(len, &mut batch);
            } else if self.window.bytes().len() > self.max_record_bytes + 1
                || self.window.is_last && !self.window.bytes().is_empty()
            {
                self.take_too_large(&mut batch)?;
            } else if self.window.is_last {
                return Ok(None);
            } else {
                self.fill()?;
            }
            if !batch.records.is_empty() {
                return Ok(Some(batch));
            }
        }
    }

    /// Lists the whole records at the start of the window, up to one that is too large. Returns their length.
    fn cut_records(&mut self, header: Option<&Header>, batch: &mut Batch) -> usize {
        let bytes = self.window.bytes();
        let is_last = self.window.is_last;
        let max = self.max_record_bytes;
        let mut csv = header.map(|header| (header, Splitter::new(bytes, is_last, header.dialect)));
        batch.records.reserve(BATCH_RECORDS.min(bytes.len() / 8));
        if let Some(header) = header {
            batch.cell_ends.reserve((BATCH_RECORDS * header.names.len()).min(bytes.len() / 4));
        }
        let mut start = 0;
        while start < bytes.len().min(BATCH_BYTES) && batch.records.len() < BATCH_RECORDS {
            let first_cell = batch.cell_ends.len();
            let cut = match &mut csv {
                None => split::line(bytes, start, is_last),
                Some((header, splitter)) => {
                    let widths = header.names.len()..=header.names.len() + header.spare;
                    match splitter.record(start, *widths.end(), &mut batch.cell_ends) {
                        Some(cut)
                            if cut.lines == 1 || cut.end - start <= max && widths.contains(&cut.cells) =>
                        {
                            Some(cut)
                        }
                        None if bytes.len() - start <= max + 1 => None,
                        _ => splitter.first_line(start, Flaw::UnclosedQuote),
                    }
                }
            };
            let Some(cut) = cut.filter(|cut| cut.end - start <= max) else { break };
            let text = &bytes[start..cut.end];
            let is_empty = match header {
                None => text.trim_ascii_start().is_empty(),
                Some(header) => is_empty_row(text, header.dialect) && !is_lone_null(text, header),
            };
            if is_empty || cut.flaw.is_some() {
                batch.cell_ends.truncate(first_cell);
            }
            if !is_empty {
                self.records += 1;
                batch.records.push(Record {
                    span: start as u32..cut.end as u32,
                    cells: first_cell as u32..batch.cell_ends.len() as u32,
                    cell_count: cut.cells as u32,
                    flaw: cut.flaw,
                    is_oddly_quoted: cut.is_oddly_quoted,
                    number: self.records,
                    line: self.line,
                    offset: self.window.offset + start as u64,
                });
            }
            start = cut.next;
            self.line += cut.lines;
        }
        start
    }

    fn take(&mut self, len: usize, batch: &mut Batch) {
        batch.bytes = self.window.bytes()[..len].to_vec();
        if let Some(raw) = self.window.undecoded() {
            let mut locate = self.window.locator();
            let mut spans = Vec::with_capacity(batch.records.len());
            for record in &mut batch.records {
                let start = locate(record.span.start as usize) as u32;
                let end = locate(record.span.end as usize) as u32;
                record.offset = self.window.offset + u64::from(start);
                spans.push(start..end);
            }
            batch.undecoded = Some((raw[..locate(len)].to_vec(), spans));
        }
        self.window.consume(len);
    }

    fn take_too_large(&mut self, batch: &mut Batch) -> Result {
        let line_end = |window: &Window| memchr::memchr2(b'\n', b'\r', window.bytes());
        while !self.window.is_last
            && self.window.bytes().len() < 4 * KEPT_BYTES
            && line_end(&self.window).is_none()
        {
            self.fill()?;
        }
        let end = line_end(&self.window).unwrap_or(self.window.bytes().len());
        let mut kept = &self.window.bytes()[..end.min(KEPT_BYTES)];
        // Cutting a character in two would make the start of a good record look like a bad encoding.
        if end > KEPT_BYTES
            && let Err(error) = str::from_utf8(kept)
            && error.error_len().is_none()
        {
            kept = &kept[..error.valid_up_to()];
        }
        batch.bytes = kept.to_vec();
        if let Some(raw) = self.window.undecoded() {
            let len = self.window.locator()(end).min(KEPT_BYTES);
            batch.undecoded = Some((raw[..len].to_vec(), std::iter::once(0..len as u32).collect()));
        }
        self.records += 1;
        batch.records.push(Record {
            span: 0..batch.bytes.len() as u32,
            flaw: Some(Flaw::TooLarge),
            number: self.records,
            line: self.line,
            offset: self.window.offset,
            ..Record::default()
        });
        self.is_mid_line = true;
        Ok(())
    }

    fn skip_line(&mut self) -> Result {
        loop {
            let bytes = self.window.bytes();
            if let Some(cut) = split::line(bytes, 0, self.window.is_last) {
                self.consume(cut.next, 1);
                self.is_mid_line = false;
                return Ok(());
            }
            self.window.consume(bytes.len() - usize::from(bytes.ends_with(b"\r")));
            self.fill()?;
        }
    }
}
