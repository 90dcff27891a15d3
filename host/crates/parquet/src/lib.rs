//! The Parquet format, for the files connector. See `docs/parquet.md`.

mod deltas;
mod encodings;
mod file;
mod hints;
mod left_out;
mod pages;
mod reader;
mod schema;
mod segment;
mod text_chunk;
mod writer;

pub use self::reader::open;
pub use self::writer::format;
