//! Vets a program's file. Each error finishes the sentence "PATH …".

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use goblin::elf::header::ELFMAG;

use crate::plugin::library::unreadable;

const ANY_USER_WRITES: u32 = 0o002;
const STICKY: u32 = 0o1000;
/// The kernel reads this much of a `#!` line.
const FIRST_LINE_BYTES: u64 = 256;

/// Fails if any user could have written the program, or put another in its place.
pub(super) fn check_trust(path: &Path) -> Result<(), String> {
    let target = path.canonicalize().map_err(unreadable)?;
    if target.metadata().map_err(unreadable)?.mode() & ANY_USER_WRITES != 0 {
        return Err("can be written by any user, so it is not run; run chmod o-w on it".into());
    }
    for folder in [path.parent(), target.parent()].into_iter().flatten() {
        if folder.metadata().map_err(unreadable)?.mode() & (ANY_USER_WRITES | STICKY) == ANY_USER_WRITES {
            return Err(format!(
                "can be replaced by any user, so it is not run; run chmod o-w {}",
                folder.display()
            ));
        }
    }
    Ok(())
}

/// Names what the system would only call "not found" or "exec format error", or would hand to `sh`.
pub(super) fn check_form(path: &Path) -> Result<(), String> {
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err("is not a file".into());
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start))
        .map_err(unreadable)?;
    if !start.starts_with(ELFMAG) {
        check_first_line(String::from_utf8_lossy(&start).split('\n').next().unwrap_or_default())?;
    }
    if rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_err() {
        return Err("is not executable; run chmod +x on it".into());
    }
    Ok(())
}

fn check_first_line(line: &str) -> Result<(), String> {
    if line.starts_with('\u{feff}') {
        return Err("starts with a byte order mark; save it as UTF-8 without one".into());
    }
    let Some(command) = line.strip_prefix("#!") else {
        return Err(
            "is no program for Linux; a script starts with a line such as #!/usr/bin/env python3".into()
        );
    };
    if command.ends_with('\r') {
        return Err("has Windows line ends (CRLF); save it with LF".into());
    }
    let interpreter = command.split_whitespace().next().unwrap_or_default();
    if interpreter.starts_with('/') && !Path::new(interpreter).exists() {
        return Err(format!("needs {interpreter}, which does not exist"));
    }
    Ok(())
}
