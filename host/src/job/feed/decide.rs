//! Decides whether a file that is new or has been touched is to be loaded. `docs/feeds.md` has the cases.

use dirtygate_connector::{Delivery, Input};
use dirtygate_record::error::{Error, Result};

use super::Feed;
use super::file::{FeedFile, reload_command};
use super::list::{Listed, State};
use crate::job::Job;
use crate::job::ends::Ends;
use crate::job::history::Loads;

impl Feed<'_> {
    /// Whether `input` needs no look, since it is as it was when it was loaded, passed over or rejected.
    pub(super) fn is_settled(&self, input: &Input) -> bool {
        match self.list.unchanged(input) {
            Some(seen) if seen.state == State::Rejected => self.stays_rejected(seen, input),
            seen => seen.is_some(),
        }
    }

    fn stays_rejected(&self, seen: &Listed, input: &Input) -> bool {
        let is_same_job = seen.rejected_by.as_ref() == Some(&self.job_digest);
        if is_same_job {
            tracing::warn!(
                "{} is passed over: it was rejected, and neither it nor the job has changed; replace it, remove it, or \
                 try it again with: {}",
                input.name,
                reload_command(self.job, input)
            );
        }
        is_same_job
    }

    /// The file's line for the list, if its bytes are known and so it is passed over.
    pub(super) fn pass_over(&self, file: &FeedFile) -> Result<Option<Listed>> {
        let Listed { name, place, stat, digest, .. } = &file.listed;
        let as_it_is_now = |known: &Listed| Listed { name: name.clone(), stat: *stat, ..known.clone() };
        if let Some(load) = self.list.load_at(place).filter(|load| load.digest == *digest) {
            return Ok(Some(as_it_is_now(load)));
        }
        let seen = self.list.seen_at(place).filter(|seen| seen.digest == *digest);
        // It stays one when its original is corrected, or it would bring the old rows back.
        if let Some(copy) = seen.filter(|seen| seen.state == State::Copy) {
            return Ok(Some(as_it_is_now(copy)));
        }
        if let Some(load) = self.list.load_of(digest) {
            return Ok(Some(copy_of(&load.name, &load.job_id, file)));
        }
        if let Some(loaded) = self.loaded_before_feed(file)? {
            return Ok(Some(loaded));
        }
        let rejected =
            seen.filter(|seen| seen.state == State::Rejected && self.stays_rejected(seen, &file.input));
        Ok(rejected.map(as_it_is_now))
    }

    /// What runs without `each-file` have loaded.
    fn earlier_loads(&self) -> Result<&Loads> {
        let read =
            || Loads::read(&self.job.state_dir, |line| line.finished_at.is_some() && !line.is_each_file);
        self.earlier_loads.get_or_init(read).as_ref().map_err(Error::clone)
    }

    fn loaded_before_feed(&self, file: &FeedFile) -> Result<Option<Listed>> {
        // Once the list has a later word on a place, that counts: it has the digest of the whole file.
        let alike = self.earlier_loads()?.like(&file.version).iter();
        let standing = alike.filter(|load| self.list.load_at(&load.place).is_none_or(|own| own.at < load.at));
        let Some(load) = standing.max_by_key(|load| load.place == file.listed.place) else { return Ok(None) };

        if !file.version.is_hashed_whole() && load.version != file.version.to_string() {
            tracing::warn!(
                "{} counts as loaded, since a run without each-file has read a file of its size and its first 64 KiB; \
                 if the rest is new, load it with: {}",
                file.input.name,
                reload_command(self.job, &file.input)
            );
        }
        if load.place != file.listed.place {
            return Ok(Some(copy_of(&load.name, &load.job_id, file)));
        }
        Ok(Some(Listed { job_id: load.job_id.clone(), ..file.listed_as(State::Loaded) }))
    }

    /// Fails if the file's rows would go where another file's are.
    pub(super) fn check_output_is_free(&self, file: &FeedFile) -> Result {
        let Some(output) = &file.listed.output else { return Ok(()) };
        match self.list.owner_of(output) {
            Some(owner) if owner.place != file.listed.place => Err(Error::config(format!(
                "its output would be {output}, which has the rows of {}; rename it",
                owner.name
            ))
            .of_input()),
            _ => Ok(()),
        }
    }

    /// Fails if a file of this name was loaded, and these rows would join its rows and not replace them.
    pub(super) fn check_replaces_old_rows(&self, file: &FeedFile, job: &Job, ends: &Ends) -> Result {
        let has_old_rows = match self.list.load_at(&file.listed.place) {
            Some(load) => !load.is_empty,
            None => self.earlier_loads()?.has_place(&file.listed.place),
        };
        if !has_old_rows || ends.writer.delivery() != Delivery::Atomic {
            return Ok(());
        }
        let table = ends.writer.name();
        if !ends.replaces_rows(job, &self.handle.watch)? {
            return Err(Error::config(format!(
                "a file of this name was loaded with other content, and {table} would have the rows of both; delete \
                 the old rows if this is a correction, and then load it with: {}",
                reload_command(job, &file.input)
            ))
            .of_input());
        }
        tracing::warn!(
            "{} was loaded before with other content; its rows replace those with the same key, and rows that were \
             removed from it stay in {table}",
            file.input.name
        );
        Ok(())
    }
}

fn copy_of(original: &str, job_id: &str, file: &FeedFile) -> Listed {
    tracing::warn!("{} is passed over: it is a copy of {original}, which is loaded", file.input.name);
    Listed { job_id: job_id.into(), ..file.listed_as(State::Copy) }
}
