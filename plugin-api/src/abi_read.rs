//! The optional extension by which a collector gives its entries back, for `report`, `export` and `replay`.
//! These types never change; a later form would have another name.

use crate::abi::{Entry, Opaque, Reply, Str};

/// The name that the host passes to a collector's `extension`.
pub const NAME: &str = "dirtygate.read.1";

/// Takes the entries that a collector reads. The host owns it, until `read` returns.
#[repr(C)]
pub struct Visitor {
    /// The first argument of `visit`.
    pub context: *mut Opaque,
    /// Takes one entry, which the collector owns and the host copies. Fields that were not stored are empty,
    /// or -1. Returns 0 once the host wants no more.
    pub visit: unsafe extern "C" fn(context: *mut Opaque, entry: *const Entry) -> i32,
}

/// What `extension` returns for the name `dirtygate.read.1`. The collector owns it, for the life of the process.
#[repr(C)]
pub struct Reading {
    /// Shows `visitor` each stored entry of the job `job_name`, in any order, and from the calling thread.
    /// `instance` comes from `open`. Returns a status, as `write` does.
    pub read: unsafe extern "C" fn(
        instance: *mut Opaque,
        job_name: Str,
        visitor: *const Visitor,
        reply: *const Reply,
    ) -> i32,
}
