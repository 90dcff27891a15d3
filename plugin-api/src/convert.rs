//! Moves borrowed values between their safe and their ABI form, for both sides of the boundary.

use crate::{Entry, abi};

impl abi::Str {
    /// No bytes at all, as opposed to empty bytes.
    pub const NULL: Self = Self { ptr: std::ptr::null(), len: 0 };

    /// Points at `bytes`, which the caller keeps alive.
    pub const fn new(bytes: &[u8]) -> Self {
        Self { ptr: bytes.as_ptr(), len: bytes.len() }
    }

    /// The bytes pointed at.
    ///
    /// # Safety
    /// `ptr` is null, or points at `len` bytes that stay unchanged for `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        unsafe { slice(self.ptr, self.len) }
    }

    /// The text pointed at.
    ///
    /// # Safety
    /// As for [`bytes`](Self::bytes), and the bytes are UTF-8.
    pub unsafe fn text<'a>(self) -> &'a str {
        unsafe { std::str::from_utf8_unchecked(self.bytes()) }
    }
}

/// A slice from a pointer that C may have left null.
///
/// # Safety
/// `first` is null, or points at `len` values that stay unchanged for `'a`.
pub unsafe fn slice<'a, T>(first: *const T, len: usize) -> &'a [T] {
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}

impl From<&str> for abi::Str {
    fn from(text: &str) -> Self {
        Self::new(text.as_bytes())
    }
}

impl From<&Entry<'_>> for abi::Entry {
    #[inline]
    fn from(entry: &Entry<'_>) -> Self {
        let number = |n: Option<u64>| n.map_or(-1, |n| n as i64);
        Self {
            job_id: entry.job_id.into(),
            job_name: entry.job_name.into(),
            operator_name: entry.operator_name.into(),
            dirty_data: entry.dirty_data.into(),
            error_message: entry.error_message.into(),
            field_name: entry.field_name.into(),
            entry_id: entry.entry_id.into(),
            source: entry.source.into(),
            error_code: entry.error_code.into(),
            errors: entry.errors.into(),
            attributes: entry.attributes.into(),
            display_data: entry.display_data.into(),
            display_message: entry.display_message.into(),
            raw: entry.raw.map_or(abi::Str::NULL, abi::Str::new),
            create_time: entry.create_time,
            record_no: number(entry.record_no),
            line_no: number(entry.line_no),
            byte_offset: number(entry.byte_offset),
            flags: if entry.incomplete { abi::DG_ENTRY_INCOMPLETE } else { 0 },
        }
    }
}

impl abi::Entry {
    /// The safe form of this entry.
    ///
    /// # Safety
    /// Every field points at live bytes, and all but `raw` at UTF-8.
    #[inline]
    pub unsafe fn view(&self) -> Entry<'_> {
        unsafe {
            Entry {
                job_id: self.job_id.text(),
                job_name: self.job_name.text(),
                operator_name: self.operator_name.text(),
                dirty_data: self.dirty_data.text(),
                error_message: self.error_message.text(),
                field_name: self.field_name.text(),
                entry_id: self.entry_id.text(),
                source: self.source.text(),
                error_code: self.error_code.text(),
                errors: self.errors.text(),
                attributes: self.attributes.text(),
                display_data: self.display_data.text(),
                display_message: self.display_message.text(),
                raw: (!self.raw.ptr.is_null()).then(|| self.raw.bytes()),
                create_time: self.create_time,
                record_no: self.record_no.try_into().ok(),
                line_no: self.line_no.try_into().ok(),
                byte_offset: self.byte_offset.try_into().ok(),
                incomplete: self.flags & abi::DG_ENTRY_INCOMPLETE != 0,
            }
        }
    }
}
