//! Write a dirtygate collector: implement [`Collector`], call [`export!`], and build a `cdylib`.
//!
//! ```
//! use dirtygate_plugin_api::{Batch, Collector, Config, Result, export, testing};
//!
//! struct Count(usize);
//!
//! impl Collector for Count {
//!     const NAME: &str = "count";
//!
//!     fn open(_: &Config) -> Result<Self> {
//!         Ok(Count(0))
//!     }
//!
//!     fn write(&mut self, batch: &Batch) -> Result {
//!         self.0 += batch.entries().len();
//!         Ok(())
//!     }
//! }
//!
//! export!(Count);
//!
//! let mut count: Count = testing::open(&[]).unwrap();
//! testing::write(&mut count, &[testing::entry("x,Bo")]).unwrap();
//! assert_eq!(count.0, 1);
//! ```
//!
//! The host does the queueing, batching and retrying. Events of the [`tracing`] crate go to its log.

#![deny(missing_docs)]

pub mod abi;
pub mod abi_delete;
pub mod abi_read;
pub mod abi_retry;
#[doc(hidden)]
pub mod convert;
mod entry;
mod error;
#[doc(hidden)]
pub mod export;
mod json;
#[doc(hidden)]
pub mod layout;
mod log;
mod owned;
mod setting;
pub mod testing;

pub use entry::{Batch, Entry};
pub use error::{Error, Result};
pub use owned::OwnedEntry;
pub use setting::{Config, Setting};
pub use tracing;

/// A destination for dirty entries.
pub trait Collector: Sized + 'static {
    /// The collector's name, in lower case.
    const NAME: &'static str;
    /// The collector's own version.
    const VERSION: &'static str = "";
    /// The part of `[dirty-data]` that holds its settings.
    const SECTION: &'static str = Self::NAME;
    /// One sentence for `dirtygate plugin list`.
    const DESCRIPTION: &'static str = "";
    /// The settings that it takes. The host refuses any other key in its section.
    const SETTINGS: &'static [Setting] = &[];

    /// Whether [`read`](Self::read) is implemented.
    const CAN_READ: bool = false;
    /// Whether [`delete`](Self::delete) is implemented.
    const CAN_DELETE: bool = false;

    /// Makes an instance. The host calls this again after any failure, so connect here.
    fn open(config: &Config) -> Result<Self>;

    /// Stores a batch. `Ok` means that every entry not [refused](Batch::refuse) is durable.
    fn write(&mut self, batch: &Batch) -> Result;

    /// Shows `visit` each stored entry of the job `job_name`, in any order, until it returns false. With this
    /// and [`CAN_READ`](Self::CAN_READ), `report`, `export` and `replay` work with the collector.
    fn read(&mut self, job_name: &str, visit: &mut dyn FnMut(&Entry) -> bool) -> Result {
        let _ = (job_name, visit);
        Err(Error::refused("it can't read entries back"))
    }

    /// Durably deletes each entry of the job `job_name` that has one of the `entry_ids`, and no other. An id that
    /// isn't stored is no error. Other instances may be writing meanwhile, and the process may be killed at any
    /// moment. With this and [`CAN_DELETE`](Self::CAN_DELETE), `prune` works with the collector.
    fn delete(&mut self, job_name: &str, entry_ids: &[&str]) -> Result {
        let _ = (job_name, entry_ids);
        Err(Error::refused("it can't delete entries"))
    }

    /// Ends the instance. Nothing is left to store by now.
    fn close(self) -> Result {
        Ok(())
    }
}
