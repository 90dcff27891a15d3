//! All that the `kafka` feature adds. `TOPIC` has one message, with an event, a user and a platform.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::ops::Deref;
use std::time::Duration;

use dirtygate::sdk::{
    BigDecimal, BoxError, CommitPolicy, Consumer, ControlServer, Data, Decision, Decode, Event, Failure,
    FromProperty, Handle, Json, Object, PAY_ZG_TOTAL_RANDOM, Platform, Properties, PropertyError, Start,
    Status, User, perf,
};
use dirtygate::{Counts, Error};
use serde_json::Value;

use crate::is;

fn traits() {
    is!(Consumer: Send + 'static);
    is!(Handle: Clone + Send + Sync + 'static);
    is!(ControlServer: Send + Sync + 'static);
    is!(CommitPolicy: Clone + Copy + Debug + Default + Eq + Send + Sync);
    is!(Start: Clone + Copy + Debug + Eq + Send + Sync);
    is!(Status: Clone + Copy + Debug + Eq + Send + Sync);
    is!(Decision: Clone + Copy + Debug + Eq + Send + Sync);
    is!(Properties: Clone + Debug + Default + Send + Sync);
    is!(PropertyError: std::error::Error + Clone + Eq + Send + Sync + 'static);
    is!(Object: Clone + Debug + Send + Sync);
    is!(Data: Decode + Clone + Debug + Deref<Target = Object>);
    is!(Event: Decode + Clone + Debug + Deref<Target = Object>);
    is!(User: Decode + Clone + Debug + Deref<Target = Object>);
    is!(Platform: Decode + Clone + Debug + Deref<Target = Object>);
    is!(Json<Value>: Decode + Clone + Debug + Eq + Deref<Target = Value>);
}

struct Shouted(String);

impl FromProperty for Shouted {
    fn from_property(text: &str) -> Option<Self> {
        Some(Self(text.to_uppercase()))
    }
}

fn show_properties(custom: &Properties) -> Result<(), PropertyError> {
    let whole = (custom.get::<i32>("n")?, custom.get::<i64>("n")?, custom.get::<u32>("n")?);
    let other = (custom.get::<u64>("n")?, custom.get::<f32>("n")?, custom.get::<f64>("n")?);
    println!("{whole:?} {other:?} {}", custom.get_or("n", BigDecimal::from(0))?);
    let text: (Option<String>, String) = (custom.get("word")?, custom.text_or("none", "-"));
    let Shouted(shouted) = custom.get("word")?.unwrap();
    println!("{text:?} {shouted} {} {}", custom.get_or("none", true)?, custom.get::<bool>("word").is_err());
    let all: Vec<(&str, String)> = custom.iter().collect();
    println!("{all:?}");
    Ok(())
}

fn show_object(object: &Object) {
    let (kind, id, created_at): (&str, i64, Option<i64>) =
        (object.kind(), object.zhuge_id(), object.created_at());
    let texts: [String; 4] = [object.cuid(), object.ip(), object.user_agent(), object.device_id()];
    let sets: [&Properties; 4] = [object.system(), object.custom(), object.upload(), &object.properties()];
    let year: Option<i16> = object.upload_time().map(|time| time.year());
    println!("{kind} {id} {created_at:?} {texts:?} {year:?} {:?}", sets.map(|set| set.iter().count()));
}

fn show(data: &Data) -> Result<(), BoxError> {
    let _span: perf::Span = perf::span("show");
    match data {
        Data::Event(event) => {
            let texts: [String; 3] = [event.name(), event.uuid(), event.session_id()];
            println!("{texts:?}");
            show_object(event);
            show_properties(event.custom())?;
        }
        Data::Platform(one) => {
            let device: [String; 4] = [one.os(), one.brand(), one.model(), one.carrier()];
            println!("{device:?} {:?}", [one.imei(), one.resolution(), one.language()]);
        }
        Data::User(_) => return Err("no users".into()),
        _ => {}
    }
    Ok(())
}

fn decide(failure: &Failure<'_>) -> Decision {
    let (error, in_a_row): (&Box<dyn std::error::Error + Send + Sync>, u64) =
        (failure.error, failure.in_a_row);
    let recent: usize = failure.count_within(Duration::from_secs(60));
    println!("{error} {in_a_row} {recent}");
    match failure.default_decision() {
        Decision::Collect | Decision::Retry => Decision::Collect,
        _ => Decision::Close,
    }
}

fn consumer(group: &str, start: Start) -> Consumer {
    let [brokers, topic] = ["BROKERS", "TOPIC"].map(|name| std::env::var(name).unwrap());
    Consumer::new(&brokers, &format!("{topic}-{group}"), &topic)
        .property("fetch.wait.max.ms", 50)
        .max_poll_records(10usize)
        .partitions([0i32])
        .start(start)
        .pause_between_batches(Duration::ZERO)
        .threads(1usize)
        .retry_for(Duration::from_secs(60))
        .shutdown_hook(false)
}

fn finish(handle: &Handle, read: u64) -> Result<Counts, Error> {
    while handle.counts().read < read && handle.status() != Status::Closed {
        std::thread::sleep(Duration::from_millis(10));
    }
    handle.close();
    handle.join()
}

pub fn run() -> Result<(), Error> {
    traits();
    perf::set_enabled(false);
    let topic: &'static str = PAY_ZG_TOTAL_RANDOM;
    println!("{topic}");

    let objects = consumer("objects", Start::Earliest).commit(CommitPolicy::after().single().sync());
    let objects = objects.on_error(decide).dirty_data(crate::manager::builder().set("max-rows", -1));
    let counts = finish(&objects.consume(show)?, 3)?;
    println!("{} {}", counts.written, counts.dirty);

    let batches = consumer("batches", Start::Earliest).commit(CommitPolicy::before().batch().asynchronous());
    let handle = batches.consume_batches(|messages: &[Json<Value>]| {
        let Json(message) = &messages[0];
        Ok(println!("{}", message["ip"]))
    })?;
    finish(&handle, 1)?;

    let handle = consumer("idle", Start::Latest).commit(CommitPolicy::auto()).consume(|_: &User| Ok(()))?;
    let server: ControlServer = handle.serve("127.0.0.1:0", Some("token"))?;
    let address: SocketAddr = server.address();
    assert!(address.ip().is_loopback());
    handle.pause();
    handle.rerun();
    handle.force_close();
    let _ = handle.join();
    assert!(!matches!(handle.status(), Status::Running | Status::Paused | Status::Closing));
    Ok(())
}
