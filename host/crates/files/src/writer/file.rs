//! Writes a file as `PATH.part`, and renames it when the job has finished.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dirtygate_collect::state::{create_dir, sync_parent};
use dirtygate_connector::paths::part_path;
use dirtygate_connector::{
    Beginning, Checksum, Layout, Purpose, Refusal, ResumeToken, Rows, Stamp, Target, Writer,
};
use dirtygate_record::error::{Context, Error, Result};

use super::form::Form;
use super::part::Part;

pub(super) struct FileWriter {
    path: PathBuf,
    form: Form,
    part: Option<Part>,
    /// The part starts as a copy of the file that it will replace.
    is_adding: bool,
    /// That file when it was copied, if there was one.
    copied: Option<Stamp>,
}

impl FileWriter {
    pub fn new(path: PathBuf, form: Form, purpose: Purpose) -> Self {
        Self { path, form, part: None, is_adding: purpose != Purpose::Run, copied: None }
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::cannot_write(part_path(&self.path).display(), error)
    }

    fn with_part(&mut self, call: impl FnOnce(&mut Part) -> io::Result<()>) -> Result {
        call(self.part.as_mut().expect("prepared")).map_err(|error| self.failed(&error))
    }

    /// Opens the part, or makes it, so that no other job can.
    fn lock(&self) -> Result<File> {
        let part = part_path(&self.path);
        if part.is_symlink() {
            return Err(Error::config(format!(
                "{} is a link, whose file would be overwritten; remove it",
                part.display()
            )));
        }
        let open = || {
            create_dir(part.parent().unwrap_or(Path::new("")), 0o777)?;
            File::options().write(true).create(true).truncate(false).open(&part)
        };
        let file = open().map_err(|error| self.failed(&error))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::config(format!("{} is being written by another job", part.display())));
        }
        Ok(file)
    }

    /// Keeps the start of the part that is known to be `kept`.
    fn take_over(&mut self, file: File, kept: Checksum) -> Result {
        let take_over = || {
            if let Ok(replaced) = self.path.metadata() {
                file.set_permissions(replaced.permissions())?;
            }
            let part = Part::new(file, part_path(&self.path), kept)?;
            sync_parent(&part.path)?;
            Ok(part)
        };
        self.part = Some(take_over().map_err(|error| self.failed(&error))?);
        Ok(())
    }
}

fn copy_in(path: &Path, form: Form, part: &mut Part) -> io::Result<()> {
    let mut text = form.read(path)?;
    let mut chunk = Vec::new();
    let mut last = b'\n';
    while text.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
        part.append(&form.more(&chunk)?)?;
        last = chunk[chunk.len() - 1];
        chunk.clear();
    }
    // An editor may have saved it without its last line end.
    if !matches!(last, b'\n' | b'\r') {
        part.append(&form.more(b"\n")?)?;
    }
    Ok(())
}

impl Writer for FileWriter {
    fn target(&self) -> Arc<dyn Target> {
        Arc::new(self.form.encoder())
    }

    fn resume_after(&mut self, token: ResumeToken) -> Result {
        let len = token.output_bytes;
        if len == 0 {
            return Ok(());
        }
        let part = part_path(&self.path);
        let refuse = |why| {
            Error::config(format!("can't resume: {} {why}; pass --restart to start over", part.display()))
        };
        if Stamp::at(&part).is_none_or(|found| found.len < len) {
            return Err(refuse("is missing or shorter than the earlier run left it"));
        }
        let file = self.lock()?;
        let kept = Checksum::of_start(&part, len).or_failed(format!("can't read {}", part.display()))?;
        if token.checksum().is_some_and(|covered| kept != covered) {
            return Err(refuse(
                "is not the output that the checkpoint covers: another job or a person has changed it",
            ));
        }
        self.take_over(file, kept)
    }

    fn prepare(&mut self, _: Beginning) -> Result {
        if self.part.is_none() {
            self.take_over(self.lock()?, Checksum::default())?;
        }
        if self.is_adding {
            self.copied = Stamp::at(&self.path);
        }
        if self.copied.is_some() {
            let part = self.part.as_mut().expect("taken over");
            copy_in(&self.path, self.form, part)
                .or_failed(format!("can't copy {} to add to it", self.path.display()))?;
        }
        Ok(())
    }

    fn begin(&mut self, layout: &Layout) -> Result {
        if self.written().len == 0 {
            let form = self.form;
            self.with_part(|part| part.append(&form.start(&form.encoder().header(&layout.shape))?))?;
        }
        Ok(())
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        let form = self.form;
        self.with_part(|part| part.append(&form.more(rows.bytes())?))?;
        Ok(Vec::new())
    }

    fn sync(&mut self) -> Result {
        self.with_part(Part::sync)
    }

    fn written(&self) -> Checksum {
        self.part.as_ref().map(|part| part.content).unwrap_or_default()
    }

    fn finish(&mut self) -> Result {
        self.with_part(Part::verify)?;
        if self.is_adding && self.copied != Stamp::at(&self.path) {
            return Err(Error::failed(format!(
                "{} has changed while rows were being added to a copy of it, so it is left as it is",
                self.path.display()
            )));
        }
        publish(&self.path)
    }
}

fn publish(path: &Path) -> Result {
    fs::rename(part_path(path), path)
        .and_then(|()| sync_parent(path))
        .or_failed(format!("can't write {}", path.display()))
}

/// Puts the file in place that a killed run had completed. False if that is neither the part nor the output.
/// Without its `content`, whatever is there is taken for it.
pub(super) fn finish_killed(path: &Path, content: Option<Checksum>) -> Result<bool> {
    let part = part_path(path);
    if content.map_or(part.exists(), |content| content.matches(&part)) {
        publish(path)?;
        return Ok(true);
    }
    Ok(content.is_none_or(|content| content.matches(path)))
}
