//! Writes a row as CSV, for outputs, exports and the header that an entry keeps.

/// Null is an empty cell, and empty text is a pair of quotes.
pub fn push_csv_row(cells: impl Iterator<Item = Option<impl AsRef<str>>>, out: &mut Vec<u8>) {
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let Some(cell) = cell else { continue };
        let cell = cell.as_ref().as_bytes();
        if !cell.is_empty() && !cell.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
            out.extend_from_slice(cell);
        } else {
            push_quoted_cell(cell, out);
        }
    }
    out.push(b'\n');
}

pub fn push_quoted_cell(cell: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let mut start = 0;
    for quote in memchr::memchr_iter(b'"', cell) {
        // The next piece starts with the same quote.
        out.extend_from_slice(&cell[start..=quote]);
        start = quote;
    }
    out.extend_from_slice(&cell[start..]);
    out.push(b'"');
}
