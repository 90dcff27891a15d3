//! Checks that cost little and can only say "clean, and normalized already". A "no" says nothing: the full
//! check then decides. Property tests hold each to the full check.

mod record;
mod value;

pub(crate) use self::record::{CsvFastPath, JsonFastPath};
pub use self::value::FastPath;
