//! The shutdown hook: one for the process, for all its consumers.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use dirtygate_record::error::{Context, Result};
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::handle::Shared;
use super::{Handle, Status};

/// `None` until the hook is in place.
static CONSUMERS: Mutex<Option<Vec<Weak<Shared>>>> = Mutex::new(None);

pub(super) fn register(handle: &Handle) -> Result {
    let mut consumers = CONSUMERS.lock();
    if consumers.is_none() {
        let mut signals = Signals::new([SIGTERM, SIGINT]).or_failed("can't listen for signals")?;
        std::thread::spawn(move || {
            for signal in signals.forever() {
                answer(signal);
            }
        });
    }
    let consumers = consumers.get_or_insert_default();
    consumers.retain(|consumer| consumer.strong_count() > 0);
    consumers.push(Arc::downgrade(&handle.0));
    Ok(())
}

fn answer(signal: i32) {
    let handles: Vec<Handle> =
        CONSUMERS.lock().iter().flatten().filter_map(Weak::upgrade).map(Handle).collect();
    let mut has_closed_any = false;
    for handle in &handles {
        // One that is closing for another reason still gets to finish.
        if handle.status() != Status::Closed && !handle.0.is_signalled.swap(true, SeqCst) {
            handle.close();
            has_closed_any = true;
        }
    }
    // With nothing left to close, the signal does what it would have done without the hook.
    if !has_closed_any {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
