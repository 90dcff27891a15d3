//! Checks that cost little and can only say "clean". A "no" says nothing: the full check then decides. Property tests
//! hold each to the full check.

mod column;
mod constraints;
mod csv;
mod date_format;
mod fixed_date;
mod json;
mod number;
mod pattern;
mod value;

pub(crate) use self::constraints::Constraints;
pub use self::csv::{CsvFastPath, Wanted};
pub(crate) use self::json::JsonFastPath;
pub use self::value::{FastPath, is_day};
