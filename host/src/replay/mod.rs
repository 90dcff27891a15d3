//! `dirtygate replay`: checks unresolved records again, and adds those that pass to the job's output.
//! `dirtygate export` writes them out, to be corrected first.
//!
//! Invariant: an entry is resolved in the ledger if and only if its row is in the output. A file gets all its
//! rows by one rename, and a table commits the journal's length with each batch.

mod cells;
mod corrections;
mod export;
mod pass;
mod recheck;
mod records;
mod spreadsheet;

use std::path::{Path, PathBuf};

use dirtygate_collect::state::StateDir;
use dirtygate_connector::paths::part_path;
use dirtygate_connector::{Beginning, Delivery, StoredProgress};
use dirtygate_record::error::{Error, Result};

use self::corrections::Corrections;
pub(crate) use self::export::{Export, export};
use self::pass::{OutputFile, Pass};
use self::recheck::Recheck;
use self::records::Records;
use crate::job::{Ending, Handle, Job, Summary};
use crate::stored;
use crate::stored::ledger::{self, Fate, Journal, Proof};
use crate::stored::unresolved::{Census, Filter, Purpose, Unresolved};

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub filter: Filter,
    /// A corrected export.
    pub from: Option<PathBuf>,
    pub overwrites: bool,
    pub is_dry: bool,
}

/// The file that a replay replaces by a rename, if the job writes one.
fn output_file(job: &Job) -> Option<&Path> {
    let writer = job.writer.as_ref().ok()?;
    if writer.delivery() == Delivery::Renamed { writer.file() } else { None }
}

/// Settles the journal of a replay that has failed or was killed.
fn recover(job: &Job, recheck: &mut Recheck) -> Result {
    ledger::recover(&job.state_dir, output_file(job), |id| match recheck.writer.track(id)? {
        StoredProgress::At(len) => Ok(len.parse().unwrap_or(0)),
        StoredProgress::None => Ok(0),
        StoredProgress::Unsupported => Err(Error::failed(
            "an earlier replay was cut short, and only dirtygate_checkpoint can tell how far it came",
        )),
    })?;
    recheck.writer.forget();
    Ok(())
}

/// Has the writer track this replay if it can, and says what will then show that rows have reached it.
fn choose_proof(job: &Job, output: Option<&Path>, recheck: &mut Recheck) -> Result<Proof> {
    let id = stored::summary(job, 0, 0, Ending::Finished).job_id;
    Ok(match recheck.writer.track(&id)? {
        StoredProgress::None | StoredProgress::At(_) => Proof::Table(id),
        StoredProgress::Unsupported if output.is_some() => Proof::File,
        StoredProgress::Unsupported => Proof::Itself,
    })
}

/// Takes every unresolved record through `pass`.
fn replay_all(
    unresolved: &Unresolved,
    records: &mut Records,
    pass: &mut Pass,
    file: Option<OutputFile>,
    handle: &Handle,
) -> Result<Census> {
    let census = unresolved.each(handle, |entry| records.offer(entry, pass))?;
    pass.finish(file)?;
    Ok(census)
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
    let _lock = if options.is_dry { None } else { Some(StateDir::lock(&job.state_dir)?) };
    let mut recheck = Recheck::open(job, &options, handle)?;
    let output = output_file(job);
    if !options.is_dry {
        recover(job, &mut recheck)?;
    }
    let unresolved = Unresolved::open(job, &options.filter, Purpose::Replay)?;
    let mut records = Records::new(job, corrections)?;

    let proof = choose_proof(job, output, &mut recheck)?;
    recheck.writer.prepare(Beginning::Continued)?;
    let file = output.map(|path| OutputFile { path, before: recheck.writer.written() });
    let journal = if options.is_dry { None } else { Some(Journal::begin(&job.state_dir, proof)?) };
    let mut pass = Pass::new(recheck, journal);
    let census = match replay_all(&unresolved, &mut records, &mut pass, file, handle) {
        Ok(census) => census,
        Err(error) => {
            if !options.is_dry
                && let Some(output) = output
            {
                // The part is what shows that the journal doesn't count, so the journal goes first.
                let _ = recover(job, &mut pass.recheck);
                let _ = std::fs::remove_file(part_path(output));
            }
            let written = if output.is_some() { 0 } else { pass.written };
            return Ok(stored::summary(job, written, pass.dirty, Ending::Failed(error)));
        }
    };

    unresolved.warn(&census);
    records.warn(&census);
    let dirty = pass.dirty + records.lost.values().sum::<u64>();
    let left = what_is_left(job, &options, &unresolved, &census, &records, dirty);
    Ok(stored::summary(job, pass.written, dirty, left.map_or(Ending::Finished, Ending::LeftSome)))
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
            "{} rows, the first on line {first}, are of no unresolved entry: a later run or a filter has ruled it out, or its entry_id was changed",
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
