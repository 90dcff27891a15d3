//! Runs an instance in this process, on a thread of its own, so that a hang can be noticed.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::loader::{self, Table};
use super::{Entries, Failure, Instance, Outcome};

type Call = Box<dyn FnOnce(&mut Option<loader::Instance>) -> Result<Outcome, Failure> + Send>;

pub(super) struct OnThread {
    calls: Sender<Call>,
    results: Receiver<Result<Outcome, Failure>>,
    timeout: Duration,
}

impl OnThread {
    pub fn open(table: Table, config: &[(String, String)], timeout: Duration) -> Result<Self, Failure> {
        let (calls, incoming) = bounded::<Call>(1);
        let (outgoing, results) = bounded(1);
        let serve = move || {
            let mut instance = None;
            for call in incoming {
                let result = call(&mut instance);
                if outgoing.send(result).is_err() {
                    break;
                }
            }
        };
        // As much stack as C code expects of a thread.
        let thread = std::thread::Builder::new().name("collector".into()).stack_size(8 << 20);
        thread.spawn(serve).map_err(|error| Failure::Retry(error.to_string()))?;
        let this = Self { calls, results, timeout };
        let config = config.to_vec();
        this.call(Box::new(move |instance| {
            *instance = Some(table.open(&config)?);
            Ok(Outcome::default())
        }))?;
        Ok(this)
    }

    fn call(&self, call: Call) -> Result<Outcome, Failure> {
        let _ = self.calls.send(call);
        self.results.recv_timeout(self.timeout).unwrap_or(Err(Failure::Hung(self.timeout)))
    }
}

impl Instance for OnThread {
    fn write(&mut self, entries: &Arc<Entries>, picked: &[u32], repeat: bool) -> Result<Outcome, Failure> {
        let entries = Arc::clone(entries);
        let picked = picked.to_vec();
        self.call(Box::new(move |instance| {
            let instance = instance.as_mut().expect("opened first");
            instance.write(picked.iter().map(|&index| entries.get(index as usize)), repeat)
        }))
    }

    fn close(self: Box<Self>) -> Result<Outcome, Failure> {
        self.call(Box::new(|instance| instance.take().expect("opened first").close()))
    }
}
