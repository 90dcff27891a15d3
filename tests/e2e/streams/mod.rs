//! Kafka jobs, against Apache Kafka itself. Injected faults are on the client's mock cluster.

mod chunjun;
mod commits;
mod dead_letters;
mod faults;
mod foreign;
mod groups;
mod offsets;
mod properties;
mod reading;
mod rules;
mod security;
mod writing;

use std::ops::Range;

use dirtygate_tests::{Background, Invocation, KafkaClient, KafkaServer, Message, Run, Sandbox};
use rustix::process::Signal;

use crate::COLUMNS;

/// A job from a topic of its own to `clean.csv` and `dirty.csv`, with no limit.
struct Stream {
    kafka: KafkaClient,
    sandbox: Sandbox,
    topic: String,
    group: String,
}

/// A message's value for `COLUMNS`.
fn order(id: u64, is_dirty: bool) -> String {
    format!(r#"{{"id":{id},"amount":{}}}"#, if is_dirty { r#""bad""# } else { "1.50" })
}

/// Closes a job as an operator would.
#[track_caller]
fn close(mut job: Background) -> Run {
    job.signal(Signal::TERM);
    job.wait()
}

impl Stream {
    fn new(partitions: i32) -> Self {
        let kafka = KafkaServer::shared();
        Self::on(kafka, kafka.topic(partitions))
    }

    fn on(kafka: &KafkaClient, topic: String) -> Self {
        let (sandbox, group, brokers) = (Sandbox::new(), kafka.unique("group"), kafka.brokers.clone());
        let job = format!(
            "checkpoint-interval = '100ms'\n\n\
             [reader]\ntype = 'kafka'\nbrokers = '{brokers}'\ntopic = '{topic}'\ngroup = '{group}'\n\
             [reader.properties]\n'session.timeout.ms' = 4000\n'heartbeat.interval.ms' = 200\n\n\
             [columns]\n{COLUMNS}\n\n[writer]\npath = 'clean.csv'\n\n\
             [dirty-data]\noutput-type = 'csv'\nmax-rows = -1\n"
        );
        sandbox.write("job.toml", job);
        Self { kafka: KafkaClient { brokers }, sandbox, topic, group }
    }

    fn edit(&self, from: &str, to: &str) {
        let job = self.sandbox.read("job.toml");
        assert!(job.contains(from), "{job}");
        self.sandbox.write("job.toml", job.replace(from, to));
    }

    /// Leaves the session's timing to the defaults.
    fn with_default_session(self) -> Self {
        self.edit("'session.timeout.ms' = 4000\n'heartbeat.interval.ms' = 200\n", "");
        self
    }

    fn write_to(&self, topic: &str) {
        let writer = format!("type = 'kafka'\nbrokers = '{}'\ntopic = '{topic}'", self.kafka.brokers);
        self.edit("path = 'clean.csv'", &writer);
    }

    fn collect_to(&self, topic: &str) {
        let keys = format!("'kafka'\nkafka.brokers = '{}'\nkafka.topic = '{topic}'", self.kafka.brokers);
        self.edit("output-type = 'csv'", &format!("output-type = {keys}"));
    }

    fn produce(&self, messages: impl IntoIterator<Item = Message>) {
        self.kafka.produce(&self.topic, messages);
    }

    /// Produces these orders, in turn to each of the first `partitions`. Every tenth is dirty.
    fn orders(&self, ids: Range<u64>, partitions: u64) {
        self.produce(ids.map(|id| Message::new(order(id, id % 10 == 9)).on((id % partitions) as i32)));
    }

    /// Produces an order for each character of `pattern`: `x` is dirty and `.` is clean.
    fn pattern(&self, partition: i32, pattern: &str) {
        let orders = (0..).zip(pattern.chars()).map(|(id, mark)| order(id, mark == 'x'));
        self.produce(orders.map(|value| Message::new(value).on(partition)));
    }

    fn job(&self) -> Invocation<'_> {
        self.sandbox.job()
    }

    /// The job as one of several on this machine.
    fn member(&self, name: &str) -> Invocation<'_> {
        self.job().set(&[format!("state-dir={name}"), format!("dirty-data.csv.path={name}.csv")])
    }

    #[track_caller]
    fn to_end(&self, settings: &[&str]) -> Run {
        self.job().set(&["reader.stop-at-end=true"]).set(settings).run()
    }

    fn reset(&self, flags: &[&str]) -> Run {
        self.sandbox.dirtygate(&["reset", "job.toml"]).args(flags).run()
    }

    fn committed(&self) -> i64 {
        self.kafka.committed_total(&self.group, &self.topic)
    }

    #[track_caller]
    fn until_committed(&self, job: &mut Background, total: i64) {
        job.until(&format!("{total} messages are committed"), |_| self.committed() == total);
    }

    /// The finished files of the writer.
    fn files(&self) -> Vec<String> {
        let is_finished = |name: &String| name.starts_with("clean") && name.ends_with(".csv");
        self.sandbox.names().into_iter().filter(is_finished).collect()
    }

    /// The ids in those files, sorted, with any repeats.
    fn ids(&self) -> Vec<u64> {
        let rows = self.files().into_iter().flat_map(|name| self.sandbox.rows(&name).split_off(1));
        let mut ids: Vec<u64> = rows.map(|row| row[0].parse().unwrap()).collect();
        ids.sort_unstable();
        ids
    }
}

/// The ids that `Stream::orders` leaves clean.
fn clean_ids(ids: Range<u64>) -> Vec<u64> {
    ids.filter(|id| id % 10 != 9).collect()
}

fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(values))
}
