//! An unfinished Parquet file is its magic and a series of segments, so that it is whole wherever a checkpoint cuts it.
//!
//! A segment is a head, row groups, and a footer of those alone. The head is [`SEGMENT_MAGIC`], the length of the rest
//! in eight bytes, that of the footer in four, and the CRC-32 of the rest, all little-endian. The footer counts
//! offsets from four bytes before the head's end. The file's own footer lists every segment's row groups, and readers
//! look at nothing between those.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::writer::SerializedFileWriter;

use crate::file::{MAGIC, TAIL_BYTES};
use crate::text_chunk::TextChunk;

const SEGMENT_MAGIC: &[u8; 4] = b"DGS1";
const HEAD_BYTES: usize = 20;
/// A row group ends at this many rows, or when they take this much memory, and this much more for each column.
const FULL_ROWS: usize = 1 << 18;
const FULL_BYTES: usize = 16 << 20;
const FULL_BYTES_EACH: usize = 32 << 10;

enum ColumnWriter {
    Text(Box<TextChunk>),
    /// One for each column that is nested in it.
    Library(Vec<ArrowColumnWriter>),
}

/// Rows that are not written yet.
pub(crate) struct OpenSegment {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<ColumnWriter>,
    rows: usize,
    /// Its memory after its first rows, most of which its columns' encoders take whatever they hold.
    first_bytes: Option<usize>,
}

impl OpenSegment {
    /// It takes over the memory of `buffer`.
    pub fn new(schema: &SchemaRef, options: ArrowWriterOptions, mut buffer: Vec<u8>) -> Result<Self> {
        // The library writes a file, whose magic completes the room for the head.
        buffer.clear();
        buffer.resize(HEAD_BYTES - MAGIC.len(), 0);
        let writer = ArrowWriter::try_new_with_options(buffer, SchemaRef::clone(schema), options)?;
        let (file, factory) = writer.into_serialized_writer()?;
        let mut columns: Vec<_> = schema.fields().iter().map(|_| ColumnWriter::Library(Vec::new())).collect();
        for (leaf, writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
            let root = file.schema_descr().get_column_root_idx(leaf);
            match &mut columns[root] {
                ColumnWriter::Library(writers) if *schema.field(root).data_type() != DataType::Utf8 => {
                    writers.push(writer)
                }
                text => {
                    let column = file.schema_descr().column(leaf);
                    let has_dictionary = file.properties().dictionary_enabled(column.path());
                    *text = ColumnWriter::Text(TextChunk::new(column, has_dictionary).into());
                }
            }
        }
        Ok(Self { file, columns, rows: 0, first_bytes: None })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for ((column, field), values) in
            self.columns.iter_mut().zip(batch.schema_ref().fields()).zip(batch.columns())
        {
            match column {
                ColumnWriter::Text(chunk) => chunk.add(values.as_string())?,
                ColumnWriter::Library(writers) => {
                    for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, values)?) {
                        writer.write(&leaf)?;
                    }
                }
            }
        }
        self.rows += batch.num_rows();
        self.first_bytes = self.first_bytes.or_else(|| Some(self.memory_size()));
        Ok(())
    }

    fn memory_size(&self) -> usize {
        let size = |column: &ColumnWriter| match column {
            ColumnWriter::Text(chunk) => chunk.memory_size(),
            ColumnWriter::Library(writers) => writers.iter().map(ArrowColumnWriter::memory_size).sum(),
        };
        self.columns.iter().map(size).sum()
    }

    pub fn is_full(&self) -> bool {
        let grown = self.memory_size().saturating_sub(self.first_bytes.unwrap_or(0));
        self.rows >= FULL_ROWS
            || grown >= FULL_BYTES + self.file.schema_descr().num_columns() * FULL_BYTES_EACH
    }

    fn into_file(mut self) -> Result<Vec<u8>> {
        if self.rows > 0 {
            let room = self.memory_size();
            self.file.inner_mut().reserve_exact(room);
            let mut group = self.file.next_row_group()?;
            for column in self.columns {
                match column {
                    ColumnWriter::Text(chunk) => chunk.append_to(&mut group)?,
                    ColumnWriter::Library(writers) => {
                        for writer in writers {
                            writer.close()?.append_to_row_group(&mut group)?;
                        }
                    }
                }
            }
            group.close()?;
        }
        self.file.into_inner()
    }

    /// Its bytes and its row groups, for a file in which it comes at `start`.
    pub fn close(self, start: u64) -> Result<(Vec<u8>, Segment)> {
        let mut bytes = self.into_file()?;
        let tail = bytes.split_off(bytes.len() - TAIL_BYTES);
        let (head, rest) = bytes.split_first_chunk_mut::<HEAD_BYTES>().expect("room for the head");
        let rest_len = (rest.len() as u64).to_le_bytes();
        head.copy_from_slice(
            &[SEGMENT_MAGIC, &rest_len[..], &tail[..4], &crc32fast::hash(rest).to_le_bytes()].concat(),
        );
        let head = Head::parse(head).expect("just made");
        let segment = Segment::new(start, &head, &rest[(head.len - head.footer_len) as usize..])?;
        Ok((bytes, segment))
    }
}

