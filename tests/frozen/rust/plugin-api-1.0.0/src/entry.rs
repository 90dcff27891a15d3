//! A dirty entry, and the batch in which a collector gets it.

use std::fmt;

use crate::abi;

/// One dirty record with its reason and position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// 32 hex digits that name the run.
    pub job_id: &'a str,
    /// The job's name.
    pub job_name: &'a str,
    /// Which end found the fault, such as `reader:orders.csv`.
    pub operator_name: &'a str,
    /// The record as it arrived, as text.
    pub dirty_data: &'a str,
    /// Every fault, in words.
    pub error_message: &'a str,
    /// The first faulty column; empty for none.
    pub field_name: &'a str,
    /// 32 hex digits, the same whenever this record is delivered again.
    pub entry_id: &'a str,
    /// The file, table or `topic/partition`.
    pub source: &'a str,
    /// The code of the first fault.
    pub error_code: &'a str,
    /// A JSON array of `{"field", "code", "message"}`.
    pub errors: &'a str,
    /// A JSON object of strings. Keep the keys that you don't know.
    pub attributes: &'a str,
    /// `dirty_data` with masked values hidden: the form to log.
    pub display_data: &'a str,
    /// `error_message` with masked values hidden.
    pub display_message: &'a str,
    /// The record's exact bytes, where `dirty_data` isn't them.
    pub raw: Option<&'a [u8]>,
    /// Microseconds since 1970, UTC.
    pub create_time: i64,
    /// The record's number from 1, or its Kafka offset.
    pub record_no: Option<u64>,
    /// The record's first line, from 1.
    pub line_no: Option<u64>,
    /// The record's first byte, from 0.
    pub byte_offset: Option<u64>,
    /// The host has cut or masked the record, so it cannot be replayed.
    pub incomplete: bool,
}

impl<'a> Entry<'a> {
    /// The record's exact bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.raw.unwrap_or(self.dirty_data.as_bytes())
    }

    /// Whether the `Display` form holds all of the record: nothing masked, and no byte that isn't text.
    pub fn is_displayed_whole(&self) -> bool {
        self.display_data == self.dirty_data
            && (self.raw.is_none() || !self.dirty_data.contains(char::REPLACEMENT_CHARACTER))
    }
}

/// The entry as one message for a log, with masked values hidden.
impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dirty: {}", self.source)?;
        if let Some(line) = self.line_no {
            write!(f, " line {line}")?;
        }
        if let Some(record) = self.record_no {
            write!(f, " record {record}")?;
        }
        write!(f, " [{}] {} | {}", self.error_code, self.display_message, self.display_data)
    }
}

/// Entries to store. Each counts as stored whole unless the collector says otherwise here.
pub struct Batch<'a> {
    pub(crate) entries: &'a [abi::Entry],
    pub(crate) repeat: bool,
    pub(crate) reply: &'a abi::Reply,
}

impl<'a> Batch<'a> {
    /// The entries, in order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'a>> + Clone + use<'a> {
        // SAFETY: the host passes live UTF-8 for the length of the call, which `'a` does not outlast.
        self.entries.iter().map(|entry| unsafe { entry.view() })
    }

    /// Whether some entries may have been stored before, under the same `entry_id`.
    pub fn is_repeat(&self) -> bool {
        self.repeat
    }

    /// Says that the entry at `index` can never be stored. The rest of the batch is unaffected.
    pub fn refuse(&self, index: usize, why: &str) {
        // SAFETY: the reply is live for `'a`, and the host copies the message.
        unsafe { (self.reply.refuse)(self.reply.context, index, why.into()) }
    }

    /// Says that the entry at `index` was accepted but not kept whole: cut, masked or sampled out.
    pub fn partial(&self, index: usize) {
        // SAFETY: the reply is live for `'a`.
        unsafe { (self.reply.partial)(self.reply.context, index) }
    }
}
