//! `dirtygate replay`: checks unresolved records again, and adds those that pass to the job's output.
//!
//! Invariant: an entry is resolved in the ledger if and only if its row is in the output. A file gets all its
//! rows by one rename, and a table commits the journal's length with each batch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dirtygate_plugin_api::Entry;

use super::cells;
use super::corrections::Corrections;
use super::ledger::{self, Journal, Proof};
use super::restore::{Lost, Restorer};
use super::spreadsheet::Spreadsheet;
use super::unresolved::{Census, Filter, Purpose, Unresolved};
use crate::error::{Error, Result};
use crate::job::{Ending, Handle, Job, Passed, Rework, Summary};
use crate::plugin::Entries;
use crate::proof::Checksum;
use crate::record::{BATCH_BYTES, BATCH_RECORDS, Batch};
use crate::state::StateDir;
use crate::writer::{Output, part_path};

#[derive(Clone, Default)]
pub(crate) struct Replay {
    pub filter: Filter,
    /// A corrected export.
    pub from: Option<PathBuf>,
    pub overwrites: bool,
    pub is_dry: bool,
}

/// Takes records through the check and the writer, a batch at a time, and notes what becomes of their entries.
struct Pass {
    rework: Rework,
    /// `None` in a dry run.
    journal: Option<Journal>,
    batch: Batch,
    /// The entries of the batch's records, and whether each record has been corrected.
    entries: Entries,
    are_corrected: Vec<bool>,
    written: u64,
    dirty: u64,
}

impl Pass {
    fn add(&mut self, entry: &Entry, restorer: &Restorer, text: &[u8], corrected: Option<&[u8]>) -> Result {
        if !Arc::ptr_eq(&self.batch.source, &restorer.source)
            || self.batch.bytes.len() >= BATCH_BYTES
            || self.entries.len() >= BATCH_RECORDS
            || self.entries.bytes() >= 8 * BATCH_BYTES
        {
            self.flush()?;
            self.batch = Batch::new(&restorer.source);
        }
        restorer.push(corrected.unwrap_or(text), &mut self.batch);
        self.entries.push(entry);
        self.are_corrected.push(corrected.is_some());
        Ok(())
    }

    fn flush(&mut self) -> Result {
        let mut rest = Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.records.is_empty());
        let mut first = 0;
        while let Some(batch) = rest {
            let passed = self.rework.pass(batch)?;
            self.note(first, &passed)?;
            first += passed.len;
            rest = passed.rest;
        }
        self.entries = Entries::default();
        self.are_corrected.clear();
        Ok(())
    }

    /// Notes what has become of the entries from `first` on.
    fn note(&mut self, first: usize, passed: &Passed) -> Result {
        for index in 0..passed.len {
            let old = self.entries.get(first + index);
            let is_corrected = self.are_corrected[first + index];
            let new = passed.dirty.binary_search(&(index as u32)).ok().map(|at| passed.entries.get(at));
            match (&mut self.journal, new) {
                (Some(journal), None) => journal.resolve(old.entry_id),
                (Some(journal), Some(new)) if is_corrected || new.errors != old.errors => {
                    revise(old, new, is_corrected, journal)
                }
                // A dry run leaves nothing for a report to show.
                (None, Some(mut new)) => {
                    (new.record_no, new.line_no) = (old.record_no, old.line_no);
                    tracing::warn!("{new}");
                }
                _ => {}
            }
        }
        if let Some(journal) = &mut self.journal {
            // With a table the journal goes first, and counts as far as the commit says. Otherwise the rows do.
            if let Proof::Table(_) = journal.proof {
                journal.sync()?;
            }
            self.rework.writer.commit(&journal.len.to_string())?;
            self.rework.writer.sync()?;
            journal.sync()?;
        }
        self.written += (passed.len - passed.dirty.len()) as u64;
        self.dirty += passed.dirty.len() as u64;
        Ok(())
    }

    /// `file` is the output, if that is replaced by a rename, with what it held before.
    fn finish(&mut self, file: Option<(&Path, Checksum)>) -> Result {
        self.flush()?;
        let Some(mut journal) = self.journal.take() else { return Ok(()) };
        match file {
            Some((output, _)) if self.written == 0 => _ = std::fs::remove_file(part_path(output)),
            Some((_, before)) => {
                journal.expect(before, self.rework.writer.written());
                journal.sync()?;
                self.rework.writer.finish()?;
            }
            None => self.rework.writer.finish()?,
        }
        journal.commit()?;
        self.rework.writer.forget();
        Ok(())
    }
}

