//! Makes the entry of a dirty record that was found outside a job's own check.

use std::borrow::Cow;

use dirtygate_plugin_api::Entry;
use dirtygate_record::error::Result;
use dirtygate_record::{Code, Envelope, HIDDEN, KEPT_BYTES, Lease, Mask};

use super::Manager;
use super::limits::Judge;
use super::stamp::{self, Id};

/// A record from another program is cut like one from a file, past this size.
pub const MAX_EXTERNAL_BYTES: usize = 16 << 20;
pub const EXTERNAL_SOURCE: &str = "collect";

/// A dirty record that another program found.
pub struct External<'a> {
    pub data: &'a [u8],
    pub message: &'a str,
    pub field: Option<&'a str>,
    pub operator: Option<&'a str>,
    pub code: Code,
}

/// What an entry says of the Kafka message that its record came in.
struct Origin {
    source: String,
    attributes: String,
    id: Id,
    offset: u64,
}

impl Origin {
    fn new(lease: &Lease, envelope: &Envelope, mask: Mask) -> Self {
        let is_masked = mask == Mask::All;
        let mut attributes = serde_json::Map::new();
        envelope.describe(is_masked, &mut attributes);
        Self {
            source: lease.source(),
            attributes: serde_json::Value::from(attributes).to_string(),
            id: Id::of(&[&envelope.identity(lease)]),
            offset: envelope.offset as u64,
        }
    }
}

impl Manager {
    pub fn collect_external(&self, found: &External) -> Result {
        self.collect_from(found, None)
    }

    /// A record that came in a Kafka `message` has that position, and an id that outlasts this run.
    pub fn collect_from(&self, found: &External, message: Option<(&Lease, &Envelope)>) -> Result {
        let mask = self.run.mask;
        let origin = message.map(|(lease, envelope)| Origin::new(lease, envelope, mask));
        let too_large = found.data.len() > MAX_EXTERNAL_BYTES || found.code == Code::TooLarge;
        let data = if too_large { &found.data[..KEPT_BYTES.min(found.data.len())] } else { found.data };
        let text = match simdutf8::basic::from_utf8(data) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => String::from_utf8_lossy(data),
        };
        let is_lossy = matches!(text, Cow::Owned(_));
        let code = if too_large { Code::TooLarge } else { found.code };
        let hide = |text, from: Mask| if mask >= from { HIDDEN } else { text };

        let mut entry = Entry::default();
        entry.job_id = &self.run.job_id;
        entry.job_name = &self.run.job_name;
        entry.source = EXTERNAL_SOURCE;
        entry.operator_name = found.operator.unwrap_or(EXTERNAL_SOURCE);
        entry.dirty_data = hide(&text, Mask::All);
        entry.display_data = hide(&text, Mask::Logs);
        entry.error_message = hide(found.message, Mask::All);
        entry.display_message = hide(found.message, Mask::Logs);
        if is_lossy && mask != Mask::All {
            entry.raw = Some(data);
        }
        entry.incomplete = too_large || mask == Mask::All;
        entry.field_name = found.field.unwrap_or_default();
        entry.error_code = code.name();
        entry.attributes = if mask == Mask::All { r#"{"masked":"true"}"# } else { "{}" };
        entry.create_time = stamp::now();

        let mut producer = self.lock()?;
        let verdict = producer.meter.dirty();
        let (_, number) = producer.meter.reading.share;
        let id = self.external_id.with_record(number);
        let mut scratch = std::mem::take(&mut producer.scratch);
        entry.errors = stamp::errors(&mut scratch, [(found.field, entry.error_code, entry.error_message)]);
        entry.entry_id = id.as_str();
        entry.record_no = Some(number);
        if let Some(origin) = &origin {
            entry.source = &origin.source;
            entry.attributes = &origin.attributes;
            entry.entry_id = origin.id.as_str();
            entry.record_no = Some(origin.offset);
        }
        self.tally.dirty.add(1);
        self.tally.count_faults([[entry.field_name, entry.error_code, entry.errors]]);
        producer.push(&entry);
        producer.scratch = scratch;
        self.verdict(&mut producer, verdict)
    }
}
