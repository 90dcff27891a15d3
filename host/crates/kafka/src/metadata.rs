//! A partition's counts, which are committed with its offset as metadata. So the limits hold for a whole
//! group, and a message that is read again is counted once. See `docs/guarantees.md`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OffsetMetadata {
    /// The format's version.
    pub dirtygate: u32,
    pub dirty: u64,
    pub consecutive: u64,
    /// How many objects of the message at the offset are settled.
    pub parts: u32,
    /// Slices of the window: when each began, in milliseconds since 1970, its records, and its dirty ones.
    pub window: Vec<(i64, u64, u64)>,
    /// How many partitions the topic had when the group began to read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<i32>,
    /// A member that stops at the end found no message from the offset up to this end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_until: Option<i64>,
}

impl OffsetMetadata {
    /// Another program's metadata counts nothing.
    pub fn parse(metadata: &str) -> Self {
        serde_json::from_str(metadata).unwrap_or_default()
    }

    /// The same place in the partition, with nothing counted.
    pub fn cleared(&self) -> Self {
        Self { parts: self.parts, partitions: self.partitions, ..Self::default() }
    }

    pub fn to_metadata(&self) -> String {
        serde_json::to_string(&Self { dirtygate: 1, ..self.clone() }).expect("plain data")
    }
}

/// Spares parsing the metadata of every partition for each batch. It pays where they come in the same order each time.
#[derive(Default)]
pub(crate) struct ParsedMetadata {
    known: Vec<(Arc<str>, OffsetMetadata)>,
    next: usize,
}

impl ParsedMetadata {
    /// That of the next partition.
    pub fn of(&mut self, metadata: &Arc<str>) -> &OffsetMetadata {
        if self.next == self.known.len() {
            self.known.push(Default::default());
        }
        let (text, parsed) = &mut self.known[self.next];
        self.next += 1;
        if !Arc::ptr_eq(text, metadata) {
            *text = Arc::clone(metadata);
            *parsed = OffsetMetadata::parse(metadata);
        }
        parsed
    }

    /// The first partition comes next.
    pub fn rewind(&mut self) {
        self.next = 0;
    }
}
