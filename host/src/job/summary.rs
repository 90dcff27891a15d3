//! How a run ended: its counts, its status and its exit code.

use dirtygate_collect::stamp::Id;
use dirtygate_collect::{Counts, Manager, Used};
use dirtygate_record::error::{Error, ErrorKind};
use dirtygate_record::escape_for_terminal;
use serde::Serialize;

const SIGPIPE: i32 = 13;

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Finished,
    /// By this signal.
    Interrupted(i32),
    /// `replay` or `drain` could not settle every entry.
    LeftSome(String),
    Failed(Error),
}

impl Ending {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Finished => 0,
            Self::Interrupted(signal) => 128 + *signal as u8,
            Self::LeftSome(_) => 5,
            Self::Failed(error) => match error.kind() {
                ErrorKind::Config => 2,
                ErrorKind::Limit => 3,
                ErrorKind::CollectFailed => 4,
                ErrorKind::OutputClosed => Self::Interrupted(SIGPIPE).exit_code(),
                _ => 1,
            },
        }
    }

    pub fn status(&self) -> &'static str {
        match self.exit_code() {
            0 => "finished",
            3 | 4 => "stopped",
            128.. => "interrupted",
            _ => "failed",
        }
    }

    pub fn message(&self) -> Option<String> {
        match self {
            Self::Failed(error) => Some(error.to_string()),
            Self::LeftSome(why) => Some(why.clone()),
            _ => None,
        }
    }
}

impl<T> From<Result<T, Error>> for Ending {
    fn from(result: Result<T, Error>) -> Self {
        result.map_or_else(Self::Failed, |_| Self::Finished)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub job_id: String,
    pub job_name: String,
    pub ending: Ending,
    pub counts: Counts,
    /// The lines of the input that were not records.
    pub ignored_lines: u64,
    pub collectors: Vec<Used>,
}

impl Summary {
    /// The summary of a job that has read nothing.
    pub fn new(job_name: &str, ending: Ending) -> Self {
        let job_id = Id::random().as_str().into();
        Self {
            job_id,
            job_name: job_name.into(),
            ending,
            counts: Counts::default(),
            ignored_lines: 0,
            collectors: Vec::new(),
        }
    }

    pub fn of(manager: &Manager, ending: Ending) -> Self {
        Self {
            job_id: manager.run.job_id.clone(),
            job_name: manager.run.job_name.clone(),
            ending,
            counts: manager.counts(),
            ignored_lines: 0,
            collectors: manager.tally.used(),
        }
    }

    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Json<'a> {
            job_id: &'a str,
            job_name: &'a str,
            status: &'a str,
            exit_code: u8,
            stopped_by: Option<&'a str>,
            error: Option<String>,
            #[serde(flatten)]
            counts: Counts,
            ignored_lines: u64,
            collectors: &'a [Used],
        }
        let Self { job_id, job_name, ending, counts, ignored_lines, collectors } = self;
        let stopped_by = if let Ending::Failed(error) = ending { error.stopped_by() } else { None };
        let json = Json {
            job_id,
            job_name,
            status: ending.status(),
            exit_code: ending.exit_code(),
            stopped_by,
            error: ending.message(),
            counts: *counts,
            ignored_lines: *ignored_lines,
            collectors,
        };
        escape_for_terminal(&serde_json::to_string(&json).expect("plain data")) + "\n"
    }
}
