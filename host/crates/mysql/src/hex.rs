//! Bytes in hex, as records and SQL literals have them.

pub(crate) fn push(bytes: &[u8], out: &mut Vec<u8>) {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(nibbles.map(|nibble| b"0123456789abcdef"[usize::from(nibble)]));
}

pub(crate) fn encode(bytes: &[u8]) -> String {
    let mut hex = Vec::new();
    push(bytes, &mut hex);
    String::from_utf8(hex).expect("made of digits")
}
