//! Version 1 of the binary interface between the host and a collector. These types never change: the
//! interface grows through `extension` and through an entry's attributes.
//!
//! The C header is generated from this file, comments included. A Rust collector needs none of it: it
//! implements [`Collector`](crate::Collector).

use abi_stable::StableAbi;

/// The version of the interface that these types describe.
pub const DG_ABI_VERSION: u32 = 1;

/// The call worked. After `write`, every entry that was not refused is durable.
pub const DG_OK: i32 = 0;
/// The destination is unavailable. The host closes the instance, and opens a new one later.
pub const DG_RETRY: i32 = 1;
/// Trying again will not help: wrong settings in `open`, the whole batch refused in `write`.
pub const DG_REFUSED: i32 = 2;
/// The collector hit a bug of its own. The host opens a new instance and looks for the entry at fault.
pub const DG_CRASHED: i32 = 3;

/// Batch flag: some of these entries may have been stored before, under the same `entry_id`.
pub const DG_BATCH_REPEAT: u32 = 1;
/// Entry flag: the host has cut or masked the record, so it cannot be replayed.
pub const DG_ENTRY_INCOMPLETE: u32 = 1;

/// Setting kind: any text.
pub const DG_TEXT: u32 = 0;
/// Setting kind: a signed 64-bit decimal integer.
pub const DG_INTEGER: u32 = 1;
/// Setting kind: `true` or `false`.
pub const DG_BOOLEAN: u32 = 2;
/// Setting kind: a file that the collector writes. The host makes the path absolute.
pub const DG_PATH: u32 = 3;
/// Setting kind: any number of keys, each spelled `NAME.key`.
pub const DG_MAP: u32 = 4;

/// Setting flag: the job must give a value.
pub const DG_REQUIRED: u32 = 1;
/// Setting flag: the host keeps the value out of all its output.
pub const DG_SECRET: u32 = 2;

/// Log level: error.
pub const DG_ERROR: u32 = 1;
/// Log level: warning.
pub const DG_WARN: u32 = 2;
/// Log level: information.
pub const DG_INFO: u32 = 3;
/// Log level: detail, hidden by default.
pub const DG_DEBUG: u32 = 4;

/// What a pointer of one side points to, as the other side sees it: `void` in C.
#[repr(C)]
#[derive(StableAbi)]
pub struct Opaque {
    private: [u8; 0],
}

/// Borrowed bytes: not NUL-terminated, and they may hold NULs. UTF-8 unless a field says otherwise.
/// `ptr` may be NULL when `len` is 0. Whoever made the bytes frees them.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Str {
    /// The first byte.
    pub ptr: *const u8,
    /// How many bytes.
    pub len: usize,
}

/// One setting as the job gave it. The host owns it, until `open` returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct Pair {
    /// Lower-cased, without the section.
    pub key: Str,
    /// Checked against the setting's kind.
    pub value: Str,
}

/// A setting that the collector declares. The collector owns it, for the life of the process.
#[repr(C)]
#[derive(StableAbi)]
pub struct Setting {
    /// Lower case, without the section.
    pub name: Str,
    /// One sentence for `dirtygate plugin info`.
    pub help: Str,
    /// Used when the job gives no value; empty for none.
    pub default_value: Str,
    /// `DG_TEXT`, `DG_INTEGER`, `DG_BOOLEAN`, `DG_PATH` or `DG_MAP`.
    pub kind: u32,
    /// `DG_REQUIRED`, `DG_SECRET`.
    pub flags: u32,
}

