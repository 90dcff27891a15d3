//! Client properties, as people bring them from Java.

use super::{Stream, clean_ids};

#[test]
fn the_jobs_own_defaults_give_way_to_the_users_properties() {
    for property in ["group.protocol=consumer", "group.protocol=CONSUMER", "max.poll.interval.ms=8000"] {
        let stream = Stream::new(2).with_default_session();
        stream.orders(0..20, 2);
        stream.to_end(&[&format!("reader.properties.{property}")]).ok();
        assert_eq!((stream.ids(), stream.committed()), (clean_ids(0..20), 20), "{property}");
    }
}

#[test]
fn a_misspelt_offset_reset_is_exit_2() {
    let stream = Stream::new(1);
    stream.orders(0..3, 1);
    let with = |value: &str| stream.to_end(&[&format!("reader.properties.auto.offset.reset={value}")]);
    with("earlist").exits(2).says(&["auto.offset.reset", "earlist"]);
    with("none").exits(1).says(&["has no offset"]);
    with("EARLIEST").ok().counts(3, 0);
}

#[test]
fn javas_default_assignors_are_accepted() {
    let stream = Stream::new(1);
    stream.orders(0..3, 1);
    let package = "org.apache.kafka.clients.consumer";
    let list = format!("{package}.RangeAssignor, {package}.CooperativeStickyAssignor");
    stream.to_end(&[&format!("reader.properties.partition.assignment.strategy={list}")]).ok().counts(3, 0);
}
