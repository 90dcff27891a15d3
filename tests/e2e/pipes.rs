//! Standard input and output, named pipes and devices.

use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::Orders;
use serde_json::json;

use crate::{CLEAN, INPUT, record_numbers, small_job};

const THROUGH: [&str; 4] = ["reader.path=-", "reader.type=csv", "writer.path=-", "writer.type=csv"];

#[test]
fn standard_output_carries_only_the_clean_records() {
    let sandbox = small_job();
    let run = sandbox.job().set(&THROUGH).set(&["dirty-data.output-type=log,csv"]).stdin(INPUT).run();
    let run = run.ok().counts(3, 2);
    assert_eq!(run.stdout, CLEAN);
    assert_eq!(run.logged().len(), 2, "{run}");
    assert_eq!(sandbox.names().iter().find(|name| name.starts_with(['-', 'c'])), None);
}

#[test]
fn entries_never_share_a_pipe_with_the_clean_records() {
    let (sandbox, job) = (small_job(), "dirtygate run job.toml -D dirty-data.csv.path=/dev/stdout");
    let run = sandbox.shell(&format!("{job} -D writer.path=- | cat")).run();
    assert_eq!(run.exits(2).says(&["standard output is the same file as dirty-data.csv.path"]).stdout, "");
    assert!(sandbox.shell(&format!("{job} | cat")).run().ok().stdout.starts_with("job_id,"));
}

#[test]
fn json_lines_go_through_a_pipe() {
    let settings = ["reader.path=-", "reader.type=jsonl", "writer.path=-", "writer.type=jsonl"];
    let input = "{\"id\":\"x\"}\n{\"id\":2,\"amount\":0.25}";
    let run = small_job().job().set(&settings).stdin(input).run().ok().counts(1, 1);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap(),
        json!({"id": 2, "amount": 0.25})
    );
}

#[test]
fn a_long_pipe_gives_what_the_file_gives() {
    let (sandbox, orders) = (Sandbox::new(), Orders::csv(40_000, 0.01));
    let spoiled = orders.set_up(&sandbox);
    let script = format!("cat orders.csv | dirtygate run job.toml -D {} | cat", THROUGH.join(" -D "));
    let run = sandbox.shell(&script).run().ok();
    assert!(run.stdout.as_bytes() == orders.clean(), "{run}");
    assert_eq!(record_numbers(&sandbox.entries()), spoiled);
}

#[test]
fn a_closed_output_pipe_ends_the_job_quietly() {
    let sandbox = Sandbox::new();
    Orders::csv(100_000, 0.0).set_up(&sandbox);
    let script =
        "dirtygate run job.toml -D writer.path=- -D writer.type=csv --summary \"$SUMMARY\" | head -n 1";
    let run = sandbox.shell(script).run().exits(141).never_shows("panicked");
    assert!(run.stdout.starts_with("order_id,"), "{run}");
    assert!(!run.stderr.to_lowercase().contains("error"), "{run}");
    assert_eq!(run.summary().exit_code, 141);
}

#[test]
fn named_pipes_are_read_and_written_directly() {
    let sandbox = small_job();
    let script = "mkfifo from.csv to.csv
        cat in.csv > from.csv &
        cat to.csv &
        dirtygate run job.toml -D reader.path=from.csv -D writer.path=to.csv && wait && test -p to.csv";
    assert_eq!(sandbox.shell(script).run().ok().stdout, CLEAN);
    assert!(!sandbox.exists("to.csv.part"));
}

#[test]
fn a_stop_does_not_wait_for_the_end_of_the_pipe() {
    let sandbox = small_job();
    let job = sandbox.job().set(&THROUGH).set(&["dirty-data.max-rows=2"]).stdin(INPUT).spawn();
    let run = job.wait().stopped_by("max-rows").counts(2, 2);
    assert_eq!(run.stdout, "id,amount\n1,9.50\n3,0.25\n");
}

#[test]
fn entries_are_stored_while_the_pipe_is_idle() {
    let sandbox = small_job();
    let mut job = sandbox.job().set(&THROUGH).set(&["dirty-data.flush-interval=50ms"]).stdin(INPUT).spawn();
    job.until("the entries are stored", |_| {
        sandbox.exists("dirty.csv") && sandbox.read("dirty.csv").contains("four")
    });
    job.finish().ok().counts(3, 2);
}
