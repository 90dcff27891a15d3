//! `plugin remove`: takes away the collector that a job would get for a type.

use std::fs;
use std::io;
use std::path::Path;

use dirtygate_collect::canonical_type;
use dirtygate_collect::plugin::{SearchPath, builtin, discover};
use dirtygate_record::error::{Context, Error, Result};

pub(super) fn remove(search: &SearchPath, name: &str) -> Result {
    let name = canonical_type(name);
    if name == builtin::NAME {
        return Err(Error::config(format!("collector \"{name}\" is built in, and can't be removed")));
    }
    discover::check_type_name(name)?;
    let places = search.places(name);
    let Some(files) = places.first() else { return Err(search.not_found(name)) };
    for file in files {
        let folder = file.parent().unwrap_or(file);
        let is_loose = search.0.iter().any(|searched| searched == folder);
        let removed = if is_loose { fs::remove_file(file) } else { remove_from_own_folder(file, folder) };
        removed.or_failed(format!("can't remove {}", file.display()))?;
        tracing::info!("removed collector \"{name}\", {}", file.display());
    }
    if let Ok(next) = search.find(name) {
        tracing::info!("jobs now get {}", next.display());
    }
    Ok(())
}

/// Removes a collector's `file`, and its folder too if that then holds nothing but what was installed with it.
fn remove_from_own_folder(file: &Path, folder: &Path) -> io::Result<()> {
    // What a link leads to is somebody's work.
    if folder.is_symlink() {
        return fs::remove_file(folder);
    }
    fs::remove_file(file)?;
    super::place::remove_companions(folder)?;
    if fs::remove_dir(folder).is_err() && discover::collectors_in(folder).is_empty() {
        tracing::warn!(
            "{} is kept, since it holds files that `plugin install` did not put there",
            folder.display()
        );
    }
    Ok(())
}
