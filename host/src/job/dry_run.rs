//! Stands in for the writer in a dry run. Rows are checked and encoded as for the real one, and go nowhere.

use std::sync::Arc;

use dirtygate_connector::{Refusal, Rows, Target, Writer};
use dirtygate_record::error::Result;

pub(crate) struct DryWriter(Box<dyn Writer>);

impl DryWriter {
    /// Says what is left unchecked by not sending the rows to `name`.
    pub fn new(writer: Box<dyn Writer>, name: &str) -> Self {
        if writer.may_refuse() {
            let unchecked = match writer.target().table() {
                Some(_) => "duplicate keys, foreign keys, CHECK constraints and triggers",
                None => "whether it takes each row",
            };
            tracing::warn!(
                "a dry run sends nothing to {name}, so it misses what only the server can check: {unchecked}"
            );
        }
        Self(writer)
    }
}

impl Writer for DryWriter {
    fn target(&self) -> Arc<dyn Target> {
        self.0.target()
    }

    fn takes_tombstones(&self) -> bool {
        self.0.takes_tombstones()
    }

    fn write(&mut self, _: Rows) -> Result<Vec<Refusal>> {
        Ok(Vec::new())
    }
}
