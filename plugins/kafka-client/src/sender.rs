//! Sends a batch of messages, and waits for the broker's word on each.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig};

use crate::{Complaints, configure};

/// How long a batch is waited for although the caller gives up.
const GRACE: Duration = Duration::from_secs(2);
const MAX_NAP: Duration = Duration::from_millis(5);

/// One message to send.
pub struct Outgoing<'a> {
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value.
    pub value: &'a [u8],
    /// Its headers.
    pub headers: Option<OwnedHeaders>,
}

#[derive(Default)]
struct Reports {
    complaints: Complaints,
    answered: AtomicUsize,
    failures: Mutex<Vec<(usize, KafkaError)>>,
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, index: usize) {
        if let (Err((error, _)), Ok(mut failures)) = (result, self.failures.lock()) {
            failures.push((index, error.clone()));
        }
        self.answered.fetch_add(1, SeqCst);
    }
}

/// A producer for one topic.
pub struct Sender {
    producer: BaseProducer<Reports>,
    topic: String,
}

fn is_about_message(error: &KafkaError) -> bool {
    let codes = [
        Code::MessageSizeTooLarge,
        Code::MessageBatchTooLarge,
        Code::InvalidMessage,
        Code::InvalidMessageSize,
        Code::InvalidRecord,
        Code::InvalidTimestamp,
    ];
    error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
}

impl Sender {
    /// A message that no broker has taken after `patience` is an outage. Connects later.
    pub fn new(
        brokers: &str,
        topic: &str,
        properties: &[(String, String)],
        patience: Duration,
    ) -> Result<Self, String> {
        let timeout = patience.as_millis().clamp(2000, i32::MAX as u128).to_string();
        let mut defaults = vec![
            ("acks", "all"),
            ("linger.ms", "2"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &timeout),
        ];
        // Idempotence keeps retries in order and single, but rules out these settings.
        let rules_it_out = |(key, value): &(String, String)| match key.as_str() {
            "acks" | "request.required.acks" => !["all", "-1"].contains(&value.as_str()),
            "retries" => value == "0",
            key => key.starts_with("max.in.flight") && value.parse().is_ok_and(|requests: u32| requests > 5),
        };
        defaults.extend((!properties.iter().any(rules_it_out)).then_some(("enable.idempotence", "true")));
        let producer = configure(brokers, &defaults, properties)?.create_with_context(Reports::default());
        Ok(Self { producer: producer.map_err(|error| error.to_string())?, topic: topic.into() })
    }

    /// Sends the messages numbered below `count`. Returns those that the broker refuses for good, in order and
    /// with why. An error is an outage, and any of the messages may have arrived.
    pub fn send<'a>(
        &self,
        count: usize,
        message: impl Fn(usize) -> Outgoing<'a>,
        gives_up: impl Fn() -> bool,
    ) -> Result<Vec<(usize, String)>, String> {
        let mut refused = Vec::new();
        self.send_some(&(0..count).collect::<Vec<_>>(), &message, &gives_up, &mut refused)?;
        refused.sort();
        refused.dedup_by_key(|(index, _)| *index);
        Ok(refused)
    }

    /// A broker refuses a whole request for one message's fault, so the refused go again, in halves. Later
    /// messages with their keys follow them again, so that the last message of a key stays the last.
    fn send_some<'a>(
        &self,
        indexes: &[usize],
        message: &dyn Fn(usize) -> Outgoing<'a>,
        gives_up: &dyn Fn() -> bool,
        refused: &mut Vec<(usize, String)>,
    ) -> Result<(), String> {
        let (reports, mut sent) = (self.producer.context(), 0);
        let outage = |error: &dyn std::fmt::Display| {
            reports.complaints.explain(format!("topic {}: {error}", self.topic))
        };
        reports.answered.store(0, SeqCst);
        let mut failure = None;
        for &index in indexes {
            let Outgoing { key, value, headers } = message(index);
            let mut record = Some(BaseRecord {
                key,
                headers,
                ..BaseRecord::with_opaque_to(&self.topic, index).payload(value)
            });
            while let Some(unsent) = record.take() {
                match self.producer.send(unsent) {
                    Ok(()) => sent += 1,
                    Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => {
                        record = Some(unsent);
                        self.producer.poll(Duration::from_millis(5));
                    }
                    Err((error, _)) if is_about_message(&error) => refused.push((index, error.to_string())),
                    Err((error, _)) => failure = Some(error),
                }
            }
        }
        let since = Instant::now();
        while let answered = reports.answered.load(SeqCst)
            && answered < sent
        {
            // A poll with a timeout never returns early, and spins through its last millisecond.
            self.producer.poll(Duration::ZERO);
            if reports.answered.load(SeqCst) == answered {
                std::thread::sleep((since.elapsed() / 16).clamp(Duration::from_micros(100), MAX_NAP));
            }
            if reports.complaints.is_shut_out() || since.elapsed() > GRACE && gives_up() {
                self.producer.purge(PurgeConfig::default().queue().inflight());
            }
        }
        let failures = std::mem::take(&mut *reports.failures.lock().map_err(|error| outage(&error))?);
        if let Some(error) = failures
            .iter()
            .map(|(_, error)| error)
            .find(|error| !is_about_message(error))
            .or(failure.as_ref())
        {
            return Err(outage(error));
        }
        if indexes.len() == 1 {
            refused.extend(failures.into_iter().map(|(index, error)| (index, error.to_string())));
            return Ok(());
        }
        if failures.is_empty() {
            return Ok(());
        }
        let failed: HashSet<usize> = failures.into_iter().map(|(index, _)| index).collect();
        let (mut again, mut keys) = (Vec::new(), HashSet::new());
        for &index in indexes {
            let key = message(index).key;
            if failed.contains(&index) || key.is_some_and(|key| keys.contains(key)) {
                again.push(index);
                keys.extend(key);
            }
        }
        again
            .chunks(again.len().div_ceil(2).max(1))
            .try_for_each(|half| self.send_some(half, message, gives_up, refused))
    }
}
