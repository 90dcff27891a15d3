//! Errors that a real broker can't be asked for.

use dirtygate_tests::{KafkaClient, Message};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Code};

use super::{Stream, clean_ids, close, distinct, order};

type Cluster = MockCluster<'static, DefaultProducerContext>;

/// Twenty orders wait in `in`. The mock's groups are slow to form, so the partition is fixed.
fn mock() -> (Cluster, Stream) {
    let cluster = MockCluster::new(1).unwrap();
    ["in", "out"].into_iter().for_each(|topic| cluster.create_topic(topic, 1, 1).unwrap());
    let stream = Stream::on(&KafkaClient { brokers: cluster.bootstrap_servers() }, "in".into());
    stream.edit("[reader]\n", "[reader]\npartitions = [0]\n");
    stream.orders(0..20, 1);
    (cluster, stream)
}

#[test]
fn passing_errors_lose_and_repeat_nothing() {
    let (cluster, stream) = mock();
    stream.write_to("out");
    let [no_leader, no_coordinator, cut] = [
        Code::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
        Code::RD_KAFKA_RESP_ERR__TRANSPORT,
    ];
    cluster.request_errors(Api::Fetch, &[no_leader, cut]);
    cluster.request_errors(Api::ListOffsets, &[no_leader]);
    cluster.request_errors(Api::OffsetFetch, &[Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS]);
    cluster.request_errors(Api::Produce, &[no_leader, Code::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, cut]);
    cluster.request_errors(Api::OffsetCommit, &[no_coordinator, cut, no_coordinator, no_coordinator]);
    stream.to_end(&[]).ok().counts(18, 2);
    assert_eq!(
        stream.kafka.values("out"),
        Vec::from_iter(clean_ids(0..20).iter().map(|&id| order(id, false)))
    );
    assert_eq!(stream.committed(), 20);
}

#[test]
fn a_writer_that_is_not_authorised_fails_the_job_and_blames_no_record() {
    let (cluster, stream) = mock();
    stream.write_to("out");
    cluster.request_errors(Api::Produce, &[Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED; 20]);
    stream.to_end(&[]).exits(1).counts(0, 0).says(&["uthorization"]);
    assert_eq!(stream.committed(), 0);
}

#[test]
fn a_reader_that_is_not_authorised_fails_the_job() {
    let (cluster, stream) = mock();
    cluster.request_errors(Api::Fetch, &[Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED; 20]);
    stream.job().run().exits(1).says(&["uthorization"]);
}

#[test]
fn a_stream_whose_commits_are_refused_does_not_run_on_for_ever() {
    let (cluster, stream) = mock();
    cluster.request_errors(Api::OffsetCommit, &[Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED; 2000]);
    stream.job().set(&["reader.retry-for=1s"]).run().exits(1).says(&["can't commit offsets"]);
}

#[test]
fn a_short_outage_is_ridden_out_and_a_long_one_is_exit_1() {
    let (cluster, stream) = mock();
    let mut job = stream.job().spawn();
    stream.until_committed(&mut job, 20);
    cluster.broker_down(1).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(1));
    cluster.broker_up(1).unwrap();
    stream.orders(20..30, 1);
    stream.until_committed(&mut job, 30);
    close(job).ok().counts(27, 3);

    stream.orders(30..40, 1);
    let mut job = stream.job().set(&["reader.retry-for=2s"]).spawn();
    stream.until_committed(&mut job, 40);
    cluster.broker_down(1).unwrap();
    job.wait().exits(1).says(&["out of reach"]);
}

#[test]
fn a_dead_letter_topic_that_is_down_for_a_while_gets_every_entry() {
    let (cluster, stream) = mock();
    stream.collect_to("out");
    cluster.request_errors(Api::Produce, &[Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED; 2]);
    assert_eq!(stream.to_end(&[]).ok().summary().collected, 2);
    assert_eq!(stream.kafka.values("out"), [order(9, true), order(19, true)]);
}

#[test]
fn the_last_commit_outlasts_a_rebalance_or_says_what_comes_again() {
    for (refusals, committed) in [(3, 20), (2000, 0)] {
        let (cluster, stream) = mock();
        let rebalancing = vec![Code::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS; refusals];
        cluster.request_errors(Api::OffsetCommit, &rebalancing);
        let run = stream.to_end(&["checkpoint-interval=1h"]).ok();
        assert_eq!(stream.committed(), committed);
        assert_eq!(run.stderr.contains("offsets 0 to 19 of in/0 were handled"), committed == 0, "{run}");
    }
}

#[test]
fn a_batch_refused_for_no_foreseen_reason_is_sent_again_with_a_warning() {
    let (cluster, stream) = mock();
    stream.write_to("out");
    cluster.request_errors(Api::Produce, &[Code::RD_KAFKA_RESP_ERR_INVALID_RECORD]);
    let in_one_batch = "writer.properties.linger.ms=1000";
    stream.to_end(&[in_one_batch]).ok().counts(18, 2).says(&["refused a whole batch"]);
    assert_eq!(stream.kafka.values("out").len(), 18);
}

#[test]
fn each_key_ends_with_its_last_value_when_a_batch_is_refused_with_later_ones_on_their_way() {
    let (cluster, stream) = mock();
    stream.write_to("out");
    stream.produce((20..60).map(|id| Message::new(order(id, false)).with_key(format!("{}", id % 7)).on(0)));
    let taken = Code::RD_KAFKA_RESP_ERR_NO_ERROR;
    cluster.request_errors(Api::Produce, &[taken, taken, Code::RD_KAFKA_RESP_ERR_INVALID_RECORD]);
    let settings = [
        "reader.properties.max.poll.records=3",
        "writer.properties.batch.num.messages=10",
        "writer.properties.linger.ms=200",
        "writer.properties.enable.idempotence=false",
    ];
    stream.to_end(&settings).ok().counts(58, 2).says(&["refused a whole batch"]);
    let written = stream.kafka.read("out");
    assert_eq!(distinct(written.iter().map(Message::text)).len(), 58);
    for id in 53..60 {
        let last = written.iter().rfind(|message| message.key == Some(format!("{}", id % 7).into()));
        assert_eq!(last.unwrap().text(), order(id, false));
    }
}
