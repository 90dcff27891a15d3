//! Steers a consumer that is running.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use dirtygate_collect::{Counts, Manager};
use dirtygate_connector::{Lag, Watch};
use dirtygate_kafka::Member;
use dirtygate_record::error::Error;
use parking_lot::{Condvar, Mutex};

use crate::control::{self, ControlServer, Controlled, Pulse};

/// What a consumer is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It reads and handles messages.
    Running,
    /// It stays in its group, and reads nothing.
    Paused,
    /// It is finishing what it has read.
    Closing,
    /// It has ended.
    Closed,
}

pub(super) struct Shared {
    pub manager: Arc<Manager>,
    pub member: Arc<Member>,
    pub watch: Arc<Watch>,
    pub pulse: Pulse,
    pub is_forced: AtomicBool,
    pub is_signalled: AtomicBool,
    ending: Mutex<Option<Result<Counts, Error>>>,
    ended: Condvar,
}

impl Shared {
    pub fn new(manager: Manager, member: Arc<Member>, watch: Arc<Watch>) -> Self {
        Self {
            manager: manager.into(),
            member,
            watch,
            pulse: Pulse::default(),
            is_forced: false.into(),
            is_signalled: false.into(),
            ending: Mutex::new(None),
            ended: Condvar::new(),
        }
    }

    /// The first ending stands.
    pub fn end(&self, ending: Result<Counts, Error>) {
        self.pulse.is_closed.store(true, SeqCst);
        self.ending.lock().get_or_insert(ending);
        self.ended.notify_all();
    }
}

impl Controlled for Shared {
    fn pulse(&self) -> &Pulse {
        &self.pulse
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn manager(&self) -> Option<Arc<Manager>> {
        Some(Arc::clone(&self.manager))
    }

    fn lag(&self) -> Vec<Lag> {
        self.member.lag()
    }

    fn close(&self) {
        self.watch.is_interrupted.store(true, SeqCst);
        self.watch.halt.store(true, SeqCst);
        self.manager.hurry();
    }
}

/// A running consumer. Clones steer the same one, and dropping them all does not close it.
#[derive(Clone)]
#[must_use = "a program that doesn't join its consumer may end before it"]
pub struct Handle(pub(super) Arc<Shared>);

impl Handle {
    /// Stops reading after the batch in hand. It keeps its partitions, however long the pause.
    pub fn pause(&self) {
        self.0.watch.is_paused.store(true, SeqCst);
    }

    /// Goes on after a pause.
    pub fn rerun(&self) {
        self.0.watch.is_paused.store(false, SeqCst);
    }

    /// Asks it to handle what it has read, commit, and leave its group. [`join`](Self::join) waits for that.
    pub fn close(&self) {
        self.0.close();
    }

    /// Ends it at once: no further callback starts, nothing more is committed, and [`join`](Self::join) returns
    /// even if a callback hangs.
    pub fn force_close(&self) {
        self.0.is_forced.store(true, SeqCst);
        self.0.close();
        self.0.end(Ok(self.counts()));
    }

    /// Waits for its end. An error says what closed it: the error handler, a limit, or an outage.
    pub fn join(&self) -> Result<Counts, Error> {
        let mut ending = self.0.ending.lock();
        loop {
            match &*ending {
                Some(ending) => return ending.clone(),
                None => self.0.ended.wait(&mut ending),
            }
        }
    }

    /// What it is doing.
    pub fn status(&self) -> Status {
        match self.0.status() {
            "RUNNING" => Status::Running,
            "PAUSED" => Status::Paused,
            "CLOSING" => Status::Closing,
            _ => Status::Closed,
        }
    }

    /// The counts so far. `written` is what the callback has taken.
    pub fn counts(&self) -> Counts {
        self.0.manager.counts()
    }

    /// Serves the control routes and metrics on `listen`, such as `127.0.0.1:1989`, until the result is dropped.
    /// An address that isn't loopback needs a `token`.
    pub fn serve(&self, listen: &str, token: Option<&str>) -> Result<ControlServer, Error> {
        let settings = control::Settings::new(listen, token.map(Into::into))?;
        ControlServer::start(&settings, self.0.clone())
    }
}
