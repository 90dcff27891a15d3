//! Runs a library in a child process, where a crash or a hang costs nothing but that process.
//!
//! The child is `dirtygate plugin serve`, with a socket as its standard input. A message is two sized
//! parts: JSON, then encoded entries.

use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;

use super::loader::{self, Table};
use super::{Description, Entries, Failure, Instance, Library, Outcome, entries};

/// What runs the child where a program that embeds the host has named nothing else.
pub(super) const COMMAND_ON_PATH: &str = "dirtygate";

#[derive(Serialize, Deserialize)]
enum Request {
    Load {
        paths: Vec<PathBuf>,
    },
    Open {
        config: Vec<(String, String)>,
        secrets: Vec<String>,
    },
    Write {
        repeat: bool,
    },
    /// Makes the instance that was opened first the one that the next calls go to.
    Switch,
    Close,
    /// Is answered with `None` and entries any number of times, and then with an outcome.
    Read {
        job_name: String,
    },
    Delete {
        job_name: String,
        entry_ids: Vec<String>,
    },
    HasExtension {
        name: String,
    },
    /// Keeps the collector's log lines to itself from now on.
    Mute,
}

fn send(mut socket: &UnixStream, message: &impl Serialize, body: &[u8]) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let json_size = (json.len() as u64).to_le_bytes();
    let body_size = (body.len() as u64).to_le_bytes();
    socket.write_all(&[&json_size[..], &body_size, &json].concat())?;
    socket.write_all(body)
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream, body: &mut Vec<u8>) -> io::Result<T> {
    let mut sizes = [[0; 8]; 2];
    socket.read_exact(sizes.as_flattened_mut())?;
    let [json_size, body_size] = sizes.map(u64::from_le_bytes);
    let mut json = Vec::new();
    receive_part(socket, json_size, &mut json)?;
    receive_part(socket, body_size, body)?;
    Ok(serde_json::from_slice(&json)?)
}

fn receive_part(socket: &UnixStream, size: u64, part: &mut Vec<u8>) -> io::Result<()> {
    part.clear();
    if socket.take(size).read_to_end(part)? as u64 != size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

pub struct Child {
    process: process::Child,
    socket: UnixStream,
    timeout: Duration,
    body: Vec<u8>,
}

impl Child {
    /// Starts `program`, without waiting for it to be ready.
    pub fn spawn(program: &Path, timeout: Duration) -> Result<Self, Failure> {
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_read_timeout(Some(timeout))?;
            socket.set_write_timeout(Some(timeout))?;
            let mut command = Command::new(program);
            // Standard output is the job's data. Ctrl-C goes to a process group, and is for the job alone.
            command.args(["plugin", "serve"]).stdin(OwnedFd::from(theirs)).stdout(io::stderr());
            // What `--quiet` leaves out, the child leaves out too.
            if LevelFilter::current() == LevelFilter::WARN {
                command.env("DIRTYGATE_LOG", "warn");
            }
            let process = command.arg0("dirtygate").process_group(0).spawn()?;
            io::Result::Ok(Self { process, socket, timeout, body: Vec::new() })
        };
        spawn().map_err(|error| {
            if program == COMMAND_ON_PATH && error.kind() == io::ErrorKind::NotFound {
                let why = "can't be isolated: isolation = \"process\" needs the dirtygate command on PATH, or \
                           its path given to Builder::program";
                return Failure::Retry(why.into());
            }
            Failure::Retry(format!("can't be run by {}: {error}", program.display()))
        })
    }

    pub fn load(&mut self, library: &Library) -> Result<Description, Failure> {
        self.call(&Request::Load { paths: library.copy_paths() }).map_err(|failure| match failure {
            Failure::Crashed(how) => Failure::Refused(format!("fails as it loads: {how}")),
            _ => failure,
        })
    }

    /// Starts `program` and loads `library` in it.
    pub fn start(program: &Path, library: &Library, timeout: Duration) -> Result<Self, Failure> {
        let mut child = Self::spawn(program, timeout)?;
        child.load(library)?;
        Ok(child)
    }

    /// Opens an instance. One that is open already stays so, behind it.
    pub fn open(&mut self, config: &[(String, String)], secrets: &[String]) -> Result<Outcome, Failure> {
        self.call(&Request::Open { config: config.to_vec(), secrets: secrets.to_vec() })
    }

    pub fn switch(&mut self) -> Result<Outcome, Failure> {
        self.call(&Request::Switch)
    }

    pub fn has_extension(&mut self, name: &str) -> Result<bool, Failure> {
        self.call(&Request::HasExtension { name: name.into() })
    }

    pub fn mute(&mut self) -> Result<Outcome, Failure> {
        self.call(&Request::Mute)
    }

    /// Waits for each answer without limit from now on.
    pub(super) fn lift_timeout(&self) {
        let _ = self.socket.set_read_timeout(None);
    }

    /// Hands the stored entries of a job to `take` in batches, until it returns false.
    pub(super) fn read(
        &mut self,
        job_name: &str,
        take: &mut dyn FnMut(Entries) -> bool,
    ) -> Result<Outcome, Failure> {
        send(&self.socket, &Request::Read { job_name: job_name.into() }, &[])
            .map_err(|error| self.end(&error))?;
        loop {
            let answer: Result<Option<Outcome>, Failure> =
                receive(&self.socket, &mut self.body).map_err(|error| self.end(&error))?;
            let body = std::mem::take(&mut self.body);
            let mut rest = body.as_slice();
            let mut entries = Entries::default();
            while let Some(entry) = entries::decode(&mut rest) {
                entries.push(&entry);
            }
            if answer?.is_some() || !take(entries) {
                return Ok(Outcome::default());
            }
        }
    }

    pub(super) fn delete(&mut self, job_name: &str, entry_ids: &[String]) -> Result<Outcome, Failure> {
        self.call(&Request::Delete { job_name: job_name.into(), entry_ids: entry_ids.to_vec() })
    }

    pub fn close_instance(&mut self) -> Result<Outcome, Failure> {
        self.call(&Request::Close)
    }

    fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Failure> {
        let answer =
            send(&self.socket, request, &self.body).and_then(|()| receive(&self.socket, &mut self.body));
        self.body.clear();
        answer.unwrap_or_else(|error| Err(self.end(&error)))
    }

    fn end(&mut self, error: &io::Error) -> Failure {
        let _ = self.process.kill();
        let ended = self.process.wait();
        if error.kind() == io::ErrorKind::WouldBlock {
            return Failure::Crashed(Failure::Hung(self.timeout).to_string());
        }
        match ended {
            Ok(status) => Failure::Crashed(format!("it crashed ({status})")),
            Err(_) => Failure::Crashed(error.to_string()),
        }
    }
}

