//! The `plugin` commands.

mod build;
mod check;
mod install;
mod list;
mod new;

use std::path::{Path, PathBuf};
use std::time::Duration;

use dirtygate_collect::plugin::{Hosting, Plugin, SearchPath, child, discover};
use dirtygate_record::error::{Context, Result};

use super::args::PluginCommand;

pub(super) fn execute(command: PluginCommand) -> Result {
    match command {
        PluginCommand::List { json: true, dir } => list::list_as_json(&hosting(dir)),
        PluginCommand::List { json: false, dir } => list::list(&hosting(dir)),
        PluginCommand::Info { name, dir } => list::info(&hosting(dir), &name),
        PluginCommand::New { name, lang } => new::create(&name, lang),
        PluginCommand::Install { path, git, dir } => {
            let origin = match git {
                Some(url) => install::Origin::Git(url),
                None => install::Origin::Path(path.unwrap_or_default()),
            };
            install::install(&hosting(None), origin, dir)
        }
        PluginCommand::Check { path, defines } => check::check(hosting(None), &path, &defines),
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

/// Loads a library that no folder names yet, so that its type is the name that it declares.
fn load(library: &Path, hosting: &Hosting) -> Result<Plugin> {
    let mut plugin = Plugin::load(&discover::type_of_file(library).unwrap_or_default(), library, hosting)?;
    plugin.name = plugin.description.name.clone();
    Ok(plugin)
}
