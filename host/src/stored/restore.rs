//! Makes a record of an entry again, from its bytes and the attributes that say how they were encoded.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_connector::TextSettings;
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::Result;
use dirtygate_record::{
    Batch, Declared, Delimiter, Dialect, Envelope, Header, Matches, ShortRows, Source, Syntax, framing,
};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::job::Job;

/// The attributes that a [`Source`] is made from.
const SOURCE_ATTRIBUTES: [&str; 9] =
    ["format", "header", "delimiter", "quote", "escape", "trim", "sheet", "encoding", "binary-columns"];

/// Why an entry's record can't be had again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lost {
    Masked,
    Cut,
    Foreign,
    Tombstone,
}

impl Lost {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Masked => "their values were masked before they were stored; fix them in the input",
            Self::Cut => "they were too large to be stored whole; fix them in the input",
            Self::Foreign => "another program reported them, and they are not JSON objects",
            Self::Tombstone => "they are tombstones that the writer refused, and have no value to fix",
        }
    }
}

pub(crate) struct Restorer {
    /// The reader's settings as they are now.
    settings: TextSettings,
    declared: Vec<Declared>,
    /// Those of the present entry, as it has them and parsed.
    attributes_json: String,
    attributes: HashMap<String, String>,
    pub source: Arc<Source>,
}

impl Restorer {
    pub fn new(job: &Job) -> Result<Self> {
        let settings = match job.reader.as_ref().ok().and_then(|reader| reader.text_settings()) {
            Some(settings) => settings.clone(),
            None => TextSettings::new(Syntax::JsonLines),
        };
        Ok(Self {
            settings,
            declared: job.validator.declared(),
            attributes_json: String::new(),
            attributes: HashMap::new(),
            source: Arc::default(),
        })
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    /// Moves on to `entry`. `source` stays the same allocation for as long as it stays the same.
    pub fn look_at(&mut self, entry: &Entry) -> Option<Lost> {
        let is_other_source = self.source.name != entry.source;
        if is_other_source || self.attributes_json != entry.attributes {
            let attributes: HashMap<String, String> =
                serde_json::from_str(entry.attributes).unwrap_or_default();
            let is_other_format =
                SOURCE_ATTRIBUTES.iter().any(|key| attributes.get(*key) != self.attributes.get(*key));
            self.attributes_json = entry.attributes.into();
            self.attributes = attributes;
            if is_other_source || is_other_format {
                self.source = Arc::new(self.make_source(entry.source));
            }
        }
        self.why_lost(entry)
    }

    fn why_lost(&self, entry: &Entry) -> Option<Lost> {
        if self.attribute("masked").is_some() {
            Some(Lost::Masked)
        } else if entry.error_code == "too-large" || self.attribute("cut").is_some() {
            Some(Lost::Cut)
        } else if self.attribute("tombstone").is_some() {
            Some(Lost::Tombstone)
        } else if self.attribute("format").is_none() && !self.unframed(entry).starts_with(b"{") {
            Some(Lost::Foreign)
        } else {
            None
        }
    }

    fn header(&self) -> Option<Header> {
        let line = self.attribute("header")?;
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes());
        let row = reader.records().next().and_then(|row| row.ok());
        let mut names: Vec<String> = row.iter().flatten().map(String::from).collect();
        let spare = names.iter().rev().take_while(|name| name.is_empty()).count();
        names.truncate(names.len() - spare);
        // The job may have been given a column's other names since.
        Matches::find(&names, &self.declared).rename(&mut names, &self.declared);
        let is_sheet = self.attribute("sheet").is_some();
        let short_rows = if is_sheet { ShortRows::Null } else { self.settings.short_rows };
        Some(Header { dialect: self.dialect(), names, spare, short_rows })
    }

    /// The stored one, with an `escape` or a `trim` that the job has been given since.
    fn dialect(&self) -> Dialect {
        Dialect {
            delimiter: self
                .attribute("delimiter")
                .and_then(Delimiter::parse)
                .unwrap_or(Dialect::PLAIN.delimiter),
            // An empty attribute says that there is no quote.
            quote: self.attribute("quote").unwrap_or("\"").bytes().next(),
            escape: self.attribute("escape").and_then(|text| text.bytes().next()).or(self.settings.escape),
            trims: self.attribute("trim").is_some() || self.settings.trims == Some(true),
        }
    }

    fn make_source(&self, name: &str) -> Source {
        // The job may have been given the right encoding since. Only a byte order mark knew better.
        let stored = self.attribute("encoding").and_then(|name| Encoding::for_label(name.as_bytes()));
        let encoding =
            stored.filter(|stored| [UTF_16LE, UTF_16BE].contains(stored)).unwrap_or(self.settings.encoding);
        let sheet = self.attribute("sheet").map(String::from);
        Source {
            encoding: if encoding == UTF_8 || sheet.is_some() { None } else { Some(encoding.name()) },
            is_zhuge: self.attribute("format") == Some("zhuge"),
            binary_columns: self.attribute("binary-columns").and_then(|json| serde_json::from_str(json).ok()),
            sheet,
            ..self.settings.source(name, self.header())
        }
    }

    /// The record's bytes, less any framing that it had as a JSON message.
    fn unframed<'e>(&self, entry: &Entry<'e>) -> &'e [u8] {
        let is_json_message = self.attribute("timestamp").is_some() && self.source.header.is_none();
        if is_json_message { framing::unframe(entry.bytes()) } else { entry.bytes() }
    }

    /// The record as UTF-8. One that isn't text in its encoding comes as bytes that aren't UTF-8 either.
    pub fn text<'e>(&self, entry: &Entry<'e>) -> Cow<'e, [u8]> {
        let encoding = self.source.encoding.and_then(|name| Encoding::for_label(name.as_bytes()));
        // With no raw bytes and an encoding of its own, it is ASCII or has been corrected.
        let is_utf8_already = || entry.raw.is_none() && self.attribute("encoding").is_some();
        match encoding {
            None => self.unframed(entry).into(),
            Some(_) if is_utf8_already() => self.unframed(entry).into(),
            Some(_) if self.attribute("corrected").is_some() => entry.bytes().into(),
            Some(encoding) => {
                match encoding.decode_without_bom_handling_and_without_replacement(entry.bytes()) {
                    Some(text) => text.into_owned().into_bytes().into(),
                    None => [entry.dirty_data.as_bytes(), b"\xff"].concat().into(),
                }
            }
        }
    }

    /// Adds `text` to a batch of the present source.
    pub fn push(&self, text: &[u8], batch: &mut Batch) {
        batch.push(text, 0);
        if let Some(envelope) = Envelope::restore(&self.attributes) {
            batch.envelopes.push(envelope);
        }
    }
}
