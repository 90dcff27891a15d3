//! The JSON form of an entry, which programs and the `http` collector get too.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Batch, Entry, Error, OwnedEntry, Result};

/// Appends `prefix`, which is JSON already, and then `value`. Returns where the value is.
fn put(out: &mut Vec<u8>, prefix: &str, value: impl Serialize) -> Range<usize> {
    out.extend_from_slice(prefix.as_bytes());
    let start = out.len();
    serde_json::to_writer(&mut *out, &value).expect("plain data");
    start..out.len()
}

/// Like `put`, for a text that is mostly equal to an `earlier` one.
fn put_again(out: &mut Vec<u8>, prefix: &str, text: &str, earlier: (&str, Range<usize>)) {
    if text == earlier.0 {
        out.extend_from_slice(prefix.as_bytes());
        out.extend_from_within(earlier.1);
    } else {
        put(out, prefix, text);
    }
}

/// Like `put`, for a part that an entry has as JSON text. Text that is no list or object is kept, as a string.
fn put_nested(out: &mut Vec<u8>, prefix: &str, text: &str, is_json: impl Fn(&str) -> bool) {
    if text.starts_with(['[', '{']) && is_json(text) {
        out.extend_from_slice(prefix.as_bytes());
        out.extend_from_slice(text.as_bytes());
    } else {
        put(out, prefix, unless_empty(text));
    }
}

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn is_one_line_of_json(text: &str) -> bool {
    !text.contains('\n') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Stored<'a> {
    job_id: Option<String>,
    job_name: String,
    operator_name: Option<String>,
    dirty_data: String,
    error_message: Option<String>,
    field_name: Option<String>,
    create_time: Option<String>,
    entry_id: Option<String>,
    source: Option<String>,
    record_no: Option<u64>,
    line_no: Option<u64>,
    byte_offset: Option<u64>,
    error_code: Option<String>,
    #[serde(borrow)]
    errors: Option<&'a RawValue>,
    raw_base64: Option<String>,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    display_data: Option<String>,
    display_message: Option<String>,
    incomplete: Option<bool>,
}

fn nested_text(json: Option<&RawValue>) -> String {
    let text = json.map_or("", RawValue::get);
    if text.starts_with('"') { serde_json::from_str(text).unwrap_or_default() } else { text.into() }
}

