//! The `dirtygate` command.

// It stands in for `malloc` too. The Kafka client allocates each message on one thread and frees
// it on another, and with the system's allocator the two wait for the same lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    dirtygate::cli::main()
}
