//! The `http` collector: posts each batch to a web service, as JSON Lines.

mod answer;
mod endpoint;

use std::ops::Range;
use std::time::{Duration, Instant};

use dirtygate_plugin_api::{Batch, Collector, Config, Error, Result, Setting, export};

use crate::answer::{Answer, Outage};
use crate::endpoint::{Endpoint, Request};

/// Even after `Retry-After: 0`.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

struct Http {
    endpoint: Endpoint,
    patience: Duration,
    /// The smallest body that the service has called too large.
    too_large: usize,
}

/// One call of `write`.
struct Delivery<'a> {
    lines: Lines<'a>,
    deadline: Instant,
    /// Whether the service may have some of the entries already.
    is_repeat: bool,
    /// How many it has taken in this call, in parts. An outage would have them sent again.
    taken: usize,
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
        Setting::text("url", "Where to post: an http:// or https:// address.").required(),
        Setting::text("token", "A bearer token.").secret(),
        Setting::map("headers", "More headers for each request."),
        Setting::integer("batch-size", "The most entries in one request."),
        Setting::integer("timeout-ms", "How long the service may take over a batch, split or not.")
            .default("20000"),
    ];

    fn open(config: &Config) -> Result<Self> {
        let patience = match config.integer("timeout-ms").map(u32::try_from) {
            Some(Ok(millis)) if millis > 0 => Duration::from_millis(millis.into()),
            _ => return Err(Error::refused(format!("http.timeout-ms must be from 1 to {}", u32::MAX))),
        };
        Ok(Self { endpoint: Endpoint::new(config)?, patience, too_large: usize::MAX })
    }

    fn write(&mut self, batch: &Batch) -> Result {
        let deadline = Instant::now() + self.patience;
        let mut delivery =
            Delivery { lines: Lines::new(batch), deadline, is_repeat: batch.is_repeat(), taken: 0 };
        self.post(&mut delivery, 0..batch.entries().len())
    }
}

impl Http {
    /// Posts the entries in `part`: in one request, or in halves if that is too large.
    fn post(&mut self, delivery: &mut Delivery, part: Range<usize>) -> Result {
        let bytes = delivery.lines.starts[part.end] - delivery.lines.starts[part.start];
        let can_split = part.len() > 1;
        while !part.is_empty() {
            if can_split && bytes >= self.too_large {
                let middle = part.start.midpoint(part.end);
                self.post(delivery, part.start..middle)?;
                return self.post(delivery, middle..part.end);
            }
            match self.ask(delivery, &part) {
                Answer::Stored => {
                    delivery.taken += part.len();
                    break;
                }
                Answer::TooLarge(_) | Answer::HungUp(_) if can_split => self.too_large = bytes,
                Answer::TooLarge(why) | Answer::Refused(why) => {
                    part.for_each(|index| delivery.lines.batch.refuse(index, &why));
                    break;
                }
                Answer::HungUp(why) => return Err(Error::retry(why)),
                Answer::Outage(outage) => delivery.sit_out(outage)?,
            }
        }
        Ok(())
    }

    fn ask(&self, delivery: &mut Delivery, part: &Range<usize>) -> Answer {
        let Delivery { lines, deadline, is_repeat, .. } = delivery;
        let body = &lines.bytes[lines.starts[part.start]..lines.starts[part.end]];
        let mut request = Request { body, is_repeat: *is_repeat, deadline: *deadline, asks_first: false };
        let mut answer = Answer::of(self.endpoint.post(&request), &self.endpoint, !lines.has_masks);
        // A service may refuse a body by its length, and hang up before its answer can be read.
        if let Answer::HungUp(_) = answer {
            *is_repeat = true;
            request = Request { is_repeat: true, asks_first: true, ..request };
            answer = Answer::of(self.endpoint.post(&request), &self.endpoint, !lines.has_masks);
        }
        answer
    }
}

impl Delivery<'_> {
    /// Waiting is the host's job. But it would start a split batch over, and so might never get to its end.
    fn sit_out(&mut self, Outage { mut why, wait }: Outage) -> Result {
        if self.taken > 0 {
            let left = self.deadline.saturating_duration_since(Instant::now());
            if let Some(wait) = wait.map(|wait| wait.max(SHORTEST_PAUSE)).filter(|wait| *wait < left) {
                std::thread::sleep(wait);
                self.is_repeat = true;
                return Ok(());
            }
            why += "; the batch was too large and had been split, so set a smaller http.batch-size";
        }
        Err(match wait {
            Some(wait) => Error::retry_after(wait, why),
            None => Error::retry(why),
        })
    }
}

export!(Http);
