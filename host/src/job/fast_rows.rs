//! Makes the writer's rows of the CSV records that the fast path vouches for.

use dirtygate_check::{CsvFastPath, Verdicts, Wanted};
use dirtygate_connector::Encoder;
use dirtygate_record::values::Template;
use dirtygate_record::{Batch, Record, Shape, Syntax, widen};

/// Many rows are made before the batch's growth is looked at, so each may have only so much beside its values.
const MAX_TEXT: usize = 64 << 10;
const MAX_RESERVED: usize = 1 << 20;

pub(super) struct FastRows<'a> {
    batch: &'a Batch,
    shape: &'a Shape,
    encoder: &'a dyn Encoder,
    fast_path: CsvFastPath<'a>,
    /// `None` if rows are only counted.
    template: Option<Template>,
}

impl<'a> FastRows<'a> {
    /// `None` unless both the batch and the encoder have a fast path.
    pub fn new(
        verdicts: &Verdicts<'a>,
        batch: &'a Batch,
        shape: &'a Shape,
        encoder: &'a dyn Encoder,
    ) -> Option<Self> {
        let mut fast_path = verdicts.csv_fast_path()?;
        let mut template = None;
        if encoder.needs_bytes() {
            template =
                Some(encoder.template(&fast_path.model, shape).filter(|made| made.text_len() <= MAX_TEXT)?);
            fast_path.wanted =
                if encoder.takes_as_is(Syntax::Csv) { Wanted::LinesOrValues } else { Wanted::Values };
        }
        Some(Self { batch, shape, encoder, fast_path, template })
    }

    /// Appends the rows of some clean records from the one at `index` on, and notes where each ends. Returns how many
    /// they are. With none, that record needs a verdict.
    pub fn add(
        &mut self,
        verdicts: &mut Verdicts,
        index: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> usize {
        let fast_path = &mut self.fast_path;
        if fast_path.reach(index) {
            self.encoder.encode_values(&fast_path.model, self.shape, &mut fast_path.values);
        }
        let rows = verdicts.clean_rows(fast_path, index);
        let count = rows.len();
        match &self.template {
            _ if count == 0 => {}
            None => ends.resize(ends.len() + count, out.len() as u32),
            Some(_) if fast_path.is_verbatim => {
                copy_lines(&self.batch.bytes, &self.batch.records[index..index + count], out, ends);
            }
            Some(template) => {
                let is_first = out.is_empty();
                fast_path.values.join(template, rows, out, ends);
                if is_first {
                    // Rows may be longer than their records, and growing would move all of them.
                    let expected = out.len() / count * self.batch.records.len() * 9 / 8;
                    out.reserve(expected.min(MAX_RESERVED));
                }
            }
        }
        count
    }
}

/// Lines with just a line feed between them are copied in one piece.
fn copy_lines(bytes: &[u8], records: &[Record], out: &mut Vec<u8>, ends: &mut Vec<u32>) {
    let is_next_line = |one: &Record, next: &Record| {
        next.span.start == one.span.end + 1 && bytes[one.span.end as usize] == b'\n'
    };
    for lines in records.chunk_by(is_next_line) {
        let span = lines[0].span.start..lines[lines.len() - 1].span.end;
        let first = out.len() as u32;
        ends.extend(lines.iter().map(|line| first + (line.span.end + 1 - span.start)));
        out.extend_from_slice(&bytes[widen(&span)]);
        out.push(b'\n');
    }
}
