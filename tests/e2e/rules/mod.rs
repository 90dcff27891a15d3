//! Rules: checks, unique keys, references and warnings.

mod changed_references;
mod checks;
mod commands;
mod conditions;
mod crashes;
mod postgres;
mod references;
mod replaying;
mod schema;
mod unique;
mod wrong_rules;

use dirtygate_tests::{Entry, Run, Sandbox};
use serde_json::Value;

use crate::record_numbers;

/// A job from `in.csv` to `clean.csv` and `dirty.csv`. `rules` is the body of `[rules]`.
fn job(columns: &str, rules: &str, input: impl AsRef<[u8]>) -> Sandbox {
    Sandbox::with_job(&format!("{columns}\n\n[rules]\n{rules}"), input)
}

/// The same job from `in.jsonl` to `clean.jsonl`.
fn json_job(columns: &str, rules: &str, input: &str) -> Sandbox {
    let sandbox = job(columns, rules, "");
    sandbox.write(
        "job.toml",
        sandbox.read("job.toml").replace("in.csv", "in.jsonl").replace("clean.csv", "clean.jsonl"),
    );
    sandbox.write("in.jsonl", input);
    sandbox
}

fn dirty_records(sandbox: &Sandbox) -> Vec<u64> {
    record_numbers(&sandbox.entries())
}

fn messages(sandbox: &Sandbox) -> Vec<String> {
    sandbox.entries().into_iter().map(|entry| entry.error_message).collect()
}

/// Each fault as its code, and its rule if it has one.
fn faults(entry: &Entry) -> Vec<String> {
    let errors: Vec<Value> = serde_json::from_str(&entry.errors).unwrap();
    let words = |fault: &Value| {
        [&fault["code"], &fault["rule"]]
            .map(Value::as_str)
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    };
    errors.iter().map(words).collect()
}

/// The summary's `warned`, and its `warnings` as JSON.
#[track_caller]
fn warnings(run: &Run) -> (u64, String) {
    (run.summary().warned, serde_json::to_string(&run.summary().warnings).unwrap())
}

/// How many runs have their keys in the state folder.
fn key_files(sandbox: &Sandbox) -> usize {
    sandbox.path(".dirtygate/job/unique-keys").read_dir().map_or(0, Iterator::count)
}
