//! What comes after a run: seeing what was dirty, fixing it, and sending it through again.

mod advice;
mod cells;
mod export;
mod html;
mod ledger;
mod replay;
mod restore;
mod survey;
mod text;
mod unresolved;

use std::path::Path;

pub(crate) use self::export::export;
pub(crate) use self::replay::{Replay, replay};
pub(crate) use self::unresolved::Filter;
use crate::dirty::Counts;
use crate::error::{Context, Error, Result};
use crate::job::{Ending, Handle, Job, Summary};

/// The summary of a command that has looked at `dirty` stored entries, and written `written` records.
fn summary(job: &Job, written: u64, dirty: u64, ending: Ending) -> Summary {
    Summary {
        counts: Counts { read: written + dirty, written, dirty, collected: dirty, ..Counts::default() },
        ..Summary::new(&job.name, ending)
    }
}

/// Returns what to print. A page is written to `html`, if that is given, or is what to print if that is `-`.
pub(crate) fn report(
    job: &Job,
    filter: &Filter,
    as_json: bool,
    html: Option<&Path>,
    handle: &Handle,
) -> Result<(String, Summary)> {
    let prints_page = html.is_some_and(|path| path == "-");
    if prints_page && as_json {
        return Err(Error::config("--json and --html - can't both have standard output; give --html a file"));
    }
    let html = html.filter(|_| !prints_page);
    html.map_or(Ok(()), |path| crate::job::check_own_path("--html", path, job))?;
    let mut survey = survey::Survey::new(job)?;
    let left_out = unresolved::Unresolved::open(job, filter, true)?.each(handle, |entry| {
        survey.add(entry);
        Ok(())
    })?;
    let report = survey.finish(&left_out);
    if let Some(path) = html {
        std::fs::write(path, html::page(&report)).or_failed(format!("can't write {}", path.display()))?;
    }
    let text = if prints_page {
        html::page(&report)
    } else if as_json {
        serde_json::to_string_pretty(&report).expect("plain data") + "\n"
    } else {
        text::lines(&report)
    };
    Ok((text, summary(job, 0, report.dirty, Ending::Finished)))
}
