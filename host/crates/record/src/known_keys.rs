//! The keys that settings ask a section for, noted as they ask. The job file's JSON Schema is made from them.

use std::sync::{Arc, Mutex, PoisonError};

/// The values that a key takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Takes {
    /// One value. The words finish the sentence "KEY must be …", and may be empty.
    Text(String),
    /// With the least that it may be.
    Integer(Option<i64>),
    Boolean,
    Choice(Vec<String>),
    List,
    /// Further keys.
    Section,
}

/// Each full key with what it takes, in the order of asking. Clones share the list.
#[derive(Clone, Debug, Default)]
pub struct KnownKeys(Arc<Mutex<Vec<(String, Takes)>>>);

impl KnownKeys {
    /// The first word on a key stands: a number is asked for as a number, and then as text.
    pub(crate) fn note(&self, key: String, takes: Takes) {
        let mut keys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if keys.iter().all(|(known, _)| *known != key) {
            keys.push((key, takes));
        }
    }

    pub fn list(&self) -> Vec<(String, Takes)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
