//! Numbers in as few bytes as they need: LEB128.

pub(crate) const MAX_BYTES: usize = 10;

/// Writes it at the start of `room`, and takes those bytes off.
#[inline(always)]
pub(crate) fn write(mut number: u64, room: &mut &mut [u8]) {
    let mut put = |byte| *room.split_off_first_mut().expect("room for a number") = byte;
    while number >= 0x80 {
        put(number as u8 | 0x80);
        number >>= 7;
    }
    put(number as u8);
}

#[inline(always)]
pub fn push(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes a number off the start of `bytes`.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    if let [first @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some((*first).into());
    }
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Appends `bytes` after their length.
#[inline(always)]
pub fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take(bytes)?;
    bytes.split_off(..len as usize)
}
