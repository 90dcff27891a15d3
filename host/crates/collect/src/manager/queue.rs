//! The bounded queue between the threads that find dirty records and the one that delivers them. It cuts
//! batches by size and by time.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use dirtygate_plugin_api::Entry;
use dirtygate_record::error::{Context, Error, Result};
use parking_lot::Mutex;

use super::dispatcher::Dispatcher;
use super::lane::Lane;
use super::limits::Meter;
use crate::plugin::Entries;

/// A batch of this size is full, however few its entries.
const BATCH_BYTES: usize = 2 << 20;
/// The same for a program, which is slow to start. Only one such batch is in memory at a time.
const LARGE_BATCH_BYTES: usize = 18 << 20;
/// No number of entries makes a batch full for a collector whose batches grow.
const GROWING: usize = usize::MAX;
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
pub(super) struct Producer {
    pub meter: Meter,
    /// The limit that has stopped the job.
    pub stop: Option<Error>,
    pub closed: bool,
    pub scratch: String,
    open: Entries,
    opened_at: Instant,
    batch_size: usize,
    /// If batches may be large, the last one comes back here. An allocator is slow to let go of so much.
    spares: Option<Receiver<Entries>>,
    sender: Sender<Message>,
}

impl Producer {
    /// Fails once a limit has stopped the job.
    pub fn check_stop(&self) -> Result {
        match &self.stop {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    pub fn push(&mut self, entry: &Entry) {
        self.add(entry);
        self.seal_if_full();
    }

    fn add(&mut self, entry: &Entry) {
        if self.open.is_empty() {
            self.opened_at = Instant::now();
            if let Some(spares) = &self.spares {
                self.open = spares.try_recv().unwrap_or_else(|_| Entries::large(LARGE_BATCH_BYTES));
            }
        }
        self.open.push(entry);
    }

    fn seal_if_full(&mut self) {
        let most_bytes = if self.spares.is_some() { LARGE_BATCH_BYTES } else { BATCH_BYTES };
        if self.open.len() >= self.batch_size || self.open.bytes() >= most_bytes {
            self.seal();
        }
    }

    pub fn append(&mut self, entries: Entries) {
        if entries.len() >= self.batch_size {
            self.seal();
            self.send_batch(entries);
        } else if self.batch_size == GROWING {
            // A checkpoint is mostly due after the wait for a large batch. A rest would then cost a call of its own.
            entries.iter().for_each(|entry| self.add(&entry));
            self.seal_if_full();
        } else {
            for entry in entries.iter() {
                self.push(&entry);
            }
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
        for _ in 0..fillers {
            let _ = self.sender.send(Message::Filler);
        }
    }

    /// Sends `message` behind every entry pushed so far.
    pub fn send(&mut self, message: Message) {
        self.seal();
        let _ = self.sender.send(message);
    }
}

/// Starts the delivering thread, which gets its dispatcher from `prepare`. A collector's child process lives
/// only as long as the thread that started it, so they all start there.
pub(super) fn start(
    meter: Meter,
    prepare: impl FnOnce() -> Result<Dispatcher> + Send + 'static,
) -> Result<(Arc<Mutex<Producer>>, JoinHandle<()>)> {
    let (started, start) = bounded(1);
    let run = move || {
        let dispatcher = match prepare() {
            Ok(dispatcher) => dispatcher,
            Err(error) => {
                let _ = started.send(Err(error));
                return;
            }
        };
        let (sender, receiver) = bounded(BATCHES_QUEUED);
        let (spare, spares) = bounded(1);
        let producer = Arc::new(Mutex::new(Producer {
            meter,
            stop: None,
            closed: false,
            scratch: String::new(),
            open: Entries::default(),
            opened_at: Instant::now(),
            batch_size: batch_size_for(&dispatcher.lanes),
            spares: dispatcher.lanes.iter().any(|lane| lane.is_program).then_some(spares),
            sender,
        }));
        let _ = started.send(Ok(Arc::clone(&producer)));
        deliver(dispatcher, &receiver, &producer, &spare);
    };
    let thread =
        std::thread::Builder::new().name("dirty".into()).spawn(run).or_failed("can't start a thread")?;
    let prepared = start.recv().or_failed("the collectors did not start")?;
    Ok((prepared?, thread))
}

/// How many entries make a batch full.
fn batch_size_for(lanes: &[Lane]) -> usize {
    if lanes.iter().any(|lane| lane.batch_size.grows()) {
        return GROWING;
    }
    lanes.iter().map(|lane| lane.batch_size.entries).min().unwrap_or(1)
}

fn deliver(
    mut dispatcher: Dispatcher,
    receiver: &Receiver<Message>,
    producer: &Mutex<Producer>,
    spare: &Sender<Entries>,
) {
    let interval = dispatcher.lanes.iter().map(|lane| lane.flush_interval).min().unwrap_or_default();
    let tick = TICK.min(interval).max(Duration::from_millis(1));
    let accept = |dispatcher: &mut Dispatcher, entries| {
        let entries = Arc::new(entries);
        dispatcher.accept(Arc::clone(&entries));
        if let Some(empty) = Arc::into_inner(entries).and_then(Entries::into_spare) {
            let _ = spare.try_send(empty);
        }
    };
    loop {
        dispatcher.catch_up();
        match receiver.recv_timeout(tick) {
            Ok(Message::Batch(entries)) => accept(&mut dispatcher, entries),
            Ok(Message::Filler) => {}
            Ok(Message::Barrier(done)) => {
                let _ = done.send(());
            }
            Ok(Message::Flush(done)) => {
                dispatcher.drain();
                let _ = done.send(());
            }
            Ok(Message::Swap) => dispatcher.swap(),
            Ok(Message::Close) | Err(RecvTimeoutError::Disconnected) => return dispatcher.close(),
            Err(RecvTimeoutError::Timeout) => {
                if let Some(entries) = take_overdue(producer, receiver, interval) {
                    accept(&mut dispatcher, entries);
                }
            }
        }
    }
}

/// The batch that is being filled, if it is `interval` old and nothing is queued before it.
fn take_overdue(
    producer: &Mutex<Producer>,
    receiver: &Receiver<Message>,
    interval: Duration,
) -> Option<Entries> {
    // Never wait for the lock: its holder may be waiting for room in the queue.
    let mut producer = producer.try_lock()?;
    if producer.open.is_empty() || !receiver.is_empty() || producer.opened_at.elapsed() < interval {
        return None;
    }
    Some(std::mem::take(&mut producer.open))
}
