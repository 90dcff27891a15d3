//! The file on disk: locking, repair and rotation.
//!
//! Every change happens under an exclusive lock and leaves only whole rows. A writer that was killed can
//! still leave part of one, which the next writer removes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use dirtygate_plugin_api::{Error, Result};

use crate::row::HEADER;

pub struct DirtyFile {
    pub path: PathBuf,
    max_bytes: Option<u64>,
    /// The inode and length at which this instance last knew the file to end in a whole row.
    whole: (u64, u64),
}

impl DirtyFile {
    /// Refuses a path that holds something else. Creates nothing.
    pub fn new(path: PathBuf, max_bytes: Option<u64>) -> Result<Self> {
        let refuse = |why: &str| Error::refused(format!("{} {why}; set csv.path to another", path.display()));
        if path.is_dir() {
            return Err(refuse("is a folder, not a file"));
        }
        if path.is_file() {
            let mut start = Vec::new();
            File::open(&path)?.take(HEADER.len() as u64 + 3).read_to_end(&mut start)?;
            let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
            if !start.iter().zip(HEADER.trim_end().bytes()).all(|(&have, want)| have == want) {
                return Err(refuse("exists and is not a file of dirty entries"));
            }
        }
        Ok(Self { path, max_bytes, whole: (0, 0) })
    }

    pub fn lock(&mut self) -> io::Result<Locked<'_>> {
        let (file, len) = self.open_whole()?;
        Ok(Locked { owner: self, file, len, rows_end: 0 })
    }

    /// Opens and locks the file. The length is `None` for a pipe or a device, which is only written to.
    fn open_whole(&mut self) -> io::Result<(File, Option<u64>)> {
        create_folder(self.folder())?;
        loop {
            let file = OpenOptions::new().read(true).append(true).create(true).open(&self.path)?;
            if !file.metadata()?.is_file() {
                return Ok((file, None));
            }
            file.lock()?;
            let metadata = file.metadata()?;
            // Another job may have rotated the file while this one waited for the lock.
            if fs::metadata(&self.path).is_ok_and(|now| now.ino() == metadata.ino()) {
                let known = self.whole.0 == metadata.ino() && self.whole.1 <= metadata.len();
                let len = self.repair(&file, if known { self.whole.1 } else { 0 })?;
                self.whole = (metadata.ino(), len);
                return Ok((file, Some(len)));
            }
        }
    }

    /// Makes the file end in a whole row, given that one ends at `from`, and returns its length.
    fn repair(&self, mut file: &File, from: u64) -> io::Result<u64> {
        let mut reader = BufReader::with_capacity(1 << 16, file);
        reader.seek(SeekFrom::Start(from))?;
        let (mut len, mut row_end, mut quoted) = (from, from, false);
        loop {
            let bytes = reader.fill_buf()?;
            if bytes.is_empty() {
                break;
            }
            for at in memchr::memchr2_iter(b'"', b'\n', bytes) {
                if bytes[at] == b'"' {
                    quoted = !quoted;
                } else if !quoted {
                    row_end = len + at as u64 + 1;
                }
            }
            let read = bytes.len();
            len += read as u64;
            reader.consume(read);
        }
        if row_end == len {
            return Ok(len);
        }
        let mut tail = vec![0; (len - row_end) as usize];
        file.read_exact_at(&mut tail, row_end)?;
        if !quoted && lacks_only_its_line_end(&tail) {
            file.write_all(b"\n")?;
            return Ok(len + 1);
        }
        tracing::warn!("{}: removed a torn last row of {} bytes", self.path.display(), tail.len());
        file.set_len(row_end)?;
        Ok(row_end)
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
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
        for item in fs::read_dir(self.folder())? {
            let name = item?.file_name();
            let parts = name.to_str().unwrap_or_default().rsplit('.').take(2);
            let mut candidates = parts.filter_map(|part| part.parse().ok());
            numbers.extend(candidates.find(|&n| self.rotated_path(n).file_name() == Some(&name)));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Every file that holds entries, oldest first.
    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        if !self.folder().is_dir() {
            return Ok(Vec::new());
        }
        let rotated = self.rotated_numbers()?.into_iter().map(|number| self.rotated_path(number));
        Ok(rotated.chain([self.path.clone()]).filter(|path| path.is_file()).collect())
    }
}

/// Makes a folder and the missing ones above it, each durably.
fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|path| !path.is_dir()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

/// An editor may save the file without its last line end; that row is whole and stays.
fn lacks_only_its_line_end(tail: &[u8]) -> bool {
    let row = csv::ReaderBuilder::new().has_headers(false).from_reader(tail).byte_records().next();
    matches!(row, Some(Ok(row)) if row.len() == 16 && (tail.ends_with(b"}\"") || &row[15] == b"{}"))
}

pub struct Locked<'a> {
    owner: &'a mut DirtyFile,
    file: File,
    len: Option<u64>,
    /// Where the last row seen by `rotate_if_full` ended.
    rows_end: usize,
}

impl Locked<'_> {
    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        self.owner.paths()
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
                let number = self.owner.rotated_numbers()?.last().map_or(1, |last| last + 1);
                fs::rename(&self.owner.path, self.owner.rotated_path(number))?;
                (self.file, self.len) = self.owner.open_whole()?;
            }
        }
        self.rows_end = rows.len();
        Ok(())
    }

    /// Appends whole rows, durably or not at all.
    pub fn append(&mut self, rows: &[u8]) -> io::Result<()> {
        let header = if self.len.unwrap_or(self.owner.whole.1) == 0 { HEADER } else { "" };
        let written = self.file.write_all(header.as_bytes()).and_then(|()| self.file.write_all(rows));
        match self.len {
            None => written?,
            Some(len) => {
                if let Err(error) = written.and_then(|()| self.file.sync_data()) {
                    let _ = self.file.set_len(len);
                    return Err(error);
                }
                if len == 0 {
                    File::open(self.owner.folder())?.sync_all()?;
                }
            }
        }
        self.owner.whole.1 += (header.len() + rows.len()) as u64;
        self.len = self.len.and(Some(self.owner.whole.1));
        Ok(())
    }
}
