//! The text of one input, and the batches of records that its lines come to.

use std::fmt::Display;
use std::io;

use dirtygate_connector::Edition;
use dirtygate_connector::unreadable;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::split::{self, Cut};
use dirtygate_record::{Batch, Flaw, KEPT_BYTES, Record};

use super::FileSettings;
use super::container::Content;
use super::cut::{Cutter, Tally};
use super::ignored::{END_OF_FILE_MARK, Sieve};
use super::window::Window;

/// Files that people take for text, by how they start.
const NOT_TEXT: [(&[u8], &str); 8] = [
    (
        b"PK\x03\x04",
        "it is an Excel workbook or a zip archive, not text; make it a file whose name ends in .xlsx or .zip",
    ),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook (.xls), not text; save it as .xlsx or as CSV"),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it, or give it a name that ends in .gz"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or give it a name that ends in .zst"),
    (b"BZh91", "it is compressed with bzip2; unpack it, or give it a name that ends in .bz2"),
    (b"\xfd7zXZ", "it is compressed with xz; unpack it, or give it a name that ends in .xz"),
    (b"PAR1\x15", PARQUET),
    (b"PAR1DGS1", PARQUET),
];

const PARQUET: &str =
    "it is a Parquet file, not text; end its name in .parquet, or set reader.type = \"parquet\"";

pub(super) struct TextInput {
    pub name: String,
    pub window: Window,
    pub max_record_bytes: usize,
    pub sieve: Sieve,
    /// Up to the start of the window.
    pub tally: Tally,
    /// The window starts inside a record that was too large.
    is_mid_line: bool,
}

