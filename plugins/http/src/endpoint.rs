//! The service's address and headers, and one request to it.

use std::io::ErrorKind;
use std::time::Instant;

use dirtygate_plugin_api::{Config, Error, Result};
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, EXPECT, TRANSFER_ENCODING};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

pub struct Endpoint {
    agent: Agent,
    url: Uri,
    /// All of the address that a message shows.
    origin: String,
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

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Any status is a response. An error means that none has come, which is an outage.
    pub fn post(&self, body: &[u8], is_repeat: bool, deadline: Instant) -> Result<Response<Body>> {
        let response = match self.send(body, is_repeat, deadline, false) {
            // A service may refuse a body by its length, and hang up before the answer can be read.
            Err(ureq::Error::Io(error))
                if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
            {
                self.send(body, true, deadline, true)
            }
            response => response,
        };
        response.map_err(|error| {
            let hint = match error {
                ureq::Error::NativeTls(_) => "; SSL_CERT_FILE names a file of authorities to trust",
                ureq::Error::Timeout(_) => {
                    "; http.timeout-ms and http.batch-size say how long it has for how much"
                }
                _ => "",
            };
            Error::retry(format!("can't post to {}: {error}{hint}", self.origin))
        })
    }

    fn send(
        &self,
        body: &[u8],
        is_repeat: bool,
        deadline: Instant,
        asks_first: bool,
    ) -> std::result::Result<Response<Body>, ureq::Error> {
        let patience = deadline.saturating_duration_since(Instant::now());
        let mut request = self.agent.post(&self.url).config().timeout_global(Some(patience)).build();
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if is_repeat {
            request = request.header("Dirtygate-Repeat", "1");
        }
        if asks_first {
            request = request.header(EXPECT, "100-continue");
        }
        request.send(body)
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
