//! The entries that a run has stored past its saved position.
//!
//! A resume reads those records again. While the verdicts can't change, it makes the same entries. Once a reference has
//! changed, it may write such a record clean, and replaying the old entry would double it. So those entries are void, and
//! the run's later ones have new ids.

use std::collections::HashSet;

use dirtygate_collect::stamp;
use dirtygate_connector::Progress;
use dirtygate_plugin_api::Entry;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A run's last settled record at one time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cut {
    source: usize,
    /// 0 if it had none.
    record: u64,
    /// In microseconds since 1970.
    at: i64,
}

impl Cut {
    pub fn now(progress: &Progress) -> Self {
        let (source, record) = progress.position.as_ref().map_or((0, 0), |last| (last.source, last.record));
        Self { source, record, at: stamp::now() }
    }
}

/// A cut, with the names of the sources that it has by their places.
pub(super) struct Past {
    cut: Cut,
    /// The hashes of the names of the sources after the cut's own.
    later_sources: HashSet<u64>,
    /// `None` for a stream, which has one source.
    source: Option<String>,
}

impl Past {
    pub fn new(cut: Cut, sources: &[String]) -> Self {
        let later = sources.iter().skip(cut.source + 1).map(|name| xxh3_64(name.as_bytes()));
        Self { cut, later_sources: later.collect(), source: sources.get(cut.source).cloned() }
    }

    /// Whether the entry was stored by the time of the cut, and is of a later record.
    pub fn has(&self, entry: &Entry) -> bool {
        let is_in_source = self.source.as_ref().is_none_or(|name| name == entry.source);
        entry.create_time < self.cut.at
            && (is_in_source && entry.record_no > Some(self.cut.record)
                || self.later_sources.contains(&xxh3_64(entry.source.as_bytes())))
    }
}
