//! `files.jsonl`: what has become of each file of a feed. It only grows. See `docs/guarantees.md`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use dirtygate_collect::state;
use dirtygate_connector::Input;
use dirtygate_record::error::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    /// Its run is about to start. The next line says what came of that, unless the run was cut off.
    Started,
    /// That run was given up, and has left no row.
    Dropped,
    Loaded,
    /// It has the bytes of a file that is loaded.
    Copy,
    Rejected,
}

/// A file's size, the time that it was modified and the time that it changed. While all three stay, so do its bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stat(u64, (i64, i64), (i64, i64));

impl Stat {
    /// `None` unless it is a regular file.
    pub fn of(input: &Input) -> Option<Self> {
        input.stamp.map(|stamp| Self(stamp.len, stamp.modified, input.changed))
    }
}

/// One version of a file, and its state.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    pub state: State,
    /// As the glob has matched it.
    pub name: String,
    pub place: String,
    pub stat: Stat,
    /// Of all its bytes, unpacked.
    pub digest: String,
    /// Of the run that has loaded or rejected it.
    pub job_id: String,
    /// When it was taken up, in microseconds since 1970.
    pub at: i64,
    /// The place of the file that has its rows, if it is loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// It had no record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_empty: bool,
    /// It counts as loaded, though its run was cut off as it committed, and nothing tells whether it did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_doubt: bool,
    /// The place of the load that it is a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<String>,
    /// The digest of the job that has rejected it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected_by: Option<String>,
}

#[derive(Default)]
pub(super) struct FileList {
    /// `None` where no row is kept, so that what is added lasts only for this command.
    path: Option<PathBuf>,
    /// Those that are loaded, copies or rejected. The maps hold indexes into this.
    files: Vec<Listed>,
    by_name: HashMap<String, usize>,
    by_place: HashMap<String, usize>,
    /// The loads that stand: the last at each place.
    loads: HashMap<String, usize>,
    loads_by_digest: HashMap<String, Vec<usize>>,
    loads_by_output: HashMap<String, usize>,
    cut_off: Option<Listed>,
}

impl FileList {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join("files.jsonl");
        let mut list = Self::default();
        state::each_line(&path, |file| list.note(file))?;
        Ok(Self { path: Some(path), ..list })
    }

    /// For a dry run or a preview.
    pub fn in_memory(self) -> Self {
        Self { path: None, cut_off: None, ..self }
    }

    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    pub fn add(&mut self, file: Listed) -> Result {
        if let Some(path) = &self.path {
            state::append_line(path, &file)?;
        }
        self.note(file);
        Ok(())
    }

    fn note(&mut self, file: Listed) {
        let index = self.files.len();
        self.cut_off = None;
        match file.state {
            State::Started => {
                self.cut_off = Some(file);
                return;
            }
            State::Dropped => return,
            State::Loaded => {
                self.loads.insert(file.place.clone(), index);
                self.loads_by_digest.entry(file.digest.clone()).or_default().push(index);
                if let Some(output) = &file.output {
                    self.loads_by_output.insert(output.clone(), index);
                }
            }
            State::Copy | State::Rejected => {}
        }
        self.by_name.insert(file.name.clone(), index);
        self.by_place.insert(file.place.clone(), index);
        self.files.push(file);
    }

    /// The file whose run has started, and has no outcome yet.
    pub fn cut_off(&self) -> Option<&Listed> {
        self.cut_off.as_ref()
    }

    /// What is known of `input`, if it hasn't been touched since.
    pub fn unchanged(&self, input: &Input) -> Option<&Listed> {
        self.last_named(&input.name).filter(|file| Stat::of(input) == Some(file.stat))
    }

    pub fn last_named(&self, name: &str) -> Option<&Listed> {
        Some(&self.files[*self.by_name.get(name)?])
    }

    /// The last version that was seen at `place`.
    pub fn seen_at(&self, place: &str) -> Option<&Listed> {
        Some(&self.files[*self.by_place.get(place)?])
    }

    /// The load of the file at `place` that stands.
    pub fn load_at(&self, place: &str) -> Option<&Listed> {
        Some(&self.files[*self.loads.get(place)?])
    }

    /// A load of these bytes that still stands.
    pub fn load_of(&self, digest: &str) -> Option<&Listed> {
        let mut standing =
            self.loads_by_digest.get(digest)?.iter().filter_map(|&at| self.load_at(&self.files[at].place));
        standing.find(|load| load.digest == digest)
    }

    /// The file whose rows are at `output`.
    pub fn owner_of(&self, output: &str) -> Option<&Listed> {
        Some(&self.files[*self.loads_by_output.get(output)?])
    }
}
