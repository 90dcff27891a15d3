//! The checkpoint: how far a run has durably come, and what it was reading. See `docs/guarantees.md`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::dirty::{Carryover, Counts};
use crate::error::{Context, Error, Result};
use crate::proof::{Checksum, Stamp};
use crate::reader::Input;
use crate::record::Position;
use crate::state;

const VERSION: u32 = 1;
const FILE: &str = "checkpoint.json";
/// A file is known by its size, its time, and a hash of this much of its start.
const HASHED_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    Running,
    /// The run has ended short of its input, and has written nothing past this checkpoint.
    Stopped,
    /// All is stored, and the output is about to be put in place.
    Finishing,
    Finished,
}

/// What must stay the same for a run to be resumed: each part's name, as a message would say it, and its state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Fingerprint(pub Vec<(String, String)>);

impl Fingerprint {
    pub fn add(&mut self, part: impl Into<String>, state: impl ToString) {
        self.0.push((part.into(), state.to_string()));
    }

    pub fn add_input(&mut self, input: &Input) -> Result {
        let state = |(path, Stamp { len, modified: (seconds, nanoseconds), .. })| {
            let mut start = Vec::new();
            File::open(path)?.take(HASHED_BYTES).read_to_end(&mut start)?;
            io::Result::Ok(format!("{len} {seconds}.{nanoseconds:09} {:016x}", xxh3_64(&start)))
        };
        let state = input.path.as_deref().zip(input.stamp).map(state).transpose();
        self.add(
            format!("the input {}", input.name),
            state.or_failed(format!("can't read {}", input.name))?.unwrap_or_default(),
        );
        Ok(())
    }

    /// The first thing that differs from `earlier`, in words.
    pub fn change_since(&self, earlier: &Self) -> Option<String> {
        fn states(print: &Fingerprint) -> std::collections::HashMap<&String, &String> {
            print.0.iter().map(|(part, state)| (part, state)).collect()
        }
        let (now, before) = (states(self), states(earlier));
        let changed = self.0.iter().find_map(|(part, state)| match before.get(part) {
            Some(was) => (*was != state).then(|| format!("{part} has changed")),
            None => Some(format!("{part} is new")),
        });
        changed.or_else(|| {
            earlier
                .0
                .iter()
                .find(|(part, _)| !now.contains_key(part))
                .map(|(part, _)| format!("{part} is gone"))
        })
    }
}

/// How far a run has come. A table keeps this too, in the transaction of its rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub counts: Counts,
    pub consecutive: u64,
    #[serde(default)]
    pub carryover: Carryover,
    /// The last settled record.
    pub position: Option<Position>,
    /// The output's columns, once they are fixed.
    pub columns: Option<Vec<String>>,
    /// The columns of a table that were read with their offsets.
    pub with_offsets: Vec<String>,
}

impl Progress {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data")
    }

    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).or_config(
            "can't resume: the run's row in dirtygate_checkpoint is damaged; pass --restart to start over",
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    version: u32,
    pub job_id: String,
    pub phase: Phase,
    pub fingerprint: Fingerprint,
    pub progress: Progress,
    /// The start of the output that it covers. A checkpoint may lack the CRC-32.
    pub output_bytes: u64,
    pub output_crc32: Option<u32>,
}

impl Checkpoint {
    pub fn new(job_id: &str, fingerprint: Fingerprint) -> Self {
        Self {
            version: VERSION,
            job_id: job_id.into(),
            phase: Phase::Running,
            fingerprint,
            progress: Progress::default(),
            output_bytes: 0,
            output_crc32: None,
        }
    }

    pub fn output(&self) -> Option<Checksum> {
        self.output_crc32.map(|crc32| Checksum { len: self.output_bytes, crc32 })
    }

    pub fn remove(state_dir: &Path) -> Result {
        let path = state_dir.join(FILE);
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| state::sync_parent(&path)).or_failed(path.display()),
        }
    }

    pub fn load(state_dir: &Path) -> Result<Option<Self>> {
        let path = state_dir.join(FILE);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.or_failed(path.display())?,
        };
        let unusable = |why| {
            Error::config(format!("can't resume: {} {why}; pass --restart to start over", path.display()))
        };
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        if serde_json::from_slice(&bytes).is_ok_and(|Versioned { version }| version > VERSION.into()) {
            return Err(unusable("was written by a newer dirtygate"));
        }
        serde_json::from_slice(&bytes).map(Some).map_err(|_| unusable("is damaged"))
    }

    pub fn save(&self, state_dir: &Path) -> Result {
        let (path, json) = (state_dir.join(FILE), serde_json::to_vec(self).expect("plain data"));
        state::replace(&path, &json).or_failed(format!("can't write {}", path.display()))
    }
}
