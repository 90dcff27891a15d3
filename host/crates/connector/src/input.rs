//! A file or a pipe of this machine that a job reads. Reading it can be interrupted, and notices a change.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use dirtygate_record::error::Error;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Stamp, Watch};

/// A file, a pipe or standard input.
#[derive(Clone, Debug)]
pub struct Input {
    /// As the user wrote it, or as the glob matched it.
    pub name: String,
    /// `None` is standard input.
    pub path: Option<PathBuf>,
    /// How a regular file was when it was found. Reading fails once it is no longer so.
    pub stamp: Option<Stamp>,
    /// When it was last written, renamed or given another time, in seconds and nanoseconds. No program can set this.
    pub changed: (i64, i64),
}

/// A path as text. Bytes that aren't UTF-8 are written `\xE9`, so that two names stay two.
pub fn path_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}

impl Input {
    /// Standard input.
    pub fn stdin() -> Self {
        Self { name: "-".into(), path: None, stamp: None, changed: (0, 0) }
    }

    /// What is at `path` now.
    pub fn at(name: String, path: PathBuf) -> Self {
        let found = path.metadata().ok();
        Self::found(name, path, found.as_ref())
    }

    /// What has been `found` at `path`.
    pub fn found(name: String, path: PathBuf, found: Option<&Metadata>) -> Self {
        let file = found.filter(|found| found.is_file());
        let changed = file.map_or((0, 0), |file| (file.ctime(), file.ctime_nsec()));
        Self { name, path: Some(path), stamp: file.map(Stamp::of), changed }
    }

    /// Whether it can be read twice.
    pub fn is_file(&self) -> bool {
        self.stamp.is_some()
    }

    /// Its bytes as they are stored.
    pub fn open(&self, watch: &Arc<Watch>) -> io::Result<Watched> {
        let file = match &self.path {
            Some(path) => File::open(path)?,
            None => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        let found = file.metadata()?;
        let stamp = self.stamp.or_else(|| found.is_file().then(|| Stamp::of(&found)));
        Ok(Watched { file, stamp, watch: Arc::clone(watch) })
    }
}

/// An open [`Input`].
pub struct Watched {
    file: File,
    /// `None` for a pipe, which may block.
    stamp: Option<Stamp>,
    watch: Arc<Watch>,
}

impl Watched {
    /// Waits a moment for a pipe.
    fn is_ready(&self) -> bool {
        const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        let mut waiting = [PollFd::new(&self.file, PollFlags::IN)];
        self.stamp.is_some()
            || !matches!(poll(&mut waiting, Some(&PATIENCE)), Ok(0) | Err(rustix::io::Errno::INTR))
    }

    /// Follows each read, so that no record is made of two versions of the file, or of half a line.
    fn check_unchanged(&self) -> io::Result<()> {
        match self.stamp {
            Some(stamp) if stamp != Stamp::of(&self.file.metadata()?) => Err(io::Error::other(
                "it has changed while the job was reading it; once it is complete, run again with --restart",
            )),
            _ => Ok(()),
        }
    }
}

impl Seek for Watched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.watch.halt.load(Relaxed) {
            if self.is_ready() {
                let count = self.file.read(buffer)?;
                self.check_unchanged()?;
                self.watch.bytes_read.fetch_add(count as u64, Relaxed);
                return Ok(count);
            }
        }
        Err(io::Error::other(Error::interrupted()))
    }
}
