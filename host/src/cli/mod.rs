//! The `dirtygate` command: arguments, signals, progress and exit codes.

mod args;
mod job;
mod launcher;
mod log;
mod plugin;
mod progress;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::args::Command;
use self::job::Nature;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Ending, Named, Start};
use crate::record::escape_for_terminal;
use crate::report;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    log::start();
    // With SIGXFSZ caught, a file size limit is an error like a full disk.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::new(AtomicBool::new(false)));
    let ending = match args::parse() {
        Err(wrong) => return job::wrong_call(&wrong),
        Ok(Command::Run(run)) => {
            let flags =
                [(run.dry_run, Start::DryRun), (run.resume, Start::Resume), (run.restart, Start::Restart)];
            let start =
                flags.into_iter().find(|(is_set, _)| *is_set).map_or(Start::Fresh, |(_, start)| start);
            job::execute(&run.job, Nature::Flow, &[], |job, handle| crate::job::run(job, start, handle))
        }
        Ok(Command::Init { sample, defines }) => announce(init(&sample, &defines).into()),
        Ok(Command::Collect(args)) => job::execute(&args, Nature::Flow, &[], crate::job::collect),
        Ok(Command::Drain(args)) => job::execute(&args, Nature::Errand, &[], crate::job::drain),
        Ok(Command::Reset { job, skip_gaps }) => {
            job::execute(&job, Nature::Query, &[], |job, handle| crate::job::reset(job, skip_gaps, handle))
        }
        Ok(Command::Report { entries, json, html, no_values }) => {
            let files = Vec::from_iter(html.as_deref().map(|path| Named::Replaced("--html", path)));
            let values = if no_values { report::Values::Hidden } else { report::Values::Shown };
            let options =
                report::Options { filter: entries.filter(), as_json: json, html: html.clone(), values };
            job::execute(&entries.job, Nature::Query, &files, |job, handle| {
                let (text, summary) = report::report(job, &options, handle)?;
                print(&text).map(|()| summary)
            })
        }
        Ok(Command::Export { entries, to, bom }) => {
            job::execute(&entries.job, Nature::Query, &[Named::BackedUp("--to", &to)], |job, handle| {
                report::export(job, &entries.filter(), &to, bom, handle)
            })
        }
        Ok(Command::Replay { entries, from, overwrite, dry_run }) => {
            let options =
                report::Replay { filter: entries.filter(), from, overwrites: overwrite, is_dry: dry_run };
            let files = Vec::from_iter(options.from.as_deref().map(|path| Named::Read("--from", path)));
            job::execute(&entries.job, Nature::Errand, &files, |job, handle| {
                report::replay(job, &options, handle)
            })
        }
        Ok(Command::Plugin(command)) => announce(plugin::execute(command).into()),
    };
    ending.exit_code().into()
}

fn init(sample: &str, defines: &[String]) -> Result {
    crate::section::refuse_scheme("the sample", sample)?;
    // A path in a job file is relative to that file, so it stays relative only if the file will be here.
    let saved_in =
        std::fs::read_link("/proc/self/fd/1").ok().and_then(|path| Some(path.parent()?.to_owned()));
    let stays = std::io::stdout().is_terminal() || saved_in == std::env::current_dir().ok() || sample == "-";
    let path = std::path::absolute(sample)
        .ok()
        .filter(|_| !stays)
        .map_or(sample.into(), |path| path.display().to_string());
    let job_file = crate::init::job_file(&path, crate::config::collector_section(defines, "reader")?)?;
    print(&escape_for_terminal(&job_file))
}

/// Says why a command failed, if it did.
fn announce(ending: Ending) -> Ending {
    if let Some(message) = ending.message().filter(|_| ending.exit_code() < 128) {
        tracing::error!("{message}");
    }
    ending
}

/// Writes data to standard output.
fn print(text: &str) -> Result {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|error| {
        let kind = if error.kind() == std::io::ErrorKind::BrokenPipe {
            ErrorKind::OutputClosed
        } else {
            ErrorKind::Failed
        };
        Error::new(kind, format!("can't write standard output: {error}"))
    })
}
