//! Makes the entry of a dirty record that was found outside a job's own check.

use std::borrow::Cow;

use dirtygate_plugin_api::Entry;

use super::DirtyManager;
use super::limits::Judge;
use super::stamp::{self, Id};
use crate::error::Result;
use crate::record::{Code, Envelope, HIDDEN, KEPT_BYTES, Lease, Mask};

/// A record from another program is cut like one from a file, past this size.
pub(crate) const MAX_EXTERNAL_BYTES: usize = 16 << 20;
pub(crate) const EXTERNAL_SOURCE: &str = "collect";

/// A dirty record that another program found.
pub(crate) struct External<'a> {
    pub data: &'a [u8],
    pub message: &'a str,
    pub field: Option<&'a str>,
    pub operator: Option<&'a str>,
    pub code: Code,
}

impl DirtyManager {
    pub(crate) fn collect_external(&self, found: &External) -> Result {
        self.collect_from(found, None)
    }

    /// A record that came in a Kafka `message` has that position, and an id that outlasts this run.
    pub(crate) fn collect_from(&self, found: &External, message: Option<(&Lease, &Envelope)>) -> Result {
        let origin = message.map(|(lease, envelope)| {
            let mut attributes = serde_json::Map::new();
            envelope.describe(self.run.mask == Mask::All, &mut attributes);
            (
                lease.source(),
                serde_json::Value::from(attributes).to_string(),
                Id::of(&[&envelope.identity(lease)]),
                envelope.offset as u64,
            )
        });
        let too_large = found.data.len() > MAX_EXTERNAL_BYTES || found.code == Code::TooLarge;
        let data = if too_large { &found.data[..KEPT_BYTES.min(found.data.len())] } else { found.data };
        let text =
            simdutf8::basic::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Cow::Borrowed);
        let hide = |text, from: Mask| if self.run.mask >= from { HIDDEN } else { text };
        let mut entry = Entry::default();
        (entry.job_id, entry.job_name) = (&self.run.job_id, &self.run.job_name);
        (entry.source, entry.operator_name) = (EXTERNAL_SOURCE, found.operator.unwrap_or(EXTERNAL_SOURCE));
        (entry.dirty_data, entry.display_data) = (hide(&text, Mask::All), hide(&text, Mask::Logs));
        entry.error_message = hide(found.message, Mask::All);
        entry.display_message = hide(found.message, Mask::Logs);
        entry.raw = (matches!(text, Cow::Owned(_)) && self.run.mask != Mask::All).then_some(data);
        entry.incomplete = too_large || self.run.mask == Mask::All;
        entry.field_name = found.field.unwrap_or_default();
        entry.error_code = if too_large { Code::TooLarge } else { found.code }.name();
        entry.attributes = if self.run.mask == Mask::All { r#"{"masked":"true"}"# } else { "{}" };
        entry.create_time = stamp::now();

        let mut front = self.lock()?;
        let verdict = front.meter.dirty();
        let number = front.meter.reading.share.1;
        let id = self.external_id.with_record(number);
        let mut scratch = std::mem::take(&mut front.scratch);
        entry.errors = stamp::errors(&mut scratch, [(found.field, entry.error_code, entry.error_message)]);
        (entry.entry_id, entry.record_no) = (id.as_str(), Some(number));
        if let Some((source, attributes, id, offset)) = &origin {
            (entry.source, entry.attributes, entry.entry_id, entry.record_no) =
                (source, attributes, id.as_str(), Some(*offset));
        }
        self.tally.dirty.add(1);
        self.tally.count_faults([(entry.field_name, entry.error_code)]);
        front.push(&entry);
        front.scratch = scratch;
        self.verdict(&mut front, verdict)
    }
}