struct Head {
    len: u64,
    footer_len: u64,
    crc32: u32,
}

impl Head {
    fn parse(bytes: &[u8; HEAD_BYTES]) -> Option<Self> {
        let (len, rest) = bytes.strip_prefix(SEGMENT_MAGIC)?.split_first_chunk()?;
        let (footer_len, crc32) = rest.split_first_chunk()?;
        let head = Self {
            len: u64::from_le_bytes(*len),
            footer_len: u32::from_le_bytes(*footer_len).into(),
            crc32: u32::from_le_bytes(crc32.try_into().ok()?),
        };
        (head.footer_len <= head.len).then_some(head)
    }
}

/// One that is written.
pub(crate) struct Segment {
    /// Where it ends in its file.
    pub end: u64,
    /// With the offsets that its row groups have in that file.
    pub footer: ParquetMetaData,
}

impl Segment {
    fn new(start: u64, head: &Head, footer: &[u8]) -> Result<Self> {
        let own = ParquetMetaDataReader::decode_metadata(footer)?;
        let shift = (start + (HEAD_BYTES - MAGIC.len()) as u64) as i64;
        let groups = own.row_groups().iter().map(|group| shifted(group, shift)).collect::<Result<_>>()?;
        Ok(Self {
            end: start + HEAD_BYTES as u64 + head.len,
            footer: ParquetMetaData::new(own.file_metadata().clone(), groups),
        })
    }

    /// Those at the start of `part` that are whole and end within `len` bytes.
    pub fn all_in(part: &File, len: u64) -> io::Result<Vec<Self>> {
        let mut segments = Vec::new();
        let mut start = MAGIC.len() as u64;
        while let Some(segment) = Self::read(part, start, len)? {
            start = segment.end;
            segments.push(segment);
        }
        Ok(segments)
    }

    fn read(part: &File, start: u64, end: u64) -> io::Result<Option<Self>> {
        let Some(room) = end.checked_sub(start + HEAD_BYTES as u64) else { return Ok(None) };
        let mut head = [0; HEAD_BYTES];
        part.read_exact_at(&mut head, start)?;
        let Some(head) = Head::parse(&head).filter(|head| head.len <= room) else { return Ok(None) };
        let mut rest = vec![0; head.len as usize];
        part.read_exact_at(&mut rest, start + HEAD_BYTES as u64)?;
        if crc32fast::hash(&rest) != head.crc32 {
            return Ok(None);
        }
        Ok(Some(Self::new(start, &head, &rest[(head.len - head.footer_len) as usize..])?))
    }
}

fn shifted(group: &RowGroupMetaData, shift: i64) -> Result<RowGroupMetaData> {
    let mut moved = RowGroupMetaData::builder(group.schema_descr_ptr())
        .set_num_rows(group.num_rows())
        .set_total_byte_size(group.total_byte_size())
        .set_file_offset(group.file_offset().unwrap_or_default() + shift);
    for column in group.columns() {
        let builder = (column.clone().into_builder())
            .set_data_page_offset(column.data_page_offset() + shift)
            .set_dictionary_page_offset(column.dictionary_page_offset().map(|offset| offset + shift));
        moved = moved.add_column_metadata(builder.build()?);
    }
    moved.build()
}
