//! The least and the greatest value of a column of text, by which readers skip row groups.

use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::Text;

/// A footer has no more of a value.
const MAX_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct TextRange {
    ends: Option<[Vec<u8>; 2]>,
    /// Those of the two `ends`.
    prefixes: [u64; 2],
}

/// The first eight bytes as a number, which sorts as they do.
#[inline(always)]
fn prefix(text: Text) -> u64 {
    match text.rest.first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes) & !u64::MAX.unbounded_shr(8 * text.len.min(8) as u32),
        None => (0..8).fold(0, |prefix, at| prefix << 8 | u64::from(*text.bytes().get(at).unwrap_or(&0))),
    }
}

impl TextRange {
    #[inline(always)]
    pub fn add(&mut self, text: Text) {
        let prefix = prefix(text);
        if prefix <= self.prefixes[0] || prefix >= self.prefixes[1] {
            self.widen(text.bytes(), prefix);
        }
    }

    #[inline(never)]
    fn widen(&mut self, text: &[u8], prefix: u64) {
        let Some([min, max]) = &mut self.ends else {
            *self = Self { ends: Some([text.into(), text.into()]), prefixes: [prefix; 2] };
            return;
        };
        if prefix <= self.prefixes[0] && text < min.as_slice() {
            text.clone_into(min);
            self.prefixes[0] = prefix;
        } else if prefix >= self.prefixes[1] && text > max.as_slice() {
            text.clone_into(max);
            self.prefixes[1] = prefix;
        }
    }

    pub fn into_statistics(self, nulls: usize) -> Statistics {
        let [min, max] = self.ends.map_or([None, None], |ends| ends.map(|end| String::from_utf8(end).ok()));
        let is_exact = |end: &Option<String>| end.as_ref().is_some_and(|end| end.len() <= MAX_BYTES);
        let (min_is_exact, max_is_exact) = (is_exact(&min), is_exact(&max));
        let min = min.map(|min| ByteArray::from(start_of(&min)));
        let max = max.map(|max| ByteArray::from(upper_bound(max).into_bytes()));
        let (distinct_count, is_deprecated) = (None, false);
        let statistics = ValueStatistics::new(min, max, distinct_count, Some(nulls as u64), is_deprecated);
        Statistics::ByteArray(statistics.with_min_is_exact(min_is_exact).with_max_is_exact(max_is_exact))
    }
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_BYTES)]
}

/// Short text that doesn't sort before `text`, if there is any.
fn upper_bound(text: String) -> String {
    if text.len() <= MAX_BYTES {
        return text;
    }
    let next = |(at, character): (usize, char)| Some((at, (character..=char::MAX).nth(1)?));
    match start_of(&text).char_indices().rev().find_map(next) {
        Some((at, next)) => format!("{}{next}", &text[..at]),
        None => text,
    }
}
