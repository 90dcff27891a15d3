//! The checkpoint: how far a run has durably come, and what it was reading. See `docs/guarantees.md`.

use std::io;
use std::path::Path;

use dirtygate_collect::{stamp, state};
use dirtygate_connector::{Edition, Phase, Progress, ResumeToken};
use dirtygate_record::error::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::fingerprint::{EACH_FILE, Fingerprint};
use super::history::Cut;

const VERSION: u32 = 1;
const FILE: &str = "checkpoint.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    version: u32,
    pub job_id: String,
    pub phase: Phase,
    /// In microseconds since 1970. It gives `current_date`.
    #[serde(default = "stamp::now")]
    pub started_at: i64,
    pub(super) fingerprint: Fingerprint,
    #[serde(default)]
    pub edition: Edition,
    /// The load is one transaction, so `progress` covers no row unless that was committed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_atomic: bool,
    /// The digests of the references' keys that its records were held to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<u64>,
    /// How many resumes have made entries void, and past what the last one has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voided: Option<(u32, Cut)>,
    /// In a run that is cut into parts, how many pieces may have a row in the writer's `dirtygate_checkpoint`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub pieces: usize,
    pub progress: Progress,
    #[serde(flatten)]
    pub output: ResumeToken,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Checkpoint {
    pub(super) fn new(job_id: &str, fingerprint: Fingerprint) -> Self {
        Self {
            version: VERSION,
            job_id: job_id.into(),
            phase: Phase::Running,
            started_at: stamp::now(),
            fingerprint,
            edition: Edition::LATEST,
            is_atomic: false,
            references: Vec::new(),
            voided: None,
            pieces: 0,
            progress: Progress::default(),
            output: ResumeToken::default(),
        }
    }

    /// Whether it is of a run on a cluster.
    pub fn is_in_parts(&self) -> bool {
        self.pieces > 0
    }

    /// Whether it is of one file of a feed.
    pub fn is_each_file(&self) -> bool {
        self.fingerprint.input.iter().any(|(name, _)| name == EACH_FILE)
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

    pub fn load_unfinished(state_dir: &Path) -> Result<Option<Self>> {
        Ok(Self::load(state_dir)?.filter(|last| last.phase != Phase::Finished))
    }

    pub fn save(&self, state_dir: &Path) -> Result {
        let path = state_dir.join(FILE);
        let json = serde_json::to_vec(self).expect("plain data");
        state::replace(&path, &json).or_failed(format!("can't write {}", path.display()))
    }
}
