//! The consumer's loop: poll, decode, call back, store what failed, commit.
//!
//! Invariant: but for a `before` policy's own commit, a partition's offset never passes a record that has
//! neither succeeded nor been stored as dirty.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use dirtygate_collect::External;
use dirtygate_connector::perf;
use dirtygate_kafka::{CommitMode, Fetched};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::{Code, Envelope, Lease};

use super::failure::with_causes;
use super::handle::Shared;
use super::{BoxError, Consumer, Decision, Decode, PropertyError};

#[derive(Clone, Copy)]
struct Message<'a> {
    lease: &'a Lease,
    envelope: &'a Envelope,
    /// `None` for a tombstone.
    value: Option<&'a [u8]>,
}

fn messages_of(fetched: &[Fetched]) -> Vec<Message<'_>> {
    let mut messages = Vec::new();
    for Fetched { lease, bytes, messages: its } in fetched {
        for (envelope, range) in its {
            let value = range.clone().map(|range| &bytes[range]);
            messages.push(Message { lease, envelope, value });
        }
    }
    messages
}

struct Record<'a> {
    /// Its message's place in the group that is being handled.
    message: usize,
    part: u32,
    bytes: Cow<'a, [u8]>,
}

/// What one call of the callback gets, or a record that never gets that far.
enum Unit<'a, T> {
    Values(Vec<Record<'a>>, Vec<T>),
    Undecodable(Record<'a>, BoxError),
}

impl<T> Unit<'_, T> {
    /// The places of its first and its last message.
    fn messages(&self) -> RangeInclusive<usize> {
        match self {
            Self::Values(records, _) => records[0].message..=records[records.len() - 1].message,
            Self::Undecodable(record, _) => record.message..=record.message,
        }
    }
}

/// Why messages are left unhandled.
enum Break {
    Failed(Error),
    /// A rebalance has taken a partition of theirs.
    Reassigned,
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Handled<T = ()> = std::result::Result<T, Break>;

/// What became of messages that are committed together.
#[derive(PartialEq)]
enum Settled {
    All,
    /// Some of them, and all after them, are to be read again.
    Rewound,
}

/// How many values the user's callback takes at a time.
#[derive(Clone, Copy)]
pub(super) enum CallbackKind {
    Single,
    Batch,
}

pub(super) struct PollLoop<'a, T> {
    pub settings: Consumer,
    pub shared: &'a Shared,
    pub callback: &'a (dyn Fn(&[T]) -> std::result::Result<(), BoxError> + Sync),
    pub callback_kind: CallbackKind,
}

fn call<T>(
    callback: &dyn Fn(&[T]) -> std::result::Result<(), BoxError>,
    values: &[T],
) -> std::result::Result<(), BoxError> {
    let _span = perf::span("run_callback");
    catch_unwind(AssertUnwindSafe(|| callback(values))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("the callback panicked: {}", text.unwrap_or("no message")).into())
    })
}