impl Instance for Child {
    fn write(&mut self, entries: &Arc<Entries>, picked: &[u32], repeat: bool) -> Result<Outcome, Failure> {
        for &index in picked {
            entries::encode(entries.get(index as usize), &mut self.body);
        }
        self.call(&Request::Write { repeat })
    }

    fn close(mut self: Box<Self>) -> Result<Outcome, Failure> {
        self.close_instance()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The child's side. Returns when the parent closes the socket.
pub fn serve() -> io::Result<()> {
    // A child that outlived a killed job could write behind the back of the job's next run.
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    match serve_library(&socket) {
        // The parent was killed, or has no more need of this child.
        Err(error) if matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset) => Ok(()),
        served => served,
    }
}

fn serve_library(socket: &UnixStream) -> io::Result<()> {
    let Request::Load { paths } = receive(socket, &mut Vec::new())? else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let table = Table::load("", &paths).map_err(Failure::Refused);
    send(socket, &table.clone().map(Table::describe), &[])?;
    let Ok(table) = table else { return Ok(()) };
    serve_requests(socket, table)
}

fn serve_requests(socket: &UnixStream, table: Table) -> io::Result<()> {
    let mut body = Vec::new();
    let mut instances = Vec::new();
    while let Ok(request) = receive(socket, &mut body) {
        let result = match request {
            Request::Open { config, secrets } => {
                for secret in &secrets {
                    dirtygate_record::secret::register(secret);
                }
                match table.open(&config) {
                    Ok(instance) => {
                        instances.push(instance);
                        Ok(Outcome::default())
                    }
                    Err(failure) => Err(failure),
                }
            }
            Request::Write { repeat } => {
                let mut rest = body.as_slice();
                let instance = instances.last_mut().ok_or(io::ErrorKind::InvalidData)?;
                instance.write(std::iter::from_fn(|| entries::decode(&mut rest)), repeat)
            }
            Request::Read { job_name } => {
                let instance = instances.last_mut().ok_or(io::ErrorKind::InvalidData)?;
                instance.read(&job_name, &mut |entries| {
                    body.clear();
                    for entry in entries.iter() {
                        entries::encode(entry, &mut body);
                    }
                    let more_to_come: Result<Option<Outcome>, Failure> = Ok(None);
                    send(socket, &more_to_come, &body).is_ok()
                })
            }
            Request::Delete { job_name, entry_ids } => {
                instances.last_mut().ok_or(io::ErrorKind::InvalidData)?.delete(&job_name, &entry_ids)
            }
            Request::Switch => {
                instances.reverse();
                Ok(Outcome::default())
            }
            Request::Close => instances.pop().ok_or(io::ErrorKind::InvalidData)?.close(),
            Request::HasExtension { name } => {
                let answer: Result<bool, Failure> = Ok(!table.extension(&name).is_null());
                send(socket, &answer, &[])?;
                continue;
            }
            Request::Mute => {
                loader::IS_MUTED.store(true, std::sync::atomic::Ordering::Relaxed);
                Ok(Outcome::default())
            }
            Request::Load { .. } => return Err(io::ErrorKind::InvalidData.into()),
        };
        send(socket, &result, &[])?;
    }
    Ok(())
}
