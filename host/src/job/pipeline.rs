//! One thread reads, several check, and the batches come out in the input's order.
//!
//! The reading thread takes a ticket for each batch from a bounded queue, and the batch's result is sent to
//! that ticket. The queue keeps the order and bounds the memory, and a slow end slows the reader.
//!
//! The threads at the two ends check batches whenever they would wait, and count among those that check. With more
//! threads than cores, a core would often idle while two of them wait for another. Only where a server waits for the
//! settling thread does that leave the checks to others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, never, select_biased, unbounded};
use dirtygate_connector::{InputTypes, Layout, Reader};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::{BATCH_BYTES, Batch, first_names};

use super::checked::Checked;
use super::layout::LayoutBuilder;
use super::rules::{Refresher, Snapshot};
use super::throttle::Throttle;
use super::work::Plan;

/// One reading thread can't feed more than this.
const MAX_THREADS: usize = 8;
/// How long the reading thread waits for room in the queue before it looks after its reader.
const PATIENCE: Duration = Duration::from_millis(50);

/// A checked batch, or a part of one that had to be cut.
struct Piece {
    checked: Checked,
    /// What was cut off.
    rest: Option<Work>,
}

enum Ticket {
    Batch(Receiver<Piece>),
    /// Takes up room in the queue behind a batch that is larger than usual.
    Filler,
    /// With the number of lines that were not records.
    End(Result<u64>),
}

struct Work {
    batch: Batch,
    layout: Option<Arc<Layout>>,
    snapshot: Snapshot,
    done: Sender<Piece>,
}

impl Work {
    /// After a panic, the ticket gets nothing.
    fn check(self, plan: &Plan) {
        let Self { batch, layout, snapshot, done } = self;
        let Ok(mut checked) = catch_unwind(AssertUnwindSafe(|| plan.check(batch, layout.clone(), &snapshot)))
        else {
            return;
        };
        let rest = checked.rest.take().map(|batch| Self { batch, layout, snapshot, done: done.clone() });
        let _ = done.send(Piece { checked, rest });
    }
}

/// The reading thread's side of the queues.
struct Outlet {
    tickets: Sender<Ticket>,
    work: Sender<Work>,
    /// Never ready unless this thread checks.
    unchecked: Receiver<Work>,
    plan: Plan,
}

/// What the reading thread works with.
pub(super) struct Intake {
    pub reader: Box<dyn Reader>,
    pub throttle: Throttle,
    pub builder: LayoutBuilder,
    /// With none, the first intact record fixes it.
    pub layout: Option<Arc<Layout>>,
    pub snapshot: Snapshot,
    /// `None` unless the input is a stream.
    pub refresher: Option<Refresher>,
}

/// Which threads check.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Checkers {
    /// The reading and the settling thread are among them.
    WithEnds,
    /// They do nothing else.
    Apart,
}

pub(super) enum Next {
    Batch(Box<Checked>),
    /// Nothing has arrived yet.
    Idle,
    End {
        ignored_lines: u64,
    },
}

pub(super) struct Pipeline {
    tickets: Receiver<Ticket>,
    /// The ticket of a batch that has more pieces to come.
    unfinished: Option<Ticket>,
    /// The tickets bound this queue too.
    work: Sender<Work>,
    /// Never ready unless the settling thread checks.
    unchecked: Receiver<Work>,
    plan: Plan,
}

