//! Settles what the last command has left unfinished, before any other file is touched.

use dirtygate_collect::Counts;
use dirtygate_connector::{Delivery, Input, Phase, Progress, Purpose, StoredProgress};
use dirtygate_record::error::{Error, Result};

use super::Feed;
use super::file::{FeedFile, path_of, reload_command};
use super::list::Listed;
use super::load::Reason;
use crate::job::ends::Ends;
use crate::job::history::Line;
use crate::job::resume::NextRun;
use crate::job::{Checkpoint, Ending, Start, Summary};

/// What has become of the rows of a run that was cut off.
enum Rows {
    In(Counts),
    NotIn,
    /// It was about to commit them, and the table keeps no progress.
    Unknown,
}

impl Feed<'_> {
    /// Fails if a run without `each-file` has loaded some of its rows, since each file would be loaded whole.
    pub(super) fn refuse_half_done_load(&self) -> Result {
        let job = self.job;
        let Ok(Some(earlier)) = Checkpoint::load(&job.state_dir) else { return Ok(()) };
        let ends = &Ends::new(job.reader.clone()?, job.writer.clone()?, Vec::new())?;
        let next = NextRun { job, ends, fingerprint: &ends.fingerprint(job), watch: &self.handle.watch };
        let is_unfinished = earlier.phase != Phase::Finished && !earlier.fingerprint.is_each_file();
        if is_unfinished && ends.writer.adds_to_table() && next.may_have_written(earlier)? {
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
        let rows = self.find_rows(&started, checkpoint.as_ref())?;
        let run =
            Summary { job_id: started.job_id.clone(), ..Summary::new(&self.job.name, Ending::Finished) };
        if let Rows::In(counts) = rows {
            Checkpoint::remove(&self.job.state_dir)?;
            self.accept(&started, &Summary { counts, ..run })?;
            return Ok(None);
        }

        let Some(mut file) = self.find_again(&started, inputs) else {
            // A signal is no reason to give it up.
            self.check_signal()?;
            self.drop_run(&started)?;
            return Ok(None);
        };
        let name = file.input.name.clone();
        if let Rows::Unknown = rows {
            let why = Error::failed(format!(
                "its run was cut off as it committed, and without dirtygate_checkpoint only you can tell whether the \
                 table has its rows; if it hasn't, load it with: {}",
                reload_command(self.job, &file.input)
            ));
            file.listed.job_id = started.job_id;
            self.reject(&file, &Summary { ending: Ending::Failed(why.clone()), ..run }, &why)?;
        } else {
            let checkpoint = checkpoint.filter(|_| start != Start::Restart);
            self.load(file, Reason::CutOff(checkpoint.map(Box::new)))?;
        }
        Ok(Some(name))
    }

    /// The file, if it is still there with the same bytes.
    fn find_again(&self, started: &Listed, inputs: &[Input]) -> Option<FeedFile> {
        let by_name = inputs.iter().find(|input| input.name == started.name);
        let input = by_name
            .or_else(|| inputs.iter().find(|input| self.places.name(path_of(input)) == started.place))?;
        let file = FeedFile::read(input.clone(), &self.places, &self.handle.watch).ok()?;
        (file.listed.place == started.place && file.listed.digest == started.digest).then_some(file)
    }

    /// Where the rows are in, the history says so afterwards.
    fn find_rows(&self, started: &Listed, checkpoint: Option<&Checkpoint>) -> Result<Rows> {
        let state_dir = &self.job.state_dir;
        let mut last = None;
        Line::each(state_dir, |line: Line| {
            if line.job_id == started.job_id && line.stopped_at.is_none() {
                last = Some(line);
            }
        })?;
        // A run has its line before it writes any row.
        let Some(line) = last else { return Ok(Rows::NotIn) };

        let settings = self.job.for_file(&started.name)?.writer?;
        let mut writer = settings.open(Purpose::Run, &self.handle.watch)?;
        let finishing = checkpoint.filter(|checkpoint| checkpoint.phase == Phase::Finishing);
        let rows = match (writer.track(&started.job_id)?, finishing) {
            _ if line.finished_at.is_some() => Rows::In(line.counts.unwrap_or_default()),
            // The progress is committed with the rows, and removed only once the history has them.
            (StoredProgress::At(_), Some(finishing)) => Rows::In(finishing.progress.counts),
            (StoredProgress::At(json), None) => Rows::In(Progress::from_json(&json)?.counts),
            (StoredProgress::Unsupported, Some(_)) if settings.delivery() == Delivery::Atomic => {
                Rows::Unknown
            }
            (StoredProgress::Unsupported, Some(finishing)) if settings.finish_killed(finishing.output)? => {
                Rows::In(finishing.progress.counts)
            }
            _ => Rows::NotIn,
        };
        if let Rows::In(counts) = rows {
            if line.finished_at.is_none() {
                line.finished(counts).record(state_dir)?;
            }
            writer.forget();
        }
        Ok(rows)
    }
}
