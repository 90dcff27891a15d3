//! Several processes in one consumer group.

use std::thread;
use std::time::Duration;

use dirtygate_tests::{Background, KafkaServer, MysqlServer, wait_until};
use rustix::process::Signal;

use super::{Stream, clean_ids, close, distinct};

/// How many partitions the job last said that it reads.
fn held(stream: &Stream, job: &Background) -> usize {
    let stderr = job.stderr();
    stderr
        .lines()
        .rfind(|line| line.contains("reading "))
        .map_or(0, |line| line.matches(&stream.topic).count())
}

fn until_shared(stream: &Stream, jobs: &mut [Background], partitions: usize) {
    let share = partitions / jobs.len();
    jobs.iter_mut().for_each(|job| job.until("it has its share", |job| held(stream, job) == share));
}

#[test]
fn a_limit_survives_restarts_until_it_is_reset() {
    let (stream, limit) = (Stream::new(1), ["dirty-data.max-rows=3"]);
    stream.pattern(0, ".x.x");
    stream.to_end(&limit).ok().counts(2, 2);
    stream.pattern(0, ".x.x.");
    stream.to_end(&limit).stopped_by("max-rows").counts(1, 1);
    assert_eq!(stream.committed(), 6);
    stream.to_end(&limit).stopped_by("max-rows").counts(0, 0).says(&["dirtygate reset"]);
    stream.reset(&[]).ok();
    stream.to_end(&limit).ok().counts(2, 1);
}

#[test]
fn a_limit_holds_for_the_whole_group_and_stops_every_member() {
    let stream = Stream::new(2);
    let mut jobs = ["a", "b"].map(|name| stream.member(name).set(&["dirty-data.max-rows=4"]).spawn());
    until_shared(&stream, &mut jobs, 2);
    wait_until("offsets are committed", || stream.kafka.committed(&stream.group, &stream.topic).len() == 2);
    stream.reset(&[]).exits(1).says(&["running members"]);
    stream.pattern(0, "x.x");
    stream.pattern(1, "x.x");
    let runs = jobs.map(|job| job.wait().stopped_by("max-rows"));
    assert_eq!(runs.map(|run| run.summary().dirty), [2, 2]);
}

#[test]
fn a_redelivered_message_counts_once_and_keeps_its_entry_id() {
    let (stream, limit) = (Stream::new(1), "dirty-data.max-rows=4");
    stream.pattern(0, "x.");
    stream.to_end(&[limit]).ok();
    stream.pattern(0, "x.x");
    let mut job = stream.job().set(&[limit, "reader.partitions=0", "checkpoint-interval=1h"]).spawn();
    job.until("the entries are stored", |_| stream.sandbox.read("dirty.csv").matches("reader:").count() == 3);
    job.kill();
    stream.to_end(&[limit]).ok().counts(1, 2);
    assert_eq!(distinct(stream.sandbox.entries().into_iter().map(|entry| entry.entry_id)).len(), 3);
    stream.pattern(0, "x");
    stream.to_end(&[limit]).stopped_by("max-rows");
}

#[test]
fn consecutive_counts_within_a_partition_and_over_restarts() {
    let (stream, limit) = (Stream::new(2), ["dirty-data.max-consecutive-rows=3"]);
    stream.pattern(0, ".xx");
    stream.pattern(1, "xx");
    stream.to_end(&limit).ok();
    stream.pattern(1, "x.");
    stream.to_end(&limit).stopped_by("max-consecutive-rows").counts(0, 1);
}

#[test]
fn the_window_limits_cover_all_partitions_and_earlier_runs() {
    for (key, value) in [("max-rows-per-window", 3), ("max-percentage", 40)] {
        let (stream, limit) = (Stream::new(2), format!("dirty-data.{key}={value}"));
        let settings = [&limit, "dirty-data.window=1h", "dirty-data.min-sample=5"];
        stream.pattern(0, "..x.x");
        stream.to_end(&settings).ok();
        stream.pattern(1, "x.");
        stream.to_end(&settings).stopped_by(key).counts(0, 1);
    }
}

#[test]
fn members_that_come_and_go_gracefully_repeat_nothing() {
    for strategy in ["range", "cooperative-sticky"] {
        let stream = Stream::new(4);
        let strategy = [format!("reader.properties.partition.assignment.strategy={strategy}")];
        let mut jobs = vec![stream.member("a").set(&strategy).spawn()];
        stream.orders(0..5000, 4);
        jobs.push(stream.member("b").set(&strategy).spawn());
        stream.orders(5000..10_000, 4);
        until_shared(&stream, &mut jobs, 4);
        stream.orders(10_000..15_000, 4);
        close(jobs.remove(0)).ok();
        stream.orders(15_000..20_000, 4);
        stream.until_committed(&mut jobs[0], 20_000);
        close(jobs.remove(0)).ok();
        assert!(stream.ids() == clean_ids(0..20_000), "{strategy:?}");
    }
}

