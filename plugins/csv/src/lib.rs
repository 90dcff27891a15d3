//! The `csv` collector: appends entries to one file, which several jobs may share.

mod delete;
mod file;
mod header;
mod read;
mod row;
mod stored;
mod tail;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use dirtygate_plugin_api::{Batch, Collector, Config, Entry, Error, Result, Setting, export};

use crate::file::DirtyFile;
use crate::stored::Stored;

struct Csv {
    file: DirtyFile,
    stored: Option<Stored>,
    rows: Vec<u8>,
}

impl Collector for Csv {
    const NAME: &str = "csv";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
    const CAN_READ: bool = true;
    const CAN_DELETE: bool = true;
    const SETTINGS: &[Setting] = &[
        Setting::path("path", "The file to append to.").default("dirty.csv"),
        Setting::integer("max-bytes", "Move a file of this size to NAME.1.csv, NAME.2.csv and so on."),
    ];

    fn open(config: &Config) -> Result<Self> {
        let max_bytes = config.integer("max-bytes").filter(|&bytes| bytes > 0).map(|bytes| bytes as u64);
        let file = DirtyFile::new(PathBuf::from(config.text("path")?), max_bytes)?;
        Ok(Csv { file, stored: None, rows: Vec::new() })
    }

    fn read(&mut self, job_name: &str, visit: &mut dyn FnMut(&Entry) -> bool) -> Result {
        let mut visit_own = |entry: &Entry| {
            if entry.job_name != job_name || visit(entry) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        read::read_all(&self.file, &mut visit_own).map_err(|error| self.failed(&error))
    }

    fn delete(&mut self, job_name: &str, entry_ids: &[&str]) -> Result {
        let entry_ids: HashSet<&str> = entry_ids.iter().copied().collect();
        let is_unwanted = |entry: &Entry| entry.job_name == job_name && entry_ids.contains(entry.entry_id);
        self.stored = None;
        delete::delete_all(&self.file, &is_unwanted).map_err(|error| self.failed(&error))
    }

    fn write(&mut self, batch: &Batch) -> Result {
        if batch.entries().len() == 0 {
            return Ok(());
        }
        self.append(batch).map_err(|error| self.failed(&error))
    }
}

impl Csv {
    fn failed(&self, error: &std::io::Error) -> Error {
        Error::retry(format!("{}: {error}", self.file.path.display()))
    }

    fn append(&mut self, batch: &Batch) -> std::io::Result<()> {
        self.file.is_private |= batch.entries().any(|entry| has_masked_values(&entry));
        let mut file = self.file.lock()?;
        let known = self.stored.take().filter(|stored| batch.is_repeat() && stored.covers(batch));
        let mut stored = match known {
            None if batch.is_repeat() => Some(Stored::scan(&file.paths()?, batch)?),
            known => known,
        };
        self.rows.clear();
        let mut encoder = row::Encoder::default();
        for entry in batch.entries() {
            if stored.as_mut().is_none_or(|stored| stored.is_new(&entry)) {
                encoder.encode(&entry, &mut self.rows);
                file.rotate_if_full(&mut self.rows)?;
            }
        }
        file.append(&self.rows)?;
        self.stored = stored;
        Ok(())
    }
}

fn has_masked_values(entry: &Entry) -> bool {
    // The host passes the very same text where nothing is hidden, which spares comparing it.
    let differs = |shown: &str, stored: &str| !std::ptr::eq(shown, stored) && shown != stored;
    differs(entry.display_data, entry.dirty_data) || differs(entry.display_message, entry.error_message)
}

export!(Csv);
