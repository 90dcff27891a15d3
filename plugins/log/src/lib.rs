//! The `log` collector: prints every Nth entry through the host's log.

use dirtygate_plugin_api::{Batch, Collector, Config, Result, Setting, export};

struct Log {
    /// Zero prints nothing.
    interval: u64,
    seen: u64,
}

impl Collector for Log {
    const NAME: &str = "log";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
    const SETTINGS: &[Setting] =
        &[Setting::integer("print-interval", "Print every Nth entry; 0 or less prints none.").default("1")];

    fn open(config: &Config) -> Result<Self> {
        Ok(Log { interval: config.integer("print-interval").unwrap_or(1).max(0) as u64, seen: 0 })
    }

    fn write(&mut self, batch: &Batch) -> Result {
        for (index, entry) in batch.entries().enumerate() {
            self.seen += 1;
            let printed = self.seen.checked_rem(self.interval) == Some(0);
            if printed {
                tracing::warn!("{entry}");
            }
            if !printed || !entry.is_displayed_whole() {
                batch.partial(index);
            }
        }
        Ok(())
    }
}

export!(Log);
