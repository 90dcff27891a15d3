//! Deletes entries, by replacing each file that has some with a copy that lacks their rows.
//!
//! All else is copied byte for byte: other jobs' entries, columns that a person has added, and broken rows.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use dirtygate_plugin_api::Entry;

use crate::file::{DirtyFile, is_at, sync_folder};
use crate::header::Header;
use crate::read::read_rows;

type IsUnwanted<'a> = &'a dyn Fn(&Entry) -> bool;

pub fn delete_all(store: &DirtyFile, is_unwanted: IsUnwanted) -> io::Result<()> {
    // Entries move from the current file to the rotated ones and never back, so in this order none is missed.
    delete_from(&store.path, is_unwanted)?;
    for path in store.rotated_paths()? {
        if delete_from(&path, is_unwanted)? == Left::OnlyItsHeader {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}

/// What a deletion has left of a file.
#[derive(PartialEq)]
enum Left {
    OnlyItsHeader,
    More,
}

fn delete_from(path: &Path, is_unwanted: IsUnwanted) -> io::Result<Left> {
    let Some(file) = lock(path)? else { return Ok(Left::More) };
    let len = file.metadata()?.len();
    let mut unwanted: Vec<Range<u64>> = Vec::new();
    let _ = read_rows(&file, len, path, &mut |entry, row| {
        if is_unwanted(entry) {
            match unwanted.last_mut() {
                Some(last) if last.end == row.start => last.end = row.end,
                _ => unwanted.push(row),
            }
        }
        ControlFlow::Continue(())
    })?;
    if unwanted.is_empty() {
        return Ok(Left::More);
    }

    // Renaming over a link would replace the link.
    let path = path.canonicalize()?;
    let part = path.with_added_extension("part");
    if let Err(error) = copy_without(&file, &unwanted, &part).and_then(|()| fs::rename(&part, &path)) {
        let _ = fs::remove_file(&part);
        return Err(error);
    }
    sync_folder(&path)?;

    let header_end = Header::read(&file)?.map_or(0, |header| header.end);
    // The LF of a last CRLF is part of no row.
    let is_all = matches!(&unwanted[..], [all] if all.start == header_end && len - all.end <= 1);
    Ok(if is_all { Left::OnlyItsHeader } else { Left::More })
}

/// The file at `path`, if there is one. A job that waits for this lock goes on with the file that replaces it.
fn lock(path: &Path) -> io::Result<Option<File>> {
    while path.is_file() {
        // Some file systems give an exclusive lock only to a writer.
        let file = match OpenOptions::new().read(true).append(true).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file?,
        };
        file.lock()?;
        if is_at(&file.metadata()?, path) {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

fn copy_without(mut file: &File, unwanted: &[Range<u64>], to: &Path) -> io::Result<()> {
    // One that a killed deletion has left may be open to others by now.
    let _ = fs::remove_file(to);
    let copy = OpenOptions::new().write(true).create_new(true).mode(0o600).open(to)?;
    file.rewind()?;
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut writer = BufWriter::with_capacity(1 << 16, copy);
    let mut at = 0;
    for rows in unwanted {
        io::copy(&mut reader.by_ref().take(rows.start - at), &mut writer)?;
        reader.seek_relative((rows.end - rows.start) as i64)?;
        at = rows.end;
    }
    io::copy(&mut reader, &mut writer)?;
    let copy = writer.into_inner()?;

    let original = file.metadata()?;
    // Only root may give a file away, and any member may keep its group.
    let _ = fchown(&copy, Some(original.uid()), None);
    let _ = fchown(&copy, None, Some(original.gid()));
    copy.set_permissions(original.permissions())?;
    copy.sync_all()
}
