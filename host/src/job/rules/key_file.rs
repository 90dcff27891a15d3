//! `unique-keys/JOB_ID.keys`: the keys that one run's records have taken, in order. See `docs/guarantees.md`.
//!
//! Invariant: a length that saved progress names is synced, and ends a frame.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use dirtygate_check::rules::KeyColumn;
use dirtygate_collect::state;
use dirtygate_keys::varint;
use dirtygate_record::error::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::KEYS_FOLDER;
use super::taken::At;

pub(super) const EXTENSION: &str = "keys";
const VERSION: u32 = 1;
/// A body's length in 64 bits, and its CRC-32.
const FRAME_HEAD: usize = 12;
const HEADER: u8 = b'H';
const KEYS: u8 = b'K';
/// The run went on without the rule of one kind of key, so it has only some of those.
const GIVEN_UP: u8 = b'G';
/// The run has finished, so no key is missing.
const END: u8 = b'E';

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// The columns of each kind of key.
    keys: Vec<Vec<KeyColumn>>,
}

pub(super) struct StoredKey<'a> {
    /// Its place in the header.
    pub kind: usize,
    pub bytes: &'a [u8],
    pub at: At,
    /// The writer has refused its record, so no row has it.
    pub is_refused: bool,
}

impl<'a> StoredKey<'a> {
    /// Its place is stored as the distance from the `last`, which then moves on.
    #[inline(always)]
    fn encode(&self, last: &mut u64, out: &mut Vec<u8>) {
        varint::push((self.kind as u64) << 1 | u64::from(self.is_refused), out);
        varint::push_bytes(self.bytes, out);
        let number = self.at.to_number();
        varint::push(number.wrapping_sub(std::mem::replace(last, number)), out);
    }

    fn decode(last: &mut u64, body: &mut &'a [u8]) -> Option<Self> {
        let kind_and_mark = varint::take(body)?;
        let bytes = varint::take_bytes(body)?;
        *last = last.wrapping_add(varint::take(body)?);
        let at = At::from_number(*last);
        Some(Self { kind: (kind_and_mark >> 1) as usize, bytes, at, is_refused: kind_and_mark & 1 == 1 })
    }
}

/// A `job_id` may come from an entry that someone has edited, and is then no path.
pub(super) fn path_of(state_dir: &Path, job_id: &str) -> PathBuf {
    let name: String =
        job_id.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    state_dir.join(KEYS_FOLDER).join(format!("{name}.{EXTENSION}"))
}

pub(crate) fn has_key_file(state_dir: &Path, job_id: &str) -> bool {
    path_of(state_dir, job_id).exists()
}

pub(super) struct KeyFileWriter {
    path: PathBuf,
    /// From the first write on.
    file: Option<File>,
    /// The frames after the first `written` bytes.
    unwritten: Vec<u8>,
    written: u64,
    synced: u64,
}

impl KeyFileWriter {
    pub fn new(path: PathBuf, keys: Vec<Vec<KeyColumn>>) -> Self {
        let mut writer = Self::after(path, 0);
        let header = Header { version: VERSION, keys };
        writer.push_frame(HEADER, |body| serde_json::to_writer(body, &header).expect("plain data"));
        writer
    }

    /// Goes on after the first `len` bytes.
    pub fn after(path: PathBuf, len: u64) -> Self {
        Self { path, file: None, unwritten: Vec::new(), written: len, synced: len }
    }

    pub fn len(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    fn push_frame(&mut self, kind: u8, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = self.unwritten.len();
        self.unwritten.extend([0; FRAME_HEAD]);
        self.unwritten.push(kind);
        fill(&mut self.unwritten);
        let (head, body) = self.unwritten[start..].split_at_mut(FRAME_HEAD);
        head[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
        head[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    }

    /// It can't fail, so it may follow a write of rows that progress has yet to cover.
    pub fn push<'k>(&mut self, source: &str, keys: impl Iterator<Item = StoredKey<'k>>) {
        self.push_frame(KEYS, |body| {
            varint::push_bytes(source.as_bytes(), body);
            let mut last = 0;
            keys.for_each(|key| key.encode(&mut last, body));
        });
    }

    pub fn give_up(&mut self, kind: usize) {
        self.push_frame(GIVEN_UP, |body| varint::push(kind as u64, body));
    }

    pub fn end(&mut self) -> Result {
        self.push_frame(END, |_| {});
        self.sync()
    }

    fn open(&self) -> io::Result<File> {
        state::create_private_dir(self.path.parent().expect("a folder"))?;
        let file = state::private_file().open(&self.path)?;
        file.set_len(self.written)?;
        state::sync_parent(&self.path)?;
        Ok(file)
    }

    fn try_write(&mut self) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.open()?,
        };
        let file = self.file.insert(file);
        file.write_all_at(&self.unwritten, self.written)?;
        self.written += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(file)
    }

