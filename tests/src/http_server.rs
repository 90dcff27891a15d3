//! A web service on loopback that keeps each request, and answers as the test says.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::SystemTime;

use native_tls::{Identity, TlsAcceptor};
use serde_json::Value;

/// A request that has arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its first line.
    pub line: String,
    /// Its body; empty if the server has refused to read it.
    pub body: Vec<u8>,
    /// When its head had arrived.
    pub time: SystemTime,
    /// The status that it was answered with.
    pub status: u16,
    headers: Vec<(String, String)>,
}

impl Request {
    /// The value of the header whose name is `name` in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }

    /// The body, as JSON Lines.
    pub fn entries(&self) -> Vec<Value> {
        self.body.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
    }
}

/// What the server answers.
pub struct Response {
    status: u16,
    headers: String,
    body: String,
}

impl Response {
    /// A response with no body.
    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), body: String::new() }
    }

    /// Adds a header.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    /// Sets the body.
    pub fn body(self, body: &str) -> Self {
        Self { body: body.into(), ..self }
    }
}

type Answer = Box<dyn FnMut(&Request) -> Response + Send>;

struct State {
    answer: Mutex<Answer>,
    requests: Mutex<Vec<Request>>,
    longest_body: Mutex<usize>,
    is_dropped: AtomicBool,
}

/// It stops listening on drop.
pub struct HttpServer {
    /// The port that clients connect to.
    pub port: u16,
    state: Arc<State>,
}

impl HttpServer {
    /// Starts a server without TLS.
    pub fn start(answer: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        Self::listen(None, Box::new(answer))
    }

    /// Starts a server with this certificate and key, in PEM, that answers 200.
    pub fn with_tls(certificate: &[u8], key: &[u8]) -> Self {
        let acceptor = TlsAcceptor::new(Identity::from_pkcs8(certificate, key).unwrap()).unwrap();
        Self::listen(Some(acceptor), Box::new(|_| Response::status(200)))
    }

    fn listen(tls: Option<TlsAcceptor>, answer: Answer) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
        let state = Arc::new(State {
            answer: Mutex::new(answer),
            requests: Mutex::default(),
            longest_body: Mutex::new(usize::MAX),
            is_dropped: AtomicBool::new(false),
        });
        let server = Self { port: listener.local_addr().unwrap().port(), state: Arc::clone(&state) };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_dropped.load(SeqCst)) {
                let (tls, state) = (tls.clone(), Arc::clone(&state));
                thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(client).map_err(io::Error::other)?, &state),
                    None => serve(client, &state),
                });
            }
        });
        server
    }

    /// From now on answers with `answer`.
    pub fn answer_with(&self, answer: impl FnMut(&Request) -> Response + Send + 'static) {
        *self.state.answer.lock().unwrap() = Box::new(answer);
    }

    /// Answers 413 to the head of a request with a longer body, and hangs up without reading that.
    pub fn limit_bodies(&self, bytes: usize) {
        *self.state.longest_body.lock().unwrap() = bytes;
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// The entries of the requests that it has answered with a 2xx.
    pub fn stored(&self) -> Vec<Value> {
        self.requests()
            .iter()
            .filter(|request| request.status / 100 == 2)
            .flat_map(Request::entries)
            .collect()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(client: impl Read + Write, state: &State) -> io::Result<()> {
    let mut client = BufReader::new(client);
    while let Some(mut request) = read_head(&mut client)? {
        let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
        let is_too_long = length > *state.longest_body.lock().unwrap();
        let Response { status, headers, body } = if is_too_long {
            Response::status(413).header("Connection", "close")
        } else {
            if request.header("expect").is_some() {
                client.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
            }
            request.body.resize(length, 0);
            client.read_exact(&mut request.body)?;
            state.answer.lock().unwrap()(&request)
        };
        state.requests.lock().unwrap().push(Request { status, ..request });
        let response = format!("HTTP/1.1 {status} \r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        client.get_mut().write_all(response.as_bytes())?;
        if is_too_long {
            break;
        }
    }
    Ok(())
}

fn read_head(client: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut lines = client.lines();
    let Some(line) = lines.next().transpose()? else { return Ok(None) };
    let mut headers = Vec::new();
    while let Some((name, value)) = lines.next().transpose()?.unwrap_or_default().split_once(": ") {
        headers.push((name.to_lowercase(), value.into()));
    }
    Ok(Some(Request { line, body: Vec::new(), time: SystemTime::now(), status: 0, headers }))
}
