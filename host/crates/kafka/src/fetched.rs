//! Messages as a poll gives them: copied out of the client, and sorted by partition.

use std::ops::Range;

use dirtygate_kafka_client::headers_of;
use dirtygate_record::{Envelope, Lease};
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;

/// A message, and where its value is in the bytes that came with it. A tombstone has none.
pub type Message = (Envelope, Option<Range<usize>>);

/// Messages of one partition, in order.
pub struct Fetched {
    pub lease: Lease,
    pub bytes: Vec<u8>,
    pub messages: Vec<Message>,
}

impl Fetched {
    pub(super) fn new(lease: Lease) -> Self {
        Self { lease, bytes: Vec::new(), messages: Vec::new() }
    }

    pub(super) fn push(&mut self, message: &BorrowedMessage) {
        let start = self.bytes.len();
        let payload = message.payload();
        self.bytes.extend_from_slice(payload.unwrap_or_default());
        let envelope = Envelope {
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().unwrap_or(0),
            key: message.key().map(Into::into),
            headers: headers_of(message),
            is_tombstone: payload.is_none(),
            ..Envelope::default()
        };
        self.messages.push((envelope, payload.map(|_| start..self.bytes.len())));
    }
}
