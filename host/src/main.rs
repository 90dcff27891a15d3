//! The `dirtygate` command.

fn main() -> std::process::ExitCode {
    dirtygate::cli::main()
}
