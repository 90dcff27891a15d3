//! A Bloom filter that reads one word for each key. It spares nearly every new key a look on disk.

use crate::pages::{Pages, prefetch};

const BITS_PER_KEY: u32 = 5;

pub(crate) struct Filter(Pages<u64>);

impl Filter {
    pub fn new(bytes: usize) -> std::io::Result<Self> {
        Pages::new(bytes / size_of::<u64>()).map(Self)
    }

    /// The hash's upper half picks the word, and its lower half the bits.
    #[inline(always)]
    fn word_and_bits(&self, hash: u64) -> (usize, u64) {
        let word = (u128::from(hash) * self.0.len() as u128) >> u64::BITS;
        let bits = (0..BITS_PER_KEY).fold(0, |bits, at| bits | 1 << (hash >> (6 * at) & 63));
        (word as usize, bits)
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch(&self.0[self.word_and_bits(hash).0]);
    }

    pub fn add(&mut self, hash: u64) {
        let (word, bits) = self.word_and_bits(hash);
        self.0[word] |= bits;
    }

    #[inline(always)]
    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.word_and_bits(hash);
        self.0[word] & bits == bits
    }
}
