//! Loads a library into this process and calls it.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use abi_stable::library::AbiHeaderRef;
use dirtygate_plugin_api::convert::slice;
use dirtygate_plugin_api::layout::RootRef;
use dirtygate_plugin_api::testing::Outcome as Recorded;
use dirtygate_plugin_api::{Entry, abi, abi_delete, abi_read, abi_retry};
use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};

use super::library::ENTRY_SYMBOL;
use super::{Declared, Description, Entries, Failure, Outcome, READ_BATCH_BYTES, exits};

/// A loaded collector's table, checked. Libraries are never unloaded, so it lives for good.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// The type name that it was found by.
    name: &'static str,
    abi: &'static abi::Table,
}

// SAFETY: the ABI makes the table and all that it points to immutable, and callable from any thread.
unsafe impl Send for Table {}
unsafe impl Sync for Table {}

pub(super) static IS_MUTED: AtomicBool = AtomicBool::new(false);
thread_local! {
    /// The warnings of the present `write` that did not reach the log.
    static UNPRINTED: RefCell<HashSet<String>> = RefCell::default();
    /// The pause that the present call has asked for.
    static ASKED_WAIT: Cell<Option<Duration>> = const { Cell::new(None) };
}

static HOST: abi::Host = abi::Host { log, extension };

unsafe extern "C" fn log(level: u32, message: abi::Str) {
    // SAFETY: the collector keeps the bytes alive for the call.
    let given = unsafe { text(message) };
    let message = dirtygate_record::secret::hide(&given);
    if IS_MUTED.load(Relaxed) {
        return;
    }
    match level {
        abi::DG_ERROR => tracing::error!(target: "collector", "{message}"),
        abi::DG_WARN => {
            if !crate::log::try_warn(&message) {
                let _ = UNPRINTED.try_with(|lines| lines.borrow_mut().insert(given.clone()));
            }
        }
        abi::DG_INFO => tracing::info!(target: "collector", "{message}"),
        _ => tracing::debug!(target: "collector", "{message}"),
    }
}

unsafe extern "C" fn extension(name: abi::Str) -> *const abi::Opaque {
    static RETRYING: abi_retry::Retrying = abi_retry::Retrying { wait };
    // SAFETY: the collector keeps the bytes alive for the call.
    let is_retrying = unsafe { name.bytes() } == abi_retry::NAME.as_bytes();
    if is_retrying { ptr::from_ref(&RETRYING).cast() } else { ptr::null() }
}

extern "C" fn wait(milliseconds: u64) {
    ASKED_WAIT.set(Some(Duration::from_millis(milliseconds)));
}

/// A collector's text, which is not trusted to be UTF-8.
unsafe fn text(text: abi::Str) -> String {
    String::from_utf8_lossy(unsafe { text.bytes() }).into_owned()
}

/// The error finishes the sentence "PATH …".
fn load_for_good(path: &Path) -> Result<&'static Handle, String> {
    let file = std::fs::File::open(path).map_err(|error| format!("can't be read: {error}"))?;
    // The loader knows a library by its path, so a descriptor's number must never be used again.
    let file = Box::leak(Box::new(file));
    let own = format!("/proc/self/fd/{}", file.as_raw_fd());
    // SAFETY: running a collector's code is the point. `RTLD_NOW` finds a missing symbol here.
    let handle = unsafe { Handle::open(Some(&own), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
        format!("can't be loaded: {}", cause.replace(&format!("{own}: "), ""))
    })?;
    Ok(Box::leak(Box::new(handle)))
}

impl Table {
    /// Loads `paths` in order; the last is the collector. The error finishes the sentence "PATH …".
    pub fn load(name: &'static str, paths: &[PathBuf]) -> Result<Self, String> {
        Ok(Self { name, abi: exits::inside(name, || Self::load_checked(paths))? })
    }

