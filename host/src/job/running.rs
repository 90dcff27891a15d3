//! A run under way: settles batches, saves its progress, and ends in one of the ways that a run can.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use dirtygate_connector::{Boundedness, Delivery, Occasion, Phase, perf};
use dirtygate_record::error::{Error, ErrorKind, Result};

use super::ends::Ends;
use super::history::{Cut, Line};
use super::pipeline::{Checkers, Intake, Next, Pipeline};
use super::settle::Settler;
use super::{Ending, Handle, Job, Summary};

/// How long the settling thread waits for a batch before it looks at signals and the clock.
const PATIENCE: Duration = Duration::from_millis(20);

pub(super) struct Running<'a> {
    pub job: &'a Job,
    pub ends: &'a Ends,
    pub handle: &'a Handle,
    pub settler: Settler<'a>,
    pub is_dry: bool,
    pub void_past: Option<Cut>,
}

impl Running<'_> {
    pub fn run(mut self, intake: Intake) -> Summary {
        let manager = self.settler.manager;
        let read = self.read(intake);
        let read = self.settle_what_is_sent(read);
        self.handle.watch.halt.store(true, SeqCst);
        let stored = self.store_the_rest();

        let ending = if read.is_ok() && stored.is_ok() {
            self.finish()
        } else {
            let ending = self.end_early(read, stored);
            if self.ends.writer.delivery() == Delivery::Atomic && !self.is_dry && self.job.feed.is_none() {
                tracing::warn!("the load is atomic, so the rows counted as written are rolled back");
            }
            self.record_stop(&ending);
            ending
        };
        let _ = manager.shut_down();
        Summary { ignored_lines: self.settler.progress.ignored_lines, ..Summary::of(manager, ending) }
    }

    fn read(&mut self, mut intake: Intake) -> Result {
        self.record(&Line { void_past: self.void_past, ..self.history() })?;
        self.settler.store.reach(Phase::Running)?;
        if let Some(layout) = &intake.layout {
            self.settler.begin(layout)?;
        }
        self.settler.check_earlier_counts()?;

        if self.settler.writer.max_rows_ahead() > 0 {
            intake.reader.shorten_batches();
        }
        let is_awaited = self.settler.writer.may_refuse() && self.settler.writer.max_rows_ahead() == 0;
        let checkers = if is_awaited { Checkers::Apart } else { Checkers::WithEnds };
        let mut pipeline = Pipeline::start(intake, &self.settler.plan, self.job.threads, checkers)?;
        let mut saved_at = Instant::now();
        loop {
            self.handle.attend(self.settler.manager)?;
            match pipeline.next(PATIENCE)? {
                Next::Batch(checked) => {
                    let _span = perf::span("consumer_loop");
                    self.settler.settle(*checked)?;
                }
                Next::Idle => {}
                Next::End { ignored_lines } => {
                    self.settler.catch_up()?;
                    self.settler.progress.ignored_lines = ignored_lines;
                    break;
                }
            }
            self.settler.settle_answered()?;
            self.settler.writer.tick()?;
            if self.settler.store.is_due(&self.settler.progress, saved_at.elapsed()) {
                self.settler.save(Occasion::Due)?;
                saved_at = Instant::now();
            }
        }
        self.settler.begin_if_empty()?;
        self.check_record_count()?;
        self.settler.check_share()
    }

    /// That counts, whatever has ended the reading. What goes wrong with it outranks a signal.
    fn settle_what_is_sent(&mut self, read: Result) -> Result {
        let settled = self.settler.catch_up();
        match &read {
            Err(error) if error.kind() == ErrorKind::Interrupted => settled.and(read),
            _ => read.and(settled),
        }
    }

    fn check_record_count(&self) -> Result {
        let read = self.settler.manager.counts().read;
        self.job.check_record_count(read)?;
        if read == 0 {
            match &self.ends.inputs[..] {
                [file] if self.job.feed.is_some() => tracing::warn!("{} has no records", file.name),
                _ => tracing::warn!("the input has no records"),
            }
        }
        Ok(())
    }

    /// Delivers the entries, saves the progress and closes the collectors. Each step is tried whatever has failed.
    fn store_the_rest(&mut self) -> Result {
        let manager = self.settler.manager;
        let mut saved_early = Ok(());
        if manager.tally.spool_bytes.get() > 0 {
            saved_early = self.settler.save(Occasion::BeforeWaiting);
        }
        let delivered = manager.flush();
        let saved = self.settler.save(Occasion::Last);
        let closed = manager.close_collectors();
        saved_early.and(delivered).and(closed).and(saved)
    }

    /// How a run ends in which reading or storing has failed, or was interrupted.
    fn end_early(&mut self, read: Result, stored: Result) -> Ending {
        let Some(signal) = self.handle.signal() else {
            return match read {
                Ok(()) => stored.into(),
                Err(error) => fail(error, stored),
            };
        };
        let unreported = match read {
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                if self.ends.reader.is_stream() {
                    return self.close_stream(stored, signal);
                }
                stored
            }
            // A limit or a wrong setting would have stopped the run anyway.
            Err(error) if error.kind() != ErrorKind::Failed => return fail(error, stored),
            read => read.and(stored),
        };
        if let Err(error) = unreported {
            tracing::error!("{error}");
        }
        Ending::Interrupted(signal)
    }

    /// A stream has no end, so being closed is how it finishes.
    fn close_stream(&mut self, stored: Result, signal: i32) -> Ending {
        match stored.and_then(|()| self.settler.writer.close()) {
            Ok(()) if self.ends.reader.boundedness() == Boundedness::StopsAtEnd => {
                Ending::Interrupted(signal)
            }
            closed => closed.into(),
        }
    }

    fn finish(&mut self) -> Ending {
        if let Err(error) = self.publish() {
            let ending = Ending::Failed(error);
            self.record_stop(&ending);
            return ending;
        }
        if let Err(error) = self.settler.store.reach(Phase::Finished) {
            return Ending::Failed(error);
        }
        self.settler.writer.forget();
        if let Some(keys) = self.settler.keys.take() {
            keys.finish(self.job, self.settler.manager.counts().dirty);
        }
        Ending::Finished
    }

    fn publish(&mut self) -> Result {
        if let Some(keys) = &mut self.settler.keys {
            keys.end()?;
        }
        self.settler.store.reach(Phase::Finishing)?;
        self.settler.writer.finish()?;
        let manager = self.settler.manager;
        let line = self.history().finished(manager.counts(), &self.settler.progress.warnings);
        self.record(&Line { faults: manager.tally.groups(), ..line })
    }

    fn history(&self) -> Line {
        self.ends.history(self.job, self.settler.manager.job_id())
    }

    fn record(&self, line: &Line) -> Result {
        if self.is_dry { Ok(()) } else { line.record(&self.job.state_dir) }
    }

    /// Without this line, only `history` and a report's count of missing entries fall short.
    fn record_stop(&self, ending: &Ending) {
        let _ = self.record(&Line::stopped(&Summary::of(self.settler.manager, ending.clone())));
    }
}

/// Ends with `error`, and logs what else has failed since.
fn fail(error: Error, stored: Result) -> Ending {
    if let Err(other) = stored
        && other != error
    {
        tracing::error!("{other}");
    }
    Ending::Failed(error)
}
