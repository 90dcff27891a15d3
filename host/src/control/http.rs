//! One request and its answer on a connection, within limits of size and time.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

const MAX_HEAD_BYTES: u64 = 16 << 10;
const MAX_BODY_BYTES: u64 = 8 << 20;
const HEAD_TIME: Duration = Duration::from_secs(5);
const BODY_TIME: Duration = Duration::from_secs(30);

/// A stream that must be read by a deadline, however slowly its bytes trickle in.
struct Timed {
    socket: TcpStream,
    deadline: Instant,
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.socket.set_read_timeout(Some(left))?;
        self.socket.read(buffer)
    }
}

pub(super) struct Request {
    pub method: String,
    pub path: String,
    headers: Vec<(String, String)>,
    stream: BufReader<Timed>,
}

pub(super) struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn json(status: u16, body: &serde_json::Value) -> Self {
        Self { status, content_type: "application/json", body: format!("{body}\n") }
    }

    pub fn error(status: u16, why: impl ToString) -> Self {
        Self::json(status, &serde_json::json!({"error": why.to_string()}))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { status, content_type, body } = self;
        let reason = if *status == 200 { "OK" } else { "Error" };
        let len = body.len();
        let challenge = if *status == 401 { "WWW-Authenticate: Bearer\r\n" } else { "" };
        let fixed = "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nConnection: close";
        format!("HTTP/1.1 {status} {reason}\r\nContent-Type: {content_type}\r\nContent-Length: {len}\r\n{challenge}{fixed}\r\n\r\n{body}").into()
    }
}

impl Request {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn read_head(&mut self) -> Option<()> {
        let mut head = Vec::new();
        let mut limited = self.stream.by_ref().take(MAX_HEAD_BYTES);
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if limited.read_until(b'\n', &mut head).ok()? == 0 {
                return None;
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok()?;
        self.method = parsed.method?.into();
        self.path = parsed.path?.split('?').next()?.into();
        self.headers = parsed
            .headers
            .iter()
            .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into()))
            .collect();
        Some(())
    }

    pub fn body(&mut self) -> Result<Vec<u8>, Response> {
        let length = match self.header("content-length") {
            Some(length) => length.parse::<u64>().map_err(|_| malformed())?,
            None => 0,
        };
        if length <= MAX_BODY_BYTES && self.header("expect").is_some() {
            let _ = self.stream.get_mut().socket.write_all(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        self.stream.get_mut().deadline = Instant::now() + BODY_TIME;
        let mut body = Vec::new();
        if self.header("transfer-encoding").is_some() {
            self.read_chunks(&mut body)?;
        } else {
            self.read_bytes(length, &mut body)?;
        }
        Ok(body)
    }

    fn read_chunks(&mut self, body: &mut Vec<u8>) -> Result<(), Response> {
        loop {
            let len = self.read_chunk_size()?;
            if len == 0 {
                return Ok(());
            }
            self.read_bytes(len, body)?;
            let mut line_end = [0; 2];
            self.stream.read_exact(&mut line_end).map_err(|_| malformed())?;
        }
    }

    fn read_chunk_size(&mut self) -> Result<u64, Response> {
        let mut line = Vec::new();
        self.stream.by_ref().take(256).read_until(b'\n', &mut line).map_err(|_| malformed())?;
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, len))) => Ok(len),
            _ => Err(malformed()),
        }
    }

    /// Appends exactly `len` bytes to `body`.
    fn read_bytes(&mut self, len: u64, body: &mut Vec<u8>) -> Result<(), Response> {
        if len > MAX_BODY_BYTES - body.len() as u64 {
            return Err(Response::error(413, "a body can be at most 8 MiB"));
        }
        match self.stream.by_ref().take(len).read_to_end(body) {
            Ok(count) if count as u64 == len => Ok(()),
            _ => Err(malformed()),
        }
    }
}

fn malformed() -> Response {
    Response::error(400, "the body is cut short or malformed")
}

pub(super) fn serve(stream: TcpStream, answer: impl FnOnce(&mut Request) -> Response) {
    let _ = stream.set_write_timeout(Some(HEAD_TIME));
    let stream = BufReader::new(Timed { socket: stream, deadline: Instant::now() + HEAD_TIME });
    let mut request = Request { method: String::new(), path: String::new(), headers: Vec::new(), stream };
    let response = match request.read_head() {
        Some(()) => answer(&mut request),
        None => Response::error(400, "this is not an HTTP request of at most 16 KiB"),
    };
    let mut timed = request.stream.into_inner();
    if timed.socket.write_all(&response.to_bytes()).is_ok() {
        let _ = timed.socket.shutdown(Shutdown::Write);
    }
    // Closing with bytes unread would reset the connection, and the client might never see the answer.
    let linger = Duration::from_millis(if response.status == 200 { 50 } else { 2000 });
    timed.deadline = Instant::now() + linger;
    let _ = io::copy(&mut timed, &mut io::sink());
}
