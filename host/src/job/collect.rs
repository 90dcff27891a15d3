//! The runs that have no reader: taking dirty rows from another program, and delivering what is left over.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use dirtygate_collect::state::StateDir;
use dirtygate_collect::{Manager, Purpose, Run, lines, stamp};
use dirtygate_connector::{Input, Watch};
use dirtygate_record::error::{Context, Error, ErrorKind, Result};

use super::history::Line;
use super::{Ending, Handle, Job, Paths, Summary};

const TICK: Duration = Duration::from_millis(20);

/// Holds back what is read while the watch is paused.
struct Pausable<'a, R> {
    input: R,
    watch: &'a Watch,
}

impl<R: Read> Read for Pausable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        while self.watch.is_paused.load(SeqCst) && !self.watch.halt.load(SeqCst) {
            std::thread::sleep(TICK);
        }
        Ok(count)
    }
}

fn start(job: &Job, run: Run, handle: &Handle) -> Result<(Arc<Manager>, StateDir)> {
    let collectors = job.dirty.select()?;
    Paths::with_inputs(job, &[]).check()?;
    let state = StateDir::lock(&job.state_dir)?;
    Ok((handle.adopt(Manager::start(&job.dirty, collectors, run, Some(state.clone()))?), state))
}

pub(crate) fn collect(job: &Job, handle: &Handle) -> Result<Summary> {
    let started_at = Some(stamp::now());
    let (manager, state) = &start(job, job.new_run(), handle)?;
    let input = Input::stdin().open(&handle.watch).or_failed("can't read standard input")?;
    let input = BufReader::with_capacity(1 << 16, Pausable { input, watch: &handle.watch });
    let (done, ended) = bounded(1);
    let taken = std::thread::scope(|scope| {
        scope.spawn(move || done.send(lines::take(input, manager)));
        attend_until(&ended, handle, manager)
    });
    let closed = manager.close();
    let ending = match (taken, handle.signal()) {
        (Err(error), Some(signal)) if error.kind() == ErrorKind::Failed => Ending::Interrupted(signal),
        (taken, _) => taken.and(closed).into(),
    };
    let mut summary = Summary::of(manager, ending);
    let recorded = Line { started_at, ..Line::stopped(&summary) }.record(&state.path);
    if let Ending::Finished = summary.ending {
        summary.ending = recorded.into();
    }
    Ok(summary)
}

/// Looks after the run until its reading thread has `ended`, and halts that thread if the run fails.
fn attend_until(ended: &Receiver<Result>, handle: &Handle, manager: &Manager) -> Result {
    loop {
        let received = ended.recv_timeout(TICK);
        let health = handle.attend(manager);
        match received {
            Ok(taken) => return taken,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::failed("the reading thread panicked")),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if health.is_err() {
            handle.watch.halt.store(true, SeqCst);
            let _ = ended.recv();
            return health;
        }
    }
}

pub(crate) fn drain(job: &Job, handle: &Handle) -> Result<Summary> {
    let (manager, _) = &start(job, Run { purpose: Purpose::Drain, ..job.new_run() }, handle)?;
    let closed = manager.shut_down();
    let counts = manager.counts();
    let left = counts.pending + counts.collect_failed;
    let ending = if left == 0 {
        closed.into()
    } else if let Some(signal) = handle.signal() {
        Ending::Interrupted(signal)
    } else {
        let why = closed.err().map(|error| format!(": {error}")).unwrap_or_default();
        Ending::LeftSome(format!("{left} entries are still in {}{why}", job.state_dir.display()))
    };
    Ok(Summary::of(manager, ending))
}
