//! Holds an entry that has come back against the one that was given.

use dirtygate_plugin_api::Entry;
use serde_json::Value;

/// A message shows this many bytes of a value, from a little before the difference.
const SHOWN: usize = 48;
const LEAD: usize = 12;

/// What has changed in the first part that has, as in "with `source` … in place of …".
pub(super) fn difference(given: &Entry, stored: &Entry) -> Option<String> {
    let texts = [
        ("job_id", given.job_id, stored.job_id),
        ("job_name", given.job_name, stored.job_name),
        ("operator_name", given.operator_name, stored.operator_name),
        ("dirty_data", given.dirty_data, stored.dirty_data),
        ("error_message", given.error_message, stored.error_message),
        ("field_name", given.field_name, stored.field_name),
        ("source", given.source, stored.source),
        ("error_code", given.error_code, stored.error_code),
    ];
    let json = [("errors", given.errors, stored.errors), ("attributes", given.attributes, stored.attributes)];
    let changed_json = json.into_iter().filter(|(_, given, stored)| !is_same_json(given, stored));
    let mut parts = texts
        .into_iter()
        .chain(changed_json)
        .map(|(name, given, stored)| (name, given.as_bytes(), stored.as_bytes()))
        .chain([("the raw bytes", given.bytes(), stored.bytes())]);
    if let Some((name, given, stored)) = parts.find(|(_, given, stored)| given != stored) {
        let start =
            given.iter().zip(stored).take_while(|(one, other)| one == other).count().saturating_sub(LEAD);
        return Some(format!("{name} {} in place of {}", excerpt(stored, start), excerpt(given, start)));
    }
    let numbers = [
        ("record_no", given.record_no, stored.record_no),
        ("line_no", given.line_no, stored.line_no),
        ("byte_offset", given.byte_offset, stored.byte_offset),
    ];
    if let Some((name, given, stored)) = numbers.into_iter().find(|(_, given, stored)| given != stored) {
        return Some(format!("{name} {} in place of {}", Value::from(stored), Value::from(given)));
    }
    let [given, stored] = [given, stored].map(|entry| jiff::Timestamp::from_microsecond(entry.create_time));
    let [given, stored] = [given, stored].map(Result::unwrap_or_default);
    (given != stored).then(|| format!("create_time {stored} in place of {given}"))
}

/// A store may write JSON with other spaces, or with its keys in another order.
fn is_same_json(given: &str, stored: &str) -> bool {
    given == stored || serde_json::from_str::<Value>(given).ok() == serde_json::from_str(stored).ok()
}

fn excerpt(bytes: &[u8], start: usize) -> String {
    let shown = &bytes[start..bytes.len().min(start + SHOWN)];
    let quoted = format!("\"{}\"", shown.escape_ascii());
    if shown.len() == bytes.len() { quoted } else { format!("…{quoted}… ({} bytes)", bytes.len()) }
}
