//! The error handler, and the collectors that failed messages go to.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use dirtygate::ErrorKind;
use dirtygate::sdk::{CommitPolicy, Decision, Event, Json};
use dirtygate_tests::{KafkaServer, Message, Sandbox, assert_has, wait_until};

use super::{Seen, Topic, consumer, csv_collector, finish, kafka, refusing, silence_the_log, start, zhuge};

fn stored(sandbox: &Sandbox) -> Vec<String> {
    sandbox.entries().into_iter().map(|entry| entry.dirty_data).collect()
}

#[test]
fn the_handler_sees_each_error_with_its_counts() {
    let (topic, failures) = (Topic::numbers(6, 1), Seen::new());
    let own = failures.clone();
    let consumer = topic.consumer().on_error(move |failure| {
        let [recent, now] = [600, 0].map(|seconds| failure.count_within(Duration::from_secs(seconds)));
        own.note(format!("{}: {} {recent} {now}", failure.error, failure.in_a_row)).unwrap();
        Decision::Collect
    });
    let counts = finish(&start(consumer, refusing(&[1, 2, 4])).0, 6);
    assert_eq!(failures.all(), ["1 is refused: 1 1 1", "2 is refused: 2 2 1", "4 is refused: 1 3 1"]);
    assert_eq!((counts.written, counts.collected, topic.committed()), (3, 3, 6));
}

#[test]
fn the_fifth_error_in_a_row_closes_the_consumer() {
    let topic = Topic::numbers(12, 1);
    let (handle, _) = start(topic.consumer(), refusing(&[0, 1, 2, 3, 5, 6, 7, 8, 9]));
    assert_has(&handle.join().unwrap_err().to_string(), &["offset 9", "5 errors in a row", "9 is refused"]);
    assert_eq!((handle.counts().collected, topic.committed()), (8, 9));
}

#[test]
fn a_retried_message_holds_the_offset_until_it_succeeds() {
    let (topic, mended) = (Topic::numbers(4, 1), Seen::new());
    let own = mended.clone();
    let consumer = topic.consumer().commit(CommitPolicy::after().single()).on_error(|_| Decision::Retry);
    let consumer = consumer.pause_between_batches(Duration::from_millis(5));
    let (handle, seen) =
        start(consumer, move |number| if own.all().is_empty() { refusing(&[2])(number) } else { Ok(()) });
    wait_until("it has tried again", || seen.all().starts_with(&[0, 1, 2, 2, 2]));
    assert_eq!(topic.committed(), 2);
    mended.note(()).unwrap();
    assert_eq!((finish(&handle, 4).dirty, topic.committed()), (0, 4));
}

#[test]
fn retries_for_longer_than_the_poll_interval_repeat_nothing() {
    let (topic, since) = (Topic::numbers(4, 1), OnceLock::new());
    let consumer = topic.consumer().property("max.poll.interval.ms", 3000).on_error(|_| Decision::Retry);
    let (handle, seen) = start(consumer.pause_between_batches(Duration::from_millis(50)), move |number| {
        let is_down = since.get_or_init(Instant::now).elapsed() < Duration::from_secs(5);
        if is_down { refusing(&[2])(number) } else { Ok(()) }
    });
    wait_until("all is committed", || topic.committed() == 4);
    finish(&handle, 4);
    assert_eq!(Vec::from_iter(seen.all().into_iter().filter(|&number| number != 2)), [0, 1, 3]);
}

#[test]
fn a_consumer_that_retries_hands_over_with_nothing_lost_or_repeated() {
    for policy in [CommitPolicy::after().batch(), CommitPolicy::before().batch()] {
        let topic = Topic::new(2);
        topic.add([(0, 0), (1, 0), (2, 0), (10, 1), (11, 1), (12, 1)]);
        let (mended, done) = (Seen::new(), Seen::new());
        let member = |failures: Seen<()>| {
            let consumer = topic.consumer().commit(policy).pause_between_batches(Duration::from_millis(50));
            let consumer = consumer.on_error(move |_| {
                failures.note(()).unwrap();
                Decision::Retry
            });
            let (mended, done) = (mended.clone(), done.clone());
            let callback = move |number| {
                if mended.all().is_empty() {
                    refusing(&[1, 11])(number)?;
                }
                done.note(number)
            };
            start(consumer, callback).0
        };
        let mut handles = Vec::new();
        for failures in [Seen::new(), Seen::new()] {
            handles.push(member(failures.clone()));
            wait_until("it has a partition, and retries", || !failures.all().is_empty());
        }
        mended.note(()).unwrap();
        wait_until("all is handled", || done.all().len() >= 6 && topic.committed() == 6);
        for handle in handles {
            handle.close();
            handle.join().unwrap();
        }
        let mut done = done.all();
        done.sort_unstable();
        assert_eq!(done, [0, 1, 2, 10, 11, 12]);
    }
}

#[test]
fn the_error_memory_has_the_size_and_the_unit_that_are_set() {
    let topic = Topic::numbers(3, 1);
    for (unit, expected) in [(Duration::from_secs(3600), [1, 2, 3]), (Duration::from_millis(1), [1, 1, 1])] {
        let counts = Seen::new();
        let own = counts.clone();
        let consumer = topic.for_new_group().consumer().error_memory(2, unit).on_error(move |failure| {
            own.note(failure.count_within(Duration::MAX)).unwrap();
            std::thread::sleep(Duration::from_millis(10));
            Decision::Collect
        });
        finish(&start(consumer, refusing(&[0, 1, 2])).0, 3);
        assert_eq!(counts.all(), expected);
    }
}

