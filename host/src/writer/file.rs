//! Writes a file as `PATH.part` and renames it when the job has finished. Pipes and devices are written
//! directly.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::part::{Part, part_path};
use super::{Refusal, Rows, Writer};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::proof::{Checksum, Stamp};
use crate::record::Destination;
use crate::state::{create_dir, sync_parent};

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

fn failed(name: impl std::fmt::Display, error: &io::Error) -> Error {
    let kind =
        if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::OutputClosed } else { ErrorKind::Failed };
    Error::new(kind, format!("can't write {name}: {error}"))
}

/// Writes standard output, a pipe or a device.
pub(super) struct PipeWriter {
    /// `None` is standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    /// How much this run and those that it resumes have written.
    len: u64,
}

impl PipeWriter {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, file: None, len: 0 }
    }

    fn failed(&self, error: &io::Error) -> Error {
        failed(self.path.as_deref().unwrap_or(Path::new("standard output")).display(), error)
    }

    fn append(&mut self, bytes: &[u8]) -> Result {
        self.file.as_ref().expect("prepared").write_all(bytes).map_err(|error| self.failed(&error))?;
        self.len += bytes.len() as u64;
        Ok(())
    }
}

impl Writer for PipeWriter {
    fn resume_after(&mut self, len: u64, _: Option<u32>) -> Result {
        self.len = len;
        Ok(())
    }

    fn prepare(&mut self, _: bool) -> Result {
        let file = match &self.path {
            None => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Some(path) => File::options().append(true).open(path),
        };
        self.file = Some(file.map_err(|error| self.failed(&error))?);
        Ok(())
    }

    fn begin(&mut self, header: &[u8], _: Option<&Destination>, _: bool) -> Result {
        if self.len == 0 { self.append(header) } else { Ok(()) }
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        self.append(rows.bytes()).map(|()| Vec::new())
    }

    fn sync(&mut self) -> Result {
        // Standard output may be a file too.
        let file = self.file.as_ref().filter(|file| file.metadata().is_ok_and(|file| file.is_file()));
        file.map_or(Ok(()), File::sync_data).map_err(|error| self.failed(&error))
    }

    /// Only the length, since nothing can be read back from a pipe.
    fn written(&self) -> Checksum {
        Checksum { len: self.len, crc32: 0 }
    }
}

pub(super) struct FileWriter {
    path: PathBuf,
    part: Option<Part>,
    /// The part starts as a copy of the file that it will replace.
    is_adding: bool,
    /// That file when it was copied, if there was one.
    copied: Option<Stamp>,
}

impl FileWriter {
    pub fn new(path: PathBuf, is_adding: bool) -> Self {
        Self { path, part: None, is_adding, copied: None }
    }

    fn failed(&self, error: &io::Error) -> Error {
        failed(part_path(&self.path).display(), error)
    }

    fn with_part(&mut self, call: impl FnOnce(&mut Part) -> io::Result<()>) -> Result {
        call(self.part.as_mut().expect("prepared")).map_err(|error| self.failed(&error))
    }

    /// Opens the part, or makes it, so that no other job can.
    fn lock(&self) -> Result<File> {
        let part = part_path(&self.path);
        if part.is_symlink() {
            return Err(Error::config(format!(
                "{} is a link, whose file would be overwritten; remove it",
                part.display()
            )));
        }
        let open = || {
            create_dir(part.parent().unwrap_or(Path::new("")), 0o777)?;
            File::options().write(true).create(true).truncate(false).open(&part)
        };
        let file = open().map_err(|error| self.failed(&error))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::config(format!("{} is being written by another job", part.display())));
        }
        Ok(file)
    }

    /// Keeps the start of the part that is known to be `kept`.
    fn take_over(&mut self, file: File, kept: Checksum) -> Result {
        let take_over = || {
            if let Ok(replaced) = self.path.metadata() {
                file.set_permissions(replaced.permissions())?;
            }
            let part = Part::new(file, part_path(&self.path), kept)?;
            sync_parent(&part.path).map(|()| part)
        };
        self.part = Some(take_over().map_err(|error| self.failed(&error))?);
        Ok(())
    }
}

fn copy_in(path: &Path, part: &mut Part) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut last = b'\n';
    while let bytes @ &[.., end] = reader.fill_buf()? {
        part.append(bytes)?;
        last = end;
        let copied = bytes.len();
        reader.consume(copied);
    }
    // An editor may have saved it without its last line end.
    if matches!(last, b'\n' | b'\r') { Ok(()) } else { part.append(b"\n") }
}

impl Writer for FileWriter {
    fn resume_after(&mut self, len: u64, crc32: Option<u32>) -> Result {
        if len == 0 {
            return Ok(());
        }
        let part = part_path(&self.path);
        let refuse = |why| {
            Error::config(format!("can't resume: {} {why}; pass --restart to start over", part.display()))
        };
        if Stamp::at(&part).is_none_or(|found| found.len < len) {
            return Err(refuse("is missing or shorter than the earlier run left it"));
        }
        let file = self.lock()?;
        let kept = Checksum::of_start(&part, len).or_failed(format!("can't read {}", part.display()))?;
        if crc32.is_some_and(|crc32| kept != Checksum { len, crc32 }) {
            return Err(refuse(
                "is not the output that the checkpoint covers: another job or a person has changed it",
            ));
        }
        self.take_over(file, kept)
    }

    fn prepare(&mut self, _: bool) -> Result {
        if self.part.is_none() {
            self.take_over(self.lock()?, Checksum::default())?;
        }
        if self.is_adding {
            self.copied = Stamp::at(&self.path);
        }
        if self.copied.is_some() {
            let path = self.path.clone();
            self.with_part(|part| copy_in(&path, part))?;
        }
        Ok(())
    }

    fn begin(&mut self, header: &[u8], _: Option<&Destination>, _: bool) -> Result {
        self.with_part(|part| if part.content.len == 0 { part.append(header) } else { Ok(()) })
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        self.with_part(|part| part.append(rows.bytes())).map(|()| Vec::new())
    }

    fn sync(&mut self) -> Result {
        self.with_part(Part::sync)
    }

    fn written(&self) -> Checksum {
        self.part.as_ref().map(|part| part.content).unwrap_or_default()
    }

    fn finish(&mut self) -> Result {
        self.with_part(Part::verify)?;
        if self.is_adding && self.copied != Stamp::at(&self.path) {
            return Err(Error::failed(format!(
                "{} has changed while rows were being added to a copy of it, so it is left as it is",
                self.path.display()
            )));
        }
        publish(&self.path)
    }
}

fn publish(path: &Path) -> Result {
    fs::rename(part_path(path), path)
        .and_then(|()| sync_parent(path))
        .or_failed(format!("can't write {}", path.display()))
}

/// Puts the file in place that a killed run had completed. False if that is neither the part nor the output.
/// Without its `content`, whatever is there is taken for it.
pub(super) fn finish_killed(path: &Path, content: Option<Checksum>) -> Result<bool> {
    let part = part_path(path);
    if content.map_or(part.exists(), |content| content.matches(&part)) {
        publish(path)?;
        return Ok(true);
    }
    Ok(content.is_none_or(|content| content.matches(path)))
}
