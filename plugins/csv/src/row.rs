//! One entry as one row of the file.

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_plugin_api::Entry;
use wide::u8x32;

pub const HEADER: &str = "job_id,job_name,operator_name,dirty_data,error_message,field_name,create_time,\
entry_id,source,record_no,line_no,byte_offset,error_code,errors,raw_base64,attributes\n";
pub const COLUMNS: usize = 16;
/// Places in the header.
pub const ERRORS: usize = 13;
pub const ATTRIBUTES: usize = 15;

/// Quoting takes three times the room of its text, so a long cell is quoted this many bytes at a time.
const PIECE: usize = 4096;

/// Encodes the entries of a batch. Neighbours mostly share some cells, which are then encoded once.
#[derive(Default)]
pub struct Encoder<'a> {
    job: Shared<[&'a str; 3]>,
    time: Shared<i64>,
    source: Shared<&'a str>,
    attributes: Shared<&'a str>,
}

#[derive(Default)]
struct Shared<K> {
    key: Option<K>,
    cells: Vec<u8>,
}

impl<K: PartialEq + Copy> Shared<K> {
    fn put(&mut self, key: K, out: &mut Vec<u8>, encode: impl FnOnce(K, &mut Vec<u8>)) {
        if self.key != Some(key) {
            self.key = Some(key);
            self.cells.clear();
            encode(key, &mut self.cells);
        }
        out.extend_from_slice(&self.cells);
    }
}

impl<'a> Encoder<'a> {
    pub fn encode(&mut self, entry: &Entry<'a>, out: &mut Vec<u8>) {
        let job = [entry.job_id, entry.job_name, entry.operator_name];
        self.job.put(job, out, |job, out| job.iter().for_each(|text| cell(text, out)));
        // Without its bytes beside it, the record is read back just as it stands.
        let has_bytes = entry.raw.is_some() || is_formula(entry.dirty_data);
        cell_with(has_bytes && needs_guard(entry.dirty_data), entry.dirty_data, out);
        cell(entry.error_message, out);
        cell(entry.field_name, out);
        self.time.put(entry.create_time, out, |micros, out| {
            let time = jiff::Timestamp::from_microsecond(micros).unwrap_or_default();
            out.extend_from_slice(format!("{time:.6},").as_bytes());
        });
        cell(entry.entry_id, out);
        self.source.put(entry.source, out, cell);
        for number in [entry.record_no, entry.line_no, entry.byte_offset] {
            if let Some(number) = number {
                out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            }
            out.push(b',');
        }
        cell(entry.error_code, out);
        cell(entry.errors, out);
        if has_bytes {
            // Base64 has no brackets, so a cell that starts with `+` calls nothing, and it must stay exact.
            out.extend_from_slice(BASE64_STANDARD.encode(entry.bytes()).as_bytes());
        }
        out.push(b',');
        self.attributes.put(entry.attributes, out, cell);
        out.pop();
        out.push(b'\n');
    }
}

/// Whether a spreadsheet would run this cell.
fn is_formula(text: &str) -> bool {
    matches!(text.as_bytes().first(), Some(b'\t' | b'\r'))
        || matches!(text.trim_ascii_start().as_bytes().first(), Some(b'=' | b'+' | b'-' | b'@'))
}

/// Whether a cell gets a leading `'`: it is a formula, or would be taken for one that has its `'` already.
pub fn needs_guard(text: &str) -> bool {
    is_formula(text.trim_start_matches('\''))
}

/// Appends a cell and the comma after it.
fn cell(text: &str, out: &mut Vec<u8>) {
    cell_with(needs_guard(text), text, out);
}

fn cell_with(guard: bool, text: &str, out: &mut Vec<u8>) {
    let bytes = text.as_bytes();
    // A fold, unlike `any`, compiles to vector instructions.
    let quoted = bytes.iter().fold(false, |any, byte| any | matches!(byte, b',' | b'"' | b'\n' | b'\r'));
    if quoted {
        out.push(b'"');
    }
    if guard {
        out.push(b'\'');
    }
    if quoted {
        bytes.chunks(PIECE).for_each(|piece| push_doubling_quotes(piece, out));
        out.push(b'"');
    } else {
        out.extend_from_slice(bytes);
    }
    out.push(b',');
}

/// Messages and their JSON have a quote every few bytes, so this copies whole blocks, and copies again from each
/// quote on, one place further. The text is first put behind the room for the result, so that it can be padded.
fn push_doubling_quotes(text: &[u8], out: &mut Vec<u8>) {
    const BLOCK: usize = 32;
    let (start, room) = (out.len(), 2 * text.len() + BLOCK);
    out.resize(start + room + text.len() + BLOCK, 0);
    let (result, padded) = out[start..].split_at_mut(room);
    padded[..text.len()].copy_from_slice(text);
    let mut added = 0;
    for (index, block) in padded.as_chunks::<BLOCK>().0.iter().enumerate() {
        let mut quotes = u8x32::new(*block).simd_eq(u8x32::splat(b'"')).to_bitmask();
        result[index * BLOCK + added..][..BLOCK].copy_from_slice(block);
        while quotes != 0 {
            let at = index * BLOCK + quotes.trailing_zeros() as usize;
            added += 1;
            result[at + added..][..BLOCK].copy_from_slice(&padded[at..][..BLOCK]);
            quotes &= quotes - 1;
        }
    }
    out.truncate(start + text.len() + added);
}
