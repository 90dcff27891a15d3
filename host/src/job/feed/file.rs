//! One file of a feed, read through once to know it by its bytes.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use dirtygate_collect::stamp::{self, Id};
use dirtygate_connector::{Input, Stamp, Watch};
use dirtygate_record::error::{Context, Error, Result};
use xxhash_rust::xxh3::Xxh3;

use super::list::{Listed, Stat, State};
use crate::job::Job;
use crate::job::fingerprint::FileVersion;
use crate::job::paths::Places;

pub(super) struct FeedFile {
    pub input: Input,
    pub version: FileVersion,
    /// Its line for the list, with a `job_id` of its own.
    pub listed: Listed,
}

impl FeedFile {
    pub fn read(input: Input, places: &Places, watch: &Arc<Watch>) -> Result<Self> {
        let (Some(stat), Some(version)) = (Stat::of(&input), FileVersion::of(&input)?) else {
            return Err(Error::failed(format!("can't read {}: it is not a regular file", input.name)));
        };
        let listed = Listed {
            state: State::Started,
            name: input.name.clone(),
            place: places.name(path_of(&input)),
            stat,
            digest: digest(&input, watch).or_failed(format!("can't read {}", input.name))?,
            job_id: Id::random().as_str().into(),
            at: stamp::now(),
            output: None,
            is_empty: false,
            rejected_by: None,
        };
        Ok(Self { input, version, listed })
    }

    pub fn listed_as(&self, state: State) -> Listed {
        Listed { state, ..self.listed.clone() }
    }
}

fn digest(input: &Input, watch: &Arc<Watch>) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 18, input.open(watch)?);
    let mut hasher = Xxh3::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.update(bytes);
        let read = bytes.len();
        reader.consume(read);
    }
    Ok(format!("{:032x}", hasher.digest128()))
}

/// A feed never reads standard input.
pub(super) fn path_of(input: &Input) -> &Path {
    input.path.as_deref().unwrap_or(Path::new(""))
}

/// Whether the file is no longer as it was found, or is gone.
pub(super) fn has_changed(input: &Input) -> bool {
    Stamp::at(path_of(input)) != input.stamp
}

/// The command that loads `input` whatever has become of it before, to be pasted into a shell.
pub(super) fn reload_command(job: &Job, input: &Input) -> String {
    format!("dirtygate run --reload {} {}", shell_word(path_of(input)), shell_word(&job.path))
}

fn shell_word(path: &Path) -> String {
    let text = path.display().to_string();
    let text = if text.starts_with('-') { format!("./{text}") } else { text };
    if text.chars().all(|c| c.is_alphanumeric() || "_-./+,:=@".contains(c)) {
        return text;
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
