//! The runs that have no reader: taking dirty rows from another program, and delivering what is left over.

use std::io::BufReader;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, bounded};

use super::history::Line;
use super::{Ending, Handle, Job, Paths, Summary};
use crate::control::Pausable;
use crate::dirty::{DirtyManager, Purpose, Run, lines};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::reader::Input;
use crate::state::StateDir;

fn start<'a>(job: &Job, run: Run, handle: &'a Handle) -> Result<&'a std::sync::Arc<DirtyManager>> {
    let collectors = job.dirty.select()?;
    Paths::with_inputs(job, &[]).check()?;
    Ok(handle.adopt(DirtyManager::start(&job.dirty, collectors, run, Some(StateDir::lock(&job.state_dir)?))?))
}

pub(crate) fn collect(job: &Job, handle: &Handle) -> Result<Summary> {
    let manager = start(job, job.new_run(), handle)?;
    let input = Input::stdin().open(&handle.watch).or_failed("can't read standard input")?;
    let input = Pausable(input, &handle.watch);
    let (done, ended) = bounded(1);
    let taken = std::thread::scope(|scope| {
        scope.spawn(move || done.send(lines::take(BufReader::with_capacity(1 << 16, input), manager)));
        loop {
            match (ended.recv_timeout(Duration::from_millis(20)), handle.attend(manager)) {
                (Ok(taken), _) => break taken,
                (Err(RecvTimeoutError::Disconnected), _) => {
                    break Err(Error::failed("the reading thread panicked"));
                }
                (_, Ok(())) => {}
                (_, Err(error)) => {
                    handle.watch.halt.store(true, std::sync::atomic::Ordering::SeqCst);
                    let _ = ended.recv();
                    break Err(error);
                }
            }
        }
    });
    // Closing the collectors comes first, since it keeps the state folder locked.
    let _ = manager.close_collectors();
    let recorded = Line::stopped(manager.job_id(), manager.counts()).record(&job.state_dir);
    let closed = manager.close().and(recorded);
    let ending = match (taken, handle.signal()) {
        (Err(error), Some(signal)) if error.kind() == ErrorKind::Failed => Ending::Interrupted(signal),
        (taken, _) => taken.and(closed).into(),
    };
    Ok(Summary::of(manager, ending))
}

pub(crate) fn drain(job: &Job, handle: &Handle) -> Result<Summary> {
    let manager = start(job, Run { purpose: Purpose::Drain, ..job.new_run() }, handle)?;
    let (closed, counts) = (manager.shut_down(), manager.counts());
    let ending = match (counts.pending + counts.collect_failed, closed) {
        (0, closed) => closed.into(),
        (_, _) if let Some(signal) = handle.signal() => Ending::Interrupted(signal),
        (left, closed) => {
            let why = closed.err().map(|error| format!(": {error}")).unwrap_or_default();
            Ending::LeftSome(format!("{left} entries are still in {}{why}", job.state_dir.display()))
        }
    };
    Ok(Summary::of(manager, ending))
}
