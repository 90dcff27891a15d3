//! `dirtygate replay`: checks unresolved records again, and adds those that pass to the job's output.
//!
//! Invariant: an entry is resolved in the ledger if and only if its row is in the output. A file gets all its
//! rows by one rename, and a table commits the journal's length with each batch.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dirtygate_plugin_api::Entry;

use super::cells::{self, Cell, ENTRY_ID};
use super::ledger::{self, Journal, Proof};
use super::restore::Restorer;
use super::unresolved::{Filter, Unresolved};
use crate::error::{Error, Result};
use crate::job::{Ending, Handle, Job, Rework, Summary};
use crate::plugin::Entries;
use crate::reader::{FileReader, FileSettings, Input, Parser, Reader};
use crate::record::{BATCH_BYTES, BATCH_RECORDS, Batch, Mask, Row, Shape, fold};
use crate::section::Section;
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

/// The rows of a corrected export by entry id, each with its line. A row that can't be read refuses the file.
fn corrections(path: &Path, handle: &Handle) -> Result<HashMap<String, (u64, Vec<Cell>)>> {
    let (name, is_csv) = (path.to_string_lossy(), !super::export::is_json_lines(path));
    let settings =
        FileSettings { null_values: Vec::new(), ..FileSettings::read(&mut Section::default(), is_csv)? };
    let mut reader =
        FileReader::open(Input::expand(&name, Path::new(""))?, &settings, &[ENTRY_ID.into()], &handle.watch)?;
    let (mut rows, shape) = (HashMap::new(), Shape::default());
    while let Some(batch) = reader.next_batch()? {
        let (parser, mut row) = (Parser::new(&batch, &shape), Row::default());
        for (index, record) in batch.records.iter().enumerate() {
            let wrong = |why: &str| {
                Error::config(format!("{name} line {}: {why}; nothing was replayed", record.line))
            };
            parser.parse(index, &mut row).map_err(|fault| {
                let mut why = String::new();
                fault.describe(Mask::None, &mut why);
                wrong(if fault.code == crate::record::Code::Encoding {
                    "it is not UTF-8; save the file as \"CSV UTF-8\""
                } else {
                    &why
                })
            })?;
            let unguarded = |cell: Cell| Cell {
                name: cells::unguard(&cell.name).into(),
                text: cell.text.as_deref().map(|text| cells::unguard(text).into()),
                ..cell
            };
            let cells: Vec<Cell> =
                cells::of_row(&row).map(|cell| if is_csv { unguarded(cell) } else { cell }).collect();
            let id = cells
                .iter()
                .find(|cell| fold(&cell.name) == ENTRY_ID)
                .and_then(|cell| cell.text.as_deref().map(fold));
            let id = id.filter(|id| !id.is_empty()).ok_or_else(|| wrong("it has no entry_id"))?;
            if let Some((first, _)) = rows.insert(id, (record.line, cells)) {
                return Err(wrong(&format!("it has the entry_id of line {first}")));
            }
        }
    }
    Ok(rows)
}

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
    fn flush(&mut self) -> Result {
        let (batch, before, are_corrected) = (
            std::mem::take(&mut self.batch),
            std::mem::take(&mut self.entries),
            std::mem::take(&mut self.are_corrected),
        );
        if before.is_empty() {
            return Ok(());
        }
        let (dirty, found) = self.rework.pass(batch)?;
        if let Some(journal) = &mut self.journal {
            for (index, old) in before.iter().enumerate() {
                match dirty.binary_search(&(index as u32)).map(|at| found.get(at)) {
                    Err(_) => journal.resolve(old.entry_id),
                    Ok(new) if are_corrected[index] || new.errors != old.errors => {
                        revise(old, new, are_corrected[index], journal)
                    }
                    Ok(_) => {}
                }
            }
            // With a table the journal goes first, and counts as far as the commit says. Otherwise the rows do.
            if let Proof::Table(_) = journal.proof {
                journal.sync()?;
            }
            self.rework.writer.commit(&journal.len.to_string())?;
            self.rework.writer.sync().and_then(|_| journal.sync())?;
        }
        (self.written, self.dirty) =
            (self.written + (before.len() - dirty.len()) as u64, self.dirty + dirty.len() as u64);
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

pub(crate) fn replay(job: &Job, options: &Replay, handle: &Handle) -> Result<Summary> {
    let mut corrections = options.from.as_deref().map(|path| corrections(path, handle)).transpose()?;
    let _lock = (!options.is_dry).then(|| StateDir::lock(&job.state_dir)).transpose()?;
    let mut rework = Rework::open(job, options.overwrites, options.is_dry, handle)?;
    let is_stream = job.reader.as_ref().is_ok_and(|reader| reader.is_stream());
    let output = job
        .writer
        .as_ref()
        .ok()
        .and_then(|writer| writer.output())
        .and_then(|output| if let Output::File(path) = output { Some(path.as_path()) } else { None });
    let output = output.filter(|_| !is_stream);
    if !options.is_dry {
        ledger::recover(&job.state_dir, output, |id| match rework.writer.track(id)? {
            Some(len) => Ok(len.and_then(|len| len.parse().ok()).unwrap_or(0)),
            None => Err(Error::failed(
                "an earlier replay was cut short, and only dirtygate_checkpoint can tell how far it came",
            )),
        })?;
        rework.writer.forget();
    }
    let (unresolved, mut restorer) = (Unresolved::open(job, &options.filter, false)?, Restorer::new(job)?);
    let id = super::summary(job, 0, 0, Ending::Finished).job_id;
    let proof = match rework.writer.track(&id)? {
        Some(_) => Proof::Table(id),
        None => {
            if output.is_some() {
                Proof::File
            } else {
                Proof::Itself
            }
        }
    };
    rework.writer.prepare(false)?;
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
    let (mut lost, mut unmentioned, is_typed) =
        (BTreeMap::new(), 0, options.from.as_deref().is_some_and(super::export::is_json_lines));
    let passed = unresolved.each(handle, |entry| {
        let edited = corrections.as_mut().map(|rows| rows.remove(entry.entry_id));
        match (&edited, restorer.look_at(entry)) {
            (Some(None), _) => unmentioned += 1,
            (_, Some(why)) => *lost.entry(why).or_insert(0u64) += 1,
            (_, None) => {
                let (text, source) = (restorer.text(entry), &restorer.source);
                let corrected = edited.flatten().and_then(|(_, cells)| {
                    cells::join(&cells::split(&text, source), &cells, is_typed, source)
                });
                if !Arc::ptr_eq(&pass.batch.source, source)
                    || pass.batch.bytes.len() >= BATCH_BYTES
                    || pass.entries.len() >= BATCH_RECORDS
                {
                    pass.flush()?;
                    pass.batch = Batch::new(source);
                }
                restorer.push(corrected.as_deref().unwrap_or(&text), &mut pass.batch);
                pass.entries.push(entry);
                pass.are_corrected.push(corrected.is_some());
            }
        }
        Ok(())
    });
    let finished = passed.and_then(|_| pass.flush()).and_then(|()| {
        let Some(mut journal) = pass.journal.take() else { return Ok(()) };
        match output {
            Some(output) if pass.written == 0 => _ = std::fs::remove_file(part_path(output)),
            Some(output) => {
                journal.expect(&part_path(output));
                journal.sync().and_then(|()| pass.rework.writer.finish())?;
            }
            None => pass.rework.writer.finish()?,
        }
        journal.commit().inspect(|()| pass.rework.writer.forget())
    });
    if let Err(error) = finished {
        if let Some(output) = output.filter(|_| !options.is_dry) {
            let _ = std::fs::remove_file(part_path(output));
        }
        return Ok(super::summary(
            job,
            if output.is_some() { 0 } else { pass.written },
            pass.dirty,
            Ending::Failed(error),
        ));
    }

    lost.iter()
        .for_each(|(why, count)| tracing::warn!("{count} records can't be replayed: {}", why.explain()));
    if unmentioned > 0 {
        tracing::info!("{unmentioned} unresolved entries are not in the file, and are left as they are");
    }
    let is_resolved = |id: &String| unresolved.ledger.is_resolved(ledger::key(id)) == Some(true);
    let strangers: Vec<u64> =
        corrections.iter().flatten().filter(|(id, _)| !is_resolved(id)).map(|(_, (line, _))| *line).collect();
    let dirty = pass.dirty + lost.values().sum::<u64>();
    let ending = match strangers.iter().min() {
        Some(line) => Ending::LeftSome(format!(
            "{} rows, the first on line {line}, are of no unresolved entry: a later run or a filter has ruled it out, or its entry_id was changed",
            strangers.len()
        )),
        None if dirty > 0 => Ending::LeftSome(format!(
            "{dirty} records are still dirty; `dirtygate report {}` says why",
            job.path.display()
        )),
        None => Ending::Finished,
    };
    Ok(super::summary(job, pass.written, dirty, ending))
}
