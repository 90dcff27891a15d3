//! The outputs that a replay adds to: the job's one, or under `each-file` that of the file that each entry is from.

use std::path::{Path, PathBuf};

use dirtygate_connector::paths::part_path;
use dirtygate_connector::{Beginning, Checksum, Delivery, StoredProgress, Writer};
use dirtygate_record::error::{Error, Result};

use super::Options;
use super::pass::{OutputFile, Pass};
use super::recheck::Recheck;
use crate::job::{Ending, Handle, Job, Paths, Places, Summary};
use crate::stored::ledger::{self, Journal, Proof};

/// The file that a replay replaces by a rename, if the job writes one.
fn output_file(job: &Job) -> Option<&Path> {
    let writer = job.writer.as_ref().ok()?;
    if writer.delivery() == Delivery::Renamed { writer.file() } else { None }
}

/// Settles the journal of a replay that has failed or was killed.
pub(super) fn recover(job: &Job, writer: &mut dyn Writer) -> Result {
    ledger::recover(&job.state_dir, output_file(job), &Places::of(job), |id| match writer.track(id)? {
        StoredProgress::At(len) => Ok(len.parse().unwrap_or(0)),
        StoredProgress::None => Ok(0),
        StoredProgress::Unsupported => Err(Error::failed(
            "an earlier replay was cut short, and only dirtygate_checkpoint can tell how far it came",
        )),
    })?;
    writer.forget();
    Ok(())
}

/// Has the writer track this replay if it can, and says what will then show that rows have reached it.
fn choose_proof(job: &Job, writer: &mut dyn Writer) -> Result<Proof> {
    let id = Summary::new(&job.name, Ending::Finished).job_id;
    Ok(match (writer.track(&id)?, output_file(job)) {
        (StoredProgress::None | StoredProgress::At(_), _) => Proof::Table(id),
        (StoredProgress::Unsupported, Some(path)) if job.feed.is_some() => {
            Proof::FileAt(Places::of(job).name(path))
        }
        (StoredProgress::Unsupported, Some(_)) => Proof::File,
        (StoredProgress::Unsupported, None) => Proof::Itself,
    })
}

/// An output that is being added to.
struct Open {
    pass: Pass,
    /// With what it held before, if it is a file.
    file: Option<(PathBuf, Checksum)>,
    /// Where each file of a feed has an output of its own, that file.
    source: Option<String>,
}

pub(super) struct Outputs<'a> {
    job: &'a Job,
    options: &'a Options,
    handle: &'a Handle,
    paths: Paths,
    open: Option<Open>,
    /// Of the outputs that are done with.
    pub written: u64,
    pub dirty: u64,
}

impl<'a> Outputs<'a> {
    /// `recheck` has the job's own writer.
    pub fn new(
        job: &'a Job,
        options: &'a Options,
        handle: &'a Handle,
        paths: Paths,
        recheck: Recheck,
    ) -> Result<Self> {
        let mut outputs = Self { job, options, handle, paths, open: None, written: 0, dirty: 0 };
        if job.feed.is_none() || output_file(job).is_none() {
            outputs.open = Some(outputs.begin(job, recheck, None)?);
        }
        Ok(outputs)
    }

    fn begin(&self, job: &Job, mut recheck: Recheck, source: Option<String>) -> Result<Open> {
        let proof = choose_proof(job, &mut *recheck.writer)?;
        recheck.writer.prepare(Beginning::Continued)?;
        let file = output_file(job).map(|path| (path.to_owned(), recheck.writer.written()));
        let journal = if self.options.is_dry { None } else { Some(Journal::begin(&job.state_dir, proof)?) };
        Ok(Open { pass: Pass::new(recheck, journal), file, source })
    }

    /// The pass for the entries of `source`. They come file by file, so one output is open at a time.
    pub fn pass_for(&mut self, source: &str) -> Result<&mut Pass> {
        let is_right = |open: &Open| open.source.as_deref().is_none_or(|own| own == source);
        if !self.open.as_ref().is_some_and(is_right) {
            self.finish()?;
            let job = self.job.for_file(source)?;
            self.paths.check_file_writer(&*job.writer.clone()?)?;
            let recheck = Recheck::open(&job, self.options, self.handle)?;
            self.open = Some(self.begin(&job, recheck, Some(source.into()))?);
        }
        Ok(&mut self.open.as_mut().expect("just opened").pass)
    }

    /// Completes the output that is open.
    pub fn finish(&mut self) -> Result {
        let Some(Open { pass, file, .. }) = &mut self.open else { return Ok(()) };
        pass.finish(file.as_ref().map(|(path, before)| OutputFile { path, before: *before }))?;
        self.written += pass.written;
        self.dirty += pass.dirty;
        self.open = None;
        Ok(())
    }

    /// After a failure. A file that is open stays as it was.
    pub fn abandon(&mut self) {
        let Some(Open { mut pass, file, .. }) = self.open.take() else { return };
        self.dirty += pass.dirty;
        match file {
            None => self.written += pass.written,
            Some(_) if self.options.is_dry => {}
            Some((path, _)) => {
                // The part is what shows that the journal doesn't count, so the journal goes first.
                let _ = recover(self.job, &mut *pass.recheck.writer);
                let _ = std::fs::remove_file(part_path(&path));
            }
        }
    }
}
