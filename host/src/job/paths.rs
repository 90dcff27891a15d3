//! Every path that a job reads or stores. Each command asks here before it writes a file, so that none is
//! written twice, and none over the job's input, its entries or its state.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use super::Job;
use crate::error::{Error, Result};
use crate::proof::Stamp;
use crate::reader::{Files, Input, MATCHING, path_text};
use crate::writer::{self, Output, numbered_path, part_path};

/// What a job keeps in its `state-dir`. Other files there are the user's.
const STATE_FILES: [&str; 4] = ["lock", "checkpoint.json", "checkpoint.tmp", "runs.jsonl"];
const STATE_FOLDERS: [&str; 3] = ["spool", "parked", "ledger"];

/// Where `path` is or would be, with links followed as far as it exists.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    absolute.components().fold(PathBuf::new(), |mut so_far, component| {
        if component == Component::ParentDir {
            so_far.pop();
            return so_far;
        }
        let next = so_far.join(component);
        next.canonicalize().or_else(|_| next.read_link().map(|target| so_far.join(target))).unwrap_or(next)
    })
}

/// The name that a file has in the job's history, however its path is spelt and wherever the job's folder is moved.
pub(super) struct Places {
    home: PathBuf,
}

impl Places {
    pub fn of(job: &Job) -> Self {
        Self { home: resolve(&job.path).with_file_name("") }
    }

    pub fn name(&self, path: &Path) -> String {
        let path = resolve(path);
        path_text(path.strip_prefix(&self.home).unwrap_or(&path))
    }

    /// Of the file that `writer` writes, if it writes one.
    pub fn output(&self, writer: &writer::Settings) -> Option<String> {
        if let Some(Output::File(path)) = writer.output() { Some(self.name(path)) } else { None }
    }
}

/// What else belongs to whoever uses a path.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    File,
    /// The files that it rotates to, such as `dirty.1.csv`, and those that it is written or mended through.
    Series,
    Folder,
}

struct Use {
    what: String,
    path: PathBuf,
    inode: Option<(u64, u64)>,
    extent: Extent,
}

impl Use {
    /// `None` for a device or a socket, which many may share.
    fn of(what: impl Into<String>, path: &Path, extent: Extent) -> Option<Self> {
        let found = path.metadata().ok();
        let is_shared = |found: &std::fs::Metadata| !found.is_file() && !found.file_type().is_fifo();
        if extent != Extent::Folder && found.as_ref().is_some_and(is_shared) {
            return None;
        }
        let inode = found.map(|found| Stamp::of(&found).inode);
        Some(Self { what: what.into(), path: resolve(path), inode, extent })
    }

    /// How `other` belongs to this one, if it does, in words that come between their names.
    fn claim_on(&self, other: &Self) -> Option<&'static str> {
        match self.extent {
            _ if self.path == other.path || self.inode.is_some() && self.inode == other.inode => {
                Some("is the same file as")
            }
            // A series never replaces a file, so two of them can live side by side.
            Extent::Series if other.extent == Extent::File && is_in_series(&other.path, &self.path) => {
                Some("is one of the files of")
            }
            Extent::Folder if other.path.starts_with(&self.path) => Some("is inside"),
            _ => None,
        }
    }
}

fn is_in_series(path: &Path, first: &Path) -> bool {
    let is_temporary = path.extension().is_some_and(|end| end == "part" || end == "torn");
    let path = if is_temporary { path.with_extension("") } else { path.into() };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut numbers = name.split('.').filter_map(|part| part.parse().ok()).chain([0]);
    numbers.any(|number| numbered_path(first, number) == path)
}

/// Enough of a file's text to tell what kind it is.
pub(super) fn start_of(path: &Path) -> io::Result<String> {
    let mut start = Vec::new();
    File::open(path)?.take(1 << 20).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

/// The names in a file's first line: a header's cells, or a JSON object's keys.
#[derive(Default)]
pub(super) struct Columns(HashSet<String>);

impl Columns {
    pub fn of(path: &Path) -> Self {
        if !path.is_file() {
            return Self::default();
        }
        let Ok(start) = start_of(path) else { return Self::default() };
        let line = start.trim_start_matches('\u{feff}').split(['\n', '\r']).next().unwrap_or_default();
        if let Ok(serde_json::Value::Object(object)) = serde_json::from_str(line) {
            return Self(object.into_iter().map(|(key, _)| key).collect());
        }
        Self(line.split([',', ';', '\t']).map(|cell| cell.trim_matches('"').to_owned()).collect())
    }

    /// Whether the file holds dirty entries, whichever job's they are.
    pub fn are_of_entries(&self) -> bool {
        ["operator_name", "dirty_data", "entry_id", "raw_base64"].iter().all(|name| self.0.contains(*name))
    }

    /// Whether the file is an export, which may hold someone's fixes.
    fn are_of_export(&self) -> bool {
        self.0.contains("entry_id")
    }
}

pub(super) fn would_destroy_entries(what: &str, path: &Path) -> Error {
    Error::config(format!("{what} ({}) holds dirty entries; give it a path of its own", path.display()))
}

/// A file that a flag of the command line names.
#[derive(Clone, Copy)]
pub(crate) enum Named<'a> {
    Read(&'static str, &'a Path),
    Replaced(&'static str, &'a Path),
    /// Replaced, and what it held is kept beside it.
    BackedUp(&'static str, &'a Path),
}

impl<'a> Named<'a> {
    fn flag_and_path(self) -> (&'static str, &'a Path) {
        let (Self::Read(flag, path) | Self::Replaced(flag, path) | Self::BackedUp(flag, path)) = self;
        (flag, path)
    }
}

