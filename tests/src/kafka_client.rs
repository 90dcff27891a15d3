//! A Kafka client for tests to set topics up and look into them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::pin::pin;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};

use crate::{succeed, wait_until};

const TIMEOUT: Duration = Duration::from_secs(10);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A Kafka message. `offset` is ignored when it is produced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)] // The fields are Kafka's.
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
    pub timestamp: Option<i64>,
}

impl Message {
    /// A message for partition 0.
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().into()), ..Self::default() }
    }

    /// A message with a key and no value.
    pub fn tombstone(key: &str) -> Self {
        Self::default().with_key(key)
    }

    /// The same, for another partition.
    pub fn on(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    /// The same, with a key.
    pub fn with_key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().into()), ..self }
    }

    /// The same, with one more header.
    pub fn with_header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.into(), value.as_ref().into()));
        self
    }

    /// Its value as text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap_or_default()).unwrap()
    }

    /// A header's value as text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| str::from_utf8(&header.1).unwrap())
    }
}

/// A client of any cluster, real or mock. Its calls wait for brokers that aren't ready.
pub struct KafkaClient {
    /// The `host:port` to connect to, without TLS.
    pub brokers: String,
}

/// Keeps the first failure to deliver.
#[derive(Default)]
struct Deliveries(Mutex<Option<KafkaError>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap().get_or_insert_with(|| error.clone());
        }
    }
}

#[track_caller]
fn answer<T>(what: &str, mut ask: impl FnMut() -> KafkaResult<T>) -> T {
    let mut answer = None;
    wait_until(what, || {
        answer = ask().ok();
        answer.is_some()
    });
    answer.unwrap()
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    answer("the broker answers", || match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Ok(output),
        Poll::Pending => Err(KafkaError::Canceled),
    })
}

impl KafkaClient {
    /// A name for a topic or a group that no other test of this process gets.
    pub fn unique(&self, stem: &str) -> String {
        static TAKEN: AtomicU32 = AtomicU32::new(0);
        format!("{stem}-{}", TAKEN.fetch_add(1, Relaxed))
    }

    /// The start of a client's configuration.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("reconnect.backoff.max.ms", "200");
        config.set_log_level(RDKafkaLogLevel::Emerg);
        config
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.config();
        config.set("group.id", group).set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    /// Makes a topic, and returns its unique name.
    pub fn topic(&self, partitions: i32) -> String {
        self.topic_with(partitions, &[])
    }

    /// Makes a topic with settings such as `max.message.bytes`, and returns its unique name.
    pub fn topic_with(&self, partitions: i32, settings: &[(&str, &str)]) -> String {
        let name = self.unique("topic");
        let mut topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
        topic.config = settings.into();
        self.create(&topic)
    }

    /// Makes a topic with one partition on each of these brokers, and returns its unique name.
    pub fn topic_on(&self, brokers: &[i32]) -> String {
        let replicas: Vec<&[i32]> = brokers.chunks(1).collect();
        self.create(&NewTopic::new(
            &self.unique("topic"),
            brokers.len() as i32,
            TopicReplication::Variable(&replicas),
        ))
    }

