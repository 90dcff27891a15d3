//! Gets the text out of an input that is packed, archived or a workbook.

mod archive;
mod limit;
mod producer;
mod sheet;
mod workbook;

use std::io::{self, Read};
use std::sync::Arc;

use dirtygate_connector::{Input, Watch, unreadable};
use dirtygate_record::error::{Error, Result};

use self::limit::Limit;
use super::{FileSettings, Format};
use crate::packing::{Packing, content_extension, extension};

/// What an input holds.
pub(super) struct Content {
    pub text: Box<dyn Read + Send>,
    /// The name of an archive's one file.
    pub member: Option<String>,
    /// The name of a workbook's sheet, whose rows the text is.
    pub sheet: Option<String>,
}

impl Content {
    pub fn plain(text: Box<dyn Read + Send>) -> Self {
        Self { text, member: None, sheet: None }
    }
}

/// Whether a file's name says that it is a workbook.
pub fn is_workbook(name: &str) -> bool {
    matches!(extension(name).as_str(), "xlsx" | "xlsm")
}

pub(super) fn is_read_as_workbook(input: &Input, settings: &FileSettings) -> bool {
    settings.format == Some(Format::Workbook) || is_workbook(&input.name)
}

/// Whether `input` is stored just as it is read.
pub(super) fn is_plain(input: &Input, settings: &FileSettings) -> bool {
    !is_read_as_workbook(input, settings)
        && extension(&input.name) != "zip"
        && Packing::of(&input.name).is_none()
}

pub(super) fn open(input: &Input, settings: &FileSettings, watch: &Arc<Watch>) -> Result<Content> {
    let limit = Limit::new(input, settings.max_unpacked_bytes);
    if is_read_as_workbook(input, settings) {
        return workbook::open(input, settings.sheet.as_deref(), limit, watch);
    }
    if extension(&input.name) == "zip" {
        return archive::open(input, limit, watch);
    }
    if matches!(content_extension(&input.name).as_str(), "tar" | "tgz") {
        return Err(Error::config(format!("{}: it is a tar archive; unpack it", input.name)));
    }
    if content_extension(&input.name) == "parquet" && settings.format.is_none() {
        return Err(Error::config(format!("{}: Parquet is read from its end; unpack it", input.name)));
    }
    let open = || -> io::Result<Box<dyn Read + Send>> {
        let stored = input.open(watch)?;
        let unpacked: Box<dyn Read + Send> = match Packing::of(&input.name) {
            None => return Ok(Box::new(stored)),
            // Jobs that read these have no limit unless they set one.
            Some(packing @ Packing::Members(_)) if !limit.is_set => packing.unpack(stored)?,
            Some(packing) => Box::new(limit.on(packing.unpack(stored)?)),
        };
        Ok(Box::new(producer::read_ahead(unpacked)?))
    };
    open().map(Content::plain).map_err(|error| unreadable(&input.name, &error))
}
