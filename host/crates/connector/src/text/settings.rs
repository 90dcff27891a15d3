//! The keys of `[reader]` that say how records are written as text.

use dirtygate_record::error::Result;
use dirtygate_record::section::Section;
use dirtygate_record::{DecimalMark, Delimiter, Dialect, Header, ShortRows, Source, Syntax};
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
    pub delimiter: Option<Delimiter>,
    /// With none, no cell is quoted.
    pub quote: Option<u8>,
    /// The character after it is text.
    pub escape: Option<u8>,
    /// Whether spaces around a cell are left out. With none, the header shows it.
    pub trims: Option<bool>,
    /// What becomes of a row with too few cells.
    pub short_rows: ShortRows,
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
            escape: None,
            trims: None,
            short_rows: ShortRows::Dirty,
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
        let delimiter = read_delimiter(section)?;
        let quote = read_character(section, "quote", default.quote)?;
        let escape = read_character(section, "escape", default.escape)?;
        for (key, character) in [("quote", quote), ("escape", escape)] {
            let delimiter = delimiter.as_ref().unwrap_or(&Delimiter::Byte(b','));
            if character.is_some_and(|character| delimiter.has(character)) {
                return Err(section.invalid(key, "can't be the delimiter too"));
            }
        }
        let labels = "a WHATWG label such as \"utf-8\", \"gbk\" or \"windows-1252\"";
        let encoding = section
            .parsed("encoding", labels, |label| Encoding::for_label_no_replacement(label.as_bytes()))?;
        let max_record_bytes = section.bytes("max-record-bytes")?;
        if max_record_bytes > Some(MAX_RECORD_LIMIT) {
            return Err(section.invalid("max-record-bytes", "can be at most 512MiB"));
        }
        let marks = [(".", DecimalMark::Point), (",", DecimalMark::Comma)];
        let short_rows = [("dirty", ShortRows::Dirty), ("null", ShortRows::Null)];
        Ok(Self {
            syntax,
            delimiter,
            quote,
            // A quote that escapes a quote is what CSV has anyway.
            escape: escape.filter(|_| escape != quote),
            trims: section.boolean("trim")?,
            short_rows: section.choice("short-rows", &short_rows)?.unwrap_or(default.short_rows),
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
        let delimiter = self.delimiter.as_ref().map(|delimiter| match delimiter {
            Delimiter::Byte(byte) => Value::from(*byte),
            longer => longer.to_string().into(),
        });
        let settings: [(&str, Value); 8] = [
            ("type", self.is_csv().into()),
            ("delimiter", delimiter.into()),
            ("quote", self.quote.into()),
            ("encoding", self.encoding.name().into()),
            ("header", self.has_header.into()),
            ("null-values", self.null_values.clone().into()),
            ("decimal-mark", self.decimal_mark.map(|mark| mark == DecimalMark::Point).into()),
            ("max-record-bytes", self.max_record_bytes.into()),
        ];
        let if_set: [(&str, Value); 3] = [
            ("escape", self.escape.into()),
            ("trim", self.trims.into()),
            ("short-rows", (self.short_rows == ShortRows::Null).then_some("null").into()),
        ];
        let settings = settings.into_iter().chain(if_set.into_iter().filter(|(_, value)| !value.is_null()));
        settings.map(|(key, value)| (format!("reader.{key}"), value.to_string())).collect()
    }

    /// The dialect that they come to with this delimiter, unless a header shows more.
    pub fn dialect(&self, delimiter: Delimiter) -> Dialect {
        Dialect { delimiter, quote: self.quote, escape: self.escape, trims: self.trims == Some(true) }
    }

    /// A source whose records are written so.
    pub fn source(&self, name: &str, header: Option<Header>) -> Source {
        let has_semicolons =
            header.as_ref().is_some_and(|header| header.dialect.delimiter == Delimiter::Byte(b';'));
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

fn read_delimiter(section: &mut Section) -> Result<Option<Delimiter>> {
    let Some(text) = section.text("delimiter")? else { return Ok(None) };
    let why = || format!("must be one or more characters on a line, or \"whitespace\", not {text:?}");
    Delimiter::parse(&text).map(Some).ok_or_else(|| section.invalid("delimiter", why()))
}

/// `""` stands for none.
fn read_character(section: &mut Section, key: &str, default: Option<u8>) -> Result<Option<u8>> {
    let Some(text) = section.text(key)? else { return Ok(default) };
    match Delimiter::parse(&text) {
        _ if text.is_empty() => Ok(None),
        Some(Delimiter::Byte(byte)) => Ok(Some(byte)),
        _ => Err(section.invalid(key, format!("must be one ASCII character, not {text:?}"))),
    }
}
