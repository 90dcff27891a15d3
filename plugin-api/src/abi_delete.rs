//! The optional extension by which a collector deletes entries, for `prune`.
//! These types never change; a later form would have another name.

use crate::abi::{Opaque, Reply, Str};

/// The name that the host passes to a collector's `extension`.
pub const NAME: &str = "dirtygate.delete.1";

/// What `extension` returns for the name `dirtygate.delete.1`. The collector owns it, for the life of the process.
#[repr(C)]
pub struct Deleting {
    /// Durably deletes each entry of the job `job_name` that has one of the `entry_ids`, and no other. An id that
    /// isn't stored is no error. Other instances may be writing meanwhile, and the process may be killed at any
    /// moment. `instance` comes from `open`, and the host owns the ids. Returns a status, as `write` does.
    pub delete_entries: unsafe extern "C" fn(
        instance: *mut Opaque,
        job_name: Str,
        entry_ids: *const Str,
        entry_ids_len: usize,
        reply: *const Reply,
    ) -> i32,
}
