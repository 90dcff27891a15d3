//! The bytes that an output stores for its rows.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use dirtygate_connector::TextEncoder;
use dirtygate_record::Syntax;
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;

use crate::packing::{Members, Packing};

#[derive(Clone, Copy)]
pub(super) struct Form {
    pub syntax: Syntax,
    pub packing: Option<Members>,
}

impl Form {
    /// By the file's `name`, where `writer.type` has given no `syntax`.
    pub fn of(section: &Section, name: &str, syntax: Option<Syntax>, suggested: Syntax) -> Result<Self> {
        let packing = match Packing::of(name) {
            Some(Packing::Members(members)) => Some(members),
            _ => None,
        };
        let name = name.to_lowercase();
        let syntax = match (syntax, name.rsplit('.').nth(usize::from(packing.is_some()))) {
            (Some(syntax), _) => syntax,
            (None, Some("csv")) => Syntax::Csv,
            (None, Some("jsonl" | "ndjson" | "json")) => Syntax::JsonLines,
            (None, Some(other @ ("bz2" | "xz" | "zip" | "xlsx" | "tsv" | "parquet"))) => {
                let why = format!(
                    "ends in .{other}, but output is CSV or JSON Lines, plain or as .gz or .zst; rename it, or set writer.type"
                );
                return Err(section.invalid("path", why));
            }
            (None, _) => suggested,
        };
        Ok(Self { syntax, packing })
    }

    pub fn encoder(self) -> TextEncoder {
        TextEncoder(self.syntax)
    }

    /// What is stored for the start of an output. A packed file is never empty, even if its text is.
    pub fn start(self, text: &[u8]) -> io::Result<Cow<'_, [u8]>> {
        match self.packing {
            Some(packing) => packing.pack(text).map(Cow::from),
            None => Ok(text.into()),
        }
    }

    /// What is stored for further rows.
    pub fn more(self, text: &[u8]) -> io::Result<Cow<'_, [u8]>> {
        if text.is_empty() { Ok(text.into()) } else { self.start(text) }
    }

    /// The text of the output at `path`.
    pub fn read(self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        let file = File::open(path)?;
        match self.packing {
            Some(members) => Packing::Members(members).unpack(file),
            None => Ok(Box::new(file)),
        }
    }
}
