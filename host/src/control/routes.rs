//! Who may ask, and what each route does.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use dirtygate_collect::lines;
use dirtygate_connector::perf;
use dirtygate_record::error::ErrorKind;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::http::{Request, Response};
use super::{Controlled, metrics};

pub(super) struct Routes {
    pub controlled: Arc<dyn Controlled>,
    pub token: Option<String>,
}

/// Takes as long for a near miss as for any other.
fn has_token(request: &Request, token: &str) -> bool {
    let Some((scheme, given)) = request.header("authorization").and_then(|value| value.split_once(' '))
    else {
        return false;
    };
    scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
}

/// A browser marks what a page asks for, and a page can't take the marks off. A page whose own name has been
/// pointed at this machine gives itself away by that name.
fn is_from_web_page(request: &Request) -> bool {
    let is_marked = ["origin", "referer", "sec-purpose"].iter().any(|name| request.header(name).is_some())
        || request.header("sec-fetch-site").is_some_and(|site| site != "none")
        || request.header("accept").is_some_and(|accept| accept.starts_with("image/"));
    let is_local = request.header("host").is_none_or(is_loopback);
    is_marked || !is_local
}

/// Whether a `Host` header names this machine.
fn is_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if !port.ends_with(']') => name,
        _ => host,
    };
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Routes {
    pub fn answer(&self, request: &mut Request) -> Response {
        match &self.token {
            Some(token) if !has_token(request, token) => {
                return Response::error(401, "send the header Authorization: Bearer TOKEN");
            }
            None if is_from_web_page(request) => {
                return Response::error(403, "a web page may not use these routes");
            }
            _ => {}
        }
        let controlled = &*self.controlled;
        match (request.method.as_str(), request.path.as_str()) {
            ("GET" | "POST", "/v1/pause") => controlled.watch().is_paused.store(true, SeqCst),
            ("GET" | "POST", "/v1/rerun") => controlled.watch().is_paused.store(false, SeqCst),
            ("GET" | "POST", "/v1/close") => controlled.close(),
            ("GET" | "POST", "/v1/enablePerfLog") => perf::set_enabled(true),
            ("GET" | "POST", "/v1/disablePerfLog") => perf::set_enabled(false),
            ("GET", "/v1/status") => {}
            ("GET", "/metrics") => {
                return Response {
                    status: 200,
                    content_type: "text/plain; version=0.0.4; charset=utf-8",
                    body: metrics::render(controlled),
                };
            }
            ("POST", "/v1/collect") => {
                if let Err(refusal) = request.body().and_then(|body| self.collect(&body)) {
                    return refusal;
                }
            }
            (
                _,
                "/v1/pause" | "/v1/rerun" | "/v1/close" | "/v1/enablePerfLog" | "/v1/disablePerfLog"
                | "/v1/status" | "/metrics" | "/v1/collect",
            ) => {
                return Response::error(405, "this route does not take that method");
            }
            _ => return Response::error(404, "there is no such route"),
        }
        self.status()
    }

    fn collect(&self, mut body: &[u8]) -> Result<(), Response> {
        let manager =
            self.controlled.manager().ok_or_else(|| Response::error(503, "the job is still starting"))?;
        let failed = manager.counts().collect_failed;
        // A limit stops the job, but every line of this body is still stored.
        let taken = manager.unbroken(|| {
            loop {
                match lines::take(&mut body, &manager) {
                    Err(error) if error.kind() == ErrorKind::Limit => {}
                    taken => break taken,
                }
            }
        });
        taken.and_then(|()| manager.flush()).map_err(|error| Response::error(503, error))?;
        if manager.counts().collect_failed > failed {
            Err(Response::error(502, "a collector refused entries, which are parked"))
        } else {
            Ok(())
        }
    }

    fn status(&self) -> Response {
        let pulse = self.controlled.pulse();
        let manager = self.controlled.manager();
        let counts = manager.as_ref().map(|manager| manager.counts()).unwrap_or_default();
        let mut status = json!({
            "startTime": pulse.start_time,
            "lastAliveTime": pulse.last_alive.load(SeqCst),
            "times": pulse.times.load(SeqCst),
            "consumedObjects": counts.read - counts.skipped,
            "status": self.controlled.status(),
            "job_id": manager.as_ref().map(|manager| manager.job_id()),
        });
        if let Some(status) = status.as_object_mut()
            && let serde_json::Value::Object(counts) = json!(counts)
        {
            status.extend(counts);
        }
        Response::json(200, &status)
    }
}
