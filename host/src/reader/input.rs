//! Opens a file or a pipe as a stream of unpacked bytes that can be interrupted.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{Context, Error, Result};
use crate::record::Watch;

#[derive(Clone, Debug)]
pub(crate) struct Input {
    /// As the user wrote it, or as the glob matched it.
    pub name: String,
    /// `None` is standard input.
    pub path: Option<PathBuf>,
}

/// The extension that says what a file holds, under that of its compression.
pub(crate) fn content_extension(name: &str) -> String {
    let name = name.to_lowercase();
    let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
    Path::new(name).extension().unwrap_or_default().to_string_lossy().into()
}

impl Input {
    /// The files that `pattern` names, sorted.
    pub fn expand(pattern: &str, base: &Path) -> Result<Vec<Self>> {
        if pattern == "-" {
            return Ok(vec![Self { name: "-".into(), path: None }]);
        }
        let literal = base.join(pattern);
        if literal.is_dir() {
            return Err(Error::failed(format!(
                "{pattern} is a folder; name a file, or a glob such as {}",
                Path::new(pattern).join("*.csv").display()
            )));
        }
        if literal.exists() || !pattern.contains(['*', '?', '[']) {
            literal.metadata().or_failed(format!("can't read {}", literal.display()))?;
            return Ok(vec![Self { name: pattern.into(), path: Some(literal) }]);
        }
        let base = std::path::absolute(base.join(".")).or_failed(pattern)?;
        let full = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(pattern);
        // As in a shell, `*` leaves out hidden files, such as an editor's lock files.
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let mut inputs = Vec::new();
        for path in glob::glob_with(&full.to_string_lossy(), options).or_config("reader.path")? {
            let path = path.or_failed(pattern)?;
            let shown = path.strip_prefix(&base).ok().filter(|_| !pattern.starts_with('/')).unwrap_or(&path);
            if !path.is_dir() {
                inputs.push(Self { name: shown.to_string_lossy().into(), path: Some(path) });
            }
        }
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
        if inputs.is_empty() {
            Err(Error::failed(format!("no file matches {}", literal.display())))
        } else {
            Ok(inputs)
        }
    }

    /// Whether it can be read twice.
    pub fn is_file(&self) -> bool {
        self.path.as_deref().is_some_and(Path::is_file)
    }

    pub fn open(&self, watch: &Arc<Watch>) -> io::Result<Box<dyn Read + Send>> {
        let file = match &self.path {
            Some(path) => File::open(path)?,
            None => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        let watched = Watched { may_block: !file.metadata()?.is_file(), file, watch: Arc::clone(watch) };
        Ok(match self.name.to_lowercase().rsplit_once('.') {
            Some((_, "gz")) => Box::new(flate2::read::MultiGzDecoder::new(watched)),
            Some((_, "zst")) => Box::new(zstd::Decoder::new(watched)?),
            _ => Box::new(watched),
        })
    }
}

struct Watched {
    file: File,
    may_block: bool,
    watch: Arc<Watch>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        while !self.watch.halt.load(Relaxed) {
            let mut waiting = [PollFd::new(&self.file, PollFlags::IN)];
            if !self.may_block
                || !matches!(poll(&mut waiting, Some(&PATIENCE)), Ok(0) | Err(rustix::io::Errno::INTR))
            {
                let count = self.file.read(buffer)?;
                self.watch.bytes_read.fetch_add(count as u64, Relaxed);
                return Ok(count);
            }
        }
        Err(io::Error::other(super::interrupted()))
    }
}
