//! The `csv` collector: appends entries to one file, which several jobs may share.

mod file;
mod read;
mod row;
mod stored;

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
        for path in self.file.paths()? {
            if !read::read(&path, job_name, visit)
                .map_err(|error| Error::retry(format!("{}: {error}", path.display())))?
            {
                break;
            }
        }
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result {
        if batch.entries().len() == 0 {
            return Ok(());
        }
        self.append(batch).map_err(|error| Error::retry(format!("{}: {error}", self.file.path.display())))
    }
}

impl Csv {
    fn append(&mut self, batch: &Batch) -> std::io::Result<()> {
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

export!(Csv);
