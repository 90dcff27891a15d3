//! Wires one run together. This is the only room that knows all the stages.

mod checkpoint;
mod collect;
mod entry;
#[cfg(test)]
mod glances;
#[cfg(feature = "kafka")]
mod group;
mod handle;
mod history;
mod layout;
mod messages;
#[cfg(test)]
mod model;
mod paths;
mod pipeline;
mod reset;
mod resume;
mod rework;
mod run;
mod running;
mod settle;
mod summary;
#[cfg(feature = "kafka")]
mod topics;
mod work;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::collect::{collect, drain};
pub(crate) use self::handle::Handle;
pub(crate) use self::history::{Counted, History, Standing};
pub(crate) use self::paths::{Named, Paths};
pub(crate) use self::reset::reset;
pub(crate) use self::resume::Start;
pub(crate) use self::rework::{Passed, Rework};
pub(crate) use self::run::run;
pub(crate) use self::summary::{Ending, Summary};
use crate::check::{Column, Masks};
use crate::dirty::{self, Run};
use crate::record::Mask;
use crate::{reader, writer};

/// A job, with all its settings read and checked.
#[derive(Clone)]
pub(crate) struct Job {
    pub name: String,
    /// The job file.
    pub path: PathBuf,
    /// The other files that its settings come from.
    pub included: Vec<PathBuf>,
    pub threads: usize,
    pub state_dir: PathBuf,
    pub checkpoint_interval: std::time::Duration,
    /// A job that only collects has neither end, so the error of a missing one waits until it is needed.
    pub reader: crate::error::Result<reader::Settings>,
    pub writer: crate::error::Result<writer::Settings>,
    pub columns: Arc<[Column]>,
    pub masks: Arc<Masks>,
    /// The output has the declared columns alone.
    pub is_projected: bool,
    pub dirty: dirty::Settings,
    pub control: Option<crate::control::Settings>,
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
