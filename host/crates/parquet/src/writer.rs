//! Writes Parquet, as a series of segments and then a footer.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use arrow_schema::TimeUnit;
use dirtygate_arrow::{Column, Output, OutputSettings};
use dirtygate_connector::{
    Binding, Encoder, Format, Formatter, Input, InputTypes, Intact, Layout, Rows, Sink, Target,
    WriterContext, zone,
};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::section::Section;
use dirtygate_record::{Shape, fold};
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::SchemaDescriptor;

use crate::encodings;
use crate::file::{MAGIC, ParquetFile};
use crate::schema::{Reading, to_store};
use crate::segment::{OpenSegment, Segment};

/// Takes the format's keys out of `[writer]`.
pub fn format(section: &mut Section, context: &WriterContext) -> Result<Arc<dyn Format>> {
    let zone = zone::read(section)?.map(|(_, zone)| zone);
    Ok(Arc::new(Parquet(OutputSettings::new(Arc::clone(&context.validator), zone))))
}

struct Parquet(OutputSettings);

/// The footer and the columns of a finished output.
fn look_at(existing: &Input) -> Result<(ParquetMetaData, Vec<Column>)> {
    let file = ParquetFile::open(existing, None, &Arc::default())?;
    let footer = file.footer()?;
    let reading = file.decode(|| Reading::of(footer.file_metadata(), TimeUnit::Microsecond))?;
    Ok((footer, reading.columns))
}

fn has_other_columns(name: &str, how: &str) -> Error {
    Error::config(format!("{name} {how}; change the job back, or run it again"))
}

impl Format for Parquet {
    fn name(&self) -> String {
        match &self.0.zone {
            Some((zone, _)) => format!("parquet in {zone}"),
            None => "parquet".into(),
        }
    }

    fn formatter(&self, existing: Option<&Input>) -> Result<Box<dyn Formatter>> {
        let (written, columns) = existing.map(look_at).transpose()?.unzip();
        Ok(Box::new(ParquetFormatter {
            target: ParquetTarget { settings: self.0.clone(), existing: columns.unwrap_or_default() }.into(),
            existing_name: existing.map(|existing| existing.name.clone()),
            head: written.as_ref().map(|footer| footer.file_metadata().clone()),
            groups: written.map(|footer| footer.row_groups().to_vec()).unwrap_or_default(),
            bound: None,
            open: None,
            spare: Vec::new(),
            has_lost_rows: false,
        }))
    }

    fn columns_of(
        &self,
        existing: &Input,
        fixed: Option<&[String]>,
        declared: &[String],
    ) -> Result<Option<Vec<String>>> {
        let names: Vec<String> =
            look_at(existing)?.1.iter().map(|column| column.field.name().clone()).collect();
        if fixed.is_some() {
            return Ok(None);
        }
        match declared.iter().find(|declared| names.iter().all(|name| fold(name) != fold(declared))) {
            Some(lacking) => {
                Err(has_other_columns(&existing.name, &format!("lacks the declared column \"{lacking}\"")))
            }
            None => Ok(Some(names)),
        }
    }

    fn has_ending(&self) -> bool {
        true
    }
}

struct ParquetTarget {
    settings: OutputSettings,
    /// Those of the file that is added to.
    existing: Vec<Column>,
}

impl ParquetTarget {
    fn output(&self, shape: &Shape, input: &InputTypes) -> Result<Output> {
        if shape.names.is_empty() {
            let why = "the input names no column, and Parquet needs one; declare the columns";
            return Err(Error::config(why).of_input());
        }
        self.settings.bind(shape, input, &self.existing)
    }
}

impl Target for ParquetTarget {
    fn fixes_columns(&self) -> bool {
        true
    }

    fn bind(&self, Binding { shape, input, .. }: Binding) -> Result<Box<dyn Encoder>> {
        let output = self.output(shape, input)?;
        shape.storage = output.storage();
        Ok(Box::new(output))
    }
}

/// The output's columns, and how the library is to write them.
struct Bound {
    output: Output,
    stored: SchemaDescriptor,
    properties: WriterProperties,
}

impl Bound {
    fn new_segment(
        &self,
        properties: WriterProperties,
        buffer: Vec<u8>,
    ) -> parquet::errors::Result<OpenSegment> {
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(self.stored.clone());
        OpenSegment::new(self.output.schema(), options, buffer)
    }
}

struct ParquetFormatter {
    target: Arc<ParquetTarget>,
    existing_name: Option<String>,
    /// What the footer will say of the file as a whole, but for its number of rows. `None` until it has begun.
    head: Option<FileMetaData>,
    groups: Vec<RowGroupMetaData>,
    bound: Option<Bound>,
    open: Option<OpenSegment>,
    /// The memory of the last segment, for the next.
    spare: Vec<u8>,
    /// Rows that count as written have gone with a failure, so no checkpoint may be made any more.
    has_lost_rows: bool,
}

