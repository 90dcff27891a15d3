//! The file on disk: locking, appending and rotation.
//!
//! Every change happens under an exclusive lock and leaves only whole rows. A writer that was killed can
//! still leave part of one, which the next writer moves aside.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dirtygate_plugin_api::{Error, Result};

use crate::header::Header;
use crate::row::HEADER;
use crate::tail;

const OWNER_ONLY: u32 = 0o600;

pub struct DirtyFile {
    pub path: PathBuf,
    max_bytes: Option<u64>,
    /// It is given values that are masked in logs, so other users may not read it.
    pub is_private: bool,
    /// The file as this instance left it. While it is still so, its header and its end need no second look.
    left_as: Option<Version>,
    /// `None` for a file that has the standard header, or none yet.
    edited_header: Option<Header>,
    /// The number of the file that this instance last rotated.
    last_rotated: Option<u64>,
}

#[derive(PartialEq)]
struct Version {
    inode: u64,
    len: u64,
    changed_at: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), len: file.len(), changed_at: (file.ctime(), file.ctime_nsec()) }
    }
}

impl DirtyFile {
    /// Refuses a path that holds something else. Creates nothing.
    pub fn new(path: PathBuf, max_bytes: Option<u64>) -> Result<Self> {
        let refuse = |why: &str| Error::refused(format!("{} {why}; set csv.path to another", path.display()));
        if path.is_dir() {
            return Err(refuse("is a folder, not a file"));
        }
        if path.is_file() {
            match Header::read(&File::open(&path)?) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(refuse(&error.to_string()));
                }
                read => read?,
            };
        }
        Ok(Self {
            path,
            max_bytes,
            is_private: false,
            left_as: None,
            edited_header: None,
            last_rotated: None,
        })
    }

    pub fn lock(&mut self) -> io::Result<Locked<'_>> {
        let (file, len) = self.open_whole()?;
        Ok(Locked { owner: self, file, len, rows_end: 0 })
    }

    /// Opens and locks the file. The length is `None` for a pipe or a device, which is only written to.
    fn open_whole(&mut self) -> io::Result<(File, Option<u64>)> {
        create_folder(folder(&self.path))?;
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true).mode(if self.is_private { OWNER_ONLY } else { 0o666 });
        loop {
            let file = options.open(&self.path)?;
            if !file.metadata()?.is_file() {
                return Ok((file, None));
            }
            file.lock()?;
            let found = file.metadata()?;
            if !is_at(&found, &self.path) {
                continue;
            }
            if self.is_private && found.mode() & 0o004 != 0 {
                self.shut_out_others(&file);
            }
            let is_as_left = self.left_as.take() == Some(Version::of(&found));
            let len = if is_as_left { found.len() } else { self.look_over(&file)? };
            return Ok((file, Some(len)));
        }
    }

    fn shut_out_others(&self, file: &File) {
        let path = self.path.display();
        match file.set_permissions(Permissions::from_mode(OWNER_ONLY)) {
            Ok(()) => {
                tracing::info!("{path} holds values that are masked in logs, so only its owner may read it")
            }
            Err(error) => tracing::warn!(
                "{path} holds values that are masked in logs, and any user can read it: {error}"
            ),
        }
    }

    /// Takes in what others have made of the file, and returns its length.
    fn look_over(&mut self, file: &File) -> io::Result<u64> {
        self.edited_header = None;
        let Some(header) = Header::read(file)? else {
            return if file.metadata()?.len() > 0 { file.set_len(0).map(|()| 0) } else { Ok(0) };
        };
        let len = tail::repair(file, &self.path, &header)?;
        if !header.is_standard() {
            self.edited_header = Some(header);
        }
        Ok(len)
    }

    fn rotated_path(&self, number: u64) -> PathBuf {
        match self.path.extension() {
            Some(extension) => self.path.with_extension(format!("{number}.{}", extension.display())),
            None => self.path.with_extension(number.to_string()),
        }
    }

    /// The numbers of the rotated files, in order. Users may have removed some.
    fn rotated_numbers(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for item in fs::read_dir(folder(&self.path))? {
            let name = item?.file_name();
            let parts = name.to_str().unwrap_or_default().rsplit('.').take(2);
            let mut candidates = parts.filter_map(|part| part.parse().ok());
            numbers.extend(candidates.find(|&n| self.rotated_path(n).file_name() == Some(&name)));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Moves the file to a number above those of the others. The folder is listed only the first time.
    fn rotate(&mut self) -> io::Result<()> {
        let mut number = match self.last_rotated {
            Some(last) => last + 1,
            None => self.rotated_numbers()?.last().map_or(1, |last| last + 1),
        };
        while self.rotated_path(number).symlink_metadata().is_ok() {
            number += 1;
        }
        self.last_rotated = Some(number);
        fs::rename(&self.path, self.rotated_path(number))
    }

    /// The rotated files, oldest first.
    pub fn rotated_paths(&self) -> io::Result<Vec<PathBuf>> {
        if !folder(&self.path).is_dir() {
            return Ok(Vec::new());
        }
        let rotated = self.rotated_numbers()?.into_iter().map(|number| self.rotated_path(number));
        Ok(rotated.filter(|path| path.is_file()).collect())
    }
}

/// Whether a file is still the one at `path`. It may have been rotated or replaced during the wait for its lock.
pub fn is_at(file: &Metadata, path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|now| now.ino() == file.ino())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the creation of the file at `path` durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(folder(path))?.sync_all()
}

