//! Proof that a file is still the one that was seen. People edit, copy and replace the files that a job uses.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What the file system says of a file. It costs nothing, and holds for as long as a command runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    /// The device and the inode.
    pub inode: (u64, u64),
    /// In bytes.
    pub len: u64,
    /// In seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Stamp {
    /// Of an open file.
    pub fn of(file: &Metadata) -> Self {
        Self { inode: (file.dev(), file.ino()), len: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }

    /// `None` unless `path` is a regular file.
    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(Metadata::is_file).map(|file| Self::of(&file))
    }
}

/// What a file starts with. It holds between commands, and for a copy of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Checksum {
    /// How many bytes it covers.
    pub len: u64,
    /// Of those bytes.
    pub crc32: u32,
}

impl Checksum {
    /// Covers these bytes too.
    pub fn add(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc32);
        hasher.update(bytes);
        self.crc32 = hasher.finalize();
        self.len += bytes.len() as u64;
    }

    /// Of the first `len` bytes of the file at `path`, or of all if it has fewer.
    pub fn of_start(path: &Path, len: u64) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?.take(len));
        let mut checksum = Self::default();
        while let bytes @ [_, ..] = reader.fill_buf()? {
            checksum.add(bytes);
            let read = bytes.len();
            reader.consume(read);
        }
        Ok(checksum)
    }

    /// Whether the file at `path` starts with these bytes.
    pub fn starts(self, path: &Path) -> bool {
        Self::of_start(path, self.len).is_ok_and(|found| found == self)
    }

    /// Whether the file at `path` has these bytes and no more.
    pub fn matches(self, path: &Path) -> bool {
        Stamp::at(path).is_some_and(|file| file.len == self.len) && self.starts(path)
    }
}
