//! Writes standard output, a pipe or a device.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dirtygate_connector::{Beginning, Checksum, Layout, Refusal, ResumeToken, Rows, Target, Writer};
use dirtygate_record::error::{Error, Result};

use super::form::Form;

pub(super) struct PipeWriter {
    /// `None` is standard output.
    path: Option<PathBuf>,
    form: Form,
    file: Option<File>,
    /// How much this run and those that it resumes have written.
    len: u64,
}

impl PipeWriter {
    pub fn new(path: Option<PathBuf>, form: Form) -> Self {
        Self { path, form, file: None, len: 0 }
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::cannot_write(self.path.as_deref().unwrap_or(Path::new("standard output")).display(), error)
    }

    fn append(&mut self, text: &[u8]) -> Result {
        let bytes = if self.len == 0 { self.form.start(text) } else { self.form.more(text) };
        let bytes = bytes.map_err(|error| self.failed(&error))?;
        self.file.as_ref().expect("prepared").write_all(&bytes).map_err(|error| self.failed(&error))?;
        self.len += bytes.len() as u64;
        Ok(())
    }
}

impl Writer for PipeWriter {
    fn target(&self) -> Arc<dyn Target> {
        Arc::new(self.form.encoder())
    }

    fn resume_after(&mut self, token: ResumeToken) -> Result {
        self.len = token.output_bytes;
        Ok(())
    }

    fn prepare(&mut self, _: Beginning) -> Result {
        let file = match &self.path {
            None => dirtygate_record::stdout::open(),
            Some(path) => File::options().append(true).open(path),
        };
        self.file = Some(file.map_err(|error| self.failed(&error))?);
        Ok(())
    }

    fn begin(&mut self, layout: &Layout) -> Result {
        if self.len == 0 {
            self.append(&self.form.encoder().header(&layout.shape))?;
        }
        Ok(())
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        self.append(rows.bytes())?;
        Ok(Vec::new())
    }

    fn sync(&mut self) -> Result {
        // Standard output may be a file too.
        if let Some(file) = &self.file
            && file.metadata().is_ok_and(|found| found.is_file())
        {
            file.sync_data().map_err(|error| self.failed(&error))?;
        }
        Ok(())
    }

    /// Only the length, since nothing can be read back from a pipe.
    fn resume_token(&self) -> ResumeToken {
        Checksum { len: self.len, crc32: 0 }.into()
    }
}
