//! An entry as a message of the dead-letter topic.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_kafka_client::{Header, Outgoing, headers_of};
use dirtygate_plugin_api::Entry;
use rdkafka::message::{BorrowedMessage, Message};
use serde_json::{Map, Value};

const PREFIX: &str = "dirtygate.";
/// A longer record goes without its text, which could make it too large for the topic.
const LONGEST_TEXT: usize = 64 << 10;

type Object = Map<String, Value>;

pub struct Letter<'a> {
    key: Option<Vec<u8>>,
    value: &'a [u8],
    /// Those that the record came with, and then the entry's.
    headers: Vec<Header>,
}

impl<'a> Letter<'a> {
    pub fn whole(entry: &Entry<'a>) -> Self {
        let attributes = serde_json::from_str(entry.attributes).unwrap_or_default();
        let mut headers = own_headers(&attributes);
        headers.extend(entry_headers(entry));
        // The value is the record's bytes, and in another encoding they don't give its text.
        let text = entry.dirty_data;
        if text.len() <= LONGEST_TEXT && entry.raw.is_some_and(|raw| String::from_utf8_lossy(raw) != text) {
            headers.push((format!("{PREFIX}dirty_data").into(), Some(text.into())));
        }
        Self { key: bytes_in(&attributes, "key"), value: entry.bytes(), headers }
    }

    /// The entry with no part of it longer than `room`, and marked so that it is never replayed.
    pub fn cut(entry: &Entry<'a>, room: usize) -> Self {
        let mut attributes: Object = serde_json::from_str(entry.attributes).unwrap_or_default();
        let mut key = bytes_in(&attributes, "key");
        if let Some(key) = &mut key {
            key.truncate(room);
        }
        attributes.retain(|_, value| value.as_str().is_some_and(|text| text.len() <= room));
        attributes.insert("cut".into(), "true".into());
        let mut headers = own_headers(&attributes);
        let attributes = Value::from(attributes).to_string();

        let mut short = *entry;
        short.attributes = &attributes;
        short.error_message = start_of(entry.error_message, room);
        short.field_name = start_of(entry.field_name, room);
        if entry.errors.len() > room {
            // The start of a list is no JSON. The first fault is still in the other headers.
            short.errors = "";
        }
        headers.extend(entry_headers(&short));
        let value = match entry.raw {
            Some(raw) => &raw[..raw.len().min(room)],
            None => start_of(entry.dirty_data, room).as_bytes(),
        };
        Self { key, value, headers }
    }

    pub fn outgoing(&self) -> Outgoing<'_> {
        Outgoing {
            key: self.key.as_deref(),
            value: Some(self.value),
            headers: &self.headers,
            timestamp: None,
        }
    }
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// What the host has stored as `name`, or as `name-base64` if it isn't text.
fn bytes_in(object: &Object, name: &str) -> Option<Vec<u8>> {
    match object.get(name) {
        Some(text) => text.as_str().map(Vec::from),
        None => BASE64_STANDARD.decode(object.get(&format!("{name}-base64"))?.as_str()?).ok(),
    }
}

/// The headers that the record came with, but for those of an earlier dead letter.
fn own_headers(attributes: &Object) -> Vec<Header> {
    let json = attributes.get("headers").and_then(Value::as_str);
    let stored: Vec<Object> = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    stored
        .iter()
        .filter_map(|header| Some((bytes_in(header, "name")?, bytes_in(header, "value"))))
        .filter(|(name, _)| !name.starts_with(PREFIX.as_bytes()))
        .collect()
}

fn entry_headers(entry: &Entry) -> Vec<Header> {
    let time = format!("{:.6}", jiff::Timestamp::from_microsecond(entry.create_time).unwrap_or_default());
    let [record, line, offset] = [entry.record_no, entry.line_no, entry.byte_offset]
        .map(|number| number.map(|number| number.to_string()));
    let fields = [
        ("job_id", Some(entry.job_id)),
        ("job_name", Some(entry.job_name)),
        ("operator_name", Some(entry.operator_name)),
        ("error_message", Some(entry.error_message)),
        ("field_name", Some(entry.field_name)),
        ("create_time", Some(&time)),
        ("entry_id", Some(entry.entry_id)),
        ("source", Some(entry.source)),
        ("record_no", record.as_deref()),
        ("line_no", line.as_deref()),
        ("byte_offset", offset.as_deref()),
        ("error_code", Some(entry.error_code)),
        ("errors", Some(entry.errors)),
        ("attributes", Some(entry.attributes)),
    ];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some(([PREFIX, name].concat().into_bytes(), Some(value?.into()))))
        .collect()
}

/// Shows `visit` the entry that `message` holds, and returns what it says. A message that holds none is passed over.
pub fn visit_entry(message: &BorrowedMessage, visit: impl FnOnce(&Entry) -> bool) -> bool {
    let headers = headers_of(message);
    let fields: HashMap<&[u8], &str> = headers
        .iter()
        .filter_map(|(name, value)| {
            Some((name.strip_prefix(PREFIX.as_bytes())?, str::from_utf8(value.as_ref()?).ok()?))
        })
        .collect();
    let field = |name: &str| fields.get(name.as_bytes()).copied().unwrap_or_default();
    let value = message.payload().unwrap_or_default();
    let text =
        fields.get(&b"dirty_data"[..]).map_or_else(|| String::from_utf8_lossy(value), |&text| text.into());
    let mut entry = Entry::default();
    [entry.job_id, entry.job_name, entry.operator_name, entry.error_message, entry.field_name] =
        ["job_id", "job_name", "operator_name", "error_message", "field_name"].map(field);
    [entry.entry_id, entry.source, entry.error_code, entry.errors, entry.attributes] =
        ["entry_id", "source", "error_code", "errors", "attributes"].map(field);
    [entry.record_no, entry.line_no, entry.byte_offset] =
        ["record_no", "line_no", "byte_offset"].map(|name| field(name).parse().ok());
    entry.create_time = field("create_time").parse().map_or(0, jiff::Timestamp::as_microsecond);
    (entry.dirty_data, entry.raw) = (&text, Some(value).filter(|value| *value != text.as_bytes()));
    entry.entry_id.is_empty() || visit(&entry)
}
