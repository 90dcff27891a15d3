//! The list of a job's runs. It tells what has become of each run's entries, and how many there should be.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use dirtygate_collect::{Counts, stamp, state};
use dirtygate_connector::Delivery;
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::{Context, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Job;
use super::checkpoint::Checkpoint;
use super::fingerprint::FileVersion;
use super::paths::Places;

/// When a run's rows become part of the output.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Commit {
    AsTheyCome,
    /// All at once, by renaming a file. Until then, the last run can be resumed.
    Rename,
    /// All at once, by one transaction.
    Atomic,
}

impl Commit {
    pub fn of(job: &Job) -> Self {
        match job.writer.as_ref().map(|writer| writer.delivery()) {
            Ok(Delivery::Atomic) => Self::Atomic,
            Ok(Delivery::Renamed) if job.reader.is_ok() => Self::Rename,
            _ => Self::AsTheyCome,
        }
    }
}

/// A line of the file. A run has one when it starts, and one each time that it stops or finishes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Line<Text: Default = String> {
    pub job_id: String,
    /// Each source's name, and its marks. Two runs that share a mark have read the same input.
    pub sources: Vec<(Text, Vec<Text>)>,
    /// In microseconds since 1970, as is `stopped_at`.
    pub finished_at: Option<i64>,
    /// Its rows went to a pipe, or nowhere.
    pub is_preview: bool,
    /// The place of the file that it writes.
    pub output: Option<String>,
    /// It is a member of a consumer group, whose entries keep their ids from one run to the next.
    pub has_group: bool,
    pub commit: Option<Commit>,
    pub stopped_at: Option<i64>,
    pub counts: Option<Counts>,
}

fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("runs.jsonl")
}

impl Line {
    /// The line of a run that has ended short of finishing.
    pub fn stopped(job_id: &str, counts: Counts) -> Self {
        Self {
            job_id: job_id.into(),
            stopped_at: Some(stamp::now()),
            counts: Some(counts),
            ..Self::default()
        }
    }

    pub fn finished(self, counts: Counts) -> Self {
        Self { finished_at: Some(stamp::now()), counts: Some(counts), ..self }
    }

    pub fn record(&self, state_dir: &Path) -> Result {
        let path = path(state_dir);
        // The line break in front ends a line that a crash has torn.
        let line = format!("\n{}", serde_json::to_string(self).expect("plain data"));
        let append = || {
            let mut file = state::private_file().append(true).open(&path)?;
            file.write_all(line.as_bytes())?;
            file.sync_data()
        };
        append().or_failed(format!("can't write {}", path.display()))
    }
}

/// The mark of a file with the size and the start of `version` at this place.
pub(super) fn content_mark(version: &FileVersion, place: &str) -> String {
    format!("{} {:016x} at {place}", version.stamp.len, version.start_hash)
}

/// A name or a mark, in little room, since a run may have very many.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "String")]
struct Hashed {
    text: u64,
    /// The place that a [`content_mark`] names.
    place: Option<u64>,
}

impl From<String> for Hashed {
    fn from(text: String) -> Self {
        let place = match *text.splitn(4, ' ').collect::<Vec<_>>() {
            [size, _, "at", place] if size.parse::<u64>().is_ok() => Some(xxh3_64(place.as_bytes())),
            _ => None,
        };
        Self { text: xxh3_64(text.as_bytes()), place }
    }
}

#[derive(Default)]
struct Run {
    sources: HashMap<u64, Vec<Hashed>>,
    is_preview: bool,
    has_group: bool,
    /// None of its rows is in the output, and none will be unless all are read again.
    is_rolled_back: bool,
    ended_at: Option<i64>,
    counts: Counts,
}

/// What the history says of an entry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Current,
    Superseded,
    /// Its run's good rows aren't in the output, so it would be there twice once they are loaded.
    RolledBack,
    /// Another state folder's run made it, so only that one knows whether it has been replayed.
    Unknown,
}

/// How many entries a run has counted.
pub(crate) struct Counted<'a> {
    pub job_id: &'a str,
    pub has_group: bool,
    pub counts: Counts,
}

#[derive(Default)]
pub(crate) struct History {
    runs: HashMap<String, Run>,
    /// The last run to finish, and when, by mark and by whether it was a preview.
    finished: HashMap<(u64, bool), (u64, i64)>,
    /// When the file at each place was last loaded, whatever it held.
    loaded: HashMap<u64, i64>,
    /// The place of the file that the job writes now.
    output: Option<String>,
    /// The last run to replace that file.
    replaced_by: Option<u64>,
    /// The job's rows are now kept: it is no preview.
    has_real_output: bool,
}

