//! Reads files and pipes, one after the other.

mod container;
mod cut;
mod document;
mod glob;
mod head;
mod header;
mod ignored;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod names;
mod open;
#[cfg(test)]
mod property_tests;
mod settings;
mod tail;
mod text;
mod value_end;
mod window;

use std::io::Read;
use std::sync::Arc;

use dirtygate_connector::{Input, Reader, Watch};
use dirtygate_record::error::Result;
use dirtygate_record::{BATCH_BYTES, Batch, Declared, Position, Source};

use self::container::Content;
pub use self::container::is_workbook;
pub use self::head::Head;
pub use self::header::excel_separator;
pub use self::names::numbered;
use self::open::OpenInput;
use self::settings::ExtraCell;
pub use self::settings::{FileSettings, Files, find_inputs, syntax_of};
pub(crate) use self::settings::{Format, read};
use self::text::TextInput;

/// How much is read at a time of a file that is opened only for its header.
const HEADER_CHUNK: usize = 4096;

/// The reader of CSV, JSON and workbooks.
pub struct FileReader {
    inputs: Vec<Input>,
    settings: FileSettings,
    declared: Vec<Declared>,
    watch: Arc<Watch>,
    current: Option<OpenInput>,
    next_input: usize,
    first_header: Option<Vec<String>>,
    settled: Position,
    /// The lines that were not records in the inputs before the current one.
    ignored_before: u64,
    /// The twins of the last header that had any.
    twins: Vec<String>,
    /// It logs nothing about a header.
    is_quiet: bool,
}

/// The names in the header of `text`, unless it has no rows.
pub(crate) fn header_of(
    name: &str,
    text: Box<dyn Read + Send>,
    settings: &FileSettings,
    declared: &[Declared],
) -> Result<Option<Vec<String>>> {
    let input = OpenInput::new(name, 0, Content::plain(text), settings, declared, HEADER_CHUNK)?;
    Ok(input.header())
}

impl FileReader {
    /// Reads every file's header first, so that a wrong one stops the job before any record is read.
    pub fn open(
        inputs: Vec<Input>,
        settings: &FileSettings,
        declared: &[Declared],
        watch: &Arc<Watch>,
    ) -> Result<Self> {
        Self::new(inputs, settings, declared, watch).start()
    }

    /// For a look at a file, with no word to the user.
    pub fn open_quietly(input: Input, settings: &FileSettings, declared: &[Declared]) -> Result<Self> {
        Self { is_quiet: true, ..Self::new(vec![input], settings, declared, &Arc::default()) }.start()
    }

    /// That of the next batch, if there may be one.
    pub fn source(&self) -> Option<Arc<Source>> {
        self.current.as_ref()?.source.clone()
    }

    fn new(inputs: Vec<Input>, settings: &FileSettings, declared: &[Declared], watch: &Arc<Watch>) -> Self {
        Self {
            inputs,
            settings: settings.clone(),
            declared: declared.to_vec(),
            watch: Arc::clone(watch),
            current: None,
            next_input: 0,
            first_header: None,
            settled: Position::default(),
            ignored_before: 0,
            twins: Vec::new(),
            is_quiet: false,
        }
    }

    fn start(mut self) -> Result<Self> {
        for index in 1..self.inputs.len() {
            if self.inputs[index].is_file() {
                self.open_input(index, &Arc::default(), HEADER_CHUNK)?;
            }
        }
        self.advance()?;
        self.first_header = self.current.as_ref().and_then(OpenInput::header);
        Ok(self)
    }

    fn open_input(&self, index: usize, watch: &Arc<Watch>, chunk: usize) -> Result<OpenInput> {
        let input = &self.inputs[index];
        let content = container::open(input, &self.settings, watch)?;
        OpenInput::new(&input.name, index, content, &self.settings, &self.declared, chunk)
    }

    /// Moves on to the next input that has rows.
    fn advance(&mut self) -> Result {
        loop {
            self.ignored_before += self.current.take().map_or(0, |done| done.text.tally.ignored);
            if self.next_input >= self.inputs.len() {
                return Ok(());
            }
            let input = self.open_input(self.next_input, &self.watch, BATCH_BYTES)?;
            self.next_input += 1;
            if !self.is_quiet {
                self.tell_of_header(&input);
            }
            if self.current.insert(input).source.is_some() {
                return Ok(());
            }
        }
    }

    fn tell_of_header(
        &mut self,
        OpenInput { text: TextInput { name, .. }, title_rows, twins, .. }: &OpenInput,
    ) {
        if *title_rows > 0 {
            tracing::info!("{name}: rows above the header, left out as a title: {title_rows}");
        }
        if !twins.is_empty() && *twins != self.twins {
            let renamed = names::listed(twins);
            tracing::warn!("{name}: its header has a name twice, and the later use is read as {renamed}");
            self.twins.clone_from(twins);
        }
    }

    /// Takes out the records that an earlier run settled. Their position says how many lines it had ignored.
    fn drop_settled(&mut self, batch: &mut Batch) {
        let settled = batch.records.partition_point(|record| record.number <= self.settled.record);
        if batch.source.index == self.settled.source && settled > 0 {
            let in_this_input = batch.position(settled - 1).ignored_lines;
            self.ignored_before = self.settled.ignored_lines.saturating_sub(in_this_input);
            batch.take_first(settled);
        }
    }
}

impl Reader for FileReader {
    fn header(&self) -> Option<&[String]> {
        self.first_header.as_deref()
    }

    /// The file that `position` is in is split again from its start, which works for any packing and encoding.
    fn resume_after(&mut self, position: &Position) -> Result {
        self.settled = position.clone();
        if position.source >= self.next_input {
            self.next_input = position.source;
            self.advance()?;
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        while let Some(current) = &mut self.current {
            let Some(mut batch) = current.next_batch()? else {
                self.advance()?;
                continue;
            };
            self.drop_settled(&mut batch);
            for (_, count) in &mut batch.ignored_lines {
                *count += self.ignored_before;
            }
            if !batch.records.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn ignored_lines(&self) -> u64 {
        self.ignored_before
    }
}
