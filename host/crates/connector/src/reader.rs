//! A reader cuts its input into batches of records, and knows where each record was.

use std::any::Any;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dirtygate_collect::Selected;
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;
use dirtygate_record::{Batch, Declared, Position, Source, Syntax, TypedColumns};
use serde::{Deserialize, Serialize};

use crate::{Input, PartReading, ProgressOptions, ProgressStore, TextSettings, Watch, WriterSettings};

/// What the rest of the job gives a reader's settings.
pub struct ReaderContext<'a> {
    /// The job's `name`.
    pub job_name: &'a str,
    /// How long an outage is waited out, unless the section says.
    pub retry_for: Duration,
}

/// What a reader is opened with.
pub struct ReaderOptions<'a> {
    /// What [`ReaderSettings::inputs`] gave.
    pub inputs: &'a [Input],
    /// What `[columns]` has.
    pub declared: &'a [Declared],
    /// That of the run, which may have begun under an earlier release.
    pub edition: Edition,
    /// Tells it to halt or to pause.
    pub watch: &'a Arc<Watch>,
    /// It must leave no trace of its reading.
    pub is_dry: bool,
}

/// What one file of typed columns is opened with.
pub struct TypedFileOptions<'a> {
    /// That of its batches, but for what the file says of its columns.
    pub source: Source,
    /// What `[columns]` has.
    pub declared: &'a [Declared],
    /// The most that one piece of it may unpack to, if the job says.
    pub max_unpacked_bytes: Option<u64>,
    /// It is opened only to see that it has the declared columns.
    pub is_for_header: bool,
    /// Tells it to halt.
    pub watch: &'a Arc<Watch>,
}

/// The rules by which a file is cut into records where no setting decides. A run keeps those that it began with,
/// since its position counts records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edition {
    /// Spaces after separators are text, and a repeated header and an end-of-file mark are records.
    #[default]
    First,
    /// As `docs/files.md` has them.
    Second,
}

impl Edition {
    /// That of a new run.
    pub const LATEST: Self = Self::Second;
}

/// Whether an input ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Boundedness {
    /// It does, and a run that has finished it is done.
    Bounded,
    /// It is a stream, so each run goes on from the last.
    Unbounded,
    /// It is a stream, and the run stops at what is its end now.
    StopsAtEnd,
}

/// What `reset` does where a stream has lost records that were never read.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    /// The position stays, and the next run names the gap.
    Keep,
    /// The position moves to the first record that is left.
    Skip,
}

/// Something that must stay the same for a run to be resumed: its name, as a message says it, and its state.
///
/// Checkpoints keep both, so neither may change between releases. A new key is left out while it has its
/// default, or every older checkpoint would be refused.
pub type Setting = (String, String);

/// A reader as a job describes it. Only `open`, `reset_counts` and the calls that give inputs may reach a server.
pub trait ReaderSettings: Any + Send + Sync {
    /// What decides which records there are.
    fn fingerprint(&self) -> Vec<Setting>;

    /// Finds all that could be wrong with the input before its first record.
    fn open(&self, options: &ReaderOptions) -> Result<Box<dyn Reader>>;

    /// Whether the input ends.
    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    /// Whether each run goes on from the last.
    fn is_stream(&self) -> bool {
        self.boundedness() != Boundedness::Bounded
    }

    /// Whether the reader has a [`Reader::progress_store`], so that it needs no checkpoint.
    fn keeps_progress(&self) -> bool {
        false
    }

    /// Clears the limits' counts in that store.
    fn reset_counts(&self, _gaps: Gaps, _watch: &Arc<Watch>) -> Result {
        Ok(())
    }

