//! Writes a file as `PATH.part` and renames it when the job has finished. Pipes and devices are written
//! directly.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::{Rows, Writer};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::state::sync_parent;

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
    file: File,
    name: String,
    /// What the part becomes.
    finished: Option<PathBuf>,
    len: u64,
}

impl FileWriter {
    /// Keeps the first `kept` bytes of the part, which an earlier run has synced.
    pub fn open(output: &Output, kept: u64) -> Result<Self> {
        let direct = |file: io::Result<File>, name: String| {
            Ok(Self { file: file.or_failed(format!("can't write {name}"))?, name, finished: None, len: kept })
        };
        let path = match output {
            Output::Stdout => {
                return direct(
                    io::stdout().as_fd().try_clone_to_owned().map(File::from),
                    "standard output".into(),
                );
            }
            Output::Device(path) => {
                return direct(File::options().append(true).open(path), path.display().to_string());
            }
            Output::File(path) => path,
        };
        let part = part_path(path);
        let name = part.display().to_string();
        let place = format!("can't write {name}");
        if kept > 0 && part.metadata().map_or(0, |part| part.len()) < kept {
            return Err(Error::config(format!(
                "can't resume: {name} is missing or shorter than the earlier run left it; pass --restart to start over"
            )));
        }
        fs::create_dir_all(part.parent().unwrap_or(Path::new(""))).or_failed(&place)?;
        let mut file =
            File::options().write(true).create(true).truncate(false).open(&part).or_failed(&place)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::config(format!("{name} is being written by another job")));
        }
        if let Ok(replaced) = path.metadata() {
            file.set_permissions(replaced.permissions()).or_failed(&place)?;
        }
        file.set_len(kept)
            .and_then(|()| file.seek(SeekFrom::Start(kept)))
            .and_then(|_| sync_parent(&part))
            .or_failed(&place)?;
        Ok(Self { file, name, finished: Some(path.clone()), len: kept })
    }

    fn append(&mut self, bytes: &[u8]) -> Result {
        match self.file.write_all(bytes) {
            Ok(()) => self.len += bytes.len() as u64,
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Err(Error::new(ErrorKind::OutputClosed, format!("{} was closed", self.name)));
            }
            Err(error) => {
                // The part holds whole records only, and the room may be what lets the checkpoint be written.
                let _ = self.finished.as_ref().map(|_| self.file.set_len(self.len));
                return Err(error).or_failed(format!("can't write {}", self.name));
            }
        }
        Ok(())
    }
}

impl Writer for FileWriter {
    fn begin(&mut self, header: &[u8]) -> Result {
        if self.len == 0 { self.append(header) } else { Ok(()) }
    }

    fn write(&mut self, rows: Rows) -> Result {
        self.append(rows.bytes())
    }

    fn sync(&mut self) -> Result<u64> {
        // Standard output may be a file too.
        if self.file.metadata().is_ok_and(|file| file.is_file()) {
            self.file.sync_data().or_failed(format!("can't write {}", self.name))?;
        }
        Ok(self.len)
    }

    fn finish(&mut self) -> Result {
        self.finished.as_deref().map_or(Ok(()), publish)
    }
}

pub(super) fn publish(path: &Path) -> Result {
    fs::rename(part_path(path), path)
        .and_then(|()| sync_parent(path))
        .or_failed(format!("can't write {}", path.display()))
}
