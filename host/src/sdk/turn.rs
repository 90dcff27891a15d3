//! The consumer's loop: poll, decode, call back, store what failed, commit.
//!
//! Invariant: but for a `before` policy's own commit, a partition's offset never passes a record that has
//! neither succeeded nor been stored as dirty.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::failure::with_causes;
use super::handle::Shared;
use super::{BoxError, Consumer, Decision, Decode, PropertyError};
use crate::control::perf;
use crate::dirty::External;
use crate::error::{Error, Result};
use crate::record::{Code, Envelope, Lease};

/// A message, with its value unless it is a tombstone.
type Message<'a> = (&'a Lease, &'a Envelope, Option<&'a [u8]>);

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

pub(super) struct Loop<'a, T> {
    pub settings: Consumer,
    pub shared: &'a Shared,
    pub callback: &'a (dyn Fn(&[T]) -> std::result::Result<(), BoxError> + Sync),
    pub takes_batches: bool,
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

impl<T: Decode> Loop<'_, T> {
    pub fn run(mut self) {
        let Shared { manager, member, watch, is_forced, .. } = self.shared;
        let turned = catch_unwind(AssertUnwindSafe(|| self.turn_until_closed()))
            .unwrap_or_else(|_| Err(Error::failed("the error handler panicked")));
        watch.halt.store(true, SeqCst);
        let committed = if is_forced.load(SeqCst) { Ok(()) } else { member.commit_at_last() };
        if is_forced.load(SeqCst) {
            member.abandon();
        }
        member.leave();
        let ending = turned.and(committed).and(manager.close());
        let ending = if is_forced.load(SeqCst) { Ok(manager.counts()) } else { ending };
        self.shared.end(ending.inspect_err(|error| tracing::error!("the consumer has closed: {error}")));
    }

    fn turn_until_closed(&mut self) -> Result {
        let (Shared { manager, member, watch, pulse, .. }, policy) = (self.shared, self.settings.policy);
        let subscription = &self.settings.subscription;
        let interval = subscription
            .property("auto.commit.interval.ms")
            .and_then(|millis| millis.parse().ok())
            .map_or(Duration::from_secs(5), Duration::from_millis);
        let (max_messages, mut committed_at) =
            (subscription.max_poll_records().unwrap_or(500), Instant::now());
        while !watch.halt.load(SeqCst) {
            pulse.beat();
            manager.health().and_then(|()| manager.stop())?;
            let turn = perf::span("consumer_loop");
            let span = perf::span("poll_from_kafka");
            let fetched = member.poll(Duration::from_millis(200), max_messages, 64 << 20)?;
            drop(span);
            let messages = fetched.iter().flat_map(|one| {
                one.messages.iter().map(|(envelope, value)| {
                    (&one.lease, envelope, value.clone().map(|value| &one.bytes[value]))
                })
            });
            let messages: Vec<Message> = messages.collect();
            for group in messages.chunks(if policy.is_single { self.settings.threads } else { usize::MAX }) {
                if !self.settle(group)? {
                    break;
                }
            }
            // With nothing to handle this keeps the place where a new group began.
            if (policy.is_auto || messages.is_empty()) && committed_at.elapsed() >= interval {
                self.commit(!policy.is_auto);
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
        let mut by_lease = messages.chunk_by(|one, next| std::ptr::eq(one.0, next.0));
        by_lease.all(|its| self.shared.member.holds(its[0].0))
    }

    /// One that fails is made up for by the next.
    fn commit(&self, waits: bool) -> bool {
        let _span = perf::span("commit_offset");
        !self.shared.is_forced.load(SeqCst)
            && self
                .shared
                .member
                .commit(waits)
                .inspect_err(|error| tracing::warn!("{error}"))
                .unwrap_or(false)
    }

    /// Says that the first `count` of `messages` may be committed, and the others may not.
    fn secure(&self, messages: &[Message], count: usize) {
        let (done, left) = messages.split_at(count);
        let marks =
            done.iter().map(|message| (message, 1)).chain(left.iter().rev().map(|message| (message, 0)));
        marks.for_each(|((lease, envelope, _), step)| {
            self.shared.member.advance(lease, envelope.offset + step, "")
        });
        self.shared.member.secure();
    }

    /// Handles messages that are committed together. False if they, and all after them, are to be read again.
    fn settle(&mut self, messages: &[Message]) -> Result<bool> {
        let (policy, manager) = (self.settings.policy, &self.shared.manager);
        if !self.holds_all(messages) {
            return self.shared.member.rewind().map(|()| false);
        }
        if policy.is_before {
            self.secure(messages, messages.len());
            if !self.commit(!policy.is_async) {
                // Handling what isn't committed could repeat it.
                self.secure(messages, 0);
                return self.shared.member.rewind().map(|()| false);
            }
        }
        let (before, mut done) = (manager.counts(), 0);
        let handled = self.handle(messages, &mut done);
        let stored = if manager.counts().dirty > before.dirty { manager.flush() } else { Ok(()) };
        self.secure(messages, if stored.is_ok() { done } else { 0 });
        if !policy.is_auto && !policy.is_before {
            self.commit(!policy.is_async);
        }
        match handled {
            Ok(()) => stored.map(|()| true),
            Err(Break::Reassigned) => stored.and_then(|()| self.shared.member.rewind()).map(|()| false),
            Err(Break::Failed(error)) => Err(error),
        }
    }

    fn decode<'m>(&self, messages: &[Message<'m>]) -> (Vec<Unit<'m, T>>, Vec<usize>) {
        let _span = perf::span("decode_data");
        let parts: Vec<_> =
            messages.iter().map(|(.., value)| value.map(T::parts).unwrap_or_default()).collect();
        let wanted = parts.iter().flatten().filter(|(_, value)| value.is_some()).count();
        let size = if self.takes_batches { wanted.div_ceil(self.settings.threads) } else { 1 };
        let (mut units, mut skipped) = (Vec::new(), Vec::new());
        for (message, parts) in parts.into_iter().enumerate() {
            skipped.extend(parts.is_empty().then_some(message));
            for (part, (bytes, value)) in (0..).zip(parts) {
                match (Record { message, part, bytes }, value, units.last_mut()) {
                    (_, None, _) => skipped.push(message),
                    (record, Some(Err(error)), _) => units.push(Unit::Undecodable(record, error.into())),
                    (record, Some(Ok(value)), Some(Unit::Values(records, values))) if values.len() < size => {
                        records.push(record);
                        values.push(value);
                    }
                    (record, Some(Ok(value)), _) => units.push(Unit::Values(vec![record], vec![value])),
                }
            }
        }
        (units, skipped)
    }

    /// Sets `done` to the number of messages, from the first on, that need not be read again.
    fn handle(&mut self, messages: &[Message], done: &mut usize) -> Handled {
        let _span = perf::span("consume_data");
        let (units, skipped) = self.decode(messages);
        let mut last_message = None;
        let handled = units.chunks(self.settings.threads).try_for_each(|wave| {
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
                        self.conclude(messages, (records, values), 0..records.len(), called, done)?
                    }
                    Unit::Undecodable(record, error) => {
                        *done = record.message;
                        while self.decide(messages, record, error)? == Decision::Retry {}
                        self.collect(messages, record, error, Code::Syntax)?;
                    }
                }
            }
            Ok(())
        });
        *done = if handled.is_ok() { messages.len() } else { *done };
        self.shared.manager.tally.skipped.add(skipped.partition_point(|&message| message < *done) as u64);
        handled
    }

    fn call_all(&self, wave: &[Unit<T>]) -> Vec<std::result::Result<(), BoxError>> {
        let (callback, is_forced) = (self.callback, &self.shared.is_forced);
        let one = |unit: &Unit<T>| match unit {
            Unit::Values(_, values) if !is_forced.load(SeqCst) => call(callback, values),
            _ => Ok(()),
        };
        if let [only] = wave {
            return vec![one(only)];
        }
        std::thread::scope(|scope| {
            let threads = wave.iter().map(|unit| {
                scope.spawn(move || {
                    let _path = perf::inside("consumer_loop.consume_data");
                    one(unit)
                })
            });
            threads
                .collect::<Vec<_>>()
                .into_iter()
                .map(|thread| thread.join().expect("panics are caught"))
                .collect()
        })
    }

    /// Acts on what came of calling back with `range` of a unit.
    fn conclude(
        &mut self,
        messages: &[Message],
        unit: (&[Record], &[T]),
        range: Range<usize>,
        mut called: std::result::Result<(), BoxError>,
        done: &mut usize,
    ) -> Handled {
        let (records, values) = (&unit.0[range.clone()], &unit.1[range.clone()]);
        *done = records[0].message;
        if self.shared.is_forced.load(SeqCst) {
            return Err(Error::failed("it was closed by force").into());
        }
        while let Err(error) = called {
            called = match self.decide(messages, &records[0], &error)? {
                Decision::Retry => call(self.callback, values),
                _ if records.len() == 1 || self.settings.policy.is_before => {
                    return records.iter().try_for_each(|record| {
                        Ok(self.collect(messages, record, &error, Code::External)?)
                    });
                }
                _ => {
                    return range.into_iter().try_for_each(|at| {
                        self.conclude(messages, unit, at..at + 1, call(self.callback, &unit.1[at..=at]), done)
                    });
                }
            };
        }
        self.settings.history.in_a_row = 0;
        // A limit that this reaches is met before the next callback.
        let _ = self.shared.manager.count_clean(records.len() as u64);
        Ok(())
    }

    /// Logs the error, and asks the handler. Closing is an error here.
    fn decide(&mut self, messages: &[Message], record: &Record, error: &BoxError) -> Handled<Decision> {
        let (lease, envelope, _) = messages[record.message];
        let place = format!("{} offset {}", lease.source(), envelope.offset);
        let why = with_causes(error);
        tracing::error!("{place}: {why}");
        let decision = self.settings.history.decide(error);
        if decision == Decision::Retry {
            self.rest(|| self.stay_in_group(messages, record.message))?;
        }
        if decision == Decision::Close || decision == Decision::Retry && self.shared.watch.halt.load(SeqCst) {
            let in_a_row = self.settings.history.in_a_row;
            return Err(
                Error::failed(format!("closed at {place}, after {in_a_row} errors in a row: {why}")).into()
            );
        }
        Ok(decision)
    }

    /// Fails once an earlier record has reached a limit, so that the one that did is stored and committed.
    fn collect(&self, messages: &[Message], record: &Record, error: &BoxError, code: Code) -> Result {
        let ((lease, envelope, _), manager) = (messages[record.message], &self.shared.manager);
        manager.stop()?;
        let (field, envelope) = (
            error.downcast_ref::<PropertyError>().map(|error| error.name.as_str()),
            Envelope { part: record.part, ..envelope.clone() },
        );
        let (message, operator) = (with_causes(error), format!("consumer:{}", lease.topic));
        let found =
            External { data: &record.bytes, message: &message, field, operator: Some(&operator), code };
        let _ = manager.collect_from(&found, Some((lease, &envelope)));
        manager.health()
    }
}