/// One dirty record. The caller owns it and its bytes, until the call that passed it returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct Entry {
    /// 32 hex digits that name the run.
    pub job_id: Str,
    /// The job's name.
    pub job_name: Str,
    /// Which end found the fault, such as `reader:orders.csv`.
    pub operator_name: Str,
    /// The record as it arrived, as text.
    pub dirty_data: Str,
    /// Every fault, in words.
    pub error_message: Str,
    /// The first faulty column; empty for none.
    pub field_name: Str,
    /// 32 hex digits, the same whenever this record is delivered again.
    pub entry_id: Str,
    /// The file, table or `topic/partition`.
    pub source: Str,
    /// The code of the first fault.
    pub error_code: Str,
    /// A JSON array of `{"field", "code", "message"}`.
    pub errors: Str,
    /// A JSON object of strings. Keep the keys that you don't know.
    pub attributes: Str,
    /// `dirty_data` with masked values hidden: the form to log.
    pub display_data: Str,
    /// `error_message` with masked values hidden.
    pub display_message: Str,
    /// The record's exact bytes, in any encoding. `ptr` is NULL when `dirty_data` is those bytes.
    pub raw: Str,
    /// Microseconds since 1970, UTC.
    pub create_time: i64,
    /// The record's number from 1, or its Kafka offset; -1 for none.
    pub record_no: i64,
    /// The record's first line, from 1; -1 for none.
    pub line_no: i64,
    /// The record's first byte, from 0; -1 for none.
    pub byte_offset: i64,
    /// `DG_ENTRY_INCOMPLETE`. Ignore the bits that you don't know.
    pub flags: u32,
}

/// Entries to store. The host owns them, until `write` returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct Batch {
    /// The first entry; may be NULL when `len` is 0.
    pub entries: *const Entry,
    /// How many entries.
    pub len: usize,
    /// `DG_BATCH_REPEAT`. Ignore the bits that you don't know.
    pub flags: u32,
}

/// How a collector says more than a status. The host owns it; use it only during the call that passed
/// it, from one thread at a time. The host copies each message before the callback returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct Reply {
    /// The first argument of each callback.
    pub context: *mut Opaque,
    /// Says why the call is not returning `DG_OK`.
    pub error: unsafe extern "C" fn(context: *mut Opaque, message: Str),
    /// Says that the entry at `index` can never be stored.
    pub refuse: unsafe extern "C" fn(context: *mut Opaque, index: usize, message: Str),
    /// Says that the entry at `index` was accepted but not kept whole: cut, masked or sampled out.
    pub partial: unsafe extern "C" fn(context: *mut Opaque, index: usize),
}

/// What the host offers. The host owns it, for the life of the process; any thread may use it.
#[repr(C)]
#[derive(StableAbi)]
pub struct Host {
    /// Writes one line to the host's log. The host copies the message.
    pub log: unsafe extern "C" fn(level: u32, message: Str),
    /// Returns the host's table for an optional feature, or NULL for a name that it doesn't know.
    pub extension: unsafe extern "C" fn(name: Str) -> *const Opaque,
}

/// A collector. The library exports `dirtygate_collector()`, which returns this table. The collector
/// owns it and all that it points to, for the life of the process: a library is never unloaded.
///
/// Several instances may be open at once. The calls on one instance come from one thread, in turn.
#[repr(C)]
#[derive(StableAbi)]
pub struct Table {
    /// `DG_ABI_VERSION`. It stays the first field in every version.
    pub abi_version: u32,
    /// `sizeof(dg_table)`. It stays the second field in every version.
    pub size: u32,
    /// The collector's name.
    pub name: Str,
    /// The collector's own version.
    pub version: Str,
    /// The part of `[dirty-data]` that holds its settings; empty means `name`.
    pub section: Str,
    /// One sentence for `dirtygate plugin list`.
    pub description: Str,
    /// The declared settings; may be NULL when `settings_len` is 0.
    pub settings: *const Setting,
    /// How many settings.
    pub settings_len: usize,
    /// Makes an instance and stores it in `*instance`. The collector owns it, until `close`.
    pub open: Option<
        unsafe extern "C" fn(
            host: *const Host,
            config: *const Pair,
            config_len: usize,
            instance: *mut *mut Opaque,
            reply: *const Reply,
        ) -> i32,
    >,
    /// Stores a batch, durably, before it returns.
    pub write:
        Option<unsafe extern "C" fn(instance: *mut Opaque, batch: *const Batch, reply: *const Reply) -> i32>,
    /// Frees an instance, whatever it returns. May be NULL.
    pub close: Option<unsafe extern "C" fn(instance: *mut Opaque, reply: *const Reply) -> i32>,
    /// Returns the collector's table for an optional feature, or NULL for a name that it doesn't know.
    /// The collector owns that table, for the life of the process. May be NULL.
    pub extension: Option<unsafe extern "C" fn(name: Str) -> *const Opaque>,
}
