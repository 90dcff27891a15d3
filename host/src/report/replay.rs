//! `dirtygate replay`: checks unresolved records again, and adds those that pass to the job's output.
//!
//! Invariant: an entry is resolved in the ledger if and only if its row is in the output. A file gets all its
//! rows by one rename, and a table commits the journal's length with each batch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dirtygate_plugin_api::Entry;

use super::cells;
use super::corrections::{Correction, Corrections};
use super::export::Format;
use super::ledger::{self, Fate, Journal, Proof};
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

/// An output that is replaced by a rename.
struct OutputFile<'a> {
    path: &'a Path,
    /// What it held before the replay.
    before: Checksum,
}

impl Pass {
    fn new(rework: Rework, journal: Option<Journal>) -> Self {
        Self {
            rework,
            journal,
            batch: Batch::default(),
            entries: Entries::default(),
            are_corrected: Vec::new(),
            written: 0,
            dirty: 0,
        }
    }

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
        let batch = std::mem::take(&mut self.batch);
        let mut rest = if batch.records.is_empty() { None } else { Some(batch) };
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
                    new.record_no = old.record_no;
                    new.line_no = old.line_no;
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

    fn finish(&mut self, file: Option<OutputFile>) -> Result {
        self.flush()?;
        let Some(mut journal) = self.journal.take() else { return Ok(()) };
        match file {
            Some(file) if self.written == 0 => _ = std::fs::remove_file(part_path(file.path)),
            Some(file) => {
                journal.expect(file.before, self.rework.writer.written());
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
    if is_corrected {
        attributes.insert("corrected".into(), "true".into());
    }
    if new.incomplete {
        attributes.insert("masked".into(), "true".into());
    }
    let attributes = serde_json::Value::from(attributes).to_string();
    let mut entry = old;
    entry.error_message = new.error_message;
    entry.field_name = new.field_name;
    entry.error_code = new.error_code;
    entry.errors = new.errors;
    entry.attributes = &attributes;
    entry.display_message = "";
    entry.display_data = "";
    if is_corrected || new.incomplete {
        entry.dirty_data = new.dirty_data;
        entry.raw = new.raw;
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
    /// Cells that a spreadsheet had reformatted, and that kept their stored values.
    reformatted: usize,
    first_reformatted: Option<CellPlace>,
}

struct CellPlace {
    line: u64,
    column: String,
}

impl Records {
    fn new(job: &Job, corrections: Option<Corrections>) -> Result<Self> {
        Ok(Self {
            restorer: Restorer::new(job)?,
            corrections,
            spreadsheet: Spreadsheet::new(),
            lost: BTreeMap::new(),
            unmentioned: 0,
            reformatted: 0,
            first_reformatted: None,
        })
    }

    fn offer(&mut self, entry: &Entry, pass: &mut Pass) -> Result {
        let mut correction = None;
        if let Some(corrections) = &mut self.corrections {
            correction = corrections.take(entry.entry_id)?;
            if correction.is_none() {
                self.unmentioned += 1;
                return Ok(());
            }
        }
        if let Some(why) = self.restorer.look_at(entry) {
            *self.lost.entry(why).or_default() += 1;
            return Ok(());
        }
        let text = self.restorer.text(entry);
        let corrected = match correction {
            Some(correction) => self.correct(entry, &text, correction),
            None => None,
        };
        pass.add(entry, &self.restorer, &text, corrected.as_deref())
    }

    /// The record that `correction` makes of the stored `text`; `None` if it changes nothing.
    fn correct(&mut self, entry: &Entry, text: &[u8], correction: Correction) -> Option<Vec<u8>> {
        let Correction { line, mut cells, format } = correction;
        let stored = cells::split(text, &self.restorer.source);
        if format == Format::Csv {
            let faults = super::shown::faults(entry);
            let at_fault: Vec<String> =
                faults.into_iter().filter_map(|fault| Some(fault.field?.into())).collect();
            let undone = cells::undo_reformatting(&stored, &mut cells, &at_fault, &self.spreadsheet);
            self.reformatted += undone.len();
            if self.first_reformatted.is_none() {
                self.first_reformatted = undone.into_iter().next().map(|column| CellPlace { line, column });
            }
        }
        cells::join(&stored, &cells, format, &self.restorer.source)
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
        if let Some(CellPlace { line, column }) = &self.first_reformatted {
            let count = self.reformatted;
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

/// Has the writer track this replay if it can, and says what will then show that rows have reached it.
fn choose_proof(job: &Job, output: Option<&Path>, rework: &mut Rework) -> Result<Proof> {
    let id = super::summary(job, 0, 0, Ending::Finished).job_id;
    Ok(match rework.writer.track(&id)? {
        Some(_) => Proof::Table(id),
        None if output.is_some() => Proof::File,
        None => Proof::Itself,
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

pub(crate) fn replay(job: &Job, options: &Replay, handle: &Handle) -> Result<Summary> {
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
    let mut rework = Rework::open(job, options.overwrites, options.is_dry, handle)?;
    let output = output_file(job);
    if !options.is_dry {
        recover(job, &mut rework)?;
    }
    let unresolved = Unresolved::open(job, &options.filter, Purpose::Replay)?;
    let mut records = Records::new(job, corrections)?;

    let proof = choose_proof(job, output, &mut rework)?;
    rework.writer.prepare(false)?;
    let file = output.map(|path| OutputFile { path, before: rework.writer.written() });
    let journal = if options.is_dry { None } else { Some(Journal::begin(&job.state_dir, proof)?) };
    let mut pass = Pass::new(rework, journal);
    let census = match replay_all(&unresolved, &mut records, &mut pass, file, handle) {
        Ok(census) => census,
        Err(error) => {
            if !options.is_dry
                && let Some(output) = output
            {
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
