//! The optional extension by which a collector tells the host how long to wait before it tries again.
//! These types never change; a later form would have another name.

/// The name that a collector passes to the host's `extension`.
pub const NAME: &str = "dirtygate.retry.1";

/// What the host's `extension` returns for the name `dirtygate.retry.1`, unless the host is older than this
/// feature. The host owns it, for the life of the process.
#[repr(C)]
pub struct Retrying {
    /// Asks for no further `write` within this time. Call it in a `write` that then returns `DG_RETRY`, from
    /// the calling thread.
    pub wait: unsafe extern "C" fn(milliseconds: u64),
}
