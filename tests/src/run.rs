//! What a command left when it ended.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::assert_lacks;

/// The file that `--summary` writes.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
#[allow(missing_docs)] // The fields are the file's keys.
pub struct Summary {
    pub job_id: String,
    pub job_name: String,
    pub status: String,
    pub exit_code: i32,
    pub stopped_by: Option<String>,
    pub error: Option<String>,
    pub read: u64,
    pub written: u64,
    pub skipped: u64,
    pub dirty: u64,
    pub collected: u64,
    pub collect_failed: u64,
    pub pending: u64,
    pub unrecoverable: u64,
    #[serde(default)]
    pub warned: u64,
    #[serde(default)]
    pub warnings: BTreeMap<String, u64>,
    pub ignored_lines: u64,
    pub collectors: Vec<serde_json::Value>,
    #[serde(default)]
    pub files: Vec<serde_json::Value>,
}

/// A command that has ended. Its assertions chain, and show the whole run when they fail.
pub struct Run {
    /// The exit code, or 128 plus the signal that killed it.
    pub code: i32,
    /// Whether a signal killed it, as opposed to an exit with such a code.
    pub killed: bool,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    pub(crate) line: String,
    pub(crate) summary: Option<Summary>,
}

impl Run {
    /// The summary, whose counts are known to add up.
    #[track_caller]
    pub fn summary(&self) -> &Summary {
        assert!(self.summary.is_some(), "no summary was written\n{self}");
        self.summary.as_ref().unwrap()
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code && !self.killed, "expected exit {code}\n{self}");
        self
    }

    /// Asserts exit 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts how many records were written and how many were dirty.
    #[track_caller]
    pub fn counts(self, written: u64, dirty: u64) -> Self {
        assert_eq!(
            (self.summary().written, self.summary().dirty),
            (written, dirty),
            "(written, dirty)\n{self}"
        );
        self
    }

    /// Asserts that `setting` stopped the job, with the exit code that goes with it.
    #[track_caller]
    pub fn stopped_by(self, setting: &str) -> Self {
        let run = self.exits(if setting == "max-collect-failed-rows" { 4 } else { 3 });
        let summary = run.summary();
        assert_eq!(
            (summary.status.as_str(), summary.stopped_by.as_deref()),
            ("stopped", Some(setting)),
            "{run}"
        );
        run
    }

    /// Asserts that standard error holds each of the `words`.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.stderr.contains(word), "expected {word:?} on standard error\n{self}");
        }
        self
    }

    /// Asserts that `text` is in neither output, nor in the summary.
    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        assert_lacks(&format!("{}\n{}\n{:?}", self.stdout, self.stderr, self.summary), &[text]);
        self
    }

    /// The entries that were logged, each from `dirty: ` to the end of its line.
    pub fn logged(&self) -> Vec<&str> {
        let entries = self.stderr.lines().filter_map(|line| Some(&line[line.find("dirty: ")?..]));
        entries.filter(|entry| entry.contains(" | ")).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {}\n{} {}", self.line, if self.killed { "killed:" } else { "exit" }, self.code)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let tail = &text[text.floor_char_boundary(text.len().saturating_sub(4000))..];
            writeln!(f, "--- {name}\n{tail}")?;
        }
        write!(f, "--- summary\n{:?}", self.summary)
    }
}
