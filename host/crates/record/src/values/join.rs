//! Joins the values of each record into a row.

use std::ops::Range;

use super::{MAX_ROWS, Span, Values};
use crate::{BLOCK, with_processor};

/// A row as some text with the values of columns in between.
#[derive(Default)]
pub struct Template {
    pieces: Vec<Piece>,
}

/// Up to a block of text, and then perhaps a value.
#[derive(Default)]
struct Piece {
    text: [u8; BLOCK],
    text_len: usize,
    column: Option<usize>,
}

impl Template {
    /// The last piece, or a new one unless that has room.
    fn open_piece(&mut self, has_room: impl Fn(&Piece) -> bool) -> &mut Piece {
        if self.pieces.last().is_none_or(|last| last.column.is_some() || !has_room(last)) {
            self.pieces.push(Piece::default());
        }
        self.pieces.last_mut().expect("there is one")
    }

    pub fn push_text(&mut self, text: &[u8]) {
        for &byte in text {
            let piece = self.open_piece(|last| last.text_len < BLOCK);
            piece.text[piece.text_len] = byte;
            piece.text_len += 1;
        }
    }

    /// How many bytes a row has beside its values.
    pub fn text_len(&self) -> usize {
        self.pieces.iter().map(|piece| piece.text_len).sum()
    }

    pub fn push_column(&mut self, column: usize) {
        self.open_piece(|_| true).column = Some(column);
    }
}

/// A piece, with its values in some rows.
struct Filled<'a, const TEXT: usize> {
    text: [u8; TEXT],
    text_len: usize,
    spans: &'a [Span],
}

impl Values {
    /// Appends these `rows` as `template` has them, and notes where each ends in `out`. A null gives no bytes.
    pub fn join(&self, template: &Template, rows: Range<usize>, out: &mut Vec<u8>, ends: &mut Vec<u32>) {
        match template.pieces.iter().map(|piece| piece.text_len).max() {
            Some(..=1) => self.join_with::<1>(template, rows, out, ends),
            Some(..=16) => self.join_with::<16>(template, rows, out, ends),
            _ => self.join_with::<BLOCK>(template, rows, out, ends),
        }
    }

    /// No piece has more than `TEXT` bytes of text.
    fn join_with<const TEXT: usize>(
        &self,
        template: &Template,
        rows: Range<usize>,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) {
        let (count, start) = (rows.len(), out.len());
        let nulls = &[Span::NULL; MAX_ROWS][..count];
        let fill = |piece: &Piece| Filled::<TEXT> {
            text: *piece.text.first_chunk().expect("at most a block"),
            text_len: piece.text_len,
            spans: piece.column.map_or(nulls, |column| &self.column(column)[rows.clone()]),
        };
        let mut pieces: Vec<_> = template.pieces.iter().map(fill).collect();
        let len = |piece: &Filled<TEXT>| {
            count * piece.text_len + piece.spans.iter().map(|span| span.len).sum::<u32>() as usize
        };
        let end = start + pieces.iter().map(len).sum::<usize>();
        let ends_in_text = template.pieces.last().is_some_and(|last| last.column.is_none());
        let last =
            pieces.pop_if(|_| ends_in_text).unwrap_or(Filled { text: [0; TEXT], text_len: 0, spans: &[] });
        out.resize(end + TEXT + BLOCK, 0);
        let first_end = ends.len();
        ends.resize(first_end + count, 0);

        let (buffer, room, ends, pieces) =
            (self.buffer.as_slice(), out.as_mut_slice(), &mut ends[first_end..], &pieces[..]);
        with_processor(
            #[inline(always)]
            move |_| {
                let mut at = start as u32;
                for (row, end) in ends.iter_mut().enumerate() {
                    // Whole blocks are copied, and the next copy covers what is too much.
                    for Filled { text, text_len, spans } in pieces {
                        let (span, text_len) = (spans[row], TEXT.min(*text_len));
                        let blocks = &mut room[at as usize..at as usize + TEXT + BLOCK];
                        blocks[..TEXT].copy_from_slice(text);
                        blocks[text_len..text_len + BLOCK].copy_from_slice(span.block(buffer));
                        at += text_len as u32;
                        if span.len as usize > BLOCK {
                            copy_long(buffer, span, &mut room[at as usize..]);
                        }
                        at += span.len;
                    }
                    room[at as usize..at as usize + TEXT].copy_from_slice(&last.text);
                    at += last.text_len as u32;
                    *end = at;
                }
            },
        );
        out.truncate(end);
    }
}

#[cold]
fn copy_long(buffer: &[u8], span: Span, room: &mut [u8]) {
    room[..span.len as usize].copy_from_slice(&buffer[span.range()]);
}
