//! The `[writer]` section, and the writer that it names.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::file::{FileWriter, Output, PipeWriter, finish_killed};
use super::rolling::{Roll, RollingWriter};
#[cfg(feature = "mysql")]
use super::table::{TableSettings, TableWriter};
#[cfg(feature = "kafka")]
use super::topic::TopicSettings;
use super::{Discard, Format, Writer};
use crate::error::Result;
use crate::proof::Checksum;
use crate::record::Watch;
use crate::section::Section;

#[derive(Clone)]
pub(crate) enum Target {
    File(Output, Roll),
    #[cfg(feature = "mysql")]
    Table(Box<TableSettings>),
    #[cfg(feature = "kafka")]
    Topic(TopicSettings),
    Discard,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub format: Format,
    pub target: Target,
    /// The output's names for the input's columns, by position. `*` alone is all of a table's.
    pub columns: Option<Vec<String>>,
    /// A file keeps what it holds.
    is_adding: bool,
}

#[derive(Clone, Copy)]
enum Type {
    File(Option<Format>),
    #[cfg(feature = "mysql")]
    Table,
    #[cfg(feature = "kafka")]
    Topic,
    Discard,
}

const TYPES: &[(&str, Type)] = &[
    ("csv", Type::File(Some(Format::Csv))),
    ("jsonl", Type::File(Some(Format::Jsonl))),
    #[cfg(feature = "mysql")]
    ("mysql", Type::Table),
    #[cfg(feature = "kafka")]
    ("kafka", Type::Topic),
    ("discard", Type::Discard),
];

impl Settings {
    /// `unnamed` is the format of a path whose extension names none.
    pub fn read(mut section: Section, unnamed: Format, retry_for: Duration) -> Result<Self> {
        let kind =
            section.kind(TYPES, &[("url", "mysql"), ("brokers", "kafka")])?.unwrap_or(Type::File(None));
        let columns = section.list("columns")?;
        let (format, target) = match kind {
            Type::File(format) => read_file(&mut section, format, unnamed)?,
            #[cfg(feature = "mysql")]
            Type::Table => {
                (Format::Table, Target::Table(TableSettings::read(&mut section, retry_for)?.into()))
            }
            #[cfg(feature = "kafka")]
            Type::Topic => {
                let format = section.choice("format", &[("json", Format::Jsonl), ("csv", Format::Csv)])?;
                (
                    format.unwrap_or(Format::Jsonl),
                    Target::Topic(TopicSettings::read(&mut section, retry_for)?),
                )
            }
            // Whatever else the section has is for the writer that this stands in for.
            Type::Discard => {
                return Ok(Self {
                    format: Format::Nothing,
                    target: Target::Discard,
                    columns: None,
                    is_adding: false,
                });
            }
        };
        section.finish_but(&["path"])?;
        Ok(Self { format, target, columns, is_adding: false })
    }

    /// For a replay: rows are added to what is there, and change a table's row only if `overwrites`.
    pub fn make_adding(&mut self, overwrites: bool) {
        self.is_adding = true;
        #[cfg(feature = "mysql")]
        if let Target::Table(table) = &mut self.target {
            table.make_adding(overwrites);
        }
    }

    pub fn output(&self) -> Option<&Output> {
        if let Target::File(output, _) = &self.target { Some(output) } else { None }
    }

    /// Whether the rows go nowhere.
    pub fn discards(&self) -> bool {
        match &self.target {
            Target::Discard => true,
            Target::File(Output::Device(path), _) => {
                path.canonicalize().is_ok_and(|path| path == Path::new("/dev/null"))
            }
            _ => false,
        }
    }

    /// Whether the rows go to a pipe, or nowhere.
    pub fn is_preview(&self) -> bool {
        matches!(self.target, Target::Discard | Target::File(Output::Stdout | Output::Device(_), _))
    }

    /// Whether what a run has written stays when the next one starts over.
    pub fn keeps_half_done_loads(&self) -> bool {
        !self.is_atomic() && !matches!(self.target, Target::File(..) | Target::Discard)
    }

