//! The consumer SDK, against Apache Kafka.

mod commits;
mod decoding;
mod errors;
mod programs;
mod steering;

use std::collections::BTreeMap;
use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dirtygate::sdk::{BoxError, Consumer, Handle, Json, Start, Status};
use dirtygate::{Builder, Counts, DirtyManager};
use dirtygate_tests::{Background, KafkaServer, Message, Sandbox, dist, wait_until};
use tracing::subscriber::{NoSubscriber, set_global_default};

/// A topic, and a group to read it.
struct Topic {
    name: String,
    group: String,
}

fn kafka() -> &'static KafkaServer {
    KafkaServer::shared()
}

fn consumer(brokers: &str, group: &str, topic: &str) -> Consumer {
    Consumer::new(brokers, group, topic).start(Start::Earliest).pause_between_batches(Duration::ZERO)
}

/// The log is tested in child processes. Here it would only get among the tests' results.
fn silence_the_log() {
    let _ = set_global_default(NoSubscriber::new());
}

impl Topic {
    fn new(partitions: i32) -> Self {
        silence_the_log();
        Self { name: kafka().topic(partitions), group: kafka().unique("sdk") }
    }

    fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let topic = Self::new(1);
        kafka().produce_values(&topic.name, values);
        topic
    }

    /// The numbers below `count`, dealt out to the partitions in turn.
    fn numbers(count: i32, partitions: i32) -> Self {
        let topic = Self::new(partitions);
        topic.add((0..count).map(|number| (number, number % partitions)));
        topic
    }

    /// Produces each number to its partition.
    fn add(&self, numbers: impl IntoIterator<Item = (i32, i32)>) {
        let message = |(number, partition): (i32, i32)| Message::new(number.to_string()).on(partition);
        kafka().produce(&self.name, numbers.into_iter().map(message));
    }

    fn for_new_group(&self) -> Self {
        Self { name: self.name.clone(), group: kafka().unique("sdk") }
    }

    fn consumer(&self) -> Consumer {
        consumer(&kafka().brokers, &self.group, &self.name).shutdown_hook(false)
    }

    fn commits(&self) -> BTreeMap<i32, i64> {
        kafka().committed(&self.group, &self.name)
    }

    fn committed(&self) -> i64 {
        self.commits().values().sum()
    }

    /// Runs the `test` of this module again in a process of its own, where `as_child` gives it `role`.
    fn child(&self, sandbox: &Sandbox, test: &str, role: &str) -> Background {
        let plan = [&kafka().brokers, &self.group, &self.name, role].join(" ");
        let child = sandbox.dirtygate(&["--exact", &format!("sdk::{test}"), "--nocapture"]);
        child.program(env::current_exe().unwrap()).env("SDK_CHILD", plan).spawn()
    }
}

/// In a child of a test, its consumer and its role.
fn as_child() -> Option<(Consumer, String)> {
    let plan = env::var("SDK_CHILD").ok()?;
    let [brokers, group, topic, role] = plan.split(' ').collect::<Vec<_>>().try_into().unwrap();
    Some((consumer(brokers, group, topic), role.into()))
}

/// What callbacks have noted.
#[derive(Clone)]
struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn note(&self, value: T) -> Result<(), BoxError> {
        self.0.lock().unwrap().push(value);
        Ok(())
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

/// Starts a consumer of numbers that notes each, and then calls `callback`.
fn start(
    consumer: Consumer,
    callback: impl Fn(i32) -> Result<(), BoxError> + Send + Sync + 'static,
) -> (Handle, Seen<i32>) {
    let seen = Seen::new();
    let own = seen.clone();
    let handle = consumer.consume(move |&Json(number)| own.note(number).and_then(|()| callback(number)));
    (handle.unwrap(), seen)
}

/// Fails on these numbers.
fn refusing(bad: &'static [i32]) -> impl Fn(i32) -> Result<(), BoxError> {
    move |number| if bad.contains(&number) { Err(format!("{number} is refused").into()) } else { Ok(()) }
}

#[track_caller]
fn until_read(handle: &Handle, count: u64) {
    wait_until("it has read them", || handle.counts().read >= count || handle.status() == Status::Closed);
}

/// Closes the consumer once it has settled `count` records, which must be all that it gets.
#[track_caller]
fn finish(handle: &Handle, count: u64) -> Counts {
    until_read(handle, count);
    handle.close();
    let counts = handle.join().unwrap();
    assert_eq!(counts.read, count);
    counts
}

/// The real `csv` collector, writing to the sandbox's `dirty.csv`.
fn csv_collector(sandbox: &Sandbox) -> Builder {
    DirtyManager::builder("sdk")
        .state_dir(sandbox.path("state"))
        .set("dir", dist("dirty-data-collector").display())
        .set("output-type", "csv")
        .set("csv.path", sandbox.path("dirty.csv").display())
        .set("flush-interval", "1h")
        .set("max-rows", -1)
}

/// A made-up Zhuge message.
fn zhuge(objects: &[&str]) -> String {
    let upload = r#""ip":"192.0.2.7","ua":"Lantern/2","ut":"2020-6-4 17:24:07","usr":{"did":"d-1"},"plat":1"#;
    format!(r#"{{{upload},"data":[{}],"sdk":"zg"}}"#, objects.join(","))
}
