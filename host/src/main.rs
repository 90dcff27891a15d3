//! The `dirtygate` command.

mod process;

fn main() -> std::process::ExitCode {
    process::allocator::release_memory_early();
    dirtygate::cli::main()
}
