//! The service's address and headers, and one request to it.

use std::time::Instant;

use dirtygate_plugin_api::{Config, Error, Result};
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, EXPECT, TRANSFER_ENCODING};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

pub struct Request<'a> {
    pub body: &'a [u8],
    pub is_repeat: bool,
    pub deadline: Instant,
    /// The body is held back until the service has agreed to its length.
    pub asks_first: bool,
}

pub struct Endpoint {
    agent: Agent,
    url: Uri,
    /// All of the address that a message shows.
    pub origin: String,
    headers: HeaderMap,
}

impl Endpoint {
    pub fn new(config: &Config) -> Result<Self> {
        let (url, origin) = parse_url(config.text("url")?).ok_or_else(|| {
            Error::refused("http.url is not an address such as https://example.com/dirty, without spaces")
        })?;
        let tls =
            TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier);
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("dirtygate/", env!("CARGO_PKG_VERSION")))
            .build();
        Ok(Self { agent: agent.into(), url, origin, headers: headers(config)? })
    }

    /// `text` without the address's path and query, which are often a webhook's password.
    pub fn hide_path(&self, text: &str) -> String {
        let parts = [self.url.path(), self.url.query().unwrap_or_default()];
        parts.iter().filter(|part| part.len() > 1).fold(text.into(), |text, part| text.replace(part, "***"))
    }

    /// Any status is a response. An error means that none has come.
    pub fn post(&self, request: &Request) -> std::result::Result<Response<Body>, ureq::Error> {
        let patience = request.deadline.saturating_duration_since(Instant::now());
        let mut post = self.agent.post(&self.url).config().timeout_global(Some(patience)).build();
        for (name, value) in &self.headers {
            post = post.header(name, value);
        }
        if request.is_repeat {
            post = post.header("Dirtygate-Repeat", "1");
        }
        if request.asks_first {
            post = post.header(EXPECT, "100-continue");
        }
        post.send(request.body)
    }
}

/// The address, and its scheme, host and port.
fn parse_url(text: &str) -> Option<(Uri, String)> {
    let url: Uri = text.parse().ok()?;
    let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let host = url.host().filter(|host| !host.is_empty())?;
    let host_and_port = url.authority()?.as_str().rsplit('@').next()?;
    // A port that is no number would be taken for none.
    if host_and_port != host && url.port_u16().is_none() {
        return None;
    }
    let origin = format!("{scheme}://{host_and_port}");
    Some((url, origin))
}

fn headers(config: &Config) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-ndjson"));
    for (name, value) in config.map("headers") {
        let key = format!("http.headers.{name}");
        let name =
            HeaderName::try_from(name).map_err(|_| Error::refused(format!("{key} is no header's name")))?;
        if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
            return Err(Error::refused(format!("{key} can't be set, since it follows from each batch")));
        }
        headers.insert(name, header_value(&key, value)?);
    }
    if let Some(token) = config.get("token") {
        if token.trim().is_empty() {
            return Err(Error::refused("http.token is empty"));
        }
        if headers.insert(AUTHORIZATION, header_value("http.token", &format!("Bearer {token}"))?).is_some() {
            return Err(Error::refused("give http.token or http.headers.authorization, not both"));
        }
    }
    Ok(headers)
}

fn header_value(key: &str, text: &str) -> Result<HeaderValue> {
    // A value that is read from a file ends with a line break.
    HeaderValue::try_from(text.trim())
        .map_err(|_| Error::refused(format!("{key} holds a line break or another control character")))
}
