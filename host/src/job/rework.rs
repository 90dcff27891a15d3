//! The check and the writer of a job, for records that come again from its collectors.

use std::path::Path;
use std::sync::Arc;

use super::checkpoint::{Checkpoint, Phase};
use super::layout::{Blueprint, Layout};
use super::paths::start_of;
use super::work::Plan;
use super::{Handle, Job, Paths};
use crate::error::{Context, Error, Result};
use crate::plugin::Entries;
use crate::reader::{FileReader, FileSettings, Input, Reader, first_names};
use crate::record::{Batch, fold};
use crate::section::Section;
use crate::writer::{Discard, Format, Output, Rows, Writer};

pub(crate) struct Rework {
    pub writer: Box<dyn Writer>,
    plan: Plan,
    blueprint: Blueprint,
    /// The columns of a file that is added to.
    fixed: Option<Vec<String>>,
    /// The layout in use, and the input's columns that it was made for.
    layout: Option<(Arc<Layout>, Vec<String>)>,
}

/// What came of the first `len` records of a batch.
pub(crate) struct Passed {
    pub len: usize,
    /// The indexes of those that failed, and an entry for each.
    pub dirty: Vec<u32>,
    pub entries: Entries,
    pub rest: Option<Batch>,
}

impl Rework {
    /// The writer is open, and not yet prepared.
    pub fn open(job: &Job, overwrites: bool, is_dry: bool, handle: &Handle) -> Result<Self> {
        let (mut settings, is_stream) =
            (job.writer.clone()?, job.reader.as_ref().is_ok_and(|reader| reader.is_stream()));
        Paths::of(job).check()?;
        let mut fixed = None;
        if let Some(Output::File(path)) = settings.output().filter(|_| !is_stream) {
            if !is_dry && Checkpoint::load(&job.state_dir)?.is_some_and(|last| last.phase != Phase::Finished)
            {
                return Err(Error::config(
                    "the last run is unfinished, and its output would replace what is replayed; finish it first, with run --resume",
                ));
            }
            if settings.format == Format::Csv && path.exists() {
                let input = Input::at(path.display().to_string(), path.clone());
                let plain = FileSettings {
                    delimiter: Some(b','),
                    ..FileSettings::read(&mut Section::default(), true)?
                };
                // These settings fix the columns, so the rows can't follow the file's.
                let own = settings.columns.clone().or_else(|| job.is_projected.then(|| job.declared()));
                let declared = if own.is_some() { Vec::new() } else { job.declared() };
                let header =
                    FileReader::open(vec![input], &plain, &declared, &handle.watch)?.header().map(Vec::from);
                match (header, own) {
                    (Some(header), Some(own)) => check_same_columns(path, &header, &own)?,
                    (header, _) => fixed = header,
                }
            } else if settings.format == Format::Jsonl && path.exists() {
                check_json_lines(path)?;
            }
        }
        settings.make_adding(overwrites);
        let mut writer = settings.open(is_stream, &handle.watch)?;
        if is_dry {
            writer = Box::new(Discard::for_dry_run(writer, &settings.name()));
        }
        let blueprint = Blueprint::new(job.declared(), job.is_projected, &settings, writer.table());
        let plan = Plan::new(job, job.new_run(), &settings);
        Ok(Self { writer, plan, blueprint, fixed, layout: None })
    }

    /// A table takes any of its columns, so its layout follows the records. A file's is fixed once.
    fn follow(&mut self, batch: &Batch) -> Result {
        let Some(found) = first_names(batch, self.blueprint.declared()) else { return Ok(()) };
        if self.layout.as_ref().is_some_and(|(layout, names)| layout.table.is_none() || *names == found) {
            return Ok(());
        }
        let layout = self
            .blueprint
            .early(self.fixed.as_deref(), None)?
            .map_or_else(|| self.blueprint.of_record(found.clone()), Ok)?;
        self.writer.begin(
            &self.plan.format.header(&layout.shape),
            layout.table.as_ref().map(|(_, to)| to),
            false,
        )?;
        self.layout = Some((layout, found));
        Ok(())
    }

    /// Writes the records that pass, from the start of the batch on.
    pub fn pass(&mut self, batch: Batch) -> Result<Passed> {
        self.follow(&batch)?;
        let mut checked = self.plan.check(batch, self.layout.as_ref().map(|(layout, _)| Arc::clone(layout)));
        let envelopes = checked.clean_envelopes();
        let refusals =
            self.writer.write(Rows { buffer: &checked.clean, ends: &checked.ends, envelopes: &envelopes })?;
        self.plan.add_refusals(&mut checked, &refusals);
        let len = checked.batch.records.len();
        Ok(Passed { len, dirty: checked.dirty, entries: checked.entries, rest: checked.rest })
    }
}

fn check_same_columns(output: &Path, header: &[String], written: &[String]) -> Result {
    if header.iter().map(|name| fold(name)).eq(written.iter().map(|name| fold(name))) {
        return Ok(());
    }
    Err(Error::config(format!(
        "{} has the columns ({}), and the job now writes ({}); change the job back, or run it again",
        output.display(),
        header.join(", "),
        written.join(", ")
    )))
}

fn check_json_lines(output: &Path) -> Result {
    let start = start_of(output).or_failed(format!("can't read {}", output.display()))?;
    match start.trim_start_matches('\u{feff}').trim_start().chars().next() {
        None | Some('{') => Ok(()),
        Some(_) => Err(Error::config(format!(
            "{} is not JSON Lines, which the job now writes; change the job back, or run it again",
            output.display()
        ))),
    }
}
