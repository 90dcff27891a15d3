//! Wires one run together. This is the only room that knows all the stages.

mod checkpoint;
mod clash;
mod collect;
mod entry;
mod layout;
#[cfg(test)]
mod model;
mod pipeline;
mod resume;
mod run;
mod running;
mod settle;
mod summary;
mod work;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

pub(crate) use self::clash::check_summary_path;
pub(crate) use self::collect::{collect, drain};
pub(crate) use self::resume::Start;
pub(crate) use self::run::run;
pub(crate) use self::summary::{Ending, Summary};
use crate::check::Column;
use crate::dirty::{self, DirtyManager, Run};
use crate::record::{Mask, Watch};
use crate::{reader, writer};

/// A job, with all its settings read and checked.
#[derive(Clone)]
pub(crate) struct Job {
    pub name: String,
    /// The job file.
    pub path: PathBuf,
    pub threads: usize,
    pub state_dir: PathBuf,
    pub checkpoint_interval: std::time::Duration,
    /// A job that only collects has neither end, so the error of a missing one waits until it is needed.
    pub reader: crate::error::Result<reader::Settings>,
    pub writer: crate::error::Result<writer::Settings>,
    pub columns: Vec<Column>,
    /// The output has the declared columns alone.
    pub is_projected: bool,
    pub dirty: dirty::Settings,
}

impl Job {
    pub fn declared(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    fn new_run(&self) -> Run {
        Run {
            mask: self.columns.iter().map(|column| column.mask).max().unwrap_or(Mask::None),
            ..Run::new(&self.name)
        }
    }
}

/// How the outside watches and steers a run.
#[derive(Default)]
pub(crate) struct Handle {
    pub watch: Arc<Watch>,
    /// The size of the input, or 0 if that isn't known.
    pub total_bytes: AtomicU64,
    pub manager: OnceLock<Arc<DirtyManager>>,
    signal: AtomicI32,
    wants_swap: AtomicBool,
}

impl Handle {
    /// Asks the run to settle what it has read, and stop.
    pub fn interrupt(&self, signal: i32) {
        self.signal.store(signal, SeqCst);
        self.watch.is_interrupted.store(true, SeqCst);
        self.watch.halt.store(true, SeqCst);
        self.manager.get().inspect(|manager| manager.hurry());
    }

    /// Asks the run to move to replaced collector libraries.
    pub fn swap(&self) {
        self.wants_swap.store(true, SeqCst);
    }

    fn signal(&self) -> Option<i32> {
        Some(self.signal.load(SeqCst)).filter(|&signal| signal != 0)
    }

    fn adopt(&self, manager: DirtyManager) -> &Arc<DirtyManager> {
        let manager = self.manager.get_or_init(|| Arc::new(manager));
        self.signal().inspect(|_| manager.hurry());
        manager
    }

    /// Does what was asked for since the last call, and fails if delivery has.
    fn attend(&self, manager: &DirtyManager) -> crate::error::Result {
        if self.wants_swap.swap(false, SeqCst) {
            manager.swap();
        }
        manager.health().and_then(|()| manager.stop())
    }
}
