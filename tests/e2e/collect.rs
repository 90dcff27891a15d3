//! `dirtygate collect`: dirty rows that another program found.

use dirtygate_tests::{Run, Sandbox};

const DIRTY: &str = "{\"data\": \"7,seven\", \"error\": \"not a number\"}\n";

/// A job with no reader and no writer.
fn job(limits: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", format!("name = 'loader'\n[dirty-data]\noutput-type = 'csv'\n{limits}\n"));
    sandbox
}

fn collect(sandbox: &Sandbox, lines: impl AsRef<[u8]>) -> Run {
    sandbox.dirtygate(&["collect", "job.toml"]).stdin(lines).run()
}

#[test]
fn each_line_becomes_an_entry() {
    let sandbox = job("max-rows = -1");
    let full = r#"{"data": "a\nb 🚚", "error": "too late", "field": "due", "operator": "import.py"}"#;
    let run = collect(&sandbox, format!("{DIRTY}\n{{\"clean\": 40}}\n{full}")).ok().counts(40, 2);
    assert_eq!(run.stdout, "");
    let entries = sandbox.entries();
    let cells: Vec<_> = entries.iter().map(|e| [&e.dirty_data, &e.error_message, &e.field_name]).collect();
    assert_eq!(cells, [["7,seven", "not a number", ""], ["a\nb 🚚", "too late", "due"]]);
    assert_eq!(entries[1].operator_name, "import.py");
    assert!(entries.iter().all(|entry| entry.error_code == "external" && entry.job_name == "loader"));
    assert_ne!(entries[0].entry_id, entries[1].entry_id);
}

#[test]
fn data_that_is_not_text_is_kept_as_its_json() {
    let sandbox = job("max-rows = -1");
    collect(&sandbox, r#"{"data": {"n":12345678901234567890.10}, "error": "too big"}"#).ok().counts(0, 1);
    assert_eq!(sandbox.entries()[0].dirty_data, r#"{"n":12345678901234567890.10}"#);
}

#[test]
fn a_line_that_cannot_be_understood_is_stored_too() {
    let sandbox = job("max-rows = -1");
    let lines: [&[u8]; 3] = [b"{\"data\": \"cut sho", b"{\"clean\": -3}", b"caf\xe9"];
    collect(&sandbox, [&lines.join(&b'\n')[..], b"\n", DIRTY.as_bytes()].concat()).ok().counts(0, 4);
    let stored: Vec<_> = sandbox.entries().iter().map(|entry| entry.bytes()).collect();
    assert_eq!(stored[..3], lines);
}

#[test]
fn a_limit_stops_collecting_at_the_entry_that_reached_it() {
    let sandbox = job("max-rows = 3");
    collect(&sandbox, DIRTY.repeat(10)).stopped_by("max-rows").counts(0, 3);
    assert_eq!(sandbox.entries().len(), 3);
}

#[test]
fn clean_counts_feed_the_percentage() {
    let sandbox = job("max-percentage = 10");
    collect(&sandbox, format!("{DIRTY}{{\"clean\": 4}}\n{{\"clean\": 5}}\n")).ok().counts(9, 1);
    collect(&sandbox, format!("{DIRTY}{{\"clean\": 8}}\n")).stopped_by("max-percentage").counts(8, 1);
}

#[test]
fn entries_are_flushed_by_size_and_by_time_while_the_input_stays_open() {
    for flush in ["batch-size = 3\nflush-interval = '1h'", "batch-size = 1000\nflush-interval = '50ms'"] {
        let sandbox = job(&format!("max-rows = -1\n{flush}"));
        let mut collect = sandbox.dirtygate(&["collect", "job.toml"]).stdin(DIRTY.repeat(3)).spawn();
        let lines = || sandbox.read("dirty.csv").matches('\n').count();
        collect.until("the entries are stored", |_| sandbox.exists("dirty.csv") && lines() == 4);
        collect.finish().ok().counts(0, 3);
    }
}
