//! A private MariaDB, or MySQL if `DIRTYGATE_TEST_MYSQL` names the prefix that it is installed under.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, thread};

use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, OptsBuilder, Row, Value};
use tempfile::TempDir;

use crate::{Entry, Process, free_port, succeed, wait_until};

/// A server on a free loopback port, with an empty database and an account that may do anything. It is
/// killed on drop.
///
/// It is set up as servers in China are: at +08:00, with no time zone tables.
pub struct MysqlServer {
    process: Option<Process>,
    /// The port, which stays the same over restarts.
    pub port: u16,
    options: Vec<String>,
    folder: TempDir,
}

fn mysql_prefix() -> Option<PathBuf> {
    env::var_os("DIRTYGATE_TEST_MYSQL").filter(|prefix| !prefix.is_empty()).map(PathBuf::from)
}

fn server_program() -> PathBuf {
    if let Some(prefix) = mysql_prefix() {
        return prefix.join("bin/mysqld");
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let mut programs = env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join("mariadbd"));
    programs.find(|program| program.is_file()).expect("mariadbd is missing; tests/run installs it")
}

/// `program` with a data folder, and with small files so that one is quick to copy.
fn on_data(program: &Path, data: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("--no-defaults").arg(format!("--datadir={}", data.display()));
    command.arg(if MysqlServer::is_mysql() {
        "--innodb-redo-log-capacity=32M"
    } else {
        "--innodb-log-file-size=32M"
    });
    command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
    command
}

/// A fresh data folder to copy. Making one takes seconds, so it is kept beside the test binary.
fn template() -> &'static Path {
    static TEMPLATE: OnceLock<PathBuf> = OnceLock::new();
    TEMPLATE.get_or_init(|| {
        let mut version = DefaultHasher::new();
        succeed(Command::new(server_program()).args(["--no-defaults", "--version"])).hash(&mut version);
        let template = env::current_exe().unwrap().with_file_name(format!("mysql-{:x}", version.finish()));
        if !template.exists() {
            let stage = TempDir::new_in(template.parent().unwrap()).unwrap();
            let data = stage.path().join("data");
            if MysqlServer::is_mysql() {
                succeed(on_data(&server_program(), &data).arg("--initialize-insecure"));
            } else {
                let options =
                    ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"];
                succeed(on_data(Path::new("mariadb-install-db"), &data).args(options));
            }
            // Another test process may have got there first.
            let moved = fs::rename(&data, &template);
            assert!(template.exists(), "{}: {moved:?}", template.display());
        }
        template
    })
}

impl MysqlServer {
    /// The database.
    pub const DATABASE: &str = "shop";
    /// The account, which signs in from `127.0.0.1`.
    pub const USERNAME: &str = "gate";
    /// Its password.
    pub const PASSWORD: &str = "plum-Kettle-41";

    /// Whether the server is MySQL and not MariaDB.
    pub fn is_mysql() -> bool {
        mysql_prefix().is_some()
    }

    /// Starts a server.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with more options, such as `--sql-mode=`.
    pub fn start_with(options: &[&str]) -> Self {
        let folder = TempDir::with_prefix("dirtygate-mysql-").unwrap();
        succeed(
            Command::new("cp")
                .args(["-a", "--sparse=always"])
                .arg(template())
                .arg(folder.path().join("data")),
        );
        let options = options.iter().map(|&option| option.to_owned()).collect();
        let mut server = Self { process: None, port: free_port(), options, folder };
        server.restart();
        let (database, username, password) = (Self::DATABASE, Self::USERNAME, Self::PASSWORD);
        let mut root = server.as_root(None).unwrap();
        for sql in [
            format!("CREATE DATABASE {database} CHARACTER SET utf8mb4"),
            format!("CREATE USER {username}@'127.0.0.1' IDENTIFIED BY '{password}'"),
            format!("GRANT ALL ON *.* TO {username}@'127.0.0.1'"),
        ] {
            root.query_drop(sql).unwrap();
        }
        server
    }

