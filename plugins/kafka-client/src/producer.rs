//! librdkafka's producer, with calls that send messages and wait for the broker's word on each.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig,
};

use crate::{Complaints, Outgoing, forward_complaints, headers};

/// How long a batch is waited for although the caller gives up.
const GRACE: Duration = Duration::from_secs(2);
const MAX_NAP: Duration = Duration::from_millis(5);
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Failure {
    /// The client didn't take the message.
    Unsent(KafkaError),
    /// The batch that it was in has failed.
    Undelivered(KafkaError),
}

/// Messages that were sent together, and what has been heard of them.
struct Answers {
    awaited: usize,
    /// Each with its message's index.
    failures: Vec<(usize, Failure)>,
}

/// Stands for such messages, by the number of the one with the index 0.
pub(crate) struct Flight(usize);

#[derive(Default)]
struct Flights {
    answers: BTreeMap<usize, Answers>,
    next_number: usize,
    /// How many messages of any flight have been answered.
    heard: usize,
}

#[derive(Default)]
struct Reports {
    complaints: Complaints,
    flights: Mutex<Flights>,
}

impl Reports {
    fn flights(&self) -> MutexGuard<'_, Flights> {
        self.flights.lock().expect("no holder panics")
    }

    fn note(&self, number: usize, failure: Option<Failure>) {
        let mut flights = self.flights();
        flights.heard += 1;
        let (first, answers) = flights.answers.range_mut(..=number).next_back().expect("it is awaited");
        answers.awaited -= 1;
        if let Some(failure) = failure {
            answers.failures.push((number - first, failure));
        }
    }
}

forward_complaints!(Reports);

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, number: usize) {
        self.note(number, result.as_ref().err().map(|(error, _)| Failure::Undelivered(error.clone())));
    }
}

pub(crate) struct Producer(BaseProducer<Reports>);

impl Producer {
    pub fn new(config: &ClientConfig) -> Result<Self, String> {
        config.create_with_context(Reports::default()).map(Self).map_err(|error| error.to_string())
    }

    pub fn complaints(&self) -> &Complaints {
        &self.0.context().complaints
    }

    /// Waits, and hears the client's complaints meanwhile.
    pub fn pause(&self, pause: Duration) {
        self.0.poll(pause);
    }

    /// Returns how many partitions it has. Brokers that make topics by themselves make it now.
    pub fn look_up(&self, topic: &str) -> KafkaResult<usize> {
        let metadata = self.0.client().fetch_metadata(Some(topic), METADATA_TIMEOUT)?;
        match metadata.topics().iter().find_map(|topic| topic.error()) {
            Some(error) => Err(KafkaError::MetadataFetch(error.into())),
            None => Ok(metadata.topics().iter().map(|topic| topic.partitions().len()).sum()),
        }
    }

    /// Sends the messages at `indexes`, which rise, and doesn't wait for them.
    pub fn send(&self, topic: &str, messages: &[Outgoing], indexes: &[usize]) -> Flight {
        let reports = self.0.context();
        let mut flights = reports.flights();
        let first = flights.next_number;
        flights.next_number += messages.len() + 1;
        flights.answers.insert(first, Answers { awaited: indexes.len(), failures: Vec::new() });
        drop(flights);
        for &index in indexes {
            if let Err(error) = self.enqueue(topic, &messages[index], first + index) {
                reports.note(first + index, Some(Failure::Unsent(error)));
            }
        }
        Flight(first)
    }

    fn enqueue(&self, topic: &str, message: &Outgoing, number: usize) -> KafkaResult<()> {
        let mut record = BaseRecord {
            key: message.key,
            payload: message.value,
            headers: headers::to_native(message.headers),
            timestamp: message.timestamp,
            ..BaseRecord::with_opaque_to(topic, number)
        };
        loop {
            match self.0.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => record = unsent,
                Err((error, _)) => return Err(error),
            }
            self.0.poll(MAX_NAP);
        }
    }

    /// Hears the answers that have come, and tells whether `flight` has all of its own.
    pub fn is_answered(&self, flight: &Flight) -> bool {
        let reports = self.0.context();
        let mut heard_before = None;
        loop {
            let flights = reports.flights();
            let is_answered = flights.answers[&flight.0].awaited == 0;
            if is_answered || heard_before.replace(flights.heard) == Some(flights.heard) {
                return is_answered;
            }
            drop(flights);
            // A poll with a timeout never returns early, and spins through its last millisecond.
            self.0.poll(Duration::ZERO);
        }
    }

    /// Waits, and has the client send what it holds whatever `linger.ms` says. The crate's own `flush` asks that only for an instant.
    #[allow(unsafe_code)]
    fn nap(&self, nap: Duration) {
        // SAFETY: the client is alive. As it gives its answers as events, the call runs no callback.
        unsafe {
            rdkafka::bindings::rd_kafka_flush(self.0.client().native_ptr(), nap.as_millis().max(1) as i32)
        };
    }

    pub fn wait_until_answered(&self, flight: &Flight, gives_up: &dyn Fn() -> bool) {
        let reports = self.0.context();
        let since = Instant::now();
        while !self.is_answered(flight) {
            self.nap((since.elapsed() / 16).min(MAX_NAP));
            if reports.complaints.is_shut_out() || since.elapsed() > GRACE && gives_up() {
                self.purge();
            }
        }
    }

    /// Returns the index and the error of each message of `flight` that has failed.
    pub fn wait_for(&self, flight: Flight, gives_up: &dyn Fn() -> bool) -> Vec<(usize, Failure)> {
        self.wait_until_answered(&flight, gives_up);
        self.0.context().flights().answers.remove(&flight.0).expect("it was awaited").failures
    }

    /// Fails every message that has no answer yet.
    pub fn purge(&self) {
        self.0.purge(PurgeConfig::default().queue().inflight());
    }
}
