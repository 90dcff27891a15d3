//! Looks at 32 bytes at a time, with AVX2 where the processor turns out to have it.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use wide::u8x16;

pub const BLOCK: usize = 32;

/// Its methods give a bit for each byte of a block, with the first lowest.
#[derive(Clone, Copy)]
pub struct Processor {
    /// It has all the features that [`with_processor`] asks for.
    #[cfg(target_arch = "x86_64")]
    has_avx2: bool,
}

/// Runs `work` as it is compiled for the best instructions that there are. That holds for what is inlined into it, so
/// it needs `#[inline(always)]` itself. It is best a single loop with no calls, whose variables then stay in registers.
#[inline(always)]
pub fn with_processor<T>(work: impl FnOnce(Processor) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("popcnt")
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,pclmulqdq,popcnt")]
        fn run<T>(work: impl FnOnce(Processor) -> T) -> T {
            work(Processor { has_avx2: true })
        }
        // SAFETY: the processor has each of the features.
        return unsafe { run(work) };
    }
    work(Processor::ANY)
}

/// Starts to fetch the memory at `index` of `list`, which may be past its end, for writing. Memory that another core
/// has read last would otherwise hold up each write.
#[inline(always)]
pub fn prefetch_for_writing<T>(list: &[T], index: usize) {
    // SAFETY: the instruction changes no memory, faults at no address, and does nothing where it is unknown.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) list.as_ptr().wrapping_add(index), options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (list, index);
}

/// The bits of the first `len` bytes of a block, or of all.
#[inline(always)]
pub fn first_bits(len: usize) -> u32 {
    ((1_u64 << len.min(BLOCK)) - 1) as u32
}

#[inline(always)]
fn in_halves(marks: impl Fn(usize) -> u8x16) -> u32 {
    marks(0).to_bitmask() | marks(1).to_bitmask() << 16
}

#[inline(always)]
fn half(block: &[u8; BLOCK], which: usize) -> u8x16 {
    u8x16::new(block.as_chunks().0[which])
}

// SAFETY, of each block: `has_avx2` says that the instructions are there, and a load takes just the array's bytes.
impl Processor {
    /// Takes only the instructions that every processor has.
    pub const ANY: Self = Self {
        #[cfg(target_arch = "x86_64")]
        has_avx2: false,
    };

    /// Where `block` has one of these `bytes`.
    #[inline(always)]
    pub fn find<const N: usize>(self, block: &[u8; BLOCK], bytes: [u8; N]) -> u32 {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            return unsafe {
                let block = _mm256_loadu_si256(block.as_ptr().cast());
                let mut found = _mm256_setzero_si256();
                for byte in bytes {
                    found = _mm256_or_si256(found, _mm256_cmpeq_epi8(block, _mm256_set1_epi8(byte as i8)));
                }
                _mm256_movemask_epi8(found) as u32
            };
        }
        in_halves(|which| {
            let is = |byte| half(block, which).simd_eq(u8x16::splat(byte));
            bytes.into_iter().fold(u8x16::splat(0), |found, byte| found | is(byte))
        })
    }

    /// Where a byte of `block` is from that of `lowest` to that of `highest`.
    #[inline(always)]
    pub fn within(self, block: &[u8; BLOCK], lowest: &[u8; BLOCK], highest: &[u8; BLOCK]) -> u32 {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            return unsafe {
                let block = _mm256_loadu_si256(block.as_ptr().cast());
                let raised = _mm256_max_epu8(block, _mm256_loadu_si256(lowest.as_ptr().cast()));
                let clamped = _mm256_min_epu8(raised, _mm256_loadu_si256(highest.as_ptr().cast()));
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(block, clamped)) as u32
            };
        }
        in_halves(|which| {
            let bytes = half(block, which);
            bytes.max(half(lowest, which)).min(half(highest, which)).simd_eq(bytes)
        })
    }

    /// Each bit says whether an odd number of `bits` is set up to there.
    #[inline(always)]
    pub fn parity(self, mut bits: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            return unsafe {
                _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(
                    _mm_cvtsi64_si128(bits as i64),
                    _mm_set1_epi8(-1),
                )) as u64
            };
        }
        for shift in [1, 2, 4, 8, 16, 32] {
            bits ^= bits << shift;
        }
        bits
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(2000))]

        #[test]
        fn every_processor_gives_what_a_loop_does(
            [block, lowest, highest] in any::<[[u8; BLOCK]; 3]>(),
            bits in any::<u64>(),
        ) {
            let bits_where = |is_so: &dyn Fn(usize) -> bool| (0..BLOCK).map(|at| u32::from(is_so(at)) << at).sum::<u32>();
            let highest = std::array::from_fn(|at| highest[at].max(lowest[at]));
            let sought = [block[3], block[20], lowest[0]];
            for processor in [Processor::ANY, with_processor(|best| best)] {
                prop_assert_eq!(processor.find(&block, sought), bits_where(&|at| sought.contains(&block[at])));
                let is_within = |at: usize| (lowest[at]..=highest[at]).contains(&block[at]);
                prop_assert_eq!(processor.within(&block, &lowest, &highest), bits_where(&is_within));
                let parities = (0..64).map(|at| u64::from((bits << (63 - at)).count_ones() % 2) << at);
                prop_assert_eq!(processor.parity(bits), parities.sum::<u64>());
            }
        }
    }
}
