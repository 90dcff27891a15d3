//! `dirtygate check`: finds every fault of an input. It has no writer, no collector, no limit and no state.

use std::path::PathBuf;
use std::sync::Arc;

use dirtygate_check::rules::{Findings, KeyFault, Severity};
use dirtygate_check::{Verdict, Verdicts};
use dirtygate_collect::{Counts, Warnings};
use dirtygate_connector::{Input, Layout, NoRows, Reader, ReaderSettings, is_url, path_text};
use dirtygate_record::error::{Context, Error, ErrorKind, Result};
use dirtygate_record::{Batch, Fault, Shape};
use serde::Serialize;

use super::layout::check_header;
use super::rules::TakenKeys;
use super::{Handle, Job, LayoutBuilder, Snapshot, Summary};

/// One fault, as a log may show it.
#[derive(Serialize)]
pub(crate) struct Finding<'a> {
    pub source: &'a str,
    /// A row of a table has no line, and a fault of a whole file has neither.
    pub line_no: Option<u64>,
    pub record_no: Option<u64>,
    pub field: Option<&'a str>,
    pub code: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'a str>,
    /// Its record is clean all the same.
    #[serde(rename = "warning", skip_serializing_if = "std::ops::Not::not")]
    pub is_warning: bool,
    pub message: &'a str,
}

struct Check<'a> {
    job: &'a Job,
    reader: Arc<dyn ReaderSettings>,
    handle: &'a Handle,
    tell: &'a mut dyn FnMut(&Finding) -> Result,
    snapshot: Snapshot,
    taken: TakenKeys,
    counts: Counts,
    warnings: Warnings,
    ignored_lines: u64,
    /// Those that have a fault as a whole.
    bad_files: u64,
}

/// Checks the `files`, or else the job's own input.
pub(crate) fn check(
    job: &Job,
    files: &[PathBuf],
    handle: &Handle,
    tell: &mut dyn FnMut(&Finding) -> Result,
) -> Result<Summary> {
    let reader = job.reader.clone()?;
    if reader.is_stream() {
        return Err(Error::config("this job reads a stream, which has no end to check; try run --dry-run"));
    }
    let snapshot = Snapshot::take(job, None, &handle.watch)?;
    let taken = TakenKeys::new(job, &snapshot);
    let mut check = Check {
        job,
        reader,
        handle,
        tell,
        snapshot,
        taken,
        counts: Counts::default(),
        warnings: Warnings::new(),
        ignored_lines: 0,
        bad_files: 0,
    };
    let ending = check.all(files).and_then(|()| check.verdict()).into();
    Ok(Summary {
        counts: check.counts,
        warnings: check.warnings,
        ignored_lines: check.ignored_lines,
        ..Summary::new(&job.name, ending)
    })
}

fn input_at(job: &Job, path: &PathBuf) -> Result<Input> {
    if path == "-" {
        return Ok(Input::stdin());
    }
    if is_url(path) {
        let missing = || Error::failed(format!("can't read {}: there is no such object", path.display()));
        return job.input_at(&path_text(path), path)?.ok_or_else(missing);
    }
    if path.metadata().or_failed(format!("can't read {}", path.display()))?.is_dir() {
        return Err(Error::failed(format!("{} is a folder; name its files", path.display())));
    }
    Ok(Input::at(path_text(path), path.clone()))
}

