//! One run over a finite input, from its checkpoint to its summary.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Fingerprint, Phase};
use super::pipeline::{Next, Pipeline};
use super::settle::Settler;
use super::work::Plan;
use super::{Ending, Handle, Job, Summary, clash};
use crate::dirty::{DirtyManager, Run};
use crate::error::{Error, ErrorKind, Result};
use crate::reader::{self, FileReader, FileSettings, Input, Origin, Reader};
use crate::record::Shape;
use crate::state::StateDir;
use crate::writer::{self, Output, Target};

/// How long the settling thread waits for a batch before it looks at signals and the clock.
const PATIENCE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    Fresh,
    Resume,
    Restart,
    DryRun,
}

fn fingerprint(
    job: &Job,
    inputs: &[Input],
    settings: &FileSettings,
    writer: &writer::Settings,
) -> Result<Fingerprint> {
    let mut fingerprint = Fingerprint::default();
    inputs.iter().try_for_each(|input| fingerprint.add_input(input))?;
    for column in &job.columns {
        fingerprint.add(format!("[columns] \"{}\"", column.name), column.rules());
    }
    fingerprint.add("the order of [columns]", job.declared().join(","));
    settings.describe().into_iter().for_each(|(key, value)| fingerprint.add(format!("reader.{key}"), value));
    fingerprint.add("the writer", writer.describe());
    Ok(fingerprint)
}

/// The checkpoint to go on from, if there is one and it is of this input.
fn earlier_run(state_dir: &Path, now: &Fingerprint, inputs: &[Input]) -> Result<Option<Checkpoint>> {
    // What came through a pipe can't be told from new input.
    let Some(earlier) = Checkpoint::load(state_dir)?.filter(|_| inputs.iter().all(Input::is_file)) else {
        return Ok(None);
    };
    match now.change_since(&earlier.fingerprint) {
        None => Ok(Some(earlier)),
        Some(_) if earlier.phase != Phase::Running => Ok(None),
        Some(change) => Err(Error::config(format!(
            "can't resume the unfinished run: {change} since it began; pass --restart to start over"
        ))),
    }
}

pub(crate) fn run(job: &Job, start: Start, handle: &Handle) -> Result<Summary> {
    let (reader_settings, mut writer) = (job.reader.clone()?, job.writer.clone()?);
    let (collectors, declared) = (job.dirty.select()?, job.declared());
    let Origin::Files(files) = &reader_settings.origin;
    let inputs = Input::expand(&files.pattern, &files.base)?;
    let output = if let Target::File(output) = &writer.target { Some(output) } else { None };
    clash::check(&job.path, Some((files, &inputs)), output, &collectors)?;
    let state = (start != Start::DryRun).then(|| StateDir::lock(&job.state_dir)).transpose()?;
    let fingerprint = fingerprint(job, &inputs, &files.settings, &writer)?;
    let earlier =
        if start == Start::Resume { earlier_run(&job.state_dir, &fingerprint, &inputs)? } else { None };
    if let Some(done) = earlier.as_ref().filter(|earlier| earlier.phase != Phase::Running) {
        if done.phase == Phase::Finishing {
            writer.finish_again()?;
            Checkpoint { phase: Phase::Finished, ..done.clone() }.save(&job.state_dir)?;
        }
        tracing::info!("this input was finished by an earlier run, so there is nothing to do");
        return Ok(Summary {
            job_id: done.job_id.clone(),
            counts: done.counts,
            ..Summary::new(&job.name, Ending::Finished)
        });
    }
    if earlier.is_some() && matches!(output, Some(Output::Stdout | Output::Device(_))) {
        tracing::warn!(
            "a pipe can't be rewound: after a kill, the records since the last checkpoint are written again"
        );
    }

    let sizes = inputs.iter().map(|input| {
        input.path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |found| found.len())
    });
    handle.total_bytes.store(sizes.sum(), SeqCst);
    let mut reader = match FileReader::open(inputs, &files.settings, &declared, &handle.watch) {
        Err(_) if let Some(signal) = handle.signal() => {
            return Ok(Summary::new(&job.name, Ending::Interrupted(signal)));
        }
        opened => Box::new(opened?),
    };
    let (run, is_resumed) = (job.new_run(), earlier.is_some());
    let checkpoint = earlier.unwrap_or_else(|| Checkpoint::new(&run.job_id, fingerprint));
    checkpoint.position.as_ref().map_or(Ok(()), |position| reader.resume_after(position))?;
    let run = Run {
        job_id: checkpoint.job_id.clone(),
        before: checkpoint.counts,
        consecutive: checkpoint.consecutive,
        may_repeat: is_resumed,
        ..run
    };
    let shape = match (&checkpoint.columns, reader.header()) {
        _ if !writer.format.fixes_columns() => Some(Shape::open(&declared)),
        (Some(names), _) => Some(Shape::new(names.clone(), &declared, true)),
        (None, found) => found.map(|found| Shape::fixed(found, &declared)),
    };

    let state_dir = state.as_ref().map(|_| job.state_dir.as_path());
    let manager = handle.adopt(DirtyManager::start(&job.dirty, collectors, run, state)?);
    match state_dir {
        // It is saved before the output is cut back, so that no checkpoint outlives what it covers.
        Some(state_dir) if !is_resumed => checkpoint.save(state_dir)?,
        Some(_) => {}
        None => writer.target = Target::Discard,
    }
    let (position, consecutive) = (checkpoint.position.clone(), checkpoint.consecutive);
    let settler = Settler {
        manager,
        writer: writer.open(checkpoint.output_bytes)?,
        format: writer.format,
        shape: None,
        position,
        consecutive,
    };
    let mut running = Running { job, handle, settler, checkpoint, state_dir };
    let read = running.read(reader, shape.map(Arc::new)).and_then(|()| running.judge_end(&reader_settings));
    Ok(Summary::of(manager, running.end(read)))
}