impl ParquetFormatter {
    fn without_losing_rows(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        if std::mem::replace(&mut self.has_lost_rows, true) {
            return Err(io::Error::other(
                "the rows since the last checkpoint were lost with an earlier failure",
            ));
        }
        work(self)?;
        self.has_lost_rows = false;
        Ok(())
    }

    /// A file starts with a segment of no rows, which has its schema.
    fn begin_if_empty(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        if let (Some(bound), 0) = (&self.bound, sink.position()) {
            let (bytes, segment) =
                bound.new_segment(bound.properties.clone(), Vec::new())?.close(MAGIC.len() as u64)?;
            sink.append(&[MAGIC, &bytes[..]].concat())?;
            self.head = Some(segment.footer.file_metadata().clone());
            self.groups.clear();
        }
        Ok(())
    }

    fn close_segment(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        if let Some(open) = self.open.take() {
            let (bytes, segment) = open.close(sink.position())?;
            sink.append(&bytes)?;
            self.groups.extend_from_slice(segment.footer.row_groups());
            self.spare = bytes;
        }
        Ok(())
    }

    /// Fails if the file has begun with another schema.
    fn check_same_schema(&self, now: &SchemaDescriptor) -> Result {
        let Some(head) = &self.head else { return Ok(()) };
        let [had, has] = [head.schema_descr(), now].map(|schema| schema.root_schema().get_fields());
        let how = match had.iter().zip(has).find(|(had, has)| had != has) {
            Some((had, has)) if had.name() == has.name() => {
                format!("has the column \"{}\" with another type than the job now writes", had.name())
            }
            None if had.len() == has.len() => return Ok(()),
            _ => "has other columns than the job now writes".into(),
        };
        Err(has_other_columns(self.existing_name.as_deref().unwrap_or("the unfinished output"), &how))
    }
}

impl Formatter for ParquetFormatter {
    fn target(&self) -> Arc<dyn Target> {
        self.target.clone()
    }

    fn intact(&self, part: &File) -> io::Result<Intact> {
        let segments = Segment::all_in(part, part.metadata()?.len())?;
        Ok(Intact { len: segments.last().map_or(0, |last| last.end), has_rows: segments.len() > 1 })
    }

    fn take_up(&mut self, part: &File, len: u64) -> io::Result<()> {
        let segments = Segment::all_in(part, len)?;
        let Some(last) = segments.last().filter(|last| last.end == len) else {
            return Err(io::Error::other("it is not an unfinished Parquet file"));
        };
        self.head = Some(last.footer.file_metadata().clone());
        self.groups = segments.iter().flat_map(|segment| segment.footer.row_groups()).cloned().collect();
        Ok(())
    }

    /// Its row groups stay where they are, and so does its footer, which the new one takes the place of.
    fn copy(&mut self, existing: &Input, sink: &mut dyn Sink) -> io::Result<()> {
        let mut stored = existing.open(&Arc::default())?;
        let mut chunk = Vec::new();
        while stored.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
            sink.append(&chunk)?;
            chunk.clear();
        }
        Ok(())
    }

    fn bind(&mut self, layout: &Layout) -> Result {
        let output = self.target.output(&layout.shape, &layout.input)?;
        let stored = to_store(output.schema()).or_config("the columns can't be written as Parquet")?;
        self.check_same_schema(&stored)?;
        let mut properties = encodings::for_schema(&stored);
        add_encoded_arrow_schema_to_metadata(&output.presented(), &mut properties);
        self.bound = Some(Bound { output, stored, properties });
        Ok(())
    }

    fn write(&mut self, rows: Rows, sink: &mut dyn Sink) -> io::Result<()> {
        if rows.ends.is_empty() {
            return Ok(());
        }
        self.without_losing_rows(|this| {
            this.begin_if_empty(sink)?;
            let bound = this.bound.as_ref().expect("rows have columns");
            let batch = bound.output.batch(rows).map_err(io::Error::other)?;
            let open = match &mut this.open {
                Some(open) => open,
                none => none.insert(bound.new_segment(
                    encodings::for_rows(&bound.properties, &batch),
                    std::mem::take(&mut this.spare),
                )?),
            };
            open.add(&batch)?;
            if open.is_full() { this.close_segment(sink) } else { Ok(()) }
        })
    }

    fn flush(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.without_losing_rows(|this| {
            this.begin_if_empty(sink)?;
            this.close_segment(sink)
        })
    }

    fn end(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.flush(sink)?;
        let Some(head) = &self.head else { return Ok(()) };
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(head.clone(), self.groups.clone()))
            .finish()?;
        sink.append(&footer)
    }
}
