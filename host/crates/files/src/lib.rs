//! The connector for CSV and JSON Lines, in files and pipes.

mod reader;
mod writer;

use dirtygate_connector::Connector;
use dirtygate_record::Syntax;

#[cfg(fuzzing)]
pub use self::reader::invariants;
pub use self::reader::{FileReader, Files, find_inputs, syntax_of};
pub use self::writer::Output;

/// The types that name a syntax.
pub const CONNECTOR: Connector = Connector {
    readers: &[
        ("csv", |section, _| reader::read(section, Some(Syntax::Csv))),
        ("jsonl", |section, _| reader::read(section, Some(Syntax::JsonLines))),
    ],
    writers: &[
        ("csv", |section, context| writer::read(section, Some(Syntax::Csv), context)),
        ("jsonl", |section, context| writer::read(section, Some(Syntax::JsonLines), context)),
    ],
};

/// The reader of a section with no type, whose path tells the syntax.
pub const UNTYPED_READER: dirtygate_connector::ReadReader = |section, _| reader::read(section, None);
/// The writer of a section with no type.
pub const UNTYPED_WRITER: dirtygate_connector::ReadWriter =
    |section, context| writer::read(section, None, context);
