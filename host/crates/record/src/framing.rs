//! Schema Registry's framing of a Kafka message: a zero byte, the schema's id in four, and then the payload.

fn split(message: &[u8]) -> Option<(u32, &[u8])> {
    let (id, payload) = message.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), payload))
}

/// Only an object or a list counts: Avro's 25 is the byte of JSON's `2`.
fn is_json(payload: &[u8]) -> bool {
    matches!(payload.trim_ascii_start().first(), Some(b'{' | b'['))
        && simdutf8::basic::from_utf8(payload).is_ok()
}

/// The JSON that is framed in `message`, or else all of it.
pub fn unframe(message: &[u8]) -> &[u8] {
    match split(message) {
        Some((_, payload)) if is_json(payload) => payload,
        _ => message,
    }
}

/// Says why `message` can't be read, if it frames something other than JSON. Only the registry knows what.
pub fn explain(message: &[u8]) -> Option<String> {
    let (id, _) = split(message).filter(|(_, payload)| !is_json(payload))?;
    Some(format!(
        "the message is Avro or Protobuf in Schema Registry's framing (schema id {id}); only JSON can be read"
    ))
}
