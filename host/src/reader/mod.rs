//! Readers: each cuts its input into batches of records, and knows where each record was.

mod fields;
mod files;
mod glob;
mod header;
mod input;
#[cfg(any(test, fuzzing))]
pub(crate) mod invariants;
mod made_up;
#[cfg(test)]
mod properties;
mod settings;
mod split;
#[cfg(feature = "mysql")]
mod table;
mod text;
mod throttle;
#[cfg(feature = "kafka")]
mod topic;
mod window;

pub(crate) use self::fields::{Parser, first_names};
pub(crate) use self::files::{FileReader, FileSettings, Files};
pub(crate) use self::glob::MATCHING;
pub(crate) use self::input::{Input, content_extension, path_text};
pub(crate) use self::settings::Settings;
use self::settings::selected_columns;
pub(crate) use self::split::push_record;
pub(crate) use self::throttle::Throttle;
use crate::error::{Error, Result};
use crate::record::{Batch, Position};

pub(crate) trait Reader: Send {
    /// The input's columns, if they are known before its first record.
    fn header(&self) -> Option<&[String]>;

    /// The columns whose values are bytes, spelt in hex.
    fn binary_columns(&self) -> &[String] {
        &[]
    }

    /// Asks for these columns' times to come with their offsets, and says whether all will.
    fn give_offsets(&mut self, _columns: &[&String]) -> bool {
        false
    }

    /// The member of a consumer group that it reads through.
    #[cfg(feature = "kafka")]
    fn member(&self) -> Option<&std::sync::Arc<crate::kafka::Member>> {
        None
    }

    /// Leaves out the records up to and including the one at `position`.
    fn resume_after(&mut self, position: &Position) -> Result;

    /// Never an empty batch. `None` at the end of the input.
    fn next_batch(&mut self) -> Result<Option<Batch>>;
}

/// What a reader ends with when it has been told to halt.
pub(crate) fn interrupted() -> Error {
    Error::failed("reading was interrupted")
}
