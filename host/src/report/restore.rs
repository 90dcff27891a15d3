//! Makes a record of an entry again, from its bytes and the attributes that say how they were spelt.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_plugin_api::Entry;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::Result;
use crate::job::Job;
use crate::reader::{FileSettings, push_record};
use crate::record::{Batch, Dialect, Envelope, Header, Source, framing};
use crate::section::Section;

/// Why an entry's record can't be had again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lost {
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

pub(super) struct Restorer {
    /// The reader's settings as they are now.
    settings: FileSettings,
    attributes: (String, HashMap<String, String>),
    pub source: Arc<Source>,
}

impl Restorer {
    pub fn new(job: &Job) -> Result<Self> {
        let settings = job.reader.as_ref().ok().and_then(|reader| reader.spelling().cloned());
        let settings = settings.map_or_else(|| FileSettings::read(&mut Section::default(), false), Ok)?;
        Ok(Self { settings, attributes: Default::default(), source: Arc::default() })
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.1.get(name).map(String::as_str)
    }

    /// Moves on to `entry`. `source` stays the same allocation for as long as it stays the same.
    pub fn look_at(&mut self, entry: &Entry) -> Option<Lost> {
        if self.attributes.0 != entry.attributes || self.source.name != entry.source {
            let before = std::mem::replace(
                &mut self.attributes,
                (entry.attributes.into(), serde_json::from_str(entry.attributes).unwrap_or_default()),
            )
            .1;
            let spelling = ["format", "header", "delimiter", "quote", "encoding", "binary-columns"];
            if self.source.name != entry.source
                || spelling.iter().any(|key| before.get(*key) != self.attributes.1.get(*key))
            {
                self.source = Arc::new(self.make_source(entry.source));
            }
        }
        match () {
            () if self.attribute("masked").is_some() => Some(Lost::Masked),
            () if entry.error_code == "too-large" || self.attribute("cut").is_some() => Some(Lost::Cut),
            () if self.attribute("tombstone").is_some() => Some(Lost::Tombstone),
            () if self.attribute("format").is_none() && !self.unframed(entry).starts_with(b"{") => {
                Some(Lost::Foreign)
            }
            () => None,
        }
    }

    fn make_source(&self, name: &str) -> Source {
        let character = |key, unset| self.attribute(key).map_or(Some(unset), |text| text.bytes().next());
        let header = self.attribute("header").map(|line| {
            let row = csv::ReaderBuilder::new()
                .has_headers(false)
                .from_reader(line.as_bytes())
                .records()
                .next()
                .and_then(|row| row.ok());
            let mut names: Vec<String> = row.iter().flatten().map(String::from).collect();
            let spare = names.iter().rev().take_while(|name| name.is_empty()).count();
            names.truncate(names.len() - spare);
            Header {
                dialect: Dialect {
                    delimiter: character("delimiter", b',').unwrap_or(b','),
                    quote: character("quote", b'"'),
                },
                names,
                spare,
            }
        });
        // The job may have been given the right encoding since. Only a byte order mark knew better.
        let stored = self.attribute("encoding").and_then(|name| Encoding::for_label(name.as_bytes()));
        let encoding =
            stored.filter(|stored| [UTF_16LE, UTF_16BE].contains(stored)).unwrap_or(self.settings.encoding);
        Source {
            encoding: Some(encoding).filter(|encoding| *encoding != UTF_8).map(Encoding::name),
            is_zhuge: self.attribute("format") == Some("zhuge"),
            binary_columns: self.attribute("binary-columns").and_then(|json| serde_json::from_str(json).ok()),
            ..self.settings.source(name, header)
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
        match encoding.filter(|_| entry.raw.is_some() || self.attribute("encoding").is_none()) {
            Some(_) if self.attribute("corrected").is_some() => entry.bytes().into(),
            Some(encoding) => {
                match encoding.decode_without_bom_handling_and_without_replacement(entry.bytes()) {
                    Some(text) => text.into_owned().into_bytes().into(),
                    None => [entry.dirty_data.as_bytes(), b"\xff"].concat().into(),
                }
            }
            None => self.unframed(entry).into(),
        }
    }

    /// Adds `text` to a batch of the present source.
    pub fn push(&self, text: &[u8], batch: &mut Batch) {
        batch.bytes.extend_from_slice(text);
        push_record(batch, batch.bytes.len() - text.len()..batch.bytes.len(), 0);
        batch.envelopes.extend(Envelope::restore(&self.attributes.1));
    }
}
