//! How the outside watches and steers a run: signals, the progress bar and the control routes.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::control::{Controlled, Pulse};
use crate::dirty::DirtyManager;
use crate::error::Result;
use crate::record::Watch;

#[derive(Default)]
pub(crate) struct Handle {
    pub watch: Arc<Watch>,
    /// The size of the input, or 0 if that isn't known.
    pub total_bytes: AtomicU64,
    pub manager: OnceLock<Arc<DirtyManager>>,
    #[cfg(feature = "kafka")]
    pub member: OnceLock<Arc<crate::kafka::Member>>,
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
        self.manager.get().inspect(|manager| manager.hurry());
    }

    /// Asks the run to move to replaced collector libraries.
    pub fn swap(&self) {
        self.wants_swap.store(true, SeqCst);
    }

    pub fn signal(&self) -> Option<i32> {
        Some(self.signal.load(SeqCst)).filter(|&signal| signal != 0)
    }

    pub(super) fn adopt(&self, manager: DirtyManager) -> &Arc<DirtyManager> {
        let manager = self.manager.get_or_init(|| Arc::new(manager));
        self.signal().inspect(|_| manager.hurry());
        manager
    }

    /// Does what was asked for since the last call, and fails if delivery has.
    pub(super) fn attend(&self, manager: &DirtyManager) -> Result {
        self.pulse.beat();
        if self.wants_swap.swap(false, SeqCst) {
            manager.swap();
        }
        manager.health().and_then(|()| manager.stop())
    }
}

impl Controlled for Handle {
    fn pulse(&self) -> &Pulse {
        &self.pulse
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn manager(&self) -> Option<&DirtyManager> {
        self.manager.get().map(|manager| &**manager)
    }

    fn lag(&self) -> Vec<(String, i32, i64)> {
        #[cfg(feature = "kafka")]
        return self.member.get().map(|member| member.lag()).unwrap_or_default();
        #[cfg(not(feature = "kafka"))]
        Vec::new()
    }

    fn close(&self) {
        self.interrupt(signal_hook::consts::SIGTERM);
    }
}
