//! What every command that takes a job has in common: loading it, signals, and the summary.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::args::JobArgs;
use super::{announce, log, progress};
use crate::control::ControlServer;
use crate::error::{Context, Error, Result};
use crate::job::{Ending, Handle, Job, Named, Paths, Summary};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nature {
    /// It takes input for as long as that lasts, so it serves the control routes.
    Flow,
    /// It moves what is stored already.
    Errand,
    /// It moves no records, so it has no counts to close with.
    Query,
}

/// `files` are those that the command's own flags name.
pub(super) fn execute(
    args: &JobArgs,
    nature: Nature,
    files: &[Named],
    command: impl FnOnce(&Job, &Handle) -> Result<Summary>,
) -> Ending {
    let (sources, handle) = (args.sources(), Arc::new(Handle::default()));
    let job = sources.load();
    let name = job.as_ref().map_or_else(|_| sources.stem(), |job| job.name.clone());
    // Of a job that can't be loaded, nobody knows which files are its own.
    let summary_path =
        args.summary.as_deref().filter(|path| job.is_ok() || is_special(path) || is_summary(path));
    if let Some(path) = summary_path {
        // A kill writes no summary, so the last run's must be gone by then.
        let unfinished =
            Summary::new(&name, Ending::Failed(Error::failed("the command was killed, or is still running")));
        let paths = job.as_ref().map_or_else(|_| Paths::of_job_file(&sources.job), Paths::of);
        let cleared = paths
            .check_flag(Named::Replaced("--summary", path), files)
            .and_then(|()| if is_special(path) { Ok(()) } else { write_summary(path, &unfinished) });
        if let Err(error) = cleared {
            return announce(Ending::Failed(error));
        }
    }
    let ended = job.and_then(|job| {
        for file in files {
            Paths::of(&job).check_flag(*file, &[])?;
        }
        listen(&handle, &job, args.summary.clone().filter(|path| !is_special(path)))?;
        let control = job.control.as_ref().filter(|_| nature == Nature::Flow);
        let _server = control.map(|settings| ControlServer::start(settings, handle.clone())).transpose()?;
        let (running, ended) = crossbeam::channel::bounded(0);
        std::thread::scope(|scope| {
            scope.spawn(|| progress::show(&handle, &ended));
            let _running = running;
            command(&job, &handle)
        })
    });
    let mut summary = ended.unwrap_or_else(|error| match handle.manager.get() {
        Some(manager) => {
            let _ = manager.shut_down();
            Summary::of(manager, Ending::Failed(error))
        }
        None => Summary::new(&name, Ending::Failed(error)),
    });
    if let (Ending::Failed(error), Some(signal)) = (&summary.ending, handle.signal())
        && *error == crate::reader::interrupted()
    {
        summary.ending = Ending::Interrupted(signal);
    }
    let ending = announce(summary.ending.clone());
    if nature != Nature::Query && !matches!(ending.exit_code(), 2 | 141) {
        let groups = handle.manager.get().map(|manager| manager.tally.groups()).unwrap_or_default();
        close(&summary, &groups);
    }
    match summary_path.map(|path| write_summary(path, &summary)) {
        Some(Err(error)) => {
            Some(announce(Ending::Failed(error))).filter(|_| ending.exit_code() == 0).unwrap_or(ending)
        }
        _ => ending,
    }
}

