//! The keys that are in memory, one after the other, each with its place. A key is known by where it starts.

use std::io;

use dirtygate_record::is_same;

use crate::pages::{Pages, prefetch};
use crate::{Key, Place, varint};

/// The most that four numbers take beside a key's bytes.
const OVERHEAD: usize = 4 * varint::MAX_BYTES;

/// The most that `key` takes.
#[inline(always)]
pub(crate) fn room_for(key: Key) -> usize {
    key.bytes.len() + OVERHEAD
}

pub(crate) struct Stored<'a> {
    pub tag: u64,
    pub bytes: &'a [u8],
    /// The encoded place, and whatever follows that.
    rest: &'a [u8],
}

impl Stored<'_> {
    #[inline(always)]
    pub fn is(&self, key: Key) -> bool {
        self.tag == key.tag && is_same(self.bytes, key.bytes)
    }

    pub fn place(mut self) -> Place {
        Place::decode(&mut self.rest).expect("a place")
    }
}

pub(crate) struct Arena {
    bytes: Pages<u8>,
    used: usize,
}

impl Arena {
    pub fn new(capacity: usize) -> io::Result<Self> {
        Ok(Self { bytes: Pages::new(capacity)?, used: 0 })
    }

    #[inline(always)]
    pub fn used(&self) -> usize {
        self.used
    }

    #[inline(always)]
    pub fn get(&self, start: u32) -> Stored<'_> {
        let mut rest = &self.bytes[start as usize..];
        let tag = varint::take(&mut rest).expect("a tag");
        let bytes = varint::take_bytes(&mut rest).expect("a key");
        Stored { tag, bytes, rest }
    }

    /// All of a short key.
    #[inline(always)]
    pub fn prefetch(&self, start: u32) {
        if let Some([first, .., last]) = self.bytes[start as usize..].first_chunk::<32>() {
            prefetch(first);
            prefetch(last);
        }
    }

    /// It has [`room_for`] the key. Returns its start.
    #[inline(always)]
    pub fn push(&mut self, key: Key, place: Place) -> u32 {
        let start = self.used;
        let mut room = &mut self.bytes[start..];
        varint::write(key.tag, &mut room);
        varint::write(key.bytes.len() as u64, &mut room);
        room.split_off_mut(..key.bytes.len()).expect("room for a key").copy_from_slice(key.bytes);
        varint::write(place.source, &mut room);
        varint::write(place.number, &mut room);
        let left = room.len();
        self.used = self.bytes.len() - left;
        start as u32
    }
}
