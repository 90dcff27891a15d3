//! A job's unresolved entries: those in its collector, each once, less what is resolved or superseded.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use dirtygate_plugin_api::Entry;

use super::ledger::{self, Ledger};
use crate::dirty::Selected;
use crate::error::{Error, Result};
use crate::job::{Handle, History, Job};

#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub job_id: Option<String>,
    pub source: Option<String>,
    /// In microseconds since 1970.
    pub since: Option<i64>,
}

impl Filter {
    fn admits(&self, entry: &Entry) -> bool {
        // A topic's name stands for all its partitions, and a file's for its path.
        let is_source = |name: &str| {
            entry.source == name
                || entry.source.rsplit_once('/').is_some_and(|(topic, file)| topic == name || file == name)
        };
        self.job_id.as_deref().is_none_or(|id| entry.job_id == id)
            && self.source.as_deref().is_none_or(is_source)
            && self.since.is_none_or(|since| entry.create_time >= since)
    }
}

#[derive(Default)]
pub(super) struct LeftOut {
    pub resolved: u64,
    pub superseded: u64,
}

pub(super) struct Unresolved<'a> {
    job: &'a Job,
    filter: &'a Filter,
    collector: Selected,
    pub ledger: Ledger,
    is_report: bool,
}

impl<'a> Unresolved<'a> {
    /// A report also takes entries that have no id, and those of a superseded run that is asked for by name.
    pub fn open(job: &'a Job, filter: &'a Filter, is_report: bool) -> Result<Self> {
        let collector = job.dirty.select()?.into_iter().find(|one| one.plugin.description.can_read).ok_or_else(|| {
            let types = job.dirty.types.join("\", \"");
            Error::config(format!("collector \"{types}\" can't read entries back; csv, mysql and kafka can, so add one to dirty-data.output-type"))
        })?;
        let has_segments = |folder| {
            std::fs::read_dir(job.state_dir.join(folder))
                .into_iter()
                .flatten()
                .flatten()
                .any(|file| file.path().extension().is_some_and(|end| end == "seg"))
        };
        if has_segments("spool") || has_segments("parked") {
            tracing::warn!(
                "entries that are still in {} are left out; `dirtygate drain JOB` delivers them",
                job.state_dir.display()
            );
        }
        if ledger::is_unsettled(&job.state_dir)? {
            tracing::warn!(
                "a replay is running or was cut short, so entries that it has resolved may still show; replaying again settles that"
            );
        }
        Ok(Self { job, filter, collector, ledger: Ledger::load(&job.state_dir)?, is_report })
    }

    pub fn each(&self, handle: &Handle, mut visit: impl FnMut(&Entry) -> Result) -> Result<LeftOut> {
        let (mut history, mut seen, mut left_out) =
            (History::load(&self.job.state_dir)?, HashSet::new(), LeftOut::default());
        let (keeps_superseded, mut superseded) = (self.is_report && self.filter.job_id.is_some(), 0);
        let mut offer = |entry: &Entry| match keeps_superseded || !history.supersedes(entry) {
            _ if handle.watch.halt.load(Relaxed) => Err(crate::reader::interrupted()),
            true if !self.is_report
                && self.filter.job_id.is_none()
                && entry.line_no.is_some()
                && !history.knows(entry.job_id) =>
            {
                Err(Error::config(format!(
                    "{} doesn't know the run {1}, so its records may be in the output already; if they aren't, pass --job-id {1}",
                    self.job.state_dir.display(),
                    entry.job_id
                )))
            }
            true => visit(entry),
            false => {
                superseded += 1;
                Ok(())
            }
        };
        let Selected { plugin, config } = &self.collector;
        plugin.read(config, &self.job.name, |entries| {
            for entry in entries.iter().filter(|entry| self.filter.admits(entry)) {
                let key = ledger::key(entry.entry_id);
                match self.ledger.is_resolved(key) {
                    _ if entry.entry_id.is_empty() && self.is_report => offer(&entry)?,
                    _ if entry.entry_id.is_empty() => {
                        return Err(Error::config("these entries have no entry_id, as in ChunJun's seven-column table, so they can only be reported"));
                    }
                    _ if !seen.insert(key) => {}
                    None => offer(&entry)?,
                    Some(is_resolved) => left_out.resolved += u64::from(is_resolved),
                }
            }
            Ok(())
        })?;
        self.ledger.each_revised(|entry| {
            if seen.contains(&ledger::key(entry.entry_id)) { offer(entry) } else { Ok(()) }
        })?;
        Ok(LeftOut { superseded, ..left_out })
    }
}
