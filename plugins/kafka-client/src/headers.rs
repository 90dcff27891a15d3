//! Headers whose names are any bytes.
//!
//! Kafka doesn't check that a name is UTF-8. The `rdkafka` crate panics on reading one that isn't, and has no
//! call that writes one.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::{BorrowedMessage, OwnedHeaders};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

/// A header's name, and its value unless that is null.
pub type Header = (Vec<u8>, Option<Vec<u8>>);

/// The message's headers, in order. librdkafka gives a name only up to its first NUL.
pub fn headers_of(message: &BorrowedMessage) -> Vec<Header> {
    let mut headers = Vec::new();
    let mut list = ptr::null_mut();
    // SAFETY: the message is live while it is borrowed, and it owns the list.
    if unsafe { rd_kafka_message_headers(message.ptr(), &mut list) } != NO_ERROR {
        return headers;
    }
    let mut name = ptr::null();
    let mut value = ptr::null();
    let mut len = 0;
    // SAFETY: the list is live, and an index past its end is answered with an error.
    while unsafe { rd_kafka_header_get_all(list, headers.len(), &mut name, &mut value, &mut len) } == NO_ERROR
    {
        // SAFETY: the name ends with a NUL, and lives as long as the list.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes().to_vec();
        // SAFETY: a value that isn't null has `len` bytes, and lives as long as the list.
        let value = (!value.is_null()).then(|| unsafe { slice::from_raw_parts(value.cast(), len) }.to_vec());
        headers.push((name, value));
    }
    headers
}

/// The headers as a producer takes them.
pub(crate) fn to_native(headers: &[Header]) -> Option<OwnedHeaders> {
    if headers.is_empty() {
        return None;
    }
    let mut native = OwnedHeaders::new_with_capacity(headers.len());
    for (name, value) in headers {
        // SAFETY: nothing reads the name as text. `insert` only hands its address and length to librdkafka,
        // which copies the bytes.
        let key = unsafe { str::from_utf8_unchecked(name) };
        native = native.insert(rdkafka::message::Header { key, value: value.as_deref() });
    }
    Some(native)
}
