//! What the command, unlike the library, replaces for its whole process. `build.rs` links it in.

#![allow(unsafe_code)]

pub mod allocator;
mod exits;
