//! The reader of CSV and JSON Lines files and pipes.

use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::input::{Input, content_extension};
use super::text::TextInput;
use super::{Reader, header};
use crate::error::Result;
use crate::record::{BATCH_BYTES, Batch, DecimalMark, Position, Source, Watch};
use crate::section::Section;

/// Ranges in a batch are 32 bits wide.
const MAX_RECORD_LIMIT: u64 = 512 << 20;

/// How the records in files are spelt.
#[derive(Clone, Debug)]
pub(crate) struct FileSettings {
    pub is_csv: bool,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub encoding: &'static Encoding,
    pub has_header: bool,
    pub null_values: Vec<String>,
    pub decimal_mark: Option<DecimalMark>,
    pub max_record_bytes: usize,
}

impl FileSettings {
    pub fn read(section: &mut Section, is_csv: bool) -> Result<Self> {
        let mut character = |key| match section.text(key)?.as_deref() {
            None => Ok(None),
            Some("") if key == "quote" => Ok(Some(None)),
            Some("\\t" | "tab") => Ok(Some(Some(b'\t'))),
            Some(text) if text.len() == 1 && !text.contains(['\n', '\r']) => Ok(Some(text.bytes().next())),
            Some(text) => Err(section.invalid(key, format!("must be one ASCII character, not {text:?}"))),
        };
        let (delimiter, quote) =
            (character("delimiter")?.flatten(), character("quote")?.unwrap_or(Some(b'"')));
        if quote.is_some() && quote == delimiter.or(Some(b',')) {
            return Err(section.invalid("quote", "can't be the delimiter too"));
        }
        let label = "a WHATWG label such as \"utf-8\", \"gbk\" or \"windows-1252\"";
        let encoding = section
            .parsed("encoding", label, |label| Encoding::for_label_no_replacement(label.as_bytes()))?;
        let max_record_bytes = section.bytes("max-record-bytes")?.unwrap_or(16 << 20);
        if max_record_bytes > MAX_RECORD_LIMIT {
            return Err(section.invalid("max-record-bytes", "can be at most 512MiB"));
        }
        Ok(Self {
            is_csv,
            delimiter,
            quote,
            encoding: encoding.unwrap_or(UTF_8),
            has_header: section.boolean("header")?.unwrap_or(true),
            null_values: section.list("null-values")?.unwrap_or_else(|| vec![String::new()]),
            decimal_mark: section
                .choice("decimal-mark", &[(".", DecimalMark::Point), (",", DecimalMark::Comma)])?,
            max_record_bytes: max_record_bytes as usize,
        })
    }

    /// The settings that decide what a record is, for telling whether a job has changed.
    pub fn describe(&self) -> [(&'static str, serde_json::Value); 8] {
        [
            ("type", self.is_csv.into()),
            ("delimiter", self.delimiter.into()),
            ("quote", self.quote.into()),
            ("encoding", self.encoding.name().into()),
            ("header", self.has_header.into()),
            ("null-values", self.null_values.clone().into()),
            ("decimal-mark", self.decimal_mark.map(|mark| mark == DecimalMark::Point).into()),
            ("max-record-bytes", self.max_record_bytes.into()),
        ]
    }

    pub fn source(&self, name: &str, header: Option<crate::record::Header>) -> Source {
        let has_semicolons = header.as_ref().is_some_and(|header| header.dialect.delimiter == b';');
        let unset = if has_semicolons { DecimalMark::Either } else { DecimalMark::Assumed };
        let (null_values, decimal_mark) = (self.null_values.clone(), self.decimal_mark.unwrap_or(unset));
        Source { name: name.into(), header, null_values, decimal_mark, ..Source::default() }
    }

    /// Reads up to the first record. `None` for a CSV file with no rows at all.
    pub(super) fn start(&self, input: &mut TextInput, declared: &[String]) -> Result<Option<Source>> {
        let header = if self.is_csv { header::find(input, self, declared)? } else { None };
        if self.is_csv && header.is_none() {
            return Ok(None);
        }
        let first_line = || {
            input
                .window
                .bytes()
                .trim_ascii_start()
                .split(|&byte| byte == b'\n')
                .next()
                .map(<[u8]>::trim_ascii)
        };
        if !self.is_csv
            && content_extension(&input.name) == "json"
            && matches!(first_line(), Some([b'[', ..] | [b'{']))
        {
            return Err(input.misread("it is one JSON document, not JSON Lines with an object on each line; jq -c '.[]' converts an array"));
        }
        let encoding = Some(input.window.encoding).filter(|encoding| *encoding != UTF_8).map(Encoding::name);
        Ok(Some(Source { encoding, ..self.source(&input.name, header) }))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub pattern: String,
    pub base: PathBuf,
    pub settings: FileSettings,
}

pub(crate) struct FileReader {
    inputs: Vec<Input>,
    settings: FileSettings,
    declared: Vec<String>,
    watch: Arc<Watch>,
    current: Option<(TextInput, Arc<Source>)>,
    next_input: usize,
    first_header: Option<Vec<String>>,
    settled: Position,
}

impl FileReader {
    /// Reads every file's header first, so that a wrong one stops the job before any record is read.
    pub fn open(
        inputs: Vec<Input>,
        settings: &FileSettings,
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
        for index in (1..reader.inputs.len()).filter(|&index| reader.inputs[index].is_file()) {
            reader.open_input(index, &Arc::default(), 4096)?;
        }
        reader.advance()?;
        reader.first_header =
            reader.current.as_ref().and_then(|(_, source)| Some(source.header.as_ref()?.names.clone()));
        Ok(reader)
    }

    fn open_input(
        &self,
        index: usize,
        watch: &Arc<Watch>,
        chunk: usize,
    ) -> Result<Option<(TextInput, Arc<Source>)>> {
        let input = &self.inputs[index];
        let mut text = TextInput::open(&input.name, input.open(watch), &self.settings, chunk)?;
        let source = self.settings.start(&mut text, &self.declared)?;
        Ok(source.map(|source| (text, Arc::new(Source { index, ..source }))))
    }

    fn advance(&mut self) -> Result {
        self.current = None;
        while self.current.is_none() && self.next_input < self.inputs.len() {
            self.current = self.open_input(self.next_input, &self.watch, BATCH_BYTES)?;
            self.next_input += 1;
        }
        if let Some((text, _)) = self.current.as_ref().filter(|(text, _)| text.rows_above_header > 0) {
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
        while let Some((text, source)) = &mut self.current {
            let Some(mut batch) = text.next_batch(source)? else {
                self.advance()?;
                continue;
            };
            if source.index == self.settled.source && batch.records[0].number <= self.settled.record {
                batch
                    .take_first(batch.records.partition_point(|record| record.number <= self.settled.record));
            }
            if !batch.records.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}
