//! What a callback gets, and from where.

use dirtygate::ErrorKind;
use dirtygate::sdk::{BigDecimal, Consumer, Data, Decode, Event, Json, Platform, Start, User};
use dirtygate_tests::{Message, wait_until};

use super::{Seen, Topic, finish, kafka, refusing, start, zhuge};

const EVENT: &str = r#"{"dt":"evt","pr":{"$eid":"购买","$ct":1591262647000,"$cuid":"ada","$uuid":"u-1",
    "$sid":1591262640000,"$zg_zgid":"42","_price":12345678901234567890.10,"_tax":"0.10","_count":"3",
    "_whole":2.0,"_gift":"TRUE","_note":null,"_size":"large","_huge":1e999999999}}"#;
const VIEW: &str = r#"{"dt":"evt","pr":{"$eid":"view"}}"#;
const USER: &str = r#"{"dt":"usr","pr":{"$cuid":"bob","_city":"Atlantis"}}"#;
const PLATFORM: &str =
    r#"{"dt":"pl","pr":{"$br":"Acme","$dv":"A1","$rs":"640x480","$lang":"zh","$imei":null}}"#;
const SESSION: &str = r#"{"dt":"ss","pr":{}}"#;

/// Six records: five objects and a tombstone.
fn objects() -> Topic {
    let topic = Topic::of([zhuge(&[EVENT, SESSION, USER]), zhuge(&[PLATFORM, VIEW])]);
    kafka().produce(&topic.name, [Message::tombstone("gone")]);
    topic
}

/// Every `T` of `objects`, once it is known to be the same one at a time and in batches.
fn take<T: Decode + Clone + std::fmt::Debug>(topic: &Topic) -> Vec<T> {
    let (singles, batches) = (Seen::new(), Seen::new());
    let (one, other) = (singles.clone(), batches.clone());
    let handles = [
        topic.for_new_group().consumer().consume(move |value: &T| one.note(value.clone())),
        topic.for_new_group().consumer().consume_batches(move |values: &[T]| other.note(values.to_vec())),
    ];
    for handle in handles {
        let counts = finish(&handle.unwrap(), 6);
        assert_eq!((counts.written, counts.dirty), (singles.all().len() as u64, 0));
    }
    assert!(batches.all().iter().all(|batch| !batch.is_empty()));
    assert_eq!(format!("{:?}", singles.all()), format!("{:?}", batches.all().concat()));
    singles.all()
}

#[test]
fn a_callback_gets_only_its_kind_one_at_a_time_or_in_batches() {
    let topic = objects();
    assert_eq!(take::<Event>(&topic).iter().map(Event::name).collect::<Vec<_>>(), ["购买", "view"]);
    assert_eq!(take::<User>(&topic).iter().map(|user| user.cuid()).collect::<Vec<_>>(), ["bob"]);
    assert_eq!(take::<Platform>(&topic).iter().map(Platform::brand).collect::<Vec<_>>(), ["Acme"]);
    let mixed = take::<Data>(&topic);
    assert!(matches!(mixed[..], [Data::Event(_), Data::User(_), Data::Platform(_), Data::Event(_)]));
}

#[test]
fn getters_and_typed_properties_read_strings_and_numbers_alike() {
    let [Data::Event(event), _, Data::Platform(platform), Data::Event(view)] = &take(&objects())[..] else {
        panic!("the kinds are wrong");
    };
    let texts = [event.cuid(), event.uuid(), event.session_id(), event.ip(), event.user_agent()];
    assert_eq!(texts, ["ada", "u-1", "1591262640000", "192.0.2.7", "Lantern/2"]);
    assert_eq!((event.zhuge_id(), event.created_at()), (42, Some(1_591_262_647_000)));
    assert_eq!((view.zhuge_id(), view.created_at(), view.cuid().as_str()), (0, None, ""));
    assert_eq!(event.upload_time().unwrap().to_string(), "2020-06-04T17:24:07");
    let texts = [platform.model(), platform.resolution(), platform.imei(), platform.device_id()];
    assert_eq!(texts, ["A1", "640x480", "", "d-1"]);

    let custom = event.custom();
    let decimal = |name| custom.get_or(name, BigDecimal::from(0));
    assert_eq!((decimal("price").unwrap() + decimal("tax").unwrap()).to_string(), "12345678901234567890.20");
    assert_eq!(
        ["count", "whole", "note", "absent"].map(|name| custom.get_or(name, 7).unwrap()),
        [3, 2, 7, 7]
    );
    assert_eq!((custom.get("gift"), custom.get("tax")), (Ok(Some(true)), Ok(Some(0.1))));
    assert_eq!(custom.get_or("whole", String::new()).unwrap(), "2.0");
    assert!(["size", "tax", "price", "huge"].iter().all(|name| custom.get::<i64>(name).is_err()));
    assert_eq!(decimal("size").unwrap_err().to_string(), "the property \"size\" can't be read as BigDecimal");
    assert_eq!((event.upload().get("plat"), event.system().get("zg_zgid")), (Ok(Some(1)), Ok(Some(42))));
    assert_eq!(
        ["sdk", "$cuid", "_size"].map(|name| event.properties().text_or(name, "")),
        ["zg", "ada", "large"]
    );
}

