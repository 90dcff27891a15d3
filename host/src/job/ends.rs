//! A job's two ends, as its settings and the file system give them now.

use std::sync::Arc;

use dirtygate_connector::{Input, ReaderSettings, WriterSettings};
use dirtygate_record::error::Result;

use super::Job;
use super::fingerprint::{self, FileVersion, Fingerprint};
use super::history::{Commit, Line, content_mark};
use super::paths::Places;

pub(super) struct Ends {
    pub reader: Arc<dyn ReaderSettings>,
    pub writer: Arc<dyn WriterSettings>,
    pub inputs: Vec<Input>,
    /// Of each input.
    versions: Vec<Option<FileVersion>>,
}

impl Ends {
    pub fn new(
        reader: Arc<dyn ReaderSettings>,
        writer: Arc<dyn WriterSettings>,
        inputs: Vec<Input>,
    ) -> Result<Self> {
        let versions = inputs.iter().map(FileVersion::of).collect::<Result<_>>()?;
        Ok(Self { reader, writer, inputs, versions })
    }

    /// What came through a pipe can't be told from new input.
    pub fn is_piped(&self) -> bool {
        !self.inputs.iter().all(Input::is_file)
    }

    pub fn fingerprint(&self, job: &Job) -> Fingerprint {
        let mut input = Vec::new();
        for (file, version) in self.inputs.iter().zip(&self.versions) {
            let state = version.map(|version| version.to_string()).unwrap_or_default();
            input.push((format!("the input {}", file.name), state));
        }
        for column in job.validator.columns() {
            input.push((format!("[columns] \"{}\"", column.name), column.rules()));
        }
        input.push(("the order of [columns]".into(), job.validator.names().join(",")));
        if job.is_projected {
            input.push(("drop-undeclared".into(), "true".into()));
        }
        input.extend(self.reader.fingerprint());
        Fingerprint { input, writer: fingerprint::of_writer(job, &*self.writer) }
    }

    /// The run's line in the job's history. A stream or a pipe is never the same input twice.
    pub fn history(&self, job: &Job, job_id: &str) -> Line {
        let places = Places::of(job);
        let output = places.output(&*self.writer);
        let mut sources = Vec::new();
        for (input, version) in self.inputs.iter().zip(&self.versions) {
            let (Some(path), Some(version)) = (&input.path, version) else { continue };
            let place = places.name(path);
            // A new copy keeps its place, and a renamed file its time.
            let mut marks = vec![content_mark(version, &place), version.to_string()];
            if let Some(output) = &output {
                marks.push(format!("{place} to {output}"));
            }
            sources.push((input.name.clone(), marks));
        }
        if !self.reader.is_stream()
            && let Some(name) = self.reader.source_name()
        {
            let marks = self.reader.fingerprint().into_iter().map(|(_, state)| state);
            sources.push((name, marks.collect()));
        }
        Line {
            job_id: job_id.into(),
            sources,
            is_preview: self.writer.delivery().is_preview(),
            output,
            has_group: self.reader.keeps_progress(),
            commit: Some(Commit::of(job)),
            ..Line::default()
        }
    }
}
