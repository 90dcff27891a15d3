//! Entries on disk that some collector does not have yet. `docs/guarantees.md` has the format.
//!
//! Invariants:
//! - A segment is one batch in one file. It appears whole or not at all, and is durable once it does.
//! - A segment changes only by being replaced whole, and is removed once no collector is owed anything.
//! - Numbers rise, so reading segments by number gives the entries in order.
//! - Each entry has its own checksum, so damage costs only the entries that it touches.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::plugin::{Entries, entries};
use crate::state;

const VERSION: u32 = 1;
const HEADER_FRAME: &[u8; 4] = b"\xffDGH";
const ENTRY_FRAME: &[u8; 4] = b"\xffDGE";
/// The extension of a damaged segment's original.
pub(super) const DAMAGED: &str = "damaged";

/// How far an entry has got.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// A bit for each collector that has not answered for it yet.
    pub owed: u32,
    /// Some collector kept it whole.
    pub whole: bool,
    /// Some collector refused it, and it has been counted for that.
    pub failed: bool,
}

/// A batch on its way to the collectors.
pub(super) struct Parcel {
    pub job_id: String,
    /// How many entries the job had made before this batch.
    pub first: u64,
    pub entries: Arc<Entries>,
    pub progress: Vec<Progress>,
}

impl Parcel {
    pub fn owed(&self) -> u32 {
        self.progress.iter().fold(0, |owed, progress| owed | progress.owed)
    }
}

/// What is wrong with a segment, and how many entries that is known to have cost.
pub(super) struct Damage {
    pub what: String,
    pub lost: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Header {
    version: u32,
    job_id: String,
    first: u64,
    /// What the bits of `owed` stand for.
    collectors: Vec<String>,
    entries: usize,
}

/// A folder of segments.
pub(super) struct Spool {
    pub folder: PathBuf,
    /// The job's collectors, in the order of their bits.
    collectors: Vec<String>,
    next: u64,
}

impl Spool {
    /// Also returns the segments that are there, oldest first. Creates nothing.
    pub fn open(folder: PathBuf, collectors: Vec<String>) -> Result<(Self, Vec<PathBuf>)> {
        let files = numbered_files(&folder)?;
        // A kill left these half-written. No checkpoint covers them, and they hold records.
        for (_, path) in files.iter().filter(|(_, path)| path.extension() == Some("tmp".as_ref())) {
            fs::remove_file(path).or_failed(path.display())?;
        }
        let next = files.last().map_or(1, |(number, _)| number + 1);
        let segments =
            files.into_iter().map(|(_, path)| path).filter(|path| path.extension() == Some("seg".as_ref()));
        Ok((Self { folder, collectors, next }, segments.collect()))
    }

    /// How many of the first `made` entries of a job were lost with the segments that are kept as `.damaged`.
    pub fn lost(&self, job_id: &str, made: u64) -> Result<u64> {
        let aside = numbered_files(&self.folder)?
            .into_iter()
            .filter(|(_, path)| path.extension() == Some(DAMAGED.as_ref()));
        aside
            .map(|(_, path)| {
                let (parcel, damage) = self.read(&path)?;
                let is_own = parcel.job_id == job_id && parcel.first < made;
                Ok(damage.filter(|_| is_own).map_or(0, |damage| damage.lost))
            })
            .sum()
    }

    /// The bytes of a segment with the entries of `parcel` that are still owed.
    pub fn encode(&self, parcel: &Parcel) -> Vec<u8> {
        let owed = || parcel.progress.iter().enumerate().filter(|(_, progress)| progress.owed != 0);
        let header = Header {
            version: VERSION,
            job_id: parcel.job_id.clone(),
            first: parcel.first,
            collectors: self.collectors.clone(),
            entries: owed().count(),
        };
        let mut out = Vec::new();
        frame(HEADER_FRAME, &mut out, |out| serde_json::to_writer(out, &header).expect("plain data"));
        for (index, progress) in owed() {
            frame(ENTRY_FRAME, &mut out, |out| {
                out.extend_from_slice(&progress.owed.to_le_bytes());
                out.push(u8::from(progress.whole) | u8::from(progress.failed) << 1);
                entries::encode(parcel.entries.get(index), out);
            });
        }
        out
    }

