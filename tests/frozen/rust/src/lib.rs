//! Appends each dirty record to a file, as a line.

use std::fs::File;
use std::io::Write;

use dirtygate_plugin_api::{Batch, Collector, Config, Result, Setting, export};

struct Lines(File);

impl Collector for Lines {
    const NAME: &str = "frozen";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = "Appends each dirty record to a file";
    const SETTINGS: &[Setting] = &[Setting::path("path", "The file").default("frozen.txt")];

    fn open(config: &Config) -> Result<Self> {
        let path = config.text("path")?;
        Ok(Self(File::options().create(true).append(true).open(path)?))
    }

    fn write(&mut self, batch: &Batch) -> Result {
        let lines = batch.entries().flat_map(|entry| [entry.dirty_data, "\n"]);
        self.0.write_all(lines.collect::<String>().as_bytes())?;
        // Returning `Ok` says that the batch would survive a power loss.
        Ok(self.0.sync_data()?)
    }
}

export!(Lines);
