//! Finds the files that a glob matches: each once, however links lead to it, and whatever bytes its name has.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{fs, io};

use dirtygate_connector::{Input, Stamp, path_text};
use dirtygate_record::error::{Context, Result};
use glob::{MatchOptions, Pattern};

/// As in a shell, `*` leaves out hidden files, such as an editor's lock files.
pub(super) const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub(super) fn has_wildcards(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The matches that aren't folders, in order, and named as `pattern` writes them: from `base`, unless it is absolute.
pub(super) fn files(pattern: &str, base: &Path) -> Result<Vec<Input>> {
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
    let files = found.iter().filter_map(|path| Match::at(path, base)).collect();
    let mut inputs = without_links_to_others(files);
    inputs.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(inputs)
}

/// What `folder` holds under such `names`, in order. Nothing if it is no folder.
fn children(folder: &Path, base: &Path, names: &Pattern) -> Result<Vec<PathBuf>> {
    let full = base.join(folder).join(".");
    if !full.is_dir() {
        return Ok(Vec::new());
    }
    let list = || -> io::Result<Vec<PathBuf>> {
        let mut matching = Vec::new();
        for item in fs::read_dir(&full)? {
            let name = item?.file_name();
            if names.matches_with(&name.to_string_lossy(), MATCHING) {
                matching.push(name);
            }
        }
        matching.sort();
        Ok(matching.iter().map(|name| folder.join(name)).collect())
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

struct Match {
    input: Input,
    is_link: bool,
}

impl Match {
    /// `None` for a folder. There may be very many, so one that is no link costs one call.
    fn at(path: &Path, base: &Path) -> Option<Self> {
        let full = base.join(path);
        let own = full.symlink_metadata().ok();
        let is_link = own.as_ref().is_some_and(fs::Metadata::is_symlink);
        let found = if is_link { full.metadata().ok() } else { own };
        if found.as_ref().is_some_and(fs::Metadata::is_dir) {
            return None;
        }
        Some(Self { input: Input::found(path_text(path), full, found.as_ref()), is_link })
    }

    fn inode(&self) -> Option<(u64, u64)> {
        self.input.stamp.map(|stamp| stamp.inode)
    }
}

/// Keeps one name of each file: its own if that is among them, and otherwise the first.
fn without_links_to_others(mut files: Vec<Match>) -> Vec<Input> {
    let mut names_by_inode: HashMap<_, usize> = HashMap::with_capacity(files.len());
    for file in &files {
        *names_by_inode.entry(file.inode()).or_default() += 1;
    }
    files.sort_by_key(|file| file.is_link);
    let mut seen = HashSet::new();
    let mut kept = Vec::with_capacity(files.len());
    for file in files {
        let shared = file.input.path.as_ref().filter(|_| names_by_inode[&file.inode()] > 1);
        if shared.and_then(|path| path.canonicalize().ok()).is_none_or(|real| seen.insert(real)) {
            kept.push(file.input);
        } else {
            tracing::debug!("{} is left out, since it leads to a file that is read anyway", file.input.name);
        }
    }
    kept
}
