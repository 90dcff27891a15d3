//! A set of keys in bounded memory. What doesn't fit goes to a file that has no name, so no kill leaves it behind.
//!
//! Invariant: a hash only says where to look. Two keys are the same only if their bytes are.

#![allow(missing_docs, reason = "no public API; what a name can't say is documented")]

mod filter;
mod memory;
#[cfg(test)]
mod model_tests;
mod spill;
pub mod varint;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use dirtygate_record::error::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::memory::MemoryTable;
use self::spill::Spill;

/// With more at once, the first would have left the processor's caches before they are used.
pub const PREFETCH_KEYS: usize = 64;
/// With less, each part would cost more in time than it saves in memory.
const MIN_TABLE_BYTES: usize = 32 << 10;
const MIN_SPILL_BYTES: usize = 3 << 20;

/// Random, so that no input can be made to collide.
static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// Keeps the keys of different owners apart in one set.
    tag: u64,
    bytes: &'a [u8],
    hash: u64,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn new(tag: u64, bytes: &'a [u8]) -> Self {
        Self { tag, bytes, hash: xxh3_64_with_seed(bytes, SEED.wrapping_add(tag)) | 1 << 32 }
    }

    /// Never 0, since `new` sets its last bit.
    #[inline(always)]
    fn short_hash(&self) -> u32 {
        (self.hash >> 32) as u32
    }

    /// As the tables on disk have it. The hash comes first, since keys in memory are nearly in its order already.
    fn sort_key<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        buffer.extend_from_slice(&self.short_hash().to_be_bytes());
        self.encode(buffer);
        buffer
    }

    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        varint::push(self.tag, out);
        varint::push_bytes(self.bytes, out);
    }
}

/// Where a key was first seen, in two numbers of the owner's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub source: u64,
    pub number: u64,
}

impl Place {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        varint::push(self.source, out);
        varint::push(self.number, out);
    }

    #[inline]
    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { source: varint::take(bytes)?, number: varint::take(bytes)? })
    }
}

/// Threads can look keys up in it at the same time.
pub struct KeySet {
    table: MemoryTable,
    spill: Option<Spill>,
    /// What the spill may take of the memory, once there is one.
    spill_bytes: usize,
    folder: PathBuf,
}

impl KeySet {
    /// It takes at most `memory` bytes, or about 3 MiB if that is more. The rest goes into `folder`.
    pub fn new(memory: usize, folder: &Path) -> Self {
        let table_bytes = memory / 8 * 5;
        Self {
            table: MemoryTable::new(table_bytes.max(MIN_TABLE_BYTES)),
            spill: None,
            spill_bytes: (memory - table_bytes).max(MIN_SPILL_BYTES),
            folder: folder.into(),
        }
    }

    /// The bytes that it takes now.
    pub fn memory(&self) -> usize {
        self.table.memory() + if self.spill.is_some() { self.spill_bytes } else { 0 }
    }

    fn failed(&self, error: &redb::Error) -> Error {
        Error::failed(format!("can't keep the keys past rules-memory in {}: {error}", self.folder.display()))
    }

    /// Has the processor load what `get` will need for these keys, of which there are at most [`PREFETCH_KEYS`].
    /// Loads that follow each other closely wait for memory together.
    #[inline]
    pub fn prefetch(&self, keys: &[Key]) {
        self.table.prefetch(keys);
        if let Some(spill) = &self.spill {
            for &key in keys {
                std::hint::black_box(spill.may_have(key));
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Result<Option<Place>> {
        match (self.table.get(key), &self.spill) {
            (None, Some(spill)) if spill.may_have(key) => spill.get(key).map_err(|error| self.failed(&error)),
            (found, _) => Ok(found),
        }
    }

    /// Adds a key that it doesn't have.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, place: Place) -> Result {
        if !self.table.has_room_for(key) {
            self.make_room(key).map_err(|error| self.failed(&error))?;
        }
        self.table.insert(key, place);
        Ok(())
    }

    /// Adds a key, unless it has it. Says whether it was new.
    pub fn add(&mut self, key: Key, place: Place) -> Result<bool> {
        let is_new = self.get(key)?.is_none();
        if is_new {
            self.insert(key, place)?;
        }
        Ok(is_new)
    }

    /// For a set that is complete: makes a look on disk one read, and not one for each time that memory was full.
    pub fn compact(&mut self) -> Result {
        let compacted = self.spill.as_mut().map_or(Ok(()), Spill::merge_all);
        compacted.map_err(|error| self.failed(&error))
    }

    #[cold]
    fn make_room(&mut self, key: Key) -> std::result::Result<(), redb::Error> {
        while !self.table.make_room(key) {
            let spill = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert(Spill::create(&self.folder, self.spill_bytes)?),
            };
            spill.add(self.table.sorted())?;
            self.table.clear();
        }
        Ok(())
    }
}