/// The entry keeps its id and its position, and takes the new faults and any correction.
fn revise(old: Entry, new: Entry, is_corrected: bool, journal: &mut Journal) {
    let mut attributes: serde_json::Map<_, _> = serde_json::from_str(old.attributes).unwrap_or_default();
    attributes.extend(
        [("corrected", is_corrected), ("masked", new.incomplete)]
            .into_iter()
            .filter(|(_, is)| *is)
            .map(|(key, _)| (key.into(), "true".into())),
    );
    let (attributes, mut entry) = (serde_json::Value::from(attributes).to_string(), old);
    (entry.error_message, entry.field_name, entry.error_code, entry.errors) =
        (new.error_message, new.field_name, new.error_code, new.errors);
    (entry.attributes, entry.display_message, entry.display_data) = (&attributes, "", "");
    if is_corrected || new.incomplete {
        (entry.dirty_data, entry.raw) = (new.dirty_data, new.raw);
    }
    journal.revise(entry);
}

/// Gives each entry's record to a pass, as it was stored or as a corrected export has it.
struct Records {
    restorer: Restorer,
    corrections: Option<Corrections>,
    spreadsheet: Spreadsheet,
    lost: BTreeMap<Lost, u64>,
    /// Entries that the corrected export has no row for.
    unmentioned: u64,
    /// How many cells kept their stored values, and the line and the column of one.
    respelt: (usize, Option<(u64, String)>),
}

impl Records {
    fn offer(&mut self, entry: &Entry, pass: &mut Pass) -> Result {
        let mut edited = None;
        if let Some(corrections) = &mut self.corrections {
            let Some(row) = corrections.take(entry.entry_id)? else {
                self.unmentioned += 1;
                return Ok(());
            };
            edited = Some((row, corrections.is_typed));
        }
        if let Some(why) = self.restorer.look_at(entry) {
            *self.lost.entry(why).or_default() += 1;
            return Ok(());
        }
        let text = self.restorer.text(entry);
        let mut corrected = None;
        if let Some(((line, mut cells), is_typed)) = edited {
            let stored = cells::split(&text, &self.restorer.source);
            if !is_typed {
                let faults = super::shown::faults(entry);
                let at_fault: Vec<String> =
                    faults.into_iter().filter_map(|fault| Some(fault.field?.into())).collect();
                let undone = cells::undo_respelling(&stored, &mut cells, &at_fault, &self.spreadsheet);
                self.respelt.0 += undone.len();
                if self.respelt.1.is_none() {
                    self.respelt.1 = undone.into_iter().next().map(|column| (line, column));
                }
            }
            corrected = cells::join(&stored, &cells, is_typed, &self.restorer.source);
        }
        pass.add(entry, &self.restorer, &text, corrected.as_deref())
    }

    fn warn(&self, census: &Census) {
        let left = self.corrections.iter().flat_map(Corrections::left);
        let outdated = left.filter(|(key, _)| census.outdated.contains(key)).count();
        if outdated > 0 {
            tracing::warn!(
                "{outdated} rows were replayed before a later run read their input again, and aren't replayed \
                 twice; if that run's output lacks them, export its entries and fix those"
            );
        }
        for (why, count) in &self.lost {
            tracing::warn!("{count} records can't be replayed: {}", why.explain());
        }
        if let (count, Some((line, column))) = &self.respelt {
            tracing::warn!(
                "{count} cells that weren't at fault differ only as a spreadsheet respells them, and keep their stored \
                 values, such as \"{column}\" on line {line}; to make such a change, fix a .jsonl export"
            );
        }
        if self.unmentioned > 0 {
            tracing::info!(
                "{} unresolved entries are not in the file, and are left as they are",
                self.unmentioned
            );
        }
    }
}

