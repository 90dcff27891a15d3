//! The fast path for a JSON record: tells that it is clean and is written as the output would write it, so that it can
//! be copied without being taken apart. A "no" says nothing: the full check then decides.

use dirtygate_record::json::{Scanner, push_string};
use dirtygate_record::{Kind, Row, Source, is_same};
use wide::u8x16;

use super::FastPath;
use crate::checker::{Checker, Compiled};
use crate::condition::Cell;

impl Compiled<'_> {
    /// Whether the first `len` of the `bytes` fit. The others are there only to be loaded along.
    #[inline(always)]
    fn passes(&self, bytes: &[u8], len: usize) -> bool {
        let value = &bytes[..len];
        let fits = match (self.fast_path, bytes.first_chunk()) {
            // A loop over digits would end at a place that the processor can't foresee.
            (FastPath::Number { whole, fraction, .. }, Some(&block)) if len <= 16 && block[0] != b'-' => {
                let offsets = u8x16::new(block) - u8x16::splat(b'0');
                let others = !offsets.min(u8x16::splat(9)).simd_eq(offsets).to_bitmask() & ((1 << len) - 1);
                let before = (others | 1 << len).trailing_zeros() as usize;
                let has_fraction = || {
                    (others == 1 << before)
                        & (block[before % 16] == b'.')
                        & (len.wrapping_sub(before + 2) < fraction)
                };
                (before.wrapping_sub(1) < whole)
                    & ((before == 1) | (block[0] != b'0'))
                    & if fraction == 0 { others == 0 } else { (others == 0) | has_fraction() }
            }
            (FastPath::Boolean, Some(block)) => {
                (len == 4) & block.starts_with(b"true") | (len == 5) & block.starts_with(b"false")
            }
            (fast_path, _) => fast_path.passes(value),
        };
        fits && (!self.is_constrained || self.column.allows(value))
    }
}

/// For JSON records that have the keys of an earlier clean one, in the same order.
pub(crate) struct JsonFastPath<'a> {
    /// Each key as `"id":`, with its column.
    members: Vec<(Vec<u8>, Option<Compiled<'a>>)>,
    /// Where the values of the record in hand are.
    values: Vec<(usize, usize)>,
    /// Each slot's place among the members.
    places: Vec<usize>,
}

impl<'a> JsonFastPath<'a> {
    /// `None` unless `row`, which is clean, is flat and has every declared column under its declared name.
    pub fn like(row: &Row, checker: &Checker<'a>, source: &Source) -> Option<Self> {
        let is_plain = source.header.is_none()
            && !source.is_zhuge
            && source.null_values.iter().all(String::is_empty)
            && !checker.shape.has_null_values();
        if !is_plain || checker.shape.is_fixed || row.placed.contains(&None) || row.fields.is_empty() {
            return None;
        }
        let mut members = Vec::new();
        for field in &row.fields {
            let is_as_declared = field.slot.is_none_or(|slot| checker.shape.names[slot] == field.name);
            if !is_as_declared || field.key_at != 0 || checker.shape.is_parent(&field.name) {
                return None;
            }
            let mut key = Vec::new();
            push_string(&field.name, &mut key);
            key.push(b':');
            let compiled = field.slot.and_then(|slot| checker.columns[slot]);
            members.push((key, compiled));
        }
        let places = row.placed.iter().flatten().map(|&at| at as usize).collect();
        Some(Self { members, values: Vec::new(), places })
    }

    /// Puts the values of the record that was copied last in the rules' `cells`, unless one has escapes.
    #[inline(always)]
    pub fn fill<'t>(&self, text: &'t str, rule_slots: &[Option<usize>], cells: &mut [Cell<'t>]) -> bool {
        for (cell, slot) in cells.iter_mut().zip(rule_slots) {
            let Some(slot) = *slot else { continue };
            let (start, end) = self.values[self.places[slot]];
            *cell = match &text.as_bytes()[start..end] {
                b"null" => None,
                [b'"', inner @ .., _] if inner.contains(&b'\\') => return false,
                [b'"', inner @ .., _] => Some(inner),
                bare => Some(bare),
            };
        }
        true
    }

    /// Appends the record at `start..end` of `text` as a line of output, if it passes.
    #[inline]
    pub fn copy(&mut self, text: &str, start: usize, end: usize, out: &mut Vec<u8>) -> Option<()> {
        let bytes = text.as_bytes();
        let mut scanner = Scanner::new(text.get(..end)?);
        let mut compact_len = 1;
        scanner.at = start;
        self.values.clear();
        for (key, compiled) in &self.members {
            let opener = if self.values.is_empty() { b'{' } else { b',' };
            let is_at_key = scanner.eat(opener)
                && scanner.peek().is_some()
                && bytes[scanner.at..end].get(..key.len()).is_some_and(|found| is_same(found, key));
            if !is_at_key {
                return None;
            }
            scanner.at += key.len();
            let first = scanner.peek()?;
            let from = scanner.at;
            let passes = match compiled {
                Some(compiled)
                    if first != b'n'
                        && matches!(compiled.fast_path, FastPath::Number { .. } | FastPath::Boolean) =>
                {
                    scanner.skip_word();
                    scanner.at > from && compiled.passes(&bytes[from..], scanner.at - from)
                }
                _ => match (scanner.value(1).ok()?.0, compiled) {
                    (Kind::Json, None) => memchr::memchr2(b'\n', b'\r', &bytes[from..scanner.at]).is_none(),
                    (_, None) => true,
                    (Kind::Null, Some(compiled)) => !compiled.column.is_required,
                    (
                        Kind::Text | Kind::Escaped,
                        Some(Compiled { fast_path: FastPath::Any, is_constrained: false, .. }),
                    ) => true,
                    (Kind::Text, Some(compiled)) => {
                        compiled.passes(&bytes[from + 1..], scanner.at - from - 2)
                    }
                    _ => false,
                },
            };
            if !passes {
                return None;
            }
            self.values.push((from, scanner.at));
            compact_len += 1 + key.len() + scanner.at - from;
        }
        if !scanner.eat(b'}') || scanner.end().is_err() {
            return None;
        }
        if compact_len == end - start {
            out.extend_from_slice(&bytes[start..end - 1]);
        } else {
            for (at, ((key, _), &(from, to))) in self.members.iter().zip(&self.values).enumerate() {
                out.push(if at == 0 { b'{' } else { b',' });
                out.extend_from_slice(key);
                out.extend_from_slice(&bytes[from..to]);
            }
        }
        out.extend_from_slice(b"}\n");
        Some(())
    }
}
