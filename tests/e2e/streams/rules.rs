//! Rules on a stream.

use dirtygate_tests::Message;

use super::{Stream, close, order};

#[test]
fn a_reference_is_read_again_and_one_that_is_gone_stops_the_job() {
    let stream = Stream::new(1);
    let rules = "[rules]\nsmall = 'id < 100'\nknown = { columns = 'id', references = { path = 'ids.csv', refresh = '1ms' } }";
    stream.edit("[writer]", &format!("{rules}\n[writer]"));
    let produce = |ids: &[u64]| stream.produce(ids.iter().map(|&id| Message::new(order(id, false))));
    stream.sandbox.write("ids.csv", "id\n1\n100\n");
    let mut job = stream.job().spawn();
    produce(&[1, 2, 100]);
    stream.until_committed(&mut job, 3);
    stream.sandbox.write("ids.csv", "id\n2\n3\n");
    produce(&[1, 2]);
    stream.until_committed(&mut job, 5);

    std::fs::remove_file(stream.sandbox.path("ids.csv")).unwrap();
    produce(&[3]);
    job.wait().exits(1).counts(2, 3).says(&["rule \"known\" can't read its reference"]);
    stream.sandbox.write("ids.csv", "id\n3\n");
    stream.to_end(&[]).ok().counts(1, 0);
    assert_eq!(stream.ids(), [1, 2, 3]);
    let codes: Vec<_> = stream.sandbox.entries().into_iter().map(|entry| entry.error_code).collect();
    assert_eq!(codes, ["reference", "rule", "reference"]);
}

#[test]
fn unique_is_refused_by_name_and_a_schemas_is_not_enforced() {
    let stream = Stream::new(1);
    stream.to_end(&["rules.once.unique=id"]).exits(2).says(&["rule \"once\"", "unique", "stream"]);
    stream.sandbox.write("schema.json", r#"{"fields": [{"name": "id"}], "primaryKey": "id"}"#);
    stream.produce([1, 1].map(|id| Message::new(order(id, false))));
    let mut job = stream.job().set(&["schema=schema.json"]).spawn();
    stream.until_committed(&mut job, 2);
    close(job).ok().counts(2, 0).says(&["not enforced: the uniqueness of primaryKey"]);
}
