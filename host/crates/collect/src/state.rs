//! The state folder of a job, and writing a file so that it survives a power loss.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use dirtygate_record::error::{Context, Error, Result};

/// A state folder that this process alone uses, for as long as the value lives.
pub struct StateDir {
    pub path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Where the job `name` keeps its state when `state-dir` isn't set.
    pub fn default_path(name: &str, beside: &Path) -> PathBuf {
        let root = std::env::var_os("DIRTYGATE_STATE_DIR").filter(|root| !root.is_empty());
        // A name is text, not a path.
        let name = name.replace('%', "%25").replace('/', "%2F");
        let name = if name.bytes().all(|byte| byte == b'.') { format!("%{name}") } else { name };
        root.map_or_else(|| beside.join(".dirtygate"), PathBuf::from).join(name)
    }

    pub fn lock(path: &Path) -> Result<Self> {
        dirtygate_record::section::refuse_scheme("state-dir", &path.to_string_lossy())?;
        let place = format!("state-dir {}", path.display());
        create_private_dir(path).or_failed(&place)?;
        let lock = private_file().open(path.join("lock")).or_failed(&place)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::config(format!(
                "{place} is in use by another run; wait for it to end, or give this one its own state-dir"
            ))),
            Err(TryLockError::Error(error)) => Err(error).or_failed(&place),
        }
    }
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    create_dir(path, 0o700)
}

/// Makes a folder and the missing ones above it, each durably.
pub fn create_dir(path: &Path, mode: u32) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|path| *path != "" && !path.is_dir()).collect();
    DirBuilder::new().recursive(true).mode(mode).create(path)?;
    for made in missing {
        sync_parent(made)?;
    }
    Ok(())
}

/// Replaces `path`, so that after any crash it holds either all of `bytes` or what it held before.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_extension("tmp");
    if let Err(error) = write_and_rename(&temporary, path, bytes) {
        let _ = fs::remove_file(&temporary);
        return Err(error);
    }
    sync_parent(path)
}

fn write_and_rename(temporary: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private_file().truncate(true).open(temporary)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(temporary, path)
}

/// Makes the creation, renaming or removal of `path` durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}
