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
            continue;
        }
        out.push(b'"');
        for piece in cell.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(piece);
            if piece.ends_with(b"\"") {
                out.push(b'"');
            }
        }
        out.push(b'"');
    }
    out.push(b'\n');
}
