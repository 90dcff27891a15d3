//! How the outside watches and steers a run: signals, the progress bar and the control routes.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use dirtygate_collect::Manager;
use dirtygate_connector::{Lag, LagProbe, Watch};
use dirtygate_record::error::Result;

use crate::control::{Controlled, Pulse};

#[derive(Default)]
pub(crate) struct Handle {
    pub watch: Arc<Watch>,
    /// The size of the input, or 0 if that isn't known.
    pub total_bytes: AtomicU64,
    pub manager: OnceLock<Manager>,
    pub(super) lag_probe: OnceLock<LagProbe>,
    pulse: Pulse,
    signal: AtomicI32,
    wants_swap: AtomicBool,
}

impl Handle {
    /// Asks the run to settle what it has read, and stop.
    pub fn interrupt(&self, signal: i32) {
        self.signal.store(signal, SeqCst);
        self.watch.is_interrupted.store(true, SeqCst);
        self.watch.halt.store(true, SeqCst);
        if let Some(manager) = self.manager.get() {
            manager.hurry();
        }
    }

    /// Asks the run to move to replaced collector libraries.
    pub fn swap(&self) {
        self.wants_swap.store(true, SeqCst);
    }

    pub fn signal(&self) -> Option<i32> {
        match self.signal.load(SeqCst) {
            0 => None,
            signal => Some(signal),
        }
    }

    pub(super) fn adopt(&self, manager: Manager) -> &Manager {
        let manager = self.manager.get_or_init(|| manager);
        if self.signal().is_some() {
            manager.hurry();
        }
        manager
    }

    /// Does what was asked for since the last call, and fails if delivery has.
    pub(super) fn attend(&self, manager: &Manager) -> Result {
        self.pulse.beat();
        if self.wants_swap.swap(false, SeqCst) {
            manager.swap();
        }
        manager.health()?;
        manager.stop()
    }
}

impl Controlled for Handle {
    fn pulse(&self) -> &Pulse {
        &self.pulse
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn manager(&self) -> Option<&Manager> {
        self.manager.get()
    }

    fn lag(&self) -> Vec<Lag> {
        self.lag_probe.get().map(|probe| probe()).unwrap_or_default()
    }

    fn close(&self) {
        self.interrupt(signal_hook::consts::SIGTERM);
    }
}
