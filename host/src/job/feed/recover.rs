//! Settles what the last command has left unfinished, before any other file is touched.

use dirtygate_collect::{Counts, Warnings};
use dirtygate_connector::{Delivery, Input, Phase, Progress, Purpose, StoredProgress, WriterSettings};
use dirtygate_record::error::{Error, Result};

use super::Feed;
use super::file::path_of;
use super::list::{Listed, State};
use super::load::Reason;
use crate::job::ends::Ends;
use crate::job::history::Line;
use crate::job::resume::NextRun;
use crate::job::{Checkpoint, Ending, Start, Status, Summary};

/// What has become of the rows of a run that was cut off.
enum Rows {
    In(Counts, Warnings),
    NotIn,
    /// It was about to commit them, and the table keeps no progress.
    Unknown,
}

impl Rows {
    fn at(progress: &Progress) -> Self {
        Self::In(progress.counts, progress.warnings.clone())
    }
}

impl Feed<'_> {
    /// Fails if a run without `each-file` has loaded some of its rows, since each file would be loaded whole.
    pub(super) fn refuse_half_done_load(&self) -> Result {
        let job = self.job;
        let Ok(Some(earlier)) = Checkpoint::load_unfinished(&job.state_dir) else { return Ok(()) };
        if earlier.is_each_file() {
            return Ok(());
        }
        let ends = &Ends::new(job.reader.clone()?, job.writer.clone()?, Vec::new())?;
        let next = NextRun { job, ends, fingerprint: &ends.fingerprint(job), watch: &self.handle.watch };
        if ends.writer.adds_to_table() && next.may_have_written(earlier)? {
            return Err(Error::config(
                "a run without each-file left its load half done; finish it with --resume -D reader.each-file=false, \
                 or delete its rows and pass --restart",
            ));
        }
        Ok(())
    }

    /// Finishes the file that was cut off, if there is one. Returns the name of the input that it has dealt with.
    pub(super) fn finish_cut_off(&mut self, inputs: &[Input], start: Start) -> Result<Option<String>> {
        let Some(started) = self.list.cut_off().cloned() else { return Ok(None) };
        let checkpoint = Checkpoint::load(&self.job.state_dir).ok().flatten();
        let checkpoint = checkpoint.filter(|checkpoint| checkpoint.job_id == started.job_id);
        let run =
            Summary { job_id: started.job_id.clone(), ..Summary::new(&self.job.name, Ending::Finished) };
        match self.settle_run(&started, checkpoint.as_ref())? {
            Rows::In(counts, warnings) => {
                Checkpoint::remove(&self.job.state_dir)?;
                self.accept(&started, &Summary { counts, warnings, ..run })?;
                Ok(None)
            }
            Rows::Unknown => {
                let input = inputs.iter().find(|input| input.name == started.name).cloned();
                let input = input
                    .unwrap_or_else(|| Input::at(started.name.clone(), self.places.path(&started.place)));
                let doubt = Error::failed(self.explain_doubt(&input));
                self.list_in_doubt(started, &Summary { ending: Ending::Failed(doubt.clone()), ..run })?;
                tracing::error!("{doubt}");
                self.failed.push(input.name.clone());
                Ok(Some(input.name))
            }
            Rows::NotIn => self.run_again(&started, inputs, checkpoint.filter(|_| start != Start::Restart)),
        }
    }

    /// As a loaded file, it is loaded again only by `--reload`, whatever becomes of its name or the job.
    fn list_in_doubt(&mut self, started: Listed, run: &Summary) -> Result {
        self.end_file(&started, Status::Failed, run);
        Line::stopped(run).record(&self.job.state_dir)?;
        self.list.add(Listed { state: State::Loaded, is_in_doubt: true, ..started })?;
        Checkpoint::remove(&self.job.state_dir)
    }

    fn run_again(
        &mut self,
        started: &Listed,
        inputs: &[Input],
        checkpoint: Option<Checkpoint>,
    ) -> Result<Option<String>> {
        let by_name = inputs.iter().find(|input| input.name == started.name);
        let input =
            by_name.or_else(|| inputs.iter().find(|input| self.places.name(path_of(input)) == started.place));
        let file = input.and_then(|input| self.read_file(input.clone()).ok());
        if let Some(mut file) = file.filter(|file| file.listed.digest == started.digest) {
            let name = file.input.name.clone();
            file.listed.place.clone_from(&started.place);
            self.load(file, Reason::CutOff(checkpoint.map(Box::new)))?;
            return Ok(Some(name));
        }
        // A signal is no reason to give it up.
        self.check_signal()?;
        if input.is_none() {
            tracing::warn!(
                "{} was cut off before any of its rows was kept, and is no longer there",
                started.name
            );
        }
        self.drop_run(started)?;
        Ok(None)
    }

    /// Finds out what has become of the run's rows. If they are in, it does what the run had left to do.
    fn settle_run(&self, started: &Listed, checkpoint: Option<&Checkpoint>) -> Result<Rows> {
        let state_dir = &self.job.state_dir;
        let mut last = None;
        Line::each(state_dir, |line: Line| {
            if line.job_id == started.job_id && line.stopped_at.is_none() {
                last = Some(line);
            }
        })?;
        // A run has its line before it writes any row.
        let Some(line) = last else { return Ok(Rows::NotIn) };

        let settings = self.job.writer_for_file(&started.name)?;
        let mut writer = settings.open(Purpose::Run, &self.handle.watch)?;
        let stored = writer.track(&started.job_id)?;
        if line.finished_at.is_some() {
            writer.forget();
            return Ok(Rows::In(line.counts.unwrap_or_default(), line.warnings));
        }
        let finishing = checkpoint.filter(|checkpoint| checkpoint.phase == Phase::Finishing);
        let rows = complete_output(&*settings, stored, finishing)?;
        if let Rows::In(counts, warnings) = &rows {
            line.finished(*counts, warnings).record(state_dir)?;
            writer.forget();
        }
        Ok(rows)
    }
}

/// For a run that the history doesn't have as finished. `finishing` is its checkpoint, if it had read all its input.
fn complete_output(
    writer: &dyn WriterSettings,
    stored: StoredProgress,
    finishing: Option<&Checkpoint>,
) -> Result<Rows> {
    Ok(match (stored, finishing) {
        // The progress is committed with the rows, and removed only once the history has them.
        (StoredProgress::At(_), Some(finishing)) => Rows::at(&finishing.progress),
        (StoredProgress::At(json), None) => Rows::at(&Progress::from_json(&json)?),
        (StoredProgress::None, _) | (_, None) => Rows::NotIn,
        (StoredProgress::Unsupported, Some(_)) if writer.delivery() == Delivery::Atomic => Rows::Unknown,
        (StoredProgress::Unsupported, Some(finishing)) => {
            let is_in_place = writer.finish_killed(finishing.output)?;
            if is_in_place { Rows::at(&finishing.progress) } else { Rows::NotIn }
        }
    })
}