impl Entry<'_> {
    /// The entry as one line of JSON, without a line break. [`OwnedEntry::from_json`] reads it.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        self.push_json(&mut json, is_one_line_of_json);
        String::from_utf8(json).expect("JSON is text")
    }

    /// Appends [`to_json`](Self::to_json) and a line break to `out`.
    pub fn push_json_line(&self, out: &mut Vec<u8>) {
        self.push_json(out, is_one_line_of_json);
        out.push(b'\n');
    }

    /// The same for the host, which has made `errors` and `attributes` and need not parse them.
    #[doc(hidden)]
    pub fn push_own_json_line(&self, out: &mut Vec<u8>) {
        self.push_json(out, |_| true);
        out.push(b'\n');
    }

    /// A derived `Serialize` would escape the keys for each entry, and they are a quarter of the line.
    fn push_json(&self, out: &mut Vec<u8>, is_json: impl Fn(&str) -> bool) {
        let time = Timestamp::from_microsecond(self.create_time).unwrap_or_default();
        put(out, r#"{"job_id":"#, self.job_id);
        put(out, r#","job_name":"#, self.job_name);
        put(out, r#","operator_name":"#, self.operator_name);
        let data = put(out, r#","dirty_data":"#, self.dirty_data);
        let message = put(out, r#","error_message":"#, self.error_message);
        put(out, r#","field_name":"#, unless_empty(self.field_name));
        put(out, r#","create_time":"#, format_args!("{time:.6}"));
        put(out, r#","entry_id":"#, self.entry_id);
        put(out, r#","source":"#, self.source);
        put(out, r#","record_no":"#, self.record_no);
        put(out, r#","line_no":"#, self.line_no);
        put(out, r#","byte_offset":"#, self.byte_offset);
        put(out, r#","error_code":"#, self.error_code);
        put_nested(out, r#","errors":"#, self.errors, &is_json);
        put(out, r#","raw_base64":"#, self.raw.map(|raw| BASE64_STANDARD.encode(raw)));
        put_nested(out, r#","attributes":"#, self.attributes, &is_json);
        put_again(out, r#","display_data":"#, self.display_data, (self.dirty_data, data));
        put_again(out, r#","display_message":"#, self.display_message, (self.error_message, message));
        put(out, r#","incomplete":"#, self.incomplete);
        out.push(b'}');
    }
}

impl Batch<'_> {
    /// The entries as JSON Lines.
    pub fn to_json_lines(&self) -> Vec<u8> {
        let mut lines = Vec::new();
        for entry in self.entries() {
            entry.push_json_line(&mut lines);
        }
        lines
    }
}

impl OwnedEntry {
    /// The entry as one line of JSON, without a line break.
    pub fn to_json(&self) -> String {
        self.as_entry().to_json()
    }

    /// Reads an entry's JSON form. Only `job_name` and `dirty_data` must be there, and unknown keys are ignored.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let stored: Stored = serde_json::from_slice(json.as_ref()).map_err(Error::refused)?;
        let time = stored.create_time.map(|time| time.parse::<Timestamp>()).transpose();
        let time = time.map_err(|why| Error::refused(format!("create_time: {why}")))?;
        let raw = stored.raw_base64.map(|text| BASE64_STANDARD.decode(text)).transpose();
        let raw = raw.map_err(|why| Error::refused(format!("raw_base64: {why}")))?;
        Ok(Self {
            job_id: stored.job_id.unwrap_or_default(),
            job_name: stored.job_name,
            operator_name: stored.operator_name.unwrap_or_default(),
            dirty_data: stored.dirty_data,
            error_message: stored.error_message.unwrap_or_default(),
            field_name: stored.field_name.unwrap_or_default(),
            entry_id: stored.entry_id.unwrap_or_default(),
            source: stored.source.unwrap_or_default(),
            error_code: stored.error_code.unwrap_or_default(),
            errors: nested_text(stored.errors),
            attributes: nested_text(stored.attributes),
            display_data: stored.display_data.unwrap_or_default(),
            display_message: stored.display_message.unwrap_or_default(),
            raw,
            create_time: time.map_or(0, Timestamp::as_microsecond),
            record_no: stored.record_no,
            line_no: stored.line_no,
            byte_offset: stored.byte_offset,
            incomplete: stored.incomplete.unwrap_or(false),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{OwnedEntry, testing};

    #[test]
    fn the_form_has_the_columns_under_their_names() {
        let mut entry = testing::entry("Jos\u{fffd}");
        entry.raw = Some(b"Jos\xe9");
        entry.field_name = "";
        entry.line_no = None;
        entry.display_data = "***";
        let expected = json!({
            "job_id": entry.job_id, "job_name": "test", "operator_name": "reader:test.csv",
            "dirty_data": "Jos\u{fffd}", "error_message": "not valid", "field_name": null,
            "create_time": "2023-11-14T22:13:20.000000Z", "entry_id": entry.entry_id, "source": "test.csv",
            "record_no": 1, "line_no": null, "byte_offset": 0, "error_code": "type",
            "errors": [{"field": "id", "code": "type", "message": "not valid"}], "raw_base64": "Sm9z6Q==",
            "attributes": {}, "display_data": "***", "display_message": "not valid", "incomplete": false,
        });
        assert_eq!(serde_json::from_str::<Value>(&entry.to_json()).unwrap(), expected);
    }

    #[test]
    fn any_text_is_one_line_and_comes_back_as_it_was() {
        for text in ["", "\0\"\\\r\n\u{2028}🙂", "[\n1]", "\"quoted\"", "null", "[1", r#"{"a":"b"}"#] {
            let mut entry = testing::entry(text);
            entry.errors = text;
            entry.attributes = text;
            entry.raw = Some(text.as_bytes());
            entry.create_time += 123_456;
            entry.byte_offset = Some(1 << 60);
            entry.incomplete = true;
            let json = entry.to_json();
            assert!(!json.contains('\n'), "{json}");
            assert_eq!(OwnedEntry::from_json(json).unwrap().as_entry(), entry);
        }
    }

    #[test]
    fn what_is_no_entry_is_an_error_that_names_the_part() {
        let why = |json: &str| OwnedEntry::from_json(json).unwrap_err().to_string();
        assert!(why(r#"{"done": 0}"#).contains("job_name"));
        assert!(why(r#"{"job_name": "a", "dirty_data": "", "create_time": "noon"}"#).contains("create_time"));
        assert!(why(r#"{"job_name": "a", "dirty_data": "", "raw_base64": "?"}"#).contains("raw_base64"));
    }
}
