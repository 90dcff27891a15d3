//! A collector under test: writes to it, remembers what it has answered for, and reads that back.

use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_collect::plugin::{Config, Entries, Failure, Instance, Outcome, Plugin, TimeLimit};
use dirtygate_collect::stamp::{self, Id};
use dirtygate_plugin_api::OwnedEntry;

use super::{Verdict, compare};

pub(super) const JOB_NAME: &str = "plugin-check";

/// An error says what the collector has done wrong.
pub(super) type Step<T = ()> = Result<T, String>;

/// Whether the collector is told that it may have seen a batch before.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    First,
    Repeat,
}

/// What has become of the entries of one check.
#[derive(Default)]
pub(super) struct Claims {
    /// Those that the collector has said are stored whole.
    pub whole: Vec<OwnedEntry>,
    /// What it has said of the first that isn't.
    pub excuse: Option<String>,
    pub has_refused: bool,
}

pub(super) struct Trial<'a> {
    pub plugin: &'a Plugin,
    pub config: Config,
    /// Settings under which it can't make its files.
    pub unwritable: Option<Config>,
    pub claims: Claims,
    /// The entries that earlier checks have seen come back.
    pub proven: Vec<OwnedEntry>,
    job_id: Id,
    made: u64,
}

impl<'a> Trial<'a> {
    pub fn new(plugin: &'a Plugin, config: Config, unwritable: Option<Config>) -> Self {
        let claims = Claims::default();
        Self { plugin, config, unwritable, claims, proven: Vec::new(), job_id: Id::random(), made: 0 }
    }

    /// The next entries of the run. No two parts of one are equal, so that a mix-up shows.
    pub fn entries(&mut self, count: usize) -> Vec<OwnedEntry> {
        std::iter::repeat_with(|| self.entry()).take(count).collect()
    }

    pub fn entry(&mut self) -> OwnedEntry {
        self.made += 1;
        let number = self.made;
        let mut entry = OwnedEntry::default();
        entry.job_id = self.job_id.as_str().into();
        entry.job_name = JOB_NAME.into();
        entry.operator_name = "reader:Check.csv".into();
        entry.dirty_data = format!("x{number},Bo");
        entry.error_message = format!("id: x{number} is not an integer; name: is too short");
        entry.field_name = "id".into();
        entry.entry_id = self.job_id.with_record(number).as_str().into();
        entry.source = "Check.csv".into();
        entry.error_code = "type".into();
        let faults = [(Some("id"), "type", "is not an integer"), (Some("name"), "length", "is too short")];
        stamp::errors(&mut entry.errors, faults);
        entry.attributes = r#"{"format":"csv","header":"id,name"}"#.into();
        entry.create_time = stamp::now();
        entry.record_no = Some(number);
        entry.line_no = Some(number + 1);
        entry.byte_offset = Some(number * 16);
        entry
    }

    /// Dropping the instance kills its process.
    pub fn open(&self) -> Step<Box<dyn Instance>> {
        self.plugin.open(&self.config).map_err(|failure| format!("open: {failure}"))
    }

    /// Opens an instance, writes one batch, and closes it.
    pub fn store(&mut self, entries: Vec<OwnedEntry>) -> Step {
        let mut instance = self.open()?;
        self.write(&mut *instance, entries, Delivery::First)?;
        closed(instance.close())
    }

    pub fn write(
        &mut self,
        instance: &mut dyn Instance,
        entries: Vec<OwnedEntry>,
        delivery: Delivery,
    ) -> Step {
        let answer = offer(instance, &entries, delivery);
        self.note(entries, answer)
    }

    /// Notes a collector's `answer` to a batch of `entries`.
    pub fn note(&mut self, entries: Vec<OwnedEntry>, answer: Result<Outcome, Failure>) -> Step {
        let len = entries.len();
        let outcome = match answer {
            Ok(outcome) => outcome,
            Err(Failure::Refused(why)) if len > 0 => {
                Outcome { refused: (0..len).map(|index| (index, why.clone())).collect(), partial: Vec::new() }
            }
            Err(failure) => return Err(format!("write: {failure}")),
        };
        let mut entries: Vec<_> = entries.into_iter().map(Some).collect();
        for &index in outcome.refused.iter().map(|(index, _)| index).chain(&outcome.partial) {
            let entry = entries.get_mut(index);
            *entry.ok_or_else(|| format!("it answered for entry {index} of a batch of {len}"))? = None;
        }
        let claims = &mut self.claims;
        claims.whole.extend(entries.into_iter().flatten());
        if let Some((index, why)) = outcome.refused.first() {
            claims.has_refused = true;
            claims.excuse = Some(format!("it refused entry {index}: {why}"));
        } else if let Some(index) = outcome.partial.first() {
            claims.excuse.get_or_insert_with(|| format!("it said that it did not keep entry {index} whole"));
        }
        Ok(())
    }

