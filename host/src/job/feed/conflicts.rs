//! Finds out whether a file that is to be loaded would double or destroy rows that an earlier load has left.

use dirtygate_connector::Delivery;
use dirtygate_record::error::{Error, Result};

use super::Feed;
use super::file::{FeedFile, reload_command};
use super::list::State;
use crate::job::Job;
use crate::job::ends::Ends;

impl Feed<'_> {
    /// Fails if the file's rows would go where another file's are.
    pub(super) fn check_output_is_free(&self, file: &FeedFile) -> Result {
        let Some(output) = &file.listed.output else { return Ok(()) };
        match self.list.owner_of(output) {
            Some(owner) if owner.place != file.listed.place => Err(Error::config(format!(
                "its output would be {output}, which belongs to {}; give it that name if it is a correction, and \
                 another if not",
                owner.name
            ))
            .of_input()),
            _ => Ok(()),
        }
    }

    /// Fails if a file of this name was loaded, and these rows would not take the place of its rows.
    pub(super) fn check_replaces_old_rows(&self, file: &FeedFile, job: &Job, ends: &Ends) -> Result {
        let name = &file.input.name;
        let has_old_rows = match self.list.load_at(&file.listed.place) {
            Some(load) => !load.is_empty,
            None => self.earlier_loads()?.has_file(&file.listed.place, name),
        };
        if !has_old_rows {
            self.warn_if_it_was_a_copy(file);
            return Ok(());
        }
        let reject = |why: &str| {
            Err(Error::config(format!("{why}, load it with: {}", reload_command(job, &file.input)))
                .of_input())
        };
        // An upload that has only begun looks like this.
        if file.version.stamp.len == 0 {
            return reject(
                "it has no bytes, and a file of this name was loaded with records; if that is meant",
            );
        }
        if ends.writer.delivery() != Delivery::Atomic {
            return Ok(());
        }
        let table = ends.writer.name();
        if !ends.replaces_rows(job, &self.handle.watch)? {
            return reject(&format!(
                "a file of this name was loaded with other content, and {table} would have the rows of both; once the \
                 old rows are deleted, or if they are to stay"
            ));
        }
        tracing::warn!(
            "{name} was loaded before with other content; its rows replace those with the same key, and rows that were \
             removed from it stay in {table}"
        );
        Ok(())
    }

    fn warn_if_it_was_a_copy(&self, file: &FeedFile) {
        let name = &file.input.name;
        let Some(copy) = self.list.seen_at(&file.listed.place).filter(|seen| seen.state == State::Copy)
        else {
            return;
        };
        let Some(original) = &copy.copy_of else { return };
        if copy.digest == file.listed.digest {
            tracing::warn!(
                "{name} was a copy of {original}, whose output has other rows now, so it is loaded after all"
            );
        } else if self.list.load_at(original).is_none_or(|load| !load.is_empty) {
            tracing::warn!(
                "{name} was a copy of {original}, and is loaded as a new file; if it corrects that one, both have their rows in"
            );
        }
    }
}
