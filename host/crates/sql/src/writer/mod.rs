//! What writing to a table is like on any server.

mod refusals;
mod settings;
mod transactions;

pub use self::refusals::{Sent, find_refusals};
pub use self::settings::{Mode, WriteSettings};
pub use self::transactions::{Load, Transactions};
