//! Refuses an input that unpacks to far more than any real file does.

use std::io::{self, Read};

use dirtygate_connector::Input;
use dirtygate_record::error::{Error, Result};

const LEAST_BYTES: u64 = 1 << 30;
const RATIO: u64 = 100;

#[derive(Clone)]
pub(super) struct Limit {
    name: String,
    pub bytes: u64,
    /// The job has `max-unpacked-bytes`.
    pub is_set: bool,
}

impl Limit {
    pub fn new(input: &Input, set: Option<u64>) -> Self {
        let by_size = input.stamp.map_or(u64::MAX, |stamp| stamp.len.saturating_mul(RATIO).max(LEAST_BYTES));
        Self { name: input.name.clone(), bytes: set.unwrap_or(by_size), is_set: set.is_some() }
    }

    pub fn check(&self, unpacked: u64) -> Result {
        if unpacked <= self.bytes {
            return Ok(());
        }
        Err(Error::config(format!(
            "{}: it unpacks to more than the limit of {} bytes; if it is meant to, raise reader.max-unpacked-bytes",
            self.name, self.bytes
        )))
    }

    pub fn on(self, unpacked: impl Read) -> impl Read {
        Limited { unpacked, len: 0, limit: self }
    }
}

struct Limited<R> {
    unpacked: R,
    len: u64,
    limit: Limit,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.unpacked.read(buffer)?;
        self.len += count as u64;
        self.limit.check(self.len).map_err(io::Error::other)?;
        Ok(count)
    }
}
