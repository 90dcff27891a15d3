//! The `plugin` commands.

mod build;
mod check;
mod install;
mod list;
mod new;
mod place;
mod remove;

use std::path::{Path, PathBuf};
use std::time::Duration;

use dirtygate_collect::plugin::{Description, Hosting, Job, Plugin, SearchPath, child, discover};
use dirtygate_record::error::{Context, Result};
use tempfile::TempDir;

use super::args::PluginCommand;

pub(super) fn execute(command: PluginCommand) -> Result {
    match command {
        PluginCommand::List { json: true, dir } => list::list_as_json(&hosting(dir)),
        PluginCommand::List { json: false, dir } => list::list(&hosting(dir)),
        PluginCommand::Info { name, dir } => list::info(&hosting(dir), &name),
        PluginCommand::New { name, lang } => new::create(&name, lang),
        PluginCommand::Install { path, git, dir, name } => {
            let origin = match git {
                Some(url) => install::Origin::Git(url),
                None => install::Origin::Path(path.unwrap_or_default()),
            };
            install::install(&hosting(None), origin, dir, name)
        }
        PluginCommand::Remove { name, dir } => remove::remove(&SearchPath::new(dir), &name),
        PluginCommand::Check { path, defines } => check::check(hosting(None), &path, &defines),
        PluginCommand::Serve => child::serve().or_failed("plugin serve is for dirtygate itself to run"),
    }
}

/// Of the collectors that a job would find.
pub(super) fn descriptions() -> Vec<Description> {
    list::descriptions(&hosting(None))
}

/// These commands run a library only in a child process, so that a broken one can't take them down.
fn hosting(dir: Option<PathBuf>) -> Hosting {
    Hosting {
        search: SearchPath::new(dir),
        isolated: true,
        timeout: Duration::from_secs(10),
        command: Hosting::own_command(),
        job: Job::default(),
        is_muted: false,
    }
}

fn scratch_folder() -> Result<TempDir> {
    tempfile::tempdir().or_failed("can't make a temporary folder")
}

/// Loads a collector that is not installed yet. A library's type is the name that it declares. A program's is the
/// name of its folder, or of its file if that isn't `collector`.
fn load(path: &Path, hosting: &Hosting) -> Result<Plugin> {
    let absolute = std::path::absolute(path).or_config(path.display())?;
    let folder = absolute.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    let name = if path.ends_with(discover::PROGRAM) { folder.file_name() } else { path.file_stem() };
    let name = discover::type_of_file(path).unwrap_or_else(|| name.unwrap_or_default().display().to_string());
    let mut plugin = Plugin::load(&name, path, hosting)?;
    plugin.name = plugin.description.name.clone();
    Ok(plugin)
}
