//! `dirtygate reset`: clears the counts that a stream's limits are held against.

use super::checkpoint::Checkpoint;
use super::{Ending, Handle, Job, Summary};
use crate::dirty::Counts;
use crate::error::{Error, Result};
use crate::state::StateDir;

pub(crate) fn reset(job: &Job, skips_gaps: bool, handle: &Handle) -> Result<Summary> {
    let (reader, summary) = (job.reader.clone()?, Summary::new(&job.name, Ending::Finished));
    #[cfg(feature = "kafka")]
    if let Some(subscription) = reader.subscription() {
        crate::kafka::reset(subscription, skips_gaps, &handle.watch)?;
        tracing::info!("the limit counts of the group {} are cleared", subscription.group);
        return Ok(summary);
    }
    if !reader.is_stream() {
        return Err(Error::config(
            "this job reads no stream, so its counts end with its run; run --restart starts it over",
        ));
    }
    let (_lock, writer) = (StateDir::lock(&job.state_dir)?, job.writer.clone()?);
    if let Some(mut checkpoint) = Checkpoint::load(&job.state_dir)? {
        let mut opened = writer.open(true, &handle.watch)?;
        super::resume::catch_up(&mut checkpoint, &mut *opened, &writer)?;
        (checkpoint.job_id, checkpoint.progress.counts, checkpoint.progress.consecutive) =
            (summary.job_id.clone(), Counts::default(), 0);
        checkpoint.progress.carryover = Default::default();
        checkpoint.save(&job.state_dir)?;
        opened.forget();
    }
    tracing::info!("the limit counts are cleared");
    Ok(summary)
}
