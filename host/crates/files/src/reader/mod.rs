//! Reads files and pipes, one after the other.

mod compression;
mod glob;
mod header;
#[cfg(any(test, fuzzing))]
pub mod invariants;
#[cfg(test)]
mod property_tests;
mod settings;
mod text;
mod window;

use std::sync::Arc;

use dirtygate_connector::{Input, Reader, TextSettings, Watch};
use dirtygate_record::error::Result;
use dirtygate_record::{BATCH_BYTES, Batch, Position, Source};
use encoding_rs::UTF_8;

use self::compression::content_extension;
pub(crate) use self::settings::read;
pub use self::settings::{Files, find_inputs, syntax_of};
use self::text::TextInput;

/// How much is read at a time of a file that is opened only for its header.
const HEADER_CHUNK: usize = 4096;

/// The reader of CSV and JSON Lines.
pub struct FileReader {
    inputs: Vec<Input>,
    settings: TextSettings,
    declared: Vec<String>,
    watch: Arc<Watch>,
    current: Option<OpenInput>,
    next_input: usize,
    first_header: Option<Vec<String>>,
    settled: Position,
}

/// An input that has been read up to its first record.
struct OpenInput {
    text: TextInput,
    source: Arc<Source>,
}

/// Reads up to the first record. `None` for a CSV file with no rows at all.
fn start(input: &mut TextInput, settings: &TextSettings, declared: &[String]) -> Result<Option<Source>> {
    let mut header = None;
    if settings.is_csv() {
        header = header::find(input, settings, declared)?;
        if header.is_none() {
            return Ok(None);
        }
    } else if content_extension(&input.name) == "json" && starts_document(input.window.bytes()) {
        return Err(input.misread(
            "it is one JSON document, not JSON Lines with an object on each line; jq -c '.[]' converts an array",
        ));
    }
    let encoding = (input.window.encoding != UTF_8).then(|| input.window.encoding.name());
    Ok(Some(Source { encoding, ..settings.source(&input.name, header) }))
}

/// Whether the first line opens an array, or an object that goes on below.
fn starts_document(bytes: &[u8]) -> bool {
    let first_line = bytes.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    matches!(first_line.trim_ascii(), [b'[', ..] | [b'{'])
}

impl FileReader {
    /// Reads every file's header first, so that a wrong one stops the job before any record is read.
    pub fn open(
        inputs: Vec<Input>,
        settings: &TextSettings,
        declared: &[String],
        watch: &Arc<Watch>,
    ) -> Result<Self> {
        let mut reader = Self {
            inputs,
            settings: settings.clone(),
            declared: declared.to_vec(),
            watch: Arc::clone(watch),
            current: None,
            next_input: 0,
            first_header: None,
            settled: Position::default(),
        };
        for index in 1..reader.inputs.len() {
            if reader.inputs[index].is_file() {
                reader.open_input(index, &Arc::default(), HEADER_CHUNK)?;
            }
        }
        reader.advance()?;
        let header = reader.current.as_ref().and_then(|first| first.source.header.as_ref());
        reader.first_header = header.map(|header| header.names.clone());
        Ok(reader)
    }

    fn open_input(&self, index: usize, watch: &Arc<Watch>, chunk: usize) -> Result<Option<OpenInput>> {
        let input = &self.inputs[index];
        let mut text = TextInput::open(&input.name, compression::open(input, watch), &self.settings, chunk)?;
        let source = start(&mut text, &self.settings, &self.declared)?;
        Ok(source.map(|source| OpenInput { text, source: Arc::new(Source { index, ..source }) }))
    }

    fn advance(&mut self) -> Result {
        self.current = None;
        while self.current.is_none() && self.next_input < self.inputs.len() {
            self.current = self.open_input(self.next_input, &self.watch, BATCH_BYTES)?;
            self.next_input += 1;
        }
        if let Some(OpenInput { text, .. }) = &self.current
            && text.rows_above_header > 0
        {
            tracing::info!(
                "{}: rows above the header, left out as a title: {}",
                text.name,
                text.rows_above_header
            );
        }
        Ok(())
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
        while let Some(OpenInput { text, source }) = &mut self.current {
            let Some(mut batch) = text.next_batch(source)? else {
                self.advance()?;
                continue;
            };
            if source.index == self.settled.source && batch.records[0].number <= self.settled.record {
                let settled = batch.records.partition_point(|record| record.number <= self.settled.record);
                batch.take_first(settled);
            }
            if !batch.records.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}