    fn load_checked(paths: &[PathBuf]) -> Result<&'static abi::Table, String> {
        let mut loaded = None;
        for path in paths {
            loaded = Some(load_for_good(path)?);
        }
        let handle = loaded.ok_or("is missing")?;
        // SAFETY: the ABI fixes both symbols' types, and the first two fields of a table of any version.
        unsafe {
            let entry = handle.get::<unsafe extern "C" fn() -> *const abi::Table>(ENTRY_SYMBOL);
            let entry = entry.map_err(|_| "is not a collector")?;
            let table = entry();
            if table.is_null() {
                return Err(format!("is not a collector: {ENTRY_SYMBOL} returned NULL"));
            }
            let [version, size] = table.cast::<[u32; 2]>().read_unaligned();
            let own = abi::DG_ABI_VERSION;
            if version > own {
                return Err(format!(
                    "needs ABI version {version}, newer than this host's {own}; upgrade dirtygate"
                ));
            }
            const LAYOUT: &str = "has the wrong layout for the collector ABI; build it against plugin-api 1.x \
                                  or dirtygate.h";
            if version != own || size as usize != size_of::<abi::Table>() {
                return Err(LAYOUT.into());
            }
            if let Ok(header) = handle.get::<AbiHeaderRef>("dirtygate_layout") {
                let checked = header.upgrade().and_then(|header| header.init_root_module::<RootRef>());
                if let Err(dump) = checked {
                    tracing::debug!("{dump}");
                    return Err(LAYOUT.into());
                }
            }
            if (*table).open.is_none() || (*table).write.is_none() {
                return Err("is not a whole collector: its table lacks open or write".into());
            }
            Ok(&*table)
        }
    }

    pub fn describe(self) -> Description {
        // SAFETY: the collector keeps its table's strings and settings alive for good.
        unsafe {
            let settings = slice(self.abi.settings, self.abi.settings_len).iter().map(|setting| Declared {
                name: text(setting.name).to_lowercase(),
                help: text(setting.help),
                default: text(setting.default_value),
                kind: setting.kind,
                required: setting.flags & abi::DG_REQUIRED != 0,
                secret: setting.flags & abi::DG_SECRET != 0,
            });
            let section = if self.abi.section.len == 0 { self.abi.name } else { self.abi.section };
            Description {
                name: text(self.abi.name),
                version: text(self.abi.version),
                section: text(section).to_lowercase(),
                description: text(self.abi.description),
                settings: settings.collect(),
                takes_any_key: false,
                can_read: !self.extension(abi_read::NAME).is_null(),
                can_delete: !self.extension(abi_delete::NAME).is_null(),
            }
        }
    }

    /// The collector's table for an optional feature, or null.
    pub fn extension(self, name: &str) -> *const abi::Opaque {
        let Some(extension) = self.abi.extension else { return ptr::null() };
        // SAFETY: the name is live for the call.
        unsafe { extension(name.into()) }
    }

    /// Opens an instance for one call, and closes it whatever comes of that.
    pub fn with_instance(
        self,
        config: &[(String, String)],
        call: impl FnOnce(&mut Instance) -> Result<Outcome, Failure>,
    ) -> Result<Outcome, Failure> {
        let mut instance = self.open(config)?;
        let called = call(&mut instance);
        let closed = instance.close();
        called.and(closed)
    }

    pub fn open(self, config: &[(String, String)]) -> Result<Instance, Failure> {
        let open = self.abi.open.expect("checked by load");
        let pair = |(key, value): &(String, String)| abi::Pair {
            key: key.as_str().into(),
            value: value.as_str().into(),
        };
        let pairs: Vec<_> = config.iter().map(pair).collect();
        let mut state = ptr::null_mut();
        // SAFETY: every pointer is live for the call, and `HOST` for good.
        self.call(|reply| unsafe { open(&HOST, pairs.as_ptr(), pairs.len(), &mut state, reply) })?;
        Ok(Instance { table: self, state })
    }

    fn call(self, function: impl FnOnce(&abi::Reply) -> i32) -> Result<Outcome, Failure> {
        let (status, recorded, message) = exits::inside(self.name, || Recorded::record(function));
        let wait = ASKED_WAIT.take();
        let message =
            if message.is_empty() { format!("it returned status {status} and no reason") } else { message };
        match status {
            abi::DG_OK => Ok(Outcome { refused: recorded.refused, partial: recorded.partial }),
            abi::DG_REFUSED => Err(Failure::Refused(message)),
            abi::DG_CRASHED => Err(Failure::Crashed(message)),
            _ if let Some(wait) = wait => Err(Failure::RetryAfter(message, wait)),
            _ => Err(Failure::Retry(message)),
        }
    }
}

/// An open instance. It stays on the thread that opened it.
pub(super) struct Instance {
    table: Table,
    state: *mut abi::Opaque,
}

