//! The start of an input as plain text, for finding out how it is written.

use std::sync::Arc;

use dirtygate_connector::{Input, TextSettings};
use dirtygate_record::BATCH_BYTES;
use dirtygate_record::error::Result;

use super::ignored::Sieve;
use super::text::TextInput;
use super::{FileSettings, container, open};

/// The start of an input, unpacked and as UTF-8.
pub struct Head {
    /// It may end inside a record.
    pub text: Vec<u8>,
    /// The input has no more.
    pub is_whole: bool,
    /// The job's, with what a container says of its text.
    pub settings: TextSettings,
    /// The name of a workbook's sheet.
    pub sheet: Option<String>,
    sieve: Sieve,
}

impl Head {
    /// Up to `len` bytes, after the lines of `skip-rows`.
    pub fn read(input: &Input, settings: &FileSettings, len: usize) -> Result<Self> {
        let content = container::open(input, settings, &Arc::default())?;
        let settings = open::settings_for(&content, settings);
        let sheet = content.sheet.clone();
        let mut input = TextInput::open(&input.name, content, &settings, BATCH_BYTES)?;
        input.skip_lines(settings.ignored.first_rows)?;
        let text = input.head(len)?.to_vec();
        Ok(Self { is_whole: text.len() < len, text, settings: settings.text, sheet, sieve: input.sieve })
    }

    /// Whether the job's settings say that `line` is no record.
    pub fn ignores(&self, line: &[u8]) -> bool {
        self.sieve.ignores(line) || self.sieve.is_end_mark(line)
    }
}
