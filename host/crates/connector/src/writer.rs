//! A writer takes clean rows that its own encoder has made, and makes them durable.

use std::any::Any;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dirtygate_check::Validator;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::{Envelope, Syntax, TypedColumns};
use serde::{Deserialize, Serialize};

use crate::paths::Claim;
use crate::{Checksum, Folder, Input, Layout, PartRows, Target, Watch};

/// What the rest of the job gives a writer's settings.
#[derive(Clone)]
pub struct WriterContext {
    /// How long an outage is waited out, unless the section says.
    pub retry_for: Duration,
    /// The input has no end.
    pub is_stream: bool,
    /// Each file of the input is a run of its own.
    pub is_each_file: bool,
    /// For a file whose name doesn't say.
    pub suggested_syntax: Syntax,
    /// It has the declared columns.
    pub validator: Arc<Validator>,
    /// Where an output waits that is on its way to a store.
    pub uploads: PathBuf,
}

/// When rows become part of the output, and so what a run that stops leaves behind.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    /// Never.
    Discarded,
    /// As they come, to something that keeps nothing for the job: the run is a preview.
    Piped,
    /// As they come, and they stay when the next run starts over.
    AsTheyCome,
    /// All at once, by renaming a file. Until then, the run can be resumed.
    Renamed,
    /// All at once, by one transaction.
    Atomic,
}

impl Delivery {
    /// Whether the rows go to a pipe, or nowhere.
    pub fn is_preview(self) -> bool {
        matches!(self, Self::Discarded | Self::Piped)
    }
}

/// Why a writer is opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To do all that its settings say.
    Run,
    /// To add rows to what is there, and change none.
    Replay,
    /// To add rows to what is there, each in place of a row with the same key.
    ReplayOverwriting,
}

/// A writer as a job describes it. Only `open`, and the calls about what its file holds, may reach a server.
pub trait WriterSettings: Any + Send + Sync {
    /// When its rows become part of the output.
    fn delivery(&self) -> Delivery;

    /// What is written and where. Checkpoints keep it, so it may not change between releases.
    fn fingerprint(&self) -> String;

    /// Changes no output.
    fn open(&self, purpose: Purpose, watch: &Arc<Watch>) -> Result<Box<dyn Writer>>;

    /// The table or topic, for the entries of rows that it refuses.
    fn name(&self) -> String {
        String::new()
    }

    /// Whether the rows go nowhere.
    fn discards(&self) -> bool {
        self.delivery() == Delivery::Discarded
    }

    /// The writer of one file's run under `each-file`, which keeps all of that file's rows or none.
    fn for_file(&self, _stem: &str) -> Result<Arc<dyn WriterSettings>> {
        Err(cannot_take_back())
    }

    /// For a replay under `each-file`: the writer of the file at `path`, which an earlier run has written.
    fn for_output(&self, _path: &Path) -> Result<Arc<dyn WriterSettings>> {
        Err(Error::config("the writer doesn't write files"))
    }

    /// For a run in parts: its output as a folder. It fails if that would replace anything but an output.
    /// The names of this run's drafts start with `own_drafts`.
    fn open_folder(&self, _own_drafts: &str) -> Result<Box<dyn Folder>> {
        Err(Error::config("the writer doesn't write files"))
    }

    /// The writer of the draft `name` of that folder.
    fn for_draft(&self, _name: &str) -> Result<Arc<dyn WriterSettings>> {
        Err(Error::config("the writer doesn't write files"))
    }

    /// For a replay: the writer of the last part, if the output is such a folder.
    fn for_last_part(&self) -> Result<Option<Arc<dyn WriterSettings>>> {
        Ok(None)
    }

    /// Whether it writes a table, and does nothing at a run's start that could remove earlier rows.
    fn adds_to_table(&self) -> bool {
        false
    }

    /// Its table, if [`Writer::prepare`] removes every row of that at a run's start.
    fn emptied_table(&self) -> Option<EmptiedTable> {
        None
    }

    /// Whether [`Writer::prepare`] may give its table other columns.
    fn may_redefine_table(&self) -> bool {
        false
    }

    /// The path or the URL of the file that it makes, or of the first of them.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// That file as it is now, if it exists.
    fn existing(&self) -> Result<Option<Input>> {
        Ok(None)
    }

    /// Where that file is on this machine while it is being written.
    fn part(&self) -> Option<PathBuf> {
        None
    }

    /// Every path or URL that it writes.
    fn claims(&self) -> Vec<Claim> {
        Vec::new()
    }

    /// Completes the output of a run that was killed in [`Writer::finish`]. False if that takes a resumed run.
    fn finish_killed(&self, _token: ResumeToken) -> Result<bool> {
        Ok(false)
    }

    /// For a replay: the columns that the existing output holds new rows to, if it does. It fails if the job
    /// has `fixed` others, or the output has another format.
    fn existing_columns(
        &self,
        _fixed: Option<&[String]>,
        _declared: &[String],
    ) -> Result<Option<Vec<String>>> {
        Ok(None)
    }
}

/// A table whose rows each run replaces.
pub struct EmptiedTable {
    /// What tells it from any other.
    pub identity: String,
    /// Other sessions can read the old rows until the run has finished.
    pub stays_readable: bool,
}

/// The error of `each-file` with a writer whose rows stay.
pub fn cannot_take_back() -> Error {
    Error::config(
        "reader.each-file takes a rejected file's rows back, which a topic or a pipe can't do; write files or a table",
    )
}

/// What a checkpoint keeps for the writer, which alone makes and reads it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ResumeToken {
    /// How much of the output the checkpoint covers.
    pub output_bytes: u64,
    /// The CRC-32 of those bytes, which a checkpoint may lack.
    pub output_crc32: Option<u32>,
}

