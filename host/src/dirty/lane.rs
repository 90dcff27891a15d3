//! One collector, kept open: batch sizes, restarts, backoff, and the search for an entry that kills it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::settings::{Selected, Settings};
use crate::error::{Error, Result};
use crate::plugin::{Entries, Failure, Instance, Outcome};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// A collector's last word on one entry.
pub(super) enum Verdict<'a> {
    Whole,
    Partial,
    Refused(&'a str),
}

type Open = Box<dyn Fn() -> std::result::Result<Box<dyn Instance>, Failure> + Send>;

struct Outage {
    since: Instant,
    next_try: Instant,
    backoff: Duration,
}

pub(super) struct Lane {
    pub name: String,
    open: Open,
    instance: Option<Box<dyn Instance>>,
    pub batch_size: usize,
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
        let (name, config) = (selected.plugin.name.clone(), selected.config.clone());
        let mut lane = Self::new(name, opener(selected), settings);
        if let Some(size) = config.positive("batch-size") {
            lane.batch_size = size as usize;
        }
        if let Some(millis) = config.positive("batch-flush-interval") {
            lane.flush_interval = Duration::from_millis(millis);
        }
        let name = &lane.name;
        let opened = (lane.open)().or_else(|failure| match failure {
            Failure::Crashed(_) => {
                tracing::warn!("collector \"{name}\" is being restarted: {failure}");
                (lane.open)()
            }
            _ => Err(failure),
        });
        match opened {
            Ok(instance) => lane.instance = Some(instance),
            Err(Failure::Retry(why)) => {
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
            batch_size,
            flush_interval,
            retry_for,
            outage: None,
            given_up: None,
        }
    }

    /// When it is next worth calling `write`; `None` if never.
    pub fn next_try(&self) -> Option<Instant> {
        self.given_up
            .is_none()
            .then(|| self.outage.as_ref().map_or_else(Instant::now, |outage| outage.next_try))
    }

    pub fn is_ready(&self) -> bool {
        self.next_try().is_some_and(|next| next <= Instant::now())
    }

    /// Makes the next failure the last.
    pub fn stop_retrying(&mut self) {
        self.retry_for = Duration::ZERO;
    }

    /// Offers the `picked` entries, in order. Those that get no verdict are still owed: the collector is down.
    pub fn write(
        &mut self,
        entries: &Arc<Entries>,
        picked: &[u32],
        repeat: bool,
        verdict: &mut dyn FnMut(u32, Verdict),
    ) {
        let name = self.name.clone();
        match picked.chunks(self.batch_size).try_for_each(|batch| self.store(entries, batch, repeat, verdict))
        {
            Ok(()) if self.outage.take().is_some() => tracing::info!("collector \"{name}\" is back"),
            Ok(()) => {}
            Err(hung @ Failure::Hung(_)) => {
                let hint = "isolation = \"process\" would restart it";
                self.given_up = Some(Error::failed(format!("collector \"{name}\": {hung}; {hint}")));
            }
            Err(failure) => self.back_off(&failure),
        }
    }

    fn back_off(&mut self, failure: &Failure) {
        let (name, now, retry_for) = (&self.name, Instant::now(), self.retry_for);
        let outage = self.outage.get_or_insert_with(|| {
            tracing::warn!("collector \"{name}\" failed: {failure}; retrying for up to {retry_for:?}");
            Outage { since: now, next_try: now, backoff: FIRST_BACKOFF }
        });
        let left = retry_for.saturating_sub(now - outage.since);
        if left.is_zero() {
            self.given_up = Some(Error::failed(format!("collector \"{name}\" is still failing: {failure}")));
        }
        outage.next_try = now + outage.backoff.min(left);
        outage.backoff = (outage.backoff * 2).min(LONGEST_BACKOFF);
    }

    fn store(
        &mut self,
        entries: &Arc<Entries>,
        batch: &[u32],
        repeat: bool,
        verdict: &mut dyn FnMut(u32, Verdict),
    ) -> std::result::Result<(), Failure> {
        let mut result = self.call(entries, batch, repeat);
        if matches!(result, Err(Failure::Crashed(_))) {
            // If no entry at all kills it too, the collector is at fault. Each try may cost a whole timeout.
            self.call(entries, &[], false)?;
        }
        // A crash may have nothing to do with the entries, so one alone gets two more tries.
        for _ in 0..if batch.len() == 1 { 2 } else { 0 } {
            if matches!(result, Err(Failure::Crashed(_))) {
                result = self.call(entries, batch, true);
            }
        }
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(Failure::Crashed(_)) if batch.len() > 1 => {
                let (left, right) = batch.split_at(batch.len() / 2);
                self.store(entries, left, true, verdict)?;
                return self.store(entries, right, true, verdict);
            }
            Err(Failure::Crashed(why)) => {
                // It may have broken down since.
                self.call(entries, &[], false)?;
                Outcome { refused: vec![(0, why)], partial: Vec::new() }
            }
            Err(Failure::Refused(why)) => {
                batch.iter().for_each(|&index| verdict(index, Verdict::Refused(&why)));
                return Ok(());
            }
            Err(failure) => return Err(failure),
        };
        let mut verdicts: Vec<_> = batch.iter().map(|_| Verdict::Whole).collect();
        let partial = outcome.partial.iter().map(|&at| (at, Verdict::Partial));
        for (at, said) in partial.chain(outcome.refused.iter().map(|(at, why)| (*at, Verdict::Refused(why))))
        {
            let outside =
                || Failure::Retry(format!("it answered for entry {at} of a batch of {}", batch.len()));
            *verdicts.get_mut(at).ok_or_else(outside)? = said;
        }
        batch.iter().zip(verdicts).for_each(|(&index, said)| verdict(index, said));
        Ok(())
    }

    fn call(
        &mut self,
        entries: &Arc<Entries>,
        batch: &[u32],
        repeat: bool,
    ) -> std::result::Result<Outcome, Failure> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            // No entry is at fault for a failed open.
            None => (self.open)().map_err(|failure| match failure {
                Failure::Hung(_) => failure,
                _ => Failure::Retry(failure.to_string()),
            })?,
        };
        let result = instance.write(entries, batch, repeat);
        match &result {
            Ok(_) | Err(Failure::Refused(_)) => self.instance = Some(instance),
            Err(Failure::Hung(_)) => {}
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
    pub fn swap(&mut self, settings: &Settings) {
        let name = self.name.clone();
        let opened = settings.select_one(&name).and_then(|selected| {
            let instance = selected.plugin.open(&selected.config).map_err(Error::failed)?;
            Ok((selected, instance))
        });
        match opened {
            Ok((selected, instance)) => {
                let _ = self.close();
                tracing::info!("collector \"{name}\" is reloaded");
                (self.open, self.instance) = (opener(selected), Some(instance));
                // The new library may be the cure for an outage, so it gets all of `retry-for`.
                self.outage = None;
            }
            Err(why) => tracing::warn!("collector \"{name}\" goes on with its old library: {why}"),
        }
    }

    pub fn close(&mut self) -> Result {
        let name = &self.name;
        match self.instance.take().map(Instance::close) {
            // All that it was given is durable, so a crash by now costs nothing.
            Some(Err(why @ Failure::Crashed(_))) => {
                tracing::warn!("collector \"{name}\" failed to close: {why}")
            }
            Some(Err(why)) => {
                return Err(Error::failed(format!("collector \"{name}\" failed to close: {why}")));
            }
            Some(Ok(_)) | None => {}
        }
        Ok(())
    }
}
