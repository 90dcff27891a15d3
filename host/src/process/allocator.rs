//! mimalloc, for the command's own code and the C libraries that are linked into it.
//!
//! The Kafka client allocates each message on one thread and frees it on another, and with the system's allocator
//! the two wait for the same lock. So the linker sends its calls here. Shared libraries keep the system's `malloc`:
//! one that is loaded with `RTLD_DEEPBIND` binds to that whatever the command exports, and would be handed blocks
//! of the wrong allocator.

use std::ffi::c_void;

use libmimalloc_sys as mi;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings don't name.
const PURGE_DELAY_MS: mi::mi_option_t = 15;

/// By default freed memory is kept for a second, which makes a Kafka job a third larger.
pub fn release_memory_early() {
    // SAFETY: the call only stores a number, and `main` makes it before there is another thread.
    unsafe { mi::mi_option_set_default(PURGE_DELAY_MS, 50) }
}

unsafe extern "C" {
    fn __real_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __real_free(block: *mut c_void);
}

// SAFETY, all four: each has the contract of the C function that it is named after. A block may come from inside
// the C library, as that of `strdup` does, and then goes back there.

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_malloc(size: usize) -> *mut c_void {
    unsafe { mi::mi_malloc(size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_calloc(count: usize, size: usize) -> *mut c_void {
    unsafe { mi::mi_calloc(count, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    unsafe {
        if block.is_null() || mi::mi_is_in_heap_region(block) {
            mi::mi_realloc(block, size)
        } else {
            __real_realloc(block, size)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_free(block: *mut c_void) {
    unsafe { if mi::mi_is_in_heap_region(block) { mi::mi_free(block) } else { __real_free(block) } }
}
