//! Writers: each takes clean rows that are spelt for it already, and makes them durable.

mod encode;
mod file;

pub(crate) use self::encode::{Format, push_csv_row};
use self::file::FileWriter;
pub(crate) use self::file::{Output, part_path};
use crate::error::Result;
use crate::section::Section;

/// Encoded rows, one after the other.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub buffer: &'a [u8],
    /// Where each ends in `buffer`.
    pub ends: &'a [u32],
}

impl<'a> Rows<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        &self.buffer[..self.ends.last().map_or(0, |&end| end as usize)]
    }
}

pub(crate) trait Writer {
    /// Called once, when the columns are known.
    fn begin(&mut self, _header: &[u8]) -> Result {
        Ok(())
    }

    fn write(&mut self, rows: Rows) -> Result;

    /// Makes all that was written durable, and says how many bytes a resumed run keeps.
    fn sync(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// The job has finished within its limits.
    fn finish(&mut self) -> Result {
        Ok(())
    }
}

struct Discard;

impl Writer for Discard {
    fn write(&mut self, _: Rows) -> Result {
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    File(Output),
    Discard,
}

/// The `[writer]` section.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub format: Format,
    pub target: Target,
}

impl Settings {
    /// `unnamed` is the format of a path whose extension names none.
    pub fn read(mut section: Section, unnamed: Format) -> Result<Self> {
        let format = section.choice(
            "type",
            &[("csv", Format::Csv), ("jsonl", Format::Jsonl), ("discard", Format::Nothing)],
        )?;
        let path = section.relative_path("path")?;
        if format == Some(Format::Nothing) {
            return section.finish().map(|()| Self { format: Format::Nothing, target: Target::Discard });
        }
        let (name, base) = path.ok_or_else(|| section.missing("path"))?;
        let by_extension = match name.to_lowercase().rsplit('.').next() {
            Some("csv") => Format::Csv,
            Some("jsonl" | "ndjson" | "json") => Format::Jsonl,
            Some(other @ ("gz" | "zst" | "xlsx" | "tsv" | "parquet")) if format.is_none() => {
                return Err(section.invalid("path", format!("ends in .{other}, but output is plain CSV or JSON Lines; rename it, or set writer.type")));
            }
            _ => unnamed,
        };
        let output = if name == "-" { Output::Stdout } else { Output::of(base.join(&name)) };
        if matches!(&output, Output::Device(path) if path.is_dir()) || name.ends_with('/') {
            return Err(section.invalid("path", format!("names a folder, {name}; name a file")));
        }
        section.finish()?;
        Ok(Self { format: format.unwrap_or(by_extension), target: Target::File(output) })
    }

    /// What is written and where, for telling whether a job has changed.
    pub fn describe(&self) -> String {
        let format = match self.format {
            Format::Csv => "csv",
            Format::Jsonl => "jsonl",
            Format::Nothing => "discard",
        };
        match &self.target {
            // A job's folder may be moved whole. The part itself shows whether it is the same file.
            Target::File(Output::File(path)) => {
                format!("{format} {}", path.file_name().unwrap_or_default().display())
            }
            _ => format.into(),
        }
    }

    /// `kept` is what `sync` said at the checkpoint that the run resumes from.
    pub fn open(&self, kept: u64) -> Result<Box<dyn Writer>> {
        Ok(match &self.target {
            Target::File(output) => Box::new(FileWriter::open(output, kept)?),
            Target::Discard => Box::new(Discard),
        })
    }

    /// Does what `Writer::finish` had left to do when an earlier run was killed.
    pub fn finish_again(&self) -> Result {
        match &self.target {
            Target::File(Output::File(path)) if part_path(path).exists() => file::publish(path),
            _ => Ok(()),
        }
    }
}
