//! A message that is yet to be sent.

use crate::Header;

/// More than a batch of one message takes beyond that message's own bytes, and than each header adds.
const BATCH_OVERHEAD: usize = 128;
const HEADER_OVERHEAD: usize = 10;

/// One message to send.
#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value. A tombstone has none.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: &'a [Header],
    /// In milliseconds since 1970. With none, it gets the time at which it is sent.
    pub timestamp: Option<i64>,
}

impl Outgoing<'_> {
    /// The most bytes that it takes in a batch of its own.
    pub(crate) fn max_size(&self) -> usize {
        let mut size = BATCH_OVERHEAD + self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len);
        for (name, value) in self.headers {
            size += HEADER_OVERHEAD + name.len() + value.as_ref().map_or(0, Vec::len);
        }
        size
    }
}