/// Makes a folder and the missing ones above it, each durably.
fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|path| !path.is_dir()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().take(missing).try_for_each(sync_folder)
}

pub struct Locked<'a> {
    owner: &'a mut DirtyFile,
    file: File,
    len: Option<u64>,
    /// Where the last row seen by `rotate_if_full` ended.
    rows_end: usize,
}

impl Locked<'_> {
    /// Every file that holds entries, oldest first.
    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = self.owner.rotated_paths()?;
        if self.len.is_some() {
            paths.push(self.owner.path.clone());
        }
        Ok(paths)
    }

    /// Call after each row added to `rows`. If that row would take the file past `max-bytes`, writes the
    /// rows before it and starts a new file.
    pub fn rotate_if_full(&mut self, rows: &mut Vec<u8>) -> io::Result<()> {
        if let (Some(len), Some(max)) = (self.len, self.owner.max_bytes) {
            let len = len.max(HEADER.len() as u64);
            let holds_a_row = len + self.rows_end as u64 > HEADER.len() as u64;
            if holds_a_row && len + rows.len() as u64 > max {
                self.append(&rows[..self.rows_end])?;
                rows.drain(..self.rows_end);
                self.owner.rotate()?;
                (self.file, self.len) = self.owner.open_whole()?;
            }
        }
        self.rows_end = rows.len();
        Ok(())
    }

    /// Appends whole rows, durably or not at all.
    pub fn append(&mut self, rows: &[u8]) -> io::Result<()> {
        let rearranged =
            self.owner.edited_header.as_ref().map(|header| header.rearrange(rows)).transpose()?;
        let rows = rearranged.as_deref().unwrap_or(rows);
        let is_new = self.len.map_or(self.owner.left_as.is_none(), |len| len == 0);
        let header = if is_new { HEADER } else { "" };
        let written = self.file.write_all(header.as_bytes()).and_then(|()| self.file.write_all(rows));
        match self.len {
            None => written?,
            Some(len) => {
                if let Err(error) = written.and_then(|()| self.file.sync_data()) {
                    let _ = self.file.set_len(len);
                    return Err(error);
                }
                if is_new {
                    sync_folder(&self.owner.path)?;
                }
                self.len = Some(len + (header.len() + rows.len()) as u64);
            }
        }
        // A person takes no lock, so the length shows whether one has emptied the file meanwhile.
        let left = Version::of(&self.file.metadata()?);
        self.owner.left_as = self.len.is_none_or(|len| len == left.len).then_some(left);
        Ok(())
    }
}
