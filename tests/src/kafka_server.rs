//! Apache Kafka on loopback: one node that is both broker and controller.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{env, thread};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::{Process, free_port, root, succeed, wait_until};

const TIMEOUT: Duration = Duration::from_secs(10);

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
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::sleep(Duration::from_millis(5)),
        }
    }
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
        finish(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.ends(&name);
        name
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
}

/// A broker on a free loopback port, which makes no topic by itself. It is killed on drop, or when the test
/// process ends. It derefs to a client of it.
pub struct KafkaServer {
    process: Option<Process>,
    client: KafkaClient,
    /// The `host:port` that takes TLS and SASL, if it was started so.
    pub secure_brokers: Option<String>,
    jvm_options: &'static str,
    folder: TempDir,
}

impl std::ops::Deref for KafkaServer {
    type Target = KafkaClient;

    fn deref(&self) -> &KafkaClient {
        &self.client
    }
}

/// `java`, with the jars that `fetch_kafka PROFILE` of `tests/packages.sh` fetched.
pub fn kafka_java(profile: &str) -> Command {
    let jars = target().join("kafka").join(profile);
    assert!(jars.exists(), "{} is missing; tests/run or tests/bench fetches it", jars.display());
    let mut command = Command::new("java");
    command.arg("-cp").arg(jars.join("*")).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    command
}

fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

impl KafkaServer {
    /// The account of a secure broker, for PLAIN and both kinds of SCRAM.
    pub const USERNAME: &str = "gate";
    /// Its password.
    pub const PASSWORD: &str = "quince-Ladle-73";

    /// The broker that all tests of this process share. Take names from `topic` and `unique`.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<(KafkaServer, std::process::Child)> = OnceLock::new();
        let start = || {
            let server = Self::start();
            // A static is never dropped, so another process removes its files once this one has ended.
            let mut sweeper = Command::new("sh");
            sweeper.args(["-c", r#"read -r _; sleep 1; rm -rf "$0""#]).arg(server.folder.path());
            (
                server,
                sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
            )
        };
        &SHARED.get_or_init(start).0
    }

    /// Starts a broker of the caller's own.
    pub fn start() -> Self {
        Self::launch(false, "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1")
    }

    /// Starts a broker that also listens on `secure_brokers`, with the certificate at [`ca`](Self::ca).
    pub fn start_secure() -> Self {
        Self::launch(true, "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1")
    }

    /// Starts a broker that is slower to start and faster once it runs, for benchmarks.
    pub fn start_for_speed() -> Self {
        Self::launch(false, "-Xmx1g")
    }

    fn launch(is_secure: bool, jvm_options: &'static str) -> Self {
        let folder = TempDir::with_prefix("dirtygate-kafka-").unwrap();
        let address = || format!("127.0.0.1:{}", free_port());
        let (client, secure_brokers) = (KafkaClient { brokers: address() }, is_secure.then(address));
        let mut server = Self { process: None, client, secure_brokers, jvm_options, folder };
        let (controller, dir) = (address(), server.folder.path().display());
        let secure = server.secure_brokers.as_ref().map(|address| format!(",SASL_SSL://{address}"));
        let mut properties = format!(
            "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@{controller}\n\
             listeners=PLAINTEXT://{}{},CONTROLLER://{controller}\ncontroller.listener.names=CONTROLLER\n\
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL\n\
             log.dirs={dir}/data\nauto.create.topics.enable=false\nlog.retention.ms=-1\n\
             log.cleaner.dedupe.buffer.size=2097152\nlog.index.size.max.bytes=1048576\n\
             group.initial.rebalance.delay.ms=0\ngroup.min.session.timeout.ms=500\n\
             offsets.topic.num.partitions=1\noffsets.topic.replication.factor=1\n\
             transaction.state.log.num.partitions=1\ntransaction.state.log.replication.factor=1\n\
             transaction.state.log.min.isr=1\nbroker.heartbeat.interval.ms=250\nbroker.session.timeout.ms=4000\n",
            server.brokers,
            secure.unwrap_or_default()
        );
        let mut format = server.java("kafka.tools.StorageTool");
        format.args(["format", "-t", "ZGlydHlnYXRlLXRlc3RzMQ", "-c"]).arg(server.path("server.properties"));
        if is_secure {
            properties += &server.secure_properties();
            for kind in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
                format.arg("--add-scram");
                format.arg(format!("{kind}=[name={},password={}]", Self::USERNAME, Self::PASSWORD));
            }
        }
        fs::write(server.path("server.properties"), properties).unwrap();
        succeed(&mut format);
        server.restart();
        // The first question about a group makes the topic of offsets.
        server.committed("onlooker", &server.topic(1));
        server
    }

    fn secure_properties(&self) -> String {
        let request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker \
                       -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem";
        succeed(Command::new("openssl").args(request.split(' ')).current_dir(self.folder.path()));
        let pair = ["key.pem", "ca.pem"].map(|name| fs::read_to_string(self.path(name)).unwrap());
        fs::write(self.path("keystore.pem"), pair.concat()).unwrap();
        let (listener, package) = ("listener.name.sasl_ssl", "org.apache.kafka.common.security");
        format!(
            "ssl.keystore.type=PEM\nssl.keystore.location={}\n\
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512\n\
             {listener}.plain.sasl.jaas.config={package}.plain.PlainLoginModule required user_{}=\"{}\";\n\
             {listener}.scram-sha-256.sasl.jaas.config={package}.scram.ScramLoginModule required;\n\
             {listener}.scram-sha-512.sasl.jaas.config={package}.scram.ScramLoginModule required;\n",
            self.path("keystore.pem").display(),
            Self::USERNAME,
            Self::PASSWORD
        )
    }

    fn java(&self, class: &str) -> Command {
        let mut command = kafka_java("broker");
        command.args(self.jvm_options.split(' ')).args(["-XX:-UsePerfData", class]);
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The certificate of a secure broker.
    pub fn ca(&self) -> PathBuf {
        self.path("ca.pem")
    }

    /// Ends the broker as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts the broker on its port and its data, killing it first if it runs, and waits until it answers.
    pub fn restart(&mut self) {
        self.kill();
        let log = File::create(self.path("log")).unwrap();
        let mut command = self.java("kafka.Kafka");
        command.arg(self.path("server.properties")).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        let mut process = Process::start(&mut command);
        let consumer: BaseConsumer = self.config().create().unwrap();
        wait_until("the broker answers", || {
            let log = || fs::read_to_string(self.path("log")).unwrap_or_default();
            assert!(process.status().is_none(), "the broker ended:\n{}", log());
            consumer.fetch_metadata(None, Duration::from_secs(1)).is_ok_and(|it| !it.brokers().is_empty())
        });
        self.process = Some(process);
    }
}
