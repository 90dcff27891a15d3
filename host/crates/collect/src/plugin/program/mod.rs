//! A collector that is a program. It is run once for each call, with JSON lines on its standard streams.

mod answer;
mod describe;
mod file;
mod process;
mod variables;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use dirtygate_plugin_api::OwnedEntry;

use self::answer::Answer;
use self::process::{Ended, Limits, Patience};
pub(super) use self::variables::check_settings;
use super::{Config, Description, Entries, Failure, Hosting, Instance, Outcome, READ_BATCH_BYTES};

/// `EX_DATAERR` of `sysexits.h`.
const REFUSED: i32 = 65;
/// An answer or a description is far shorter, even one that quotes an entry.
const LONGEST_ANSWER: usize = 16 << 20;
/// `Entries` counts bytes in 32 bits.
const LONGEST_ENTRY: usize = 1 << 30;
/// A batch is encoded while the program reads it, about this much at a time.
const PIECE_BYTES: usize = 128 << 10;
/// A message quotes this many characters of what a program has printed.
const QUOTED: usize = 300;

#[derive(Clone)]
pub(super) struct Program {
    name: String,
    pub path: PathBuf,
    hosting: Hosting,
}

impl Program {
    /// Vets the file and asks it about itself. The error finishes the sentence "PATH …".
    pub fn load(name: &str, path: &Path, hosting: &Hosting) -> Result<(Self, Description), String> {
        file::check_form(path)?;
        let path = std::path::absolute(path).map_err(|error| format!("can't be found: {error}"))?;
        let program = Self { name: name.into(), path, hosting: hosting.clone() };
        let description = describe::describe(&program)?;
        Ok((program, description))
    }

    pub fn open(&self, config: &Config) -> Box<dyn Instance> {
        Box::new(Writer { program: self.clone(), config: config.clone(), last_complaint: String::new() })
    }

    /// Hands the stored entries of a job to `take` in batches, until it returns false.
    pub fn read(
        &self,
        config: &Config,
        job_name: &str,
        take: &mut dyn FnMut(Entries) -> bool,
    ) -> Result<Outcome, Failure> {
        let mut command = self.command("read", config).map_err(|why| self.cannot_run(&why))?;
        command.env(variables::JOB_NAME, job_name);
        let mut entries = Entries::default();
        let mut line_no = 0;
        let mut take_line = |line: &[u8]| {
            line_no += 1;
            if line.trim_ascii().is_empty() {
                return Ok(());
            }
            let entry = OwnedEntry::from_json(line).map_err(|why| {
                format!("line {line_no} of what it printed is not an entry{}", self.quote(&why.to_string()))
            })?;
            if entry.job_name == job_name {
                entries.push(&entry.as_entry());
            }
            if entries.bytes() >= READ_BATCH_BYTES && !take(std::mem::take(&mut entries)) {
                return Err("no more entries were wanted".into());
            }
            Ok(())
        };
        let limits = Limits { patience: Patience::Silence(self.hosting.timeout), line: LONGEST_ENTRY };
        let ended = process::run(command, limits, &mut |_| {}, &mut take_line);
        self.log(&ended.stderr);
        if !ended.status.clone().map_err(Failure::Retry)?.success() {
            return Err(Failure::Retry(self.explain(&ended)));
        }
        take(entries);
        Ok(Outcome::default())
    }

    /// The error finishes the sentence "PATH …".
    fn command(&self, call: &str, config: &Config) -> Result<Command, String> {
        file::check_trust(&self.path)?;
        let mut command = Command::new(&self.path);
        command.arg(call);
        if !self.hosting.job.folder.as_os_str().is_empty() {
            command.current_dir(&self.hosting.job.folder);
        }
        variables::set(&mut command, &self.hosting.job.name, config);
        Ok(command)
    }

    fn cannot_run(&self, why: &str) -> Failure {
        Failure::Retry(format!("{} {why}", self.path.display()))
    }

    /// What the program has printed may hold a value, so a job with masks shows it only at the debug level.
    fn log(&self, stderr: &str) {
        let name = &self.name;
        for line in dirtygate_record::secret::hide(stderr).lines() {
            if self.hosting.job.has_masks || self.hosting.is_muted {
                tracing::debug!(target: "collector", "{name}: {line}");
            } else {
                tracing::warn!(target: "collector", "{name}: {line}");
            }
        }
    }

    /// `text`, which the program has printed, as the end of a message.
    fn quote(&self, text: &str) -> String {
        let text = dirtygate_record::secret::hide(text.trim());
        if text.is_empty() {
            String::new()
        } else if self.hosting.job.has_masks {
            tracing::debug!(target: "collector", "{}: {}", self.name, shorten(&text));
            " (its words are hidden by a mask; DIRTYGATE_LOG=debug shows them)".into()
        } else {
            format!(": {}", shorten(&text))
        }
    }

    /// How a call has failed, with the program's last words.
    fn explain(&self, ended: &Ended) -> String {
        let last_words = self.quote(ended.stderr.trim_end().lines().last().unwrap_or_default());
        match &ended.status {
            Ok(status) => format!("{}{last_words}", how_it_ended(*status)),
            Err(why) => why.clone(),
        }
    }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(QUOTED) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn how_it_ended(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("it exited with {code}"),
        None => format!("it was killed ({status})"),
    }
}

struct Writer {
    program: Program,
    config: Config,
    /// The standard error of the call before, if that failed.
    last_complaint: String,
}

impl Writer {
    fn judge(&self, ended: &Ended, answer: Answer) -> Result<Outcome, Failure> {
        match ended.status.as_ref().map(ExitStatus::code) {
            Ok(Some(0)) => {}
            Ok(Some(REFUSED)) => return Err(Failure::Refused(self.program.explain(ended))),
            _ => return Err(Failure::Retry(self.program.explain(ended))),
        }
        let outcome = answer.finish(|line| self.program.quote(line)).map_err(Failure::Retry)?;
        if !ended.has_read_input {
            return Err(Failure::Retry("it said that it was done without reading all of its input".into()));
        }
        Ok(outcome)
    }
}

impl Instance for Writer {
    fn write(&mut self, entries: &Arc<Entries>, picked: &[u32], repeat: bool) -> Result<Outcome, Failure> {
        let program = &self.program;
        let mut command = program.command("write", &self.config).map_err(|why| program.cannot_run(&why))?;
        if repeat {
            command.env(variables::REPEAT, "1");
        }
        let mut unsent = picked.iter();
        let mut next_piece = |piece: &mut Vec<u8>| {
            while piece.len() < PIECE_BYTES
                && let Some(&index) = unsent.next()
            {
                entries.get(index as usize).push_own_json_line(piece);
            }
        };
        let mut answer = Answer::new(picked.len());
        let limits = Limits { patience: Patience::Whole(program.hosting.timeout), line: LONGEST_ANSWER };
        let ended = process::run(command, limits, &mut next_piece, &mut |line| answer.take(line));

        // An outage would otherwise fill the log with one traceback.
        if ended.stderr != self.last_complaint {
            program.log(&ended.stderr);
        }
        let result = self.judge(&ended, answer);
        self.last_complaint = if result.is_err() { ended.stderr } else { String::new() };
        result
    }

    fn outlives_failure(&self) -> bool {
        true
    }
}
