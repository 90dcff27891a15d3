//! Refuses a job that would write over its own input, or write one file twice.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use crate::dirty::Selected;
use crate::error::{Error, Result};
use crate::reader::{Files, Input};
use crate::writer::{Output, part_path};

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

/// A file that the job uses.
struct Use {
    what: String,
    path: PathBuf,
    inode: Option<(u64, u64)>,
}

impl Use {
    /// `None` for a device or a socket, which many may share.
    fn of(what: impl Into<String>, path: &Path) -> Option<Self> {
        let found = path.metadata().ok();
        let inode = found.as_ref().map(|found| (found.dev(), found.ino()));
        found.as_ref().is_none_or(|found| found.is_file() || found.file_type().is_fifo()).then(|| Self {
            what: what.into(),
            path: resolve(path),
            inode,
        })
    }
}

pub(super) fn check(
    job_file: &Path,
    read: Option<(&Files, &[Input])>,
    output: Option<&Output>,
    collectors: &[Selected],
) -> Result {
    let inputs = read.iter().flat_map(|(_, inputs)| *inputs);
    let inputs = inputs
        .filter_map(|input| Use::of("the input", input.path.as_deref().unwrap_or(Path::new("/dev/stdin"))));
    let mut uses: Vec<Use> = inputs.chain(Use::of("the job file", job_file)).collect();
    let mut writes = match output {
        Some(Output::File(path)) => {
            vec![Use::of("writer.path", path), Use::of("the .part file of writer.path", &part_path(path))]
        }
        Some(Output::Device(path)) => vec![Use::of("writer.path", path)],
        Some(Output::Stdout) => vec![Use::of("standard output", Path::new("/dev/stdout"))],
        None => Vec::new(),
    };
    for Selected { config, .. } in collectors {
        writes.extend(config.paths.iter().map(|(key, path)| Use::of(key, path)));
    }
    // The next run would take this one's output for input.
    let glob = read.and_then(|(files, _)| {
        let base = glob::Pattern::escape(&resolve(&files.base.join(".")).to_string_lossy());
        Some((
            glob::Pattern::new(
                &Path::new(&base).join(files.pattern.trim_start_matches("./")).to_string_lossy(),
            )
            .ok()?,
            &files.pattern,
        ))
    });
    let options = glob::MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        case_sensitive: true,
    };
    for write in writes.into_iter().flatten() {
        let (what, path) = (&write.what, write.path.display());
        if let Some(other) = uses
            .iter()
            .find(|other| other.path == write.path || other.inode.is_some() && other.inode == write.inode)
        {
            return Err(Error::config(format!(
                "{what} is the same file as {} ({path}); give it a path of its own",
                other.what
            )));
        }
        if let Some((_, pattern)) =
            glob.as_ref().filter(|(glob, _)| glob.matches_path_with(&write.path, options))
        {
            return Err(Error::config(format!(
                "{what} ({path}) matches the input, {pattern}; give it a path outside that glob"
            )));
        }
        uses.push(write);
    }
    Ok(())
}

/// Refuses a file named by `flag` that is the job's own file, its input, its output or a collector's.
pub(crate) fn check_own_path(flag: &str, path: &Path, job: &super::Job) -> Result {
    let of_collectors =
        job.dirty.select()?.into_iter().flat_map(|one| one.config.paths).map(|(_, path)| path);
    check_path(flag, path, of_collectors.chain([job.path.clone()]).collect(), Some(job))
}

/// Refuses a `--summary` file that is the job's own file, input or output.
pub(crate) fn check_summary_path(summary: &Path, job_file: &Path, job: Option<&super::Job>) -> Result {
    check_path("--summary", summary, vec![job_file.into()], job)
}

fn check_path(flag: &str, given: &Path, mut paths: Vec<PathBuf>, job: Option<&super::Job>) -> Result {
    let inputs = job.and_then(|job| job.reader.as_ref().ok()?.inputs().ok());
    paths.extend(inputs.into_iter().flatten().filter_map(|input| input.path));
    if let Some(Output::File(path)) = job.and_then(|job| job.writer.as_ref().ok()?.output()) {
        paths.push(path.clone());
    }
    match Use::of("", given).and_then(|given| paths.iter().find(|path| resolve(path) == given.path)) {
        Some(path) => {
            Err(Error::config(format!("{flag} is the same file as {}, which the job uses", path.display())))
        }
        None => Ok(()),
    }
}

/// Refuses a job that would read what it sends.
#[cfg(feature = "kafka")]
pub(super) fn check_topics(
    reader: &crate::reader::Settings,
    writer: &crate::writer::Settings,
    collectors: &[Selected],
) -> Result {
    let Some(read) = reader.subscription() else { return Ok(()) };
    let of_collector = |one: &Selected| {
        let value =
            |name: &str| one.config.pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        Some((
            format!("dirty-data.{}.topic", one.plugin.description.section),
            value("brokers")?,
            value("topic")?,
        ))
    };
    let of_writer = writer.brokers().map(|brokers| ("writer.topic".into(), brokers.into(), writer.name()));
    let is_read = |brokers: &str, topic| {
        read.topics.contains(topic)
            && brokers.split(',').any(|one| read.brokers.split(',').any(|other| one.trim() == other))
    };
    match collectors
        .iter()
        .filter_map(of_collector)
        .chain(of_writer)
        .collect::<Vec<_>>()
        .iter()
        .find(|(_, brokers, topic)| is_read(brokers, topic))
    {
        Some((key, _, topic)) => {
            Err(Error::config(format!("{key} is the input, {topic}; give it a topic of its own")))
        }
        None => Ok(()),
    }
}