/// The file that a replay replaces by a rename, if the job writes one.
fn output_file(job: &Job) -> Option<&Path> {
    let is_stream = job.reader.as_ref().is_ok_and(|reader| reader.is_stream());
    match job.writer.as_ref().ok()?.output()? {
        Output::File(path) if !is_stream => Some(path),
        _ => None,
    }
}

/// Settles the journal of a replay that has failed or was killed.
fn recover(job: &Job, rework: &mut Rework) -> Result {
    ledger::recover(&job.state_dir, output_file(job), |id| match rework.writer.track(id)? {
        Some(len) => Ok(len.and_then(|len| len.parse().ok()).unwrap_or(0)),
        None => Err(Error::failed(
            "an earlier replay was cut short, and only dirtygate_checkpoint can tell how far it came",
        )),
    })?;
    rework.writer.forget();
    Ok(())
}

pub(crate) fn replay(job: &Job, options: &Replay, handle: &Handle) -> Result<Summary> {
    let mut options = options.clone();
    if !options.is_dry && job.writer.as_ref().is_ok_and(|writer| writer.discards()) {
        tracing::warn!("the writer discards its rows, so this is a dry run, and resolves no entry");
        options.is_dry = true;
    }
    let corrections = options.from.as_deref().map(|path| Corrections::read(path, handle)).transpose()?;
    let _lock = (!options.is_dry).then(|| StateDir::lock(&job.state_dir)).transpose()?;
    let mut rework = Rework::open(job, options.overwrites, options.is_dry, handle)?;
    let output = output_file(job);
    if !options.is_dry {
        recover(job, &mut rework)?;
    }
    let unresolved = Unresolved::open(job, &options.filter, Purpose::Replay)?;
    let mut records = Records {
        restorer: Restorer::new(job)?,
        corrections,
        spreadsheet: Spreadsheet::new(),
        lost: BTreeMap::new(),
        unmentioned: 0,
        respelt: (0, None),
    };

    let id = super::summary(job, 0, 0, Ending::Finished).job_id;
    let proof = match rework.writer.track(&id)? {
        Some(_) => Proof::Table(id),
        None if output.is_some() => Proof::File,
        None => Proof::Itself,
    };
    rework.writer.prepare(false)?;
    let file = output.map(|path| (path, rework.writer.written()));
    let journal = (!options.is_dry).then(|| Journal::begin(&job.state_dir, proof)).transpose()?;
    let mut pass = Pass {
        rework,
        journal,
        batch: Batch::default(),
        entries: Entries::default(),
        are_corrected: Vec::new(),
        written: 0,
        dirty: 0,
    };
    let passed = unresolved.each(handle, |entry| records.offer(entry, &mut pass));
    let census = match passed.and_then(|census| pass.finish(file).map(|()| census)) {
        Ok(census) => census,
        Err(error) => {
            if let Some(output) = output.filter(|_| !options.is_dry) {
                // The part is what shows that the journal doesn't count, so the journal goes first.
                let _ = recover(job, &mut pass.rework);
                let _ = std::fs::remove_file(part_path(output));
            }
            let written = if output.is_some() { 0 } else { pass.written };
            return Ok(super::summary(job, written, pass.dirty, Ending::Failed(error)));
        }
    };

    unresolved.warn(&census);
    records.warn(&census);
    let dirty = pass.dirty + records.lost.values().sum::<u64>();
    let left = what_is_left(job, &options, &unresolved, &census, &records, dirty);
    Ok(super::summary(job, pass.written, dirty, left.map_or(Ending::Finished, Ending::LeftSome)))
}

/// Why a replay has not settled all that it was asked to, if it hasn't.
fn what_is_left(
    job: &Job,
    options: &Replay,
    unresolved: &Unresolved,
    census: &Census,
    records: &Records,
    dirty: u64,
) -> Option<String> {
    let left = records.corrections.iter().flat_map(Corrections::left);
    let strangers = left.filter(|(key, _)| unresolved.ledger.is_resolved(*key) != Some(true));
    let lines: Vec<u64> = strangers.map(|(_, line)| line).collect();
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
    (!reasons.is_empty()).then(|| reasons.join("; "))
}
