//! The fast path for a whole record: tells that it is clean and is written as the output would write it, so
//! that it can be copied without being taken apart. A "no" says nothing: the full check then decides.

use dirtygate_record::json::{Scanner, push_string};
use dirtygate_record::{Batch, Dialect, Kind, Row, Source, is_same, widen};
use wide::u8x16;

use super::FastPath;
use crate::checker::{Checker, Compiled};
use crate::condition::Cell;

impl Compiled<'_> {
    /// Whether `bytes[start..end]` fits. The bytes after it are there only to be loaded along.
    #[inline(always)]
    fn passes(&self, bytes: &[u8], start: usize, end: usize) -> bool {
        let value = &bytes[start..end];
        let len = end - start;
        let fits = match (self.fast_path, bytes[start..].first_chunk()) {
            // A loop over digits would end at a place that the processor can't foresee.
            (FastPath::Number { whole, fraction, .. }, Some(&block)) if len <= 16 && block[0] != b'-' => {
                let offsets = u8x16::new(block) - u8x16::splat(b'0');
                let others = !offsets.min(u8x16::splat(9)).simd_eq(offsets).to_bitmask() & ((1 << len) - 1);
                let before = (others | 1 << len).trailing_zeros() as usize;
                let has_fraction = (others == 1 << before)
                    & (block[before % 16] == b'.')
                    & (len.wrapping_sub(before + 2) < fraction);
                (before.wrapping_sub(1) < whole)
                    & ((before == 1) | (block[0] != b'0'))
                    & ((others == 0) | has_fraction)
            }
            (FastPath::Boolean, Some(block)) => {
                (len == 4) & block.starts_with(b"true") | (len == 5) & block.starts_with(b"false")
            }
            (fast_path, _) => fast_path.passes(value),
        };
        fits && (!self.is_constrained
            || value.first() != Some(&b'"')
                && str::from_utf8(value).is_ok_and(|value| self.column.constrain(value).is_ok()))
    }
}

/// For a CSV source with the output's own dialect and columns.
pub(crate) struct CsvFastPath<'a> {
    width: usize,
    /// The cells that need a look, by their place.
    columns: Vec<(usize, Compiled<'a>)>,
}

impl<'a> CsvFastPath<'a> {
    pub fn new(checker: &Checker<'a>, source: &Source) -> Option<Self> {
        let header = source.header.as_ref()?;
        let width = checker.columns.len();
        let slots = header.names.iter().enumerate().map(|(index, name)| checker.shape.find(name, index));
        let is_plain =
            header.dialect == Dialect::PLAIN && source.null_values == [""] && slots.eq((0..width).map(Some));
        if !is_plain || checker.shape.has_null_values() {
            return None;
        }
        let needs_look = |compiled: &Compiled| {
            compiled.fast_path != FastPath::Any || compiled.is_constrained || compiled.column.is_required
        };
        let columns = checker
            .columns
            .iter()
            .enumerate()
            .filter_map(|(at, compiled)| Some((at, compiled.filter(needs_look)?)));
        Some(Self { width, columns: columns.collect() })
    }

    /// The batch is all UTF-8.
    #[inline]
    pub fn passes(&self, batch: &Batch, index: usize) -> bool {
        let record = &batch.records[index];
        let ends = &batch.cell_ends[widen(&record.cells)];
        if record.is_oddly_quoted || record.cell_count as usize != self.width || ends.len() != self.width {
            return false;
        }
        self.columns.iter().all(|(at, compiled)| {
            let start = if *at == 0 { record.span.start } else { ends[at - 1] + 1 };
            let end = ends[*at];
            if start == end {
                !compiled.column.is_required
            } else {
                compiled.passes(&batch.bytes, start as usize, end as usize)
            }
        })
    }

    /// For a record that has passed, the value in each slot, unless that holds a quote.
    #[inline(always)]
    pub fn values<'b>(batch: &'b Batch, index: usize) -> impl Fn(usize) -> Option<Cell<'b>> {
        let record = &batch.records[index];
        let ends = &batch.cell_ends[widen(&record.cells)];
        let (bytes, first) = (batch.bytes.as_slice(), record.span.start);
        move |slot| {
            let start = ends.get(slot.wrapping_sub(1)).map_or(first, |end| end + 1);
            match &bytes[widen(&(start..ends[slot]))] {
                [] => Some(None),
                [b'"', inner @ .., _] => (!inner.is_empty() && !inner.contains(&b'"')).then_some(Some(inner)),
                bare => Some(Some(bare)),
            }
        }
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

    /// The value in one `slot` of the record that was copied last, unless it has escapes.
    #[inline(always)]
    pub fn value<'t>(&self, text: &'t str, slot: usize) -> Option<Cell<'t>> {
        let (start, end) = self.values[self.places[slot]];
        match &text.as_bytes()[start..end] {
            b"null" => Some(None),
            [b'"', inner @ .., _] => (!inner.contains(&b'\\')).then_some(Some(inner)),
            bare => Some(Some(bare)),
        }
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
                    scanner.at > from && compiled.passes(bytes, from, scanner.at)
                }
                _ => match (scanner.value(1).ok()?.0, compiled) {
                    (Kind::Json, None) => memchr::memchr2(b'\n', b'\r', &bytes[from..scanner.at]).is_none(),
                    (_, None) => true,
                    (Kind::Null, Some(compiled)) => !compiled.column.is_required,
                    (
                        Kind::Text | Kind::Escaped,
                        Some(Compiled { fast_path: FastPath::Any, is_constrained: false, .. }),
                    ) => true,
                    (Kind::Text, Some(compiled)) => compiled.passes(bytes, from + 1, scanner.at - 1),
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
