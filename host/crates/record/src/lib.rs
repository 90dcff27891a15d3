//! What all the other crates hand each other: batches of records, rows of fields, faults, errors and settings.

#![allow(missing_docs, reason = "no public API; what a name can't say is documented")]

mod batch;
mod csv;
mod declared;
mod dialect;
mod envelope;
pub mod error;
mod fault;
pub mod framing;
pub mod json;
pub mod known_keys;
mod parser;
mod processor;
mod row;
pub mod secret;
pub mod section;
mod shape;
mod source;
pub mod split;
pub mod stdout;
mod terminal;
mod typed;
pub mod values;

pub use self::batch::{BATCH_BYTES, BATCH_RECORDS, Batch, Flaw, KEPT_BYTES, Position, Record, widen};
pub use self::csv::{push_csv_row, push_quoted_cell};
pub use self::declared::{Declared, Matches};
pub use self::dialect::{Delimiter, Dialect};
pub use self::envelope::{Envelope, Lease, Mark};
pub use self::fault::{Broken, BrokenValue, Code, Fault, HIDDEN, Mask};
pub use self::parser::{Parser, first_names};
pub use self::processor::{BLOCK, Processor, first_bits, prefetch_for_writing, with_processor};
pub use self::row::{Field, Kind, Row};
pub use self::shape::{Shape, Storage, fold};
pub use self::source::{DecimalMark, Header, ShortRows, Source, Syntax};
pub use self::split::push_record;
pub use self::terminal::{escape_for_terminal, push_escaped};
pub use self::typed::TypedColumns;

/// Names are short, and comparing their two ends costs less than the call that `==` makes.
#[inline(always)]
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            2..4 => ends::<2>(one) == ends(other),
            4..8 => ends::<4>(one) == ends(other),
            8..16 => ends::<8>(one) == ends(other),
            16..=32 => ends::<16>(one) == ends(other),
            _ => one == other,
        }
}