    pub fn delete(&self, entry_ids: &[String]) -> Step {
        let deleted = self.plugin.delete(&self.config, JOB_NAME, entry_ids, TimeLimit::Timeout);
        deleted.map(drop).map_err(|failure| format!("delete: {failure}"))
    }

    /// Fails if one of these entries comes back. They are no longer claimed.
    pub fn prove_gone(&mut self, entry_ids: &[String]) -> Step {
        self.claims.whole.retain(|entry| !entry_ids.contains(&entry.entry_id));
        let mut left = 0;
        if self.plugin.description.can_read {
            self.read(JOB_NAME, &mut |entries| {
                left +=
                    entries.iter().filter(|entry| entry_ids.iter().any(|id| id == entry.entry_id)).count();
                true
            })?;
        }
        if left > 0 { Err(format!("{left} deleted entries came back")) } else { Ok(()) }
    }

    /// Reads back what the collector has claimed since the last call.
    pub fn prove(&mut self) -> Step<Verdict> {
        let Claims { whole, excuse, .. } = std::mem::take(&mut self.claims);
        if !self.plugin.description.can_read {
            return Ok(Verdict::NotChecked("it answered, but can't read back".into()));
        }
        let mut job_names: Vec<&str> = whole.iter().map(|entry| entry.job_name.as_str()).collect();
        job_names.sort_unstable();
        job_names.dedup();
        for job_name in job_names {
            self.find_all(&whole, job_name)?;
        }
        self.proven.extend(whole);
        Ok(excuse.map_or(Verdict::Ok, Verdict::NotChecked))
    }

    /// Fails unless reading the job `job_name` gives each of its entries among `given`, and none of the others.
    fn find_all(&self, given: &[OwnedEntry], job_name: &str) -> Step {
        let mut wanted: HashMap<&str, (&OwnedEntry, bool)> =
            given.iter().map(|entry| (entry.entry_id.as_str(), (entry, false))).collect();
        let mut fault = None;
        self.read(job_name, &mut |entries| {
            for stored in entries.iter() {
                let Some((given, is_found)) = wanted.get_mut(stored.entry_id) else { continue };
                *is_found = true;
                if given.job_name != job_name {
                    fault = Some(format!("an entry of the job {} came back for {job_name}", given.job_name));
                } else if let Some(change) = compare::difference(&given.as_entry(), &stored) {
                    fault.get_or_insert(format!("an entry came back with {change}"));
                }
            }
            true
        })?;
        if let Some(fault) = fault {
            return Err(fault);
        }
        wanted.retain(|_, (entry, _)| entry.job_name == job_name);
        match wanted.values().filter(|(_, is_found)| !is_found).count() {
            0 => Ok(()),
            lost => Err(format!("{lost} of {} entries did not come back under their entry_id", wanted.len())),
        }
    }

    /// Reads in a new process, where nothing that is only in memory can help.
    fn read(&self, job_name: &str, take: &mut dyn FnMut(Entries) -> bool) -> Step {
        // A job waits for a library's `read` without limit, and a check must end.
        let read = self.plugin.read_batches(&self.config, job_name, TimeLimit::Timeout, take);
        read.map(drop).map_err(|failure| format!("read: {failure}"))
    }
}

pub(super) fn offer(
    instance: &mut dyn Instance,
    entries: &[OwnedEntry],
    delivery: Delivery,
) -> Result<Outcome, Failure> {
    let mut batch = Entries::default();
    for owned in entries {
        let mut entry = owned.as_entry();
        if entry.display_data.is_empty() {
            entry.display_data = entry.dirty_data;
            entry.display_message = entry.error_message;
        }
        batch.push(&entry);
    }
    let all: Vec<u32> = (0..batch.len() as u32).collect();
    instance.write(&Arc::new(batch), &all, delivery == Delivery::Repeat)
}

pub(super) fn closed(answer: Result<Outcome, Failure>) -> Step {
    answer.map(drop).map_err(|failure| format!("close: {failure}"))
}
