//! Encodes one row group's values of a column of text, in a fraction of the time that the library takes. It writes what
//! the library would: pages of version 1 in Snappy, with a dictionary until that is full, and the values' range.

mod dictionary;
mod hybrid;
mod range;

use std::io::Write;

use arrow_array::{Array, StringArray};
use bytes::Bytes;
use dirtygate_record::BLOCK;
use parquet::basic::{Compression, Encoding, EncodingMask};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use self::dictionary::Dictionary;
use self::range::TextRange;

/// A page ends after the batch that takes it to either.
const PAGE_BYTES: usize = 128 << 10;
const PAGE_ROWS: usize = 20_000;

/// A value, and the bytes that follow it in its array.
#[derive(Clone, Copy)]
struct Text<'a> {
    rest: &'a [u8],
    len: usize,
}

impl<'a> Text<'a> {
    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        &self.rest[..self.len]
    }

    /// A block that starts with it, unless it is longer or near the array's end.
    #[inline(always)]
    fn block(self) -> Option<&'a [u8; BLOCK]> {
        self.rest.first_chunk().filter(|_| self.len <= BLOCK)
    }

    /// Appends it in the encoding `PLAIN`.
    #[inline(always)]
    fn push_plain(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len as u32).to_le_bytes());
        let end = out.len() + self.len;
        match self.block() {
            Some(block) => out.extend_from_slice(block),
            None => push_long(self.bytes(), out),
        }
        out.truncate(end);
    }
}

/// Out of line, or the compiler would make one call with any length of the two copies.
#[inline(never)]
fn push_long(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(bytes);
}

/// Pages as the file has them.
#[derive(Default)]
struct Pages {
    bytes: Vec<u8>,
    uncompressed_len: usize,
}

impl Pages {
    /// `page` makes the page of its compressed `content`.
    fn push(&mut self, content: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let compressed = snap::raw::Encoder::new().compress_vec(content)?;
        let mut out = TrackedWrite::new(&mut self.bytes);
        let written = SerializedPageWriter::new(&mut out)
            .write_page(CompressedPage::new(page(compressed.into()), content.len()))?;
        self.uncompressed_len += written.uncompressed_size;
        Ok(out.flush()?)
    }
}

pub(crate) struct TextChunk {
    column: ColumnDescPtr,
    dictionary: Option<Dictionary>,
    /// Of the open page: 1 for each row that has a value and 0 for a null, and the values in one encoding or the other.
    levels: Vec<u16>,
    indexes: Vec<u16>,
    plain: Vec<u8>,
    has_plain_pages: bool,
    pages: Pages,
    range: TextRange,
    rows: usize,
    nulls: usize,
}

impl TextChunk {
    pub fn new(column: ColumnDescPtr, has_dictionary: bool) -> Self {
        Self {
            column,
            dictionary: has_dictionary.then(Dictionary::new),
            levels: Vec::new(),
            indexes: Vec::new(),
            plain: Vec::new(),
            has_plain_pages: !has_dictionary,
            pages: Pages::default(),
            range: TextRange::default(),
            rows: 0,
            nulls: 0,
        }
    }

    pub fn memory_size(&self) -> usize {
        let open_page = 2 * (self.levels.len() + self.indexes.len()) + self.plain.len();
        self.pages.bytes.len() + open_page + self.dictionary.as_ref().map_or(0, Dictionary::memory_size)
    }

    pub fn add(&mut self, texts: &StringArray) -> Result<()> {
        let (bytes, offsets) = (texts.value_data(), texts.value_offsets());
        if !self.has_plain_pages
            && self.dictionary.as_ref().is_some_and(|known| !known.has_room_for(texts.len()))
        {
            self.end_page()?;
            self.has_plain_pages = true;
        }
        let text = |row: usize| Text {
            rest: &bytes[offsets[row] as usize..],
            len: (offsets[row + 1] - offsets[row]) as usize,
        };
        match texts.nulls() {
            Some(nulls) => {
                self.levels.extend(nulls.iter().map(u16::from));
                self.add_values(nulls.valid_indices().map(text));
            }
            None => {
                self.levels.resize(self.levels.len() + texts.len(), 1);
                self.add_values((0..texts.len()).map(text));
            }
        }
        self.rows += texts.len();
        self.nulls += texts.null_count();
        if self.plain.len() >= PAGE_BYTES || self.levels.len() >= PAGE_ROWS {
            self.end_page()
        } else {
            Ok(())
        }
    }

    fn add_values<'a>(&mut self, texts: impl Iterator<Item = Text<'a>>) {
        match &mut self.dictionary {
            Some(dictionary) if !self.has_plain_pages => {
                self.indexes.extend(texts.map(|text| dictionary.index_of(text, &mut self.range)));
            }
            _ => {
                for text in texts {
                    self.range.add(text);
                    text.push_plain(&mut self.plain);
                }
            }
        }
    }

    fn end_page(&mut self) -> Result<()> {
        if self.levels.is_empty() {
            return Ok(());
        }
        let mut content = Vec::with_capacity(self.levels.len() + self.plain.len());
        if self.column.max_def_level() > 0 {
            let mut levels = Vec::new();
            hybrid::encode(&self.levels, 1, &mut levels);
            content.extend((levels.len() as u32).to_le_bytes());
            content.extend(levels);
        }
        let encoding = match &self.dictionary {
            Some(dictionary) if !self.has_plain_pages => {
                content.push(dictionary.index_bits());
                hybrid::encode(&self.indexes, dictionary.index_bits(), &mut content);
                Encoding::RLE_DICTIONARY
            }
            _ => {
                content.extend_from_slice(&self.plain);
                Encoding::PLAIN
            }
        };
        let num_values = self.levels.len() as u32;
        self.levels.clear();
        self.indexes.clear();
        self.plain.clear();
        self.pages.push(&content, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    pub fn append_to(mut self, group: &mut SerializedRowGroupWriter<Vec<u8>>) -> Result<()> {
        self.end_page()?;
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        let mut first = Pages::default();
        if let Some(dictionary) = &self.dictionary {
            encodings.push(Encoding::RLE_DICTIONARY);
            let num_values = dictionary.len() as u32;
            first.push(dictionary.page(), |buf| Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?;
        }
        let data_offset = first.bytes.len();
        let bytes =
            if data_offset == 0 { self.pages.bytes } else { [first.bytes, self.pages.bytes].concat() };
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(Compression::SNAPPY)
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings.iter()))
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size((first.uncompressed_len + self.pages.uncompressed_len) as i64)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset(self.dictionary.is_some().then_some(0))
            .set_data_page_offset(data_offset as i64)
            .set_statistics(self.range.into_statistics(self.nulls))
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&Bytes::from(bytes), closed)
    }
}
