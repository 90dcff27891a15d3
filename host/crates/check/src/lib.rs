//! Holds records to declared columns and to rules, and normalizes their values. It does no I/O.
//!
//! A [`Schema`] compiles to a [`Validator`], which gives a [`Verdict`] on each record of a [`Batch`]:
//!
//! ```
#![doc = include_str!("../examples/in_memory.rs")]
//! ```

#![allow(missing_docs, reason = "no public API; what a name can't say is documented")]

pub mod amount;
mod checker;
mod column;
mod condition;
mod fast_path;
mod masks;
pub mod moment;
pub mod number;
pub mod rules;
mod schema;
mod serial;
mod spelling;
mod types;
mod validator;

pub use dirtygate_record::error::Error;
pub use dirtygate_record::{Batch, Dialect, Fault, Header, Row, Source};

pub use self::column::Column;
pub use self::fast_path::{CsvFastPath, FastPath, Wanted, is_day};
pub use self::masks::Masks;
pub use self::schema::Schema;
pub use self::spelling::Spelling;
pub use self::types::{Misfit, Type, integer_bits};
pub use self::validator::{Dirty, Validator, Verdict, Verdicts};
