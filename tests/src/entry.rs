//! A stored entry, read back.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

/// One row of the `csv` collector's file or the `mysql` collector's table. Null text is empty.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
#[allow(missing_docs)] // The fields are the columns.
pub struct Entry {
    pub job_id: String,
    pub job_name: String,
    pub operator_name: String,
    pub dirty_data: String,
    pub error_message: String,
    pub field_name: String,
    pub create_time: String,
    pub entry_id: String,
    pub source: String,
    pub record_no: Option<u64>,
    pub line_no: Option<u64>,
    pub byte_offset: Option<u64>,
    pub error_code: String,
    pub errors: String,
    pub raw_base64: String,
    pub attributes: String,
}

impl Entry {
    /// The record's exact bytes.
    pub fn bytes(&self) -> Vec<u8> {
        match self.raw_base64.as_str() {
            "" => self.dirty_data.clone().into_bytes(),
            raw => BASE64_STANDARD.decode(raw).unwrap(),
        }
    }

    /// The entry without what differs from one run to the next.
    pub fn without_run(&self) -> Self {
        Self { job_id: String::new(), entry_id: String::new(), create_time: String::new(), ..self.clone() }
    }
}

/// The entries in a file of the `csv` collector; none if there is no such file.
pub fn read_entries(path: &Path) -> Vec<Entry> {
    if !path.exists() {
        return Vec::new();
    }
    let entries = csv::Reader::from_path(path).unwrap().into_deserialize();
    entries.map(|entry| entry.unwrap_or_else(|error| panic!("{}: {error}", path.display()))).collect()
}
