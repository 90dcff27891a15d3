//! One collector, kept open: batch sizes, restarts, backoff, and the search for an entry that kills it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use dirtygate_record::error::{Error, Result};

use super::batch_size::BatchSize;
use super::settings::{Selected, Settings};
use super::tally::Tally;
use crate::plugin::{Entries, Failure, Instance, Outcome};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// Doubles from the first to the longest, and never ends: `retry-for` says when to give up.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(FIRST_BACKOFF)
    .with_max_delay(LONGEST_BACKOFF)
    .without_max_times();
/// A crash may have nothing to do with the entries, so one alone gets this many more tries.
const RETRIES_ALONE: usize = 2;

/// Whether a collector may have some of the entries already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    First,
    Repeat,
}

/// A collector's last word on one entry.
#[derive(Clone, Copy)]
pub(super) enum Verdict<'a> {
    Whole,
    Partial,
    Refused(&'a str),
}

type Open = Box<dyn Fn() -> std::result::Result<Box<dyn Instance>, Failure> + Send>;

struct Outage {
    since: Instant,
    next_try: Instant,
    delays: ExponentialBackoff,
    /// The end of a pause that the collector has asked for, and the failure that asked.
    pause: Option<(Instant, Failure)>,
}

impl Outage {
    /// The failure that has asked for a pause which still lasts.
    fn pausing(&self) -> Option<&Failure> {
        self.pause.as_ref().filter(|(end, _)| Instant::now() < *end).map(|(_, failure)| failure)
    }
}

pub(super) struct Lane {
    pub name: String,
    open: Open,
    instance: Option<Box<dyn Instance>>,
    pub is_program: bool,
    pub batch_size: BatchSize,
    pub flush_interval: Duration,
    retry_for: Duration,
    outage: Option<Outage>,
    /// Why this run has stopped trying.
    pub given_up: Option<Error>,
}

fn opener(selected: Selected) -> Open {
    Box::new(move || selected.plugin.open(&selected.config))
}

impl Lane {
    /// Fails only if the collector refuses its settings or crashes twice. One that is down is tried again later.
    pub fn start(selected: Selected, settings: &Settings) -> Result<Self> {
        let name = selected.plugin.name.clone();
        let config = selected.config.clone();
        let is_program = selected.plugin.program().is_some();
        let mut lane = Self::new(name, opener(selected), settings);
        lane.is_program = is_program;
        if let Some(size) = config.positive("batch-size") {
            lane.batch_size = BatchSize::fixed(size as usize);
        } else if is_program && settings.batch_size.is_none() {
            lane.batch_size = BatchSize::growing(settings.hosting.timeout);
        }
        if let Some(millis) = config.positive("batch-flush-interval") {
            lane.flush_interval = Duration::from_millis(millis);
        }
        let name = &lane.name;
        let mut opened = (lane.open)();
        if let Err(failure @ Failure::Crashed(_)) = &opened {
            tracing::warn!("collector \"{name}\" is being restarted: {failure}");
            opened = (lane.open)();
        }
        match opened {
            Ok(instance) => lane.instance = Some(instance),
            Err(Failure::Retry(why) | Failure::RetryAfter(why, _)) => {
                tracing::warn!("collector \"{name}\" is unavailable: {}", Error::failed(why))
            }
            Err(hung @ Failure::Hung(_)) => {
                return Err(Error::failed(format!("collector \"{name}\": {hung}")));
            }
            Err(failure) => {
                return Err(Error::config(format!("collector \"{name}\" can't be opened: {failure}")));
            }
        }
        Ok(lane)
    }

    /// A lane that takes everything and keeps nothing, for a dry run.
    pub fn discarding(settings: &Settings) -> Self {
        struct Discard;
        impl Instance for Discard {
            fn write(
                &mut self,
                _: &Arc<Entries>,
                _: &[u32],
                _: bool,
            ) -> std::result::Result<Outcome, Failure> {
                Ok(Outcome::default())
            }
        }
        Self::new("discard".into(), Box::new(|| Ok(Box::new(Discard))), settings)
    }

