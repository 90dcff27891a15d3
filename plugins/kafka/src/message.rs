//! An entry as a message of the dead-letter topic.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_plugin_api::Entry;
use rdkafka::message::{Header, Headers, Message, OwnedHeaders};

const PREFIX: &str = "dirtygate.";

pub struct Letter<'a> {
    pub entry: Entry<'a>,
    pub key: Option<Vec<u8>>,
    /// The headers that the record came with.
    own_headers: Vec<(String, Option<Vec<u8>>)>,
}

impl<'a> Letter<'a> {
    pub fn of(entry: Entry<'a>) -> Self {
        let mut attributes: HashMap<String, String> =
            serde_json::from_str(entry.attributes).unwrap_or_default();
        let decode = |text: String| BASE64_STANDARD.decode(text).ok();
        let key = attributes
            .remove("key")
            .map(String::into_bytes)
            .or_else(|| decode(attributes.remove("key-base64")?));
        let headers: Vec<HashMap<String, String>> =
            attributes.get("headers").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let own_headers = headers.into_iter().filter_map(|mut header| {
            let value = header
                .remove("value")
                .map(String::into_bytes)
                .or_else(|| decode(header.remove("value-base64")?));
            Some((header.remove("name").filter(|name| !name.starts_with(PREFIX))?, value))
        });
        Self { entry, key, own_headers: own_headers.collect() }
    }

    pub fn headers(&self) -> OwnedHeaders {
        let entry = &self.entry;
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
        let own = self.own_headers.iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
            headers.insert(Header { key, value: value.as_ref() })
        });
        let given = fields.into_iter().filter(|(_, value)| value.is_some());
        given.fold(own, |headers, (name, value)| {
            headers.insert(Header { key: &format!("{PREFIX}{name}"), value })
        })
    }
}

/// Shows `visit` the entry that `message` holds, and returns what it says. A message that holds none is passed over.
pub fn visit_entry(message: &impl Message, visit: impl FnOnce(&Entry) -> bool) -> bool {
    let headers = message
        .headers()
        .into_iter()
        .flat_map(|headers| (0..headers.count()).filter_map(|at| headers.try_get(at)));
    let fields: HashMap<&str, &str> = headers
        .filter_map(|header| Some((header.key.strip_prefix(PREFIX)?, str::from_utf8(header.value?).ok()?)))
        .collect();
    let (field, value) =
        (|name: &str| fields.get(name).copied().unwrap_or_default(), message.payload().unwrap_or_default());
    let (text, mut entry) = (String::from_utf8_lossy(value), Entry::default());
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
