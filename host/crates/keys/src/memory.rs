//! The keys that are in memory: a hash table of cache lines, over an arena that holds each key and its place.
//!
//! A look at a key mostly waits for memory. So unlike the standard table, this one can be told which keys come next.

use std::io;

use dirtygate_record::is_same;
use wide::u32x8;

use crate::pages::{Pages, prefetch};
use crate::{Key, Place, varint};

/// The most that four numbers take beside a key's bytes.
const OVERHEAD: usize = 4 * varint::MAX_BYTES;
const SLOTS: usize = 8;
/// The table grows once it has this many keys for each bucket.
const MAX_LOAD: usize = 6;
const FIRST_BITS: u32 = 5;

/// Each key's [`Key::short_hash`] or 0, and then where each starts in the arena. It fills from its first slot on, and a
/// key that finds it full goes to the next.
type Bucket = [[u32; SLOTS]; 2];

/// A bit for each slot that has this hash.
#[inline(always)]
fn slots_with(&[hashes, _]: &Bucket, hash: u32) -> u32 {
    u32x8::new(hashes).simd_eq(u32x8::splat(hash)).to_bitmask()
}

#[inline(always)]
fn is_full([hashes, _]: &Bucket) -> bool {
    hashes[SLOTS - 1] != 0
}

fn filled_slots(&[hashes, starts]: &Bucket) -> impl Iterator<Item = (u32, u32)> + Clone + use<> {
    hashes.into_iter().zip(starts).take_while(|(hash, _)| *hash != 0)
}

/// A key's home is by the top `bits` of its hash. So the keys are nearly in order, and growing needs no look at them.
struct Buckets {
    /// The second half is for what overflows from the last home, and is hardly ever touched.
    buckets: Pages<Bucket>,
    bits: u32,
}

impl Buckets {
    fn new(bits: u32) -> io::Result<Self> {
        Ok(Self { buckets: Pages::new(2 << bits)?, bits })
    }

    fn memory(&self) -> usize {
        size_of::<Bucket>() << self.bits
    }

    /// The buckets from a key's home on.
    #[inline(always)]
    fn starting_at(&self, hash: u32) -> &[Bucket] {
        &self.buckets[self.home(hash)..]
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        (hash >> (u32::BITS - self.bits)) as usize
    }

    fn in_use(&self) -> &[Bucket] {
        let last_home = self.home(u32::MAX);
        let overflow = self.buckets[last_home..].iter().take_while(|bucket| is_full(bucket)).count();
        &self.buckets[..=last_home + overflow]
    }

    #[inline(always)]
    fn put(&mut self, hash: u32, start: u32) {
        let home = self.home(hash);
        let bucket =
            self.buckets[home..].iter_mut().find(|bucket| !is_full(bucket)).expect("room to overflow");
        let slot = slots_with(bucket, 0).trailing_zeros() as usize % SLOTS;
        bucket[0][slot] = hash;
        bucket[1][slot] = start;
    }
}

pub(crate) struct MemoryTable {
    table: Buckets,
    len: usize,
    arena: Pages<u8>,
    used: usize,
    /// What the buckets leave of `max_bytes`, as far as 32 bits reach.
    arena_limit: usize,
    max_bytes: usize,
}

impl MemoryTable {
    /// It has room for `first`, however long that is.
    pub fn new(max_bytes: usize, first: Key) -> io::Result<Self> {
        let table = Buckets::new(FIRST_BITS)?;
        let arena_limit =
            (max_bytes - table.memory()).min(u32::MAX as usize).max(first.bytes.len() + OVERHEAD);
        Ok(Self { table, len: 0, arena: Pages::new(arena_limit)?, used: 0, arena_limit, max_bytes })
    }

    pub fn memory(&self) -> usize {
        self.table.memory() + self.used
    }

    /// A key's tag and bytes, and its encoded place with whatever follows that.
    #[inline(always)]
    fn stored_at(&self, start: u32) -> (u64, &[u8], &[u8]) {
        let mut rest = &self.arena[start as usize..];
        let tag = varint::take(&mut rest).expect("a tag");
        let bytes = varint::take_bytes(&mut rest).expect("a key");
        (tag, bytes, rest)
    }

