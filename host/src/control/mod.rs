//! The HTTP routes and metrics, for a job and for the consumer SDK alike.

mod http;
mod metrics;
mod routes;

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use dirtygate_collect::{Manager, stamp};
use dirtygate_connector::{Lag, Watch};
use dirtygate_record::error::{Context, Error, Result};

use self::routes::Routes;

/// With a limit on each body, this bounds the server's memory.
const MAX_CONNECTIONS: usize = 16;

/// What a running loop shows of itself.
pub(crate) struct Pulse {
    /// In milliseconds since 1970, as is `last_alive`.
    pub start_time: i64,
    pub last_alive: AtomicI64,
    pub times: AtomicU64,
    pub is_closed: AtomicBool,
}

impl Default for Pulse {
    fn default() -> Self {
        let now = stamp::now() / 1000;
        Self { start_time: now, last_alive: now.into(), times: 0.into(), is_closed: false.into() }
    }
}

impl Pulse {
    /// Call on each turn of the loop.
    pub fn beat(&self) {
        self.last_alive.store(stamp::now() / 1000, SeqCst);
        self.times.fetch_add(1, SeqCst);
    }
}

/// A job or a consumer, as the routes see it.
pub(crate) trait Controlled: Send + Sync {
    fn pulse(&self) -> &Pulse;
    fn watch(&self) -> &Watch;
    fn manager(&self) -> Option<Arc<Manager>>;
    /// Of each held partition.
    fn lag(&self) -> Vec<Lag>;
    fn close(&self);

    fn status(&self) -> &'static str {
        if self.pulse().is_closed.load(SeqCst) {
            "CLOSED"
        } else if self.watch().halt.load(SeqCst) {
            "CLOSING"
        } else if self.watch().is_paused.load(SeqCst) {
            "PAUSED"
        } else {
            "RUNNING"
        }
    }
}

/// The `[control]` section.
#[derive(Clone)]
pub(crate) struct Settings {
    address: SocketAddr,
    token: Option<String>,
}

impl Settings {
    pub fn new(listen: &str, token: Option<String>) -> Result<Self> {
        let listen =
            if listen.parse::<u16>().is_ok() { format!("127.0.0.1:{listen}") } else { listen.into() };
        let addresses = listen
            .to_socket_addrs()
            .or_config(format!("control.listen must be like 127.0.0.1:1989, not {listen}"))?;
        let address = addresses
            .min_by_key(SocketAddr::is_ipv6)
            .ok_or_else(|| Error::config(format!("control.listen: {listen} has no address")))?;
        let token = token.filter(|token| !token.is_empty());
        if !address.ip().is_loopback() && token.is_none() {
            return Err(Error::config(format!(
                "control.listen = {listen} is not a loopback address, so it needs control.token"
            )));
        }
        Ok(Self { address, token })
    }
}

/// The control routes, served until this is dropped.
pub struct ControlServer {
    address: SocketAddr,
    is_stopping: Arc<AtomicBool>,
    accepting: Option<JoinHandle<()>>,
}

impl ControlServer {
    pub(crate) fn start(settings: &Settings, controlled: Arc<dyn Controlled>) -> Result<Self> {
        let place = format!("can't listen on {}", settings.address);
        let listener = TcpListener::bind(settings.address).or_failed(&place)?;
        let address = listener.local_addr().or_failed(&place)?;
        let is_stopping = Arc::new(AtomicBool::new(false));
        let routes = Arc::new(Routes { controlled, token: settings.token.clone() });
        let stop = Arc::clone(&is_stopping);
        let accepting = std::thread::Builder::new()
            .name("control".into())
            .spawn(move || accept(&listener, &routes, &stop))
            .or_failed("can't start a thread")?;
        let server = Self { address, is_stopping, accepting: Some(accepting) };
        tracing::info!("control is at http://{}", server.address());
        Ok(server)
    }

    /// Where it listens, which tells the port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Serves each connection on a thread of its own, until `is_stopping`.
fn accept(listener: &TcpListener, routes: &Arc<Routes>, is_stopping: &AtomicBool) {
    // Each connection holds a clone.
    let connections = || Arc::strong_count(routes) - 1;
    for mut stream in listener.incoming().flatten() {
        if is_stopping.load(SeqCst) {
            break;
        }
        if connections() >= MAX_CONNECTIONS {
            let busy = http::Response::error(503, "there are too many connections");
            let _ = stream.write_all(&busy.to_bytes());
            continue;
        }
        let routes = Arc::clone(routes);
        let serve = move || http::serve(stream, |request| routes.answer(request));
        let _ = std::thread::Builder::new().spawn(serve);
    }
    // The request that closed the job still gets its answer.
    let since = Instant::now();
    while connections() > 0 && since.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_millis(2));
    }
}

impl Drop for ControlServer {
    fn drop(&mut self) {
        self.is_stopping.store(true, SeqCst);
        // The thread looks at the flag only when a connection arrives.
        let is_woken = TcpStream::connect_timeout(&self.address, Duration::from_secs(1)).is_ok();
        if is_woken && let Some(accepting) = self.accepting.take() {
            let _ = accepting.join();
        }
    }
}