#[test]
fn any_serde_type_is_decoded() {
    #[derive(serde::Deserialize)]
    struct Order {
        id: u8,
    }
    let (topic, seen) = (Topic::of([r#"{"id":1}"#, r#"{"id":256}"#, r#"{"id":3,"more":0}"#]), Seen::new());
    let own = seen.clone();
    let handle = topic.consumer().consume(move |order: &Json<Order>| own.note(order.id)).unwrap();
    assert_eq!((finish(&handle, 3).dirty, seen.all()), (1, vec![1, 3]));
}

#[test]
fn a_batch_has_at_most_max_poll_records() {
    let topic = Topic::numbers(1200, 1);
    for (limit, most) in [(None, 500), (Some(7), 7)] {
        let (consumer, sizes) = (topic.for_new_group().consumer(), Seen::new());
        let (consumer, own) = (limit.into_iter().fold(consumer, Consumer::max_poll_records), sizes.clone());
        finish(&consumer.consume_batches(move |batch: &[Json<i32>]| own.note(batch.len())).unwrap(), 1200);
        assert_eq!(sizes.all().into_iter().max(), Some(most));
    }
}

#[test]
fn properties_go_by_javas_names() {
    let topic = Topic::numbers(3, 1);
    let properties = [
        ("auto.offset.reset", "earliest"),
        ("fetch.max.wait.ms", "20"),
        ("receive.buffer.bytes", "-1"),
        ("value.deserializer", "org.apache.kafka.common.serialization.StringDeserializer"),
        ("partition.assignment.strategy", "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"),
        ("enable.auto.commit", "true"),
        ("auto.commit.interval.ms", "10"),
    ];
    let consumer = Consumer::new(&kafka().brokers, &topic.group, &topic.name).shutdown_hook(false);
    let consumer = properties.iter().fold(consumer, |consumer, (name, value)| consumer.property(name, value));
    let (handle, _) = start(consumer, refusing(&[]));
    wait_until("it has committed by itself", || topic.committed() == 3);
    finish(&handle, 3);
}

#[test]
fn a_wrong_setting_is_refused_at_the_start() {
    let topic = Topic::new(1);
    let cases = [
        (topic.consumer().property("sesion.timeout.ms", 1), "sesion.timeout.ms"),
        (topic.consumer().property("auto.offset.reset", "earlist"), "auto.offset.reset"),
        (topic.consumer().max_poll_records(0), "max.poll.records"),
        (topic.consumer().partitions([0, 9]), "no partition 9"),
    ];
    for (consumer, words) in cases {
        let error = consumer.consume(|_: &Event| Ok(())).err().unwrap();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn fixed_partitions_are_all_that_is_read_and_committed() {
    let topic = Topic::numbers(9, 3);
    let (handle, seen) = start(topic.consumer().partitions([0, 2]), refusing(&[]));
    finish(&handle, 6);
    assert!(seen.all().iter().all(|number| number % 3 != 1));
    assert_eq!(topic.commits(), [(0, 3), (2, 3)].into());
}

#[test]
fn a_new_group_that_starts_at_the_end_keeps_its_place() {
    let topic = Topic::numbers(3, 1);
    let latest = || start(topic.consumer().start(Start::Latest).partitions([0]), refusing(&[]));
    finish(&latest().0, 0);
    topic.add([(3, 0)]);
    let (handle, seen) = latest();
    finish(&handle, 1);
    assert_eq!(seen.all(), [3]);
}

#[test]
fn a_partition_that_is_added_is_read_from_its_start() {
    let topic = Topic::numbers(3, 1);
    let (handle, seen) = start(topic.consumer().start(Start::Latest), refusing(&[]));
    wait_until("it has its place", || topic.committed() == 3);
    kafka().grow(&topic.name, 2);
    topic.add([(3, 1), (4, 1)]);
    finish(&handle, 2);
    assert_eq!(seen.all(), [3, 4]);
}

#[test]
fn another_clients_headers_and_framing_are_read() {
    let (topic, failures) = (Topic::new(1), Seen::new());
    kafka().kcat_produce(&topic.name, "[1]", &[b"caf\xe9=1"]);
    kafka().kcat_produce(&topic.name, b"\0\0\0\0\x07[2]", &[]);
    kafka().kcat_produce(&topic.name, b"\0\0\0\0\x07\x06", &[]);
    let (seen, own_failures) = (Seen::new(), failures.clone());
    let consumer = topic.consumer().on_error(move |failure| {
        own_failures.note(failure.error.to_string()).unwrap();
        failure.default_decision()
    });
    let own = seen.clone();
    finish(&consumer.consume(move |&Json([number]): &Json<[i32; 1]>| own.note(number)).unwrap(), 3);
    assert_eq!(seen.all(), [1, 2]);
    assert!(failures.all()[0].contains("Avro or Protobuf"), "{:?}", failures.all());
}
