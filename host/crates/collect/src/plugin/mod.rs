//! Collectors as the host sees them: found by type name, vetted, loaded, and run on a thread or in a child
//! process.

pub mod builtin;
pub mod child;
mod description;
pub mod discover;
pub mod entries;
mod library;
mod loader;
mod thread;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dirtygate_record::error::Error;
use serde::{Deserialize, Serialize};

use self::child::Child;
pub use self::description::{Config, Declared, Description};
pub use self::discover::SearchPath;
pub use self::entries::Entries;
pub use self::library::Library;
use self::loader::Table;

/// What a collector said about single entries, by their place in the call.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub refused: Vec<(usize, String)>,
    pub partial: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    Retry(String),
    Refused(String),
    /// The instance is gone, and another can be opened.
    Crashed(String),
    /// The instance hangs inside this process, and nothing can stop it.
    Hung(Duration),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry(why) | Self::Refused(why) | Self::Crashed(why) => {
                f.write_str(&dirtygate_record::secret::hide(why))
            }
            Self::Hung(timeout) => write!(f, "it hung, with no answer in {timeout:?} (dirty-data.timeout)"),
        }
    }
}

/// An open collector.
pub trait Instance: Send {
    /// Stores the entries whose indexes are `picked`.
    fn write(&mut self, entries: &Arc<Entries>, picked: &[u32], repeat: bool) -> Result<Outcome, Failure>;

    fn close(self: Box<Self>) -> Result<Outcome, Failure> {
        Ok(Outcome::default())
    }
}

/// How collectors are run.
#[derive(Clone, Debug)]
pub struct Hosting {
    pub search: SearchPath,
    pub isolated: bool,
    pub timeout: Duration,
    /// The `dirtygate` command, for child processes. With it, a library is first tried in one.
    pub program: Option<PathBuf>,
}

impl Hosting {
    /// This very program, even if its file has been replaced since it started.
    pub fn own_program() -> Option<PathBuf> {
        Some("/proc/self/exe".into())
    }
}

enum Code {
    Builtin,
    InProcess(Table),
    Isolated { library: Library, program: PathBuf },
}

/// A collector that is ready to be opened.
pub struct Plugin {
    /// The type name that it was found by.
    pub name: String,
    pub description: Description,
    code: Code,
    timeout: Duration,
}

impl Plugin {
    pub fn find(name: &str, hosting: &Hosting) -> Result<Self, Error> {
        if name == builtin::NAME {
            return Ok(Self {
                name: name.into(),
                description: builtin::describe(),
                code: Code::Builtin,
                timeout: hosting.timeout,
            });
        }
        Self::load(name, &hosting.search.find(name)?, hosting)
    }

    pub fn load(name: &str, path: &Path, hosting: &Hosting) -> Result<Self, Error> {
        let refuse =
            |why: &dyn fmt::Display| Error::config(format!("collector \"{name}\": {} {why}", path.display()));
        let mut program = hosting.program.clone();
        if program.is_none() && hosting.isolated {
            program = Some("dirtygate".into());
        }
        // The process that tries the library starts up while the library is copied.
        let probe = program.as_deref().map(|program| Child::spawn(program, hosting.timeout));
        let library = Library::pin(path).map_err(|why| refuse(&why))?;
        let mut probed = None;
        if let Some(spawned) = probe {
            let mut child = spawned.map_err(|why| refuse(&why))?;
            probed = Some(child.load(&library).map_err(|why| refuse(&why))?);
        }
        let (description, code) = match (probed, program) {
            (Some(description), Some(program)) if hosting.isolated => {
                (description, Code::Isolated { library, program })
            }
            _ => {
                let table = Table::load(&library.copy_paths()).map_err(|why| refuse(&why))?;
                (table.describe(), Code::InProcess(table))
            }
        };
        Ok(Self { name: name.into(), description, code, timeout: hosting.timeout })
    }

    /// The vetted library, if it runs in a child process.
    pub fn library(&self) -> Option<&Library> {
        match &self.code {
            Code::Isolated { library, .. } => Some(library),
            _ => None,
        }
    }

    /// A child process with the library loaded, its log muted, and no instance open.
    pub fn quiet_child(&self) -> Result<Child, Failure> {
        let Code::Isolated { library, program } = &self.code else {
            return Err(Failure::Refused("it does not run in a process of its own".into()));
        };
        let mut child = Child::start(program, library, self.timeout)?;
        child.mute()?;
        Ok(child)
    }

    /// Shows `visit` the stored entries of a job, in batches, while the collector reads the next.
    pub fn read(
        &self,
        config: &Config,
        job_name: &str,
        mut visit: impl FnMut(&Entries) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (sender, batches) = crossbeam_channel::bounded(4);
        let read = move || self.read_batches(config, job_name, &mut |entries| sender.send(entries).is_ok());
        std::thread::scope(|scope| {
            let reading = scope.spawn(read);
            for entries in batches {
                visit(&entries)?;
            }
            let read = reading.join().unwrap_or_else(|_| Err(Failure::Crashed("it panicked".into())));
            match read {
                Ok(_) => Ok(()),
                Err(why) => Err(Error::failed(format!(
                    "collector \"{}\" can't give its entries back: {why}",
                    self.name
                ))),
            }
        })
    }

    /// Hands the stored entries of a job to `take` in batches, until it returns false.
    fn read_batches(
        &self,
        config: &Config,
        job_name: &str,
        take: &mut dyn FnMut(Entries) -> bool,
    ) -> Result<Outcome, Failure> {
        match &self.code {
            Code::Builtin => Err(Failure::Refused("it can't read entries back".into())),
            Code::InProcess(table) => {
                let mut instance = table.open(&config.pairs)?;
                let read = instance.read(job_name, take);
                let closed = instance.close();
                read.and(closed)
            }
            Code::Isolated { library, program } => {
                let mut child = Child::start(program, library, self.timeout)?;
                child.open(&config.pairs, &config.secrets)?;
                child.read(job_name, take)
            }
        }
    }

    pub fn open(&self, config: &Config) -> Result<Box<dyn Instance>, Failure> {
        Ok(match &self.code {
            Code::Builtin => Box::new(builtin::Builtin::open(&config.pairs)),
            Code::InProcess(table) => Box::new(thread::OnThread::open(*table, &config.pairs, self.timeout)?),
            Code::Isolated { library, program } => {
                let mut child = Child::start(program, library, self.timeout)?;
                let hung = Failure::Hung(self.timeout).to_string();
                child.open(&config.pairs, &config.secrets).map_err(|failure| match failure {
                    // Most likely its server is silent, which is an outage and not a wrong setting.
                    Failure::Crashed(why) if why == hung => Failure::Retry(why),
                    _ => failure,
                })?;
                Box::new(child)
            }
        })
    }
}
