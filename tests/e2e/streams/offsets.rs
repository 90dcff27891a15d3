//! Where a group stands when its topic changes under it, or stands still.

use dirtygate_tests::{KafkaServer, Message, wait_until};

use super::{Stream, close, order};

const LATEST: &str = "reader.start=latest";

fn orders_on(stream: &Stream, partition: i32, ids: std::ops::Range<u64>) {
    stream.produce(ids.map(|id| Message::new(order(id, false)).on(partition)));
}

#[test]
fn a_partition_added_under_a_running_job_is_read_from_its_start() {
    let stream = Stream::new(1);
    orders_on(&stream, 0, 0..3);
    let mut job = stream.job().set(&[LATEST]).spawn();
    stream.until_committed(&mut job, 3);
    stream.kafka.grow(&stream.topic, 2);
    orders_on(&stream, 1, 3..8);
    stream.until_committed(&mut job, 8);
    close(job).ok();
    assert_eq!(stream.ids(), [3, 4, 5, 6, 7]);
}

#[test]
fn a_partition_added_between_runs_is_read_from_its_start_and_an_old_one_is_not() {
    let stream = Stream::new(2);
    stream.orders(0..4, 2);
    stream.to_end(&[LATEST, "reader.partitions=0"]).ok().counts(0, 0);
    stream.kafka.grow(&stream.topic, 3);
    orders_on(&stream, 2, 4..7);
    stream.reset(&[]).ok();
    stream.to_end(&[LATEST]).ok();
    assert_eq!(stream.ids(), [4, 5, 6]);
}

#[test]
fn the_offset_passes_a_transactions_marker_so_retention_leaves_no_gap() {
    let stream = Stream::new(1);
    stream.kafka.transaction(&stream.topic, &[order(0, false), order(1, true)]).commit();
    wait_until("the marker is written", || stream.kafka.ends(&stream.topic) == [3]);
    stream.to_end(&[]).ok().counts(1, 1);
    assert_eq!(stream.committed(), 3);

    let mut job = stream.job().spawn();
    stream.kafka.transaction(&stream.topic, &[order(2, true)]).abort();
    stream.until_committed(&mut job, 5);
    close(job).ok().counts(0, 0);
    stream.kafka.delete_before(&stream.topic, 0, 5);
    stream.to_end(&[]).ok().counts(0, 0);
    // The counts have moved along with the offset.
    stream.to_end(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
}

#[test]
fn an_offset_beyond_an_open_transaction_is_no_gap() {
    let stream = Stream::new(1);
    stream.orders(0..2, 1);
    let open = stream.kafka.transaction(&stream.topic, &[order(2, false)]);
    stream.orders(3..5, 1);
    stream.to_end(&["reader.properties.isolation.level=read_uncommitted"]).ok().counts(5, 0);
    stream.to_end(&[]).ok().counts(0, 0);
    stream.reset(&["--skip-gaps"]).ok();
    assert_eq!(stream.committed(), 5);
    open.commit();

    stream.kafka.commit(&stream.group, &stream.topic, 100, "");
    stream.to_end(&[]).exits(1).says(&["made anew"]);
}

#[test]
fn idle_fixed_partitions_are_committed_again_with_their_counts() {
    let stream = Stream::new(1);
    let mut job = stream.job().set(&["reader.partitions=0"]).spawn();
    stream.orders(0..20, 1);
    stream.until_committed(&mut job, 20);
    stream.kafka.delete_group(&stream.group);
    stream.until_committed(&mut job, 20);
    job.kill();
    stream.to_end(&["dirty-data.max-rows=2"]).stopped_by("max-rows").counts(0, 0);
}

#[test]
fn counts_committed_in_their_first_form_still_hold() {
    let stream = Stream::new(1);
    stream.orders(0..20, 1);
    let counts = r#"{"dirtygate":1,"dirty":1,"consecutive":1,"parts":0,"window":[[1700000000000,10,1]]}"#;
    stream.kafka.commit(&stream.group, &stream.topic, 10, counts);
    stream.to_end(&[LATEST, "dirty-data.max-rows=2"]).stopped_by("max-rows").counts(9, 1);
}

#[test]
fn only_a_held_partition_needs_a_leader() {
    let kafka = KafkaServer::start();
    let mut second = kafka.add_broker();
    let stream = Stream::on(&kafka, kafka.topic_on(&[1, 2]));
    stream.orders(0..10, 2);
    let on = |partition: &str| {
        stream.member(partition).set(&["reader.retry-for=8s", &format!("reader.partitions={partition}")])
    };
    let [mut healthy, leaderless] = ["0", "1"].map(|partition| on(partition).spawn());
    stream.until_committed(&mut healthy, 10);
    second.kill();

    leaderless.wait().exits(1).says(&[&format!("no leader for {}/1", stream.topic)]);
    stream.orders(10..20, 1);
    stream.until_committed(&mut healthy, 20);
    close(healthy).ok().counts(14, 1);
    stream.orders(20..30, 1);
    on("0").set(&["reader.stop-at-end=true"]).run().ok().counts(9, 1);
    stream.reset(&[]).ok();
}
