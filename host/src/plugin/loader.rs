//! Loads a library into this process and calls it. All of the host library's `unsafe` is here.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use abi_stable::library::AbiHeaderRef;
use dirtygate_plugin_api::convert::slice;
use dirtygate_plugin_api::layout::RootRef;
use dirtygate_plugin_api::testing::Outcome as Recorded;
use dirtygate_plugin_api::{Entry, abi, abi_read};
use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};

use super::library::ENTRY_SYMBOL;
use super::{Declared, Description, Entries, Failure, Outcome};

/// A loaded collector's table, checked. Libraries are never unloaded, so it lives for good.
#[derive(Clone, Copy)]
pub(super) struct Table(&'static abi::Table);

// SAFETY: the ABI makes the table and all that it points to immutable, and callable from any thread.
unsafe impl Send for Table {}
unsafe impl Sync for Table {}

pub(super) static IS_MUTED: AtomicBool = AtomicBool::new(false);
thread_local! {
    /// The warnings of the present `write` that did not reach the log.
    static UNPRINTED: RefCell<HashSet<String>> = RefCell::default();
}

static HOST: abi::Host = abi::Host { log, extension };

unsafe extern "C" fn log(level: u32, message: abi::Str) {
    // SAFETY: the collector keeps the bytes alive for the call.
    let given = unsafe { text(message) };
    let message = crate::secret::hide(&given);
    match level {
        _ if IS_MUTED.load(Relaxed) => {}
        abi::DG_ERROR => tracing::error!(target: "collector", "{message}"),
        abi::DG_WARN if crate::log::try_warn(&message) => {}
        abi::DG_WARN => _ = UNPRINTED.try_with(|lines| lines.borrow_mut().insert(given.clone())),
        abi::DG_INFO => tracing::info!(target: "collector", "{message}"),
        _ => tracing::debug!(target: "collector", "{message}"),
    }
}

unsafe extern "C" fn extension(_name: abi::Str) -> *const abi::Opaque {
    ptr::null()
}

/// A collector's text, which is not trusted to be UTF-8.
unsafe fn text(text: abi::Str) -> String {
    String::from_utf8_lossy(unsafe { text.bytes() }).into_owned()
}

impl Table {
    /// Loads `paths` in order; the last is the collector. The error finishes the sentence "PATH …".
    pub fn load(paths: &[PathBuf]) -> Result<Self, String> {
        let mut loaded = None;
        for path in paths {
            // The loader knows a library by its path, so a descriptor's number must never be used again.
            let file =
                Box::leak(Box::new(std::fs::File::open(path).map_err(|e| format!("can't be read: {e}"))?));
            let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
            // SAFETY: running a collector's code is the point. `RTLD_NOW` finds a missing symbol here.
            let handle = unsafe { Handle::open(Some(&own), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
                let cause = std::error::Error::source(&error).map_or(error.to_string(), |e| e.to_string());
                format!("can't be loaded: {}", cause.replace(&format!("{own}: "), ""))
            })?;
            loaded = Some(&*Box::leak(Box::new(handle)));
        }
        let handle = loaded.ok_or("is missing")?;
        // SAFETY: the ABI fixes both symbols' types, and the first two fields of a table of any version.
        unsafe {
            let entry = handle.get::<unsafe extern "C" fn() -> *const abi::Table>(ENTRY_SYMBOL);
            let table = entry.map_err(|_| "is not a collector")?();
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
                checked.inspect_err(|dump| tracing::debug!("{dump}")).map_err(|_| LAYOUT)?;
            }
            if (*table).open.is_none() || (*table).write.is_none() {
                return Err("is not a whole collector: its table lacks open or write".into());
            }
            Ok(Self(&*table))
        }
    }

    pub fn describe(self) -> Description {
        // SAFETY: the collector keeps its table's strings and settings alive for good.
        unsafe {
            let settings = slice(self.0.settings, self.0.settings_len).iter().map(|setting| Declared {
                name: text(setting.name).to_lowercase(),
                help: text(setting.help),
                default: text(setting.default_value),
                kind: setting.kind,
                required: setting.flags & abi::DG_REQUIRED != 0,
                secret: setting.flags & abi::DG_SECRET != 0,
            });
            let section = if self.0.section.len == 0 { self.0.name } else { self.0.section };
            Description {
                name: text(self.0.name),
                version: text(self.0.version),
                section: text(section).to_lowercase(),
                description: text(self.0.description),
                settings: settings.collect(),
                can_read: !self.extension(abi_read::NAME).is_null(),
            }
        }
    }

    /// The collector's table for an optional feature, or null.
    pub fn extension(self, name: &str) -> *const abi::Opaque {
        // SAFETY: the name is live for the call.
        self.0.extension.map_or(ptr::null(), |extension| unsafe { extension(name.into()) })
    }

    pub fn open(self, config: &[(String, String)]) -> Result<Instance, Failure> {
        let open = self.0.open.expect("checked by load");
        let pair =
            |(key, value): &(String, String)| abi::Pair { key: (&**key).into(), value: (&**value).into() };
        let pairs: Vec<_> = config.iter().map(pair).collect();
        let mut state = ptr::null_mut();
        // SAFETY: every pointer is live for the call, and `HOST` for good.
        call(|reply| unsafe { open(&HOST, pairs.as_ptr(), pairs.len(), &mut state, reply) })?;
        Ok(Instance { table: self, state })
    }
}

