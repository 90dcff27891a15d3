//! Finds which entries of a repeated batch the files already hold.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;

use dirtygate_plugin_api::{Batch, Entry};

/// The ids on file that a repeated batch could hold. Batches come in record order, so one scan serves
/// the batches that follow it, and the ids of records before them are never kept in memory.
pub struct Stored {
    job_id: String,
    ids: HashSet<Box<[u8]>>,
    /// For each source, the record number below which `ids` may be incomplete.
    floors: HashMap<String, u64>,
}

impl Stored {
    pub fn scan(paths: &[PathBuf], batch: &Batch) -> io::Result<Self> {
        let mut floors = HashMap::<String, u64>::new();
        for entry in batch.entries() {
            let floor = floors.entry(entry.source.into()).or_insert(u64::MAX);
            *floor = entry.record_no.unwrap_or(0).min(*floor);
        }
        let job_ids: HashSet<_> = batch.entries().map(|entry| entry.job_id).collect();
        let mut ids = HashSet::new();
        let mut note = |entry: &Entry| {
            // A stream's entry has no line, and keeps its id from one run to the next.
            let is_same_run = job_ids.contains(entry.job_id) || entry.line_no.is_none();
            let floor = floors.get(entry.source).copied().unwrap_or(0);
            if is_same_run && entry.record_no.unwrap_or(u64::MAX) >= floor {
                ids.insert(entry.entry_id.as_bytes().into());
            }
            ControlFlow::Continue(())
        };
        for path in paths {
            let _ = crate::read::read_file(path, &mut note)?;
        }
        let job_id = batch.entries().next().map(|entry| entry.job_id.into()).unwrap_or_default();
        Ok(Self { job_id, ids, floors })
    }

    /// Whether the scan can answer for every entry of `batch`.
    pub fn covers(&self, batch: &Batch) -> bool {
        batch.entries().all(|entry| {
            entry.job_id == self.job_id
                && self.floors.get(entry.source).is_none_or(|&floor| entry.record_no.unwrap_or(0) >= floor)
        })
    }

    /// Whether `entry` is still to be written, which the caller then does.
    pub fn is_new(&mut self, entry: &Entry) -> bool {
        let next = entry.record_no.unwrap_or(0) + 1;
        match self.floors.get_mut(entry.source) {
            Some(floor) => *floor = next.max(*floor),
            None => drop(self.floors.insert(entry.source.into(), next)),
        }
        !self.ids.contains(entry.entry_id.as_bytes())
    }
}
