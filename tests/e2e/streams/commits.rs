//! When offsets move, and when they must not.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use dirtygate_tests::{Background, MysqlServer, free_port};

use super::{Stream, clean_ids, close};

const TABLE: &str = "chunjun_dirty_data";

/// A job that has written 40 orders, and whose collector went down after the first 20.
fn with_collector_down(settings: &[&str]) -> (Stream, MysqlServer, Background) {
    let (stream, mut server) = (Stream::new(1), MysqlServer::start());
    stream.edit("output-type = 'csv'", "output-type = 'mysql'");
    let job = stream.job().set(&server.settings("dirty-data.jdbc"));
    let mut job = job.set(&["reader.partitions=0", "writer.roll-bytes=1"]).set(settings).spawn();
    stream.orders(0..20, 1);
    stream.until_committed(&mut job, 20);
    server.kill();
    stream.orders(20..40, 1);
    job.until("it has gone on", |_| stream.ids() == clean_ids(0..40));
    (stream, server, job)
}

#[test]
fn offsets_wait_for_a_collector_that_is_down() {
    let (stream, mut server, mut job) = with_collector_down(&[]);
    // Time for ten commits that must not happen.
    thread::sleep(Duration::from_secs(1));
    assert!(stream.committed() < 30);
    server.restart();
    stream.until_committed(&mut job, 40);
    assert_eq!(server.count(TABLE), 4);
    close(job).ok().counts(36, 4);
}

#[test]
fn a_spool_that_vanishes_with_its_machine_loses_no_entry() {
    let (stream, mut server, job) = with_collector_down(&[]);
    close(job);
    std::fs::remove_dir_all(stream.sandbox.path(".dirtygate")).unwrap();
    server.restart();
    stream.job().set(&server.settings("dirty-data.jdbc")).set(&["reader.stop-at-end=true"]).run().ok();
    assert_eq!(server.count(TABLE), 4);
}

#[test]
fn a_durable_spool_lets_offsets_move_and_is_delivered_by_the_next_run() {
    let (stream, mut server, mut job) = with_collector_down(&["dirty-data.spool-is-durable=true"]);
    stream.until_committed(&mut job, 40);
    job.kill();
    server.restart();
    stream.job().set(&server.settings("dirty-data.jdbc")).set(&["reader.stop-at-end=true"]).run().ok();
    assert_eq!((server.count(TABLE), stream.ids()), (4, clean_ids(0..40)));
}

/// A job's control routes.
struct Control(u16);

impl Control {
    fn start(stream: &Stream, settings: &[&str]) -> (Self, Background) {
        let port = free_port();
        let mut job = stream.job().set(&[format!("control.listen=127.0.0.1:{port}")]).set(settings).spawn();
        job.until("it has partitions", |job| job.stderr().contains(&format!("{}/0", stream.topic)));
        (Self(port), job)
    }

    fn get(&self, route: &str) -> String {
        let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", self.0)).unwrap(), String::new());
        let request =
            format!("GET {route} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nConnection: close\r\n\r\n", self.0);
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer
    }

    fn pause(&self) {
        self.get("/v1/pause");
        // A poll that is under way may still take messages.
        thread::sleep(Duration::from_secs(1));
    }
}

#[test]
fn a_pause_longer_than_the_poll_interval_resumes_cleanly() {
    let stream = Stream::new(3);
    // Partition 0 is read in this run before the pause, 1 only in an earlier run, and 2 never.
    stream.orders(0..10, 2);
    stream.to_end(&[]).ok();
    let (control, mut job) = Control::start(&stream, &["reader.properties.max.poll.interval.ms=4000"]);
    stream.orders(10..20, 1);
    stream.until_committed(&mut job, 20);
    control.pause();
    stream.orders(20..50, 3);
    thread::sleep(Duration::from_secs(5));
    assert!(control.get("/v1/status").contains("PAUSED") && stream.committed() == 20);
    control.get("/v1/rerun");
    stream.until_committed(&mut job, 50);
    control.get("/v1/close");
    let run = job.wait().ok().counts(36, 4);
    assert_eq!(run.stderr.matches(&format!("{}/0", stream.topic)).count(), 1, "it left the group\n{run}");
    assert_eq!(stream.ids(), clean_ids(0..50));
}

#[test]
fn a_paused_job_stays_paused_through_rebalances_and_misses_nothing() {
    let stream = Stream::new(2);
    let (control, mut job) = Control::start(&stream, &[]);
    stream.orders(0..10, 2);
    stream.until_committed(&mut job, 10);
    control.pause();
    stream.orders(10..20, 2);
    let mut other = stream.member("other").spawn();
    stream.until_committed(&mut other, 15);
    close(other).ok();
    job.until("it has both partitions again", |job| job.stderr().matches("reading ").count() >= 3);
    stream.orders(20..30, 2);
    assert_eq!(stream.committed(), 15);
    control.get("/v1/rerun");
    stream.until_committed(&mut job, 30);
    close(job).ok();
    assert_eq!(stream.ids(), clean_ids(0..30));
}

#[test]
fn a_gap_that_opens_under_a_running_job_fails_it() {
    let stream = Stream::new(1);
    let (control, mut job) = Control::start(&stream, &[]);
    stream.orders(0..3, 1);
    stream.until_committed(&mut job, 3);
    control.pause();
    stream.orders(3..8, 1);
    stream.kafka.delete_before(&stream.topic, 0, 6);
    control.get("/v1/rerun");
    job.wait().exits(1).says(&["offsets 3 to 5"]);
}
