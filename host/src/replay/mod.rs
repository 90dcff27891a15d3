//! `dirtygate replay`: checks unresolved records again, and adds those that pass to the job's output.
//! `dirtygate export` writes them out, to be corrected first.
//!
//! Invariant: an entry is resolved in the ledger if and only if its row is in the output. A file gets all its
//! rows by one rename, and a table commits the journal's length with each batch.

mod cells;
mod corrections;
mod export;
mod outputs;
mod pass;
mod recheck;
mod records;
mod rules;
mod spreadsheet;

use std::path::PathBuf;

use dirtygate_collect::state::StateDir;
use dirtygate_connector::Delivery;
use dirtygate_record::error::{Error, Result};

use self::corrections::Corrections;
pub(crate) use self::export::{Export, export};
use self::outputs::{Outputs, recover};
use self::recheck::Recheck;
use self::records::Records;
use self::rules::ReplayRules;
use crate::job::{Checkpoint, Ending, Handle, Job, Paths, Summary};
use crate::stored::keys::release_keys;
use crate::stored::ledger::Fate;
use crate::stored::lock::LedgerLock;
use crate::stored::unresolved::{Census, Filter, Purpose, Unresolved};

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub filter: Filter,
    /// A corrected export.
    pub from: Option<PathBuf>,
    pub overwrites: bool,
    pub is_dry: bool,
}

pub(crate) fn replay(job: &Job, options: &Options, handle: &Handle) -> Result<Summary> {
    let mut options = options.clone();
    if !options.is_dry && job.writer.as_ref().is_ok_and(|writer| writer.discards()) {
        tracing::warn!("the writer discards its rows, so this is a dry run, and resolves no entry");
        options.is_dry = true;
    }
    let corrections = match &options.from {
        Some(path) => Some(Corrections::read(path, handle)?),
        None => None,
    };
    let state = if options.is_dry { None } else { Some(StateDir::lock(&job.state_dir)?) };
    let lock =
        if options.is_dry { LedgerLock::to_read(job, handle)? } else { LedgerLock::to_replay(job, handle)? };
    let paths = Paths::of(job);
    check_job(job, &options, &paths)?;
    // A folder of parts gets the rows in its last part.
    let last_part =
        job.writer.clone()?.for_last_part()?.map(|writer| Job { writer: Ok(writer), ..job.clone() });
    let writing = last_part.as_ref().unwrap_or(job);
    let mut recheck = Recheck::open(writing, &options, handle)?;
    if !options.is_dry {
        recover(writing, &mut *recheck.writer)?;
    }
    let unresolved = Unresolved::open(job, &options.filter, Purpose::Replay, lock)?;
    let mut records = Records::new(job, corrections)?;
    let rules =
        ReplayRules::load(job, state.as_ref(), &unresolved, |entry| records.would_offer(entry), handle)?;

    let mut outputs = Outputs::new(writing, &options, handle, &rules, paths, recheck)?;
    let replayed = unresolved.each(handle, |entry| records.offer(entry, &mut outputs));
    let census = match replayed.and_then(|census| outputs.finish().map(|()| census)) {
        Ok(census) => census,
        Err(error) => {
            outputs.abandon();
            return Ok(outputs.summary(outputs.dirty, Ending::Failed(error)));
        }
    };

    if !options.is_dry {
        release_keys(job);
    }
    unresolved.warn(&census);
    records.warn(&census);
    let dirty = outputs.dirty + records.lost.values().sum::<u64>();
    let left = what_is_left(job, &options, &unresolved, &census, &records, dirty);
    Ok(outputs.summary(dirty, left.map_or(Ending::Finished, Ending::LeftSome)))
}

fn check_job(job: &Job, options: &Options, paths: &Paths) -> Result {
    let writer = job.writer.clone()?;
    paths.check()?;
    if writer.delivery() != Delivery::Renamed || options.is_dry {
        return Ok(());
    }
    let Some(last) = Checkpoint::load_unfinished(&job.state_dir)? else {
        return Ok(());
    };
    match job.feed {
        None => {
            let how = if last.is_in_parts() { "by running it on Spark again" } else { "with run --resume" };
            Err(Error::config(format!(
                "the last run is unfinished, and its output would replace what is replayed; finish it first, {how}"
            )))
        }
        Some(_) if last.is_each_file() => {
            Err(Error::config("a file of the feed was cut off; run the job first, which finishes it"))
        }
        // A feed never finishes that run.
        Some(_) => Ok(()),
    }
}

/// Why a replay has not settled all that it was asked to, if it hasn't.
fn what_is_left(
    job: &Job,
    options: &Options,
    unresolved: &Unresolved,
    census: &Census,
    records: &Records,
    dirty: u64,
) -> Option<String> {
    let left = records.corrections.iter().flat_map(Corrections::left);
    let unmatched = left.filter(|(key, _)| unresolved.ledger.fate(*key) != Some(Fate::Resolved));
    let lines: Vec<u64> = unmatched.map(|(_, line)| line).collect();
    let mut reasons = Vec::new();
    if let Some(first) = lines.iter().min() {
        reasons.push(format!(
            "{} rows, the first on line {first}, are of no unresolved entry: it is dismissed or pruned, a later run or a filter has ruled it out, or its entry_id was changed",
            lines.len()
        ));
    }
    if dirty > 0 && options.is_dry {
        reasons.push(format!("{dirty} records would still be dirty"));
    } else if dirty > 0 {
        reasons.push(format!(
            "{dirty} records are still dirty; `dirtygate report {}` says why",
            job.path.display()
        ));
    }
    if census.unknown > 0 && (records.corrections.is_none() || !lines.is_empty()) {
        reasons.push(unresolved.explain_unknown(census));
    }
    if reasons.is_empty() { None } else { Some(reasons.join("; ")) }
}
