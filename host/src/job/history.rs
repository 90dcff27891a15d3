//! The list of a job's runs, by which a later finished run supersedes an earlier one's entries.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use dirtygate_plugin_api::Entry;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::state;

/// A line of the file. A run has one when it starts, and one when it has finished.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Run {
    pub job_id: String,
    /// Each source's name, and its marks. Two runs that share a mark have read the same input.
    pub sources: Vec<(String, Vec<String>)>,
    /// In microseconds since 1970.
    pub finished_at: Option<i64>,
    /// Its rows went to a pipe, or nowhere.
    pub is_preview: bool,
}

fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("runs.jsonl")
}

impl Run {
    pub fn record(&self, state_dir: &Path) -> Result {
        // The line break in front ends a line that a crash has torn.
        let (path, line) =
            (path(state_dir), format!("\n{}", serde_json::to_string(self).expect("plain data")));
        let append =
            |mut file: std::fs::File| file.write_all(line.as_bytes()).and_then(|()| file.sync_data());
        state::private_file()
            .append(true)
            .open(&path)
            .and_then(append)
            .or_failed(format!("can't write {}", path.display()))
    }
}

#[derive(Default)]
pub(crate) struct History {
    started: HashMap<String, Run>,
    /// The last run to finish, and when, by mark and by whether it was a preview.
    finished: HashMap<(String, bool), (String, i64)>,
    /// Entries come run by run, so the last answer is kept: a job id, a source, and the time that supersedes.
    last: Option<(String, String, i64)>,
}

impl History {
    pub fn load(state_dir: &Path) -> Result<Self> {
        let (mut history, path) = (Self::default(), path(state_dir));
        let file = match std::fs::File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(history),
            file => file.or_failed(path.display())?,
        };
        for line in BufReader::new(file).split(b'\n') {
            let run: Run = serde_json::from_slice(&line.or_failed(path.display())?).unwrap_or_default();
            let Some(at) = run.finished_at else {
                history.started.insert(run.job_id.clone(), run);
                continue;
            };
            let marks = run.sources.into_iter().flat_map(|(_, marks)| marks);
            history.finished.extend(marks.map(|mark| ((mark, run.is_preview), (run.job_id.clone(), at))));
        }
        Ok(history)
    }

    pub fn knows(&self, job_id: &str) -> bool {
        self.started.contains_key(job_id)
    }

    /// Entries of this run and source from before the time returned are superseded.
    fn superseded_until(&self, job_id: &str, source: &str) -> Option<i64> {
        let run = self.started.get(job_id)?;
        let (_, marks) = run.sources.iter().find(|(name, _)| name == source)?;
        let others = |is_preview| {
            let finished = marks.iter().filter_map(|mark| self.finished.get(&(mark.clone(), is_preview)));
            finished.filter(|(other, _)| other != job_id).map(|(_, at)| *at).max()
        };
        if run.is_preview { others(false).map(|_| i64::MAX).or_else(|| others(true)) } else { others(false) }
    }

    pub fn supersedes(&mut self, entry: &Entry) -> bool {
        if self
            .last
            .as_ref()
            .is_none_or(|(job_id, source, _)| job_id != entry.job_id || source != entry.source)
        {
            let until = self.superseded_until(entry.job_id, entry.source).unwrap_or(i64::MIN);
            self.last = Some((entry.job_id.into(), entry.source.into(), until));
        }
        self.last.as_ref().is_some_and(|(.., until)| entry.create_time < *until)
    }
}