#[test]
fn a_member_that_stops_at_the_end_finishes_when_the_group_has() {
    for property in ["partition.assignment.strategy=cooperative-sticky", "group.protocol=consumer"] {
        let stream = Stream::new(4).with_default_session();
        stream.orders(0..6000, 4);
        // One partition ends with a transaction's marker, and only the end makes a member commit.
        stream.kafka.transaction(&stream.topic, &["aborted"]).abort();
        wait_until("the marker is written", || stream.kafka.ends(&stream.topic)[0] == 1502);
        let settings =
            ["reader.stop-at-end=true", "checkpoint-interval=1h", &format!("reader.properties.{property}")];
        let mut slow = stream.member("a").set(&settings).set(&["reader.max-records-per-second=600"]).spawn();
        slow.until("it has the partitions", |job| held(&stream, job) > 0);
        stream.member("b").set(&settings).run().ok();
        assert_eq!(stream.committed(), 6002, "{property}");
        slow.wait().ok();
        assert!(stream.ids() == clean_ids(0..6000), "{property}");
    }
}

#[test]
fn a_member_that_is_held_to_a_rate_stays_in_its_group() {
    let stream = Stream::new(1);
    stream.orders(0..420, 1);
    let slowly = ["reader.max-records-per-second=60", "reader.properties.max.poll.interval.ms=4000"];
    let mut job = stream.job().set(&slowly).spawn();
    job.until("it has committed all, or left", |job| {
        stream.committed() == 420 || job.stderr().contains("max.poll.interval.ms")
    });
    close(job).ok().never_shows("max.poll.interval.ms").counts(378, 42);
    assert_eq!(stream.ids(), clean_ids(0..420));
}

#[test]
fn members_closed_one_after_the_other_repeat_nothing_unsaid() {
    for strategy in ["range", "cooperative-sticky"] {
        let stream = Stream::new(6);
        let strategy = format!("reader.properties.partition.assignment.strategy={strategy}");
        let settings = [&strategy, "reader.max-records-per-second=2000", "checkpoint-interval=1h"];
        let mut jobs = ["a", "b", "c"].map(|name| stream.member(name).set(&settings).spawn());
        until_shared(&stream, &mut jobs, 6);
        stream.orders(0..30_000, 6);
        for job in &mut jobs {
            thread::sleep(Duration::from_millis(400));
            job.signal(Signal::TERM);
        }
        let runs = jobs.map(|job| job.wait().ok());
        stream.to_end(&[&strategy]).ok();
        let has_warned = runs.iter().any(|run| run.stderr.contains("may be read again"));
        let ids = if has_warned { distinct(stream.ids()) } else { stream.ids() };
        assert!(ids == clean_ids(0..30_000), "{strategy}: {} rows", ids.len());
    }
}

#[test]
fn no_message_is_lost_while_a_member_is_killed_another_joins_and_the_broker_restarts() {
    let (mut kafka, server) = (KafkaServer::start(), MysqlServer::start());
    let (stream, clean) = (Stream::on(&kafka, kafka.topic(6)), kafka.topic(3));
    stream.write_to(&clean);
    stream.edit("output-type = 'csv'", "output-type = 'mysql'");
    let settings = server.settings("dirty-data.jdbc");
    // Small polls keep the members at work when each blow falls.
    let start =
        |name| stream.member(name).set(&settings).set(&["reader.properties.max.poll.records=20"]).spawn();
    let mut jobs = Vec::from(["a", "b", "c"].map(start));
    until_shared(&stream, &mut jobs, 6);

    stream.orders(0..20_000, 6);
    wait_until("entries are stored", || server.count("chunjun_dirty_data") > 0);
    jobs.remove(0).kill();
    stream.orders(20_000..40_000, 6);
    jobs.push(start("d"));
    jobs[2].until("it has partitions", |job| held(&stream, job) > 0);
    stream.orders(40_000..60_000, 6);
    kafka.restart();
    stream.orders(60_000..70_000, 6);
    stream.until_committed(&mut jobs[0], 70_000);
    jobs.into_iter().for_each(|job| drop(close(job).ok()));

    let id = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap()["id"].as_u64().unwrap();
    assert!(distinct(kafka.values(&clean).iter().map(|value| id(value))) == clean_ids(0..70_000));
    let mut dirty = Vec::from_iter(server.entries("chunjun_dirty_data").iter().map(|it| id(&it.dirty_data)));
    dirty.sort_unstable();
    assert!(dirty.into_iter().eq((9..70_000).step_by(10)));
    // The group's own count is exact too.
    let with_limit = |limit| stream.member("b").set(&settings).set(&["reader.stop-at-end=true", limit]).run();
    with_limit("dirty-data.max-rows=7001").ok();
    with_limit("dirty-data.max-rows=7000").stopped_by("max-rows");
}
