//! The keys of `[reader]` that say how records are written as text.

use dirtygate_record::error::Result;
use dirtygate_record::section::Section;
use dirtygate_record::{DecimalMark, Header, Source, Syntax};
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;

use crate::Setting;

/// Ranges in a batch are 32 bits wide.
const MAX_RECORD_LIMIT: u64 = 512 << 20;

/// How the records of a file or a message are written.
#[derive(Clone, Debug)]
pub struct TextSettings {
    /// CSV or JSON Lines.
    pub syntax: Syntax,
    /// With none, the header shows it.
    pub delimiter: Option<u8>,
    /// With none, no cell is quoted.
    pub quote: Option<u8>,
    /// A byte order mark outranks it.
    pub encoding: &'static Encoding,
    /// A CSV file names its columns.
    pub has_header: bool,
    /// The texts that mean null.
    pub null_values: Vec<String>,
    /// With none, the delimiter suggests it.
    pub decimal_mark: Option<DecimalMark>,
    /// A longer record is dirty.
    pub max_record_bytes: usize,
}

impl TextSettings {
    /// The defaults.
    pub fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            delimiter: None,
            quote: Some(b'"'),
            encoding: UTF_8,
            has_header: true,
            null_values: vec![String::new()],
            decimal_mark: None,
            max_record_bytes: 16 << 20,
        }
    }

    /// Takes its keys out of `section`.
    pub fn read(section: &mut Section, syntax: Syntax) -> Result<Self> {
        let default = Self::new(syntax);
        let delimiter = match section.text("delimiter")? {
            Some(text) => Some(character(section, "delimiter", &text)?),
            None => default.delimiter,
        };
        let quote = match section.text("quote")? {
            Some(text) if text.is_empty() => None,
            Some(text) => Some(character(section, "quote", &text)?),
            None => default.quote,
        };
        if quote == Some(delimiter.unwrap_or(b',')) {
            return Err(section.invalid("quote", "can't be the delimiter too"));
        }
        let labels = "a WHATWG label such as \"utf-8\", \"gbk\" or \"windows-1252\"";
        let encoding = section
            .parsed("encoding", labels, |label| Encoding::for_label_no_replacement(label.as_bytes()))?;
        let max_record_bytes = section.bytes("max-record-bytes")?;
        if max_record_bytes > Some(MAX_RECORD_LIMIT) {
            return Err(section.invalid("max-record-bytes", "can be at most 512MiB"));
        }
        let marks = [(".", DecimalMark::Point), (",", DecimalMark::Comma)];
        Ok(Self {
            syntax,
            delimiter,
            quote,
            encoding: encoding.unwrap_or(default.encoding),
            has_header: section.boolean("header")?.unwrap_or(default.has_header),
            null_values: section.list("null-values")?.unwrap_or(default.null_values),
            decimal_mark: section.choice("decimal-mark", &marks)?,
            max_record_bytes: max_record_bytes.map_or(default.max_record_bytes, |bytes| bytes as usize),
        })
    }

    /// Whether the syntax is CSV.
    pub fn is_csv(&self) -> bool {
        self.syntax == Syntax::Csv
    }

    /// The settings that decide what a record is.
    pub fn fingerprint(&self) -> Vec<Setting> {
        let settings: [(&str, Value); 8] = [
            ("type", self.is_csv().into()),
            ("delimiter", self.delimiter.into()),
            ("quote", self.quote.into()),
            ("encoding", self.encoding.name().into()),
            ("header", self.has_header.into()),
            ("null-values", self.null_values.clone().into()),
            ("decimal-mark", self.decimal_mark.map(|mark| mark == DecimalMark::Point).into()),
            ("max-record-bytes", self.max_record_bytes.into()),
        ];
        settings.map(|(key, value)| (format!("reader.{key}"), value.to_string())).into()
    }

    /// A source whose records are written so.
    pub fn source(&self, name: &str, header: Option<Header>) -> Source {
        let has_semicolons = header.as_ref().is_some_and(|header| header.dialect.delimiter == b';');
        let unset_mark = if has_semicolons { DecimalMark::Either } else { DecimalMark::Assumed };
        Source {
            name: name.into(),
            header,
            null_values: self.null_values.clone(),
            decimal_mark: self.decimal_mark.unwrap_or(unset_mark),
            ..Source::default()
        }
    }
}

fn character(section: &Section, key: &str, text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
        _ => Err(section.invalid(key, format!("must be one ASCII character, not {text:?}"))),
    }
}
