//! The files of an installed collector. Each is put in place by one rename, so that no job sees half of one.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use dirtygate_collect::plugin::Library;
use dirtygate_collect::plugin::discover::PROGRAM;
use dirtygate_collect::state::sync_parent;
use xxhash_rust::xxh3::xxh3_64;

/// Lists the files that were installed beside a collector, as JSON. Any other file there may be a user's data, and
/// so may one that has changed since.
const COMPANIONS: &str = ".installed";
/// What tools leave in a program's folder, and the program doesn't need.
const LEFT_BEHIND: [&str; 7] =
    [COMPANIONS, ".git", ".gitignore", ".hg", "__pycache__", ".mypy_cache", ".ruff_cache"];
/// No other user may write what a job runs.
const EXECUTABLE: u32 = 0o755;

/// Each file, within the collector's folder, with the hash of what was installed.
type Companions = BTreeMap<PathBuf, u64>;

pub(super) fn place_library(library: &Library, folder: &Path, path: &Path) -> io::Result<()> {
    let Some(((_, own), needed)) = library.copies().split_last() else { return Ok(()) };
    let put_copy = |mut copy: &File, path: &Path| {
        copy.rewind()?;
        put(copy, path, EXECUTABLE)
    };
    // The collector goes last, so that no job finds it without what it needs.
    let mut companions = Companions::new();
    for (file, copy) in needed {
        put_copy(copy, &folder.join(file))?;
        companions.insert(file.into(), hash(&folder.join(file))?);
    }
    put_copy(own, path)?;
    set_companions(folder, &companions)
}

/// Returns the program's new path. All that lies beside it in its `home` goes with it.
pub(super) fn place_program(program: &Path, home: Option<&Path>, folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join(PROGRAM);
    make_folder(folder)?;
    if program.parent().unwrap_or(program).canonicalize()? == folder.canonicalize()?
        && program.ends_with(PROGRAM)
    {
        return Ok(path);
    }
    let mut companions = Companions::new();
    if let Some(home) = home {
        find_companions(home, Path::new(""), &folder.canonicalize()?, &mut companions)?;
        for file in outdated(&companions, folder)? {
            copy(&home.join(file), &folder.join(file))?;
        }
    }
    put(File::open(program)?, &path, EXECUTABLE)?;
    set_companions(folder, &companions)?;
    Ok(path)
}

/// Those of the `companions` that are to be copied to `folder`. Fails if that would overwrite a user's data.
fn outdated<'a>(companions: &'a Companions, folder: &Path) -> io::Result<Vec<&'a Path>> {
    let listed = read_list(folder);
    let mut outdated = Vec::new();
    for (file, new) in companions {
        let installed = listed.get(file);
        match hash(&folder.join(file)) {
            Ok(present) if present == *new || Some(&present) == installed => outdated.push(file.as_path()),
            // Only the copy has changed, as a file does in which the program stores.
            Ok(_) if Some(new) == installed => {}
            Ok(_) => {
                return Err(io::Error::other(format!(
                    "{} has been changed there, and would be overwritten; remove it there or in the source",
                    file.display()
                )));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => outdated.push(file),
            Err(error) => return Err(error),
        }
    }
    Ok(outdated)
}

/// Of a link, it is that of the path in it.
fn hash(path: &Path) -> io::Result<u64> {
    let bytes =
        path.read_link().map(|target| target.into_os_string().into_vec()).or_else(|_| fs::read(path))?;
    Ok(xxh3_64(&bytes))
}

/// Adds the files in the folder `within` of a program's `home`, but for what is in `destination`.
fn find_companions(home: &Path, within: &Path, destination: &Path, found: &mut Companions) -> io::Result<()> {
    for child in fs::read_dir(home.join(within))? {
        let child = child?;
        let file = within.join(child.file_name());
        let kind = child.file_type()?;
        if LEFT_BEHIND.iter().any(|name| child.file_name() == *name) || file == Path::new(PROGRAM) {
            continue;
        }
        if kind.is_dir() && child.path().canonicalize()? != destination {
            find_companions(home, &file, destination, found)?;
        } else if kind.is_file() || kind.is_symlink() {
            found.insert(file, hash(&child.path())?);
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

/// Lets a new `program` be run whatever the umask: no other user may change it or its folder.
pub(super) fn make_runnable(program: &Path) -> io::Result<()> {
    for path in [program, program.parent().unwrap_or(program)] {
        fs::set_permissions(path, Permissions::from_mode(EXECUTABLE))?;
    }
    Ok(())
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

/// Removes the files that were installed beside the collector in `folder`, and are unchanged.
pub(super) fn remove_companions(folder: &Path) -> io::Result<()> {
    set_companions(folder, &Companions::new())
}

fn read_list(folder: &Path) -> Companions {
    serde_json::from_slice(&fs::read(folder.join(COMPANIONS)).unwrap_or_default()).unwrap_or_default()
}

/// Lists `files` as installed beside the collector in `folder`, and removes those that only the last list had.
fn set_companions(folder: &Path, files: &Companions) -> io::Result<()> {
    for (file, installed) in read_list(folder) {
        let is_inside = file.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_inside || files.contains_key(&file) || hash(&folder.join(&file)).ok() != Some(installed) {
            continue;
        }
        fs::remove_file(folder.join(&file))?;
        for parent in file.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
            // Only an empty one goes.
            let _ = fs::remove_dir(folder.join(parent));
        }
    }
    let list = folder.join(COMPANIONS);
    if !files.is_empty() {
        put(serde_json::to_vec(files)?.as_slice(), &list, 0o644)
    } else if list.exists() {
        fs::remove_file(list)
    } else {
        Ok(())
    }
}
