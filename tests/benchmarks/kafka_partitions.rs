//! Orders with keys from topic to topic, where both have 300 partitions, beside the same on 6.

use std::cell::RefCell;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{KafkaServer, Message};

use crate::kafka_read::job;
use crate::measure::{Bench, Contender, remove};
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let (kafka, sandbox) = (&KafkaServer::start_for_speed(), &bench.sandbox());
    let orders = Orders::json_lines(bench.scaled(200_000), 0.01);
    let spoiled = orders.write(&sandbox.path("orders.jsonl")).len();
    let lines = sandbox.read("orders.jsonl");
    let count = |topic: &str| kafka.ends(topic).iter().sum::<i64>() as usize;
    let topics = [6, 300].map(|partitions| {
        let input = kafka.topic(partitions);
        let message = |(at, line)| Message::new(line).with_key(format!("order-{at}")).on(at % partitions);
        kafka.produce(&input, (0..).zip(lines.lines()).map(message));
        (partitions, input, kafka.topic(partitions), RefCell::new(0))
    });
    let contenders = topics.each_ref().map(|(partitions, input, output, written_before)| {
        let rest = format!(
            "[writer]\ntype = 'kafka'\nbrokers = '{}'\ntopic = '{output}'\n[dirty-data]\noutput-type = 'csv'",
            kafka.brokers
        );
        Contender::dirtygate(if *partitions == 6 { "few" } else { "many" }, &["run", "job.toml"])
            .before(move || {
                remove(sandbox, &["dirty.csv", ".dirtygate"]);
                sandbox.write("job.toml", job(kafka, input, &rest));
            })
            .check(move || {
                let written = count(output);
                let counts = (written - written_before.replace(written), sandbox.entries().len());
                assert_eq!(counts, (orders.rows as usize - spoiled, spoiled));
            })
    });
    let [few, many] = bench.race(sandbox, contenders);
    let workload = format!("Kafka to Kafka, {} JSON orders with keys, 300 partitions", orders.rows);
    vec![Row::slowdown(&workload, many, ("6 partitions", few), 1.5), Row::memory(&workload, many, 256.0)]
}
