//! A set of keys in bounded memory. What doesn't fit goes to a file that has no name, so no kill leaves it behind.
//!
//! Invariant: a hash only says where to look. Two keys are the same only if their bytes are.

#![allow(missing_docs, reason = "no public API; what a name can't say is documented")]

mod arena;
mod filter;
mod memory;
#[cfg(test)]
mod model_tests;
mod pages;
mod spill;
pub mod varint;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use dirtygate_record::error::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::memory::MemoryTable;
use self::spill::Spill;

/// A key's bucket is loaded so many keys before its turn.
pub const FAR_AHEAD: usize = 16;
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
        varint::push(self.tag, buffer);
        buffer.extend_from_slice(self.bytes);
        buffer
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
    /// Each is made when it is first needed.
    table: Option<MemoryTable>,
    spill: Option<Spill>,
    /// What each may take of the memory.
    table_bytes: usize,
    spill_bytes: usize,
    folder: PathBuf,
}

impl KeySet {
    /// It takes at most `memory` bytes, or about 3 MiB if that is more. The rest goes into `folder`.
    pub fn new(memory: usize, folder: &Path) -> Self {
        let table_bytes = memory / 8 * 5;
        Self {
            table: None,
            spill: None,
            table_bytes: table_bytes.max(MIN_TABLE_BYTES),
            spill_bytes: (memory - table_bytes).max(MIN_SPILL_BYTES),
            folder: folder.into(),
        }
    }

    /// The bytes that it takes now.
    pub fn memory(&self) -> usize {
        self.table.as_ref().map_or(0, MemoryTable::memory)
            + self.spill.as_ref().map_or(0, |_| self.spill_bytes)
    }

    fn failed(&self, error: &redb::Error) -> Error {
        Error::failed(format!(
            "can't keep the rules' keys in memory and in {}: {error}",
            self.folder.display()
        ))
    }

    /// Has the processor load where a key would be, whose turn comes [`FAR_AHEAD`] keys from now.
    #[inline(always)]
    pub fn prefetch(&self, key: Key) {
        if let Some(table) = &self.table {
            table.prefetch_bucket(key);
        }
        if let Some(spill) = &self.spill {
            spill.prefetch(key);
        }
    }

    pub fn get(&self, key: Key) -> Result<Option<Place>> {
        match self.table.as_ref().and_then(|table| table.find(key)) {
            Some(stored) => Ok(Some(stored.place())),
            None => self.get_spilled(key),
        }
    }

    /// The indexes of those of the `keys` that it lacks.
    pub fn missing(&self, keys: &[Key]) -> Result<Vec<usize>> {
        let not_in_memory = match &self.table {
            Some(table) => table.missing(keys),
            None => (0..keys.len()).collect(),
        };
        let mut missing = Vec::new();
        for index in not_in_memory {
            if self.get_spilled(keys[index])?.is_none() {
                missing.push(index);
            }
        }
        Ok(missing)
    }

    #[inline(always)]
    fn get_spilled(&self, key: Key) -> Result<Option<Place>> {
        match &self.spill {
            Some(spill) if spill.may_have(key) => spill.get(key).map_err(|error| self.failed(&error)),
            _ => Ok(None),
        }
    }

    /// Adds a key, unless it has it. Says whether it was new.
    #[inline(always)]
    pub fn add(&mut self, key: Key, place: Place) -> Result<bool> {
        while self.get_spilled(key)?.is_none() {
            match &mut self.table {
                Some(table) if table.has_room_for(key) => return Ok(table.add(key, place)),
                _ => self.make_room(key).map_err(|error| self.failed(&error))?,
            }
        }
        Ok(false)
    }

    /// For a set that is complete: makes a look on disk one read, and not one for each time that memory was full.
    pub fn compact(&mut self) -> Result {
        let compacted = self.spill.as_mut().map_or(Ok(()), Spill::merge_all);
        compacted.map_err(|error| self.failed(&error))
    }

    #[cold]
    fn make_room(&mut self, key: Key) -> std::result::Result<(), redb::Error> {
        if let Some(table) = &mut self.table {
            table.try_to_grow()?;
            if table.has_room_for(key) {
                return Ok(());
            }
            let spill = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert(Spill::create(&self.folder, self.spill_bytes)?),
            };
            spill.add(table.sorted())?;
        }
        self.table = Some(MemoryTable::new(self.table_bytes, key)?);
        Ok(())
    }
}
