//! The connector for CSV, JSON and workbooks, in files and pipes.

mod packing;
mod reader;
mod writer;

use dirtygate_connector::Connector;
use dirtygate_record::Syntax;

use self::reader::Format;
#[cfg(fuzzing)]
pub use self::reader::invariants;
pub use self::reader::{
    FileReader, FileSettings, Files, Head, excel_separator, find_inputs, is_workbook, numbered, syntax_of,
};
pub use self::writer::Output;

/// The types that name a format.
pub const CONNECTOR: Connector = Connector {
    readers: &[
        ("csv", |section, _| reader::read(section, Some(Format::Csv))),
        ("jsonl", |section, _| reader::read(section, Some(Format::JsonLines))),
        ("json", |section, _| reader::read(section, Some(Format::Json))),
        ("xlsx", |section, _| reader::read(section, Some(Format::Workbook))),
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
