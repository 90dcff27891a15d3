//! Collectors that are programs.

mod calls;
mod faults;
mod files;
mod reading;

use dirtygate_tests::Sandbox;

use crate::faulty_job;

/// Where a job of `faulty_job` finds its program.
const PROGRAM: &str = "plugins/faulty/collector";
/// Shell that stores a batch in `kept.jsonl`, and says so.
const STORE: &str = r#"printf '{"done": %d}\n' "$(tee -a kept.jsonl | wc -l)""#;
const NO_RETRY: &str = "dirty-data.retry-for=0s";

/// A shell script that runs `describe` or `write` for that call. For `read` it prints `kept.jsonl`.
fn script(describe: &str, write: &str) -> String {
    format!(
        "#!/bin/sh\ncase $1 in\ndescribe) {describe} ;;\nwrite) {write} ;;\nread) cat kept.jsonl ;;\nesac\n"
    )
}

/// A job whose collector offers no description, and runs the shell commands `write` for each batch of two.
fn job(write: &str, input: &str) -> Sandbox {
    let sandbox = faulty_job(input);
    sandbox.write_program(PROGRAM, script("exit 64", write));
    sandbox
}

/// The records in `kept.jsonl`, a line each.
fn kept(sandbox: &Sandbox) -> String {
    let line = |entry: &serde_json::Value| format!("{}\n", entry["dirty_data"].as_str().unwrap());
    sandbox.json_lines("kept.jsonl").iter().map(line).collect()
}
