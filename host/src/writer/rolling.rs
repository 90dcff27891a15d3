//! Writes a stream to a series of finished files: `clean.csv`, `clean.1.csv`, `clean.2.csv` and so on.
//!
//! A stream's position moves once the part is synced, so a part holds records that no run will read again.
//! One that a stopped or killed run left is therefore finished by the next, and no file is ever replaced.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::file::part_path;
use super::{Format, Refusal, Rows, Writer};
use crate::error::{Context, Result};
use crate::record::Destination;
use crate::state::sync_parent;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Roll {
    pub interval: Duration,
    pub bytes: u64,
}

struct Part {
    file: File,
    path: PathBuf,
    len: u64,
    /// When its first record was written.
    since: Option<Instant>,
}

pub(super) struct RollingWriter {
    path: PathBuf,
    format: Format,
    roll: Roll,
    header: Vec<u8>,
    part: Option<Part>,
    /// No finished file has a higher number, as far as this run knows.
    number: u64,
}

impl RollingWriter {
    pub fn new(path: &Path, format: Format, roll: Roll) -> Self {
        Self { path: path.into(), format, roll, header: Vec::new(), part: None, number: 0 }
    }

    fn numbered(&self, number: u64) -> PathBuf {
        match self.path.extension() {
            _ if number == 0 => self.path.clone(),
            Some(extension) => self.path.with_extension(format!("{number}.{}", extension.display())),
            None => self.path.with_extension(number.to_string()),
        }
    }

    /// The numbers of the files in the folder that `name` gives for a number.
    fn numbers(&self, name: impl Fn(u64) -> PathBuf) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for found in fs::read_dir(std::path::absolute(&self.path)?.with_file_name(""))? {
            let found = found?.file_name();
            let candidates =
                found.to_str().unwrap_or_default().split('.').filter_map(|part| part.parse().ok());
            numbers.extend(candidates.chain([0]).find(|&number| name(number).file_name() == Some(&found)));
        }
        Ok(numbers)
    }

    /// The part of this number, locked, unless another process is writing it.
    fn lock(&self, number: u64) -> io::Result<Option<Part>> {
        use std::os::unix::fs::MetadataExt;
        let path = part_path(&self.numbered(number));
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        let is_ours = file.try_lock().is_ok()
            && path.metadata().is_ok_and(|now| file.metadata().is_ok_and(|own| own.ino() == now.ino()));
        Ok(is_ours.then_some(Part { len: file.metadata()?.len(), file, path, since: None }))
    }

    /// Cuts a part back to its last whole record, and finishes it.
    fn recover(&mut self, mut part: Part) -> io::Result<()> {
        let (mut reader, mut line, mut is_quoted) = (BufReader::new(&part.file), Vec::new(), false);
        let (mut read, mut rows) = (0, 0);
        part.len = 0;
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            is_quoted ^= self.format == Format::Csv && memchr::memchr_iter(b'"', &line).count() % 2 == 1;
            read += std::mem::take(&mut line).len() as u64;
            if !is_quoted {
                (part.len, rows) = (read, rows + 1);
            }
        }
        part.file.set_len(part.len)?;
        if rows > usize::from(self.format == Format::Csv) {
            self.publish(part)
        } else {
            fs::remove_file(&part.path)
        }
    }

    fn publish(&mut self, part: Part) -> io::Result<()> {
        part.file.sync_data()?;
        loop {
            let finished = self.numbered(self.number);
            self.number += 1;
            match renameat_with(CWD, &part.path, CWD, &finished, RenameFlags::NOREPLACE) {
                Err(rustix::io::Errno::EXIST) => {}
                renamed => return renamed.map_err(io::Error::from).and_then(|()| sync_parent(&finished)),
            }
        }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for number in 0.. {
            if self.part.is_some() {
                break;
            }
            match self.lock(number)? {
                Some(left) if left.len > 0 => self.recover(left)?,
                Some(part) => self.part = sync_parent(&part.path).map(|()| Some(part))?,
                None => {}
            }
        }
        let part = self.part.as_mut().expect("just opened");
        let header = if part.len == 0 { self.header.as_slice() } else { &[] };
        let written = part.file.write_all(header).and_then(|()| part.file.write_all(bytes));
        written.inspect_err(|_| drop(part.file.set_len(part.len)))?;
        part.len += (header.len() + bytes.len()) as u64;
        part.since.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn place(&self) -> String {
        format!("can't write {}", self.path.display())
    }
}

impl Writer for RollingWriter {
    fn prepare(&mut self, _: bool) -> Result {
        let mut prepare = || {
            crate::state::create_dir(self.path.parent().unwrap_or(Path::new("")), 0o777)?;
            self.number =
                self.numbers(|number| self.numbered(number))?.into_iter().max().map_or(0, |last| last + 1);
            for number in self.numbers(|number| part_path(&self.numbered(number)))? {
                self.lock(number)?.map_or(Ok(()), |left| self.recover(left))?;
            }
            io::Result::Ok(())
        };
        prepare().or_failed(self.place())
    }

    fn begin(&mut self, header: &[u8], _: Option<&Destination>, _: bool) -> Result {
        self.header = header.into();
        Ok(())
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        if !rows.ends.is_empty() {
            self.append(rows.bytes()).or_failed(self.place())?;
        }
        if self.part.as_ref().is_some_and(|part| part.len >= self.roll.bytes) {
            self.finish()?;
        }
        Ok(Vec::new())
    }

    fn sync(&mut self) -> Result<u64> {
        self.part.as_ref().map_or(Ok(()), |part| part.file.sync_data()).or_failed(self.place()).map(|()| 0)
    }

    fn tick(&mut self) -> Result {
        let since = self.part.as_ref().and_then(|part| part.since);
        if since.is_some_and(|since| since.elapsed() >= self.roll.interval) { self.finish() } else { Ok(()) }
    }

    fn close(&mut self) -> Result {
        self.finish()
    }

    fn finish(&mut self) -> Result {
        self.part.take().map_or(Ok(()), |part| self.publish(part)).or_failed(self.place())
    }
}
