//! Gets messages into one topic, each once and in order, and says which of them it refuses for good.
//!
//! A broker refuses a whole batch for one message's fault, or for the batch's size. So batches are kept within
//! the topic's limit, and a message that the topic may refuse goes alone. Others may be sent ahead, while earlier ones
//! have no answer yet.

use std::collections::{HashSet, VecDeque};
use std::fmt::{self, Display};
use std::time::{Duration, Instant, SystemTime};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::util::millis_to_epoch;

use crate::producer::{Failure, Flight, Producer};
use crate::topic_config::TopicConfig;
use crate::{Outgoing, configure};

/// A topic that was just made takes a moment to be known.
const PROPAGATION: Duration = Duration::from_secs(3);
/// librdkafka's `batch.size`, and Java's, which topics are set up to take.
const DEFAULT_BATCH_BYTES: usize = 1_000_000;
const CAUTIOUS_BATCH_BYTES: usize = 16_384;
/// The client sends a request for each partition, so with many it waits longer for their batches to fill.
const PARTITIONS_PER_MILLISECOND: usize = 3;
const MIN_LINGER_MILLIS: usize = 2;
const MAX_LINGER_MILLIS: usize = 100;

/// A message that the topic will never take.
#[non_exhaustive]
pub struct Refusal {
    /// Its place among the messages.
    pub index: usize,
    /// The broker's reason, or the client's.
    pub why: String,
    /// Whether a smaller one might be taken.
    pub is_too_large: bool,
}

impl Refusal {
    fn of(index: usize, error: &KafkaError) -> Self {
        Self { index, why: error.to_string(), is_too_large: is_too_large(error) }
    }
}

/// Why a topic can't be written.
#[non_exhaustive]
pub enum ConnectError {
    /// The brokers answer, and don't have it.
    NoSuchTopic(String),
    /// Trying again may help.
    Outage(String),
}

impl Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::NoSuchTopic(why) | Self::Outage(why)) = self;
        f.write_str(why)
    }
}

/// A producer for one topic.
pub struct Sender {
    config: ClientConfig,
    producer: Producer,
    topic: String,
    patience: Duration,
    /// `None` until it has connected, and again once the topic has refused what this didn't foresee.
    topic_config: Option<TopicConfig>,
    partitions: usize,
    /// The user has not set `linger.ms`.
    fits_linger: bool,
    /// What was sent ahead, oldest first.
    flights: VecDeque<Flight>,
    /// The keys of messages that were sent again behind those flights.
    overtaken_keys: HashSet<Vec<u8>>,
}

fn is_too_large(error: &KafkaError) -> bool {
    matches!(error.rdkafka_error_code(), Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge))
}

fn is_about_message(error: &KafkaError) -> bool {
    let codes = [Code::InvalidMessage, Code::InvalidMessageSize, Code::InvalidRecord, Code::InvalidTimestamp];
    is_too_large(error) || error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
}

