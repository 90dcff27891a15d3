//! `[reader]` and `[writer]`: the keys that any connector has, and then its own.

use std::sync::Arc;
use std::time::Duration;

use dirtygate_connector::{Delivery, ReaderContext, ReaderSettings, WriterContext, WriterSettings};
use dirtygate_record::Syntax;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::Section;

use crate::job::Rate;
use crate::registry::{find_reader, find_writer};

/// `-D` can't take these out when it changes the type.
const SPARE_KEYS: &[&str] = &["path"];

/// A wrong section fails at once, and a missing one only where it is needed.
fn missing(name: &str) -> Error {
    Error::config(format!("the job has no [{name}] section; it needs at least {name}.path"))
}

pub(crate) struct ReaderSection {
    pub settings: Result<Arc<dyn ReaderSettings>>,
    pub min_records: u64,
    pub rate: Rate,
}

impl ReaderSection {
    pub fn read(mut section: Section, context: &ReaderContext) -> Result<Self> {
        if section.keys().next().is_none() {
            return Ok(Self { settings: Err(missing("reader")), min_records: 0, rate: Rate::default() });
        }
        let read_settings = find_reader(&mut section)?;
        let min_records = section.count("min-records")?.unwrap_or(0);
        let rate = Rate {
            bytes: section.bytes("max-bytes-per-second")?,
            records: section.positive("max-records-per-second")?,
        };
        let settings = read_settings(&mut section, context)?;
        section.finish_but(SPARE_KEYS)?;
        Ok(Self { settings: Ok(settings), min_records, rate })
    }
}

pub(super) struct WriterSection {
    pub settings: Result<Arc<dyn WriterSettings>>,
    pub columns: Option<Vec<String>>,
}

impl WriterSection {
    pub fn read(mut section: Section, reader: &ReaderSection, retry_for: Duration) -> Result<Self> {
        if section.keys().next().is_none() {
            return Ok(Self { settings: Err(missing("writer")), columns: None });
        }
        let reader = reader.settings.as_ref().ok();
        let context = WriterContext {
            retry_for,
            is_stream: reader.is_some_and(|reader| reader.is_stream()),
            suggested_syntax: reader.map_or(Syntax::Csv, |reader| reader.suggested_syntax()),
        };
        let read_settings = find_writer(&mut section)?;
        let mut columns = section.list("columns")?;
        let settings = read_settings(&mut section, &context)?;
        section.finish_but(SPARE_KEYS)?;
        match settings.delivery() {
            Delivery::Atomic if context.is_stream => {
                return Err(Error::config(
                    "writer.atomic commits when the input ends, and a stream has no end",
                ));
            }
            Delivery::Discarded => columns = None,
            _ => {}
        }
        Ok(Self { settings: Ok(settings), columns })
    }
}
