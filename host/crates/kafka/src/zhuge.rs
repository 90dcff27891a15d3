//! Cuts a Zhuge message into its objects. Each comes as a message of its own, with the same upload properties.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

/// Every object repeats the upload properties, so a small message could otherwise grow without bound.
const MAX_TOTAL_BYTES: usize = 64 << 20;

pub struct Objects<'a> {
    before: &'a str,
    after: &'a str,
    objects: Vec<&'a RawValue>,
}

impl<'a> Objects<'a> {
    /// `None` if it is not JSON with a list `data`.
    pub fn of(message: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Message<'a> {
            #[serde(borrow)]
            data: Vec<&'a RawValue>,
        }
        let text = str::from_utf8(message).ok().filter(|text| text.trim_start().starts_with('{'))?;
        let objects = serde_json::from_str::<Message>(text).ok()?.data;
        let start_of = |object: &RawValue| object.get().as_ptr().addr() - text.as_ptr().addr();
        let before = objects.first().map_or("", |first| &text[..start_of(first)]);
        let after = objects.last().map_or("", |last| &text[start_of(last) + last.get().len()..]);
        let repeated_bytes = (before.len() + after.len()) * objects.len();
        if repeated_bytes > MAX_TOTAL_BYTES {
            return None;
        }
        Some(Self { before, after, objects })
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// An object's `dt`, if it has one.
    pub fn kind(&self, index: usize) -> Option<Cow<'a, str>> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            dt: Cow<'a, str>,
        }
        let text = self.objects[index].get();
        if !text.starts_with('{') {
            return None;
        }
        serde_json::from_str::<Object>(text).ok().map(|object| object.dt)
    }

    /// The parts of the message that has this object alone.
    pub fn alone(&self, index: usize) -> [&'a str; 3] {
        [self.before, self.objects[index].get(), self.after]
    }
}
