//! `plugin install`: vets collectors, puts them where jobs find them, and says what that changes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use dirtygate_collect::plugin::discover::{self, PROGRAM};
use dirtygate_collect::plugin::{Hosting, Plugin};
use dirtygate_record::error::{Context, Error, Result};

use super::place::{place_library, place_program};
use super::{build, new};

pub(super) enum Origin {
    Path(PathBuf),
    Git(String),
}

struct Vetted {
    plugin: Plugin,
    /// The folder of a program that is installed with all that lies beside it.
    home: Option<PathBuf>,
}

/// The collector that had the type's name before: in the same folder, or else wherever jobs found it.
struct Earlier {
    path: PathBuf,
    version: String,
    is_replaced: bool,
}

/// `name` is the type to install it as, in place of its own.
pub(super) fn install(
    hosting: &Hosting,
    origin: Origin,
    folder: Option<PathBuf>,
    name: Option<String>,
) -> Result {
    if let Some(name) = &name {
        new::check_name(name)?;
    }
    let folder = folder
        .or_else(discover::install_folder)
        .ok_or_else(|| Error::config("there is no folder to install to; pass --dir"))?;
    let scratch = super::scratch_folder()?;
    let path = match origin {
        Origin::Path(path) => path,
        Origin::Git(url) => clone(&url, scratch.path())?,
    };
    // All are vetted before any is installed.
    let mut all: Vec<Vetted> = Vec::new();
    for built in build::collectors(&path, scratch.path())? {
        let mut plugin = super::load(&built.path, hosting)?;
        if let Some(name) = &name {
            plugin.name = name.clone();
        }
        new::check_name(&plugin.name).map_err(|error| error.with_hint("--as TYPE gives it one"))?;
        if all.iter().any(|other| other.plugin.name == plugin.name) {
            return Err(Error::config(format!(
                "two of these would be collector \"{}\"; install one of them by its path",
                plugin.name
            )));
        }
        all.push(Vetted { plugin, home: built.home });
    }
    for vetted in &all {
        install_one(vetted, &folder, hosting)?;
    }
    Ok(())
}

/// Clones into a folder that has the repository's name, which a program at its top takes as its type.
fn clone(url: &str, scratch: &Path) -> Result<PathBuf> {
    let last = url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let name = Some(last.trim_end_matches(".git")).filter(|name| discover::check_type_name(name).is_ok());
    let clone = scratch.join("clone").join(name.unwrap_or("repository"));
    let mut git = Command::new("git");
    build::run(
        git.args(["clone", "--quiet", "--recurse-submodules", "--", url]).arg(&clone),
        "fetch the repository",
    )?;
    Ok(clone)
}

fn install_one(vetted: &Vetted, collectors: &Path, hosting: &Hosting) -> Result {
    let Vetted { plugin, home } = vetted;
    let name = &plugin.name;
    let folder = collectors.join(name);
    let mut old = discover::collectors_in(&folder);
    old.retain(|path| !discover::is_yielding(path));
    let has_program = plugin.program().is_some() || old.iter().any(|path| path.ends_with(PROGRAM));
    if has_program && folder.is_symlink() && home.as_ref() != folder.canonicalize().ok().as_ref() {
        return Err(Error::config(format!(
            "{} is a link, and what it leads to would be overwritten; `dirtygate plugin remove {name}` removes the link",
            folder.display()
        )));
    }
    let earlier = old.first().cloned().or_else(|| hosting.search.find(name).ok()).map(|path| {
        let version = Plugin::load(name, &path, hosting).map(|earlier| earlier.description.version);
        Earlier { path, version: version.unwrap_or_default(), is_replaced: !old.is_empty() }
    });

    let path = replace(vetted, &folder, &old).or_failed(format!("can't install to {}", folder.display()))?;
    if plugin.program().is_some() {
        let hint = "it works where it was, so it needs a file that was not installed with it";
        Plugin::load(name, &path, hosting).map_err(|error| error.with_hint(hint))?;
    }
    announce(plugin, &path, earlier, collectors, hosting);
    Ok(())
}

/// Puts the collector in `folder`, in place of the `old` ones there, and returns its path.
fn replace(Vetted { plugin, home }: &Vetted, folder: &Path, old: &[PathBuf]) -> io::Result<PathBuf> {
    let path = match (plugin.library(), plugin.program()) {
        (Some(library), _) => {
            // A library that is there already keeps its name, so that the type never has two.
            let path = old.first().filter(|path| !path.ends_with(PROGRAM)).cloned();
            let path =
                path.unwrap_or_else(|| folder.join(format!("libdirtygate_collector_{}.so", plugin.name)));
            place_library(library, folder, &path)?;
            path
        }
        (None, program) => place_program(program.unwrap_or(folder), home.as_deref(), folder)?,
    };
    for outdated in old.iter().filter(|other| **other != path) {
        fs::remove_file(outdated)?;
    }
    Ok(path)
}

/// Says what has changed for jobs, now that `plugin` is at `path` under `collectors`.
fn announce(plugin: &Plugin, path: &Path, earlier: Option<Earlier>, collectors: &Path, hosting: &Hosting) {
    let (name, version) = (&plugin.name, &plugin.description.version);
    tracing::info!("installed collector \"{name}\"{} as {}", spaced(version), path.display());
    let found = hosting.search.find(name).ok();
    let is_found = found.as_ref().is_some_and(|found| is_same_place(found, path));
    if let Some(earlier) = earlier.filter(|earlier| is_found || earlier.is_replaced) {
        let verb = if earlier.is_replaced { "replaces" } else { "shadows" };
        tracing::info!("it {verb} \"{name}\"{}, {}", spaced(&earlier.version), earlier.path.display());
        if is_older(version, &earlier.version) {
            tracing::warn!("version {version} is older than {}, which it {verb}", earlier.version);
        }
    }
    let is_searched = hosting.search.0.iter().any(|searched| is_same_place(searched, collectors));
    if let Some(found) = found.filter(|_| is_searched && !is_found) {
        tracing::warn!("jobs still get {}, which shadows it", found.display());
    }
}

fn is_same_place(path: &Path, other: &Path) -> bool {
    path.canonicalize().ok() == other.canonicalize().ok()
}

fn spaced(version: &str) -> String {
    if version.is_empty() { String::new() } else { format!(" {version}") }
}

/// Compares versions such as `1.10`, `v2` and `2.0.0-rc1`. Of any other, it says no.
fn is_older(version: &str, other: &str) -> bool {
    let rank = |version: &str| {
        let version = version.trim_start_matches('v').split('+').next()?;
        let (release, is_final) =
            version.split_once('-').map_or((version, true), |(release, _)| (release, false));
        let mut numbers =
            release.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
        while numbers.pop_if(|last| *last == 0).is_some() {}
        Some((numbers, is_final))
    };
    matches!((rank(version), rank(other)), (Some(version), Some(other)) if version < other)
}

#[cfg(test)]
mod tests {
    use super::is_older;

    #[test]
    fn versions_compare_by_their_numbers() {
        for (older, newer) in [("1.9", "1.10"), ("v1", "1.0.1"), ("2.0.0-rc1", "2"), ("0.9.9+build", "1.0")] {
            assert!(is_older(older, newer) && !is_older(newer, older), "{older} {newer}");
        }
        for (one, other) in [("1.0", "1"), ("", "1"), ("beta", "1")] {
            assert!(!is_older(one, other) && !is_older(other, one), "{one} {other}");
        }
    }
}