    /// The table or topic, for entries.
    pub fn name(&self) -> String {
        match &self.target {
            #[cfg(feature = "mysql")]
            Target::Table(table) => table.name(),
            #[cfg(feature = "kafka")]
            Target::Topic(topic) => topic.topic.clone(),
            _ => String::new(),
        }
    }

    #[cfg(feature = "kafka")]
    pub fn brokers(&self) -> Option<&str> {
        if let Target::Topic(topic) = &self.target { Some(&topic.brokers) } else { None }
    }

    pub fn may_change_its_table(&self) -> bool {
        match &self.target {
            #[cfg(feature = "mysql")]
            Target::Table(table) => table.may_be_redefined(),
            _ => false,
        }
    }

    pub fn is_atomic(&self) -> bool {
        match &self.target {
            #[cfg(feature = "mysql")]
            Target::Table(table) => table.is_atomic,
            _ => false,
        }
    }

    /// What is written and where, for telling whether a job has changed.
    pub fn describe(&self) -> String {
        let format = if self.format == Format::Csv { "csv" } else { "jsonl" };
        let place = match &self.target {
            // A job's folder may be moved whole. The part itself shows whether it is the same file.
            Target::File(Output::File(path), _) => {
                format!("{format} {}", path.file_name().unwrap_or_default().display())
            }
            Target::File(..) => format.into(),
            #[cfg(feature = "mysql")]
            Target::Table(table) => format!("mysql {}", table.identity()),
            #[cfg(feature = "kafka")]
            Target::Topic(topic) => format!("kafka {format} {}/{}", topic.brokers, topic.topic),
            Target::Discard => "discard".into(),
        };
        self.columns.iter().flatten().fold(place, |place, column| format!("{place} {column}"))
    }

    /// A file of a stream rolls over.
    pub fn open(&self, is_stream: bool, watch: &Arc<Watch>) -> Result<Box<dyn Writer>> {
        Ok(match &self.target {
            Target::File(Output::File(path), roll) if is_stream => {
                Box::new(RollingWriter::new(path, self.format, *roll))
            }
            Target::File(Output::File(path), _) => Box::new(FileWriter::new(path.clone(), self.is_adding)),
            Target::File(Output::Device(path), _) => Box::new(PipeWriter::new(Some(path.clone()))),
            Target::File(Output::Stdout, _) => Box::new(PipeWriter::new(None)),
            #[cfg(feature = "mysql")]
            Target::Table(table) => Box::new(TableWriter::open(table, watch)?),
            #[cfg(feature = "kafka")]
            Target::Topic(topic) => Box::new(topic.open(watch)?),
            Target::Discard => Box::new(Discard(None)),
        })
    }

    /// Puts a file in place that a killed run had completed. False if the writer is no file, or that is gone.
    pub fn finish_file(&self, content: Option<Checksum>) -> Result<bool> {
        match self.output() {
            Some(Output::File(path)) => finish_killed(path, content),
            output => Ok(output.is_some()),
        }
    }
}

fn read_file(section: &mut Section, format: Option<Format>, unnamed: Format) -> Result<(Format, Target)> {
    let (name, base) = section.relative_path("path")?.ok_or_else(|| section.missing("path"))?;
    let by_extension = match name.to_lowercase().rsplit('.').next() {
        Some("csv") => Format::Csv,
        Some("jsonl" | "ndjson" | "json") => Format::Jsonl,
        Some(other @ ("gz" | "zst" | "xlsx" | "tsv" | "parquet")) if format.is_none() => {
            return Err(section.invalid(
                "path",
                format!(
                    "ends in .{other}, but output is plain CSV or JSON Lines; rename it, or set writer.type"
                ),
            ));
        }
        _ => unnamed,
    };
    let output = if name == "-" { Output::Stdout } else { Output::of(base.join(&name)) };
    if matches!(&output, Output::Device(path) if path.is_dir()) || name.ends_with('/') {
        return Err(section.invalid("path", format!("names a folder, {name}; name a file")));
    }
    let interval = section.duration("roll-interval")?.unwrap_or(Duration::from_secs(60));
    let roll = Roll { interval, bytes: section.bytes("roll-bytes")?.unwrap_or(128 << 20) };
    Ok((format.unwrap_or(by_extension), Target::File(output, roll)))
}