impl<T: Decode> PollLoop<'_, T> {
    pub fn run(mut self) {
        let Shared { manager, member, watch, is_forced, .. } = self.shared;
        let polled = catch_unwind(AssertUnwindSafe(|| self.poll_until_closed()))
            .unwrap_or_else(|_| Err(Error::failed("the error handler panicked")));
        watch.halt.store(true, SeqCst);
        let committed = if is_forced.load(SeqCst) { Ok(()) } else { member.commit_at_last() };
        if is_forced.load(SeqCst) {
            member.abandon();
        }
        member.leave();
        let ending = polled.and(committed).and(manager.close());
        let ending = if is_forced.load(SeqCst) { Ok(manager.counts()) } else { ending };
        if let Err(error) = &ending {
            tracing::error!("the consumer has closed: {error}");
        }
        self.shared.end(ending);
    }

    fn poll_until_closed(&mut self) -> Result {
        let Shared { manager, member, watch, pulse, .. } = self.shared;
        let policy = self.settings.policy;
        let subscription = &self.settings.subscription;
        let interval = subscription
            .property("auto.commit.interval.ms")
            .and_then(|millis| millis.parse().ok())
            .map_or(Duration::from_secs(5), Duration::from_millis);
        let max_messages = subscription.max_poll_records().unwrap_or(500);
        let group_size = if policy.is_single { self.settings.threads } else { usize::MAX };
        let mut committed_at = Instant::now();
        while !watch.halt.load(SeqCst) {
            pulse.beat();
            manager.health()?;
            manager.stop()?;
            let turn = perf::span("consumer_loop");
            let span = perf::span("poll_from_kafka");
            let fetched = member.poll(Duration::from_millis(200), max_messages, 64 << 20)?;
            drop(span);
            let messages = messages_of(&fetched);
            for group in messages.chunks(group_size) {
                if self.settle(group)? == Settled::Rewound {
                    break;
                }
            }
            // With nothing to handle this keeps the place where a new group began.
            if (policy.is_auto || messages.is_empty()) && committed_at.elapsed() >= interval {
                self.commit(if policy.is_auto { CommitMode::Async } else { CommitMode::Sync });
                committed_at = Instant::now();
            }
            drop(turn);
            if !messages.is_empty() {
                self.rest(|| member.keep_alive())?;
            }
        }
        Ok(())
    }

    /// Takes the pause between batches, and calls `meanwhile` at least once.
    fn rest<E>(&self, meanwhile: impl Fn() -> std::result::Result<(), E>) -> std::result::Result<(), E> {
        let since = Instant::now();
        while !self.shared.watch.halt.load(SeqCst) {
            meanwhile()?;
            let Some(left) = self.settings.pause.checked_sub(since.elapsed()) else { break };
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        Ok(())
    }

    /// Polls if the group would otherwise drop this member. A rebalance then commits the first `done` messages.
    fn stay_in_group(&self, messages: &[Message], done: usize) -> Handled {
        let Shared { manager, member, watch, .. } = self.shared;
        if !member.is_poll_due() || watch.halt.load(SeqCst) {
            return Ok(());
        }
        manager.flush()?;
        self.secure(messages, done);
        member.keep_alive()?;
        if self.holds_all(messages) { Ok(()) } else { Err(Break::Reassigned) }
    }

    fn holds_all(&self, messages: &[Message]) -> bool {
        let mut by_lease = messages.chunk_by(|one, next| std::ptr::eq(one.lease, next.lease));
        by_lease.all(|its| self.shared.member.holds(its[0].lease))
    }

    /// One that fails is made up for by the next.
    fn commit(&self, mode: CommitMode) -> bool {
        let _span = perf::span("commit_offset");
        if self.shared.is_forced.load(SeqCst) {
            return false;
        }
        match self.shared.member.commit(mode) {
            Ok(is_committed) => is_committed,
            Err(error) => {
                tracing::warn!("{error}");
                false
            }
        }
    }

    /// Says that the first `count` of `messages` may be committed, and the others may not.
    fn secure(&self, messages: &[Message], count: usize) {
        let (done, left) = messages.split_at(count);
        let member = &self.shared.member;
        for message in done {
            member.advance(message.lease, message.envelope.offset + 1, "");
        }
        // Backwards, so that each partition ends at the first of its messages that is left.
        for message in left.iter().rev() {
            member.advance(message.lease, message.envelope.offset, "");
        }
        member.secure();
    }

    fn rewind(&self) -> Result<Settled> {
        self.shared.member.rewind()?;
        Ok(Settled::Rewound)
    }

    /// Handles messages that are committed together.
    fn settle(&mut self, messages: &[Message]) -> Result<Settled> {
        let policy = self.settings.policy;
        let manager = &self.shared.manager;
        if !self.holds_all(messages) {
            return self.rewind();
        }
        if policy.is_before {
            self.secure(messages, messages.len());
            if !self.commit(policy.mode()) {
                // Handling what isn't committed could repeat it.
                self.secure(messages, 0);
                return self.rewind();
            }
        }
        let before = manager.counts();
        let mut done = 0;
        let handled = self.handle(messages, &mut done);
        let stored = if manager.counts().dirty > before.dirty { manager.flush() } else { Ok(()) };
        self.secure(messages, if stored.is_ok() { done } else { 0 });
        if !policy.is_auto && !policy.is_before {
            self.commit(policy.mode());
        }
        match handled {
            Ok(()) => {
                stored?;
                Ok(Settled::All)
            }
            Err(Break::Reassigned) => {
                stored?;
                self.rewind()
            }
            Err(Break::Failed(error)) => Err(error),
        }
    }

    /// Also gives, for each record that is skipped, the place of its message.
    fn decode<'m>(&self, messages: &[Message<'m>]) -> (Vec<Unit<'m, T>>, Vec<usize>) {
        let _span = perf::span("decode_data");
        let parts: Vec<_> =
            messages.iter().map(|message| message.value.map(T::parts).unwrap_or_default()).collect();
        let wanted = parts.iter().flatten().filter(|(_, value)| value.is_some()).count();
        let size = match self.callback_kind {
            CallbackKind::Single => 1,
            CallbackKind::Batch => wanted.div_ceil(self.settings.threads),
        };
        let mut units = Vec::new();
        let mut skipped = Vec::new();
        for (message, parts) in parts.into_iter().enumerate() {
            if parts.is_empty() {
                skipped.push(message);
            }
            for (part, (bytes, value)) in (0..).zip(parts) {
                let record = Record { message, part, bytes };
                match value {
                    None => skipped.push(message),
                    Some(Err(error)) => units.push(Unit::Undecodable(record, error.into())),
                    Some(Ok(value)) => match units.last_mut() {
                        Some(Unit::Values(records, values)) if values.len() < size => {
                            records.push(record);
                            values.push(value);
                        }
                        _ => units.push(Unit::Values(vec![record], vec![value])),
                    },
                }
            }
        }
        (units, skipped)
    }

    /// Sets `done` to the number of messages, from the first on, that need not be read again.
    fn handle(&mut self, messages: &[Message], done: &mut usize) -> Handled {
        let _span = perf::span("consume_data");
        let (units, skipped) = self.decode(messages);
        let handled = self.handle_units(messages, &units, done);
        if handled.is_ok() {
            *done = messages.len();
        }
        let skipped_and_done = skipped.partition_point(|&message| message < *done);
        self.shared.manager.tally.skipped.add(skipped_and_done as u64);
        handled
    }

    /// Calls back in waves of one unit for each thread, and keeps `done` at the message in hand.
    fn handle_units(&mut self, messages: &[Message], units: &[Unit<T>], done: &mut usize) -> Handled {
        let mut last_message = None;
        for wave in units.chunks(self.settings.threads) {
            *done = *wave[0].messages().start();
            // A rebalance inside a message would repeat its first objects.
            if last_message != Some(*done) {
                self.stay_in_group(messages, *done)?;
            }
            last_message = wave.last().map(|unit| *unit.messages().end());
            // No callback starts once a limit is reached.
            self.shared.manager.stop()?;
            for (unit, called) in wave.iter().zip(self.call_all(wave)) {
                match unit {
                    Unit::Values(records, values) => {
                        self.conclude(messages, records, values, called, done)?
                    }
                    Unit::Undecodable(record, error) => {
                        *done = record.message;
                        while self.decide(messages, record, error)? == Decision::Retry {}
                        self.collect(messages, record, error, Code::Syntax)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn call_all(&self, wave: &[Unit<T>]) -> Vec<std::result::Result<(), BoxError>> {
        let callback = self.callback;
        let is_forced = &self.shared.is_forced;
        let one = |unit: &Unit<T>| match unit {
            Unit::Values(_, values) if !is_forced.load(SeqCst) => call(callback, values),
            _ => Ok(()),
        };
        if let [only] = wave {
            return vec![one(only)];
        }
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for unit in wave {
                threads.push(scope.spawn(move || {
                    let _path = perf::inside("consumer_loop.consume_data");
                    one(unit)
                }));
            }
            threads.into_iter().map(|thread| thread.join().expect("panics are caught")).collect()
        })
    }

    /// Acts on what came of calling back with `values`, which are those of `records`.
    fn conclude(
        &mut self,
        messages: &[Message],
        records: &[Record],
        values: &[T],
        mut called: std::result::Result<(), BoxError>,
        done: &mut usize,
    ) -> Handled {
        *done = records[0].message;
        if self.shared.is_forced.load(SeqCst) {
            return Err(Error::failed("it was closed by force").into());
        }
        while let Err(error) = called {
            if self.decide(messages, &records[0], &error)? == Decision::Retry {
                called = call(self.callback, values);
            } else if records.len() == 1 || self.settings.policy.is_before {
                for record in records {
                    self.collect(messages, record, &error, Code::External)?;
                }
                return Ok(());
            } else {
                return self.call_one_by_one(messages, records, values, done);
            }
        }
        self.settings.history.in_a_row = 0;
        // A limit that this reaches is met before the next callback.
        let _ = self.shared.manager.count_clean(records.len() as u64);
        Ok(())
    }

    /// Tries a failed batch value by value, so that only what fails alone is dirty.
    fn call_one_by_one(
        &mut self,
        messages: &[Message],
        records: &[Record],
        values: &[T],
        done: &mut usize,
    ) -> Handled {
        for (record, value) in records.chunks(1).zip(values.chunks(1)) {
            let called = call(self.callback, value);
            self.conclude(messages, record, value, called, done)?;
        }
        Ok(())
    }

    /// Logs the error, and asks the handler. Closing is an error here.
    fn decide(&mut self, messages: &[Message], record: &Record, error: &BoxError) -> Handled<Decision> {
        let Message { lease, envelope, .. } = messages[record.message];
        let place = format!("{} offset {}", lease.source(), envelope.offset);
        let why = with_causes(error);
        tracing::error!("{place}: {why}");
        let decision = self.settings.history.decide(error);
        if decision == Decision::Retry {
            self.rest(|| self.stay_in_group(messages, record.message))?;
        }
        let is_retry_cut_short = decision == Decision::Retry && self.shared.watch.halt.load(SeqCst);
        if decision == Decision::Close || is_retry_cut_short {
            let in_a_row = self.settings.history.in_a_row;
            return Err(
                Error::failed(format!("closed at {place}, after {in_a_row} errors in a row: {why}")).into()
            );
        }
        Ok(decision)
    }

    /// Fails once an earlier record has reached a limit, so that the one that did is stored and committed.
    fn collect(&self, messages: &[Message], record: &Record, error: &BoxError, code: Code) -> Result {
        let Message { lease, envelope, .. } = messages[record.message];
        let manager = &self.shared.manager;
        manager.stop()?;
        let field = error.downcast_ref::<PropertyError>().map(|error| error.name.as_str());
        let envelope = Envelope { part: record.part, ..envelope.clone() };
        let message = with_causes(error);
        let operator = format!("consumer:{}", lease.topic);
        let found =
            External { data: &record.bytes, message: &message, field, operator: Some(&operator), code };
        let _ = manager.collect_from(&found, Some((lease, &envelope)));
        manager.health()
    }
}