struct Running<'a> {
    job: &'a Job,
    handle: &'a Handle,
    settler: Settler<'a>,
    checkpoint: Checkpoint,
    /// `None` in a dry run.
    state_dir: Option<&'a Path>,
}

impl Running<'_> {
    fn read(&mut self, reader: Box<dyn Reader>, shape: Option<Arc<Shape>>) -> Result {
        let manager = self.settler.manager;
        shape.as_ref().map_or(Ok(()), |shape| self.settler.begin(shape))?;
        // A limit that stopped the earlier run stops this one too, unless it was raised.
        manager.with_meter(|meter| {
            if meter.reading.dirty > 0 { meter.limits.judge(meter.reading) } else { Ok(()) }
        })?;
        let plan =
            Plan { run: manager.run.clone(), columns: self.job.columns.clone(), format: self.settler.format };
        let (pipeline, mut saved_at) =
            (Pipeline::start(reader, plan, shape, self.job.threads)?, Instant::now());
        loop {
            self.handle.attend(manager)?;
            match pipeline.next(PATIENCE)? {
                Next::Batch(checked) => self.settler.settle(*checked)?,
                Next::Idle => {}
                Next::End => return self.settler.begin(&Arc::new(Shape::fixed(&[], &self.job.declared()))),
            }
            if saved_at.elapsed() >= self.job.checkpoint_interval
                && self.settler.position != self.checkpoint.position
            {
                self.save(Phase::Running)?;
                saved_at = Instant::now();
            }
        }
    }

    fn judge_end(&self, reader: &reader::Settings) -> Result {
        let (read, min) = (self.settler.manager.counts().read, reader.min_records);
        if read < min {
            return Err(Error::failed(format!(
                "the input has {read} records, fewer than reader.min-records = {min}"
            )));
        }
        if read == 0 {
            tracing::warn!("the input has no records");
        }
        self.settler.manager.with_meter(|meter| meter.end())
    }

    /// Both ends are durable before the checkpoint that covers them is.
    fn save(&mut self, phase: Phase) -> Result {
        let (Some(state_dir), Settler { manager, .. }) = (self.state_dir, &self.settler) else {
            return Ok(());
        };
        if !manager.make_durable() {
            return manager.health();
        }
        self.checkpoint.counts = manager.counts();
        self.checkpoint.output_bytes = self.settler.writer.sync()?;
        self.checkpoint.columns =
            self.settler.shape.as_ref().filter(|shape| shape.is_fixed).map(|shape| shape.names.clone());
        (self.checkpoint.position, self.checkpoint.consecutive) =
            (self.settler.position.clone(), self.settler.consecutive);
        self.checkpoint.phase = phase;
        self.checkpoint.save(state_dir)
    }

    fn end(&mut self, read: Result) -> Ending {
        self.handle.watch.halt.store(true, SeqCst);
        let manager = self.settler.manager;
        // Waiting out an outage takes a while, and a kill meanwhile should not cost the run.
        let flushed = if manager.tally.spool_bytes.get() > 0 { self.save(Phase::Running) } else { Ok(()) };
        let delivered = flushed.and(manager.flush());
        let saved = self.save(Phase::Running);
        let stored = delivered.and(manager.close_collectors()).and(saved);
        let ending = match (read, stored, self.handle.signal()) {
            (Ok(()), Ok(()), _) => self.finish().into(),
            (Err(error), stored, _) if error.kind() == ErrorKind::Limit => {
                stored.unwrap_or_else(|also| tracing::error!("{also}"));
                Ending::Failed(error)
            }
            (_, stored, Some(signal)) => {
                stored.unwrap_or_else(|also| tracing::warn!("{also}"));
                Ending::Interrupted(signal)
            }
            (Err(error), stored, None) => {
                stored.err().filter(|also| *also != error).inspect(|also| tracing::error!("{also}"));
                Ending::Failed(error)
            }
            (Ok(()), Err(error), None) => Ending::Failed(error),
        };
        let _ = manager.shut_down();
        ending
    }

    fn finish(&mut self) -> Result {
        let state_dir = self.state_dir;
        let mut reach = |phase| {
            self.checkpoint.phase = phase;
            state_dir.map_or(Ok(()), |state_dir| self.checkpoint.save(state_dir))
        };
        reach(Phase::Finishing)?;
        self.settler.writer.finish()?;
        reach(Phase::Finished)
    }
}
