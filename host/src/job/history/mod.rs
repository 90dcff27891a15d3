//! The list of a job's runs. It tells what has become of each run's entries, and how many there should be.

mod cut;
mod line;
mod loads;

use std::collections::HashMap;
use std::path::PathBuf;

use dirtygate_collect::{Counts, Group, Warnings};
use dirtygate_connector::Phase;
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::Result;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

pub(super) use self::cut::Cut;
use self::cut::Past;
pub(super) use self::line::{Commit, ContentMark, Line};
pub(super) use self::loads::{Load, Loads};
use super::checkpoint::Checkpoint;
use super::paths::Places;
use super::summary::add_groups;
use super::{Job, Status};

/// A mark, in little room, since a run may have very many.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "String")]
struct Hashed {
    text: u64,
    /// The place that a [`ContentMark`] names.
    place: Option<u64>,
}

impl From<String> for Hashed {
    fn from(text: String) -> Self {
        let place = ContentMark::parse(&text).map(|mark| xxh3_64(mark.place.as_bytes()));
        Self { text: xxh3_64(text.as_bytes()), place }
    }
}

/// All that its lines say of one run.
#[derive(Default)]
pub(crate) struct PastRun {
    pub job_id: String,
    /// Of its sources, in order.
    pub names: Vec<String>,
    /// The first release kept neither this nor the counts.
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    pub status: Status,
    pub error: Option<String>,
    counts: Option<Counts>,
    /// Its entries by their first fault. Those from before a kill are not among them.
    pub faults: Vec<Group>,
    warnings: Warnings,
    pub has_group: bool,
    /// By the hash of a source's name.
    marks: HashMap<u64, Vec<Hashed>>,
    /// The entries that its resumes have made void, and those that the next may.
    void: Vec<Past>,
    unsettled: Option<Past>,
    is_preview: bool,
    is_each_file: bool,
    /// None of its rows is in the output, and none will be unless all are read again.
    pub is_rolled_back: bool,
}

impl PastRun {
    /// Rows that were rolled back count as skipped.
    pub fn counts(&self) -> Option<Counts> {
        self.counts.map(|counts| if self.is_rolled_back { counts.rolled_back() } else { counts })
    }

    /// Those of its rows that are in the output.
    pub fn warnings(&self) -> Option<&Warnings> {
        (!self.is_rolled_back).then_some(&self.warnings)
    }

    /// When it began, or else when it ended.
    pub fn time(&self) -> Option<i64> {
        self.started_at.or(self.ended_at)
    }

    /// Its sources in a few words.
    pub fn label(&self) -> String {
        match &self.names[..] {
            [] => "(a stream or a pipe)".into(),
            [only] => only.clone(),
            [first, others @ ..] => format!("{first} and {} more", others.len()),
        }
    }
}