impl History {
    pub fn load(job: &Job) -> Result<Self> {
        let writer = job.writer.as_ref().ok();
        let mut history = Self {
            output: writer.and_then(|writer| Places::of(job).output(&**writer)),
            has_real_output: writer.is_some_and(|writer| !writer.delivery().is_preview()),
            ..Self::default()
        };
        let path = path(&job.state_dir);
        let file = match std::fs::File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(history),
            file => file.or_failed(path.display())?,
        };
        // A damaged checkpoint is for the run that would resume from it to complain of.
        let last = Checkpoint::load(&job.state_dir).ok().flatten();
        let last = last.map(|checkpoint| (checkpoint.job_id, checkpoint.progress.counts));
        for line in BufReader::new(file).split(b'\n') {
            if let Ok(line) = serde_json::from_slice(&line.or_failed(path.display())?) {
                history.add(line, job, last.as_ref().map(|(job_id, _)| job_id.as_str()));
            }
        }
        // A run that was killed has no line with its counts.
        if let Some((job_id, counts)) = last
            && let Some(run) = history.runs.get_mut(&job_id)
            && run.counts.dirty < counts.dirty
        {
            run.counts = counts;
        }
        Ok(history)
    }

    fn add(&mut self, line: Line<Hashed>, job: &Job, resumable: Option<&str>) {
        let id = xxh3_64(line.job_id.as_bytes());
        let is_resumable = resumable == Some(&line.job_id);
        let run = self.runs.entry(line.job_id).or_default();
        run.ended_at = line.finished_at.or(line.stopped_at);
        run.counts = line.counts.unwrap_or(run.counts);
        if let Some(at) = line.finished_at {
            run.is_rolled_back = false;
            if line.commit == Some(Commit::Rename) && line.output.is_some() && line.output == self.output {
                self.replaced_by = Some(id);
            }
            for mark in line.sources.iter().flat_map(|(_, marks)| marks) {
                self.finished.insert((mark.text, line.is_preview), (id, at));
                if !line.is_preview
                    && let Some(place) = mark.place
                {
                    self.loaded.insert(place, at);
                }
            }
        } else if line.stopped_at.is_none() {
            run.sources = line.sources.into_iter().map(|(name, marks)| (name.text, marks)).collect();
            run.is_preview = line.is_preview;
            run.has_group = line.has_group;
            // A line without `commit` is taken to be of the job as it is now.
            run.is_rolled_back = match line.commit.unwrap_or_else(|| Commit::of(job)) {
                _ if line.is_preview => false,
                Commit::AsTheyCome => false,
                Commit::Rename => !is_resumable,
                Commit::Atomic => true,
            };
        }
    }

    /// Entries that this run made of a source with these marks are superseded, if they are from before then.
    fn superseded_until(&self, job_id: &str, run: &Run, marks: &[Hashed]) -> Option<i64> {
        let id = xxh3_64(job_id.as_bytes());
        let by_others = |is_preview| {
            let finished = marks.iter().filter_map(|mark| self.finished.get(&(mark.text, is_preview)));
            finished.filter(|(other, _)| *other != id).map(|(_, at)| *at).max()
        };
        if run.is_preview {
            by_others(false).map(|_| i64::MAX).or_else(|| by_others(true))
        } else if run.is_rolled_back {
            let loaded = marks.iter().find_map(|mark| self.loaded.get(&mark.place?).copied());
            by_others(false).max(loaded)
        } else {
            by_others(false)
        }
    }

    pub fn standing(&self, entry: &Entry) -> Standing {
        let Some(run) = self.runs.get(entry.job_id) else { return Standing::Unknown };
        let marks = run.sources.get(&xxh3_64(entry.source.as_bytes()));
        match marks.and_then(|marks| self.superseded_until(entry.job_id, run, marks)) {
            Some(until) if entry.create_time < until => Standing::Superseded,
            _ if run.is_rolled_back => Standing::RolledBack,
            _ => Standing::Current,
        }
    }

    /// Whether the job's present output is known to lack the good rows of the entry's run. The rows that it has
    /// may then be from a corrected copy of that run's input, which can't be told from new input.
    pub fn is_of_another_output(&self, entry: &Entry) -> bool {
        let Some(run) = self.runs.get(entry.job_id) else { return false };
        match self.replaced_by {
            Some(last) => last != xxh3_64(entry.job_id.as_bytes()),
            None => run.is_preview && self.has_real_output,
        }
    }

    /// Whether the run is known, and makes its entries' ids from its own.
    pub fn has_own_ids(&self, job_id: &str) -> bool {
        self.runs.get(job_id).is_some_and(|run| !run.has_group)
    }

    /// The runs that may have entries from `since` on that aren't superseded.
    pub fn counted_since(&self, since: i64) -> impl Iterator<Item = Counted<'_>> {
        let current = self.runs.iter().filter(move |(job_id, run)| {
            let ended_at = run.ended_at.unwrap_or(i64::MAX - 1);
            let is_superseded =
                |marks: &Vec<Hashed>| self.superseded_until(job_id, run, marks) > Some(ended_at);
            ended_at >= since && (run.sources.is_empty() || !run.sources.values().all(is_superseded))
        });
        current.map(|(job_id, run)| Counted { job_id, has_group: run.has_group, counts: run.counts })
    }
}
