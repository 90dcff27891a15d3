//! Makes cells of the values that the fast path for CSV has normalized, a column at a time.

use dirtygate_record::values::{Left, Outcome, Short, Values, text_of};
use dirtygate_record::{BLOCK, Kind};

use super::{CellEncoder, NULL, Stores, VALUE};
use crate::parse::{self, Word};

/// The tag and the length of text.
const HEAD: usize = 5;

impl CellEncoder {
    /// Makes cells of the `values` in `column`, and suspects of the records whose values it refuses.
    pub fn push_all(&self, kind: Kind, values: &mut Values, column: usize) {
        let left = match self.stores {
            _ if self.reads_as.is_some() => values.all(column),
            Stores::Text => values.convert(column, |value, cell: &mut [u8; HEAD + BLOCK]| {
                cell[0] = VALUE;
                cell[1..HEAD].copy_from_slice(&(value.len as u32).to_le_bytes());
                cell[HEAD..].copy_from_slice(value.bytes);
                Some(HEAD + value.len)
            }),
            Stores::Boolean => {
                integers::<2>(values, column, |value| Some((value.len == "true".len()).into()))
            }
            Stores::Integer(1) => numbers::<2>(values, column, 0),
            Stores::Integer(2) => numbers::<3>(values, column, 0),
            Stores::Integer(4) => numbers::<5>(values, column, 0),
            Stores::Integer(8) => numbers::<9>(values, column, 0),
            Stores::Decimal { width: 16, scale: scale @ ..=10 } => {
                numbers::<17>(values, column, scale as u32)
            }
            Stores::Ticks { clock, .. } if clock.counts_days() => integers::<5>(
                values,
                column,
                #[inline(always)]
                |value| parse::date(value.bytes.get(..value.len)?).map(i64::from),
            ),
            Stores::Ticks { clock, .. } if clock.counts_local_microseconds() => integers::<9>(
                values,
                column,
                #[inline(always)]
                |value| parse::timestamp(value.bytes.get(..value.len)?),
            ),
            _ => values.all(column),
        };
        left.decide(|value, out| match self.push(kind, text_of(value), out) {
            Ok(()) => Outcome::Rewritten,
            Err(_) => Outcome::Suspect,
        });
        if !self.is_nullable {
            values.require(column);
        }
        values.replace_nulls(column, &[NULL]);
    }
}

/// For cells of `N` bytes that hold an integer.
#[inline(always)]
fn integers<const N: usize>(
    values: &mut Values,
    column: usize,
    read: impl Fn(Short) -> Option<i64>,
) -> Left<'_> {
    values.convert(
        column,
        #[inline(always)]
        move |value, cell: &mut [u8; N]| {
            cell[0] = VALUE;
            cell[1..].copy_from_slice(&i128::from(read(value)?).to_le_bytes()[..N - 1]);
            Some(N)
        },
    )
}

fn numbers<const N: usize>(values: &mut Values, column: usize, scale: u32) -> Left<'_> {
    const MAX_DIGITS: u32 = 8;
    integers::<N>(
        values,
        column,
        #[inline(always)]
        move |value| {
            parse::short_number(Word { bytes: value.word(), len: value.len as u32 }, MAX_DIGITS, scale, scale)
        },
    )
}