impl ResumeToken {
    /// The start of the output that it covers, if it has the CRC-32.
    pub fn checksum(self) -> Option<Checksum> {
        self.output_crc32.map(|crc32| Checksum { len: self.output_bytes, crc32 })
    }
}

impl From<Checksum> for ResumeToken {
    fn from(written: Checksum) -> Self {
        Self { output_bytes: written.len, output_crc32: Some(written.crc32) }
    }
}

/// What a writer has kept of a run's progress, in the transaction of its rows.
#[derive(PartialEq)]
pub enum StoredProgress {
    /// It can't keep any.
    Unsupported,
    /// It can, and has none.
    None,
    /// What [`Writer::commit`] was last given.
    At(String),
}

/// Whether a run's output starts from nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Beginning {
    /// It does.
    Fresh,
    /// It goes on from what an earlier run has written.
    Continued,
}

/// An open writer. The calls come in the order that they have here, and until `prepare` it changes no output.
pub trait Writer {
    /// What it writes to, as that is now. It is asked again after `prepare`.
    fn target(&self) -> Arc<dyn Target>;

    /// Whether `write` may refuse a row. Each is then followed by a `commit`.
    fn may_refuse(&self) -> bool {
        false
    }

    /// The columns of each unique key by which a row takes an earlier row's place. None where it is refused.
    fn replacing_keys(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// Whether it wants a tombstone as an empty row, which is otherwise skipped.
    fn takes_tombstones(&self) -> bool {
        false
    }

    /// Goes on after what an earlier run had written, and fails if that isn't there any more.
    fn resume_after(&mut self, _token: ResumeToken) -> Result {
        Ok(())
    }

    /// Asks it to keep the progress of the run `job_id` along with its rows.
    fn track(&mut self, _job_id: &str) -> Result<StoredProgress> {
        Ok(StoredProgress::Unsupported)
    }

    /// For a run in parts, in which each part keeps its progress along with its rows.
    fn part_rows(&mut self) -> Option<&mut dyn PartRows> {
        None
    }

    /// Makes the output ready for rows.
    fn prepare(&mut self, _beginning: Beginning) -> Result {
        Ok(())
    }

    /// Every value for a column of instants will come with its offset from UTC.
    fn expect_instants(&mut self) {}

    /// The columns are known.
    fn begin(&mut self, _layout: &Layout) -> Result {
        Ok(())
    }

    /// How many rows it is worth having on their way at a time. With 0, none are sent ahead.
    fn max_rows_ahead(&self) -> usize {
        0
    }

    /// Starts on `rows` while earlier ones are on their way, unless it foresees a refusal among them. If it returns
    /// true, a `write` of the same rows follows in their turn, and only completes this.
    fn send_ahead(&mut self, _rows: Rows) -> bool {
        false
    }

    /// Whether the `write` of the oldest rows that were sent ahead would have no need to wait.
    fn has_answer(&self) -> bool {
        true
    }

    /// The refusals come in order. An outage is an error, and never a refusal.
    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>>;

    /// Commits the rows of the last `write`, and with them `progress` if it tracks that.
    fn commit(&mut self, _progress: &str) -> Result {
        Ok(())
    }

    /// Called often, also while no rows come.
    fn tick(&mut self) -> Result {
        Ok(())
    }

    /// Makes all that was written durable.
    fn sync(&mut self) -> Result {
        Ok(())
    }

    /// What a later run needs to go on from here.
    fn resume_token(&self) -> ResumeToken {
        self.written().into()
    }

    /// What the file holds so far, if its delivery is [`Delivery::Renamed`].
    fn written(&self) -> Checksum {
        Checksum::default()
    }

    /// A stream has been closed, to go on another time.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// The job has finished within its limits.
    fn finish(&mut self) -> Result {
        Ok(())
    }

    /// What `track` keeps is no longer needed.
    fn forget(&mut self) {}
}

/// Encoded rows, one after the other.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// It may go on past the last row.
    pub buffer: &'a [u8],
    /// Where each ends in `buffer`.
    pub ends: &'a [u32],
    /// The message that each was read from; empty if they weren't.
    pub envelopes: &'a [&'a Envelope],
    /// Where they were read from, if that was typed columns.
    pub typed: Option<TypedRows<'a>>,
}

/// Some rows of typed columns.
#[derive(Clone, Copy)]
pub struct TypedRows<'a> {
    /// Those of their batch.
    pub columns: &'a dyn TypedColumns,
    /// The place of each row in them.
    pub rows: &'a [u32],
}

impl<'a> Rows<'a> {
    /// Rows that were not read from messages.
    pub fn new(buffer: &'a [u8], ends: &'a [u32]) -> Self {
        Self { buffer, ends, envelopes: &[], typed: None }
    }

    /// All the rows.
    pub fn bytes(&self) -> &'a [u8] {
        self.slice(0..self.ends.len())
    }

    /// Some of the rows.
    #[inline]
    pub fn slice(&self, rows: Range<usize>) -> &'a [u8] {
        &self.buffer[self.start_of(rows.start)..self.start_of(rows.end)]
    }

    #[inline]
    fn start_of(&self, row: usize) -> usize {
        if row == 0 { 0 } else { self.ends[row - 1] as usize }
    }
}

/// A row that the destination will never take.
pub struct Refusal {
    /// Its place among the rows of the `write`.
    pub row: usize,
    /// The column that it named.
    pub slot: Option<usize>,
    /// The destination's own words.
    pub message: String,
    /// What is said in place of `message`, which may quote any value, where a mask applies.
    pub without_values: String,
}
