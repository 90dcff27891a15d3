//! Reads entries back from the files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_plugin_api::Entry;

use crate::row::is_formula;

/// A cell without the `'` that kept a spreadsheet from running it.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}

/// False once `visit` has had enough.
pub fn read(path: &Path, job_name: &str, visit: &mut dyn FnMut(&Entry) -> bool) -> io::Result<bool> {
    let file = File::open(path)?;
    // A writer holds its lock until its rows are whole, so none is seen half written.
    file.lock_shared()?;
    let len = file.metadata()?.len();
    file.unlock()?;
    let mut reader =
        csv::ReaderBuilder::new().flexible(true).buffer_capacity(1 << 16).from_reader(file.take(len));
    let (mut row, mut time, mut damaged) = (csv::StringRecord::new(), (String::new(), 0), 0);
    loop {
        match reader.read_record(&mut row) {
            Ok(false) => break,
            Ok(true) if row.len() == 16 && row[15].ends_with('}') => {}
            Err(error) if error.is_io_error() => return Err(error.into()),
            _ => {
                damaged += 1;
                continue;
            }
        }
        if unguarded(&row[1]) != job_name {
            continue;
        }
        if time.0 != row[6] {
            time = (row[6].into(), row[6].parse().map_or(0, jiff::Timestamp::as_microsecond));
        }
        let raw =
            Some(&row[14]).filter(|raw| !raw.is_empty()).and_then(|raw| BASE64_STANDARD.decode(raw).ok());
        let mut entry = Entry::default();
        (entry.job_id, entry.job_name, entry.operator_name) = (&row[0], job_name, unguarded(&row[2]));
        entry.dirty_data = if raw.is_some() { unguarded(&row[3]) } else { &row[3] };
        (entry.error_message, entry.field_name, entry.create_time) =
            (unguarded(&row[4]), unguarded(&row[5]), time.1);
        (entry.entry_id, entry.source) = (&row[7], unguarded(&row[8]));
        [entry.record_no, entry.line_no, entry.byte_offset] = [9, 10, 11].map(|at| row[at].parse().ok());
        (entry.error_code, entry.errors, entry.attributes) = (&row[12], &row[13], &row[15]);
        entry.raw = raw.as_deref().filter(|raw| *raw != entry.dirty_data.as_bytes());
        if !visit(&entry) {
            return Ok(false);
        }
    }
    if damaged > 0 {
        tracing::warn!("{}: {damaged} rows are torn or are not entries, and are left out", path.display());
    }
    Ok(true)
}
