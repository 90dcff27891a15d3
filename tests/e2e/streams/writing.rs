//! The Kafka writer, and files that roll over.

use dirtygate_tests::Message;
use rustix::process::Signal;

use super::{Stream, clean_ids, close, distinct, order};
use crate::record_numbers;

#[test]
fn a_record_keeps_its_key_and_its_order_from_topic_to_topic() {
    let stream = Stream::new(1);
    let clean = stream.kafka.topic(1);
    stream.write_to(&clean);
    let keyed = |id| Message::new(order(id, id == 1)).with_key([id as u8, 0xff]);
    stream.produce([keyed(0), keyed(1), Message::tombstone("k"), keyed(3), Message::new(order(4, false))]);
    stream.to_end(&[]).ok().counts(3, 1);
    let keys = Vec::from_iter(stream.kafka.read(&clean).into_iter().map(|message| message.key));
    assert_eq!(keys, [Some(vec![0, 0xff]), Some(vec![3, 0xff]), None]);
    assert_eq!(stream.kafka.values(&clean), [0, 3, 4].map(|id| order(id, false)));
}

#[test]
fn a_limit_stops_at_its_record_while_many_partitions_have_messages_on_their_way() {
    let stream = Stream::new(20);
    let clean = stream.kafka.topic(20);
    stream.write_to(&clean);
    stream.produce(
        (0..2000)
            .map(|id| Message::new(order(id, id % 7 == 0)).with_key(id.to_string()).on((id % 20) as i32)),
    );
    let slow_answers = "writer.properties.linger.ms=500";
    let stopped = stream.to_end(&["dirty-data.max-rows=100", slow_answers]);
    let first = stopped.summary();
    assert_eq!((first.dirty, first.read), (100, stream.committed() as u64));
    assert_eq!(stream.kafka.values(&clean).len() as u64, first.written);

    stream.to_end(&[]).ok();
    let mut written = stream.kafka.values(&clean);
    written.sort();
    assert_eq!(written, distinct((0..2000).filter(|id| id % 7 != 0).map(|id| order(id, false))));
}

#[test]
fn headers_are_kept_and_so_are_times_and_tombstones_if_asked() {
    let stream = Stream::new(1);
    let at = |millis, message: Message| Message { timestamp: Some(millis), ..message };
    let sent = [
        at(1000, Message::tombstone("first").with_header("why", "gone")),
        at(2000, Message::new(order(1, false)).with_key("k").with_header("t", "1").with_header("t", b"\xff")),
        at(3000, Message::new(order(2, true))),
        at(4000, Message::tombstone("k")),
    ];
    stream.produce(sent.clone());
    let copy = |settings: &[&str], written| {
        let clean = stream.kafka.topic(1);
        let own = [format!("writer.topic={clean}"), format!("reader.group={clean}")];
        stream.job().set(&own).set(&["reader.stop-at-end=true"]).set(settings).run().ok().counts(written, 1);
        Vec::from_iter(stream.kafka.read(&clean).into_iter().map(|message| Message { offset: 0, ..message }))
    };
    stream.write_to("-");
    let plain = copy(&[], 1);
    assert!(plain[0].timestamp > Some(4000));
    assert_eq!(at(2000, plain[0].clone()), sent[1]);
    let whole = copy(&["writer.timestamps=true", "writer.tombstones=true"], 3);
    assert_eq!(whole, [0, 1, 3].map(|index| sent[index].clone()));
}

#[test]
fn a_tombstone_that_the_topic_refuses_is_dirty() {
    let stream = Stream::new(1);
    stream.write_to(&stream.kafka.topic_with(1, &[("cleanup.policy", "compact")]));
    stream.produce([Message::default(), Message::tombstone("k")]);
    stream.to_end(&["writer.tombstones=true"]).ok().counts(1, 1);
    assert_eq!(stream.sandbox.entries()[0].error_code, "refused");
}

