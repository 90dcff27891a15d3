//! Keeps `dismiss` and `prune` apart from each other, and from the commands that read entries back.
//!
//! It is not the state folder's own lock, so a run neither waits for these commands nor holds them up.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dirtygate_collect::state;
use dirtygate_record::error::{Context, Error, Result};

use crate::job::{Handle, Job, ledger_files};

const TICK: Duration = Duration::from_millis(20);

/// It is held for as long as the value lives.
pub(crate) struct LedgerLock {
    _file: Option<File>,
}

fn path(job: &Job) -> PathBuf {
    job.state_dir.join("ledger.lock")
}

fn create(job: &Job) -> Result<File> {
    let open = || {
        state::create_private_dir(&job.state_dir)?;
        state::private_file().read(true).open(path(job))
    };
    open().or_failed(format!("state-dir {}", job.state_dir.display()))
}

impl LedgerLock {
    /// For a command that writes nothing to `state-dir`.
    pub fn to_read(job: &Job, handle: &Handle) -> Result<Self> {
        match File::open(path(job)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self { _file: None }),
            file => Self::wait(file.or_failed(path(job).display())?, File::try_lock_shared, handle),
        }
    }

    /// For a replay, which the state folder's lock keeps apart from other replays.
    pub fn to_replay(job: &Job, handle: &Handle) -> Result<Self> {
        Self::wait(create(job)?, File::try_lock_shared, handle)
    }

    pub fn to_change(job: &Job, handle: &Handle) -> Result<Self> {
        let lock = Self::wait(create(job)?, File::try_lock, handle)?;
        if ledger_files::is_unsettled(&job.state_dir)? {
            return Err(Error::config(
                "a replay was cut short, so it is not known which entries it has resolved; replay again first",
            ));
        }
        let folder = job.state_dir.join("ledger");
        state::create_private_dir(&folder).or_failed(folder.display())?;
        Ok(lock)
    }

    fn wait(
        file: File,
        try_lock: fn(&File) -> std::result::Result<(), TryLockError>,
        handle: &Handle,
    ) -> Result<Self> {
        let mut has_said = false;
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(Self { _file: Some(file) }),
                Err(TryLockError::Error(error)) => return Err(error).or_failed("can't lock the ledger"),
                Err(TryLockError::WouldBlock) if handle.watch.halt.load(Relaxed) => {
                    return Err(Error::interrupted());
                }
                Err(TryLockError::WouldBlock) => {}
            }
            if !has_said {
                has_said = true;
                tracing::info!("waiting for another command that works on this job's entries");
            }
            std::thread::sleep(TICK);
        }
    }
}
