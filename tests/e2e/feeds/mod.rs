//! `reader.each-file`: a folder that gains files, run again and again.

mod crashes;
mod earlier_runs;
mod files;
mod month;
mod replaying;
mod tables;

use dirtygate_tests::{MysqlServer, Run, Sandbox};

use crate::tables::end;

/// A job from `inbox/` to `writer`, which rejects a file at its third dirty record.
fn feed(writer: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = format!(
        "state-dir = 'state'\n[reader]\npath = 'inbox/*'\neach-file = true\n[columns]\nid = 'int not null'\n\
         v = 'varchar(8)'\n[writer]\n{writer}\n[dirty-data]\noutput-type = 'csv'\nmax-rows = 3\n"
    );
    sandbox.write("job.toml", job);
    std::fs::create_dir(sandbox.path("inbox")).unwrap();
    sandbox
}

pub fn into_files() -> Sandbox {
    feed("path = 'clean/{stem}.csv'")
}

fn into_table(server: &MysqlServer) -> Sandbox {
    feed(&end(server, "dst"))
}

/// A file with a clean record for each of the `ids`, and then so many dirty ones.
pub fn day(ids: impl IntoIterator<Item = u64>, dirty: usize) -> String {
    let clean: String = ids.into_iter().map(|id| format!("{id},v{id}\n")).collect();
    format!("id,v\n{clean}{}", "x,bad\n".repeat(dirty))
}

/// The summary's files, each as `NAME STATUS WRITTEN DIRTY`.
#[track_caller]
fn files(run: &Run) -> Vec<String> {
    let line = |file: &serde_json::Value| {
        let line = format!("{} {} {} {}", file["source"], file["status"], file["written"], file["dirty"]);
        line.replace('"', "").replace("inbox/", "")
    };
    run.summary().files.iter().map(line).collect()
}

/// Runs the job as cron does, and asserts that it has nothing to do or to say.
#[track_caller]
fn assert_quiet_day(sandbox: &Sandbox) {
    let run = sandbox.job().args(&["--quiet"]).run().ok().counts(0, 0);
    assert!(run.stderr.is_empty() && files(&run).is_empty(), "{run}");
}

/// The names in `clean/`, in order.
fn outputs(sandbox: &Sandbox) -> Vec<String> {
    let files = std::fs::read_dir(sandbox.path("clean")).into_iter().flatten();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
