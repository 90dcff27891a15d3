//! Runs a program once: feeds it, reads both its outputs, and ends it if it takes too long.
//!
//! One thread does all three without ever blocking on a pipe. So nothing that the program does can hold the
//! host up, not even a process that it leaves behind with the pipes open.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use crate::plugin::Failure;

/// With this much room, the host and the program seldom wait for each other.
const PIPE_BYTES: usize = 1 << 20;
const READ_BYTES: u64 = 256 << 10;
/// Of standard error, the end is kept.
const KEPT_BYTES: usize = 128 << 10;
const KEPT_LINES: usize = 1000;
/// How often to look whether the program has ended, while its output is open and after that.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
const LAST_TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };

#[derive(Clone, Copy)]
pub(super) enum Patience {
    /// For the whole call.
    Whole(Duration),
    /// From one line of standard output to the next.
    Silence(Duration),
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub patience: Patience,
    /// The most bytes in a line of standard output.
    pub line: usize,
}

pub(super) struct Ended {
    /// An error says why the host has ended the program, or could not start it.
    pub status: Result<ExitStatus, String>,
    pub has_read_input: bool,
    pub stderr: String,
}

/// Appends the next piece of input to an empty buffer, or nothing at the end.
type NextPiece<'a> = &'a mut dyn FnMut(&mut Vec<u8>);
/// Takes a line of standard output. An error ends the program.
type TakeLine<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), String>;

pub(super) fn run(command: Command, limits: Limits, next_piece: NextPiece, take_line: TakeLine) -> Ended {
    let mut running = match Running::start(command) {
        Ok(running) => running,
        Err(error) => {
            let status = Err(format!("it can't be started: {error}"));
            return Ended { status, has_read_input: false, stderr: String::new() };
        }
    };
    let status = running.attend(limits, next_piece, take_line);
    if status.is_err() {
        let _ = rustix::process::kill_process_group(Pid::from_child(&running.child), Signal::KILL);
        let _ = running.child.kill();
        let _ = running.child.wait();
    }
    Ended { status, has_read_input: running.stdin.is_read(), stderr: running.stderr.last_lines() }
}

struct Running {
    child: Child,
    stdin: Input,
    stdout: Output,
    stderr: Output,
}

impl Running {
    fn start(mut command: Command) -> io::Result<Self> {
        let (stdin, their_stdin) = Input::open()?;
        let (stdout, their_stdout) = Output::open()?;
        let (stderr, their_stderr) = Output::open()?;
        // Ctrl-C goes to a process group, and is for the job alone.
        command.stdin(their_stdin).stdout(their_stdout).stderr(their_stderr).process_group(0);
        // A program that outlived a killed job would store half a batch, behind the back of the next run.
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        Ok(Self { child: command.spawn()?, stdin, stdout, stderr })
    }

    fn attend(
        &mut self,
        limits: Limits,
        next_piece: NextPiece,
        take_line: TakeLine,
    ) -> Result<ExitStatus, String> {
        let broken = |error: io::Error| format!("its pipes have failed: {error}");
        let (Patience::Whole(timeout) | Patience::Silence(timeout)) = limits.patience;
        let mut since = Instant::now();
        loop {
            // Asked first, so that all it printed before it ended is in the pipes by now.
            let status = self.child.try_wait().map_err(broken)?;
            let has_fed = status.is_none() && self.stdin.feed(next_piece).map_err(broken)?;
            let printed = self.stdout.fill().map_err(broken)?;
            if self.stdout.take_lines(printed, take_line)? && matches!(limits.patience, Patience::Silence(_))
            {
                since = Instant::now();
            }
            if self.stdout.bytes.len() > limits.line {
                return Err(format!(
                    "it flooded its standard output with a line of over {} MiB",
                    limits.line >> 20
                ));
            }
            let complained = self.stderr.fill().map_err(broken)?;
            self.stderr.keep_end();

            let is_quiet = printed + complained == 0;
            match status {
                Some(status) if is_quiet => {
                    if !self.stdout.bytes.is_empty() {
                        take_line(&self.stdout.bytes)?;
                    }
                    return Ok(status);
                }
                _ if since.elapsed() >= timeout => return Err(Failure::Hung(timeout).to_string()),
                _ if is_quiet && !has_fed => self.wait_for_pipes(),
                _ => {}
            }
        }
    }

