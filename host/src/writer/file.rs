//! Writes a file as `PATH.part` and renames it when the job has finished. Pipes and devices are written
//! directly.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::num::NonZero;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, fadvise};

use super::{Refusal, Rows, Writer};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::record::Destination;
use crate::state::{create_dir, sync_parent};

/// The disk is given this many bytes at a time as the file grows, so that a checkpoint has little to wait for.
const WRITE_BACK: u64 = 4 << 20;

/// Where a file writer's bytes go.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Output {
    Stdout,
    Device(PathBuf),
    File(PathBuf),
}

impl Output {
    pub fn of(path: PathBuf) -> Self {
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
            .iter()
            .any(|special| path.starts_with(special));
        match path.metadata() {
            Ok(found) if is_descriptor || !found.is_file() => Self::Device(path),
            // Renaming over a link would replace the link, and leave its file as it was.
            _ => Self::File(if path.is_symlink() { path.canonicalize().unwrap_or(path) } else { path }),
        }
    }
}

pub(crate) fn part_path(path: &Path) -> PathBuf {
    let mut part = OsString::from(path);
    part.push(".part");
    part.into()
}

pub(super) struct FileWriter {
    output: Output,
    file: Option<File>,
    len: u64,
    /// The part starts as a copy of the file that it will replace.
    is_adding: bool,
}

impl FileWriter {
    /// Keeps the first `kept` bytes of the part, which an earlier run has synced.
    pub fn new(output: Output, kept: u64, is_adding: bool) -> Self {
        Self { output, file: None, len: kept, is_adding }
    }

    fn name(&self) -> String {
        match &self.output {
            Output::Stdout => "standard output".into(),
            Output::Device(path) => path.display().to_string(),
            Output::File(path) => part_path(path).display().to_string(),
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        let kind = if error.kind() == io::ErrorKind::BrokenPipe {
            ErrorKind::OutputClosed
        } else {
            ErrorKind::Failed
        };
        Error::new(kind, format!("can't write {}: {error}", self.name()))
    }

    fn open_part(&self, path: &Path) -> Result<File> {
        let (part, name, failed) = (part_path(path), self.name(), |error| self.failed(error));
        if self.len > 0 && part.metadata().map_or(0, |part| part.len()) < self.len {
            return Err(Error::config(format!(
                "can't resume: {name} is missing or shorter than the earlier run left it; pass --restart to start over"
            )));
        }
        create_dir(part.parent().unwrap_or(Path::new("")), 0o777).map_err(failed)?;
        let mut file =
            File::options().write(true).create(true).truncate(false).open(&part).map_err(failed)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::config(format!("{name} is being written by another job")));
        }
        if let Ok(replaced) = path.metadata() {
            file.set_permissions(replaced.permissions()).map_err(failed)?;
        }
        file.set_len(self.len)
            .and_then(|()| file.seek(SeekFrom::Start(self.len)))
            .and_then(|_| sync_parent(&part))
            .map_err(failed)?;
        Ok(file)
    }

    fn copy_in(&mut self, path: &Path) -> io::Result<()> {
        let (mut old, mut part, mut last) =
            (File::open(path)?, self.file.as_ref().expect("prepared"), [b'\n']);
        self.len = io::copy(&mut old, &mut part)?;
        self.len
            .checked_sub(1)
            .map_or(Ok(()), |at| std::os::unix::fs::FileExt::read_exact_at(&old, &mut last, at))?;
        // An editor may have saved it without its last line end.
        if last != [b'\n'] { part.write_all(b"\n").map(|()| self.len += 1) } else { Ok(()) }
    }

    fn append(&mut self, bytes: &[u8]) -> Result {
        let mut file = self.file.as_ref().expect("prepared");
        if let Err(error) = file.write_all(bytes) {
            // The part holds whole records only, and the room may be what lets the checkpoint be written.
            if let Output::File(_) = self.output {
                let _ = file.set_len(self.len);
            }
            return Err(self.failed(error));
        }
        let written = self.len + bytes.len() as u64;
        let (from, to) = (self.len / WRITE_BACK * WRITE_BACK, written / WRITE_BACK * WRITE_BACK);
        if let Some(len) = NonZero::new(to - from) {
            // Linux starts writing these pages and doesn't wait. It is only advice: `sync` makes them durable.
            let _ = fadvise(file, from, Some(len), Advice::DontNeed);
        }
        self.len = written;
        Ok(())
    }
}

impl Writer for FileWriter {
    fn prepare(&mut self, _: bool) -> Result {
        let file = match &self.output {
            Output::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Output::Device(path) => File::options().append(true).open(path),
            Output::File(path) => Ok(self.open_part(path)?),
        };
        self.file = Some(file.map_err(|error| self.failed(error))?);
        match self.output.clone() {
            Output::File(path) if self.is_adding && path.exists() => {
                self.copy_in(&path).map_err(|error| self.failed(error))
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, header: &[u8], _: Option<&Destination>, _: bool) -> Result {
        if self.len == 0 { self.append(header) } else { Ok(()) }
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        self.append(rows.bytes()).map(|()| Vec::new())
    }

    fn sync(&mut self) -> Result<u64> {
        // Standard output may be a file too.
        let file = self.file.as_ref().filter(|file| file.metadata().is_ok_and(|file| file.is_file()));
        file.map_or(Ok(()), File::sync_data).map_err(|error| self.failed(error)).map(|()| self.len)
    }

    fn finish(&mut self) -> Result {
        if let Output::File(path) = &self.output { publish(path) } else { Ok(()) }
    }
}

pub(super) fn publish(path: &Path) -> Result {
    fs::rename(part_path(path), path)
        .and_then(|()| sync_parent(path))
        .or_failed(format!("can't write {}", path.display()))
}