#[test]
fn a_topic_with_a_small_limit_gets_each_message_once_and_in_order() {
    let stream = Stream::new(1);
    let clean = stream.kafka.topic_with(1, &[("max.message.bytes", "65536")]);
    stream.write_to(&clean);
    let value = |id| format!(r#"{{"id":{id},"amount":1,"note":"{}"}}"#, "n".repeat(60));
    stream.produce((0..50_000).map(|id| Message::new(value(id)).with_key([(id % 50) as u8])));
    stream.to_end(&[]).ok().counts(50_000, 0);
    assert!(stream.kafka.values(&clean).into_iter().eq((0..50_000).map(value)));
}

#[test]
fn a_message_that_the_broker_refuses_is_dirty_and_the_others_keep_their_order() {
    let stream = Stream::new(1);
    let clean = stream.kafka.topic_with(1, &[("max.message.bytes", "2000")]);
    stream.write_to(&clean);
    let value = |id| {
        format!(r#"{{"id":{id},"amount":1,"note":"{}"}}"#, "n".repeat(if id % 100 == 7 { 3000 } else { 30 }))
    };
    stream.produce((0..300).map(|id| Message::new(value(id)).with_key([(id % 50) as u8])));
    stream.to_end(&["writer.properties.batch.num.messages=40"]).ok().counts(297, 3);
    let entries = stream.sandbox.entries();
    assert_eq!(record_numbers(&entries), [7, 107, 207]);
    assert_eq!((&*entries[0].error_code, &entries[0].operator_name), ("refused", &format!("writer:{clean}")));
    assert!(stream.kafka.values(&clean).into_iter().eq((0..300).filter(|id| id % 100 != 7).map(value)));
}

#[test]
fn a_compacted_topic_refuses_only_the_messages_with_no_key() {
    let stream = Stream::new(1);
    let clean = stream.kafka.topic_with(1, &[("cleanup.policy", "compact")]);
    stream.write_to(&clean);
    let message = |id| Message { key: (id != 2).then(|| vec![id as u8]), ..Message::new(order(id, false)) };
    stream.produce((0..5).map(message));
    stream.to_end(&[]).ok().counts(4, 1);
    assert_eq!(stream.kafka.values(&clean), [0, 1, 3, 4].map(|id| order(id, false)));
}

#[test]
fn nothing_is_committed_when_the_writers_topic_is_missing() {
    let stream = Stream::new(1);
    stream.write_to("no-such-topic");
    stream.orders(0..5, 1);
    stream.to_end(&["writer.retry-for=2s"]).exits(1).says(&["no-such-topic"]);
    assert_eq!(stream.committed(), 0);
    stream.to_end(&[&format!("writer.topic={}", stream.topic)]).exits(2).says(&["writer.topic"]);
}

#[test]
fn files_roll_over_by_time_and_by_size_while_the_job_runs() {
    for roll in ["writer.roll-interval=100ms", "writer.roll-bytes=16"] {
        let stream = Stream::new(1);
        let mut job = stream.job().set(&[roll]).spawn();
        for end in [10, 20] {
            stream.orders(end - 10..end, 1);
            job.until("the records are in finished files", |_| stream.ids() == clean_ids(0..end));
        }
        close(job).ok();
        assert!(stream.sandbox.exists("clean.csv") && stream.sandbox.exists("clean.1.csv"));
        assert!(stream.sandbox.names().iter().all(|name| !name.ends_with(".part")));
    }
}

#[test]
fn a_packed_part_is_finished_up_to_its_last_whole_member() {
    let stream = Stream::new(1);
    stream.orders(0..3, 1);
    let mut job = stream.job().set(&["reader.partitions=0", "writer.path=clean.csv.gz"]).spawn();
    stream.until_committed(&mut job, 3);
    job.kill();
    let whole = stream.sandbox.bytes("clean.csv.gz.part");
    stream.sandbox.write("clean.csv.gz.part", [&whole[..], &whole[..20]].concat());
    stream.orders(3..6, 1);
    stream.to_end(&["reader.partitions=0", "writer.path=clean.csv.gz"]).ok().says(&["torn"]);
    for name in ["clean.csv", "clean.1.csv"] {
        stream.sandbox.write(name, crate::real_files::gunzip(&stream.sandbox.bytes(format!("{name}.gz"))));
    }
    assert_eq!(stream.ids(), clean_ids(0..6));
}

#[test]
fn the_part_that_a_killed_job_left_is_finished_by_the_next() {
    let stream = Stream::new(1);
    stream.orders(0..20, 1);
    let mut job = stream.job().set(&["reader.partitions=0"]).spawn();
    stream.until_committed(&mut job, 20);
    job.kill();
    assert!(stream.files().is_empty());
    stream.sandbox.write("clean.csv.part", stream.sandbox.read("clean.csv.part") + "20,1.");
    stream.orders(20..30, 1);
    stream.to_end(&[]).ok().counts(9, 1);
    assert_eq!(stream.ids(), clean_ids(0..30));
}

#[test]
fn kills_in_mid_flow_lose_no_message_and_a_graceful_stop_repeats_none() {
    for signal in [Signal::KILL, Signal::TERM] {
        let stream = Stream::new(2);
        stream.orders(0..60_000, 2);
        let slowly =
            ["reader.partitions=0,1", "reader.properties.max.poll.records=5", "writer.roll-bytes=64KiB"];
        for _ in 0..3 {
            let (before, mut job) = (stream.committed(), stream.job().set(&slowly).spawn());
            job.until("it has moved on", |_| stream.committed() > before.min(59_999));
            job.signal(signal);
            job.wait();
        }
        stream.to_end(&[]).ok();
        let (ids, entries) = (stream.ids(), stream.sandbox.entries());
        assert!(signal == Signal::KILL || (ids.len(), entries.len()) == (54_000, 6000));
        assert!(distinct(ids) == clean_ids(0..60_000));
        assert_eq!(distinct(entries.into_iter().map(|entry| entry.entry_id)).len(), 6000);
    }
}

#[test]
fn an_empty_topic_needs_no_columns_for_parquet() {
    let stream = Stream::new(1);
    stream.edit(crate::COLUMNS, "");
    stream.sandbox.run(&["reader.stop-at-end=true", "writer.path=clean.parquet"]).ok().counts(0, 0);
    assert!(!stream.sandbox.exists("clean.parquet"));
}
