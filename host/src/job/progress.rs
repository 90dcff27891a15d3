//! The two places for a run's progress that need nothing of its reader: the checkpoint file, and the writer's
//! transaction.

use std::path::PathBuf;
use std::time::Duration;

use dirtygate_connector::{Occasion, Outputs, Phase, Progress, ProgressStore, Settled};
use dirtygate_record::error::Result;

use super::checkpoint::Checkpoint;

pub(super) struct CheckpointFile {
    pub checkpoint: Checkpoint,
    /// `None` in a dry run, and in a feed's preview.
    pub state_dir: Option<PathBuf>,
    pub interval: Duration,
}

impl ProgressStore for CheckpointFile {
    fn is_due(&self, progress: &Progress, since_saved: Duration) -> bool {
        since_saved >= self.interval && progress.position != self.checkpoint.progress.position
    }

    fn save(&mut self, occasion: Occasion, progress: &Progress, outputs: Outputs) -> Result {
        let Outputs { writer, manager } = outputs;
        manager.make_durable()?;
        writer.sync()?;
        self.checkpoint.output = writer.resume_token();
        self.checkpoint.progress = progress.clone();
        // Entries of a batch that the writer then failed on are counted, but lie past the position.
        if manager.counts().read == progress.counts.read {
            self.checkpoint.progress.counts = manager.counts();
            self.checkpoint.progress.carryover = manager.carryover();
        }
        self.reach(if occasion == Occasion::Last { Phase::Stopped } else { Phase::Running })
    }

    fn reach(&mut self, phase: Phase) -> Result {
        self.checkpoint.phase = phase;
        match &self.state_dir {
            Some(state_dir) => self.checkpoint.save(state_dir),
            None => Ok(()),
        }
    }
}

/// The writer commits the progress with each batch. The file still says which run that is, and its phase.
pub(super) struct WriterTransaction(pub CheckpointFile);

impl ProgressStore for WriterTransaction {
    fn is_due(&self, progress: &Progress, since_saved: Duration) -> bool {
        self.0.is_due(progress, since_saved)
    }

    fn save(&mut self, occasion: Occasion, progress: &Progress, outputs: Outputs) -> Result {
        self.0.save(occasion, progress, outputs)
    }

    fn reach(&mut self, phase: Phase) -> Result {
        self.0.reach(phase)
    }

    /// A commit moves the position past the batch's entries, so they must be safe first.
    fn commit(&mut self, settled: Settled, progress: &mut Progress, outputs: Outputs) -> Result {
        let Outputs { writer, manager } = outputs;
        if !settled.dirty.is_empty() {
            manager.make_durable()?;
            // Only now is it known which of them are unrecoverable.
            progress.counts.unrecoverable = manager.counts().unrecoverable;
            progress.carryover = manager.carryover();
        }
        writer.commit(&progress.to_json())
    }
}
