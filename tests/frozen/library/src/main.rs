//! A program as a user wrote it against the first release. `USE` in the environment picks what it does.

// A later compiler's taste must not make anyone edit it.
#![allow(clippy::all, deprecated)]

mod manager;
#[cfg(feature = "kafka")]
mod sdk;

use std::process::ExitCode;

/// Asserts that a type has these traits.
#[macro_export]
macro_rules! is {
    ($type:ty: $($bounds:tt)+) => {{
        fn has<T: $($bounds)+>() {}
        has::<$type>();
    }};
}

fn main() -> ExitCode {
    match std::env::var("USE").unwrap().as_str() {
        "manager" => manager::run().unwrap(),
        #[cfg(feature = "kafka")]
        "sdk" => sdk::run().unwrap(),
        #[cfg(feature = "cli")]
        "command" => return dirtygate::cli::main(),
        other => panic!("{other} is not built in"),
    }
    ExitCode::SUCCESS
}
