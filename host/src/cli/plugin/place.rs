//! The files of an installed collector. Each is put in place by one rename, so that no job sees half of one.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use dirtygate_collect::plugin::Library;
use dirtygate_collect::plugin::discover::PROGRAM;
use dirtygate_collect::state::sync_parent;

/// Lists the files that were installed beside a collector, as JSON. Any other file there may be a user's data.
const COMPANIONS: &str = ".installed";
/// No other user may write what a job runs.
const EXECUTABLE: u32 = 0o755;

pub(super) fn place_library(library: &Library, folder: &Path, path: &Path) -> io::Result<()> {
    let Some(((_, own), needed)) = library.copies().split_last() else { return Ok(()) };
    let put_copy = |mut copy: &File, path: &Path| {
        copy.rewind()?;
        put(copy, path, EXECUTABLE)
    };
    // The collector goes last, so that no job finds it without what it needs.
    for (file, copy) in needed {
        put_copy(copy, &folder.join(file))?;
    }
    put_copy(own, path)?;
    set_companions(folder, needed.iter().map(|(file, _)| file.into()).collect())
}

/// Returns the program's new path. All that lies beside it in its `home` goes with it.
pub(super) fn place_program(program: &Path, home: Option<&Path>, folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join(PROGRAM);
    make_folder(folder)?;
    let mut companions = Vec::new();
    if let Some(home) = home {
        if home.canonicalize()? == folder.canonicalize()? {
            return Ok(path);
        }
        find_companions(home, Path::new(""), &folder.canonicalize()?, &mut companions)?;
        for file in &companions {
            copy(&home.join(file), &folder.join(file))?;
        }
    }
    put(File::open(program)?, &path, EXECUTABLE)?;
    set_companions(folder, companions)?;
    Ok(path)
}

/// Adds the files in the folder `within` of a program's `home`, but for hidden ones and what is in `destination`.
fn find_companions(
    home: &Path,
    within: &Path,
    destination: &Path,
    found: &mut Vec<PathBuf>,
) -> io::Result<()> {
    for child in fs::read_dir(home.join(within))? {
        let child = child?;
        let file = within.join(child.file_name());
        let kind = child.file_type()?;
        if child.file_name().as_encoded_bytes().starts_with(b".") || file == Path::new(PROGRAM) {
            continue;
        }
        if kind.is_dir() && child.path().canonicalize()? != destination {
            find_companions(home, &file, destination, found)?;
        } else if kind.is_file() || kind.is_symlink() {
            found.push(file);
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(target) = from.read_link() else {
        let file = File::open(from)?;
        let mode = file.metadata()?.permissions().mode() & EXECUTABLE;
        return put(file, to, mode);
    };
    let folder = to.parent().unwrap_or(to);
    make_folder(folder)?;
    let link = tempfile::Builder::new()
        .prefix(".new-")
        .make_in(folder, |path| std::os::unix::fs::symlink(&target, path))?;
    Ok(link.persist(to)?)
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(EXECUTABLE).create(folder)
}

fn put(mut content: impl Read, path: &Path, mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut staged = tempfile::Builder::new().prefix(".new-").tempfile_in(folder)?;
    io::copy(&mut content, &mut staged)?;
    staged.as_file().set_permissions(Permissions::from_mode(mode))?;
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    sync_parent(path)
}

/// Removes the files that were installed beside the collector in `folder`.
pub(super) fn remove_companions(folder: &Path) -> io::Result<()> {
    set_companions(folder, Vec::new())
}

/// Lists `files` as installed beside the collector in `folder`, and removes those that only the last list had.
fn set_companions(folder: &Path, files: Vec<PathBuf>) -> io::Result<()> {
    let list = folder.join(COMPANIONS);
    let listed: BTreeSet<PathBuf> =
        serde_json::from_slice(&fs::read(&list).unwrap_or_default()).unwrap_or_default();
    let files = BTreeSet::from_iter(files);
    let is_inside = |file: &&PathBuf| file.components().all(|part| matches!(part, Component::Normal(_)));
    for file in listed.difference(&files).filter(is_inside) {
        let _ = fs::remove_file(folder.join(file));
        for parent in file.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
            // Only an empty one goes.
            let _ = fs::remove_dir(folder.join(parent));
        }
    }
    if !files.is_empty() {
        put(serde_json::to_vec(&files)?.as_slice(), &list, 0o644)
    } else if list.exists() {
        fs::remove_file(list)
    } else {
        Ok(())
    }
}
