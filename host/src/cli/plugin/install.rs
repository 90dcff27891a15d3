//! `plugin install`: vets libraries, and puts each where jobs find it by one rename.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use dirtygate_collect::plugin::{Hosting, Plugin, discover};
use dirtygate_collect::state::sync_parent;
use dirtygate_record::error::{Context, Error, Result};

use super::{build, new};

pub(super) enum Origin {
    Path(PathBuf),
    Git(String),
}

pub(super) fn install(hosting: &Hosting, origin: Origin, folder: Option<PathBuf>) -> Result {
    let folder = folder
        .or_else(discover::install_folder)
        .ok_or_else(|| Error::config("there is no folder to install to; pass --dir"))?;
    let scratch = tempfile::tempdir().or_failed("can't make a temporary folder")?;
    let path = match origin {
        Origin::Path(path) => path,
        Origin::Git(url) => {
            let clone = scratch.path().join("repository");
            let mut git = Command::new("git");
            build::run(
                git.args(["clone", "--quiet", "--recurse-submodules", "--", &url]).arg(&clone),
                "fetch the repository",
            )?;
            clone
        }
    };
    // All are vetted before any is installed.
    let mut plugins: Vec<Plugin> = Vec::new();
    for library in build::libraries(&path, scratch.path())? {
        let plugin = super::load(&library, hosting)?;
        new::check_name(&plugin.name)?;
        if plugins.iter().any(|other| other.name == plugin.name) {
            return Err(Error::config(format!(
                "two of these libraries are collector \"{}\"; install one of them by its path",
                plugin.name
            )));
        }
        plugins.push(plugin);
    }
    for plugin in &plugins {
        place(plugin, &folder.join(&plugin.name))?;
    }
    Ok(())
}

fn place(plugin: &Plugin, folder: &Path) -> Result {
    let name = &plugin.name;
    let place = format!("can't install to {}", folder.display());
    // A library that is there already keeps its name, so that the type never has two.
    let path = discover::libraries_in(folder)
        .next()
        .unwrap_or_else(|| folder.join(format!("libdirtygate_collector_{name}.so")));
    fs::create_dir_all(folder).or_failed(&place)?;
    let Some(((_, own), needed)) = plugin.library().and_then(|library| library.copies().split_last()) else {
        return Ok(());
    };
    // The collector goes last, so that no job finds it without what it needs.
    for (file, copy) in needed {
        put(copy, folder, &folder.join(file)).or_failed(&place)?;
    }
    put(own, folder, &path).or_failed(&place)?;
    tracing::info!("installed collector \"{name}\" as {}", path.display());
    Ok(())
}

fn put(mut copy: &File, folder: &Path, path: &Path) -> io::Result<()> {
    let mut staged = tempfile::Builder::new().prefix(".new-").tempfile_in(folder)?;
    copy.rewind()?;
    io::copy(&mut copy, &mut staged)?;
    staged.as_file().set_permissions(Permissions::from_mode(0o755))?;
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    sync_parent(path)
}
