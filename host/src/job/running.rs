//! A run under way: settles batches, saves checkpoints, and ends in one of the ways that a run can.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Phase};
use super::history::Line;
use super::pipeline::{Feed, Next, Pipeline};
use super::resume::Ends;
use super::settle::Settler;
use super::{Ending, Handle, Job};
use crate::control::perf;
use crate::error::{Error, ErrorKind, Result};

/// How long the settling thread waits for a batch before it looks at signals and the clock.
const PATIENCE: Duration = Duration::from_millis(20);

pub(super) struct Running<'a> {
    pub job: &'a Job,
    pub ends: &'a Ends,
    pub handle: &'a Handle,
    pub settler: Settler<'a>,
    pub checkpoint: Checkpoint,
    /// Where the checkpoint is kept; `None` in a dry run or a consumer group.
    pub state_dir: Option<&'a Path>,
    pub is_dry: bool,
}

impl Running<'_> {
    pub fn run(mut self, feed: Feed) -> Ending {
        let read = self
            .record(&self.ends.history(self.job, &self.checkpoint))
            .and_then(|()| self.reach(Phase::Running))
            .and_then(|()| self.read(feed))
            .and_then(|()| self.judge_end());
        self.end(read)
    }

    fn read(&mut self, feed: Feed) -> Result {
        let (manager, if_empty) = (self.settler.manager, feed.blueprint.of_nothing());
        feed.layout.as_ref().map_or(Ok(()), |layout| self.settler.begin(layout))?;
        // A limit that stopped the earlier run stops this one too, unless it was raised.
        manager.with_meter(|meter| {
            if meter.reading.dirty > 0 { meter.limits.judge(meter.reading) } else { Ok(()) }
        })?;
        #[cfg(feature = "kafka")]
        self.settler.group.as_ref().map_or(Ok(()), super::group::Group::check)?;
        let (mut pipeline, mut saved_at) =
            (Pipeline::start(feed, &self.settler.plan, self.job.threads)?, Instant::now());
        loop {
            self.handle.attend(manager)?;
            match pipeline.next(PATIENCE)? {
                Next::Batch(checked) => {
                    let _span = perf::span("consumer_loop");
                    self.settler.settle(*checked)?;
                }
                Next::Idle => {}
                Next::End => return self.settler.begin(&if_empty),
            }
            self.settler.writer.tick()?;
            #[cfg(feature = "kafka")]
            if let Some(group) = &self.settler.group {
                if saved_at.elapsed() >= self.job.checkpoint_interval || group.member.awaits_commit() {
                    group.check()?;
                    self.commit_offsets(false)?;
                    saved_at = Instant::now();
                }
                continue;
            }
            if saved_at.elapsed() >= self.job.checkpoint_interval
                && self.settler.progress.position != self.checkpoint.progress.position
            {
                self.save(Phase::Running)?;
                saved_at = Instant::now();
            }
        }
    }

    fn judge_end(&self) -> Result {
        let (read, min) = (self.settler.manager.counts().read, self.ends.reader.min_records);
        if read < min {
            return Err(Error::failed(format!(
                "the input has {read} records, fewer than reader.min-records = {min}"
            )));
        }
        if read == 0 {
            tracing::warn!("the input has no records");
        }
        #[cfg(feature = "kafka")]
        self.settler.group.as_ref().map_or(Ok(()), super::group::Group::judge_end)?;
        self.settler.manager.with_meter(|meter| meter.end())
    }

    fn record(&self, line: &Line) -> Result {
        if self.is_dry { Ok(()) } else { line.record(&self.job.state_dir) }
    }

    fn reach(&mut self, phase: Phase) -> Result {
        self.checkpoint.phase = phase;
        self.state_dir.map_or(Ok(()), |state_dir| self.checkpoint.save(state_dir))
    }

    /// Both ends are durable before the checkpoint that covers them is.
    fn save(&mut self, phase: Phase) -> Result {
        let manager = self.settler.manager;
        if !manager.make_durable() {
            return manager.health();
        }
        self.settler.writer.sync()?;
        let output = self.settler.writer.written();
        self.checkpoint.output_bytes = output.len;
        self.checkpoint.output_crc32 = Some(output.crc32);
        self.checkpoint.progress = self.settler.progress.clone();
        // Entries of a batch that the writer then failed on are counted, but lie past the position.
        if manager.counts().read == self.checkpoint.progress.counts.read {
            self.checkpoint.progress.counts = manager.counts();
            self.checkpoint.progress.carryover = manager.carryover();
        }
        self.reach(phase)
    }

    /// An offset moves only once the writer and the collectors have all that is before it.
    #[cfg(feature = "kafka")]
    fn commit_offsets(&mut self, is_last: bool) -> Result {
        let _span = perf::span("consumer_loop.commit_offset");
        let Settler { manager, group: Some(group), writer, .. } = &mut self.settler else { return Ok(()) };
        let is_stored = manager.make_durable()
            && (group.trusts_spool || manager.tally.spool_bytes.get() == 0 && manager.health().is_ok());
        let synced = writer.sync();
        if is_stored && synced.is_ok() {
            group.member.secure();
        }
        if is_last {
            let committed = group.member.commit_at_last();
            group.member.leave();
            return synced.and(committed);
        }
        synced.and(group.member.commit_in_time())
    }

    fn end(&mut self, read: Result) -> Ending {
        self.handle.watch.halt.store(true, SeqCst);
        let manager = self.settler.manager;
        // Waiting out an outage takes a while, and a kill meanwhile should not cost the run.
        let saved = if manager.tally.spool_bytes.get() > 0 { self.save(Phase::Running) } else { Ok(()) };
        let delivered = saved.and(manager.flush());
        let saved = self.save(Phase::Stopped);
        #[cfg(feature = "kafka")]
        let saved = saved.and(self.commit_offsets(true));
        let stored = delivered.and(manager.close_collectors()).and(saved);
        let is_halted = read.as_ref().is_err_and(|error| *error == crate::reader::interrupted());
        let also = |stored: Result, error: Option<&Error>| {
            stored.err().filter(|also| Some(also) != error).inspect(|also| tracing::error!("{also}"))
        };
        let ending = match (read, stored, self.handle.signal()) {
            (Ok(()), Ok(()), _) => self.finish().into(),
            // A stream has no end, so being closed is how it finishes.
            (_, stored, Some(signal)) if is_halted && self.ends.reader.is_stream() => {
                match stored.and_then(|()| self.settler.writer.close()) {
                    Ok(()) if self.ends.reader.stops_at_end() => Ending::Interrupted(signal),
                    closed => closed.into(),
                }
            }
            (Err(error), stored, signal) if signal.is_none() || error.kind() != ErrorKind::Failed => {
                also(stored, Some(&error));
                Ending::Failed(error)
            }
            (read, stored, Some(signal)) => {
                also(if is_halted { stored } else { read.and(stored) }, None);
                Ending::Interrupted(signal)
            }
            (read, stored, None) => read.and(stored).into(),
        };
        if self.ends.writer.is_atomic() && self.state_dir.is_some() && self.checkpoint.phase == Phase::Stopped
        {
            tracing::warn!("the load is atomic, so the rows counted as written are rolled back");
        }
        if self.checkpoint.phase != Phase::Finished {
            // Without this line, only a report's count of missing entries falls short.
            let _ = self.record(&Line::stopped(&self.checkpoint.job_id, manager.counts()));
        }
        let _ = manager.shut_down();
        ending
    }

    fn finish(&mut self) -> Result {
        self.reach(Phase::Finishing)?;
        self.settler.writer.finish()?;
        self.record(&self.ends.history(self.job, &self.checkpoint).finished(self.settler.manager.counts()))?;
        self.reach(Phase::Finished)?;
        self.settler.writer.forget();
        Ok(())
    }
}
