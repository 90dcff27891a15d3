//! Closes entries and clears them away, so that they don't pile up for years.

mod dismiss;
mod prune;

pub(crate) use self::dismiss::{Dismissal, dismiss};
pub(crate) use self::prune::{Pruning, prune};
