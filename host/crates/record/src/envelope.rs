//! What a Kafka message has besides its value, and which hold on its partition it was read under.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

/// An offset, and the metadata that is committed with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub offset: i64,
    pub metadata: Arc<str>,
}

/// One period of holding a partition. What was read under a lease that has ended is another member's now.
#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub group: Arc<str>,
    pub topic: Arc<str>,
    pub partition: i32,
    pub epoch: u64,
    /// Where it began.
    pub start: Mark,
}

impl Lease {
    pub fn source(&self) -> String {
        format!("{}/{}", self.topic, self.partition)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Envelope {
    pub offset: i64,
    /// In milliseconds since 1970, or 0 if it has none.
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    /// Each one's name, and its value unless that is null.
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub is_tombstone: bool,
    /// Which of the message's objects this is, and whether more follow.
    pub part: u32,
    pub has_more: bool,
}

fn put_bytes(object: &mut Map<String, Value>, name: &str, bytes: Option<&[u8]>) {
    let Some(bytes) = bytes else { return };
    match str::from_utf8(bytes) {
        Ok(text) => object.insert(name.into(), text.into()),
        Err(_) => object.insert(format!("{name}-base64"), BASE64_STANDARD.encode(bytes).into()),
    };
}

/// What `put_bytes` has put.
fn get_bytes(object: &HashMap<String, String>, name: &str) -> Option<Vec<u8>> {
    match object.get(name) {
        Some(text) => Some(text.as_bytes().into()),
        None => BASE64_STANDARD.decode(object.get(&format!("{name}-base64"))?).ok(),
    }
}

impl Envelope {
    /// What an entry's id is made from. The time tells a topic from a new one of the same name.
    pub fn identity(&self, lease: &Lease) -> String {
        format!(
            "{}\0{}\0{}\0{}\0{}\0{}",
            lease.group, lease.topic, lease.partition, self.offset, self.timestamp, self.part
        )
    }

    /// Adds to an entry's attributes. A key or a header may repeat any value, so a mask leaves them out.
    pub fn describe(&self, is_masked: bool, attributes: &mut Map<String, Value>) {
        attributes.insert("timestamp".into(), self.timestamp.to_string().into());
        if self.is_tombstone {
            attributes.insert("tombstone".into(), "true".into());
        }
        if is_masked {
            return;
        }
        put_bytes(attributes, "key", self.key.as_deref());
        let headers = self.headers.iter().map(|(name, value)| {
            let mut header = Map::new();
            put_bytes(&mut header, "name", Some(name));
            put_bytes(&mut header, "value", value.as_deref());
            header
        });
        if !self.headers.is_empty() {
            attributes.insert("headers".into(), headers.collect::<Value>().to_string().into());
        }
    }

    /// What `describe` has kept of a message. `None` if the attributes are not a message's.
    pub fn restore(attributes: &HashMap<String, String>) -> Option<Self> {
        let timestamp = attributes.get("timestamp")?.parse().ok()?;
        let stored: Vec<HashMap<String, String>> =
            attributes.get("headers").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let headers = stored
            .iter()
            .filter_map(|header| Some((get_bytes(header, "name")?, get_bytes(header, "value"))))
            .collect();
        Some(Self { timestamp, key: get_bytes(attributes, "key"), headers, ..Self::default() })
    }
}
