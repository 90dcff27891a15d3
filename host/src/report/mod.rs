//! `dirtygate report`: what is wrong with the unresolved records, and what would clear them.
//! `dirtygate history`: how each run has gone.

mod advice;
mod history;
mod html;
mod html_text;
mod html_trend;
mod shown;
mod survey;
pub(crate) mod table;
mod text;
mod trend;

use std::path::PathBuf;

use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::escape_for_terminal;

pub(crate) use self::history::{history_as_json, history_as_text};
pub(crate) use self::shown::Values;
use self::trend::FaultsByRun;
use crate::job::{Ending, Handle, Job, Summary};
use crate::stored::lock::LedgerLock;
use crate::stored::summary;
use crate::stored::unresolved::{Filter, Purpose, Unresolved};

pub(crate) struct Options {
    pub filter: Filter,
    pub as_json: bool,
    /// Where to write a page; with `-` the page is what to print.
    pub html: Option<PathBuf>,
    pub values: Values,
}

/// Returns what to print.
pub(crate) fn report(job: &Job, options: &Options, handle: &Handle) -> Result<(String, Summary)> {
    let html = options.html.as_deref();
    let prints_page = html.is_some_and(|path| path == "-");
    if prints_page && options.as_json {
        return Err(Error::config("--json and --html - can't both have standard output; give --html a file"));
    }
    let mut survey = survey::Survey::new(job, options.values)?;
    let unresolved =
        Unresolved::open(job, &options.filter, Purpose::Report, LedgerLock::to_read(job, handle)?)?;
    let mut by_run = FaultsByRun::new(job, &unresolved.history, options.values);
    let census = unresolved.each_among_all(
        handle,
        |entry| by_run.add(entry),
        |entry| {
            survey.add(entry);
            Ok(())
        },
    )?;
    unresolved.warn(&census);
    let report = survey.finish(&census, by_run.finish(&options.filter));
    if !prints_page && let Some(path) = html {
        std::fs::write(path, html::page(&report)).or_failed(format!("can't write {}", path.display()))?;
    }
    let text = if prints_page {
        html::page(&report)
    } else if options.as_json {
        escape_for_terminal(&serde_json::to_string_pretty(&report).expect("plain data")) + "\n"
    } else {
        text::lines(&report)
    };
    Ok((text, summary(job, 0, report.dirty, Ending::Finished)))
}
