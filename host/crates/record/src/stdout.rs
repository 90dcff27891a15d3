//! Standard output, kept for the command's data. A collector's library shares the process's descriptors, so the
//! command moves standard output to one that no library knows, and points the usual one at standard error.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Above those that a shell's redirections and process substitutions use.
const LOWEST_DESCRIPTOR: RawFd = 100;
/// Linux follows no more links than this.
const MOST_LINKS: usize = 40;

static MOVED: OnceLock<OwnedFd> = OnceLock::new();

/// From now on, what is printed in the usual way goes to standard error.
pub fn set_aside() -> io::Result<()> {
    let moved = rustix::io::fcntl_dupfd_cloexec(io::stdout(), LOWEST_DESCRIPTOR)
        .or_else(|_| rustix::io::fcntl_dupfd_cloexec(io::stdout(), 0))?;
    MOVED.get_or_init(|| moved);
    Ok(rustix::stdio::dup2_stdout(io::stderr())?)
}

/// The standard output that the process was started with.
pub fn open() -> io::Result<File> {
    match MOVED.get() {
        Some(moved) => moved.try_clone(),
        None => io::stdout().as_fd().try_clone_to_owned(),
    }
    .map(File::from)
}

/// The folder by which this process and its children can open this process's descriptors.
pub fn descriptors() -> PathBuf {
    Path::new("/proc/self/fd").canonicalize().unwrap_or_else(|_| "/proc/self/fd".into())
}

/// `path`, or where standard output is now if `path` names it, as `/dev/stdout` and links to that do.
pub fn follow(path: PathBuf) -> PathBuf {
    let Some(moved) = MOVED.get() else { return path };
    let descriptors = descriptors();
    let start = std::path::absolute(&path).ok();
    let links = std::iter::successors(start, |link| Some(link.parent()?.join(link.read_link().ok()?)));
    let is_stdout = |link: PathBuf| {
        link.ends_with("1")
            && link.parent().and_then(|folder| folder.canonicalize().ok()).as_ref() == Some(&descriptors)
    };
    if links.take(MOST_LINKS).any(is_stdout) { descriptors.join(moved.as_raw_fd().to_string()) } else { path }
}
