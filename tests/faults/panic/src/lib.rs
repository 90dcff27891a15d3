//! Appends each dirty record to a file, but panics on a batch that holds a smile.

use std::fs::File;
use std::io::Write;

use dirtygate_plugin_api::{Batch, Collector, Config, Result, Setting, export};

struct Panic(File);

impl Collector for Panic {
    const NAME: &str = "faulty";
    const SETTINGS: &[Setting] = &[Setting::path("path", "The file").default("faulty.txt")];

    fn open(config: &Config) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(config.text("path")?)?))
    }

    fn write(&mut self, batch: &Batch) -> Result {
        let lines: String = batch.entries().flat_map(|entry| [entry.dirty_data, "\n"]).collect();
        assert!(!lines.contains('🙂'), "no smiling");
        Ok(self.0.write_all(lines.as_bytes())?)
    }
}

export!(Panic);
