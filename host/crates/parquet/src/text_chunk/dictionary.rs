//! The different values of a column of text, each with its index.

use std::collections::HashMap;

use dirtygate_record::BLOCK;

use super::Text;
use super::range::TextRange;

const MAX_BYTES: usize = 1 << 20;
const MAX_LEN: usize = 1 << 16;
/// The cache has two pairs for each value, within these bounds.
const MIN_CACHE: usize = 16;
const MAX_CACHE: usize = 1 << 12;

/// A value of up to a block, with zeros after it.
#[derive(Clone, Copy)]
struct Short {
    words: [u64; 4],
    len: u32,
}

impl Short {
    const NONE: Self = Self { words: [0; 4], len: u32::MAX };

    #[inline(always)]
    fn of(text: Text) -> Option<Self> {
        const ONES_THEN_ZEROS: [[u8; BLOCK]; 2] = [[0xff; BLOCK], [0; BLOCK]];
        let block = text.block()?.as_chunks().0;
        let mask = ONES_THEN_ZEROS.as_flattened()[BLOCK - text.len..][..BLOCK].as_chunks().0;
        let words = std::array::from_fn(|at| u64::from_ne_bytes(block[at]) & u64::from_ne_bytes(mask[at]));
        Some(Self { words, len: text.len as u32 })
    }

    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        (0..4).fold(u64::from(self.len ^ other.len), |differs, at| differs | self.words[at] ^ other.words[at])
            == 0
    }

    /// Values that collide only miss the cache.
    #[inline(always)]
    fn hash(&self) -> usize {
        let [a, b, c, d] = self.words;
        let mixed = u128::from(a ^ c.rotate_left(29) ^ 0x243f_6a88_85a3_08d3)
            * u128::from(b ^ d.rotate_left(29) ^ 0x9e37_79b9_7f4a_7c15);
        ((mixed as u64 ^ (mixed >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
    }
}

pub(super) struct Dictionary {
    /// The values in order, in the encoding `PLAIN`.
    page: Vec<u8>,
    indexes: HashMap<Box<[u8]>, u16>,
    /// Some short values, in pairs by their hashes. Its length is a power of two.
    cache: Vec<[(Short, u16); 2]>,
}

impl Dictionary {
    pub fn new() -> Self {
        Self { page: Vec::new(), indexes: HashMap::new(), cache: vec![[(Short::NONE, 0); 2]; MIN_CACHE] }
    }

    pub fn len(&self) -> usize {
        self.indexes.len()
    }

    pub fn page(&self) -> &[u8] {
        &self.page
    }

    pub fn memory_size(&self) -> usize {
        2 * self.page.len()
            + self.indexes.capacity() * size_of::<(Box<[u8]>, u16)>()
            + size_of_val(&self.cache[..])
    }

    /// Whether it may be given so many more values.
    pub fn has_room_for(&self, values: usize) -> bool {
        self.page.len() < MAX_BYTES && self.len() + values <= MAX_LEN
    }

    pub fn index_bits(&self) -> u8 {
        self.len().max(2).next_power_of_two().ilog2() as u8
    }

    /// A value that is new goes into `range` too.
    #[inline(always)]
    pub fn index_of(&mut self, text: Text, range: &mut TextRange) -> u16 {
        if let Some(short) = Short::of(text) {
            let pair = &self.cache[short.hash() & (self.cache.len() - 1)];
            let (known, index) = &pair[usize::from(pair[1].0.is(&short))];
            if known.is(&short) {
                return *index;
            }
        }
        self.look_up(text, range)
    }

    #[inline(never)]
    fn look_up(&mut self, text: Text, range: &mut TextRange) -> u16 {
        let index = self.indexes.get(text.bytes()).copied().unwrap_or_else(|| self.add(text, range));
        if let Some(short) = Short::of(text) {
            let place = short.hash() & (self.cache.len() - 1);
            self.cache[place] = [(short, index), self.cache[place][0]];
        }
        index
    }

    fn add(&mut self, text: Text, range: &mut TextRange) -> u16 {
        let index = u16::try_from(self.len()).expect("it has room");
        range.add(text);
        text.push_plain(&mut self.page);
        self.indexes.insert(text.bytes().into(), index);
        if 2 * self.len() > self.cache.len() && self.cache.len() < MAX_CACHE {
            self.cache = vec![[(Short::NONE, 0); 2]; 2 * self.cache.len()];
        }
        index
    }
}
