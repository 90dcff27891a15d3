//! The `dirtygate` command.

// It stands in for `malloc` too. The Kafka client allocates each message on one thread and frees
// it on another, and with the system's allocator the two wait for the same lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings don't name.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for a second, which makes a Kafka job a third larger.
    // SAFETY: the call only stores a number, and there is no other thread yet.
    #[allow(unsafe_code)]
    unsafe {
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, 50);
    }
    dirtygate::cli::main()
}
