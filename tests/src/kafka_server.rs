//! Apache Kafka on loopback: one node that is both broker and controller.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use tempfile::TempDir;

use crate::{KafkaClient, Process, free_port, root, succeed, wait_until};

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

fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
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
        let mut server = Self::unstarted(jvm_options);
        server.secure_brokers = is_secure.then(free_address);
        let (controller, dir) = (free_address(), server.folder.path().display());
        let secure = server.secure_brokers.as_ref().map(|address| format!(",SASL_SSL://{address}"));
        let mut properties = format!(
            "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@{controller}\n\
             listeners=PLAINTEXT://{}{},CONTROLLER://{controller}\ncontroller.listener.names=CONTROLLER\n\
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL\n\
             log.dirs={dir}/data\nauto.create.topics.enable=false\nlog.retention.ms=-1\n\
             log.cleaner.dedupe.buffer.size=2097152\nlog.index.size.max.bytes=1048576\n\
             group.initial.rebalance.delay.ms=0\ngroup.min.session.timeout.ms=500\n\
             group.consumer.min.heartbeat.interval.ms=200\ngroup.consumer.heartbeat.interval.ms=200\n\
             offsets.topic.num.partitions=1\noffsets.topic.replication.factor=1\n\
             transaction.state.log.num.partitions=1\ntransaction.state.log.replication.factor=1\n\
             transaction.state.log.min.isr=1\nbroker.heartbeat.interval.ms=250\nbroker.session.timeout.ms=4000\n",
            server.brokers,
            secure.unwrap_or_default()
        );
        let mut format = server.format();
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

    /// Starts broker 2 of this one's cluster.
    pub fn add_broker(&self) -> Self {
        let mut second = Self::unstarted(self.jvm_options);
        // Of two lines with one key, the later holds.
        let properties = format!(
            "{}process.roles=broker\nnode.id=2\nlisteners=PLAINTEXT://{}\nlog.dirs={}\n",
            fs::read_to_string(self.path("server.properties")).unwrap(),
            second.brokers,
            second.path("data").display()
        );
        fs::write(second.path("server.properties"), properties).unwrap();
        succeed(&mut second.format());
        second.restart();
        let consumer: BaseConsumer = self.config().create().unwrap();
        wait_until("the cluster has both", || {
            consumer.fetch_metadata(None, Duration::from_secs(1)).is_ok_and(|it| it.brokers().len() == 2)
        });
        second
    }

    fn unstarted(jvm_options: &'static str) -> Self {
        let folder = TempDir::with_prefix("dirtygate-kafka-").unwrap();
        let client = KafkaClient { brokers: free_address() };
        Self { process: None, client, secure_brokers: None, jvm_options, folder }
    }

    fn format(&self) -> Command {
        let mut format = self.java("kafka.tools.StorageTool");
        format.args(["format", "-t", "ZGlydHlnYXRlLXRlc3RzMQ", "-c"]).arg(self.path("server.properties"));
        format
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