    pub fn write(&mut self) -> Result {
        let written = self.try_write().map(drop);
        written.or_failed(format_args!("can't write {}", self.path.display()))
    }

    pub fn sync(&mut self) -> Result {
        if self.synced < self.len() {
            let synced = self.try_write().and_then(File::sync_data);
            synced.or_failed(format_args!("can't write {}", self.path.display()))?;
            self.synced = self.written;
        }
        Ok(())
    }

    /// A file that stays is removed by a later command.
    pub fn remove(self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// How much of a file must be intact.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// So many bytes, and the rest doesn't count.
    Until(u64),
    /// All of it, up to the frame that says that its run has finished.
    Whole,
    /// All but its last frame, which a kill may have torn.
    AsFarAsItGoes,
}

pub(super) struct KeyFileReader {
    path: PathBuf,
    file: BufReader<File>,
    extent: Extent,
    /// The bytes that are yet to be read.
    left: u64,
    body: Vec<u8>,
    /// The columns of each kind of key.
    pub kinds: Vec<Vec<KeyColumn>>,
}

impl KeyFileReader {
    /// A file that is missing or damaged is an error of the kind `Config`, since trying again won't help.
    pub fn open(path: PathBuf, extent: Extent) -> Result<Self> {
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::config(format!("{} is missing", path.display())));
            }
            file => file.or_failed(path.display())?,
        };
        let len = file.metadata().or_failed(path.display())?.len();
        let left = if let Extent::Until(covered) = extent { covered } else { len };
        let mut reader =
            Self { path, file: BufReader::new(file), extent, left, body: Vec::new(), kinds: Vec::new() };
        if left > len || reader.next_frame()? != Some(HEADER) {
            return Err(reader.damaged());
        }
        match serde_json::from_slice(&reader.body[1..]) {
            Ok(Header { version: VERSION, keys }) => Ok(Self { kinds: keys, ..reader }),
            _ => Err(Error::config(format!("{} was written by a newer dirtygate", reader.path.display()))),
        }
    }

    fn damaged(&self) -> Error {
        Error::config(format!("{} is damaged", self.path.display()))
    }

    /// Reads a frame's body, and returns its kind. `None` at the end.
    fn next_frame(&mut self) -> Result<Option<u8>> {
        if self.left == 0 {
            return Ok(None);
        }
        match self.read_frame().or_failed(self.path.display())? {
            true => Ok(self.body.first().copied()),
            false if self.left == 0 && matches!(self.extent, Extent::AsFarAsItGoes) => Ok(None),
            false => Err(self.damaged()),
        }
    }

    /// Says whether it is intact.
    fn read_frame(&mut self) -> io::Result<bool> {
        let Some(after_head) = std::mem::take(&mut self.left).checked_sub(FRAME_HEAD as u64) else {
            return Ok(false);
        };
        let (mut len, mut crc32) = ([0; 8], [0; 4]);
        self.file.read_exact(&mut len)?;
        self.file.read_exact(&mut crc32)?;
        let len = u64::from_le_bytes(len);
        let Some(after_body) = after_head.checked_sub(len) else { return Ok(false) };
        self.left = after_body;
        self.body.resize(len as usize, 0);
        self.file.read_exact(&mut self.body)?;
        Ok(len > 0 && crc32fast::hash(&self.body) == u32::from_le_bytes(crc32))
    }

    /// Shows `visit` each key with its source. Returns the kinds that were given up.
    pub fn each(mut self, mut visit: impl FnMut(&str, StoredKey) -> Result) -> Result<Vec<usize>> {
        let mut given_up = Vec::new();
        while let Some(frame) = self.next_frame()? {
            let mut body = &self.body[1..];
            if frame == END {
                return Ok(given_up);
            }
            if frame == GIVEN_UP {
                given_up.push(varint::take(&mut body).ok_or_else(|| self.damaged())? as usize);
                continue;
            }
            let source = varint::take_bytes(&mut body).and_then(|name| str::from_utf8(name).ok());
            let source = source.ok_or_else(|| self.damaged())?;
            let mut last = 0;
            while !body.is_empty() {
                visit(source, StoredKey::decode(&mut last, &mut body).ok_or_else(|| self.damaged())?)?;
            }
        }
        if let Extent::Whole = self.extent { Err(self.damaged()) } else { Ok(given_up) }
    }
}
