//! A private PostgreSQL: Debian's, or the one under the prefix that `DIRTYGATE_TEST_POSTGRES` names.

use std::env;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use tempfile::{NamedTempFile, TempDir};

use crate::{Process, free_port, succeed, wait_until};

/// The server refuses to run as root, and then runs as `nobody`.
const NOBODY: u32 = 65534;
const USERNAME: &str = "gate";
const PASSWORD: &str = "plum-Kettle-41";

/// A server on a free loopback port, in UTF-8 and UTC, whose text compares by code point. It is stopped on drop.
pub struct PostgresServer {
    process: Process,
    port: u16,
    folder: TempDir,
}

fn program(name: &str) -> PathBuf {
    if let Some(prefix) = env::var_os("DIRTYGATE_TEST_POSTGRES").filter(|prefix| !prefix.is_empty()) {
        return Path::new(&prefix).join("bin").join(name);
    }
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs.filter(|program| program.is_file()).max().expect("PostgreSQL is missing; tests/run installs it")
}

/// A program that works on the data in `folder`.
fn as_owner(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(program(name));
    command.current_dir(folder).args(["-D", "data"]);
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl PostgresServer {
    /// Starts a server.
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("dirtygate-postgres-").unwrap();
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        let account = ["--username", USERNAME, "--pwfile=password", "--auth=scram-sha-256"];
        let text = ["--encoding=UTF8", "--locale=C.UTF-8"];
        succeed(as_owner("initdb", folder.path()).args(account).args(text).arg("--no-sync"));

        let port = free_port();
        let mut command = as_owner("postgres", folder.path());
        command
            .args([
                "-h",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-k",
                "",
                "-c",
                "timezone=UTC",
                "-c",
                "fsync=off",
            ])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(folder.path().join("log")).unwrap());
        let mut server = Self { process: Process::start(&mut command), port, folder };
        wait_until("the server answers", || {
            let log = server.folder.path().join("log");
            assert!(
                server.process.status().is_none(),
                "the server ended:\n{}",
                fs::read_to_string(log).unwrap()
            );
            server.psql().args(["-c", ""]).output().unwrap().status.success()
        });
        server
    }

    fn psql(&self) -> Command {
        let mut command = Command::new(program("psql"));
        command
            .args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", USERNAME, "-d", "postgres"])
            .args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"])
            .env("PGPASSWORD", PASSWORD)
            .env("PGCLIENTENCODING", "UTF8");
        command
    }

    /// Runs a script, and returns the lines that its queries give.
    #[track_caller]
    pub fn run(&self, script: &str) -> Vec<String> {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, script).unwrap();
        succeed(self.psql().arg("--file").arg(file.path())).lines().map(String::from).collect()
    }
}

impl Drop for PostgresServer {
    /// A kill would leave its shared memory behind.
    fn drop(&mut self) {
        self.process.signal(Signal::QUIT);
        crate::process::eventually(|| self.process.status().is_some());
    }
}
