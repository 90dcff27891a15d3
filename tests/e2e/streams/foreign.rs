//! Messages that another client wrote.

use super::{Stream, order};

/// A job to a topic and a dead-letter topic, and those two.
fn between_topics() -> (Stream, String, String) {
    let stream = Stream::new(1);
    let [clean, dirty] = [1, 1].map(|partitions| stream.kafka.topic(partitions));
    stream.write_to(&clean);
    stream.collect_to(&dirty);
    (stream, clean, dirty)
}

/// An order of exactly `len` bytes.
fn large_order(len: usize, amount: &str) -> String {
    let start = format!(r#"{{"id":1,"amount":{amount},"note":""#);
    format!("{start}{}\"}}", "n".repeat(len - start.len() - 2))
}

fn framed(payload: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0, 0, 0, 1, 7], payload.as_ref()].concat()
}

#[test]
fn a_header_whose_name_is_not_utf8_is_kept_all_the_way() {
    let (stream, clean, dirty) = between_topics();
    for id in [0, 1] {
        stream.kafka.kcat_produce(&stream.topic, order(id, id == 1), &[b"caf\xe9=1", b"null"]);
    }
    stream.to_end(&[]).ok().counts(1, 1);
    let headers = r"caf\xe9=1,null=NULL";
    assert!(stream.kafka.kcat_headers(&dirty)[0].starts_with(headers));

    let sandbox = &stream.sandbox;
    sandbox.dirtygate(&["export", "job.toml", "--to", "fix.jsonl"]).run().ok();
    sandbox.write("fix.jsonl", sandbox.read("fix.jsonl").replace("bad", "2.50"));
    sandbox.dirtygate(&["replay", "job.toml", "--from", "fix.jsonl"]).run().ok().counts(1, 0);
    assert_eq!(stream.kafka.kcat_headers(&clean), [headers; 2]);
}

#[test]
fn a_message_as_large_as_a_default_topic_takes_is_written() {
    let (stream, clean, _) = between_topics();
    let value = large_order(1_010_000, "1.50");
    stream.kafka.kcat_produce(&stream.topic, &value, &[]);
    stream.to_end(&[]).ok().counts(1, 0);
    assert!(stream.kafka.values(&clean) == [value]);
}

#[test]
fn a_dead_letter_that_is_too_large_is_cut_and_never_replayed() {
    let (stream, clean, dirty) = between_topics();
    let values = [1_010_000, 1_048_400].map(|len| large_order(len, r#""bad""#));
    for value in &values {
        stream.kafka.kcat_produce(&stream.topic, value, &[]);
    }
    let run = stream.to_end(&[]).ok().counts(0, 2);
    assert_eq!((run.summary().collected, run.summary().unrecoverable), (2, 1));
    let letters = stream.kafka.read(&dirty);
    assert!(letters[0].text() == values[0]);
    assert!(letters[1].text().len() < values[1].len() && values[1].starts_with(letters[1].text()));
    assert!(letters[1].header("dirtygate.attributes").unwrap().contains(r#""cut":"true""#));

    stream.edit("decimal(10,2)", "text");
    stream.sandbox.dirtygate(&["replay", "job.toml"]).run().says(&["too large to be stored whole"]);
    assert!(stream.kafka.values(&clean) == values[..1]);
}

#[test]
fn json_in_schema_registrys_framing_is_read_and_other_payloads_are_named() {
    let (stream, clean, dirty) = between_topics();
    let [avro, protobuf] = [&b"\x02\x08\xc3\x28"[..], b"\0\x08\x01\x12\x041.50"].map(framed);
    let values = [framed(order(0, false)), order(1, false).into(), framed(order(2, true)), avro, protobuf];
    for value in &values {
        stream.kafka.kcat_produce(&stream.topic, value, &[]);
    }
    stream.to_end(&[]).ok().counts(2, 3);
    let letters = stream.kafka.read(&dirty);
    assert!(letters.iter().map(|letter| letter.value.as_ref().unwrap()).eq(&values[2..]));
    assert_eq!(letters[0].header("dirtygate.field_name"), Some("amount"));
    for letter in &letters[1..] {
        let why = letter.header("dirtygate.error_message").unwrap();
        assert!(why.contains("Avro or Protobuf") && why.contains("schema id 263"), "{why}");
    }

    stream.edit("decimal(10,2)", "text");
    stream.sandbox.dirtygate(&["replay", "job.toml"]).run().exits(5).counts(1, 2);
    assert_eq!(stream.kafka.values(&clean), [order(0, false), order(1, false), order(2, true)]);
}