#[test]
fn a_close_during_retries_leaves_the_message_for_next_time() {
    let topic = Topic::numbers(4, 1);
    let consumer = topic.consumer().pause_between_batches(Duration::from_secs(3600));
    let (handle, seen) = start(consumer.on_error(|_| Decision::Retry), refusing(&[2]));
    wait_until("it has failed", || seen.all().contains(&2));
    handle.close();
    assert_has(&handle.join().unwrap_err().to_string(), &["2 is refused"]);
    assert_eq!(topic.committed(), 2);
}

#[test]
fn failed_messages_reach_a_collector_whole_and_with_their_place() {
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    let event = |count: &str| format!(r#"{{"dt":"evt","pr":{{"_count":{count}}}}}"#);
    let [good, wrong, fatal] = ["1", "\"many\"", "0"].map(event);
    let messages = [Message::new(zhuge(&[&good, &wrong, &good, "7", &fatal])), Message::new(b"caf\xe9")];
    kafka().produce(&topic.name, messages.map(|message| message.with_key("k-1")));
    let handle = topic.consumer().dirty_data(csv_collector(&sandbox)).consume(|event: &Event| {
        assert!(event.custom().get_or("count", 0)? > 0, "nothing was bought");
        Ok(())
    });
    wait_until("they are committed", || topic.committed() == 2);
    let entries = sandbox.entries();
    assert_eq!(finish(&handle.unwrap(), 6).written, 2);

    let expected =
        [zhuge(&[&wrong]).into_bytes(), zhuge(&["7"]).into(), zhuge(&[&fatal]).into(), b"caf\xe9".into()];
    assert_eq!(entries.iter().map(|entry| entry.bytes()).collect::<Vec<_>>(), expected);
    let cells: Vec<_> = entries
        .iter()
        .map(|entry| (entry.record_no.unwrap(), &*entry.error_code, &*entry.field_name))
        .collect();
    assert_eq!(cells, [(0, "external", "count"), (0, "syntax", ""), (0, "external", ""), (1, "syntax", "")]);
    assert_has(&entries[2].error_message, &["panicked", "nothing was bought"]);
    assert!(
        entries.iter().all(|entry| entry.source.contains(&topic.name) && entry.attributes.contains("k-1"))
    );
    assert!(entries.windows(2).all(|pair| pair[0].entry_id != pair[1].entry_id));
}

#[test]
fn only_what_fails_alone_is_dirty_unless_the_batch_may_not_be_repeated() {
    let numbers = Topic::numbers(4, 1);
    for (policy, dirty) in
        [(CommitPolicy::after(), &["2"][..]), (CommitPolicy::before(), &["0", "1", "2", "3"])]
    {
        let sandbox = Sandbox::new();
        let consumer = numbers.for_new_group().consumer().commit(policy).dirty_data(csv_collector(&sandbox));
        let callback = |batch: &[Json<i32>]| batch.iter().map(|number| number.0).try_for_each(refusing(&[2]));
        finish(&consumer.consume_batches(callback).unwrap(), 4);
        assert_eq!(stored(&sandbox), dirty);
    }
}

#[test]
fn nothing_is_committed_past_a_message_that_no_collector_has() {
    let numbers = Topic::numbers(4, 1);
    for (policy, patience) in
        [(CommitPolicy::after(), "50ms"), (CommitPolicy::before(), "50ms"), (CommitPolicy::after(), "1h")]
    {
        let (topic, sandbox) = (numbers.for_new_group(), Sandbox::new());
        let full = csv_collector(&sandbox).set("csv.path", "/dev/full").set("retry-for", patience);
        let (handle, _) = start(topic.consumer().commit(policy.single()).dirty_data(full), refusing(&[2]));
        if patience == "1h" {
            wait_until("it has failed", || handle.counts().dirty == 1);
            handle.close();
        }
        assert_has(&handle.join().unwrap_err().to_string(), &["space"]);
        assert_eq!(topic.committed(), 2, "{policy:?}");
    }
}

#[test]
fn a_limit_closes_the_consumer_with_the_message_that_reached_it_stored() {
    let (topic, sandbox) = (Topic::numbers(6, 1), Sandbox::new());
    let consumer = topic.consumer().dirty_data(csv_collector(&sandbox).set("max-rows", 2));
    let (handle, seen) = start(consumer, refusing(&[1, 3, 5]));
    assert_eq!(handle.join().unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(stored(&sandbox), ["1", "3"]);
    assert_eq!((seen.all(), topic.committed()), (vec![0, 1, 2, 3], 4));
}

#[test]
fn a_broker_outage_is_waited_out_for_as_long_as_retry_for_allows() {
    silence_the_log();
    let mut kafka = KafkaServer::start();
    let (topic, numbers) = (kafka.topic(1), |range: std::ops::Range<i32>| range.map(|it| it.to_string()));
    kafka.produce_values(&topic, numbers(0..3));
    let [(patient, seen), (hasty, _)] = [("patient", 600), ("hasty", 15)].map(|(group, seconds)| {
        let consumer = consumer(&kafka.brokers, group, &topic).shutdown_hook(false);
        start(consumer.retry_for(Duration::from_secs(seconds)), refusing(&[]))
    });
    wait_until("both have committed", || {
        ["patient", "hasty"].iter().all(|group| kafka.committed_total(group, &topic) == 3)
    });
    kafka.kill();
    assert_eq!(hasty.join().unwrap_err().kind(), ErrorKind::Failed);
    kafka.restart();
    kafka.produce_values(&topic, numbers(3..6));
    wait_until("it has committed the rest", || kafka.committed_total("patient", &topic) == 6);
    patient.close();
    assert_eq!(patient.join().unwrap().dirty, 0);
    // Rejoining the group may repeat a batch.
    assert_eq!(BTreeSet::from_iter(seen.all()), BTreeSet::from_iter(0..6));
}