fn call(function: impl FnOnce(&abi::Reply) -> i32) -> Result<Outcome, Failure> {
    let (status, recorded, message) = Recorded::record(function);
    let message =
        if message.is_empty() { format!("it returned status {status} and no reason") } else { message };
    match status {
        abi::DG_OK => Ok(Outcome { refused: recorded.refused, partial: recorded.partial }),
        abi::DG_REFUSED => Err(Failure::Refused(message)),
        abi::DG_CRASHED => Err(Failure::Crashed(message)),
        _ => Err(Failure::Retry(message)),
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
        let write = self.table.0.write.expect("checked by load");
        // SAFETY: the collector keeps its table's strings alive for good.
        let is_log = unsafe { self.table.0.name.bytes() } == b"log";
        let mut logged = Vec::new();
        let entries = entries.inspect(|entry| logged.extend(is_log.then_some(*entry)));
        let entries: Vec<_> = entries.map(|entry| abi::Entry::from(&entry)).collect();
        let flags = if repeat { abi::DG_BATCH_REPEAT } else { 0 };
        let batch = abi::Batch { entries: entries.as_ptr(), len: entries.len(), flags };
        // SAFETY: `state` came from this table's `open`; the entries point into `'a`.
        let mut outcome = call(|reply| unsafe { write(self.state, &batch, reply) });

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
        type Context<'a> = (Entries, &'a mut dyn FnMut(Entries) -> bool);
        unsafe extern "C" fn visit(context: *mut abi::Opaque, entry: *const abi::Entry) -> i32 {
            // SAFETY: `context` is the one below, and the collector keeps the entry alive for the call.
            let ((entries, take), given) = unsafe { (&mut *context.cast::<Context>(), &*entry) };
            let texts = [
                given.job_id,
                given.job_name,
                given.operator_name,
                given.dirty_data,
                given.error_message,
                given.field_name,
                given.entry_id,
                given.source,
                given.error_code,
                given.errors,
                given.attributes,
            ];
            // SAFETY: as above. Its text is not trusted to be UTF-8.
            let (texts, raw) = unsafe {
                (texts.map(|text| text.bytes()), (!given.raw.ptr.is_null()).then(|| given.raw.bytes()))
            };
            let texts = texts
                .map(|text| str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into));
            let mut entry = Entry::default();
            [
                entry.job_id,
                entry.job_name,
                entry.operator_name,
                entry.dirty_data,
                entry.error_message,
                entry.field_name,
                entry.entry_id,
                entry.source,
                entry.error_code,
                entry.errors,
                entry.attributes,
            ] = texts.each_ref().map(|text| &**text);
            [entry.record_no, entry.line_no, entry.byte_offset] =
                [given.record_no, given.line_no, given.byte_offset].map(|number| number.try_into().ok());
            (entry.create_time, entry.raw) = (given.create_time, raw);
            entries.push(&entry);
            if entries.bytes() < 256 << 10 {
                return 1;
            }
            let next = entries.empty_like();
            take(std::mem::replace(entries, next)).into()
        }
        // SAFETY: the extension's name fixes its table's type, and the collector keeps that alive for good.
        let reading = unsafe { self.table.extension(abi_read::NAME).cast::<abi_read::Reading>().as_ref() };
        let reading = reading.ok_or_else(|| Failure::Refused("it can't read entries back".into()))?;
        let mut context: Context = (Entries::default(), take);
        let visitor = abi_read::Visitor { context: (&raw mut context).cast(), visit };
        // SAFETY: `state` came from this table's `open`, and the rest is live for the call.
        let outcome = call(|reply| unsafe { (reading.read)(self.state, job_name.into(), &visitor, reply) })?;
        context.1(context.0);
        Ok(outcome)
    }

    pub fn close(self) -> Result<Outcome, Failure> {
        // SAFETY: `state` came from this table's `open`, and `self` is consumed.
        call(|reply| self.table.0.close.map_or(abi::DG_OK, |close| unsafe { close(self.state, reply) }))
    }
}