/// Idempotence keeps retries in order and single, but can't be had with every setting.
fn rules_out_idempotence((key, value): &(String, String)) -> bool {
    match key.as_str() {
        "acks" | "request.required.acks" => !["all", "-1"].contains(&value.as_str()),
        "retries" => value == "0",
        key => key.starts_with("max.in.flight") && value.parse().is_ok_and(|requests: u32| requests > 5),
    }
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
        let linger = MIN_LINGER_MILLIS.to_string();
        let mut defaults = vec![
            ("acks", "all"),
            ("linger.ms", &linger),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &timeout),
            // The topic decides what is too large. Past 100 MiB a broker hangs up instead of answering.
            ("message.max.bytes", "100000000"),
        ];
        if !properties.iter().any(rules_out_idempotence) {
            defaults.push(("enable.idempotence", "true"));
        }
        let config = configure(brokers, &defaults, properties)?;
        let producer = Producer::new(&config)?;
        Ok(Self {
            config,
            producer,
            topic: topic.into(),
            patience,
            topic_config: None,
            partitions: 0,
            fits_linger: !properties
                .iter()
                .any(|(key, _)| ["linger.ms", "queue.buffering.max.ms"].contains(&key.as_str())),
            flights: VecDeque::new(),
            overtaken_keys: HashSet::new(),
        })
    }

    /// Finds the topic, and fits the batches to it. `send` does so if this hasn't.
    pub fn connect(&mut self, gives_up: impl Fn() -> bool) -> Result<(), ConnectError> {
        self.partitions = self.find_topic(&gives_up)?;
        let topic_config = TopicConfig::fetch(&self.config, &self.topic);
        let wanted = self.config.get("batch.size").and_then(|bytes| bytes.parse().ok());
        let batch_bytes = match (topic_config, wanted) {
            (Some(topic), _) => topic.max_message_bytes.clamp(1, wanted.unwrap_or(DEFAULT_BATCH_BYTES)),
            (None, Some(wanted)) => wanted,
            (None, None) => {
                tracing::warn!(
                    "the brokers don't tell the settings of topic {}, so batches are kept to 16 KiB; \
                     for more speed, grant DescribeConfigs or set batch.size",
                    self.topic
                );
                CAUTIOUS_BATCH_BYTES
            }
        };
        let linger =
            (self.partitions / PARTITIONS_PER_MILLISECOND).clamp(MIN_LINGER_MILLIS, MAX_LINGER_MILLIS);
        let mut fitted = self.config.clone();
        if batch_bytes != wanted.unwrap_or(DEFAULT_BATCH_BYTES) {
            fitted.set("batch.size", batch_bytes.to_string());
        }
        if self.fits_linger {
            fitted.set("linger.ms", linger.to_string());
        }
        if fitted.config_map() != self.config.config_map() {
            self.config = fitted;
            self.producer = Producer::new(&self.config).map_err(ConnectError::Outage)?;
            self.find_topic(&gives_up)?;
        }
        // The producer asks for its id when a broker that it knows answers, and otherwise after half a second.
        self.find_topic(&gives_up)?;
        self.topic_config = Some(topic_config.unwrap_or_default());
        Ok(())
    }

    /// Returns how many partitions it has.
    fn find_topic(&self, gives_up: &dyn Fn() -> bool) -> Result<usize, ConnectError> {
        let since = Instant::now();
        let mut unknown_since = None;
        loop {
            let error = match self.producer.look_up(&self.topic) {
                Ok(partitions) => return Ok(partitions),
                Err(error) => error,
            };
            self.producer.pause(Duration::from_millis(100));
            let is_over = match error.rdkafka_error_code() {
                Some(Code::UnknownTopicOrPartition)
                    if unknown_since.get_or_insert_with(Instant::now).elapsed() < PROPAGATION =>
                {
                    false
                }
                Some(Code::UnknownTopicOrPartition | Code::InvalidTopic) => {
                    let brokers = self.config.get("bootstrap.servers").unwrap_or_default();
                    let why = format!("there is no topic {} on {brokers}; create it first", self.topic);
                    return Err(ConnectError::NoSuchTopic(why));
                }
                Some(Code::TopicAuthorizationFailed) => true,
                _ => self.producer.complaints().is_shut_out() || since.elapsed() >= self.patience,
            };
            if is_over || gives_up() {
                return Err(ConnectError::Outage(self.explain(&error)));
            }
        }
    }

    /// How many partitions the topic had when this connected.
    pub fn partitions(&self) -> usize {
        self.partitions
    }

    /// The topic's `max.message.bytes`, or Kafka's default where that isn't known.
    pub fn max_message_bytes(&self) -> usize {
        self.topic_config.unwrap_or_default().max_message_bytes
    }

    /// Sends `messages` with no wait, unless the topic may refuse one. If it returns true, [`Self::finish`] must follow.
    pub fn send_ahead(&mut self, messages: &[Outgoing]) -> bool {
        let now = millis_to_epoch(SystemTime::now());
        let takes_all = |topic: TopicConfig| !messages.iter().any(|message| topic.may_refuse(message, now));
        if !self.topic_config.is_some_and(takes_all) {
            return false;
        }
        let indexes: Vec<usize> = (0..messages.len()).collect();
        self.flights.push_back(self.producer.send(&self.topic, messages, &indexes));
        true
    }

    /// Whether any messages were sent ahead, and are not finished.
    pub fn is_ahead(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Whether the oldest of those have their answers.
    pub fn is_answered(&self) -> bool {
        self.flights.front().is_some_and(|flight| self.producer.is_answered(flight))
    }

    /// Does what is left of [`Self::send`] for the oldest `messages` that were sent ahead.
    pub fn finish(
        &mut self,
        messages: &[Outgoing],
        gives_up: impl Fn() -> bool,
    ) -> Result<Vec<Refusal>, String> {
        let flight = self.flights.pop_front().expect("they were sent ahead");
        let indexes: Vec<usize> = (0..messages.len()).collect();
        let mut outcome = Outcome::default();
        let failures = self.producer.wait_for(flight, &gives_up);
        let is_overtaken =
            |index: usize| messages[index].key.is_some_and(|key| self.overtaken_keys.contains(key));
        let overtaken = indexes.iter().copied().filter(|&index| is_overtaken(index)).collect();
        if let Err(outage) = self.mend(messages, &indexes, failures, overtaken, &gives_up, &mut outcome) {
            self.producer.purge();
            self.flights.clear();
            return Err(outage);
        }
        self.overtaken_keys
            .extend(outcome.resent.iter().filter_map(|&index| Some(messages[index].key?.to_vec())));
        if self.flights.is_empty() {
            self.overtaken_keys.clear();
        }
        Ok(self.conclude(outcome))
    }

    /// Returns the refusals in order. An error is an outage, and any of the messages may have arrived. What was sent
    /// ahead must be finished first.
    pub fn send(
        &mut self,
        messages: &[Outgoing],
        gives_up: impl Fn() -> bool,
    ) -> Result<Vec<Refusal>, String> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        if self.topic_config.is_none() {
            self.connect(&gives_up).map_err(|error| error.to_string())?;
        }
        let topic_config = self.topic_config.unwrap_or_default();
        let now = millis_to_epoch(SystemTime::now());
        let goes_alone: Vec<bool> =
            messages.iter().map(|message| topic_config.may_refuse(message, now)).collect();
        let indexes: Vec<usize> = (0..messages.len()).collect();

        let mut outcome = Outcome::default();
        for together in indexes.chunk_by(|&one, &next| !goes_alone[one] && !goes_alone[next]) {
            self.send_together(messages, together, &gives_up, &mut outcome)?;
        }
        Ok(self.conclude(outcome))
    }

    fn conclude(&mut self, mut outcome: Outcome) -> Vec<Refusal> {
        if !outcome.resent.is_empty() {
            tracing::warn!(
                "topic {} refused a whole batch, so {} messages were sent again; they may be out of order, and \
                 those with keys repeated",
                self.topic,
                outcome.resent.len()
            );
            // The topic's settings may have changed.
            self.topic_config = None;
        }
        outcome.refusals.sort_by_key(|refusal| refusal.index);
        outcome.refusals.dedup_by_key(|refusal| refusal.index);
        outcome.refusals
    }

    fn send_together(
        &self,
        messages: &[Outgoing],
        indexes: &[usize],
        gives_up: &dyn Fn() -> bool,
        outcome: &mut Outcome,
    ) -> Result<(), String> {
        let failures = self.producer.wait_for(self.producer.send(&self.topic, messages, indexes), gives_up);
        if let [(index, Failure::Undelivered(error))] = &failures[..]
            && indexes.len() == 1
            && is_about_message(error)
        {
            outcome.refusals.push(Refusal::of(*index, error));
            return Ok(());
        }
        self.mend(messages, indexes, failures, HashSet::new(), gives_up, outcome)
    }

    /// What is refused together goes again in halves, until the message at fault is alone. So does what is `unsettled`.
    fn mend(
        &self,
        messages: &[Outgoing],
        indexes: &[usize],
        failures: Vec<(usize, Failure)>,
        mut unsettled: HashSet<usize>,
        gives_up: &dyn Fn() -> bool,
        outcome: &mut Outcome,
    ) -> Result<(), String> {
        for (index, failure) in failures {
            let (Failure::Unsent(error) | Failure::Undelivered(error)) = &failure;
            if !is_about_message(error) {
                return Err(self.explain(error));
            }
            if matches!(failure, Failure::Unsent(_)) {
                outcome.refusals.push(Refusal::of(index, error));
            } else {
                unsettled.insert(index);
            }
        }
        if unsettled.is_empty() {
            return Ok(());
        }
        // Or the client would put a message that goes again in one batch with those of a later flight.
        for flight in &self.flights {
            self.producer.wait_until_answered(flight, gives_up);
        }
        let again = with_later_of_same_keys(messages, indexes, &unsettled);
        outcome.resent.extend(&again);
        for half in again.chunks(again.len().div_ceil(2)) {
            self.send_together(messages, half, gives_up, outcome)?;
        }
        Ok(())
    }

    fn explain(&self, error: &KafkaError) -> String {
        self.producer.complaints().explain(format!("topic {}: {error}", self.topic))
    }
}

#[derive(Default)]
struct Outcome {
    refusals: Vec<Refusal>,
    resent: HashSet<usize>,
}

/// The `failed` ones of `indexes`, and the later ones with their keys, so that a key's last message stays last.
fn with_later_of_same_keys(messages: &[Outgoing], indexes: &[usize], failed: &HashSet<usize>) -> Vec<usize> {
    let mut again = Vec::new();
    let mut keys = HashSet::new();
    for &index in indexes {
        let key = messages[index].key;
        if failed.contains(&index) || key.is_some_and(|key| keys.contains(key)) {
            again.push(index);
            keys.extend(key);
        }
    }
    again
}
