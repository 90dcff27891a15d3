//! A consumer's settings, and starting it.

use std::sync::Arc;
use std::time::Duration;

use dirtygate_kafka::{self as kafka, Member, Subscription};
use dirtygate_record::error::{Context, Error};

use super::failure::History;
use super::handle::Shared;
use super::poll_loop::{CallbackKind, PollLoop};
use super::{BoxError, CommitPolicy, Decision, Decode, Failure, Handle, shutdown};
use crate::{Builder, DirtyManager};

/// Where a partition starts when the group has no offset for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At its oldest message.
    Earliest,
    /// At the next message to arrive. A partition that is added later is read from its start. This is the default.
    Latest,
}

/// A consumer that is yet to start.
///
/// It logs through `tracing`. If the program has no subscriber when it starts, it sets one that writes to
/// standard error, so set your own first.
#[must_use]
pub struct Consumer {
    pub(super) subscription: Subscription,
    pub(super) policy: CommitPolicy,
    pub(super) pause: Duration,
    pub(super) threads: usize,
    pub(super) history: History,
    dirty_data: Option<Builder>,
    has_shutdown_hook: bool,
}

impl Consumer {
    /// `brokers` is `host:port`, with commas between several.
    pub fn new(brokers: &str, group: &str, topic: &str) -> Self {
        let subscription = Subscription {
            brokers: brokers.into(),
            group: group.into(),
            topics: vec![topic.into()],
            partitions: None,
            start: None,
            unset_start: kafka::Start::Latest,
            properties: Vec::new(),
            stops_at_end: false,
            only_looks: false,
            patience: Duration::from_secs(60),
        };
        Self {
            subscription,
            policy: CommitPolicy::default(),
            pause: Duration::from_secs(1),
            threads: 1,
            history: History::default(),
            dirty_data: None,
            has_shutdown_hook: true,
        }
    }

    /// Sets a property of the client, by Java's name or librdkafka's.
    pub fn property(mut self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if dirtygate_record::secret::is_secret_key(name) {
            dirtygate_record::secret::register(&value);
        }
        if name == "enable.auto.commit" && value == "true" {
            self.policy = CommitPolicy::auto();
        }
        self.subscription.properties.push((name.into(), value));
        self
    }

    /// The most messages in one batch; 500 by default. A Zhuge message may hold several objects.
    pub fn max_poll_records(self, count: usize) -> Self {
        self.property("max.poll.records", count)
    }

    /// Reads just these partitions, with no rebalancing.
    pub fn partitions(mut self, partitions: impl IntoIterator<Item = i32>) -> Self {
        self.subscription.partitions = Some(partitions.into_iter().collect());
        self
    }

    /// Sets where a partition with no committed offset starts.
    pub fn start(mut self, start: Start) -> Self {
        self.subscription.start =
            Some(if start == Start::Earliest { kafka::Start::Earliest } else { kafka::Start::Latest });
        self
    }

    /// Sets when offsets are committed.
    pub fn commit(self, policy: CommitPolicy) -> Self {
        Self { policy, ..self }
    }

    /// Sets the pause after each batch; a second by default.
    pub fn pause_between_batches(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    /// Runs up to this many callbacks at once, so that objects may be handled out of order. Nothing is read
    /// ahead, and no offset passes a message that isn't done.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// Sets how long the brokers may be out of reach before the consumer closes with an error; a minute by default.
    pub fn retry_for(mut self, patience: Duration) -> Self {
        self.subscription.patience = patience;
        self
    }

    /// Has `handler` decide about each error. Errors are logged whatever it decides.
    pub fn on_error(mut self, handler: impl FnMut(&Failure) -> Decision + Send + 'static) -> Self {
        self.history.handler = Box::new(handler);
        self
    }

    /// Has errors remembered for `size` times `unit`, for [`Failure::count_within`]; ten minutes by default.
    pub fn error_memory(mut self, size: u32, unit: Duration) -> Self {
        self.history.memory = unit.saturating_mul(size);
        self
    }

    /// Sets the collectors and the limits. By default a dirty message is logged, and there is no limit.
    pub fn dirty_data(self, builder: Builder) -> Self {
        Self { dirty_data: Some(builder), ..self }
    }

    /// Whether SIGTERM and SIGINT close the consumer, which they do by default. A second signal ends the process.
    pub fn shutdown_hook(self, has_shutdown_hook: bool) -> Self {
        Self { has_shutdown_hook, ..self }
    }

    /// Starts calling `callback` with each `T`, on a thread of its own. Objects of other kinds are skipped.
    pub fn consume<T: Decode>(
        self,
        callback: impl Fn(&T) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<Handle, Error> {
        self.launch(CallbackKind::Single, move |values: &[T]| values.iter().try_for_each(&callback))
    }

    /// Starts calling `callback` with the `T`s of each poll, on a thread of its own.
    pub fn consume_batches<T: Decode>(
        self,
        callback: impl Fn(&[T]) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<Handle, Error> {
        self.launch(CallbackKind::Batch, callback)
    }

    fn launch<T: Decode>(
        mut self,
        callback_kind: CallbackKind,
        callback: impl Fn(&[T]) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<Handle, Error> {
        super::log::fall_back();
        self.subscription.check_properties()?;
        if self.subscription.property("max.poll.records").is_some()
            && self.subscription.max_poll_records().is_none()
        {
            return Err(Error::config("max.poll.records must be a whole number, at least 1"));
        }
        let mut scratch = None;
        let builder = match self.dirty_data.take() {
            Some(builder) => builder,
            None => {
                // No offset passes an entry that is only in the spool, so the default one need not last.
                let folder = scratch.insert(tempfile::tempdir().or_failed("can't make a temporary folder")?);
                DirtyManager::builder(&self.subscription.group).set("max-rows", -1).state_dir(folder.path())
            }
        };
        let manager = builder.open_with(|run| run.may_repeat = true)?;
        let watch = Arc::default();
        let member = Member::join(&self.subscription, &watch)?;
        let handle = Handle(Arc::new(Shared::new(manager, member, watch)));
        if self.has_shutdown_hook {
            shutdown::register(&handle)?;
        }
        let shared = Arc::clone(&handle.0);
        let run = move || {
            let _scratch = scratch;
            PollLoop { settings: self, shared: &shared, callback: &callback, callback_kind }.run();
        };
        std::thread::Builder::new().name("consumer".into()).spawn(run).or_failed("can't start a thread")?;
        Ok(handle)
    }
}
