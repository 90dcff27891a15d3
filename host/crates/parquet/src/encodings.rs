//! Chooses how the columns of an output are encoded. Every reader of Parquet knows each choice.

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use parquet::basic::{Compression, Type as PhysicalType};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{ColumnPath, SchemaDescriptor};

/// A dictionary of numbers takes 70 KiB or more to begin with.
const MAX_DICTIONARIES: usize = 256;
/// How many values show whether a column repeats itself.
const FEWEST_SAMPLED: usize = 256;
const MOST_SAMPLED: usize = 2048;
/// With more different values than this, a dictionary costs more time than it saves room.
const MAX_DIFFERENT: usize = 1 << 15;

pub(crate) fn for_schema(schema: &SchemaDescriptor) -> WriterProperties {
    // Indexes of pages would have to be kept until the end, and across a resume.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let numbers = schema.columns().iter().filter(|column| column.physical_type() != PhysicalType::BYTE_ARRAY);
    for column in numbers.skip(MAX_DICTIONARIES) {
        properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
    }
    properties.build()
}

/// For the row group that starts with these `rows`.
pub(crate) fn for_rows(properties: &WriterProperties, rows: &RecordBatch) -> WriterProperties {
    let mut properties = properties.clone().into_builder();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let data = column.to_data();
        let sample = sample(column, &data);
        if !seldom_repeats(&sample) {
            continue;
        }
        let path = ColumnPath::new(vec![field.name().clone()]);
        if column.data_type().primitive_width().is_some_and(|width| width <= 8)
            && !compresses(&sample.concat())
        {
            properties = properties.set_column_compression(path.clone(), Compression::UNCOMPRESSED);
        }
        properties = properties.set_column_dictionary_enabled(path, false);
    }
    properties.build()
}

/// The bytes of its first values, or none if it is nested. `data` is its own.
fn sample<'a>(column: &'a dyn Array, data: &'a ArrayData) -> Vec<&'a [u8]> {
    let rows = (0..column.len()).filter(|&row| column.is_valid(row)).take(MOST_SAMPLED);
    match (column.data_type(), column.data_type().primitive_width()) {
        (DataType::Utf8, _) => rows.map(|row| column.as_string::<i32>().value(row).as_bytes()).collect(),
        (DataType::Binary, _) => rows.map(|row| column.as_binary::<i32>().value(row)).collect(),
        (_, Some(width)) => {
            rows.map(|row| &data.buffers()[0][(data.offset() + row) * width..][..width]).collect()
        }
        (_, None) => Vec::new(),
    }
}

fn seldom_repeats(sample: &[&[u8]]) -> bool {
    let repeats = sample.len() - sample.iter().collect::<HashSet<_>>().len();
    // Of `n` values that are drawn from `d`, about `n² / 2d` are repeats.
    sample.len() >= FEWEST_SAMPLED && repeats < sample.len().pow(2) / (2 * MAX_DIFFERENT)
}

/// Whether Snappy saves a tenth or more.
fn compresses(bytes: &[u8]) -> bool {
    snap::raw::Encoder::new()
        .compress_vec(bytes)
        .is_ok_and(|compressed| compressed.len() <= bytes.len() / 10 * 9)
}