impl TextInput {
    pub fn open(name: &str, content: Content, settings: &FileSettings, chunk: usize) -> Result<Self> {
        let FileSettings { text, ignored, edition, .. } = settings;
        let is_delimiter = text.delimiter.as_ref().is_some_and(|delimiter| delimiter.has(END_OF_FILE_MARK));
        let knows_end_mark = *edition != Edition::First && !is_delimiter;
        let end_mark = knows_end_mark.then_some(END_OF_FILE_MARK);
        let failed = |error: io::Error| unreadable(name, &error);
        let mut input = Self {
            name: name.into(),
            window: Window::open(content.text, text.encoding, end_mark, chunk).map_err(failed)?,
            max_record_bytes: text.max_record_bytes,
            sieve: Sieve::new(ignored, content.sheet.is_some(), knows_end_mark),
            tally: Tally::default(),
            is_mid_line: false,
        };
        while !input.window.is_last
            && input.window.undecoded().unwrap_or(input.window.bytes()).len() < 5
            && !input.window.bytes().contains(&b'\n')
        {
            input.fill()?;
        }
        let start = input.window.undecoded().unwrap_or(input.window.bytes());
        match (NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)), content.member) {
            (Some(_), Some(member)) => {
                Err(input.misread(format!("its file {member:?} is not text; unpack it")))
            }
            (Some((_, what)), None) => Err(input.misread(what)),
            (None, _) => Ok(input),
        }
    }

    /// Goes on with `input`, which starts at this `offset` of the same file. The counts start from 0.
    pub fn continue_with(&mut self, input: Box<dyn io::Read + Send>, offset: u64) {
        self.window = self.window.moved_to(input, offset);
        self.tally = Tally::default();
    }

    /// The file is not what the job says it is.
    pub fn misread(&self, why: impl Display) -> Error {
        Error::config(format!("{}: {why}", self.name))
    }

    pub fn fill(&mut self) -> Result {
        self.window.fill().map_err(|error| unreadable(&self.name, &error))
    }

    pub fn consume(&mut self, len: usize, lines: u64) {
        self.window.consume(len);
        self.tally.lines += lines;
    }

    /// The next `len` bytes, or all that are left.
    pub fn head(&mut self, len: usize) -> Result<&[u8]> {
        // One more, since the last may turn out to be the end-of-file mark.
        while !self.window.is_last && self.window.bytes().len() <= len {
            self.fill()?;
        }
        Ok(&self.window.bytes()[..len.min(self.window.bytes().len())])
    }

    /// Ignores the next `count` lines, whatever they hold.
    pub fn skip_lines(&mut self, count: u64) -> Result {
        for _ in 0..count {
            if self.head(1)?.is_empty() {
                break;
            }
            self.tally.ignore(1);
            self.skip_line(None)?;
        }
        Ok(())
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
                        self.tally.lines + 1
                    )));
                }
            }
        }
    }

    /// Adds the next records to `batch`, and none at the end of the input. It waits for input only when it has no
    /// record to give.
    pub fn fill_batch(&mut self, batch: &mut Batch) -> Result {
        let source = batch.source.clone();
        while batch.records.is_empty() {
            if self.is_mid_line {
                self.skip_line(source.header.as_ref().and_then(|header| header.dialect.escape))?;
                self.is_mid_line = false;
            }
            batch.cell_ends.clear();
            batch.ignored_lines.clear();
            self.tally.mark(batch);
            let Window { is_last, offset, .. } = self.window;
            let bytes = self.window.bytes();
            let max_record_bytes = self.max_record_bytes;
            let cutter = Cutter {
                bytes,
                is_last,
                offset,
                max_record_bytes,
                sieve: &self.sieve,
                tally: &mut self.tally,
            };
            let len = cutter.cut(source.header.as_ref(), batch);
            if len > 0 {
                self.take(len, batch);
            } else if bytes.len() > max_record_bytes + 1 || is_last && !bytes.is_empty() {
                self.take_too_large(batch)?;
            } else if is_last {
                break;
            } else {
                self.fill()?;
            }
        }
        Ok(())
    }

    fn take(&mut self, len: usize, batch: &mut Batch) {
        self.window.bytes()[..len].clone_into(&mut batch.bytes);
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
        self.push_too_large(end, batch);
        if let Some(raw) = self.window.undecoded() {
            let len = self.window.locator()(end).min(KEPT_BYTES);
            batch.undecoded = Some((raw[..len].to_vec(), std::iter::once(0..len as u32).collect()));
        }
        self.is_mid_line = true;
        Ok(())
    }

    /// Makes `batch` the record at the start of the window, of which no more than `len` bytes are kept.
    pub fn push_too_large(&mut self, len: usize, batch: &mut Batch) {
        let mut kept = &self.window.bytes()[..len.min(KEPT_BYTES)];
        // Cutting a character in two would make the start of a good record look like a bad encoding.
        if len > KEPT_BYTES
            && let Err(error) = str::from_utf8(kept)
            && error.error_len().is_none()
        {
            kept = &kept[..error.valid_up_to()];
        }
        batch.bytes = kept.to_vec();
        self.tally.records += 1;
        batch.records.push(Record {
            span: 0..batch.bytes.len() as u32,
            flaw: Some(Flaw::TooLarge),
            number: self.tally.records,
            line: self.tally.lines + 1,
            offset: self.window.offset,
            ..Record::default()
        });
    }

    /// Moves past the next line break that doesn't follow an `escape`, without holding the line.
    fn skip_line(&mut self, escape: Option<u8>) -> Result {
        let mut is_escaped = false;
        loop {
            let bytes = self.window.bytes();
            let line = split::line(bytes, 0, self.window.is_last);
            let end =
                line.as_ref().map_or(bytes.len() - usize::from(bytes.ends_with(b"\r")), |line| line.end);
            let escapes = bytes[..end].iter().rev().take_while(|&&byte| Some(byte) == escape).count();
            is_escaped = (escapes % 2 == 1) != (is_escaped && escapes == end);
            let Some(line) = line else {
                self.window.consume(end);
                self.fill()?;
                continue;
            };
            self.consume(line.next, 1);
            if !std::mem::take(&mut is_escaped) {
                return Ok(());
            }
        }
    }
}
