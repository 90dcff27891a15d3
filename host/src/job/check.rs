//! `dirtygate check`: finds every fault of an input. It has no writer, no collector, no limit and no state.

use std::path::PathBuf;
use std::sync::Arc;

use dirtygate_check::Verdict;
use dirtygate_collect::Counts;
use dirtygate_connector::{Input, Layout, NoRows, Reader, ReaderSettings, path_text};
use dirtygate_record::error::{Context, Error, ErrorKind, Result};
use dirtygate_record::{Batch, Shape};
use serde::Serialize;

use super::layout::check_header;
use super::{Handle, Job, LayoutBuilder, Summary};

/// One fault, as a log may show it.
#[derive(Serialize)]
pub(crate) struct Finding<'a> {
    pub source: &'a str,
    /// A row of a table has no line, and a fault of a whole file has neither.
    pub line_no: Option<u64>,
    pub record_no: Option<u64>,
    pub field: Option<&'a str>,
    pub code: &'a str,
    pub message: &'a str,
}

struct Check<'a> {
    job: &'a Job,
    reader: Arc<dyn ReaderSettings>,
    handle: &'a Handle,
    tell: &'a mut dyn FnMut(&Finding) -> Result,
    counts: Counts,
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
    let mut check =
        Check { job, reader, handle, tell, counts: Counts::default(), ignored_lines: 0, bad_files: 0 };
    let ending = check.all(files).and_then(|()| check.verdict()).into();
    Ok(Summary {
        counts: check.counts,
        ignored_lines: check.ignored_lines,
        ..Summary::new(&job.name, ending)
    })
}

fn input_at(path: &PathBuf) -> Result<Input> {
    if path == "-" {
        return Ok(Input::stdin());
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
            _ if self.reader.reads_files() => files.iter().map(input_at).collect::<Result<_>>()?,
            _ => return Err(Error::config("this job doesn't read files, so check takes none")),
        };
        let is_each_file = self.job.feed.is_some() || !files.is_empty();
        for input in &inputs {
            let before = self.counts.read;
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

    fn check_batch(&mut self, batch: &Batch, shape: &Shape) -> Result {
        let mut verdicts = self.job.validator.verdicts_in(batch, shape);
        verdicts.allow_copying();
        let mut copied = Vec::new();
        for (index, record) in batch.records.iter().enumerate() {
            self.counts.read += 1;
            if verdicts.can_copy_line(index) || verdicts.copy_object(index, &mut copied) {
                self.counts.written += 1;
                continue;
            }
            let faults = match verdicts.of(index) {
                Verdict::Dirty(found) => found.faults,
                Verdict::Clean(_) => {
                    self.counts.written += 1;
                    continue;
                }
                Verdict::Skipped => {
                    self.counts.skipped += 1;
                    continue;
                }
            };
            self.counts.dirty += 1;
            self.counts.collected += 1;
            for fault in faults {
                (self.tell)(&Finding {
                    source: &batch.source.name,
                    line_no: (record.line > 0).then_some(record.line),
                    record_no: Some(record.number),
                    field: fault.field.as_deref(),
                    code: fault.code.name(),
                    message: &fault.to_string(),
                })?;
            }
        }
        Ok(())
    }

    fn tell_of_file(&mut self, source: &str, error: &Error) -> Result {
        self.bad_files += 1;
        let message = error.without_name(source);
        (self.tell)(&Finding { source, line_no: None, record_no: None, field: None, code: "file", message })
    }

    fn verdict(&self) -> Result {
        let Counts { read, dirty, .. } = self.counts;
        let records = format!("{dirty} of {read} records are dirty");
        match self.bad_files {
            0 if dirty == 0 => {
                tracing::info!("all {read} records are clean");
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