/// The file that each run has written, by `job_id`.
pub(crate) fn outputs_by_run(job: &Job) -> Result<HashMap<String, PathBuf>> {
    let places = Places::of(job);
    let mut outputs = HashMap::new();
    Line::each(&job.state_dir, |line: Line| {
        if let Some(place) = line.output_place() {
            outputs.insert(line.job_id.clone(), places.path(place));
        }
    })?;
    Ok(outputs)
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

/// A run's place among all, and when it came to its end.
type End = (usize, i64);

#[derive(Default)]
pub(crate) struct History {
    /// Oldest first.
    pub runs: Vec<PastRun>,
    /// Each `job_id`'s place in `runs`.
    indexes: HashMap<String, usize>,
    /// The last run to finish, by mark and by whether it was a preview.
    finished: HashMap<(u64, bool), End>,
    /// When the file at each place was last loaded, whatever it held.
    loaded: HashMap<u64, i64>,
    /// The last run of a feed to load the file at each place, and the last to reject it.
    loaded_by_feed: HashMap<u64, End>,
    rejected: HashMap<u64, End>,
    /// The place of the file that the job writes now, unless it writes many.
    output: Option<String>,
    /// The last run to replace that file.
    replaced_by: Option<usize>,
    /// The job's rows are now kept: it is no preview.
    has_real_output: bool,
}

impl History {
    pub fn load(job: &Job) -> Result<Self> {
        let writer = job.writer.as_ref().ok();
        let mut history = Self {
            output: writer
                .filter(|_| job.feed.is_none())
                .and_then(|writer| Places::of(job).output(&**writer)),
            has_real_output: writer.is_some_and(|writer| !writer.delivery().is_preview()),
            ..Self::default()
        };
        // A damaged checkpoint is for the run that would resume from it to complain of.
        let last = Checkpoint::load(&job.state_dir).ok().flatten();
        let resumable = last.as_ref().map(|last| last.job_id.as_str());
        // It is taken with the checkpoint, since the run may go on meanwhile.
        let unsettled =
            last.as_ref().filter(|last| last.phase != Phase::Finished && job.verdicts_may_change());
        let cut = unsettled.map(|last| Cut::now(&last.progress));
        Line::each(&job.state_dir, |line| history.add(line, job, resumable))?;
        if let Some(Checkpoint { job_id, progress, .. }) = last
            && let Some(at) = history.index(&job_id)
        {
            let run = &mut history.runs[at];
            run.unsettled = cut.map(|cut| Past::new(cut, &run.names));
            // A run that was killed has no line with its counts.
            if run.counts.is_none_or(|known| known.read < progress.counts.read) {
                run.counts = Some(progress.counts);
                run.warnings = progress.warnings;
            }
        }
        Ok(history)
    }

    /// The run's place in `runs`.
    pub fn index(&self, job_id: &str) -> Option<usize> {
        self.indexes.get(job_id).copied()
    }

    fn add(&mut self, mut line: Line<Hashed>, job: &Job, resumable: Option<&str>) {
        let index = *self.indexes.entry(line.job_id.clone()).or_insert_with(|| {
            self.runs.push(PastRun { job_id: line.job_id.clone(), ..PastRun::default() });
            self.runs.len() - 1
        });
        let run = &mut self.runs[index];
        run.ended_at = line.finished_at.or(line.stopped_at);
        if line.counts.is_some() {
            run.counts = line.counts;
            run.warnings = std::mem::take(&mut line.warnings);
        }
        run.error = line.error.take();
        // Each process of a resumed run counts its own entries.
        add_groups(&mut run.faults, &line.faults);
        if let Some(at) = line.finished_at {
            run.status = Status::Finished;
            run.is_rolled_back = false;
            self.add_finish(&line, (index, at));
            return;
        }
        run.started_at = run.started_at.or(line.started_at);
        if let Some(at) = line.stopped_at {
            run.status = line.status.unwrap_or(Status::Stopped);
            if run.status == Status::Rejected && !run.is_preview {
                let places = run.marks.values().flatten().filter_map(|mark| mark.place);
                self.rejected.extend(places.map(|place| (place, (index, at))));
            }
            return;
        }

        run.status = Status::Unfinished;
        if line.commit == Some(Commit::Atomic) {
            // It starts from its first record each time.
            run.faults.clear();
        }
        run.names.clear();
        run.marks = HashMap::with_capacity(line.sources.len());
        for (name, marks) in line.sources {
            run.marks.insert(xxh3_64(name.as_bytes()), marks);
            run.names.push(name);
        }
        run.void.extend(line.void_past.map(|cut| Past::new(cut, &run.names)));
        run.is_preview = line.is_preview;
        run.is_each_file = line.is_each_file;
        run.has_group = line.has_group;
        // A line without `commit` is taken to be of the job as it is now.
        run.is_rolled_back = match line.commit.unwrap_or_else(|| Commit::of(job)) {
            _ if line.is_preview => false,
            Commit::AsTheyCome => false,
            Commit::Rename => line.is_each_file || job.feed.is_some() || resumable != Some(&line.job_id),
            Commit::Atomic => true,
        };
    }

    fn add_finish(&mut self, line: &Line<Hashed>, end: End) {
        let (index, at) = end;
        if line.commit == Some(Commit::Rename) && line.output.is_some() && line.output == self.output {
            self.replaced_by = Some(index);
        }
        for mark in line.sources.iter().flat_map(|(_, marks)| marks) {
            self.finished.insert((mark.text, line.is_preview), end);
            if !line.is_preview
                && let Some(place) = mark.place
            {
                self.loaded.insert(place, at);
                if line.is_each_file {
                    self.loaded_by_feed.insert(place, end);
                }
            }
        }
    }

    /// Entries that the run at `index` made of a source with these marks are superseded, if they are from before then.
    fn superseded_until(&self, index: usize, marks: &[Hashed]) -> Option<i64> {
        let run = &self.runs[index];
        let of_another = |end: Option<&End>| end.filter(|(other, _)| *other != index).map(|(_, at)| *at);
        let same_input = |marks: &[Hashed], is_preview| {
            marks.iter().filter_map(|mark| of_another(self.finished.get(&(mark.text, is_preview)))).max()
        };
        if run.is_preview {
            return same_input(marks, false).map(|_| i64::MAX).or_else(|| same_input(marks, true));
        }
        let Some(&content @ Hashed { place: Some(place), .. }) =
            marks.iter().find(|mark| mark.place.is_some())
        else {
            return same_input(marks, false);
        };
        if run.is_rolled_back {
            let same_place = self.loaded.get(&place).copied().max(of_another(self.rejected.get(&place)));
            return same_input(marks, false).max(same_place);
        }
        // A feed tells files apart by all their bytes, so two of them may well share a size, a time and a start.
        let marks = if run.is_each_file { &[content] } else { marks };
        same_input(marks, false).max(of_another(self.loaded_by_feed.get(&place)))
    }

    pub fn standing(&self, entry: &Entry) -> Standing {
        let Some(index) = self.index(entry.job_id) else { return Standing::Unknown };
        let run = &self.runs[index];
        let marks = run.marks.get(&xxh3_64(entry.source.as_bytes()));
        match marks.and_then(|marks| self.superseded_until(index, marks)) {
            Some(until) if entry.create_time < until => Standing::Superseded,
            _ if run.void.iter().any(|past| past.has(entry)) => Standing::Superseded,
            _ if run.is_rolled_back || run.unsettled.as_ref().is_some_and(|past| past.has(entry)) => {
                Standing::RolledBack
            }
            _ => Standing::Current,
        }
    }

    /// Whether later runs have taken the place of the run at `index`, for each of its sources.
    pub fn is_superseded(&self, index: usize) -> bool {
        let run = &self.runs[index];
        // One that was killed had ended before any later run began.
        let ended_at = run.ended_at.or(run.started_at).unwrap_or(i64::MAX - 1);
        !run.marks.is_empty()
            && run.marks.values().all(|marks| self.superseded_until(index, marks) > Some(ended_at))
    }

    /// Whether the job's present output is known to lack the good rows of the entry's run. The rows that it has
    /// may then be from a corrected copy of that run's input, which can't be told from new input.
    pub fn is_of_another_output(&self, entry: &Entry) -> bool {
        let Some(index) = self.index(entry.job_id) else { return false };
        match self.replaced_by {
            Some(last) => last != index,
            None => self.runs[index].is_preview && self.has_real_output,
        }
    }

    /// Whether the run is known, and makes its entries' ids from its own.
    pub fn has_own_ids(&self, job_id: &str) -> bool {
        self.index(job_id).is_some_and(|index| !self.runs[index].has_group)
    }

    /// The runs that may have entries from `since` on that aren't superseded.
    pub fn current_since(&self, since: i64) -> impl Iterator<Item = &PastRun> {
        let is_current = move |(index, run): &(usize, &PastRun)| {
            run.ended_at.is_none_or(|at| at >= since) && !self.is_superseded(*index)
        };
        self.runs.iter().enumerate().filter(is_current).map(|(_, run)| run)
    }
}
