//! `check`.

use dirtygate_tests::{Run, Sandbox};
use serde_json::json;

use crate::tables::{end, server};
use crate::{CLEAN, COLUMNS, INPUT, records, small_job};

const FAULTS: &str = "in.csv:3: column \"amount\": \"12.x0\" is not a decimal(10,2)\n\
                      in.csv:5: column \"id\": \"four\" is not an int\n";

fn check(sandbox: &Sandbox, args: &[&str]) -> Run {
    sandbox.dirtygate(&["check", "job.toml"]).args(args).run()
}

#[test]
fn it_prints_each_fault_past_any_limit_and_writes_nothing() {
    let sandbox = Sandbox::with_limits(COLUMNS, "max-rows = 1", INPUT);
    assert_eq!(check(&sandbox, &[]).exits(3).counts(3, 2).says(&["2 of 5 records"]).stdout, FAULTS);
    sandbox.write("in.csv", CLEAN);
    let run = check(&sandbox, &["--quiet"]).ok().counts(3, 0);
    assert!(run.stdout.is_empty() && run.stderr.is_empty(), "{run}");
    assert_eq!(sandbox.names(), ["in.csv", "job.toml"]);
}

#[test]
fn a_job_of_columns_alone_checks_the_files_that_it_is_given() {
    let sandbox = small_job();
    sandbox.write("job.toml", format!("[columns]\n{COLUMNS}"));
    sandbox.write("header.csv", "key,amount\n1,2\n");
    sandbox.write("both.csv", "amount,id\nx,y\n");
    let run = check(&sandbox, &["header.csv", "in.csv", "both.csv"]).exits(3);
    let places: Vec<_> = run.stdout.lines().map(|line| line.split(": ").next().unwrap()).collect();
    assert_eq!(places, ["header.csv:1", "in.csv:3", "in.csv:5", "both.csv:2", "both.csv:2"]);
    check(&sandbox, &["header.csv"]).exits(3);
    check(&sandbox, &["in.csv", "absent.csv"]).exits(1).says(&["absent.csv"]);
    check(&sandbox, &[]).exits(2).says(&["[reader]"]);
    let piped = sandbox.dirtygate(&["check", "job.toml", "-"]).stdin(INPUT).run().exits(3);
    assert_eq!(piped.stdout, FAULTS.replace("in.csv", "-"));
}

#[test]
fn json_lines_have_the_place_the_column_and_the_code() {
    let run = check(&small_job(), &["--json"]).exits(3);
    let first: serde_json::Value = serde_json::from_str(run.stdout.lines().next().unwrap()).unwrap();
    let message = FAULTS.lines().next().unwrap().strip_prefix("in.csv:3: ");
    let expected = json!({"source": "in.csv", "line_no": 3, "record_no": 2, "field": "amount", "code": "type", "message": message});
    assert_eq!((first, run.stdout.lines().count()), (expected, 2));
}

#[test]
fn a_fault_is_one_line_and_shows_nothing_that_is_masked() {
    let columns = "id = 'int'\ncard = { type = 'int', mask = 'logs' }";
    let sandbox = Sandbox::with_job(columns, "id,card\n\"a\nb\x1b[2J\",plum-7\n");
    for flags in [&[][..], &["--json"]] {
        let run = check(&sandbox, flags).exits(3).never_shows("plum").never_shows("\x1b");
        assert_eq!(run.stdout.lines().count(), 2, "{run}");
    }
}

#[test]
fn it_finds_what_a_run_finds() {
    let orders = dirtygate_tests::orders::Orders::csv(20_000, 0.02);
    let sandbox = Sandbox::new();
    let spoiled = orders.set_up(&sandbox);
    let found = check(&sandbox, &["--json"]).exits(3).stdout;
    let number =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["record_no"].as_u64().unwrap();
    assert_eq!(found.lines().map(number).collect::<Vec<_>>(), spoiled);
}

#[test]
fn a_file_that_is_too_short_is_a_fault_and_a_closed_pipe_is_none() {
    let sandbox = Sandbox::with_job(COLUMNS, CLEAN);
    assert!(
        check(&sandbox, &["-D", "reader.min-records=4"])
            .exits(3)
            .stdout
            .starts_with("in.csv:1: the input has 3")
    );
    sandbox.write("in.csv", "");
    check(&sandbox, &[]).ok().says(&["warning: in.csv has no records"]);
    sandbox.write("in.csv", records(&"x".repeat(50_000)));
    assert_eq!(sandbox.shell("dirtygate check job.toml | head -n 1").run().exits(141).stderr, "");
}

#[test]
fn a_tables_rows_go_by_their_number_and_a_stream_is_refused() {
    let server = server(
        &[],
        &["CREATE TABLE src (id INT PRIMARY KEY, v TEXT)", "INSERT INTO src VALUES (1, '1'), (2, 'b')"],
    );
    let sandbox = small_job();
    sandbox.write("job.toml", format!("columns.v = 'int'\n[reader]\n{}", end(&server, "src")));
    assert!(check(&sandbox, &[]).exits(3).stdout.starts_with("shop.src:2: "));
    check(&sandbox, &["in.csv"]).exits(2).says(&["doesn't read files"]);
    check(&sandbox, &["-D", "reader.table=absent"]).exits(2);
    check(&sandbox, &["-D", "reader.increment-column=id", "-D", "reader.poll-interval=1s"])
        .exits(2)
        .says(&["stream"]);
}
