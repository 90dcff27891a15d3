//! The `http` collector: posts each batch to a web service, as JSON Lines.

mod answer;
mod endpoint;

use std::time::{Duration, Instant};

use dirtygate_plugin_api::{Batch, Collector, Config, Error, Result, Setting, export};

use crate::answer::Answer;
use crate::endpoint::Endpoint;

struct Http {
    endpoint: Endpoint,
    patience: Duration,
    /// The smallest body that the service has called too large.
    too_large: usize,
}

/// A batch as JSON Lines, any run of which can be a request's body.
struct Lines<'a> {
    batch: &'a Batch<'a>,
    bytes: Vec<u8>,
    /// Where each line starts, and where the last one ends.
    starts: Vec<usize>,
    /// A service's words may quote a value that the job hides.
    has_masks: bool,
}

impl<'a> Lines<'a> {
    fn new(batch: &'a Batch<'a>) -> Self {
        let mut lines = Self { batch, bytes: Vec::new(), starts: vec![0], has_masks: false };
        for entry in batch.entries() {
            entry.push_json_line(&mut lines.bytes);
            lines.starts.push(lines.bytes.len());
            lines.has_masks |= entry.display_data != entry.dirty_data;
        }
        lines
    }
}

impl Collector for Http {
    const NAME: &str = "http";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
    const SETTINGS: &[Setting] = &[
        // The path or the query of a webhook's address is often its password.
        Setting::text("url", "Where to post: an http:// or https:// address.").required().secret(),
        Setting::text("token", "A bearer token.").secret(),
        Setting::map("headers", "More headers for each request."),
        Setting::integer("batch-size", "The most entries in one request."),
        Setting::integer("timeout-ms", "How long the service may take over a batch.").default("20000"),
    ];

    fn open(config: &Config) -> Result<Self> {
        let patience = match config.integer("timeout-ms").map(u32::try_from) {
            Some(Ok(millis)) if millis > 0 => Duration::from_millis(millis.into()),
            _ => return Err(Error::refused(format!("http.timeout-ms must be from 1 to {}", u32::MAX))),
        };
        Ok(Self { endpoint: Endpoint::new(config)?, patience, too_large: usize::MAX })
    }

    fn write(&mut self, batch: &Batch) -> Result {
        let lines = Lines::new(batch);
        self.post(&lines, 0, batch.entries().len(), Instant::now() + self.patience)
    }
}

impl Http {
    /// Posts the lines from `first` up to `end`: in one request, or in halves if that is too large.
    fn post(&mut self, lines: &Lines, first: usize, end: usize, deadline: Instant) -> Result {
        let body = &lines.bytes[lines.starts[first]..lines.starts[end]];
        let count = end - first;
        if count == 0 {
            return Ok(());
        }
        if count == 1 || body.len() < self.too_large {
            let response = self.endpoint.post(body, lines.batch.is_repeat(), deadline)?;
            match Answer::of(response, self.endpoint.origin(), !lines.has_masks)? {
                Answer::Stored => return Ok(()),
                Answer::TooLarge(_) if count > 1 => self.too_large = body.len(),
                Answer::TooLarge(why) | Answer::Refused(why) => {
                    (first..end).for_each(|index| lines.batch.refuse(index, &why));
                    return Ok(());
                }
            }
        }
        let middle = first + count / 2;
        self.post(lines, first, middle, deadline)?;
        self.post(lines, middle, end, deadline)
    }
}

export!(Http);
