//! Takes dirty records to their collectors: the limits, the queue, the spool, and finding and loading libraries.

#![allow(missing_docs, reason = "no public API; what a name can't say is documented")]

pub mod log;
mod manager;
pub mod plugin;
pub mod state;

pub use self::manager::*;
