//! The keys that are in memory: a hash table of cache lines, over chunks that hold each key and its place.
//!
//! A look at a key mostly waits for memory. So unlike the standard table, this one can load ahead for many keys at once.

use std::hint::black_box;

use dirtygate_record::is_same;
use wide::u32x8;

use crate::{Key, Place, varint};

/// A key's address is its chunk, and then this many bits for its start there. A longer key has a chunk of its own.
const CHUNK_BITS: u32 = 18;
const MAX_CHUNKS: usize = 1 << (u32::BITS - CHUNK_BITS);
/// The most that four numbers take beside a key's bytes.
const OVERHEAD: usize = 40;
const SLOTS: usize = 8;
/// The table grows once it has this many keys for each bucket.
const MAX_LOAD: usize = 6;
const FIRST_BITS: u32 = 5;

/// It fills from its first slot on, and a key that finds it full goes to the next.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bucket {
    /// Each key's [`Key::short_hash`], or 0 for an empty slot.
    hashes: [u32; SLOTS],
    addresses: [u32; SLOTS],
}

impl Bucket {
    /// A bit for each slot that has this hash.
    #[inline(always)]
    fn slots_with(&self, hash: u32) -> u32 {
        u32x8::new(self.hashes).simd_eq(u32x8::splat(hash)).to_bitmask()
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.hashes[SLOTS - 1] != 0
    }

    fn slots(&self) -> impl Iterator<Item = (u32, u32)> {
        self.hashes.into_iter().zip(self.addresses).take_while(|(hash, _)| *hash != 0)
    }
}

/// A key's home is by the top `bits` of its hash. So the keys are nearly in order, and growing needs no look at them.
struct Buckets {
    /// The few past the last home take what overflows from there.
    buckets: Vec<Bucket>,
    bits: u32,
}

impl Buckets {
    fn new(bits: u32) -> Self {
        let mut buckets = Vec::with_capacity((1 << bits) + 16);
        buckets.resize(1 << bits, Bucket::default());
        Self { buckets, bits }
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        (hash >> (u32::BITS - self.bits)) as usize
    }

    #[inline(always)]
    fn put(&mut self, hash: u32, address: u32) {
        let mut at = self.home(hash);
        while self.buckets[at].is_full() {
            at += 1;
            if at == self.buckets.len() {
                self.buckets.push(Bucket::default());
            }
        }
        let bucket = &mut self.buckets[at];
        let slot = bucket.slots_with(0).trailing_zeros() as usize % SLOTS;
        bucket.hashes[slot] = hash;
        bucket.addresses[slot] = address;
    }
}

#[derive(Default)]
struct Chunks {
    chunks: Vec<Vec<u8>>,
    capacity: usize,
}

impl Chunks {
    /// What is stored at `address`, and all that follows in its chunk.
    #[inline(always)]
    fn from(&self, address: u32) -> &[u8] {
        &self.chunks[(address >> CHUNK_BITS) as usize][address as usize % (1 << CHUNK_BITS)..]
    }

    /// The key's tag and bytes, and its encoded place with whatever follows that.
    #[inline(always)]
    fn at(&self, address: u32) -> (u64, &[u8], &[u8]) {
        let mut rest = self.from(address);
        let tag = varint::take(&mut rest).expect("a tag");
        let bytes = varint::take_bytes(&mut rest).expect("a key");
        (tag, bytes, rest)
    }

    fn entry(&self, short_hash: u32, address: u32) -> (Key<'_>, Place) {
        let (tag, bytes, mut rest) = self.at(address);
        let key = Key::new(tag, bytes);
        let hash = u64::from(short_hash) << 32 | key.hash & u64::from(u32::MAX);
        (Key { hash, ..key }, Place::decode(&mut rest).expect("a place"))
    }

    #[inline(always)]
    fn last_takes(&self, key: Key) -> bool {
        self.chunks.last().is_some_and(|last| {
            last.len() < 1 << CHUNK_BITS && last.len() + key.bytes.len() + OVERHEAD <= last.capacity()
        })
    }
}

pub(crate) struct MemoryTable {
    table: Buckets,
    len: usize,
    chunks: Chunks,
    max_bytes: usize,
}

impl MemoryTable {
    pub fn new(max_bytes: usize) -> Self {
        Self { table: Buckets::new(FIRST_BITS), len: 0, chunks: Chunks::default(), max_bytes }
    }

