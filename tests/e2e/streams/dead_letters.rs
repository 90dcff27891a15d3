//! The `kafka` collector.

use dirtygate_tests::{Message, assert_has};

use super::{Stream, order};
use crate::is_id;

fn with_dead_letters(settings: &[(&str, &str)]) -> (Stream, String) {
    let stream = Stream::new(1);
    let topic = stream.kafka.topic_with(1, settings);
    stream.collect_to(&topic);
    (stream, topic)
}

#[test]
fn a_dead_letter_has_the_original_key_value_and_headers() {
    let (stream, topic) = with_dead_letters(&[]);
    let sent = [
        Message::new(order(1, true)).with_key("k-1").with_header("Trace", "t-1").with_header("Trace", "t-2"),
        Message::new(b"\xff\0\n").with_key(b"\xfe").with_header("binary", b"\xfd"),
        Message::new("=no key\r\n"),
    ];
    stream.produce(sent.clone());
    assert_eq!(stream.to_end(&[]).ok().counts(0, 3).summary().collected, 3);
    let letters = stream.kafka.read(&topic);
    assert_eq!(letters.len(), 3);
    for (letter, sent) in letters.iter().zip(&sent) {
        assert_eq!((&letter.key, &letter.value), (&sent.key, &sent.value));
        assert!(letter.headers.starts_with(&sent.headers), "{letter:?}");
    }
    let header = |name| letters[0].header(&format!("dirtygate.{name}")).unwrap();
    assert_eq!(["error_code", "field_name", "record_no"].map(header), ["type", "amount", "0"]);
    assert!(is_id(header("job_id")) && header("source") == format!("{}/0", stream.topic));
    assert_has(&stream.sandbox.dirtygate(&["report", "job.toml"]).run().ok().stdout, &["amount"]);
}

#[test]
fn a_masked_value_reaches_no_part_of_a_dead_letter() {
    let (stream, topic) = with_dead_letters(&[]);
    stream.edit("[columns]\n", "[columns]\ncard = { type = 'text', mask = 'all' }\n");
    let values = [r#"{"id":"x","card":"4111-secret"}"#, r#"{"card":"4111-secret""#];
    stream.produce(
        values.map(|value| Message::new(value).with_key("4111-secret").with_header("c", "4111-secret")),
    );
    let run = stream.to_end(&[]).ok().counts(0, 2).never_shows("secret");
    assert_eq!(run.summary().unrecoverable, 2);
    for letter in stream.kafka.read(&topic) {
        let headers = letter.headers.into_iter().map(|header| header.1);
        let parts = Vec::from_iter(headers.chain(letter.key).chain(letter.value)).concat();
        assert!(!String::from_utf8_lossy(&parts).contains("secret"));
    }
}

#[test]
fn an_entry_that_the_topic_refuses_counts_as_failed_alone() {
    let (stream, topic) = with_dead_letters(&[("cleanup.policy", "compact")]);
    let keyed = |id| Message::new(order(id, true)).with_key([id as u8]);
    stream.produce([keyed(0), Message::new("no key"), keyed(2)]);
    let run = stream.to_end(&["dirty-data.max-collect-failed-rows=-1"]).ok();
    assert_eq!((run.summary().collected, run.summary().collect_failed), (2, 1));
    assert_eq!(stream.kafka.values(&topic), [order(0, true), order(2, true)]);
}

#[test]
fn a_message_whose_entry_was_not_stored_is_read_again_after_the_stop() {
    let (stream, _) = with_dead_letters(&[("cleanup.policy", "compact")]);
    stream.produce([Message::new("no key")]);
    stream.to_end(&[]).stopped_by("max-collect-failed-rows");
    assert_eq!(stream.committed(), 0);
}

#[test]
fn an_entry_is_cut_to_fit_a_small_topic_and_the_others_are_whole() {
    let (stream, topic) = with_dead_letters(&[("max.message.bytes", "3000")]);
    let large = Message::new("x".repeat(5000)).with_header("trace", "t".repeat(5000));
    stream.produce([Message::new(order(0, true)), large, Message::new(order(2, true))]);
    let run = stream.to_end(&[]).ok();
    assert_eq!((run.summary().collected, run.summary().unrecoverable), (3, 1));
    let letters = stream.kafka.read(&topic);
    let mut numbers =
        Vec::from_iter(letters.iter().map(|letter| letter.header("dirtygate.record_no").unwrap()));
    numbers.sort_unstable();
    assert_eq!(numbers, ["0", "1", "2"]);
}

#[test]
fn a_missing_dead_letter_topic_is_named_before_anything_is_read() {
    let stream = Stream::new(1);
    stream.collect_to("no-such-letters");
    stream.orders(0..5, 1);
    stream.to_end(&[]).exits(2).counts(0, 0).says(&["kafka.topic", "no topic no-such-letters"]);
}

#[test]
fn another_state_folder_replays_nothing_unless_the_run_is_named() {
    let (stream, _) = with_dead_letters(&[]);
    let clean = stream.kafka.topic(1);
    stream.write_to(&clean);
    stream.pattern(0, ".xx");
    let job_id = stream.to_end(&["state-dir=a"]).ok().summary().job_id.clone();
    stream.edit("decimal(10,2)", "text");
    let replay = |state_dir: &str| {
        stream.sandbox.dirtygate(&["replay", "job.toml"]).set(&[format!("state-dir={state_dir}")])
    };
    stream.to_end(&["state-dir=b"]).ok();
    for state_dir in ["b", "new"] {
        replay(state_dir).run().exits(2).says(&[&format!("--job-id {job_id}")]);
    }
    for written in [2, 0] {
        replay("new").args(&["--job-id", &job_id]).run().ok().counts(written, 0);
    }
    assert_eq!(stream.kafka.values(&clean).len(), 3);
}