    fn create(&self, topic: &NewTopic) -> String {
        finish(self.admin().create_topics([topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.ends(topic.name);
        topic.name.into()
    }

    /// Produces each value to partition 0.
    pub fn produce_values(&self, topic: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.produce(topic, values.into_iter().map(Message::new));
    }

    /// Produces messages, once each and in order, and waits until the broker has them.
    pub fn produce(&self, topic: &str, messages: impl IntoIterator<Item = Message>) {
        let producer: BaseProducer<Deliveries> = self
            .config()
            .set("enable.idempotence", "true")
            .create_with_context(Deliveries::default())
            .unwrap();
        // With a broker known, the producer gets its id at once and not after a back-off.
        answer("the broker answers", || producer.client().fetch_metadata(Some(topic), TIMEOUT));
        for message in messages {
            let mut record = BaseRecord::<[u8], [u8]>::to(topic).partition(message.partition);
            (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
            record.timestamp = message.timestamp;
            for (key, value) in &message.headers {
                let headers = record.headers.take().unwrap_or_else(OwnedHeaders::new);
                record.headers = Some(headers.insert(Header { key, value: Some(value) }));
            }
            while let Err((error, unsent)) = producer.send(record) {
                assert!(producer.in_flight_count() > 0, "can't produce to {topic}: {error}");
                producer.poll(Duration::from_millis(5));
                record = unsent;
            }
        }
        wait_until("the broker has the messages", || {
            producer.poll(Duration::from_millis(20));
            producer.in_flight_count() == 0
        });
        assert_eq!(*producer.context().0.lock().unwrap(), None, "can't produce to {topic}");
    }

    fn partitions(consumer: &BaseConsumer, topic: &str, at: Offset) -> TopicPartitionList {
        let mut count = 0;
        wait_until("the topic is known", || {
            let metadata = consumer.fetch_metadata(Some(topic), TIMEOUT);
            count = metadata.map_or(0, |metadata| metadata.topics()[0].partitions().len());
            count > 0
        });
        let mut list = TopicPartitionList::new();
        (0..count as i32).for_each(|partition| list.add_partition_offset(topic, partition, at).unwrap());
        list
    }

    /// For each partition, the offset that its next message will get.
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        let consumer = self.consumer("onlooker");
        let count = Self::partitions(&consumer, topic, Offset::End).count() as i32;
        let end =
            |at| answer("the partition has a leader", || consumer.fetch_watermarks(topic, at, TIMEOUT)).1;
        (0..count).map(end).collect()
    }

    /// All that the topic holds, by partition and offset.
    pub fn read(&self, topic: &str) -> Vec<Message> {
        let mut messages = Vec::new();
        self.read_each(topic, |message| messages.push(message));
        messages.sort_by_key(|message| (message.partition, message.offset));
        messages
    }

    /// The values of [`read`](Self::read), as text.
    pub fn values(&self, topic: &str) -> Vec<String> {
        self.read(topic).iter().map(|message| message.text().into()).collect()
    }

    /// Hands over all that the topic holds, one message at a time.
    pub fn read_each(&self, topic: &str, mut take: impl FnMut(Message)) {
        let consumer = self.consumer("onlooker");
        let partitions = Self::partitions(&consumer, topic, Offset::Beginning);
        consumer.assign(&partitions).unwrap();
        let mut ended = vec![false; partitions.count()];
        wait_until("the topic is read", || {
            while let Some(polled) = consumer.poll(Duration::from_millis(20)) {
                match polled {
                    Ok(message) => take(Message {
                        partition: message.partition(),
                        offset: message.offset(),
                        key: message.key().map(Into::into),
                        value: message.payload().map(Into::into),
                        headers: (message.headers().into_iter().flat_map(Headers::iter))
                            .map(|header| (header.key.into(), header.value.unwrap_or_default().into()))
                            .collect(),
                        timestamp: message.timestamp().to_millis(),
                    }),
                    Err(KafkaError::PartitionEOF(partition)) => ended[partition as usize] = true,
                    Err(_) => {}
                }
            }
            ended.iter().all(|&has_ended| has_ended)
        });
    }

    /// The group's committed offsets, by partition. A partition with none is left out.
    pub fn committed(&self, group: &str, topic: &str) -> BTreeMap<i32, i64> {
        let consumer = self.consumer(group);
        let partitions = Self::partitions(&consumer, topic, Offset::Invalid);
        let offsets =
            answer("the group is known", || consumer.committed_offsets(partitions.clone(), TIMEOUT));
        let elements = offsets.elements();
        let committed = elements.iter().filter_map(|element| match element.offset() {
            Offset::Offset(offset) => Some((element.partition(), offset)),
            _ => None,
        });
        committed.collect()
    }

    /// The sum of the group's committed offsets.
    pub fn committed_total(&self, group: &str, topic: &str) -> i64 {
        self.committed(group, topic).values().sum()
    }

    /// Removes the messages before `offset`, as retention would.
    pub fn delete_before(&self, topic: &str, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        let lows = finish(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
        lows.elements()[0].error().unwrap();
    }

    /// Gives the topic more partitions, `count` in all.
    pub fn grow(&self, topic: &str, count: usize) {
        let (admin, partitions) = (self.admin(), NewPartitions::new(topic, count));
        finish(admin.create_partitions([&partitions], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the partitions are there", || self.ends(topic).len() == count);
    }

    /// Commits an offset of partition 0, as another program would.
    pub fn commit(&self, group: &str, topic: &str, offset: i64, metadata: &str) {
        let mut list = TopicPartitionList::new();
        let mut element = list.add_partition(topic, 0);
        element.set_offset(Offset::Offset(offset)).unwrap();
        element.set_metadata(metadata);
        let consumer = self.consumer(group);
        answer("the offset is committed", || consumer.commit(&list, CommitMode::Sync));
    }

    /// Removes the offsets of a group with no members, as their retention would.
    pub fn delete_group(&self, group: &str) {
        finish(self.admin().delete_groups(&[group], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Sends the values to partition 0 in a transaction that stays open.
    pub fn transaction(&self, topic: &str, values: &[impl AsRef<[u8]>]) -> Transaction {
        let producer: BaseProducer =
            self.config().set("transactional.id", self.unique("id")).create().unwrap();
        producer.init_transactions(TRANSACTION_TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        for value in values {
            producer.send(BaseRecord::<(), _>::to(topic).partition(0).payload(value.as_ref())).unwrap();
        }
        producer.flush(TRANSACTION_TIMEOUT).unwrap();
        Transaction(producer)
    }

    /// Has kcat, a client that is not the product's, send `value` with these headers, each `name=value`.
    pub fn kcat_produce(&self, topic: &str, value: impl AsRef<[u8]>, headers: &[&[u8]]) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), value).unwrap();
        let mut kcat = self.kcat(topic);
        kcat.args(["-P", "-p", "0", "-X", "message.max.bytes=2000000"]);
        for header in headers {
            kcat.arg("-H").arg(OsStr::from_bytes(header));
        }
        succeed(kcat.arg(file.path()));
    }

    /// The headers of each of the topic's messages, as kcat prints them, with what isn't ASCII escaped.
    pub fn kcat_headers(&self, topic: &str) -> Vec<String> {
        let output = self.kcat(topic).args(["-C", "-e", "-q", "-f", r"%h\n"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let lines = output.stdout.split_inclusive(|&byte| byte == b'\n');
        lines.map(|line| line.trim_ascii_end().escape_ascii().to_string()).collect()
    }

    fn kcat(&self, topic: &str) -> Command {
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &self.brokers, "-t", topic]);
        kcat
    }
}

/// An open transaction.
pub struct Transaction(BaseProducer);

impl Transaction {
    /// Commits it.
    pub fn commit(self) {
        self.0.commit_transaction(TRANSACTION_TIMEOUT).unwrap();
    }

    /// Aborts it.
    pub fn abort(self) {
        self.0.abort_transaction(TRANSACTION_TIMEOUT).unwrap();
    }
}