    /// Ends the server as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts the server on its port and its data, killing it first if it runs, and waits until it answers.
    pub fn restart(&mut self) {
        self.kill();
        let log = File::create(self.path("log")).unwrap();
        let mut command = on_data(&server_program(), &self.path("data"));
        command
            .arg(format!("--port={}", self.port))
            .arg(format!("--socket={}", self.path("socket").display()))
            .arg(format!("--pid-file={}", self.path("pid").display()))
            .arg(format!("--tmpdir={}", self.folder.path().display()))
            .args([
                "--bind-address=127.0.0.1",
                "--skip-name-resolve",
                "--skip-log-bin",
                "--performance-schema=OFF",
                "--default-time-zone=+08:00",
            ])
            .args(Self::is_mysql().then_some("--mysqlx=OFF"))
            .args(&self.options)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log);
        let mut process = Process::start(&mut command);
        wait_until("the server answers", || {
            assert!(process.status().is_none(), "the server ended:\n{}", self.log());
            self.as_root(None).is_ok()
        });
        self.process = Some(process);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// Through the socket file, which can't be another server's.
    fn as_root(&self, database: Option<&str>) -> mysql::Result<Conn> {
        let socket = self.path("socket");
        let options = OptsBuilder::new().socket(socket.to_str()).user(Some("root")).db_name(database);
        Conn::new(options.init(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]))
    }

    /// A connection to the database as `root`, in UTC.
    pub fn conn(&self) -> Conn {
        self.as_root(Some(Self::DATABASE)).unwrap_or_else(|error| panic!("{error}\n{}", self.log()))
    }

    /// Runs one statement.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.conn().query_drop(sql).expect(sql);
    }

    /// The rows of a query.
    #[track_caller]
    pub fn query<T: FromRow>(&self, sql: &str) -> Vec<T> {
        self.conn().query(sql).expect(sql)
    }

    /// How many rows `table` has; 0 if there is no such table.
    pub fn count(&self, table: &str) -> u64 {
        match self.conn().query_first(format!("SELECT COUNT(*) FROM {table}")) {
            Err(mysql::Error::MySqlError(error)) if error.code == 1146 => 0,
            count => count.unwrap().unwrap(),
        }
    }

    /// The entries in a table of either kind, by record number where it has one.
    #[track_caller]
    pub fn entries(&self, table: &str) -> Vec<Entry> {
        let to_entry = |row: Row| -> Entry {
            let (mut names, mut cells) = (csv::StringRecord::new(), csv::StringRecord::new());
            for (index, column) in row.columns_ref().iter().enumerate() {
                names.push_field(&column.name_str());
                cells.push_field(match &row[index] {
                    Value::Bytes(bytes) => str::from_utf8(bytes).unwrap(),
                    _ => "",
                });
            }
            cells.deserialize(Some(&names)).unwrap()
        };
        let mut entries: Vec<_> =
            self.query(&format!("SELECT * FROM {table}")).into_iter().map(to_entry).collect();
        entries.sort_by_key(|entry| entry.record_no);
        entries
    }

    /// The database's URL, without an account.
    pub fn url(&self) -> String {
        format!("mysql://127.0.0.1:{}/{}", self.port, Self::DATABASE)
    }

    /// The `KEY=VALUE` settings that point `section` at this server: `dirty-data.jdbc`, `reader` or `writer`.
    pub fn settings(&self, section: &str) -> [String; 3] {
        [("url", self.url().as_str()), ("username", Self::USERNAME), ("password", Self::PASSWORD)]
            .map(|(key, value)| format!("{section}.{key}={value}"))
    }
}

impl Drop for MysqlServer {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            log.lines().filter(|line| line.contains("[ERROR]")).for_each(|line| eprintln!("server: {line}"));
        }
    }
}
