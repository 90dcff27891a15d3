//! The `plugin` commands.

mod list;

use std::path::PathBuf;
use std::time::Duration;

use super::args::PluginCommand;
use crate::error::{Context, Result};
use crate::plugin::{Hosting, SearchPath, child};

pub(super) fn execute(command: PluginCommand) -> Result {
    match command {
        PluginCommand::List { json, dir } => list::list(&hosting(dir), json),
        PluginCommand::Info { name, dir } => list::info(&hosting(dir), &name),
        PluginCommand::Serve => child::serve().or_failed("plugin serve is for dirtygate itself to run"),
    }
}

/// These commands run a library only in a child process, so that a broken one can't take them down.
fn hosting(dir: Option<PathBuf>) -> Hosting {
    Hosting {
        search: SearchPath::new(dir),
        isolated: true,
        timeout: Duration::from_secs(10),
        program: Hosting::own_program(),
    }
}
