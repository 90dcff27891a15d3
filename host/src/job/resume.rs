//! Decides what a run starts from, given what an earlier one left.

use std::sync::Arc;

use super::Job;
use super::checkpoint::{Checkpoint, Fingerprint, Phase, Progress};
use super::history::{Commit, Line, content_mark};
use super::paths::{Columns, Places, would_destroy_entries};
use crate::error::{Error, Result};
use crate::reader::{self, Input};
use crate::record::Watch;
use crate::writer::{self, Writer};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    Fresh,
    Resume,
    Restart,
    DryRun,
}

pub(super) enum Decision {
    StartOver,
    GoOn(Checkpoint),
    /// An earlier run has finished this input.
    Done(Checkpoint),
}

/// A job's two ends, as its settings and the file system give them now.
pub(super) struct Ends {
    pub reader: reader::Settings,
    pub writer: writer::Settings,
    pub inputs: Vec<Input>,
}

impl Ends {
    pub fn fingerprint(&self, job: &Job) -> Result<Fingerprint> {
        let mut fingerprint = Fingerprint::default();
        self.inputs.iter().try_for_each(|input| fingerprint.add_input(input))?;
        for column in job.columns.iter() {
            fingerprint.add(format!("[columns] \"{}\"", column.name), column.rules());
        }
        fingerprint.add("the order of [columns]", job.declared().join(","));
        fingerprint.0.extend(job.is_projected.then(|| ("drop-undeclared".into(), "true".into())));
        fingerprint.0.extend(self.reader.describe());
        fingerprint.add("the writer", self.writer.describe());
        Ok(fingerprint)
    }

    /// Refuses an output file that holds dirty entries, unless it is this job's own: a job may well write those.
    pub fn check_output(&self, job: &Job) -> Result {
        let Some(writer::Output::File(path)) = self.writer.output() else { return Ok(()) };
        if self.reader.is_stream() || !Columns::of(path).are_of_entries() {
            return Ok(());
        }
        let last = Checkpoint::load(&job.state_dir).ok().flatten();
        let writer = last.and_then(|mut last| last.fingerprint.0.pop()).map(|(_, writer)| writer);
        if writer == Some(self.writer.describe()) {
            Ok(())
        } else {
            Err(would_destroy_entries("writer.path", path))
        }
    }

    /// The run's line in the job's history. A stream or a pipe is never the same input twice.
    pub fn history(&self, job: &Job, checkpoint: &Checkpoint) -> Line {
        let places = Places::of(job);
        let output = places.output(&self.writer);
        let files = self.inputs.iter().zip(&checkpoint.fingerprint.0).filter_map(|(input, (_, state))| {
            let place = places.name(input.path.as_deref().filter(|_| input.is_file())?);
            // The state is a size, a time and a hash. A new copy keeps its place, and a renamed file its time.
            let (size, hash) = (state.split(' ').next()?, state.rsplit(' ').next()?);
            let marks = [
                Some(content_mark(size, hash, &place)),
                Some(state.clone()),
                output.as_ref().map(|output| format!("{place} to {output}")),
            ];
            Some((input.name.clone(), marks.into_iter().flatten().collect()))
        });
        let query = self.reader.describe().pop().map(|(_, query)| vec![query]);
        Line {
            job_id: checkpoint.job_id.clone(),
            sources: files
                .chain(self.reader.table_name().filter(|_| !self.reader.is_stream()).zip(query))
                .collect(),
            is_preview: self.writer.is_preview(),
            output,
            has_group: self.reader.has_group(),
            commit: Some(Commit::of(job)),
            ..Line::default()
        }
    }

    /// A table has no size or time to know it by, so it is read again and compared by its digest.
    fn reads_the_same(&self, job: &Job, done: &Progress, watch: &Arc<Watch>) -> Result<bool> {
        if self.reader.files().is_some() {
            return Ok(true);
        }
        let (mut reader, mut last) = (self.reader.open(&[], &job.declared(), watch)?, None);
        reader.reveal_columns(done.columns.as_deref().unwrap_or_default())?;
        reader.give_offsets(&done.with_offsets.iter().collect::<Vec<_>>());
        while let Some(batch) = reader.next_batch()? {
            last = Some(batch.position(batch.records.len() - 1));
        }
        Ok(last == done.position)
    }

    pub fn decide(&self, job: &Job, start: Start, now: &Fingerprint, watch: &Arc<Watch>) -> Result<Decision> {
        if self.reader.has_group() {
            return Ok(Decision::StartOver);
        }
        let resumes = start == Start::Resume || start == Start::Fresh && self.reader.is_stream();
        let may_refuse =
            start == Start::Fresh && (self.writer.keeps_half_done_loads() || self.writer.is_atomic());
        let Some(mut earlier) =
            (resumes || may_refuse).then(|| Checkpoint::load(&job.state_dir)).transpose()?.flatten()
        else {
            return Ok(Decision::StartOver);
        };
        let change = now.change_since(&earlier.fingerprint);
        // What came through a pipe can't be told from new input.
        let is_piped = !self.inputs.iter().all(Input::is_file);
        if earlier.phase == Phase::Finishing
            && change.is_none()
            && self.writer.finish_file(earlier.output())?
        {
            self.history(job, &earlier).finished(earlier.progress.counts).record(&job.state_dir)?;
            earlier.phase = Phase::Finished;
            earlier.save(&job.state_dir)?;
        }
        if earlier.phase == Phase::Finished {
            let is_done = resumes
                && change.is_none()
                && !is_piped
                && self.reads_the_same(job, &earlier.progress, watch)?;
            return Ok(if is_done { Decision::Done(earlier) } else { Decision::StartOver });
        }
        if !resumes || is_piped {
            let is_same_writer = earlier.fingerprint.0.last() == now.0.last();
            // An atomic load is committed before its `post-sql`, which may then fail.
            let may_be_committed =
                self.writer.is_atomic() && earlier.phase == Phase::Finishing && change.is_none() && !is_piped;
            return match (self.writer.keeps_half_done_loads() || may_be_committed)
                && is_same_writer
                && self.may_have_written(&earlier, watch)?
            {
                true => Err(Error::config(
                    "an earlier run left its load half done; pass --resume to go on with it, or --restart to load everything again",
                )),
                false => Ok(Decision::StartOver),
            };
        }
        match change {
            None => Ok(Decision::GoOn(earlier)),
            Some(_) if earlier.phase == Phase::Finishing => Ok(Decision::StartOver),
            Some(change) => Err(Error::config(format!(
                "can't resume the unfinished run: {change} since it began; pass --restart to start over"
            ))),
        }
    }

    fn may_have_written(&self, earlier: &Checkpoint, watch: &Arc<Watch>) -> Result<bool> {
        let mut checkpoint = earlier.clone();
        let is_exact = catch_up(&mut checkpoint, &mut *self.writer.open(false, watch)?, &self.writer)?;
        Ok(checkpoint.progress.counts.written > 0 || !is_exact && earlier.phase == Phase::Running)
    }
}

/// Has `writer` keep the run's progress, and takes what it has kept so far. False if it can't.
pub(super) fn catch_up(
    checkpoint: &mut Checkpoint,
    writer: &mut dyn Writer,
    settings: &writer::Settings,
) -> Result<bool> {
    let tracked = writer.track(&checkpoint.job_id)?;
    match &tracked {
        Some(Some(json)) => checkpoint.progress = Progress::from_json(json)?,
        // What an atomic load had written is gone.
        _ if settings.is_atomic() => checkpoint.progress = Progress::default(),
        _ => {}
    }
    Ok(tracked.is_some())
}
