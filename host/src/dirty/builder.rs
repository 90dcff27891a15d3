//! How a program that embeds the library sets up a [`DirtyManager`].

use std::path::{Path, PathBuf};

use super::{DirtyManager, Run, Settings};
use crate::error::Error;
use crate::section::{Section, Value};
use crate::state::StateDir;

/// The settings of a [`DirtyManager`] that is yet to be opened.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    job_name: String,
    section: Section,
    state_dir: Option<PathBuf>,
    program: Option<PathBuf>,
}

/// `key` without the prefix that ChunJun or FlinkX gives it, in lower case; `None` if it has no such prefix.
pub(crate) fn strip_prefix(key: &str) -> Option<String> {
    let key = key.trim().to_lowercase();
    let prefixes = ["chunjun.dirty-data.", "flinkx.dirty-data.", "dirty-data."];
    prefixes.iter().find_map(|prefix| key.strip_prefix(prefix)).map(str::to_owned)
}

impl Builder {
    pub(super) fn new(job_name: String) -> Self {
        Self { job_name, section: Section::named("dirty-data"), state_dir: None, program: None }
    }

    /// Sets a key of a job file's `[dirty-data]` section, such as `output-type`, `max-rows` or `csv.path`.
    /// ChunJun's and FlinkX's names work too. A relative path starts at the working directory.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        let key = strip_prefix(key).unwrap_or_else(|| key.to_lowercase());
        self.section.set(&key, Value::Text(value.to_string()), Path::new(""));
        self
    }

    /// Sets the folder for the spool. The default is the job's name under `DIRTYGATE_STATE_DIR`, or else
    /// under `.dirtygate`. One manager uses a folder at a time.
    pub fn state_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.state_dir = Some(path.into());
        self
    }

    /// Names the `dirtygate` command that `isolation = "process"` runs. The default is the one on `PATH`.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = Some(path.into());
        self
    }

    /// Loads and opens the collectors, and starts delivering what an earlier run left in the spool.
    pub fn open(self) -> Result<DirtyManager, Error> {
        self.open_with(|_| {})
    }

    pub(crate) fn open_with(self, adjust: impl FnOnce(&mut Run)) -> Result<DirtyManager, Error> {
        let settings = Settings::read(self.section, PathBuf::new(), self.program)?;
        let selected = settings.select()?;
        let state_dir =
            self.state_dir.unwrap_or_else(|| StateDir::default_path(&self.job_name, Path::new("")));
        let mut run = Run::new(&self.job_name);
        adjust(&mut run);
        let state = StateDir::lock(&state_dir)?;
        DirtyManager::start(&settings, selected, run, Some(state))
    }
}
