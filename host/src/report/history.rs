//! `dirtygate history`: the job's runs, oldest first.

use dirtygate_record::error::Result;
use dirtygate_record::escape_for_terminal;
use serde::Serialize;

use super::table::{Align, table};
use super::trend::{date_and_time, percentage};
use crate::job::{History, Job, PastRun, Status};

/// It is shown only where some run has warnings.
const WARNED_COLUMN: usize = 6;

/// A count is null where the run has not recorded it.
#[derive(Serialize)]
struct Json<'a> {
    job_id: &'a str,
    started_at: Option<String>,
    sources: &'a [String],
    status: Status,
    read: Option<u64>,
    written: Option<u64>,
    skipped: Option<u64>,
    dirty: Option<u64>,
    warned: Option<u64>,
    superseded: bool,
    error: Option<&'a str>,
}

pub(crate) fn history_as_json(job: &Job) -> Result<String> {
    let history = History::load(job)?;
    let mut runs = Vec::new();
    for (index, run) in history.runs.iter().enumerate() {
        let counts = run.counts();
        let started_at = run.time().and_then(|at| jiff::Timestamp::from_microsecond(at).ok());
        runs.push(Json {
            job_id: &run.job_id,
            started_at: started_at.map(|time| format!("{time:.6}")),
            sources: &run.names,
            status: run.status,
            read: counts.map(|counts| counts.read),
            written: counts.map(|counts| counts.written),
            skipped: counts.map(|counts| counts.skipped),
            dirty: counts.map(|counts| counts.dirty),
            warned: counts.map(|counts| counts.warned),
            superseded: history.is_superseded(index),
            error: run.error.as_deref(),
        });
    }
    Ok(escape_for_terminal(&serde_json::to_string_pretty(&runs).expect("plain data")) + "\n")
}

pub(crate) fn history_as_text(job: &Job) -> Result<String> {
    let history = History::load(job)?;
    if history.runs.is_empty() {
        tracing::info!("{} knows of no run", job.state_dir.display());
        return Ok(String::new());
    }
    let mut rows = vec![
        ["started (UTC)", "status", "read", "written", "dirty", "rate", "warned", "job_id", "source"]
            .map(String::from)
            .into(),
    ];
    rows.extend(history.runs.iter().enumerate().map(|(index, run)| row(run, history.is_superseded(index))));
    use Align::{Left, Right};
    let mut aligns = vec![Left, Left, Right, Right, Right, Right, Right];
    if history.runs.iter().all(|run| run.counts().is_none_or(|counts| counts.warned == 0)) {
        rows.iter_mut().for_each(|row: &mut Vec<String>| drop(row.remove(WARNED_COLUMN)));
        aligns.remove(WARNED_COLUMN);
    }
    Ok(table(&rows, &aligns))
}

fn row(run: &PastRun, is_superseded: bool) -> Vec<String> {
    let unknown = || "?".to_owned();
    let mut row = vec![run.time().map_or_else(unknown, date_and_time), run.status.to_string()];
    match run.counts() {
        Some(counts) => {
            row.extend([counts.read, counts.written, counts.dirty].map(|count| count.to_string()));
            row.push(percentage(counts.dirty, counts.read));
            row.push(counts.warned.to_string());
        }
        None => row.extend(std::iter::repeat_with(unknown).take(5)),
    }
    row.push(run.job_id.clone());
    row.push(if is_superseded { format!("{} (superseded)", run.label()) } else { run.label() });
    row
}
