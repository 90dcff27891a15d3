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
    /// Each source's name, and what tells its content from other content under that name.
    pub sources: Vec<(String, String)>,
    /// In microseconds since 1970.
    pub finished_at: Option<i64>,
    /// Its output takes the place of the last run's, as a file does and a table doesn't.
    pub replaces_output: bool,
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
    /// By job id and source.
    contents: HashMap<(String, String), String>,
    /// The last run to finish each source, by its content, or with none if it replaced the output.
    finished: HashMap<(String, Option<String>), (String, i64)>,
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
            for (name, content) in run.sources {
                match run.finished_at {
                    Some(at) => {
                        _ = history.finished.insert(
                            (name, Some(content).filter(|_| !run.replaces_output)),
                            (run.job_id.clone(), at),
                        )
                    }
                    None => _ = history.contents.insert((run.job_id.clone(), name), content),
                }
            }
        }
        Ok(history)
    }

    pub fn supersedes(&mut self, entry: &Entry) -> bool {
        if self
            .last
            .as_ref()
            .is_none_or(|(job_id, source, _)| job_id != entry.job_id || source != entry.source)
        {
            let content = self.contents.get(&(entry.job_id.into(), entry.source.into())).cloned();
            let later = [None, content]
                .into_iter()
                .filter_map(|content| self.finished.get(&(entry.source.into(), content)));
            let at = later.filter(|(job_id, _)| job_id != entry.job_id).map(|(_, at)| *at).max();
            self.last = Some((entry.job_id.into(), entry.source.into(), at.unwrap_or(i64::MIN)));
        }
        self.last.as_ref().is_some_and(|(.., at)| entry.create_time < *at)
    }
}