    pub fn new(name: String, open: Open, settings: &Settings) -> Self {
        let Settings { batch_size, flush_interval, retry_for, .. } = *settings;
        Self {
            name,
            open,
            instance: None,
            is_program: false,
            batch_size: BatchSize::fixed(batch_size.unwrap_or(BatchSize::USUAL)),
            flush_interval,
            retry_for,
            outage: None,
            given_up: None,
        }
    }

    /// When it is next worth calling `write`; `None` if never.
    pub fn next_try(&self) -> Option<Instant> {
        if self.given_up.is_some() {
            return None;
        }
        match &self.outage {
            Some(outage) => Some(outage.next_try),
            None => Some(Instant::now()),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.next_try().is_some_and(|next| next <= Instant::now())
    }

    /// Makes the next failure the last.
    pub fn stop_retrying(&mut self) {
        self.retry_for = Duration::ZERO;
        if let Some(outage) = &mut self.outage
            && outage.pausing().is_some()
        {
            outage.next_try = Instant::now();
        }
    }

    /// Offers the `picked` entries, in order. Those that get no verdict are still owed: the collector is down.
    pub fn write(
        &mut self,
        entries: &Arc<Entries>,
        picked: &[u32],
        attempt: Attempt,
        verdict: &mut dyn FnMut(u32, Verdict),
    ) {
        // A pause that outlasts `retry-for` is kept all the same.
        if let Some(failure) = self.outage.as_ref().and_then(Outage::pausing).cloned() {
            return self.give_up(&failure);
        }
        let mut rest = picked;
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(self.batch_size.entries.min(rest.len()));
            let started = Instant::now();
            match self.store(entries, batch, attempt, verdict) {
                Ok(()) => self.batch_size.note_stored(batch.len(), started.elapsed()),
                Err(hung @ Failure::Hung(_)) => {
                    let name = &self.name;
                    let hint = "isolation = \"process\" would restart it";
                    self.given_up = Some(Error::failed(format!("collector \"{name}\": {hung}; {hint}")));
                    return;
                }
                Err(failure) => {
                    self.batch_size.note_failed(batch.len(), started.elapsed());
                    self.back_off(&failure);
                    return;
                }
            }
            if self.outage.take().is_some() {
                tracing::info!("collector \"{}\" is back", self.name);
            }
        }
    }

    fn back_off(&mut self, failure: &Failure) {
        let name = &self.name;
        let now = Instant::now();
        let retry_for = self.retry_for;
        let outage = self.outage.get_or_insert_with(|| {
            tracing::warn!("collector \"{name}\" failed: {failure}; retrying for up to {retry_for:?}");
            Outage { since: now, next_try: now, delays: BACKOFF.build(), pause: None }
        });
        let left = retry_for.saturating_sub(now - outage.since);
        let mut delay = outage.delays.next().unwrap_or(LONGEST_BACKOFF);
        if let Failure::RetryAfter(_, wait) = failure {
            outage.pause = Some((now + *wait, failure.clone()));
            delay = delay.max(*wait);
        }
        outage.next_try = now + delay.min(left);
        if left.is_zero() {
            self.give_up(failure);
        }
    }

    fn give_up(&mut self, failure: &Failure) {
        self.given_up =
            Some(Error::failed(format!("collector \"{}\" is still failing: {failure}", self.name)));
    }

