//! One thread reads, several check, and the batches come out in the input's order.
//!
//! The reading thread takes a ticket for each batch from a bounded queue, and the batch's result is sent to
//! that ticket. The queue keeps the order and bounds the memory, and a slow end slows the reader.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::work::{Checked, Plan};
use crate::error::{Context, Error, Result};
use crate::reader::{Reader, first_names};
use crate::record::{BATCH_BYTES, Batch, Shape};

/// One reading thread can't feed more than this.
const MAX_WORKERS: usize = 8;

enum Ticket {
    Batch(Receiver<Checked>),
    /// Takes up room in the queue behind a batch that is larger than usual.
    Filler,
    End(Result),
}

type Work = (Batch, Option<Arc<Shape>>, Sender<Checked>);

pub(super) enum Next {
    Batch(Box<Checked>),
    /// Nothing has arrived yet.
    Idle,
    End,
}

pub(super) struct Pipeline {
    tickets: Receiver<Ticket>,
}

impl Pipeline {
    /// With no `shape`, the first intact record fixes it.
    pub fn start(
        reader: Box<dyn Reader>,
        plan: Plan,
        shape: Option<Arc<Shape>>,
        threads: usize,
    ) -> Result<Self> {
        let workers = threads.min(MAX_WORKERS);
        let (ticket_sender, tickets) = bounded(2 * workers + 2);
        let (work_sender, work) = bounded::<Work>(2 * workers + 2);
        let declared: Vec<String> = plan.columns.iter().map(|column| column.name.clone()).collect();
        for _ in 0..workers {
            let (work, plan) = (work.clone(), plan.clone());
            spawn("check", move || {
                work.iter().for_each(|(batch, shape, done)| drop(done.send(plan.check(batch, shape))))
            })?;
        }
        spawn("read", move || {
            let ended = feed(reader, shape, &declared, &ticket_sender, &work_sender);
            let _ = ticket_sender.send(Ticket::End(ended));
        })?;
        Ok(Self { tickets })
    }

    pub fn next(&self, patience: Duration) -> Result<Next> {
        let panicked = || Error::failed("a thread of the job panicked");
        match self.tickets.recv_timeout(patience) {
            Ok(Ticket::Batch(done)) => {
                done.recv().map(|checked| Next::Batch(checked.into())).map_err(|_| panicked())
            }
            Ok(Ticket::Filler) | Err(RecvTimeoutError::Timeout) => Ok(Next::Idle),
            Ok(Ticket::End(ended)) => ended.map(|()| Next::End),
            Err(RecvTimeoutError::Disconnected) => Err(panicked()),
        }
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).or_failed("can't start a thread")
}

fn feed(
    mut reader: Box<dyn Reader>,
    mut shape: Option<Arc<Shape>>,
    declared: &[String],
    tickets: &Sender<Ticket>,
    work: &Sender<Work>,
) -> Result {
    while let Some(batch) = reader.next_batch()? {
        shape = shape
            .or_else(|| first_names(&batch, declared).map(|found| Arc::new(Shape::fixed(&found, declared))));
        let (fillers, (done, ticket)) = (batch.bytes.len() / (4 * BATCH_BYTES), bounded(1));
        let is_open =
            tickets.send(Ticket::Batch(ticket)).is_ok() && work.send((batch, shape.clone(), done)).is_ok();
        if !is_open || (0..fillers).any(|_| tickets.send(Ticket::Filler).is_err()) {
            break;
        }
    }
    Ok(())
}