impl Pipeline {
    pub fn start(intake: Intake, plan: &Plan, threads: usize, checkers: Checkers) -> Result<Self> {
        let threads = threads.min(MAX_THREADS);
        let (ticket_sender, tickets) = bounded(2 * threads + 2);
        let (work, unchecked) = unbounded::<Work>();
        let ends_that_check = if checkers == Checkers::WithEnds { threads.min(2) } else { 0 };
        for _ in ends_that_check..threads {
            let unchecked = unchecked.clone();
            let plan = plan.clone();
            spawn("check", move || unchecked.iter().for_each(|work| work.check(&plan)))?;
        }
        let outlet = Outlet {
            tickets: ticket_sender,
            work: work.clone(),
            unchecked: if ends_that_check == 2 { unchecked.clone() } else { never() },
            plan: plan.clone(),
        };
        spawn("read", move || {
            let ended = intake.run(&outlet).map_err(Error::of_input);
            let _ = outlet.tickets.send(Ticket::End(ended));
        })?;
        let unchecked = if ends_that_check > 0 { unchecked } else { never() };
        Ok(Self { tickets, unfinished: None, work, unchecked, plan: plan.clone() })
    }

    pub fn next(&mut self, patience: Duration) -> Result<Next> {
        let ticket = match self.unfinished.take() {
            Some(ticket) => Ok(ticket),
            None => self.tickets.recv_timeout(patience),
        };
        match ticket {
            Ok(Ticket::Batch(pieces)) => {
                let Piece { checked, rest } = self.check_until_done(&pieces)?;
                if let Some(rest) = rest {
                    self.work.send(rest).map_err(|_| panicked())?;
                    self.unfinished = Some(Ticket::Batch(pieces));
                }
                Ok(Next::Batch(checked.into()))
            }
            Ok(Ticket::Filler) | Err(RecvTimeoutError::Timeout) => Ok(Next::Idle),
            Ok(Ticket::End(ended)) => ended.map(|ignored_lines| Next::End { ignored_lines }),
            Err(RecvTimeoutError::Disconnected) => Err(panicked()),
        }
    }

    fn check_until_done(&self, pieces: &Receiver<Piece>) -> Result<Piece> {
        loop {
            select_biased! {
                recv(pieces) -> piece => return piece.map_err(|_| panicked()),
                recv(self.unchecked) -> work => work.map_err(|_| panicked())?.check(&self.plan),
            }
        }
    }
}

fn panicked() -> Error {
    Error::failed("a thread of the job panicked")
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result {
    thread::Builder::new().name(name.into()).spawn(work).or_failed("can't start a thread")?;
    Ok(())
}

impl Intake {
    fn run(mut self, outlet: &Outlet) -> Result<u64> {
        while let Some(batch) = self.reader.next_batch()? {
            if self.layout.is_none()
                && let Some(found) = first_names(&batch, &self.builder.declared)
            {
                self.layout = Some(self.builder.of_record(found, InputTypes::default())?);
            }
            for (piece, cost) in self.throttle.split(batch) {
                if !self.reader.holds(&piece) {
                    break;
                }
                self.throttle.wait(&piece, cost, || self.reader.keep_alive())?;
                if let Some(refresher) = &self.refresher {
                    refresher.refresh(&mut self.snapshot, || self.reader.keep_alive())?;
                }
                self.dispatch(piece, outlet)?;
            }
        }
        Ok(self.reader.ignored_lines())
    }

    fn dispatch(&self, batch: Batch, outlet: &Outlet) -> Result {
        let fillers = batch.size() / (4 * BATCH_BYTES);
        let (done, ticket) = bounded(1);
        self.enqueue(Ticket::Batch(ticket), outlet)?;
        self.reader.dispatched(&batch);
        let work = Work { batch, layout: self.layout.clone(), snapshot: self.snapshot.clone(), done };
        outlet.work.send(work).map_err(|_| Error::interrupted())?;
        for _ in 0..fillers {
            self.enqueue(Ticket::Filler, outlet)?;
        }
        Ok(())
    }

    fn enqueue(&self, ticket: Ticket, outlet: &Outlet) -> Result {
        loop {
            select_biased! {
                send(outlet.tickets, ticket) -> sent => return sent.map_err(|_| Error::interrupted()),
                recv(outlet.unchecked) -> work => work.map_err(|_| panicked())?.check(&outlet.plan),
                default(PATIENCE) => {}
            }
            self.reader.keep_alive()?;
        }
    }
}
