//! librdkafka's producer, with a call that sends messages and waits for the broker's word on each.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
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

#[derive(Default)]
struct Reports {
    complaints: Complaints,
    answered: AtomicUsize,
    failures: Mutex<Vec<(usize, Failure)>>,
}

forward_complaints!(Reports);

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, index: usize) {
        if let Err((error, _)) = result {
            self.failures
                .lock()
                .expect("no holder panics")
                .push((index, Failure::Undelivered(error.clone())));
        }
        self.answered.fetch_add(1, SeqCst);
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

    /// Brokers that make topics by themselves make it now.
    pub fn look_up(&self, topic: &str) -> KafkaResult<()> {
        let metadata = self.0.client().fetch_metadata(Some(topic), METADATA_TIMEOUT)?;
        match metadata.topics().iter().find_map(|topic| topic.error()) {
            Some(error) => Err(KafkaError::MetadataFetch(error.into())),
            None => Ok(()),
        }
    }

    /// Sends the messages at `indexes`. Returns the index and the error of each that failed.
    pub fn deliver(
        &self,
        topic: &str,
        messages: &[Outgoing],
        indexes: &[usize],
        gives_up: &dyn Fn() -> bool,
    ) -> Vec<(usize, Failure)> {
        let reports = self.0.context();
        reports.answered.store(0, SeqCst);
        let mut failures = Vec::new();
        for &index in indexes {
            if let Err(error) = self.enqueue(topic, &messages[index], index) {
                failures.push((index, Failure::Unsent(error)));
            }
        }
        self.wait_for(indexes.len() - failures.len(), gives_up);
        failures.append(&mut reports.failures.lock().expect("no holder panics"));
        failures
    }

    fn enqueue(&self, topic: &str, message: &Outgoing, index: usize) -> KafkaResult<()> {
        let mut record = BaseRecord {
            key: message.key,
            payload: message.value,
            headers: headers::to_native(message.headers),
            timestamp: message.timestamp,
            ..BaseRecord::with_opaque_to(topic, index)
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

    fn wait_for(&self, answers: usize, gives_up: &dyn Fn() -> bool) {
        let reports = self.0.context();
        let since = Instant::now();
        while let answered = reports.answered.load(SeqCst)
            && answered < answers
        {
            // A poll with a timeout never returns early, and spins through its last millisecond.
            self.0.poll(Duration::ZERO);
            if reports.answered.load(SeqCst) == answered {
                std::thread::sleep((since.elapsed() / 16).clamp(Duration::from_micros(100), MAX_NAP));
            }
            if reports.complaints.is_shut_out() || since.elapsed() > GRACE && gives_up() {
                self.0.purge(PurgeConfig::default().queue().inflight());
            }
        }
    }
}
