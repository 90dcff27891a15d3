//! ChunJun's `kafkareader` and `kafkawriter`.

use dirtygate_tests::{Message, Run};
use serde_json::{Value, json};

use super::{Stream, close, order};

/// Runs a job from the stream's topic to a new one until `total` is committed, and returns what it wrote.
fn run(stream: &Stream, mut reader: Value, fields: Value, total: i64) -> (Run, Vec<String>) {
    let (brokers, clean) = (&stream.kafka.brokers, stream.kafka.topic(1));
    (reader["topic"], reader["groupId"]) = (json!(stream.topic), json!(stream.group));
    reader["consumerSettings"] = json!({
        "bootstrap.servers": brokers,
        "auto.commit.enable": "false",
        "auto.offset.reset": "earliest",
        "fetch.max.wait.ms": 50,
        "value.deserializer": "org.apache.kafka.common.serialization.StringDeserializer",
    });
    let producer = json!({"bootstrap.servers": brokers, "acks": "1", "retries": 3, "batch.size": 16384});
    let writer = json!({"topic": clean, "tableFields": fields, "producerSettings": producer});
    let content = json!({
        "reader": {"name": "kafkasource", "parameter": reader},
        "writer": {"name": "kafkawriter", "parameter": writer},
    });
    stream.sandbox.write("job.json", json!({"job": {"content": [content]}}).to_string());
    let limit = r#"{"chunjun.dirty-data.max-rows": "100"}"#;
    let mut job = stream.sandbox.dirtygate(&["-job", "job.json", "-confProp", limit]).spawn();
    stream.until_committed(&mut job, total);
    (close(job).ok(), stream.kafka.values(&clean))
}

#[test]
fn a_chunjun_job_takes_its_columns_from_topic_to_topic() {
    let stream = Stream::new(1);
    stream.produce(
        [order(0, false), order(1, true), r#"{"amount":2,"id":2,"more":1}"#.into()].map(Message::new),
    );
    let column = json!([{"name": "id", "type": "INT"}, {"name": "amount", "type": "decimal"}]);
    let reader = json!({"codec": "json", "mode": "group-offsets", "column": column});
    let (run, values) = run(&stream, reader, json!(["key", "sum"]), 3);
    run.counts(2, 1);
    assert_eq!(values, [r#"{"key":0,"sum":1.50}"#, r#"{"key":2,"sum":2}"#]);
}

#[test]
fn chunjuns_modes_say_where_to_start() {
    for mut reader in [
        json!({"mode": "specific-offsets", "offset": "partition:0,offset:2;"}),
        json!({"mode": "timestamp", "timestamp": "2000"}),
    ] {
        let stream = Stream::new(1);
        stream.produce(
            (0..3).map(|at| Message { timestamp: Some(at * 1000 + 1), ..Message::new(format!("m{at}")) }),
        );
        reader["codec"] = json!("text");
        assert_eq!(run(&stream, reader, json!(["message"]), 3).1, [r#"{"message":"m2"}"#]);
    }
}