#[derive(Default)]
pub(crate) struct Paths {
    /// There may be very many, and they exist, so their inodes are enough.
    inputs: HashSet<(u64, u64)>,
    /// What the next run would take for input, and how the job spells that.
    glob: Option<(glob::Pattern, String)>,
    /// Files that are only read, and the state's.
    kept: Vec<Use>,
    written: Vec<Use>,
}

impl Paths {
    /// All that is known of a job that can't be loaded.
    pub fn of_job_file(path: &Path) -> Self {
        Self { kept: Vec::from_iter(Use::of("the job file", path, Extent::File)), ..Self::default() }
    }

    /// The paths of a job with the input that it has now, if any.
    pub fn of(job: &Job) -> Self {
        let inputs = job.reader.as_ref().ok().and_then(|reader| reader.inputs().ok());
        Self::with_inputs(job, &inputs.unwrap_or_default())
    }

    pub(super) fn with_inputs(job: &Job, inputs: &[Input]) -> Self {
        let mut paths = Self::of_job_file(&job.path);
        let reader = job.reader.as_ref().ok();
        paths.glob = reader.and_then(|reader| reader.files()).and_then(absolute_glob);
        for input in inputs {
            match input.stamp {
                Some(stamp) => _ = paths.inputs.insert(stamp.inode),
                None => paths.keep("the input", input.path.as_deref().unwrap_or(Path::new("/dev/stdin"))),
            }
        }
        for path in &job.included {
            paths.keep("a file of the job's settings", path);
        }
        for name in STATE_FILES {
            paths.keep("the job's state", &job.state_dir.join(name));
        }
        for name in STATE_FOLDERS {
            paths.kept.extend(Use::of("the job's state", &job.state_dir.join(name), Extent::Folder));
        }

        // A collector that can't be loaded fails the command that needs it.
        for collector in job.dirty.select().unwrap_or_default() {
            for (key, path) in &collector.config.paths {
                paths.written.extend(Use::of(key, path, Extent::Series));
            }
        }
        let extent =
            if reader.is_some_and(|reader| reader.is_stream()) { Extent::Series } else { Extent::File };
        match job.writer.as_ref().ok().and_then(|writer| writer.output()) {
            Some(Output::File(path)) => {
                paths.written.extend(Use::of("writer.path", path, extent));
                paths.written.extend(Use::of("the .part file of writer.path", &part_path(path), extent));
            }
            Some(Output::Device(path)) => paths.written.extend(Use::of("writer.path", path, Extent::File)),
            Some(Output::Stdout) => {
                paths.written.extend(Use::of("standard output", Path::new("/dev/stdout"), Extent::File));
            }
            None => {}
        }
        paths
    }

    fn keep(&mut self, what: &str, path: &Path) {
        self.kept.extend(Use::of(what, path, Extent::File));
    }

    /// Fails if the job's writer or one of its collectors would write a file that is another's.
    pub fn check(&self) -> Result {
        (0..self.written.len()).try_for_each(|at| self.check_write(&self.written[at], &self.written[..at]))
    }

    /// Fails if `flag` would replace a file that is the job's, is one of the `others`, holds any job's entries,
    /// or holds fixes that it would not keep.
    pub fn check_flag(mut self, flag: Named, others: &[Named]) -> Result {
        let (name, path) = flag.flag_and_path();
        crate::section::refuse_scheme(name, &path.to_string_lossy())?;
        // Only a regular file is replaced: a pipe may take a summary after the data.
        if matches!(flag, Named::Read(..))
            || path == "-"
            || !path.metadata().map_or(true, |found| found.is_file())
        {
            return Ok(());
        }
        for other in others {
            let (name, path) = other.flag_and_path();
            self.keep(name, path);
        }
        if let Some(write) = Use::of(name, path, Extent::File) {
            self.check_write(&write, &self.written)?;
        }
        let columns = Columns::of(path);
        if columns.are_of_entries() {
            return Err(would_destroy_entries(name, path));
        }
        if matches!(flag, Named::Replaced(..)) && columns.are_of_export() {
            return Err(Error::config(format!(
                "{name} ({}) holds exported records, which may have been fixed; give it a path of its own",
                path.display()
            )));
        }
        Ok(())
    }

    fn check_write(&self, write: &Use, others: &[Use]) -> Result {
        let refuse = |claim: &str, other: &str| {
            let (what, path) = (&write.what, write.path.display());
            Err(Error::config(format!("{what} {claim} {other} ({path}); give it a path of its own")))
        };
        if write.inode.is_some_and(|inode| self.inputs.contains(&inode)) {
            return refuse("is the same file as", "the input");
        }
        for other in self.kept.iter().chain(others) {
            if let Some(claim) = other.claim_on(write) {
                return refuse(claim, &other.what);
            }
        }
        match &self.glob {
            Some((glob, pattern)) if glob.matches_with(&write.path.to_string_lossy(), MATCHING) => {
                let (what, path) = (&write.what, write.path.display());
                Err(Error::config(format!(
                    "{what} ({path}) matches the input, {pattern}; give it a path outside that glob"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// The reader's pattern from the root, with the links followed that come before its first wildcard.
fn absolute_glob(files: &Files) -> Option<(glob::Pattern, String)> {
    let wildcard = files.pattern.find(['*', '?', '[']).unwrap_or(files.pattern.len());
    let (folder, rest) = files.pattern.split_at(files.pattern[..wildcard].rfind('/').map_or(0, |at| at + 1));
    let folder = glob::Pattern::escape(&resolve(&files.base.join(folder).join(".")).to_string_lossy());
    let glob = glob::Pattern::new(&Path::new(&folder).join(rest).to_string_lossy()).ok()?;
    Some((glob, files.pattern.clone()))
}
