//! Turns a message into the values that a callback takes.

use std::borrow::Cow;
use std::ops::Deref;

use dirtygate_kafka::zhuge::Objects;
use dirtygate_record::framing;
use serde::de::DeserializeOwned;

use super::{Data, Event, Object, Platform, User};

/// A type that messages are decoded to: [`Event`], [`User`], [`Platform`], [`Data`] or [`Json`].
pub trait Decode: sealed::Sealed + Send + Sync + 'static {}

impl<T: sealed::Sealed + Send + Sync + 'static> Decode for T {}

/// One record of a message: its bytes, and its value unless it is one to skip.
pub(super) type Part<'a, T> = (Cow<'a, [u8]>, Option<serde_json::Result<T>>);

pub(super) mod sealed {
    pub trait Sealed: Sized {
        fn parts(message: &[u8]) -> Vec<super::Part<'_, Self>>;
    }
}

/// A message that is the JSON of any `serde` type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: DeserializeOwned> sealed::Sealed for Json<T> {
    fn parts(message: &[u8]) -> Vec<Part<'_, Self>> {
        let value = unframed(message).and_then(serde_json::from_slice).map(Json);
        vec![(message.into(), Some(value))]
    }
}

/// The message's JSON, without Schema Registry's framing.
fn unframed(message: &[u8]) -> serde_json::Result<&[u8]> {
    match framing::explain(message) {
        Some(why) => Err(serde::de::Error::custom(why)),
        None => Ok(framing::unframe(message)),
    }
}

fn objects<'a, T>(message: &'a [u8], wanted: &[&str], wrap: fn(Object) -> T) -> Vec<Part<'a, T>> {
    let Some(objects) = Objects::of(framing::unframe(message)) else {
        let object = unframed(message).and_then(Object::parse).map(wrap);
        return vec![(message.into(), Some(object))];
    };
    let part = |index| match objects.kind(index) {
        Some(kind) if !wanted.contains(&&*kind) => (Cow::default(), None),
        _ => {
            let alone = objects.alone(index).concat().into_bytes();
            let object = Object::parse(&alone).map(wrap);
            (alone.into(), Some(object))
        }
    };
    (0..objects.len()).map(part).collect()
}

macro_rules! decodes {
    ($($kind:ty: $wanted:expr, $wrap:expr;)*) => {$(
        impl sealed::Sealed for $kind {
            fn parts(message: &[u8]) -> Vec<Part<'_, Self>> {
                objects(message, &$wanted, $wrap)
            }
        }
    )*};
}

decodes! {
    Event: ["evt"], Event;
    User: ["usr"], User;
    Platform: ["pl"], Platform;
    Data: ["evt", "usr", "pl"], |object| match object.kind() {
        "evt" => Data::Event(Event(object)),
        "usr" => Data::User(User(object)),
        _ => Data::Platform(Platform(object)),
    };
}
