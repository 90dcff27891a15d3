//! The files that some runs have loaded, as far as their marks tell: by size, time, place and first 64 KiB.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use dirtygate_connector::Input;
use dirtygate_record::error::Result;

use super::{ContentMark, Line};
use crate::job::fingerprint::{FileVersion, hash_start};

/// One file, as a run has loaded it.
pub(crate) struct Load {
    pub job_id: String,
    /// As its entries have it.
    pub name: String,
    pub place: String,
    /// When the run finished.
    pub at: i64,
    /// A [`FileVersion`], as text.
    pub version: String,
}

#[derive(Default)]
pub(crate) struct Loads {
    /// By size and the hash of the start.
    by_content: HashMap<(u64, u64), Vec<Load>>,
    /// The size and that hash of the last load at each place.
    by_place: HashMap<String, (u64, u64)>,
    names: HashSet<String>,
}

impl Loads {
    /// Of the lines for which `counts` holds. A preview loads nothing, and neither does a run that read nothing.
    pub fn read(state_dir: &Path, counts: impl Fn(&Line) -> bool) -> Result<Self> {
        let mut loads = Self::default();
        Line::each(state_dir, |line: Line| {
            if !line.is_preview && line.counts.is_none_or(|counts| counts.read > 0) && counts(&line) {
                loads.add(line);
            }
        })?;
        Ok(loads)
    }

    fn add(&mut self, line: Line) {
        for (name, marks) in line.sources {
            let [content, version, ..] = &marks[..] else { continue };
            let Some(ContentMark { len, start_hash, place }) = ContentMark::parse(content) else { continue };
            self.by_place.insert(place.into(), (len, start_hash));
            self.names.insert(name.clone());
            let alike = self.by_content.entry((len, start_hash)).or_default();
            alike.retain(|load| load.place != place);
            alike.push(Load {
                job_id: line.job_id.clone(),
                name,
                place: place.into(),
                at: line.finished_at.unwrap_or(i64::MAX),
                version: version.clone(),
            });
        }
    }

    /// Those with this size and this start, at any place.
    pub fn like(&self, version: &FileVersion) -> &[Load] {
        self.by_content.get(&(version.stamp.len, version.start_hash)).map_or(&[], Vec::as_slice)
    }

    /// Whether a file was loaded at this place or under this name, whatever it held.
    pub fn has_file(&self, place: &str, name: &str) -> bool {
        self.by_place.contains_key(place) || self.names.contains(name)
    }

    /// Whether `input` is the file that was last loaded at its `place`, with more at its end.
    pub fn has_grown(&self, input: &Input, place: &str) -> Result<bool> {
        match (self.by_place.get(place), input.stamp) {
            (Some(&(len, start_hash)), Some(stamp)) if (1..stamp.len).contains(&len) => {
                Ok(hash_start(input, len)? == start_hash)
            }
            _ => Ok(false),
        }
    }
}
