//! Takes Arrow columns through the check, and makes Arrow columns of clean rows. It does no I/O.
//!
//! [`Columns`] are the typed columns of a batch. An [`Output`] gives each of a job's columns a type, encodes rows on
//! the checking threads, and makes a `RecordBatch` of them. A column whose type stays goes from the one to the other
//! as it is. Any value can be spelt as JSON and read again with no loss, which is how an entry is replayed.
//! A [`FramePlan`] takes a data frame through both.

mod builder;
mod cell;
mod columns;
mod frame;
mod output;
mod parse;
mod text;
mod time;
mod types;

pub use self::columns::{Column, Columns};
pub use self::frame::{Chunk, FrameBinding, FramePlan, Library, frame_columns};
pub use self::output::{Output, OutputSettings};
pub use self::types::{as_interval, is_interval, with_list_len};
