//! Opens a file or a pipe as a stream of unpacked bytes that can be interrupted.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::glob;
use crate::error::{Context, Error, Result};
use crate::proof::Stamp;
use crate::record::Watch;

#[derive(Clone, Debug)]
pub(crate) struct Input {
    /// As the user wrote it, or as the glob matched it.
    pub name: String,
    /// `None` is standard input.
    pub path: Option<PathBuf>,
    /// How a regular file was when it was found. Reading fails once it is no longer so.
    pub stamp: Option<Stamp>,
}

/// A path as text. Bytes that aren't UTF-8 are spelt `\xE9`, so that two names stay two.
pub(crate) fn path_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}

/// The extension that says what a file holds, under that of its compression.
pub(crate) fn content_extension(name: &str) -> String {
    let name = name.to_lowercase();
    let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
    Path::new(name).extension().unwrap_or_default().to_string_lossy().into()
}

impl Input {
    pub fn stdin() -> Self {
        Self { name: "-".into(), path: None, stamp: None }
    }

    pub fn at(name: String, path: PathBuf) -> Self {
        Self { name, stamp: Stamp::at(&path), path: Some(path) }
    }

    /// The files that `pattern` names, sorted.
    pub fn expand(pattern: &str, base: &Path) -> Result<Vec<Self>> {
        if pattern == "-" {
            return Ok(vec![Self::stdin()]);
        }
        let literal = base.join(pattern);
        if literal.is_dir() {
            return Err(Error::failed(format!(
                "{pattern} is a folder; name a file, or a glob such as {}",
                Path::new(pattern).join("*.csv").display()
            )));
        }
        if literal.exists() || !glob::has_wildcards(pattern) {
            literal.metadata().or_failed(format!("can't read {}", literal.display()))?;
            return Ok(vec![Self::at(pattern.into(), literal)]);
        }
        let matches = glob::files(pattern, base)?;
        let mut inputs: Vec<Self> =
            matches.iter().map(|path| Self::at(path_text(path), base.join(path))).collect();
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
        if inputs.is_empty() {
            Err(Error::failed(format!("no file matches {}", literal.display())))
        } else {
            Ok(inputs)
        }
    }

    /// Whether it can be read twice.
    pub fn is_file(&self) -> bool {
        self.stamp.is_some()
    }

    pub fn open(&self, watch: &Arc<Watch>) -> io::Result<Box<dyn Read + Send>> {
        let file = match &self.path {
            Some(path) => File::open(path)?,
            None => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        let found = file.metadata()?;
        let stamp = self.stamp.or_else(|| found.is_file().then(|| Stamp::of(&found)));
        let watched = Watched { file, stamp, watch: Arc::clone(watch) };
        Ok(match self.name.to_lowercase().rsplit_once('.') {
            Some((_, "gz")) => Box::new(flate2::read::MultiGzDecoder::new(watched)),
            Some((_, "zst")) => Box::new(zstd::Decoder::new(watched)?),
            _ => Box::new(watched),
        })
    }
}

struct Watched {
    file: File,
    /// `None` for a pipe, which may block.
    stamp: Option<Stamp>,
    watch: Arc<Watch>,
}

impl Watched {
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

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        while !self.watch.halt.load(Relaxed) {
            let mut waiting = [PollFd::new(&self.file, PollFlags::IN)];
            if self.stamp.is_some()
                || !matches!(poll(&mut waiting, Some(&PATIENCE)), Ok(0) | Err(rustix::io::Errno::INTR))
            {
                let count = self.file.read(buffer)?;
                self.check_unchanged()?;
                self.watch.bytes_read.fetch_add(count as u64, Relaxed);
                return Ok(count);
            }
        }
        Err(io::Error::other(super::interrupted()))
    }
}
