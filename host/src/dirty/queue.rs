//! The bounded queue between the threads that find dirty records and the one that delivers them. It cuts
//! batches by size and by time.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use dirtygate_plugin_api::Entry;
use parking_lot::Mutex;

use super::courier::Courier;
use super::limits::Meter;
use crate::error::{Context, Error, Result};
use crate::plugin::Entries;

/// A batch of this size is full, however few its entries.
const BATCH_BYTES: usize = 2 << 20;
/// With the batch being filled and the one being delivered, this bounds the queue's memory.
const BATCHES_QUEUED: usize = 2;
/// How often the delivering thread looks at the clock while nothing arrives.
const TICK: Duration = Duration::from_millis(20);

pub(super) enum Message {
    Batch(Entries),
    /// Holds the sender up for as long as the batch before it is longer than a batch should be.
    Filler,
    /// Answered once all before it is in a collector or on disk.
    Barrier(Sender<()>),
    /// Answered once all before it is in every collector, or has been given up on.
    Flush(Sender<()>),
    Swap,
    Close,
}

/// The producers' end. One lock covers the limits and the order of entries.
pub(super) struct Front {
    pub meter: Meter,
    /// The limit that has stopped the job.
    pub stop: Option<Error>,
    pub closed: bool,
    pub scratch: String,
    open: Entries,
    opened_at: Instant,
    batch_size: usize,
    sender: Sender<Message>,
}

impl Front {
    pub fn push(&mut self, entry: &Entry) {
        if self.open.is_empty() {
            self.opened_at = Instant::now();
        }
        self.open.push(entry);
        if self.open.len() >= self.batch_size || self.open.bytes() >= BATCH_BYTES {
            self.seal();
        }
    }

    pub fn append(&mut self, entries: Entries) {
        if entries.len() >= self.batch_size {
            self.seal();
            self.send_batch(entries);
        } else {
            entries.iter().for_each(|entry| self.push(&entry));
        }
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            let next =
                if self.open.bytes() < BATCH_BYTES { self.open.empty_like() } else { Entries::default() };
            let full = std::mem::replace(&mut self.open, next);
            self.send_batch(full);
        }
    }

    fn send_batch(&self, entries: Entries) {
        let fillers = (entries.bytes() / (2 * BATCH_BYTES)).min(BATCHES_QUEUED + 1);
        let _ = self.sender.send(Message::Batch(entries));
        (0..fillers).for_each(|_| drop(self.sender.send(Message::Filler)));
    }

    /// Sends `message` behind every entry pushed so far.
    pub fn send(&mut self, message: Message) {
        self.seal();
        let _ = self.sender.send(message);
    }
}

/// Starts the delivering thread, which gets its courier from `prepare`. A collector's child process lives
/// only as long as the thread that started it, so they all start there.
pub(super) fn start(
    meter: Meter,
    prepare: impl FnOnce() -> Result<Courier> + Send + 'static,
) -> Result<(Arc<Mutex<Front>>, JoinHandle<()>)> {
    let (started, start) = bounded(1);
    let deliver = move || {
        let courier = match prepare() {
            Ok(courier) => courier,
            Err(error) => return drop(started.send(Err(error))),
        };
        let (sender, receiver) = bounded(BATCHES_QUEUED);
        let front = Arc::new(Mutex::new(Front {
            meter,
            stop: None,
            closed: false,
            scratch: String::new(),
            open: Entries::default(),
            opened_at: Instant::now(),
            batch_size: courier.lanes.iter().map(|lane| lane.batch_size).min().unwrap_or(1),
            sender,
        }));
        let _ = started.send(Ok(Arc::clone(&front)));
        deliver(courier, &receiver, &front);
    };
    let thread =
        std::thread::Builder::new().name("dirty".into()).spawn(deliver).or_failed("can't start a thread")?;
    Ok((start.recv().or_failed("the collectors did not start")??, thread))
}

fn deliver(mut courier: Courier, receiver: &Receiver<Message>, front: &Mutex<Front>) {
    let interval = courier.lanes.iter().map(|lane| lane.flush_interval).min().unwrap_or_default();
    loop {
        courier.catch_up();
        match receiver.recv_timeout(TICK.min(interval).max(Duration::from_millis(1))) {
            Ok(Message::Batch(entries)) => courier.accept(entries),
            Ok(Message::Filler) => {}
            Ok(Message::Barrier(done)) => drop(done.send(())),
            Ok(Message::Flush(done)) => {
                courier.drain();
                let _ = done.send(());
            }
            Ok(Message::Swap) => courier.lanes.iter_mut().for_each(|lane| lane.swap(&courier.settings)),
            Ok(Message::Close) | Err(RecvTimeoutError::Disconnected) => return courier.close(),
            Err(RecvTimeoutError::Timeout) => {
                // Never wait for the lock: its holder may be waiting for room in the queue.
                let due = front.try_lock().filter(|front| !front.open.is_empty() && receiver.is_empty());
                let due = due.filter(|front| front.opened_at.elapsed() >= interval);
                if let Some(entries) = due.map(|mut front| std::mem::take(&mut front.open)) {
                    courier.accept(entries);
                }
            }
        }
    }
}
