//! Three million JSON orders, 1% of them dirty, from a topic to a file, beside `kcat`, which checks nothing.

use std::process::Command;

use dirtygate_tests::orders::{COLUMNS, Orders};
use dirtygate_tests::{KafkaServer, Message, succeed};

use crate::measure::{Bench, Contender, remove};
use crate::table::Row;

pub const PARTITIONS: i32 = 4;

/// Makes a topic with a message for each line, in runs of a thousand to each partition in turn.
pub fn fill<'a>(kafka: &KafkaServer, lines: impl Iterator<Item = &'a str>) -> String {
    let topic = kafka.topic(PARTITIONS);
    kafka.produce(&topic, (0..).zip(lines).map(|(at, line)| Message::new(line).on(at / 1000 % PARTITIONS)));
    topic
}

/// A job that reads all of `topic` as a new group. `rest` has its writer and its collector.
pub fn job(kafka: &KafkaServer, topic: &str, rest: &str) -> String {
    let columns = COLUMNS.map(|(name, kind)| format!("{name} = '{kind}'\n")).concat();
    format!(
        "[reader]\ntype = 'kafka'\nbrokers = '{}'\ntopic = '{topic}'\ngroup = '{}'\nstop-at-end = true\n\
         [columns]\n{columns}{rest}\nmax-rows = -1\n",
        kafka.brokers,
        kafka.unique("group")
    )
}

/// The job's own waits, with the client's larger default fetches. An older client sleeps for a second
/// whenever its queue is full, and can't be told otherwise, so it gets a queue that never fills.
fn tuning() -> &'static str {
    if succeed(Command::new("kcat").args(["-X", "list"])).contains("fetch.queue.backoff.ms") {
        "-X fetch.wait.max.ms=100 -X fetch.queue.backoff.ms=2 -X queued.max.messages.kbytes=16384"
    } else {
        "-X fetch.wait.max.ms=100 -X queued.min.messages=10000000 -X queued.max.messages.kbytes=2097151"
    }
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let (kafka, sandbox) = (&KafkaServer::start_for_speed(), &bench.sandbox());
    let orders = Orders::json_lines(bench.scaled(3_000_000), 0.01);
    let spoiled = orders.write(&sandbox.path("orders.jsonl")).len();
    let topic = fill(kafka, sandbox.read("orders.jsonl").lines());
    remove(sandbox, &["orders.jsonl"]);
    let lines = |name| sandbox.bytes(name).iter().filter(|&&byte| byte == b'\n').count();
    let rest = "[writer]\npath = 'clean.jsonl'\nroll-bytes = '64GiB'\nroll-interval = '1h'\n\
                [dirty-data]\noutput-type = 'csv'";
    let ours = Contender::dirtygate("dirtygate", &["run", "job.toml"])
        .before(|| {
            remove(sandbox, &["clean.jsonl", "dirty.csv", ".dirtygate"]);
            sandbox.write("job.toml", job(kafka, &topic, rest));
        })
        .check(|| {
            assert_eq!(
                (lines("clean.jsonl"), sandbox.entries().len()),
                (orders.rows as usize - spoiled, spoiled)
            );
        });
    let script =
        format!("exec kcat -C -b {} -t {topic} -o beginning -e -q {} >kcat.jsonl", kafka.brokers, tuning());
    let peer = Contender::new("kcat", &["sh", "-c", &script])
        .before(|| remove(sandbox, &["kcat.jsonl"]))
        .check(|| assert_eq!(lines("kcat.jsonl"), orders.rows as usize));
    let [ours, peer] = bench.race(sandbox, [ours, peer]);
    let about = succeed(Command::new("kcat").arg("-V"));
    let version = about.split_whitespace().skip_while(|&word| word != "Version").nth(1).unwrap_or_default();
    let workload = format!("Kafka to a file, {} JSON orders, {spoiled} dirty", orders.rows);
    vec![
        Row::speed(&workload, ours, (&format!("kcat {version}"), peer), 0.7),
        Row::memory(&workload, ours, 256.0),
    ]
}
