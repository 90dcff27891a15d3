//! Finds the files that a glob matches: each once, however links lead to it, and whatever bytes its name has.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{fs, io};

use dirtygate_connector::Stamp;
use dirtygate_record::error::{Context, Result};
use glob::{MatchOptions, Pattern};

/// As in a shell, `*` leaves out hidden files, such as an editor's lock files.
pub(super) const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub(super) fn has_wildcards(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The matches that aren't folders, written as `pattern` writes them: from `base`, unless it is absolute.
pub(super) fn files(pattern: &str, base: &Path) -> Result<Vec<PathBuf>> {
    let mut found = vec![PathBuf::from(if pattern.starts_with('/') { "/" } else { "" })];
    for part in pattern.split('/').filter(|part| !["", "."].contains(part)) {
        let names = Pattern::new(part).or_config("reader.path")?;
        let mut matches = Vec::new();
        if part == "**" {
            matches = folders_from(found, base)?;
        } else if has_wildcards(part) {
            for folder in &found {
                matches.extend(children(folder, base, &names)?);
            }
        } else {
            matches.extend(found.iter().map(|folder| folder.join(part)));
            matches.retain(|path| base.join(path).symlink_metadata().is_ok());
        }
        found = matches;
    }
    found.retain(|path| !base.join(path).is_dir());
    Ok(without_links_to_others(found, base))
}

/// What `folder` holds under such `names`, in order. Nothing if it is no folder.
fn children(folder: &Path, base: &Path, names: &Pattern) -> Result<Vec<PathBuf>> {
    let full = base.join(folder).join(".");
    if !full.is_dir() {
        return Ok(Vec::new());
    }
    let list = || -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for item in fs::read_dir(&full)? {
            let name = item?.file_name();
            if names.matches_with(&name.to_string_lossy(), MATCHING) {
                paths.push(folder.join(name));
            }
        }
        paths.sort();
        Ok(paths)
    };
    list().or_failed(format!("can't read {}", base.join(folder).display()))
}

/// The `roots` and all the folders in them, each once. Links wait, so that a folder goes by its own name.
fn folders_from(roots: Vec<PathBuf>, base: &Path) -> Result<Vec<PathBuf>> {
    let any_name = Pattern::new("*").expect("a fixed pattern");
    let mut waiting = VecDeque::from(roots);
    let mut seen = HashSet::new();
    let mut folders = Vec::new();
    while let Some(path) = waiting.pop_front() {
        let Ok(found) = base.join(&path).join(".").metadata() else { continue };
        if !found.is_dir() || !seen.insert(Stamp::of(&found).inode) {
            continue;
        }
        for child in children(&path, base, &any_name)? {
            if base.join(&child).is_symlink() { waiting.push_back(child) } else { waiting.push_front(child) }
        }
        folders.push(path);
    }
    Ok(folders)
}

/// Keeps one name of each file: its own if that is among them, and otherwise the first.
fn without_links_to_others(paths: Vec<PathBuf>, base: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<(bool, PathBuf)> =
        paths.into_iter().map(|path| (base.join(&path).is_symlink(), path)).collect();
    paths.sort();
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for (_, path) in paths {
        let is_new = match base.join(&path).canonicalize() {
            Ok(real) => seen.insert(real),
            Err(_) => true,
        };
        if is_new {
            kept.push(path);
        } else {
            tracing::debug!("{} is left out, since it leads to a file that is read anyway", path.display());
        }
    }
    kept
}
