//! Wires one run together. It knows its two ends only by their traits.

mod check;
mod checked;
mod checkpoint;
mod collect;
mod dry_run;
mod ends;
mod entry;
#[cfg(test)]
mod fast_path_tests;
mod fast_rows;
mod feed;
mod fingerprint;
#[cfg(feature = "parquet")]
pub(crate) mod frames;
mod gapped;
mod handle;
mod history;
mod layout;
pub(crate) mod ledger_files;
pub(crate) mod parts;
mod paths;
mod pipeline;
mod progress;
mod reset;
mod resume;
mod rules;
mod run;
mod running;
mod settle;
#[cfg(test)]
mod settle_tests;
mod setup;
mod summary;
mod throttle;
mod warnings;
mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dirtygate_check::Validator;
use dirtygate_check::rules::Demand;
use dirtygate_collect::Run;
use dirtygate_connector::{Edition, Input, Reader, ReaderOptions, ReaderSettings, Watch, WriterSettings};
use dirtygate_record::error::{Error, Result};

pub(crate) use self::check::{Finding, check};
pub(crate) use self::checkpoint::Checkpoint;
pub(crate) use self::collect::{collect, drain};
pub(crate) use self::dry_run::DryWriter;
pub(crate) use self::feed::FeedSettings;
#[cfg(feature = "parquet")]
pub(crate) use self::frames::FrameSettings;
pub(crate) use self::handle::Handle;
pub(crate) use self::history::{History, PastRun, Standing, outputs_by_run};
pub(crate) use self::layout::LayoutBuilder;
pub(crate) use self::paths::{Named, Paths, Places, UPLOADS_FOLDER};
pub(crate) use self::reset::reset;
pub(crate) use self::resume::Start;
pub(crate) use self::rules::{
    JobRules, PackedSnapshot, Reference, ReplayKeys, ReplayedKey, Snapshot, has_key_file, has_key_files,
    remove_unneeded_keys,
};
pub(crate) use self::run::run;
pub(crate) use self::summary::{Ending, FileRun, Status, Summary};
pub(crate) use self::throttle::Rate;
pub(crate) use self::warnings::{WarningCounts, add_warnings};
pub(crate) use self::work::Plan;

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
    pub checkpoint_interval: Duration,
    /// The most input for one task of a cluster.
    pub part_bytes: u64,
    /// A job that only collects has neither end, so the error of a missing one waits until it is needed.
    pub reader: Result<Arc<dyn ReaderSettings>>,
    /// With this, each file of the input is a run of its own.
    pub feed: Option<FeedSettings>,
    pub min_records: u64,
    pub rate: Rate,
    pub validator: Arc<Validator>,
    pub rules: Arc<JobRules>,
    /// The output has the declared columns alone.
    pub is_projected: bool,
    pub writer: Result<Arc<dyn WriterSettings>>,
    /// The output's names for the input's columns, by position. `*` alone is all of a table's.
    pub output_names: Option<Vec<String>>,
    pub dirty: dirtygate_collect::Settings,
    pub control: Option<crate::control::Settings>,
}

impl Job {
    pub fn new_run(&self) -> Run {
        Run { mask: self.validator.strongest_mask(), ..Run::new(&self.name) }
    }

    fn is_stream(&self) -> bool {
        self.reader.as_ref().is_ok_and(|reader| reader.is_stream())
    }

    /// Whether a record that is read again may get another verdict, although the job and the input are the same.
    fn verdicts_may_change(&self) -> bool {
        self.rules
            .diverting()
            .any(|(_, rule)| self.is_stream() || matches!(rule.demand, Demand::References { .. }))
    }

    fn check_record_count(&self, read: u64) -> Result {
        let min = self.min_records;
        if read < min {
            let why = format!("the input has {read} records, fewer than reader.min-records = {min}");
            return Err(Error::failed(why).of_input());
        }
        Ok(())
    }

    /// What is at `path` now, which may be a URL.
    fn input_at(&self, name: &str, path: &Path) -> Result<Option<Input>> {
        self.reader.clone()?.input_at(name, path)
    }

    /// A reader that leaves no trace, for a look at the `inputs`.
    fn look(&self, inputs: &[Input], watch: &Arc<Watch>) -> Result<Box<dyn Reader>> {
        let declared = &self.validator.declared();
        let options = ReaderOptions { inputs, declared, edition: Edition::LATEST, watch, is_dry: true };
        self.reader.clone()?.open(&options)
    }

    /// The job as it is for one file of its feed, which entries know as `source`.
    pub fn for_file(&self, source: &str) -> Result<Self> {
        Ok(Self { writer: Ok(self.writer_for_file(source)?), ..self.clone() })
    }

    fn writer_for_file(&self, source: &str) -> Result<Arc<dyn WriterSettings>> {
        self.writer.clone()?.for_file(self.reader.clone()?.stem(source))
    }
}