    /// The files that it reads, in order.
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(Vec::new())
    }

    /// Those of them that are on this machine. It reaches no server.
    fn local_inputs(&self) -> Result<Vec<Input>> {
        self.inputs()
    }

    /// What is at `path` now, if anything is. It need not be one of its own files.
    fn input_at(&self, name: &str, path: &Path) -> Result<Option<Input>> {
        Ok(Input::if_there(name, path))
    }

    /// Whether it reads files, or a pipe.
    fn reads_files(&self) -> bool {
        false
    }

    /// How its inputs are read in parts, if they can be.
    fn part_reading(&self) -> Option<&dyn PartReading> {
        None
    }

    /// The files that are there now for `each-file`, in order. There may be none.
    fn feed_inputs(&self) -> Result<Vec<Input>> {
        self.inputs()
    }

    /// The unpacked bytes that `input` is known by under `each-file`. With `None` it goes by its stored ones.
    fn unpacked(&self, _input: &Input, _watch: &Arc<Watch>) -> Option<Box<dyn Read>> {
        None
    }

    /// What `{stem}` stands for in the output path of the input `name`.
    fn stem<'a>(&self, name: &'a str) -> &'a str {
        name
    }

    /// Its pattern, if a later run would take a file at the [resolved](crate::paths::resolve) `path` for input.
    fn pattern_matching(&self, _path: &Path) -> Option<&str> {
        None
    }

    /// Fails if it would read what the job's writer or one of its collectors sends.
    fn refuse_feedback(&self, _writer: &dyn WriterSettings, _collectors: &[Selected]) -> Result {
        Ok(())
    }

    /// The `source` of its entries, if it is one that the fingerprint alone identifies, as a query does.
    fn source_name(&self) -> Option<String> {
        None
    }

    /// How the user says that its records are written, unless it encodes them itself.
    fn text_settings(&self) -> Option<&TextSettings> {
        None
    }

    /// The syntax that an output file should have if its own name doesn't say.
    fn suggested_syntax(&self) -> Syntax {
        Syntax::Csv
    }
}

/// A topic, a partition of it, and how many of its records are not settled yet.
pub type Lag = (String, i32, i64);
/// Tells the lag, on any thread.
pub type LagProbe = Box<dyn Fn() -> Vec<Lag> + Send + Sync>;

/// An open reader. The calls about columns come before the first batch.
pub trait Reader: Send {
    /// The input's columns, if they are known before its first record.
    fn header(&self) -> Option<&[String]>;

    /// Leaves out the records up to and including the one at `position`.
    fn resume_after(&mut self, position: &Position) -> Result;

    /// The writer has several batches on their way at a time, so long ones would only take memory.
    fn shorten_batches(&mut self) {}

    /// Never an empty batch. `None` at the end of the input, and an interrupted error once the watch says to halt.
    fn next_batch(&mut self) -> Result<Option<Batch>>;

    /// How many records it has, if that is known before they are read.
    fn record_count(&self) -> Option<u64> {
        None
    }

    /// The lines of the input that were not records, once it has ended.
    fn ignored_lines(&self) -> u64 {
        0
    }

    /// The columns whose values are bytes, in hex.
    fn binary_columns(&self) -> &[String] {
        &[]
    }

    /// Columns like those of its first batch, with no rows, if that will be typed.
    fn typed_columns(&self) -> Option<Arc<dyn TypedColumns>> {
        None
    }

    /// Asks for those of these columns that the input has, and gives only when they are named.
    fn reveal_columns(&mut self, _names: &[String]) -> Result {
        Ok(())
    }

    /// Asks for no column that the input has gained since it had these.
    fn keep_columns(&mut self, _names: &[String]) {}

    /// Asks for these columns' times to come with their offsets from UTC, and says whether all will.
    fn read_as_instants(&mut self, _columns: &[String]) -> bool {
        false
    }

    /// Where its server keeps the run's progress, if it does.
    fn progress_store(&self, _options: &ProgressOptions) -> Option<Box<dyn ProgressStore>> {
        None
    }

    /// For the metrics, if it can tell how far behind it is.
    fn lag_probe(&self) -> Option<LagProbe> {
        None
    }

    /// Called often while the job has no room for a batch.
    fn keep_alive(&self) -> Result {
        Ok(())
    }

    /// False once the batch's source has passed to another process, which reads these records again.
    fn holds(&self, _batch: &Batch) -> bool {
        true
    }

    /// The batch is on its way to be checked and settled.
    fn dispatched(&self, _batch: &Batch) {}
}

/// A column to read, and the constant that stands in for it, if any.
pub type SelectedColumn = (String, Option<String>);

/// `columns`, each with its constant from `values.NAME`. `*` alone selects none in particular.
pub fn selected_columns(section: &mut Section) -> Result<Vec<SelectedColumn>> {
    let names = section.list("columns")?.filter(|names| names != &["*"]);
    let mut values = section.section("values");
    let mut columns = Vec::new();
    for name in names.unwrap_or_default() {
        let constant = values.text(&name)?;
        columns.push((name, constant));
    }
    values.finish()?;
    Ok(columns)
}