    fn store(
        &mut self,
        entries: &Arc<Entries>,
        batch: &[u32],
        attempt: Attempt,
        verdict: &mut dyn FnMut(u32, Verdict),
    ) -> std::result::Result<(), Failure> {
        let mut result = self.call(entries, batch, attempt);
        if matches!(result, Err(Failure::Crashed(_))) {
            // Each further try may cost a whole timeout, so the collector itself is ruled out first.
            self.probe(entries)?;
        }
        if batch.len() == 1 {
            for _ in 0..RETRIES_ALONE {
                if matches!(result, Err(Failure::Crashed(_))) {
                    result = self.call(entries, batch, Attempt::Repeat);
                }
            }
        }
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(Failure::Crashed(_)) if batch.len() > 1 => {
                let (left, right) = batch.split_at(batch.len() / 2);
                self.store(entries, left, Attempt::Repeat, verdict)?;
                return self.store(entries, right, Attempt::Repeat, verdict);
            }
            Err(Failure::Crashed(why)) => {
                // It may have broken down since.
                self.probe(entries)?;
                Outcome { refused: vec![(0, why)], partial: Vec::new() }
            }
            Err(Failure::Refused(why)) => {
                for &index in batch {
                    verdict(index, Verdict::Refused(&why));
                }
                return Ok(());
            }
            Err(failure) => return Err(failure),
        };
        for (&index, said) in batch.iter().zip(verdicts(&outcome, batch.len())?) {
            verdict(index, said);
        }
        Ok(())
    }

    /// Writes no entry at all. If that fails too, the collector is at fault.
    fn probe(&mut self, entries: &Arc<Entries>) -> std::result::Result<Outcome, Failure> {
        self.call(entries, &[], Attempt::First)
    }

    fn call(
        &mut self,
        entries: &Arc<Entries>,
        batch: &[u32],
        attempt: Attempt,
    ) -> std::result::Result<Outcome, Failure> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            // No entry is at fault for a failed open.
            None => (self.open)().map_err(|failure| match failure {
                Failure::Hung(_) => failure,
                _ => Failure::Retry(failure.to_string()),
            })?,
        };
        let repeat = attempt == Attempt::Repeat;
        let result = instance.write(entries, batch, repeat);
        match &result {
            Ok(_) | Err(Failure::Refused(_)) => self.instance = Some(instance),
            Err(Failure::Hung(_)) => {}
            Err(_) if instance.outlives_failure() => self.instance = Some(instance),
            Err(failure) => {
                if matches!(failure, Failure::Crashed(_)) {
                    tracing::warn!("collector \"{}\" is being restarted: {failure}", self.name);
                }
                let _ = instance.close();
            }
        }
        result
    }

    /// Moves to the library that is in this collector's place now, if that one loads and opens.
    pub fn swap(&mut self, settings: &Settings, tally: &Tally) {
        let name = self.name.clone();
        let opened = settings.select_one(&name).and_then(|selected| {
            let instance = selected.plugin.open(&selected.config).map_err(Error::failed)?;
            Ok((selected, instance))
        });
        match opened {
            Ok((selected, instance)) => {
                let _ = self.close();
                tracing::info!("collector \"{name}\" is reloaded");
                tally.note_used(&selected.plugin);
                self.open = opener(selected);
                self.instance = Some(instance);
                // The new library may be the cure for an outage, so it gets all of `retry-for`.
                self.outage = None;
            }
            Err(why) => tracing::warn!("collector \"{name}\" goes on with its old library: {why}"),
        }
    }

    pub fn close(&mut self) -> Result {
        let name = &self.name;
        let Some(instance) = self.instance.take() else { return Ok(()) };
        match instance.close() {
            Ok(_) => Ok(()),
            // All that it was given is durable, so a crash by now costs nothing.
            Err(why @ Failure::Crashed(_)) => {
                tracing::warn!("collector \"{name}\" failed to close: {why}");
                Ok(())
            }
            Err(why) => Err(Error::failed(format!("collector \"{name}\" failed to close: {why}"))),
        }
    }
}

/// The verdict on each entry of a batch of `len`.
fn verdicts(outcome: &Outcome, len: usize) -> std::result::Result<Vec<Verdict<'_>>, Failure> {
    let mut verdicts = vec![Verdict::Whole; len];
    let partial = outcome.partial.iter().map(|&at| (at, Verdict::Partial));
    let refused = outcome.refused.iter().map(|(at, why)| (*at, Verdict::Refused(why)));
    for (at, said) in partial.chain(refused) {
        if at >= len {
            return Err(Failure::Retry(format!("it answered for entry {at} of a batch of {len}")));
        }
        verdicts[at] = said;
    }
    Ok(verdicts)
}
