//! What tells a shell and `man` of the commands. Both are made from the commands' own definitions.

use std::path::Path;

use clap_complete::Shell;
use dirtygate_record::error::{Context, Result};

use super::{args, print};

pub(super) fn print_completions(shell: Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::definition(), "dirtygate", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub(super) fn write_man_pages(folder: &Path) -> Result {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(args::definition(), folder))
        .or_failed(format!("can't write to {}", folder.display()))
}