impl Instance {
    pub fn write<'a>(
        &mut self,
        entries: impl Iterator<Item = Entry<'a>>,
        repeat: bool,
    ) -> Result<Outcome, Failure> {
        let write = self.table.abi.write.expect("checked by load");
        // SAFETY: the collector keeps its table's strings alive for good.
        let is_log = unsafe { self.table.abi.name.bytes() } == b"log";
        let mut logged = Vec::new();
        let mut passed = Vec::with_capacity(entries.size_hint().0);
        for entry in entries {
            if is_log {
                logged.push(entry);
            }
            passed.push(abi::Entry::from(&entry));
        }
        let flags = if repeat { abi::DG_BATCH_REPEAT } else { 0 };
        let batch = abi::Batch { entries: passed.as_ptr(), len: passed.len(), flags };
        // SAFETY: `state` came from this table's `open`; the entries point into `'a`.
        let mut outcome = self.table.call(|reply| unsafe { write(self.state, &batch, reply) });

        // The `log` collector's store is the host's log, and only the host knows what got there.
        let unprinted = UNPRINTED.take();
        if let Ok(Outcome { partial, .. }) = &mut outcome
            && !unprinted.is_empty()
        {
            partial.extend((0..logged.len()).filter(|&at| unprinted.contains(&logged[at].to_string())));
        }
        outcome
    }

    /// Hands the stored entries of a job to `take` in batches, until it returns false.
    pub fn read(
        &mut self,
        job_name: &str,
        take: &mut dyn FnMut(Entries) -> bool,
    ) -> Result<Outcome, Failure> {
        // SAFETY: the extension's name fixes its table's type, and the collector keeps that alive for good.
        let reading = unsafe { self.table.extension(abi_read::NAME).cast::<abi_read::Reading>().as_ref() };
        let reading = reading.ok_or_else(|| Failure::Refused("it can't read entries back".into()))?;
        let mut context = ReadContext { entries: Entries::default(), take };
        let visitor = abi_read::Visitor { context: (&raw mut context).cast(), visit };
        // SAFETY: `state` came from this table's `open`, and the rest is live for the call.
        let outcome = self
            .table
            .call(|reply| unsafe { (reading.read)(self.state, job_name.into(), &visitor, reply) })?;
        (context.take)(context.entries);
        Ok(outcome)
    }

    pub fn delete(&mut self, job_name: &str, entry_ids: &[String]) -> Result<Outcome, Failure> {
        // SAFETY: the extension's name fixes its table's type, and the collector keeps that alive for good.
        let deleting =
            unsafe { self.table.extension(abi_delete::NAME).cast::<abi_delete::Deleting>().as_ref() };
        let deleting = deleting.ok_or_else(Failure::cannot_delete)?;
        let ids: Vec<abi::Str> = entry_ids.iter().map(|id| id.as_str().into()).collect();
        // SAFETY: `state` came from this table's `open`, and the rest is live for the call.
        self.table.call(|reply| unsafe {
            (deleting.delete_entries)(self.state, job_name.into(), ids.as_ptr(), ids.len(), reply)
        })
    }

    pub fn close(self) -> Result<Outcome, Failure> {
        self.table.call(|reply| match self.table.abi.close {
            // SAFETY: `state` came from this table's `open`, and `self` is consumed.
            Some(close) => unsafe { close(self.state, reply) },
            None => abi::DG_OK,
        })
    }
}

/// What `Instance::read` passes to `visit` through the collector.
struct ReadContext<'a> {
    entries: Entries,
    take: &'a mut dyn FnMut(Entries) -> bool,
}

/// Takes one entry from a collector that is reading. Returns 0 to make it stop.
unsafe extern "C" fn visit(context: *mut abi::Opaque, entry: *const abi::Entry) -> i32 {
    // SAFETY: `context` is the one that `Instance::read` made.
    let ReadContext { entries, take } = unsafe { &mut *context.cast::<ReadContext>() };
    // SAFETY: the collector keeps the entry, and all that it points to, alive for the call.
    unsafe { push_copy(&*entry, entries) };
    if entries.bytes() < READ_BATCH_BYTES {
        return 1;
    }
    let next = entries.empty_like();
    let full = std::mem::replace(entries, next);
    take(full).into()
}

/// All that `given` points to must be live. Its text is not trusted to be UTF-8.
unsafe fn push_copy(given: &abi::Entry, entries: &mut Entries) {
    // SAFETY: the caller's promise.
    let decode = |text: abi::Str| lossy(unsafe { text.bytes() });
    let job_id = decode(given.job_id);
    let job_name = decode(given.job_name);
    let operator_name = decode(given.operator_name);
    let dirty_data = decode(given.dirty_data);
    let error_message = decode(given.error_message);
    let field_name = decode(given.field_name);
    let entry_id = decode(given.entry_id);
    let source = decode(given.source);
    let error_code = decode(given.error_code);
    let errors = decode(given.errors);
    let attributes = decode(given.attributes);

    let mut entry = Entry::default();
    entry.job_id = &job_id;
    entry.job_name = &job_name;
    entry.operator_name = &operator_name;
    entry.dirty_data = &dirty_data;
    entry.error_message = &error_message;
    entry.field_name = &field_name;
    entry.entry_id = &entry_id;
    entry.source = &source;
    entry.error_code = &error_code;
    entry.errors = &errors;
    entry.attributes = &attributes;
    entry.record_no = given.record_no.try_into().ok();
    entry.line_no = given.line_no.try_into().ok();
    entry.byte_offset = given.byte_offset.try_into().ok();
    entry.create_time = given.create_time;
    if !given.raw.ptr.is_null() {
        // SAFETY: the caller's promise.
        entry.raw = Some(unsafe { given.raw.bytes() });
    }
    entries.push(&entry);
}

/// Like `String::from_utf8_lossy`, but faster for valid text.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => String::from_utf8_lossy(bytes),
    }
}
