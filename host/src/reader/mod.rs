//! Readers: each cuts its input into batches of records, and knows where each record was.

mod fields;
mod files;
mod header;
mod input;
#[cfg(any(test, fuzzing))]
pub(crate) mod invariants;
#[cfg(test)]
mod properties;
mod split;
mod text;
mod window;

pub(crate) use self::fields::{Parser, first_names};
pub(crate) use self::files::{FileReader, FileSettings, Files};
pub(crate) use self::input::{Input, Watch, content_extension};
use crate::error::Result;
use crate::record::{Batch, Position};
use crate::section::Section;

pub(crate) trait Reader: Send {
    /// The input's columns, if they are known before its first record.
    fn header(&self) -> Option<&[String]>;

    /// Leaves out the records up to and including the one at `position`.
    fn resume_after(&mut self, position: &Position) -> Result;

    /// `None` at the end of the input.
    fn next_batch(&mut self) -> Result<Option<Batch>>;
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Files(Files),
}

/// The `[reader]` section.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub origin: Origin,
    pub min_records: u64,
}

/// Whether a file of this name is CSV rather than JSON Lines, if its extension tells.
pub(crate) fn is_csv_name(name: &str) -> Option<bool> {
    match content_extension(name).as_str() {
        "jsonl" | "ndjson" | "json" => Some(false),
        // A workbook is let through, to be told apart by its content.
        "csv" | "tsv" | "psv" | "tab" | "txt" | "xlsx" | "xls" => Some(true),
        _ => None,
    }
}

impl Settings {
    pub fn read(mut section: Section) -> Result<Self> {
        let is_csv = section.choice("type", &[("csv", true), ("jsonl", false)])?;
        let min_records = section.count("min-records")?.unwrap_or(0);
        let (pattern, base) = section.relative_path("path")?.ok_or_else(|| section.missing("path"))?;
        // With no extension to go by, as for a pipe or a folder, it is CSV.
        let is_csv = is_csv.or(is_csv_name(&pattern)).unwrap_or(true);
        let origin =
            Origin::Files(Files { pattern, base, settings: FileSettings::read(&mut section, is_csv)? });
        section.finish()?;
        Ok(Self { origin, min_records })
    }
}
