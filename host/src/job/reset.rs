//! `dirtygate reset`: clears the counts that a stream's limits are held against.

use dirtygate_collect::state::StateDir;
use dirtygate_collect::{Carryover, Counts};
use dirtygate_connector::{Gaps, Purpose};
use dirtygate_record::error::{Error, Result};

use super::checkpoint::Checkpoint;
use super::resume::catch_up;
use super::{Ending, Handle, Job, Summary};

pub(crate) fn reset(job: &Job, gaps: Gaps, handle: &Handle) -> Result<Summary> {
    let reader = job.reader.clone()?;
    let summary = Summary::new(&job.name, Ending::Finished);
    if reader.keeps_progress() {
        reader.reset_counts(gaps, &handle.watch)?;
    } else if reader.is_stream() {
        reset_checkpoint(job, &summary.job_id, handle)?;
    } else {
        return Err(Error::config(
            "this job reads no stream, so its counts end with its run; run --restart starts it over",
        ));
    }
    Ok(summary)
}

/// The position stays, and passes to the run `job_id`.
fn reset_checkpoint(job: &Job, job_id: &str, handle: &Handle) -> Result {
    let _lock = StateDir::lock(&job.state_dir)?;
    let settings = job.writer.clone()?;
    if let Some(mut checkpoint) = Checkpoint::load(&job.state_dir)? {
        let mut writer = settings.open(Purpose::Run, &handle.watch)?;
        let stored = writer.track(&checkpoint.job_id)?;
        catch_up(&mut checkpoint, &stored, settings.delivery())?;
        checkpoint.job_id = job_id.into();
        checkpoint.progress.counts = Counts::default();
        checkpoint.progress.warnings.clear();
        checkpoint.progress.consecutive = 0;
        checkpoint.progress.carryover = Carryover::default();
        checkpoint.save(&job.state_dir)?;
        writer.forget();
    }
    tracing::info!("the limit counts are cleared");
    Ok(())
}
