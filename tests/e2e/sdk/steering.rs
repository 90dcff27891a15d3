//! Pausing and closing, by a handle and over HTTP.

use std::time::Duration;

use dirtygate::ErrorKind;
use dirtygate::sdk::{CommitPolicy, Status};
use dirtygate_tests::{assert_has, wait_until};

use super::{Seen, Topic, finish, refusing, start, until_read};
use crate::control::Control;

/// A callback that stays in message 1 until the gate has a note.
fn held_at_1(gate: &Seen<()>) -> impl Fn(i32) -> Result<(), dirtygate::sdk::BoxError> + use<> {
    let gate = gate.clone();
    move |number| {
        wait_until("it is let go", || number != 1 || !gate.all().is_empty());
        Ok(())
    }
}

#[test]
fn a_pause_longer_than_max_poll_interval_resumes_cleanly() {
    let topic = Topic::numbers(4, 2);
    let consumer =
        topic.consumer().property("max.poll.interval.ms", 2000).property("session.timeout.ms", 2000);
    let (handle, seen) = start(consumer.property("heartbeat.interval.ms", 200), refusing(&[]));
    let server = handle.serve("127.0.0.1:0", None).unwrap();
    let control = Control(server.address());
    let number = |key: &str| control.status()[key].as_u64().unwrap();
    until_read(&handle, 4);
    handle.pause();
    let (turns, since) = (number("times"), number("lastAliveTime"));
    wait_until("the poll in hand is over", || number("times") > turns);
    topic.add([(4, 0), (5, 1)]);
    wait_until("the interval has passed twice", || number("lastAliveTime") > since + 4000);
    assert_eq!((handle.status(), seen.all().len()), (Status::Paused, 4));
    assert_has(&control.ok("GET /metrics"), &["partition=\"0\"}", "partition=\"1\"}"]);
    handle.rerun();
    finish(&handle, 6);
    assert_eq!((seen.all().len(), topic.committed()), (6, 6));
}

#[test]
fn close_finishes_and_commits_the_batch_in_hand() {
    let (topic, gate) = (Topic::numbers(9, 1), Seen::new());
    let (handle, seen) = start(topic.consumer().max_poll_records(3), held_at_1(&gate));
    wait_until("it is in the callback", || seen.all().len() == 2);
    assert_eq!(handle.status(), Status::Running);
    handle.clone().close();
    assert_eq!(handle.status(), Status::Closing);
    gate.note(()).unwrap();
    assert_eq!((handle.join().unwrap().written, handle.join().unwrap().written), (3, 3));
    assert_eq!((handle.status(), topic.committed()), (Status::Closed, 3));
}

#[test]
fn a_forced_close_waits_for_no_callback_and_commits_nothing_more() {
    let (topic, gate) = (Topic::numbers(9, 1), Seen::new());
    let (handle, seen) = start(topic.consumer().commit(CommitPolicy::after().single()), held_at_1(&gate));
    wait_until("it is in the callback", || seen.all().len() == 2);
    handle.force_close();
    assert_eq!((handle.join().unwrap().written, handle.status()), (1, Status::Closed));
    gate.note(()).unwrap();
    wait_until("the callback is dropped", || std::sync::Arc::strong_count(&gate.0) == 1);
    assert_eq!((seen.all(), topic.committed()), (vec![0, 1], 1));
}

#[test]
fn the_routes_steer_a_consumer_and_show_its_lag() {
    let topic = Topic::numbers(3, 1);
    let consumer = topic.consumer().pause_between_batches(Duration::from_millis(1));
    let (handle, _) = start(consumer, refusing(&[1]));
    assert_eq!(handle.serve("0.0.0.0:0", None).err().unwrap().kind(), ErrorKind::Config);
    let server = handle.serve("127.0.0.1:0", None).unwrap();
    let control = Control(server.address());
    let lag = |count| {
        let sample = format!("dirtygate_lag_messages{{topic=\"{}\",partition=\"0\"}} {count}\n", topic.name);
        wait_until(&sample, || control.ok("GET /metrics").contains(&sample));
    };
    lag(0);
    assert_has(&control.ok("POST /v1/pause"), &["PAUSED", "\"consumedObjects\":3"]);
    let turns = control.status()["times"].clone();
    wait_until("the poll in hand is over", || control.status()["times"] != turns);
    topic.add([(3, 0), (4, 0)]);
    lag(2);
    assert_has(&control.metrics(), &["\nflinkx_DirtyData_count 1\n"]);
    control.ok("GET /v1/rerun");
    lag(0);
    control.ok("GET /v1/close");
    assert_eq!(handle.join().unwrap().read, 5);
    assert_eq!(control.status()["status"], "CLOSED");
}
