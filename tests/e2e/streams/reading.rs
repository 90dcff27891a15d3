//! Formats, and where reading starts and ends.

use dirtygate_tests::{Message, assert_has};
use serde_json::json;

use super::{Stream, clean_ids, close, order};
use crate::{COLUMNS, record_numbers};

#[test]
fn each_json_message_is_written_stored_or_skipped() {
    let stream = Stream::new(1);
    let values = [order(1, false), order(2, true), "{\"id\":".into(), "{\n \"id\": 4\n}\n".into()];
    stream.produce(values.iter().map(Message::new).chain([Message::tombstone("1"), Message::new(b"\xff")]));
    let run = stream.to_end(&[]).ok().counts(2, 3);
    assert_eq!((run.summary().skipped, stream.committed()), (1, 6));
    assert_eq!(stream.sandbox.read("clean.csv"), "id,amount\n1,1.50\n4,\n");
    let entries = stream.sandbox.entries();
    assert_eq!(record_numbers(&entries), [1, 2, 5]);
    assert_eq!(Vec::from_iter(entries.iter().map(|it| &it.error_code)), ["type", "syntax", "encoding"]);
    assert_eq!((&entries[0].dirty_data, &entries[0].source), (&values[1], &format!("{}/0", stream.topic)));
    assert_eq!(entries[2].bytes(), b"\xff");
}

#[test]
fn a_message_of_several_lines_is_one_line_of_json_lines() {
    let stream = Stream::new(1);
    stream.produce([Message::new("{\n \"id\": 4,\r\n \"tags\": [\n1,\n2]\n}\n")]);
    stream.to_end(&["writer.path=clean.jsonl"]).ok().counts(1, 0);
    assert_eq!(stream.sandbox.json_lines("clean.jsonl")[0]["tags"], json!([1, 2]));
}

#[test]
fn a_csv_message_is_one_row_of_the_declared_columns() {
    let stream = Stream::new(1);
    stream.produce(["1,9.50", "2,x", "3,1,1", "\"4\",\n", "5,1\n6,1", "7,\"1", "8,2\r\n"].map(Message::new));
    stream.to_end(&["reader.format=csv"]).ok().counts(3, 4);
    assert_eq!(stream.sandbox.read("clean.csv"), "id,amount\n1,9.50\n4,\n8,2\n");
    assert_eq!(record_numbers(&stream.sandbox.entries()), [1, 2, 4, 5]);
}

#[test]
fn a_text_message_is_one_untouched_column() {
    let stream = Stream::new(1);
    stream.edit(COLUMNS, "message = 'varchar(12)'");
    stream.produce(["a,\"b\"\nc", "far too long to fit", "\"q\"", "end\n"].map(Message::new));
    stream.to_end(&["reader.format=text"]).ok().counts(3, 1);
    assert_eq!(stream.sandbox.rows("clean.csv").concat(), ["message", "a,\"b\"\nc", "\"q\"", "end\n"]);
}

#[test]
fn empty_and_oversized_messages_cost_one_record_each() {
    for format in ["json", "csv", "zhuge"] {
        let stream = Stream::new(1);
        stream.produce(["", " ", &"9".repeat(5000)].map(Message::new));
        let run = stream.to_end(&[&format!("reader.format={format}"), "reader.max-record-bytes=1024"]).ok();
        assert_eq!((run.summary().written, stream.committed()), (0, 3), "{run}");
        assert_eq!(stream.sandbox.entries().pop().unwrap().error_code, "too-large");
    }
}