    /// Also the next one, once so many keys are there that the first may well be full.
    #[inline(always)]
    pub fn prefetch_bucket(&self, key: Key) {
        let buckets = self.table.starting_at(key.short_hash());
        prefetch(&buckets[0]);
        if self.len > (SLOTS / 2) << self.table.bits {
            prefetch(&buckets[1]);
        }
    }

    #[inline(always)]
    pub fn prefetch_bytes(&self, key: Key) {
        let bucket = &self.table.starting_at(key.short_hash())[0];
        if let Some(&start) = bucket[1].get(slots_with(bucket, key.short_hash()).trailing_zeros() as usize) {
            let stored = &self.arena[start as usize..];
            prefetch(&stored[0]);
            prefetch(&stored[(key.bytes.len() + 1).min(OVERHEAD - 1)]);
        }
    }

    /// The key's encoded place, and whatever follows that.
    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<&[u8]> {
        for bucket in self.table.starting_at(key.short_hash()) {
            let mut alike = slots_with(bucket, key.short_hash());
            while alike != 0 {
                let (tag, bytes, rest) = self.stored_at(bucket[1][alike.trailing_zeros() as usize % SLOTS]);
                if tag == key.tag && is_same(bytes, key.bytes) {
                    return Some(rest);
                }
                alike &= alike - 1;
            }
            if !is_full(bucket) {
                break;
            }
        }
        None
    }

    #[inline(always)]
    pub fn has_room_for(&self, key: Key) -> bool {
        self.len < MAX_LOAD << self.table.bits && self.used + key.bytes.len() + OVERHEAD <= self.arena_limit
    }

    /// Adds buckets, if they are what it lacks and its memory allows. The old ones are there too for a moment.
    pub fn try_to_grow(&mut self) -> io::Result<()> {
        if self.len < MAX_LOAD << self.table.bits || self.memory() + 2 * self.table.memory() > self.max_bytes
        {
            return Ok(());
        }
        // It takes two steps at once where that leaves plenty for the keys, and no cache holds the buckets anyway.
        let is_roomy = (2 << 20..self.max_bytes / 16).contains(&self.table.memory())
            && self.memory() < self.max_bytes / 4;
        let mut larger = Buckets::new(self.table.bits + if is_roomy { 2 } else { 1 })?;
        for bucket in self.table.in_use() {
            filled_slots(bucket).for_each(|(hash, start)| larger.put(hash, start));
        }
        self.arena_limit = self.arena_limit.min(self.max_bytes - larger.memory());
        self.table = larger;
        Ok(())
    }

    /// It has room, and lacks the key.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, place: Place) {
        self.table.put(key.short_hash(), self.used as u32);
        let room = &mut self.arena[self.used..];
        let mut at = varint::write(key.tag, room);
        at += varint::write(key.bytes.len() as u64, &mut room[at..]);
        room[at..at + key.bytes.len()].copy_from_slice(key.bytes);
        at += key.bytes.len();
        at += varint::write(place.source, &mut room[at..]);
        at += varint::write(place.number, &mut room[at..]);
        self.used += at;
        self.len += 1;
    }

    fn entry(&self, short_hash: u32, start: u32) -> (Key<'_>, Place) {
        let (tag, bytes, mut rest) = self.stored_at(start);
        let key = Key::new(tag, bytes);
        let hash = u64::from(short_hash) << 32 | key.hash & u64::from(u32::MAX);
        (Key { hash, ..key }, Place::decode(&mut rest).expect("a place"))
    }

    /// All its keys, in the order of [`Key::sort_key`]. Only keys in a row of full buckets can be out of order.
    pub fn sorted(&self) -> impl Iterator<Item = (Key<'_>, Place)> {
        self.table.in_use().split_inclusive(|bucket| !is_full(bucket)).flat_map(|row| {
            let slots = row.iter().flat_map(filled_slots);
            slots.clone().for_each(|(_, start)| prefetch(&self.arena[start as usize]));
            let mut entries: Vec<_> = slots.map(|(hash, start)| self.entry(hash, start)).collect();
            entries.sort_unstable_by(|(one, _), (other, _)| {
                let in_full = |key: &Key| key.sort_key(&mut Vec::new()).to_vec();
                one.short_hash().cmp(&other.short_hash()).then_with(|| in_full(one).cmp(&in_full(other)))
            });
            entries
        })
    }
}
