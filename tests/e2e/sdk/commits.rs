//! What each commit policy loses or repeats.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use dirtygate::sdk::{CommitPolicy, Decision};
use dirtygate_tests::{Sandbox, wait_until};

use super::{Seen, Topic, as_child, finish, kafka, refusing, start, until_read};

fn policy(name: &str) -> CommitPolicy {
    name.split('-').fold(CommitPolicy::default(), |policy, word| match word {
        "auto" => CommitPolicy::auto(),
        "before" => CommitPolicy::before(),
        "after" => CommitPolicy::after(),
        "batch" => policy.batch(),
        "single" => policy.single(),
        "async" => policy.asynchronous(),
        _ => policy,
    })
}

/// Fifteen messages come in batches of five, and the callback aborts on message 7.
#[test]
fn a_crash_loses_or_repeats_what_the_policy_says() {
    if let Some((consumer, name)) = as_child() {
        let consumer = consumer.commit(policy(&name)).max_poll_records(5);
        let consumer = consumer.property("auto.commit.interval.ms", 3_600_000);
        // With no group to join, the next consumer need not wait for this one's session to end.
        let crash = |number| if number == 7 { std::process::abort() } else { Ok(()) };
        start(consumer.partitions([0]), crash).0.join().unwrap();
    }
    // Where the next consumer starts. One that doesn't wait for the broker may be at any earlier commit.
    let cases: [(&str, &[i32]); 10] = [
        ("default", &[5]),
        ("after-batch", &[5]),
        ("after-single", &[7]),
        ("before-batch", &[10]),
        ("before-single", &[8]),
        ("auto", &[0]),
        ("after-batch-async", &[0, 5]),
        ("after-single-async", &[0, 1, 2, 3, 4, 5, 6, 7]),
        ("before-batch-async", &[0, 5, 10]),
        ("before-single-async", &[0, 1, 2, 3, 4, 5, 6, 7, 8]),
    ];
    let (numbers, sandbox) = (Topic::numbers(15, 1), Sandbox::new());
    for (name, starts) in cases {
        let topic = numbers.for_new_group();
        let run =
            topic.child(&sandbox, "commits::a_crash_loses_or_repeats_what_the_policy_says", name).wait();
        assert!(run.killed && run.code == 134, "{run}");
        let (handle, seen) = start(topic.consumer().partitions([0]), refusing(&[]));
        wait_until("the rest is read", || seen.all().last() == Some(&14));
        let seen = seen.all();
        finish(&handle, seen.len() as u64);
        assert!(starts.contains(&seen[0]) && seen.iter().copied().eq(seen[0]..15), "{name}: {seen:?}");
    }
}

#[test]
fn a_policy_that_does_not_wait_still_commits_as_it_goes() {
    let numbers = Topic::numbers(6, 1);
    for name in
        ["auto", "after-batch-async", "after-single-async", "before-batch-async", "before-single-async"]
    {
        let topic = numbers.for_new_group();
        let interval = if name == "auto" { 10 } else { 3_600_000 };
        let consumer = topic.consumer().commit(policy(name)).property("auto.commit.interval.ms", interval);
        let (handle, _) = start(consumer, refusing(&[]));
        wait_until(name, || topic.committed() == 6);
        finish(&handle, 6);
    }
}

#[test]
fn under_every_policy_a_message_that_closed_the_consumer_comes_again() {
    let numbers = Topic::numbers(8, 1);
    let names = ["after-batch", "after-single", "before-batch", "before-single"];
    for name in
        names.iter().flat_map(|name| [name.to_string(), format!("{name}-async")]).chain(["auto".into()])
    {
        let topic = numbers.for_new_group();
        // The second consumer fails on its first message, so it must go back to the offset that it found.
        for expected in [&[0, 1, 2, 3][..], &[3]] {
            let consumer = topic.consumer().commit(policy(&name)).on_error(|_| Decision::Close);
            let (handle, seen) = start(consumer, refusing(&[3]));
            assert!(handle.join().unwrap_err().to_string().contains("offset 3"));
            assert_eq!((seen.all().as_slice(), topic.committed()), (expected, 3), "{name}");
        }
    }
}

#[test]
fn threads_run_callbacks_at_once_and_no_offset_passes_the_slowest() {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let (topic, gate) = (Topic::numbers(12, 1), Seen::new());
    let own = gate.clone();
    let (handle, seen) = start(topic.consumer().threads(4).commit(policy("after-single")), move |number| {
        MOST.fetch_max(RUNNING.fetch_add(1, SeqCst) + 1, SeqCst);
        wait_until("four run at once", || MOST.load(SeqCst) >= 4);
        wait_until("it is let go", || number != 4 || !own.all().is_empty());
        RUNNING.fetch_sub(1, SeqCst);
        Ok(())
    });
    wait_until("only the slow one is left", || seen.all().len() == 8 && RUNNING.load(SeqCst) == 1);
    assert_eq!(topic.committed(), 4);
    gate.note(()).unwrap();
    finish(&handle, 12);
    assert_eq!((topic.committed(), MOST.load(SeqCst), seen.all().len()), (12, 4, 12));
}

#[test]
fn with_threads_no_partition_is_committed_past_a_failed_message() {
    let topic = Topic::numbers(60, 3);
    let consumer = topic.consumer().threads(4).on_error(|_| Decision::Close);
    let (handle, first) = start(consumer, refusing(&[31]));
    handle.join().unwrap_err();
    assert_eq!(topic.commits()[&1], 10);
    let left = 60 - topic.committed() as u64;
    let (handle, second) = start(topic.consumer().threads(4), refusing(&[]));
    finish(&handle, left);
    assert!(second.all().contains(&31));
    assert!((0..60).all(|number| first.all().contains(&number) || second.all().contains(&number)));
}

#[test]
fn a_member_that_joins_takes_over_with_nothing_lost_or_repeated() {
    let topic = Topic::numbers(20, 2);
    let (first, seen_first) = start(topic.consumer(), refusing(&[]));
    until_read(&first, 20);
    let (second, seen_second) = start(topic.consumer(), refusing(&[]));
    let mut count = 20;
    wait_until("the second has a partition", || {
        topic.add([(count, 0), (count + 1, 1)]);
        count += 2;
        second.counts().read > 0
    });
    wait_until("all is committed", || topic.committed() == i64::from(count));
    for handle in [first, second] {
        finish(&handle, handle.counts().read);
    }
    let mut seen = [seen_first.all(), seen_second.all()].concat();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..count));
}

#[test]
fn the_offset_passes_a_transactions_marker() {
    let topic = Topic::new(1);
    kafka().transaction(&topic.name, &["0", "1"]).commit();
    let (handle, _) = start(topic.consumer().property("auto.commit.interval.ms", 100), refusing(&[]));
    wait_until("the marker is passed", || topic.committed() == 3);
    finish(&handle, 2);
}
