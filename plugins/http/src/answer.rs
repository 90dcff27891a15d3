//! What a service's response means for the entries of a request.

use std::io::Read;
use std::time::Duration;

use dirtygate_plugin_api::{Error, Result};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::Body;
use ureq::http::Response;
use ureq::http::header::{HeaderName, LOCATION, RETRY_AFTER};

/// This much of a response's body is read.
const QUOTED_BYTES: u64 = 1000;

pub enum Answer {
    Stored,
    TooLarge(String),
    Refused(String),
}

impl Answer {
    /// An outage is an error. `may_quote` says whether a message may hold the service's own words.
    pub fn of(mut response: Response<Body>, origin: &str, may_quote: bool) -> Result<Self> {
        let status = response.status();
        // The status alone decides. A body that is read to its end leaves the connection fit for the next request.
        let mut words = Vec::new();
        let _ = response.body_mut().as_reader().take(QUOTED_BYTES).read_to_end(&mut words);
        let words = String::from_utf8_lossy(&words);
        let header = |name: HeaderName| response.headers().get(name).and_then(|value| value.to_str().ok());

        let mut why = format!("{origin} answered {status}");
        if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
            why += &format!(", with Location {location}; a redirect is not followed, so change http.url");
        } else if may_quote && status.is_client_error() && !words.trim().is_empty() {
            why += &format!(": {}", words.trim());
        }
        match status.as_u16() {
            200..=299 => Ok(Self::Stored),
            413 => Ok(Self::TooLarge(why)),
            code @ 400..=499 if ![401, 403, 404, 408, 429].contains(&code) => Ok(Self::Refused(why)),
            _ => Err(match header(RETRY_AFTER).and_then(wait_of) {
                Some(wait) => Error::retry_after(wait, why),
                None => Error::retry(why),
            }),
        }
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn wait_of(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = DateTimeParser::new().parse_timestamp(text).ok()?;
    date.duration_since(Timestamp::now()).try_into().ok()
}