    fn bucket_bytes(&self) -> usize {
        size_of::<Bucket>() << self.table.bits
    }

    pub fn memory(&self) -> usize {
        self.bucket_bytes() + self.chunks.capacity
    }

    /// Loads each key's bucket, and then the key that is likely to be the same.
    #[inline]
    pub fn prefetch(&self, keys: &[Key]) {
        let bucket_of = |key: &Key| &self.table.buckets[self.table.home(key.short_hash())];
        let mut loaded = 0;
        for key in keys {
            loaded ^= bucket_of(key).hashes[0];
        }
        for key in keys {
            let bucket = bucket_of(key);
            if let Some(&address) =
                bucket.addresses.get(bucket.slots_with(key.short_hash()).trailing_zeros() as usize)
            {
                let stored = self.chunks.from(address);
                loaded ^= u32::from(stored[0] ^ stored.get(key.bytes.len() + 3).unwrap_or(&0));
            }
        }
        black_box(loaded);
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<Place> {
        for bucket in &self.table.buckets[self.table.home(key.short_hash())..] {
            let mut alike = bucket.slots_with(key.short_hash());
            while alike != 0 {
                let (tag, bytes, mut rest) =
                    self.chunks.at(bucket.addresses[alike.trailing_zeros() as usize % SLOTS]);
                if tag == key.tag && is_same(bytes, key.bytes) {
                    return Place::decode(&mut rest);
                }
                alike &= alike - 1;
            }
            if !bucket.is_full() {
                break;
            }
        }
        None
    }

    fn chunk_bytes_for(&self, key: Key) -> usize {
        (self.max_bytes / 16).min(1 << CHUNK_BITS).max(key.bytes.len() + OVERHEAD)
    }

    #[inline(always)]
    pub fn has_room_for(&self, key: Key) -> bool {
        self.len < MAX_LOAD << self.table.bits && self.chunks.last_takes(key)
    }

    /// False if it would have to outgrow its memory. An empty table takes any key.
    pub fn make_room(&mut self, key: Key) -> bool {
        if self.len >= MAX_LOAD << self.table.bits && !self.grow() {
            return false;
        }
        if !self.chunks.last_takes(key) {
            let bytes = self.chunk_bytes_for(key);
            if self.len > 0
                && (self.memory() + bytes > self.max_bytes || self.chunks.chunks.len() == MAX_CHUNKS)
            {
                return false;
            }
            self.chunks.chunks.push(Vec::with_capacity(bytes));
            self.chunks.capacity += bytes;
        }
        true
    }

    /// The old buckets and the new ones are both there for a moment.
    fn grow(&mut self) -> bool {
        if self.memory() + 2 * self.bucket_bytes() > self.max_bytes {
            return false;
        }
        let mut larger = Buckets::new(self.table.bits + 1);
        for bucket in &self.table.buckets {
            bucket.slots().for_each(|(hash, address)| larger.put(hash, address));
        }
        self.table = larger;
        true
    }

    /// It has room, and lacks the key.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, place: Place) {
        let last = self.chunks.chunks.len() - 1;
        let chunk = &mut self.chunks.chunks[last];
        self.table.put(key.short_hash(), (last << CHUNK_BITS | chunk.len()) as u32);
        key.encode(chunk);
        place.encode(chunk);
        self.len += 1;
    }

    /// All its keys, in the order of [`Key::sort_key`]. Only keys in a row of full buckets can be out of order.
    pub fn sorted(&self) -> impl Iterator<Item = (Key<'_>, Place)> {
        self.table.buckets.split_inclusive(|bucket| !bucket.is_full()).flat_map(|row| {
            let slots = row.iter().flat_map(Bucket::slots);
            let mut entries: Vec<_> = slots.map(|(hash, address)| self.chunks.entry(hash, address)).collect();
            entries.sort_unstable_by(|(one, _), (other, _)| {
                let in_full = |key: &Key| key.sort_key(&mut Vec::new()).to_vec();
                one.short_hash().cmp(&other.short_hash()).then_with(|| in_full(one).cmp(&in_full(other)))
            });
            entries
        })
    }

    pub fn clear(&mut self) {
        self.table.buckets.fill(Bucket::default());
        self.chunks = Chunks::default();
        self.len = 0;
    }
}
