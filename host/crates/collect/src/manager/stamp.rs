//! The parts of an entry that the host makes up: ids, the time, and the `errors` array.

use std::time::{SystemTime, UNIX_EPOCH};

use dirtygate_record::json::escape_string;
use xxhash_rust::xxh3::xxh3_128;

/// 32 hex digits.
#[derive(Clone, Copy)]
pub struct Id([u8; 32]);

impl Id {
    fn from_bits(bits: u128) -> Self {
        // A first digit that is a letter keeps a spreadsheet from reading the id as a number.
        let bits = bits | 0xa << 124;
        Self(std::array::from_fn(|at| hex_digit((bits >> (124 - 4 * at)) as u64)))
    }

    pub fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the system gives random bytes");
        Self::from_bits(u128::from_le_bytes(bytes))
    }

    /// The same for the same parts, in every release.
    pub fn of(parts: &[&str]) -> Self {
        Self::from_bits(xxh3_128(parts.join("\0").as_bytes()))
    }

    /// The id of a record in the source that this is the id of. Such ids rise, which suits an index.
    pub fn with_record(mut self, number: u64) -> Self {
        for (digits, byte) in self.0[16..].as_chunks_mut().0.iter_mut().zip(number.to_be_bytes()) {
            *digits = [byte >> 4, byte].map(|bits| hex_digit(bits.into()));
        }
        self
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("hex digits")
    }
}

fn hex_digit(bits: u64) -> u8 {
    b"0123456789abcdef"[(bits & 0xf) as usize]
}

/// Microseconds since 1970.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

/// One fault, as `errors` lists it.
pub struct Listed<'a> {
    pub field: Option<&'a str>,
    pub code: &'a str,
    pub rule: Option<&'a str>,
    pub message: &'a str,
}

/// From its field, its code and its message.
impl<'a> From<(Option<&'a str>, &'a str, &'a str)> for Listed<'a> {
    fn from((field, code, message): (Option<&'a str>, &'a str, &'a str)) -> Self {
        Self { field, code, rule: None, message }
    }
}

/// Inside a JSON string its quotes would be escaped, so it is found only where it is meant.
const RULE_KEY: &str = ",\"rule\":";

/// The first rule that an array from [`errors`] names.
pub(super) fn first_rule(errors: &str) -> Option<String> {
    let (_, from_name) = errors.split_once(RULE_KEY)?;
    serde_json::Deserializer::from_str(from_name).into_iter().next()?.ok()
}

/// Writes an `errors` array into `out`.
pub fn errors<'a>(out: &mut String, faults: impl IntoIterator<Item = impl Into<Listed<'a>>>) -> &str {
    out.clear();
    for fault in faults {
        let Listed { field, code, rule, message } = fault.into();
        out.push(if out.is_empty() { '[' } else { ',' });
        match field {
            Some(field) => {
                out.push_str("{\"field\":\"");
                escape_string(field, |piece| out.push_str(piece));
                out.push_str("\",\"code\":\"");
            }
            None => out.push_str("{\"field\":null,\"code\":\""),
        }
        out.push_str(code);
        if let Some(rule) = rule {
            out.extend(["\"", RULE_KEY, "\""]);
            escape_string(rule, |piece| out.push_str(piece));
        }
        out.push_str("\",\"message\":\"");
        escape_string(message, |piece| out.push_str(piece));
        out.push_str("\"}");
    }
    out.push(']');
    out
}
