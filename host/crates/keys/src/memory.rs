//! The keys that are in memory: a hash table of cache lines, over an arena.
//!
//! A look at a key mostly waits for memory. So unlike the standard table, this one can be told which keys come next.

use std::io;

use wide::u32x8;

use crate::arena::{Arena, Stored, room_for};
use crate::pages::{Pages, prefetch};
use crate::{FAR_AHEAD, Key, Place};

/// A key's bytes are loaded so many keys before its turn, once its bucket is there.
const NEAR_AHEAD: usize = FAR_AHEAD / 2;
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

/// It is not full.
#[inline(always)]
fn put_in(bucket: &mut Bucket, hash: u32, start: u32) {
    let slot = slots_with(bucket, 0).trailing_zeros() as usize % SLOTS;
    bucket[0][slot] = hash;
    bucket[1][slot] = start;
}

#[inline(always)]
fn find_in<'a>(bucket: &Bucket, key: Key, arena: &'a Arena) -> Option<Stored<'a>> {
    let mut alike = slots_with(bucket, key.short_hash());
    while alike != 0 {
        let stored = arena.get(bucket[1][alike.trailing_zeros() as usize % SLOTS]);
        if stored.is(key) {
            return Some(stored);
        }
        alike &= alike - 1;
    }
    None
}

/// For a key that is likely new.
#[cold]
#[inline(never)]
fn holds(bucket: &Bucket, key: Key, arena: &Arena) -> bool {
    find_in(bucket, key, arena).is_some()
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
        put_in(bucket, hash, start);
    }
}

pub(crate) struct MemoryTable {
    table: Buckets,
    len: usize,
    arena: Arena,
    /// What the buckets leave of `max_bytes`, as far as 32 bits reach.
    arena_limit: usize,
    max_bytes: usize,
}

impl MemoryTable {
    /// It has room for `first`, however long that is.
    pub fn new(max_bytes: usize, first: Key) -> io::Result<Self> {
        let table = Buckets::new(FIRST_BITS)?;
        let arena_limit = (max_bytes - table.memory()).min(u32::MAX as usize).max(room_for(first));
        Ok(Self { table, len: 0, arena: Arena::new(arena_limit)?, arena_limit, max_bytes })
    }

    pub fn memory(&self) -> usize {
        self.table.memory() + self.arena.used()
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
    fn prefetch_bytes(&self, key: Key) {
        let bucket = &self.table.starting_at(key.short_hash())[0];
        if let Some(&start) = bucket[1].get(slots_with(bucket, key.short_hash()).trailing_zeros() as usize) {
            self.arena.prefetch(start);
        }
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Stored<'_>> {
        for bucket in self.table.starting_at(key.short_hash()) {
            let found = find_in(bucket, key, &self.arena);
            if found.is_some() || !is_full(bucket) {
                return found;
            }
        }
        None
    }

    /// The indexes of those of the `keys` that it lacks. It likely has most.
    pub fn missing(&self, keys: &[Key]) -> Vec<usize> {
        let mut missing = Vec::new();
        for (index, &key) in keys.iter().enumerate() {
            if let Some(ahead) = keys[index..].first_chunk::<{ FAR_AHEAD + 1 }>() {
                self.prefetch_bucket(ahead[FAR_AHEAD]);
                self.prefetch_bytes(ahead[NEAR_AHEAD]);
            }
            if self.find(key).is_none() {
                missing.push(index);
            }
        }
        missing
    }

    #[inline(always)]
    pub fn has_room_for(&self, key: Key) -> bool {
        self.len < MAX_LOAD << self.table.bits && self.arena.used() + room_for(key) <= self.arena_limit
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

    /// It has room. Says whether the key was new.
    #[inline(always)]
    pub fn add(&mut self, key: Key, place: Place) -> bool {
        let home = self.table.home(key.short_hash());
        for bucket in &mut self.table.buckets[home..] {
            if slots_with(bucket, key.short_hash()) != 0 && holds(bucket, key, &self.arena) {
                return false;
            }
            if !is_full(bucket) {
                put_in(bucket, key.short_hash(), self.arena.push(key, place));
                self.len += 1;
                return true;
            }
        }
        unreachable!("there is room to overflow")
    }

    fn entry(&self, short_hash: u32, start: u32) -> (Key<'_>, Place) {
        let stored = self.arena.get(start);
        let key = Key::new(stored.tag, stored.bytes);
        let hash = u64::from(short_hash) << 32 | key.hash & u64::from(u32::MAX);
        (Key { hash, ..key }, stored.place())
    }

    /// All its keys, in the order of [`Key::sort_key`]. Only keys in a row of full buckets can be out of order.
    pub fn sorted(&self) -> impl Iterator<Item = (Key<'_>, Place)> {
        self.table.in_use().split_inclusive(|bucket| !is_full(bucket)).flat_map(|row| {
            let slots = row.iter().flat_map(filled_slots);
            slots.clone().for_each(|(_, start)| self.arena.prefetch(start));
            let mut entries: Vec<_> = slots.map(|(hash, start)| self.entry(hash, start)).collect();
            entries.sort_unstable_by(|(one, _), (other, _)| {
                let in_full = |key: &Key| key.sort_key(&mut Vec::new()).to_vec();
                one.short_hash().cmp(&other.short_hash()).then_with(|| in_full(one).cmp(&in_full(other)))
            });
            entries
        })
    }
}