    fn wait_for_pipes(&self) {
        let outputs = [&self.stdout.pipe, &self.stderr.pipe].into_iter().flatten();
        let mut pipes: Vec<_> = outputs.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
        pipes.extend(self.stdin.pipe.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
        let tick = if self.stdout.pipe.is_some() { TICK } else { LAST_TICK };
        // A signal only ends the wait early.
        let _ = rustix::event::poll(&mut pipes, Some(&tick));
    }
}

struct Input {
    /// Closed once all is written.
    pipe: Option<PipeWriter>,
    /// The program's end. With it open here too, no write raises SIGPIPE, and what is left unread can be counted.
    their_end: PipeReader,
    piece: Vec<u8>,
    written: usize,
}

impl Input {
    fn open() -> io::Result<(Self, PipeReader)> {
        let (their_end, pipe) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        // The system may allow less, which is only slower.
        let _ = rustix::pipe::fcntl_setpipe_size(&pipe, PIPE_BYTES);
        let theirs = their_end.try_clone()?;
        Ok((Self { pipe: Some(pipe), their_end, piece: Vec::new(), written: 0 }, theirs))
    }

    /// Writes what the pipe has room for, and says whether that was anything.
    fn feed(&mut self, next_piece: NextPiece) -> io::Result<bool> {
        let Some(pipe) = &mut self.pipe else { return Ok(false) };
        let written = match pipe.write(&self.piece[self.written..]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            written => written?,
        };
        self.written += written;
        if self.written == self.piece.len() {
            self.piece.clear();
            self.written = 0;
            next_piece(&mut self.piece);
            if self.piece.is_empty() {
                self.pipe = None;
            }
        }
        Ok(true)
    }

    fn is_read(&self) -> bool {
        self.pipe.is_none() && rustix::io::ioctl_fionread(&self.their_end) == Ok(0)
    }
}

struct Output {
    /// Closed at its end.
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
    /// Something before `bytes` was dropped.
    is_cut: bool,
}

impl Output {
    fn open() -> io::Result<(Self, PipeWriter)> {
        let (pipe, theirs) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok((Self { pipe: Some(pipe), bytes: Vec::new(), is_cut: false }, theirs))
    }

    /// Reads what has come, and says how many bytes that is.
    fn fill(&mut self) -> io::Result<usize> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        let before = self.bytes.len();
        match pipe.take(READ_BYTES).read_to_end(&mut self.bytes) {
            Ok(0) => self.pipe = None,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(self.bytes.len() - before)
    }

    /// Hands on the lines that the last `new` bytes have completed, and says whether one wasn't blank.
    fn take_lines(&mut self, new: usize, take_line: TakeLine) -> Result<bool, String> {
        let searched = self.bytes.len() - new;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &self.bytes[searched..]) {
            take_line(&self.bytes[start..searched + end])?;
            start = searched + end + 1;
        }
        let has_text = !self.bytes[..start].trim_ascii().is_empty();
        self.bytes.drain(..start);
        Ok(has_text)
    }

    fn keep_end(&mut self) {
        if self.bytes.len() > KEPT_BYTES {
            self.bytes.drain(..self.bytes.len() - KEPT_BYTES);
            self.is_cut = true;
        }
    }

    fn last_lines(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        // A line that was cut could show half of a secret.
        let lines: Vec<&str> = text.lines().skip(usize::from(self.is_cut)).collect();
        let kept = &lines[lines.len().saturating_sub(KEPT_LINES)..];
        let note =
            if self.is_cut || kept.len() < lines.len() { "(earlier lines are left out)\n" } else { "" };
        format!("{note}{}", kept.join("\n"))
    }
}