    pub fn add(&mut self, segment: &[u8]) -> Result<PathBuf> {
        let path = self.folder.join(format!("{:012}.seg", self.next));
        let added = state::create_private_dir(&self.folder).and_then(|()| state::replace(&path, segment));
        added.or_failed(format_args!("can't write {}", path.display()))?;
        self.next += 1;
        Ok(path)
    }

    /// Reads what is intact of a segment, and says what is not. Entries owed to a collector that the job
    /// no longer has are owed to all that it has now.
    pub fn read(&self, path: &Path) -> Result<(Parcel, Option<Damage>)> {
        let bytes = fs::read(path).or_failed(path.display())?;
        let (mut header, mut entries, mut progress) = (None::<Header>, Entries::default(), Vec::new());
        let (mut rest, mut damaged) = (bytes.as_slice(), false);
        while !rest.is_empty() {
            match unframe(&mut rest) {
                Some((kind, body)) if kind == HEADER_FRAME => {
                    header =
                        serde_json::from_slice(body).ok().filter(|header: &Header| header.version <= VERSION);
                    if header.is_none() {
                        let path = path.display();
                        return Err(Error::failed(format!(
                            "{path} was written by a newer dirtygate; upgrade"
                        )));
                    }
                }
                Some((_, &[a, b, c, d, flags, ref body @ ..]))
                    if let Some(entry) = entries::decode(&mut { body }) =>
                {
                    let owed = self.current_bits(u32::from_le_bytes([a, b, c, d]), header.as_ref());
                    progress.push(Progress { owed, whole: flags & 1 != 0, failed: flags & 2 != 0 });
                    entries.push(&entry);
                }
                _ => {
                    damaged = true;
                    let next = memchr::memmem::find(rest.get(1..).unwrap_or_default(), &ENTRY_FRAME[..3]);
                    rest = &rest[next.map_or(rest.len(), |at| at + 1)..];
                }
            }
        }
        let intact = entries.len();
        let damage = match &header {
            Some(header) if header.entries == intact && !damaged => None,
            Some(header) => Some(format!(
                "{} of its {} entries are lost",
                header.entries.saturating_sub(intact),
                header.entries
            )),
            None => Some(format!("its header is lost, and {intact} entries are intact")),
        };
        let Header { job_id, first, entries: had, .. } = header.unwrap_or_default();
        let damage = damage.map(|what| Damage { what, lost: had.saturating_sub(intact) as u64 });
        Ok((Parcel { job_id, first, entries: Arc::new(entries), progress }, damage))
    }

    fn current_bits(&self, owed: u32, header: Option<&Header>) -> u32 {
        let all = u32::MAX >> (32 - self.collectors.len());
        let Some(header) = header else { return all };
        let names = header.collectors.iter().take(32).enumerate().filter(|(bit, _)| owed & 1 << bit != 0);
        let bits = names
            .map(|(_, name)| self.collectors.iter().position(|now| now == name).map_or(all, |bit| 1 << bit));
        bits.fold(0, |bits, bit| bits | bit)
    }
}

/// The files of a spool's folder with their numbers, in order.
fn numbered_files(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let files = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        files => files.and_then(Iterator::collect).or_failed(folder.display())?,
    };
    let numbered = |path: PathBuf| Some((path.file_stem()?.to_str()?.parse().ok()?, path));
    let mut files: Vec<_> = files.iter().filter_map(|file| numbered(file.path())).collect();
    files.sort();
    Ok(files)
}

/// A frame is its kind, its body's length, a CRC-32 of the body, and the body.
fn frame(kind: &[u8; 4], out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(kind);
    out.extend_from_slice(&[0; 8]);
    let start = out.len();
    body(out);
    let words = [(out.len() - start) as u32, crc32fast::hash(&out[start..])].map(u32::to_le_bytes);
    out[start - 8..start].copy_from_slice(words.as_flattened());
}

/// Takes an intact frame off the front of `bytes`.
fn unframe<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8; 4], &'a [u8])> {
    let (kind, rest) =
        bytes.split_first_chunk::<4>().filter(|(kind, _)| [HEADER_FRAME, ENTRY_FRAME].contains(kind))?;
    let (len, rest) = rest.split_first_chunk()?;
    let (crc, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    (crc32fast::hash(body) == u32::from_le_bytes(*crc) && !body.is_empty()).then(|| {
        *bytes = rest;
        (kind, body)
    })
}
