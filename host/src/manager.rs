//! The public face of the collectors, for a program that embeds the library.

use std::cell::Cell;
use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use dirtygate_collect::plugin::Job;
use dirtygate_collect::state::StateDir;
use dirtygate_collect::{Counts, External, Manager, Run, Settings, strip_prefix};
use dirtygate_record::error::Error;
use dirtygate_record::section::{Section, Value};
use dirtygate_record::{Code, Mask};

/// Takes dirty records from any number of threads, and stores them through collectors.
///
/// The queue is bounded, so [`collect`](Self::collect) waits when the collectors fall behind. Entries go
/// out by batch size and by time, and wait in a spool on disk while a collector is down.
///
/// ```
/// # let state = tempfile::tempdir().unwrap();
/// let manager = dirtygate::DirtyManager::builder("orders")
///     .set("max-percentage", 50)
///     .state_dir(state.path())
///     .open()?;
/// for row in ["1", "two", "3"] {
///     match row.parse::<u32>() {
///         Ok(_) => manager.count_clean(1)?,
///         Err(cause) => manager.collect(row, cause, Some("quantity"))?,
///     }
/// }
/// let counts = manager.close()?;
/// assert_eq!((counts.read, counts.collected), (3, 1));
/// # Ok::<(), dirtygate::Error>(())
/// ```
pub struct DirtyManager(Manager);

impl DirtyManager {
    /// Starts setting up a manager for the job `job_name`.
    pub fn builder(job_name: impl Into<String>) -> Builder {
        Builder {
            job_name: job_name.into(),
            section: Section::named("dirty-data"),
            state_dir: None,
            program: None,
        }
    }

    /// The 32 hex digits that this run's entries carry.
    pub fn job_id(&self) -> &str {
        self.0.job_id()
    }

    /// Queues one dirty record, with why it is dirty and the field at fault.
    ///
    /// An error means that the job should stop: a limit was reached, or the collectors have failed. The
    /// record is queued all the same, unless the manager is closed.
    pub fn collect(
        &self,
        data: impl AsRef<[u8]>,
        cause: impl Display,
        field: Option<&str>,
    ) -> Result<(), Error> {
        thread_local!(static MESSAGE: Cell<String> = const { Cell::new(String::new()) });
        let mut message = MESSAGE.try_with(Cell::take).unwrap_or_default();
        message.clear();
        let _ = write!(message, "{cause}");
        let verdict = self.0.collect_external(&External {
            data: data.as_ref(),
            message: &message,
            field,
            operator: None,
            code: Code::External,
        });
        let _ = MESSAGE.try_with(|kept| kept.set(message));
        verdict
    }

    /// Counts clean records, which `max-percentage` and `max-consecutive-rows` need to know of.
    ///
    /// An error means that the job should stop, as for [`collect`](Self::collect).
    pub fn count_clean(&self, count: u64) -> Result<(), Error> {
        self.0.count_clean(count)
    }

    /// Waits until every entry queued so far is stored. Fails if the collectors have failed.
    pub fn flush(&self) -> Result<(), Error> {
        self.0.flush()
    }

    /// The counts so far.
    pub fn counts(&self) -> Counts {
        self.0.counts()
    }

    /// Stores what is queued and closes the collectors. Fails if a limit was reached, `max-percentage` over
    /// all the records included, or if the collectors have failed; [`counts`](Self::counts) still answers.
    pub fn close(&self) -> Result<Counts, Error> {
        self.0.close()
    }
}

/// The settings of a [`DirtyManager`] that is yet to be opened.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    job_name: String,
    section: Section,
    state_dir: Option<PathBuf>,
    program: Option<PathBuf>,
}

impl Builder {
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
        self.open_with(|_| {}).map(DirtyManager)
    }

    pub(crate) fn open_with(self, adjust: impl FnOnce(&mut Run)) -> Result<Manager, Error> {
        let mut run = Run::new(&self.job_name);
        adjust(&mut run);
        let job =
            Job { name: self.job_name.clone(), folder: PathBuf::new(), has_masks: run.mask != Mask::None };
        let settings = Settings::read(self.section, job, self.program)?;
        let selected = settings.select()?;
        let state_dir =
            self.state_dir.unwrap_or_else(|| StateDir::default_path(&self.job_name, Path::new("")));
        let state = StateDir::lock(&state_dir)?;
        Manager::start(&settings, selected, run, Some(state))
    }
}