impl Check<'_> {
    fn all(&mut self, files: &[PathBuf]) -> Result {
        let inputs = match files {
            [] if !self.reader.reads_files() => return self.read(&[]),
            [] if self.job.feed.is_some() => self.reader.feed_inputs()?,
            [] => self.reader.inputs()?,
            _ if self.reader.reads_files() => {
                files.iter().map(|path| input_at(self.job, path)).collect::<Result<_>>()?
            }
            _ => return Err(Error::config("this job doesn't read files, so check takes none")),
        };
        let is_each_file = self.job.feed.is_some() || !files.is_empty();
        for input in &inputs {
            let before = self.counts.read;
            if is_each_file {
                self.taken = TakenKeys::new(self.job, &self.snapshot);
            }
            let mut checked = self.read(std::slice::from_ref(input));
            if is_each_file {
                checked = checked.and_then(|()| self.job.check_record_count(self.counts.read - before));
            }
            match checked {
                Err(error) if error.is_of_input() => self.tell_of_file(&input.name, &error)?,
                Ok(()) if self.counts.read == before => tracing::warn!("{} has no records", input.name),
                checked => checked?,
            }
        }
        match (inputs.last(), self.job.check_record_count(self.counts.read)) {
            (Some(last), Err(error)) if !is_each_file => self.tell_of_file(&last.name, &error),
            _ => Ok(()),
        }
    }

    fn read(&mut self, inputs: &[Input]) -> Result {
        // A server that is down is no fault of the data.
        let blame = |error: Error| if inputs.is_empty() { error } else { error.of_input() };
        let (mut reader, layout) = self.open(inputs).map_err(blame)?;
        while let Some(batch) = reader.next_batch().map_err(blame)? {
            self.check_batch(&batch, &layout.shape)?;
        }
        self.ignored_lines += reader.ignored_lines();
        Ok(())
    }

    fn open(&self, inputs: &[Input]) -> Result<(Box<dyn Reader>, Arc<Layout>)> {
        let builder = LayoutBuilder::new(self.job, Arc::new(NoRows));
        let mut reader = self.job.look(inputs, &self.handle.watch)?;
        check_header(&*reader, &builder.declared)?;
        let layout = builder.for_reader(None, &mut *reader)?.expect("no writer fixes the columns");
        Ok((reader, layout))
    }

    /// A batch's keys are looked up once all its records have been checked, so those with faults are checked twice.
    fn check_batch(&mut self, batch: &Batch, shape: &Shape) -> Result {
        let (job, today) = (self.job, self.snapshot.today);
        let mut verdicts = job.validator.verdicts_in(batch, shape);
        verdicts.hold_to(&job.rules.compiled, today, &[]);
        let (mut suspects, findings) = self.sort(batch, verdicts);
        let key_faults = self.find_key_faults(batch, &findings, &suspects)?;
        suspects.extend(key_faults.iter().map(|fault| fault.record));
        suspects.extend(findings.warnings.iter().map(|warning| warning.record));
        suspects.sort_unstable();
        suspects.dedup();

        let mut verdicts = job.validator.few_verdicts_in(batch, shape);
        verdicts.hold_to(&job.rules.compiled, today, &key_faults);
        for index in suspects.into_iter().map(|index| index as usize) {
            if let Verdict::Dirty(found) = verdicts.of(index) {
                self.counts.written -= 1;
                self.counts.dirty += 1;
                self.counts.collected += 1;
                self.tell_of_record(batch, index, found.faults, Severity::Dirty)?;
                continue;
            }
            let warnings = verdicts.warnings();
            self.counts.warned += 1;
            for name in warnings.iter().filter_map(Fault::rule_name) {
                *self.warnings.entry(name.into()).or_default() += 1;
            }
            self.tell_of_record(batch, index, &warnings, Severity::Warn)?;
        }
        Ok(())
    }

    fn find_key_faults(
        &mut self,
        batch: &Batch,
        findings: &Findings,
        dirty: &[u32],
    ) -> Result<Vec<KeyFault>> {
        let mut faults = self.snapshot.unknown(&findings.reference_keys)?;
        let rules = self.job.rules.compiled.list();
        let diverting = faults.iter().filter(|fault| rules[fault.rule].severity == Severity::Dirty);
        let mut dirty: Vec<u32> = diverting.map(|fault| fault.record).chain(dirty.iter().copied()).collect();
        dirty.sort_unstable();
        faults.extend(self.taken.decide(batch, &findings.unique_keys, &dirty)?.duplicates);
        faults.sort_by_key(|fault| fault.record);
        Ok(faults)
    }

    /// Counts each record as written or skipped, and returns the indexes of the dirty ones.
    fn sort(&mut self, batch: &Batch, mut verdicts: Verdicts) -> (Vec<u32>, Findings) {
        verdicts.allow_copying_objects();
        let mut fast_path = verdicts.csv_fast_path();
        let mut copied = Vec::new();
        let mut dirty = Vec::new();
        let mut skipped = 0;
        let mut next = 0;
        while next < batch.records.len() {
            let index = next;
            if let Some(fast_path) = &mut fast_path {
                fast_path.reach(index);
                next += verdicts.clean_rows(fast_path, index).len();
                if next > index {
                    continue;
                }
            }
            next += 1;
            if verdicts.copy_object(index, &mut copied) {
                continue;
            }
            match verdicts.of(index) {
                Verdict::Clean(_) => {}
                Verdict::Dirty(_) => dirty.push(index as u32),
                Verdict::Skipped => skipped += 1,
            }
        }
        let read = batch.records.len() as u64;
        self.counts.read += read;
        self.counts.skipped += skipped;
        self.counts.written += read - skipped;
        (dirty, verdicts.take_findings())
    }

    fn tell_of_record(
        &mut self,
        batch: &Batch,
        index: usize,
        faults: &[Fault],
        severity: Severity,
    ) -> Result {
        let record = &batch.records[index];
        for fault in faults {
            (self.tell)(&Finding {
                source: &batch.source.name,
                line_no: (record.line > 0).then_some(record.line),
                record_no: Some(record.number),
                field: fault.field.as_deref(),
                code: fault.code.name(),
                rule: fault.rule_name(),
                is_warning: severity == Severity::Warn,
                message: &fault.to_string(),
            })?;
        }
        Ok(())
    }

    fn tell_of_file(&mut self, source: &str, error: &Error) -> Result {
        self.bad_files += 1;
        let message = error.without_name(source);
        (self.tell)(&Finding {
            source,
            line_no: None,
            record_no: None,
            field: None,
            code: "file",
            rule: None,
            is_warning: false,
            message,
        })
    }

    fn verdict(&self) -> Result {
        let Counts { read, dirty, warned, .. } = self.counts;
        let records = format!("{dirty} of {read} records are dirty");
        match self.bad_files {
            0 if dirty == 0 => {
                let of_which =
                    if warned > 0 { format!(", and {warned} of them have a warning") } else { String::new() };
                tracing::info!("all {read} records are clean{of_which}");
                Ok(())
            }
            0 => Err(Error::new(ErrorKind::Limit, records)),
            1 => Err(Error::new(ErrorKind::Limit, format!("a file has a fault as a whole, and {records}"))),
            files => Err(Error::new(
                ErrorKind::Limit,
                format!("{files} files have a fault as a whole, and {records}"),
            )),
        }
    }
}
