//! Reads entries back from the files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_plugin_api::Entry;

use crate::file::DirtyFile;
use crate::header::{Cells, Header, seek};
use crate::row::needs_guard;

type Visit<'a> = &'a mut dyn FnMut(&Entry) -> ControlFlow<()>;

/// Shows `visit` the entries of every job, while jobs may be writing.
pub fn read_all(store: &DirtyFile, visit: Visit) -> io::Result<()> {
    // A writer holds its lock until its rows are whole and the file is rotated, so neither is seen half done.
    let mut current = None;
    if store.path.is_file() {
        let file = File::open(&store.path)?;
        file.lock_shared()?;
        current = Some((file.metadata()?.len(), file));
    }
    let rotated = store.rotated_paths()?;
    if let Some((_, file)) = &current {
        file.unlock()?;
    }

    for path in &rotated {
        if read_file(path, visit)?.is_break() {
            return Ok(());
        }
    }
    if let Some((len, file)) = current {
        let _ = read_rows(&file, len, &store.path, &mut |entry, _| visit(entry))?;
    }
    Ok(())
}

/// Reads a file that nobody is writing.
pub fn read_file(path: &Path, visit: Visit) -> io::Result<ControlFlow<()>> {
    match File::open(path) {
        Ok(file) => read_rows(&file, file.metadata()?.len(), path, &mut |entry, _| visit(entry)),
        // Its last entries have just been deleted.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(ControlFlow::Continue(())),
        Err(error) => Err(io::Error::other(format!("{}: {error}", path.display()))),
    }
}

/// Shows `visit` each entry in the first `len` bytes, and where its row is. A broken row costs only itself.
pub fn read_rows(
    mut file: &File,
    len: u64,
    path: &Path,
    visit: &mut dyn FnMut(&Entry, Range<u64>) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    let header = match Header::read(file) {
        Ok(Some(header)) => header,
        Ok(None) => return Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!("{} {error}, so it is left out", path.display());
            return Ok(ControlFlow::Continue(()));
        }
        Err(error) => return Err(error),
    };
    file.rewind()?;
    let mut reader = header.reader(file.take(len), 1 << 16);
    seek(&mut reader, header.end.min(len))?;

    let mut decoder = Decoder::default();
    let mut row = csv::StringRecord::new();
    let mut broken = 0;
    let mut undecodable = 0;
    // After a broken row of several lines, the next line may be inside a cell.
    let mut is_at_row_start = true;
    loop {
        let start = reader.position().byte();
        match reader.read_record(&mut row) {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) if error.is_io_error() => return Err(error.into()),
            Err(_) => {
                undecodable += 1;
                continue;
            }
        }
        let cells = header.cells(&row).filter(|_| is_at_row_start || header.is_surely_entry(&row));
        if let Some(entry) = cells.and_then(|cells| decoder.decode(cells)) {
            if visit(&entry, start..reader.position().byte()).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            is_at_row_start = true;
        } else if !row.as_slice().trim().is_empty() {
            broken += u64::from(is_at_row_start);
            // An open quote has perhaps swallowed the next entry.
            if row.as_slice().contains(['\n', '\r']) {
                let next = next_line(reader.get_mut(), start)?;
                seek(&mut reader, next)?;
                is_at_row_start = false;
            }
        }
    }
    if broken > 0 {
        tracing::warn!("{}: {broken} rows are torn or are not entries, and are left out", path.display());
    }
    if undecodable > 0 {
        let path = path.display();
        tracing::warn!(
            "{path}: {undecodable} rows are not UTF-8, and are left out; save it as \"CSV UTF-8\""
        );
    }
    Ok(ControlFlow::Continue(()))
}

/// Where the first line from `start` on that isn't empty ends.
fn next_line(input: &mut (impl Read + Seek), start: u64) -> io::Result<u64> {
    let mut at = input.seek(SeekFrom::Start(start))?;
    let mut has_text = false;
    for byte in BufReader::with_capacity(1024, input).bytes() {
        let is_line_end = matches!(byte?, b'\n' | b'\r');
        if is_line_end && has_text {
            break;
        }
        has_text |= !is_line_end;
        at += 1;
    }
    Ok(at)
}

#[derive(Default)]
struct Decoder {
    /// The last `create_time`, which neighbours mostly share, and its microseconds.
    time: Option<(String, i64)>,
    raw: Vec<u8>,
}

impl Decoder {
    /// `None` if the time or the bytes can't be read. Which entries are superseded goes by the time.
    fn decode<'a>(&'a mut self, cells: Cells<'a>) -> Option<Entry<'a>> {
        let [job_id, job_name, operator, data, message, field, time, entry_id, source, rest @ ..] = cells;
        let [record_no, line_no, byte_offset, code, errors, raw, attributes] = rest;
        if self.time.as_ref().is_none_or(|(last, _)| last != time) {
            self.time = Some((time.into(), time.parse::<jiff::Timestamp>().ok()?.as_microsecond()));
        }
        self.raw.clear();
        BASE64_STANDARD.decode_vec(raw, &mut self.raw).ok()?;

        let mut entry = Entry::default();
        entry.job_id = job_id;
        entry.job_name = unguarded(job_name);
        entry.operator_name = unguarded(operator);
        entry.dirty_data = if raw.is_empty() { data } else { unguarded(data) };
        entry.error_message = unguarded(message);
        entry.field_name = unguarded(field);
        entry.create_time = self.time.as_ref()?.1;
        entry.entry_id = entry_id;
        entry.source = unguarded(source);
        entry.record_no = record_no.parse().ok();
        entry.line_no = line_no.parse().ok();
        entry.byte_offset = byte_offset.parse().ok();
        entry.error_code = code;
        entry.errors = errors;
        entry.attributes = attributes;
        if !raw.is_empty() && self.raw != entry.dirty_data.as_bytes() {
            entry.raw = Some(&self.raw);
        }
        Some(entry)
    }
}

/// A cell without the `'` that kept a spreadsheet from running it.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}
