//! Memory that is read at random.
//!
//! With small pages, nearly each look would wait for the page tables. It is taken from the system and not from the
//! allocator, so it counts only once it is touched, and goes back at once.

use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::{Advice, MmapMut, MmapOptions};

const HUGE_PAGE: usize = 2 << 20;

/// A slice that starts as zeros.
pub(crate) struct Pages<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Pages<T> {
    pub fn new(len: usize) -> io::Result<Self> {
        let bytes = len * size_of::<T>();
        let pages = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
        if bytes > HUGE_PAGE {
            // A system that has none is only slower.
            let _ = pages.advise(Advice::HugePage);
        }
        Ok(Self(pages, PhantomData))
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Starts loading `place` into the cache, and doesn't wait for it.
#[inline(always)]
pub(crate) fn prefetch<T>(place: &T) {
    #[cfg(target_arch = "x86_64")]
    safe_arch::prefetch_t0(place);
    #[cfg(not(target_arch = "x86_64"))]
    let _ = place;
}