/// The first signal asks the run to stop, and the second ends the process.
fn listen(handle: &Arc<Handle>, job: &Job, summary_path: Option<PathBuf>) -> Result {
    let (can_swap, name) = (job.dirty.hosting.isolated, job.name.clone());
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).or_failed("can't listen for signals")?;
    let (handle, mut is_stopping) = (Arc::clone(handle), false);
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGHUP if can_swap => handle.swap(),
                SIGHUP => tracing::warn!(
                    "SIGHUP is ignored: swapping a collector needs dirty-data.isolation = \"process\""
                ),
                SIGINT | SIGTERM if std::mem::replace(&mut is_stopping, true) => {
                    let summary = match handle.manager.get() {
                        Some(manager) => Summary::of(manager, Ending::Interrupted(signal)),
                        None => Summary::new(&name, Ending::Interrupted(signal)),
                    };
                    let _ = summary_path.as_deref().map(|path| write_summary(path, &summary));
                    signal_hook::low_level::exit(128 + signal)
                }
                SIGINT | SIGTERM => {
                    handle.interrupt(signal);
                    tracing::info!("stopping after what has been read; a second signal exits at once");
                }
                _ => {}
            }
        }
    });
    Ok(())
}

/// The closing lines on standard error.
fn close(Summary { job_name, ending, counts, .. }: &Summary, groups: &[(String, String, u64)]) {
    if counts.unrecoverable > 0 {
        // Whatever the log's level, since that may be the very cause.
        let why = "no collector kept them whole, as they were sampled out, cut, masked or not logged";
        log::say("warning: ", &format!("{} entries are unrecoverable: {why}", counts.unrecoverable));
    }
    let always = [
        (counts.read, "read"),
        (counts.written, "written"),
        (counts.dirty, "dirty"),
        (counts.collected, "collected"),
    ];
    let if_any = [
        (counts.skipped, "skipped"),
        (counts.collect_failed, "failed to collect"),
        (counts.pending, "pending"),
    ];
    let parts = always.into_iter().chain(if_any.into_iter().filter(|(count, _)| *count > 0));
    let parts: Vec<String> = parts.map(|(count, what)| format!("{count} {what}")).collect();
    log::say("", &format!("{job_name} {}: {}", ending.status(), parts.join(", ")));
    for (field, code, count) in groups.iter().take(3) {
        log::say(
            "",
            &format!("{count:>9}  {} ({code})", if field.is_empty() { "whole record" } else { field }),
        );
    }
}

fn is_special(path: &Path) -> bool {
    path.is_symlink() || path.metadata().is_ok_and(|found| !found.is_file())
}

/// Whether nothing is lost if a summary replaces what is at `path`.
fn is_summary(path: &Path) -> bool {
    if !path.exists() {
        return true;
    }
    let is_small = path.metadata().is_ok_and(|found| found.is_file() && found.len() < 1 << 20);
    is_small
        && std::fs::read(path).is_ok_and(|old| {
            let is_ours = |json: serde_json::Value| json.get("status").is_some();
            old.trim_ascii().is_empty() || serde_json::from_slice(&old).is_ok_and(is_ours)
        })
}

fn write_summary(path: &Path, summary: &Summary) -> Result {
    if path == "-" {
        return Err(Error::config(
            "--summary takes a file, since standard output carries data; /dev/stderr works",
        ));
    }
    crate::section::refuse_scheme("--summary", &path.to_string_lossy())?;
    let folder = path.parent().unwrap_or(Path::new(""));
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(path, summary.to_json()))
        .or_failed(format!("can't write the summary {}", path.display()))
}

/// Prints help or a usage error. Even a wrong call replaces the last run's summary.
pub(super) fn wrong_call(wrong: &clap::Error) -> ExitCode {
    let _ = wrong.print();
    let words: Vec<_> = std::env::args_os().collect();
    let joined = words.iter().find_map(|word| word.to_str()?.strip_prefix("--summary=").map(PathBuf::from));
    let path =
        words.windows(2).find(|pair| pair[0] == "--summary").map(|pair| PathBuf::from(&pair[1])).or(joined);
    // In a wrong call the word after the flag may be anything, such as the job file.
    if let Some(path) = path.filter(|path| wrong.use_stderr() && is_summary(path)) {
        let _ = write_summary(
            &path,
            &Summary::new("", Ending::Failed(Error::config(format!("wrong call: {}", wrong.kind())))),
        );
    }
    (wrong.exit_code() as u8).into()
}
