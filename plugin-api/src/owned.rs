//! An entry that outlives the call in which it came.

use crate::Entry;

/// An [`Entry`] that owns its parts, which mean what they do there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Entry` documents each field")]
pub struct OwnedEntry {
    pub job_id: String,
    pub job_name: String,
    pub operator_name: String,
    pub dirty_data: String,
    pub error_message: String,
    pub field_name: String,
    pub entry_id: String,
    pub source: String,
    pub error_code: String,
    pub errors: String,
    pub attributes: String,
    pub display_data: String,
    pub display_message: String,
    pub raw: Option<Vec<u8>>,
    pub create_time: i64,
    pub record_no: Option<u64>,
    pub line_no: Option<u64>,
    pub byte_offset: Option<u64>,
    pub incomplete: bool,
}

impl OwnedEntry {
    /// Lends it, such as to the `visit` of [`Collector::read`](crate::Collector::read).
    pub fn as_entry(&self) -> Entry<'_> {
        Entry {
            job_id: &self.job_id,
            job_name: &self.job_name,
            operator_name: &self.operator_name,
            dirty_data: &self.dirty_data,
            error_message: &self.error_message,
            field_name: &self.field_name,
            entry_id: &self.entry_id,
            source: &self.source,
            error_code: &self.error_code,
            errors: &self.errors,
            attributes: &self.attributes,
            display_data: &self.display_data,
            display_message: &self.display_message,
            raw: self.raw.as_deref(),
            create_time: self.create_time,
            record_no: self.record_no,
            line_no: self.line_no,
            byte_offset: self.byte_offset,
            incomplete: self.incomplete,
        }
    }
}

impl From<Entry<'_>> for OwnedEntry {
    fn from(entry: Entry<'_>) -> Self {
        Self {
            job_id: entry.job_id.into(),
            job_name: entry.job_name.into(),
            operator_name: entry.operator_name.into(),
            dirty_data: entry.dirty_data.into(),
            error_message: entry.error_message.into(),
            field_name: entry.field_name.into(),
            entry_id: entry.entry_id.into(),
            source: entry.source.into(),
            error_code: entry.error_code.into(),
            errors: entry.errors.into(),
            attributes: entry.attributes.into(),
            display_data: entry.display_data.into(),
            display_message: entry.display_message.into(),
            raw: entry.raw.map(Vec::from),
            create_time: entry.create_time,
            record_no: entry.record_no,
            line_no: entry.line_no,
            byte_offset: entry.byte_offset,
            incomplete: entry.incomplete,
        }
    }
}
