//! The lines of `runs.jsonl`. See `docs/guarantees.md`.

use std::path::{Path, PathBuf};

use dirtygate_collect::{Counts, Group, Warnings, stamp, state};
use dirtygate_connector::Delivery;
use dirtygate_record::error::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Cut;
use crate::job::fingerprint::FileVersion;
use crate::job::{Job, Status, Summary};

/// When a run's rows become part of the output.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Commit {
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

/// A run has one line when it starts, and one each time that it stops or finishes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Line<Mark: Default = String> {
    pub job_id: String,
    /// Each source's name, and its marks. Two runs that share a mark have read the same input.
    pub sources: Vec<(String, Vec<Mark>)>,
    /// In microseconds since 1970, as are the other times.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<i64>,
    /// The fingerprint of its writer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<String>,
    /// It is the run of one file of a feed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_each_file: bool,
    /// It is resumed, and its entries past this are void.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub void_past: Option<Cut>,
    /// How it has stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// As [`Summary::groups`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Group>,
    #[serde(skip_serializing_if = "Warnings::is_empty")]
    pub warnings: Warnings,
}

fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("runs.jsonl")
}

impl<Mark: Default + DeserializeOwned> Line<Mark> {
    /// Oldest first.
    pub fn each(state_dir: &Path, visit: impl FnMut(Self)) -> Result {
        state::each_line(&path(state_dir), visit)
    }
}

impl Line {
    /// The place of the file that the run writes. The first release has it only in each source's last mark.
    pub fn output_place(&self) -> Option<&str> {
        let in_marks = || {
            let [content, _, moved] = &self.sources.first()?.1[..] else { return None };
            moved.strip_prefix(ContentMark::parse(content)?.place)?.strip_prefix(" to ")
        };
        self.output.as_deref().or_else(in_marks)
    }

    /// The line of a run that has ended short of finishing, or that has no input to finish.
    pub fn stopped(summary: &Summary) -> Self {
        Self {
            job_id: summary.job_id.clone(),
            stopped_at: Some(stamp::now()),
            counts: Some(summary.counts),
            status: Some(summary.ending.status()),
            error: summary.ending.message(),
            faults: summary.groups.clone(),
            warnings: summary.warnings.clone(),
            ..Self::default()
        }
    }

    pub fn finished(self, counts: Counts, warnings: &Warnings) -> Self {
        Self { finished_at: Some(stamp::now()), counts: Some(counts), warnings: warnings.clone(), ..self }
    }

    pub fn record(&self, state_dir: &Path) -> Result {
        state::append_line(&path(state_dir), self)
    }
}

/// The mark of a file with this size and this start at this place.
pub(crate) struct ContentMark<'a> {
    pub len: u64,
    pub start_hash: u64,
    pub place: &'a str,
}

impl<'a> ContentMark<'a> {
    pub fn text(version: &FileVersion, place: &str) -> String {
        format!("{} {:016x} at {place}", version.stamp.len, version.start_hash)
    }

    /// `None` for a mark of another kind.
    pub fn parse(text: &'a str) -> Option<Self> {
        let [len, hash, "at", place] = *text.splitn(4, ' ').collect::<Vec<_>>() else { return None };
        Some(Self { len: len.parse().ok()?, start_hash: u64::from_str_radix(hash, 16).ok()?, place })
    }
}
