//! Reads entries back from the dead-letter topic, up to where it ends now.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use dirtygate_kafka_client::Complaints;
use dirtygate_plugin_api::{Entry, Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::{PATIENCE, message};

pub fn read(
    mut config: ClientConfig,
    topic: &str,
    job_name: &str,
    visit: &mut dyn FnMut(&Entry) -> bool,
) -> Result {
    // Taking partitions needs a group's name, although none is joined and nothing is committed.
    config.set("group.id", config.get("group.id").unwrap_or("dirtygate-read").to_owned());
    config
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("auto.offset.reset", "earliest");
    let consumer: BaseConsumer<Complaints> = config.create_with_context(Complaints::default())?;
    let read = read_with(&consumer, topic, job_name, visit)
        .map_err(|error| Error::retry(consumer.context().explain(format!("topic {topic}: {error}"))));
    // Dropping a consumer blocks for as long as its broker is down.
    std::thread::spawn(move || drop(consumer));
    read
}

fn read_with(
    consumer: &BaseConsumer<Complaints>,
    topic: &str,
    job_name: &str,
    visit: &mut dyn FnMut(&Entry) -> bool,
) -> Result {
    let (metadata, mut partitions) =
        (consumer.fetch_metadata(Some(topic), PATIENCE)?, TopicPartitionList::new());
    for found in metadata.topics() {
        if let Some(error) = found.error() {
            return Err(RDKafkaErrorCode::from(error).into());
        }
        found.partitions().iter().try_for_each(|partition| {
            partitions.add_partition_offset(topic, partition.id(), Offset::Beginning)
        })?;
    }
    let mut open: HashSet<i32> = partitions.elements().iter().map(|element| element.partition()).collect();
    consumer.assign(&partitions)?;
    let mut heard_at = Instant::now();
    while !open.is_empty() {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(found)) if open.contains(&found.partition()) => {
                if !message::visit_entry(&found, |entry| entry.job_name != job_name || visit(entry)) {
                    break;
                }
                heard_at = Instant::now();
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = open.remove(&partition),
            _ if heard_at.elapsed() > PATIENCE => {
                return Err(Error::retry("the brokers have stopped answering"));
            }
            _ => {}
        }
    }
    Ok(())
}