fn zhuge() -> Stream {
    let stream = Stream::new(1);
    stream.edit(COLUMNS, "'$eid' = 'text'\n_price = 'decimal(6,2)'\n'usr.did' = 'text not null'");
    stream.edit("[reader]\n", "drop-undeclared = true\n[reader]\nformat = 'zhuge'\n");
    let event = |name, price| json!({"dt": "evt", "pr": {"$eid": name, "_price": price}});
    let session = json!({"dt": "ss", "pr": {}});
    let data = [event("view", "1.25"), event("buy", "free"), session, event("pay", "x"), event("rate", "2")];
    let message = json!({"app_id": 7, "data": data, "usr": {"did": "d-1"}});
    stream.produce([message.to_string(), r#"{"data":[]}"#.into(), r#"{"data":3}"#.into()].map(Message::new));
    stream
}

const ZHUGE_CLEAN: &str = "$eid,_price,usr.did\nview,1.25,d-1\nrate,2,d-1\n";

#[test]
fn one_bad_zhuge_object_does_not_cost_the_others() {
    let stream = zhuge();
    assert_eq!(stream.to_end(&[]).ok().counts(2, 3).summary().skipped, 2);
    assert_eq!(stream.sandbox.read("clean.csv"), ZHUGE_CLEAN);
    let entries = stream.sandbox.entries();
    assert_ne!(entries[0].entry_id, entries[1].entry_id);
    let stored: serde_json::Value = serde_json::from_str(&entries[0].dirty_data).unwrap();
    assert_eq!(stored["data"], json!([{"dt": "evt", "pr": {"$eid": "buy", "_price": "free"}}]));
    assert_eq!(stored["app_id"], 7);
}

#[test]
fn fixed_zhuge_objects_are_replayed_once_into_a_file_of_their_own() {
    for file in ["fix.csv", "fix.jsonl"] {
        let stream = zhuge();
        let sandbox = &stream.sandbox;
        stream.to_end(&[]).ok();
        sandbox.dirtygate(&["export", "job.toml", "--to", file]).run().ok();
        sandbox.write(file, sandbox.read(file).replace("free", "0.50"));
        for written in [1, 0] {
            sandbox.dirtygate(&["replay", "job.toml", "--from", file]).run().exits(5).counts(written, 2);
        }
        assert_eq!(stream.files(), ["clean.1.csv", "clean.csv"]);
        assert_eq!(sandbox.read("clean.csv"), ZHUGE_CLEAN);
        assert_eq!(sandbox.read("clean.1.csv"), "$eid,_price,usr.did\nbuy,0.50,d-1\n");
    }
}

#[test]
fn a_stop_inside_a_zhuge_message_goes_on_at_its_next_object() {
    let stream = zhuge();
    stream.to_end(&["dirty-data.max-rows=1"]).stopped_by("max-rows").counts(1, 1);
    stream.reset(&[]).ok();
    stream.to_end(&[]).ok().counts(1, 2);
}

#[test]
fn a_second_run_reads_only_what_is_new_and_a_dry_run_commits_nothing() {
    let stream = Stream::new(3);
    stream.to_end(&[]).ok().counts(0, 0);
    stream.orders(0..30, 3);
    stream.to_end(&[]).ok().counts(27, 3);
    stream.orders(30..40, 2);
    stream.job().args(&["--dry-run"]).set(&["reader.stop-at-end=true"]).run().ok().counts(9, 1);
    assert_eq!(stream.committed(), 30);
    stream.to_end(&[]).ok().counts(9, 1);
    assert_eq!(stream.ids(), clean_ids(0..40));
}

#[test]
fn start_places_only_a_partition_with_no_committed_offset() {
    let stream = Stream::new(2);
    let at = |id: u64| Message { timestamp: Some(id as i64 * 1000), ..Message::new(order(id, false)) };
    stream.produce((1..=6).map(at).chain([at(1).on(1)]));
    for (start, read) in [("earliest", 7), ("latest", 0), ("0:4", 3), ("1970-01-01T00:00:03Z", 4)] {
        let group = format!("reader.group={}", stream.kafka.unique("group"));
        stream.to_end(&[&group, &format!("reader.start={start}")]).ok().counts(read, 0);
    }
    stream.to_end(&["reader.start=latest"]).ok().counts(0, 0);
    stream.orders(0..4, 2);
    stream.to_end(&["reader.start=latest"]).ok().counts(4, 0);
}

#[test]
fn fixed_partitions_are_read_and_no_others() {
    let stream = Stream::new(3);
    stream.orders(0..9, 3);
    stream.to_end(&["reader.partitions=0,2"]).ok();
    assert_eq!(stream.ids(), [0, 2, 3, 5, 6, 8]);
    assert_eq!(stream.kafka.committed(&stream.group, &stream.topic), [(0, 3), (2, 3)].into());
    stream.to_end(&["reader.partitions=3"]).exits(2).says(&["no partition 3"]);
}

#[test]
fn several_topics_end_even_where_a_transaction_is_last() {
    let stream = Stream::new(1);
    let other = stream.kafka.topic(2);
    stream.orders(0..2, 1);
    stream.kafka.transaction(&other, &[order(2, false)]).commit();
    stream.kafka.transaction(&other, &[order(3, false)]).abort();
    stream.to_end(&[&format!("reader.topic={},{other}", stream.topic)]).ok();
    assert_eq!(stream.ids(), [0, 1, 2]);
}

#[test]
fn a_gap_left_by_retention_fails_until_it_is_skipped() {
    let stream = Stream::new(1);
    stream.orders(0..3, 1);
    stream.to_end(&[]).ok();
    stream.orders(3..8, 1);
    stream.kafka.delete_before(&stream.topic, 0, 6);
    stream.to_end(&[]).exits(1).says(&["offsets 3 to 5", "--skip-gaps"]);
    stream.reset(&[]).ok();
    stream.to_end(&["reader.partitions=0"]).exits(1).says(&["offsets 3 to 5"]);
    stream.reset(&["--skip-gaps"]).ok();
    stream.to_end(&[]).ok();
    assert_eq!(stream.ids(), [0, 1, 2, 6, 7]);
}

#[test]
fn a_closed_stream_settles_commits_and_exits_0() {
    let stream = Stream::new(2);
    let mut job = stream.job().spawn();
    stream.orders(0..20, 2);
    stream.until_committed(&mut job, 20);
    close(job).ok().counts(18, 2);
    assert_eq!(stream.ids(), clean_ids(0..20));
}

#[test]
fn a_wrong_topic_broker_or_property_is_named() {
    let stream = Stream::new(1);
    stream.to_end(&["reader.topic=no-such-topic"]).exits(1).says(&["no-such-topic"]);
    stream.to_end(&["reader.properties.sesion.timeout.ms=1"]).exits(2).says(&["sesion.timeout.ms"]);
    let nobody = format!("127.0.0.1:{}", dirtygate_tests::free_port());
    let run = stream.to_end(&[&format!("reader.brokers={nobody}"), "reader.retry-for=1s"]).exits(1);
    assert_has(run.summary().error.as_ref().unwrap(), &[&nobody, "refused"]);
}
