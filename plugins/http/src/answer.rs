//! What a service's response means for the entries of a request.

use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::Body;
use ureq::http::Response;
use ureq::http::header::{HeaderName, LOCATION, RETRY_AFTER};

use crate::endpoint::Endpoint;

/// This much of a response's body is read.
const QUOTED_BYTES: u64 = 1000;

pub enum Answer {
    Stored,
    TooLarge(String),
    Refused(String),
    /// The service has closed the connection in the middle of the request.
    HungUp(String),
    Outage(Outage),
}

pub struct Outage {
    pub why: String,
    /// What the service has asked for.
    pub wait: Option<Duration>,
}

impl Answer {
    /// `may_quote` says whether a message may hold the service's own words.
    pub fn of(response: Result<Response<Body>, ureq::Error>, endpoint: &Endpoint, may_quote: bool) -> Self {
        let mut response = match response {
            Ok(response) => response,
            Err(error) => return Self::none(&error, &endpoint.origin),
        };
        let status = response.status();
        // The status alone decides. A body that is read to its end leaves the connection fit for the next request.
        let mut words = Vec::new();
        let _ = response.body_mut().as_reader().take(QUOTED_BYTES).read_to_end(&mut words);
        let words = String::from_utf8_lossy(words.trim_ascii());
        let header = |name: HeaderName| response.headers().get(name).and_then(|value| value.to_str().ok());
        let wait = header(RETRY_AFTER).and_then(wait_of);

        let mut why = format!("{} answered {status}", endpoint.origin);
        if let Some(wait) = wait {
            why += &format!(" (Retry-After: {} s)", wait.as_secs());
        }
        if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
            why += &format!(", with Location {location}; a redirect is not followed, so change http.url");
        } else if may_quote && status.is_client_error() && !words.is_empty() {
            why += &format!(": {}", endpoint.hide_path(&words));
        }
        match status.as_u16() {
            200..=299 => Self::Stored,
            413 => Self::TooLarge(why),
            code @ 400..=499 if ![401, 403, 404, 408, 429].contains(&code) => Self::Refused(why),
            _ => Self::Outage(Outage { why, wait }),
        }
    }

    fn none(error: &ureq::Error, origin: &str) -> Self {
        let why = format!("can't post to {origin}: {error}");
        let hint = match error {
            ureq::Error::Io(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => {
                return Self::HungUp(why);
            }
            ureq::Error::NativeTls(_) => "; SSL_CERT_FILE names a file of authorities to trust",
            ureq::Error::Timeout(_) => {
                "; http.timeout-ms and http.batch-size say how long it has for how much"
            }
            _ => "",
        };
        Self::Outage(Outage { why: why + hint, wait: None })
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
