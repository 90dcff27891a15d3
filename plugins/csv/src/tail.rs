//! Makes a file end in a whole row. A job that was killed as it wrote may have left part of one.
//!
//! Only the end of the file is looked at, from its last sure entry on. So the size of the file costs nothing,
//! and nothing that a person has typed further up can be taken for the start of a torn row.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use csv::{ByteRecord, StringRecord};

use crate::header::{Header, seek};

const CHUNK: u64 = 16 << 10;
/// An entry's first line has at least its job's id.
const SHORTEST_LINE: u64 = 32;

/// Returns the file's new length.
pub fn repair(mut file: &File, path: &Path, header: &Header) -> io::Result<u64> {
    let len = file.metadata()?.len();
    let from = end_of_last_entry(file, len, header)?;

    // A line put after the end is a row of its own, unless the file ends inside quotes.
    file.seek(SeekFrom::Start(from))?;
    let mut reader = header.reader(file.take(len - from).chain(&b"\nend"[..]), CHUNK as usize);
    let mut before = None;
    let mut last = None;
    for row in reader.byte_records() {
        before = last.replace(row?);
    }
    let start_of = |row: &ByteRecord| from + row.position().map_or(0, csv::Position::byte);
    if let Some(open) = last.filter(|row| *row != vec!["end"]) {
        return cut(file, path, start_of(&open));
    }
    if ends_line(file, len)? {
        return Ok(len);
    }
    match before {
        Some(row) if !is_entry(header, &row) => cut(file, path, start_of(&row)),
        // An editor saved it without its last line end.
        _ => file.write_all(b"\n").map(|()| len + 1),
    }
}

fn is_entry(header: &Header, row: &ByteRecord) -> bool {
    header.cells(&StringRecord::from_byte_record_lossy(row.clone())).is_some()
}

fn ends_line(file: &File, end: u64) -> io::Result<bool> {
    let mut last = [0];
    file.read_exact_at(&mut last, end - 1)?;
    Ok(matches!(last, [b'\n' | b'\r']))
}

/// Where the last row ends that is surely an entry and has its line end, or else where the header does.
fn end_of_last_entry(file: &File, len: u64, header: &Header) -> io::Result<u64> {
    let mut reader = header.reader(file, 1024);
    let mut line_end = len;
    let mut chunk_end = len;
    while chunk_end > header.end {
        let chunk_start = chunk_end.saturating_sub(CHUNK).max(header.end - 1);
        let mut chunk = vec![0; (chunk_end - chunk_start) as usize];
        file.read_exact_at(&mut chunk, chunk_start)?;
        for at in memchr::memchr2_iter(b'\n', b'\r', &chunk).rev() {
            let line_start = chunk_start + at as u64 + 1;
            if line_end - line_start >= SHORTEST_LINE {
                let mut row = ByteRecord::new();
                seek(&mut reader, line_start)?;
                reader.read_byte_record(&mut row)?;
                let end = reader.position().byte();
                if header.is_surely_entry(&StringRecord::from_byte_record_lossy(row)) && ends_line(file, end)?
                {
                    return Ok(end);
                }
            }
            line_end = line_start - 1;
        }
        chunk_end = chunk_start;
    }
    Ok(header.end)
}

/// Moves all from `start` on to the end of `PATH.torn`. Returns the file's new length.
fn cut(mut file: &File, path: &Path, start: u64) -> io::Result<u64> {
    // The reader takes the LF of a CRLF for the start of the next row.
    let start = if ends_line(file, start + 1)? { start + 1 } else { start };
    let torn_path = path.with_added_extension("torn");
    let mut torn = OpenOptions::new().append(true).create(true).mode(0o600).open(&torn_path)?;
    file.seek(SeekFrom::Start(start))?;
    let bytes = io::copy(&mut file.chain(&b"\n"[..]), &mut torn)? - 1;
    torn.sync_data()?;
    crate::file::sync_folder(&torn_path)?;
    file.set_len(start)?;
    tracing::warn!("{}: moved a torn last row of {bytes} bytes to {}", path.display(), torn_path.display());
    Ok(start)
}
