//! The C functions behind [`export!`](crate::export!). Each catches a panic before it reaches the host.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use crate::convert::slice;
use crate::{Batch, Collector, Config, Error, Result, abi, abi_delete, abi_read, abi_retry, log};

/// Set by the first `open`.
static HOST: OnceLock<&abi::Host> = OnceLock::new();

/// Exports a [`Collector`] from a `cdylib`. Use it once in a library.
#[macro_export]
macro_rules! export {
    ($collector:ty) => {
        const _: () = {
            #[unsafe(export_name = "dirtygate_collector")]
            extern "C" fn table() -> *const $crate::abi::Table {
                $crate::export::table::<$collector>()
            }

            #[unsafe(export_name = "dirtygate_layout")]
            static LAYOUT: $crate::layout::Header = $crate::layout::header::<$collector>();
        };
    };
}

/// Builds the table for `C`. It is leaked, since the host may keep it for good.
pub extern "C" fn table<C: Collector>() -> *const abi::Table {
    let settings = C::SETTINGS.iter().map(|setting| setting.to_abi()).collect::<Vec<_>>().leak();
    Box::leak(Box::new(abi::Table {
        abi_version: abi::DG_ABI_VERSION,
        size: size_of::<abi::Table>() as u32,
        name: C::NAME.into(),
        version: C::VERSION.into(),
        section: C::SECTION.into(),
        description: C::DESCRIPTION.into(),
        settings: settings.as_ptr(),
        settings_len: settings.len(),
        open: Some(open::<C>),
        write: Some(write::<C>),
        close: Some(close::<C>),
        extension: Some(extension::<C>),
    }))
}

unsafe fn guarded(reply: *const abi::Reply, call: impl FnOnce() -> Result) -> i32 {
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let message = format!("panicked: {}", text.unwrap_or("no message"));
        Err(Error { status: abi::DG_CRASHED, message, wait: None })
    });
    let Err(error) = result else { return abi::DG_OK };
    if let Some(wait) = error.wait {
        ask_to_wait(wait);
    }
    // SAFETY: the host's reply is live for the call.
    unsafe { ((*reply).error)((*reply).context, error.message.as_str().into()) };
    error.status
}

fn ask_to_wait(wait: Duration) {
    let Some(host) = HOST.get() else { return };
    // SAFETY: the extension's name fixes its table's type, and the host keeps that alive for good.
    unsafe {
        let retrying = (host.extension)(abi_retry::NAME.into()).cast::<abi_retry::Retrying>();
        if let Some(retrying) = retrying.as_ref() {
            (retrying.wait)(wait.as_millis().try_into().unwrap_or(u64::MAX));
        }
    }
}

unsafe extern "C" fn open<C: Collector>(
    host: *const abi::Host,
    config: *const abi::Pair,
    config_len: usize,
    instance: *mut *mut abi::Opaque,
    reply: *const abi::Reply,
) -> i32 {
    static BRIDGE: Once = Once::new();
    // SAFETY: the host's table lives for good; the pairs are UTF-8 and, like `instance`, live for the call.
    unsafe {
        guarded(reply, || {
            BRIDGE.call_once(|| {
                let _ = HOST.set(&*host);
                // A collector that has set up a subscriber of its own keeps it.
                let _ = tracing::subscriber::set_global_default(log::ToHost(&*host));
                // The default hook would write past the host's log, which hides secrets.
                std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
            });
            let pairs = slice(config, config_len).iter();
            let pairs = pairs.map(|pair| (pair.key.text().into(), pair.value.text().into())).collect();
            *instance = Box::into_raw(Box::new(C::open(&Config { pairs })?)).cast();
            Ok(())
        })
    }
}

unsafe extern "C" fn write<C: Collector>(
    instance: *mut abi::Opaque,
    batch: *const abi::Batch,
    reply: *const abi::Reply,
) -> i32 {
    // SAFETY: `instance` came from `open::<C>` and has one caller at a time; the rest is live for the call.
    unsafe {
        let entries = slice((*batch).entries, (*batch).len);
        let batch = Batch { entries, repeat: (*batch).flags & abi::DG_BATCH_REPEAT != 0, reply: &*reply };
        guarded(reply, || (*instance.cast::<C>()).write(&batch))
    }
}

unsafe extern "C" fn close<C: Collector>(instance: *mut abi::Opaque, reply: *const abi::Reply) -> i32 {
    // SAFETY: `instance` came from `open::<C>`, and the host never uses it again.
    unsafe { guarded(reply, || Box::from_raw(instance.cast::<C>()).close()) }
}

unsafe extern "C" fn extension<C: Collector>(name: abi::Str) -> *const abi::Opaque {
    let reading: &'static _ = const { &abi_read::Reading { read: read::<C> } };
    let deleting: &'static _ = const { &abi_delete::Deleting { delete_entries: delete::<C> } };
    // SAFETY: the name is live for the call.
    match std::str::from_utf8(unsafe { name.bytes() }) {
        Ok(abi_read::NAME) if C::CAN_READ => std::ptr::from_ref(reading).cast(),
        Ok(abi_delete::NAME) if C::CAN_DELETE => std::ptr::from_ref(deleting).cast(),
        _ => std::ptr::null(),
    }
}

unsafe extern "C" fn read<C: Collector>(
    instance: *mut abi::Opaque,
    job_name: abi::Str,
    visitor: *const abi_read::Visitor,
    reply: *const abi::Reply,
) -> i32 {
    // SAFETY: as for `write`. The host copies an entry before `visit` returns.
    unsafe {
        let mut visit =
            |entry: &crate::Entry| ((*visitor).visit)((*visitor).context, &abi::Entry::from(entry)) != 0;
        guarded(reply, || (*instance.cast::<C>()).read(job_name.text(), &mut visit))
    }
}

unsafe extern "C" fn delete<C: Collector>(
    instance: *mut abi::Opaque,
    job_name: abi::Str,
    entry_ids: *const abi::Str,
    entry_ids_len: usize,
    reply: *const abi::Reply,
) -> i32 {
    // SAFETY: as for `write`. The ids are UTF-8, and live for the call.
    unsafe {
        let entry_ids: Vec<&str> = slice(entry_ids, entry_ids_len).iter().map(|id| id.text()).collect();
        guarded(reply, || (*instance.cast::<C>()).delete(job_name.text(), &entry_ids))
    }
}
