//! Which entries the commands see, from each kind of collector.

use std::fs;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{KafkaServer, Message, MysqlServer, Sandbox, root};

use super::{ANY_AMOUNT, account, command, edit, fix, groups, report, unresolved};
use super::{use_collector, use_table};
use crate::{CLEAN, COLUMNS, INPUT, ISOLATED, records, small_job};

const MENDS: [(&str, &str); 2] = [("12.x0", "12.50"), ("four,4", "4,4")];

fn with_c_collector() -> Sandbox {
    let (sandbox, include) = (small_job(), format!("-I{}", root().join("plugin-api/include").display()));
    sandbox.compile(root().join("tests/e2e/fixing/binary.c"), "plugins/binary.so", &[&include]);
    use_collector(&sandbox, "binary", "dir = 'plugins'");
    sandbox
}

/// Runs the orders, then reports, exports, fixes and replays them with the input gone.
fn fix_orders(sandbox: &Sandbox, spoiled: &[u64]) {
    let dirty = spoiled.len() as u64;
    sandbox.run(&[]).ok().counts(3000 - dirty, dirty);
    fs::remove_file(sandbox.path("orders.csv")).unwrap();
    assert_eq!(unresolved(sandbox, &[]), dirty);
    command(sandbox, "export", &["--to", "fix.csv"]).run().ok();
    let rows = sandbox.rows("fix.csv");
    let ids: Vec<&str> = rows[1..].iter().map(|row| row[0].as_str()).collect();
    let mut unnamed = spoiled.iter().map(u64::to_string).filter(|id| !ids.contains(&id.as_str()));
    let mut fixed = csv::Writer::from_path(sandbox.path("fix.csv")).unwrap();
    for row in &rows {
        let mended = row.iter().map(|cell| match cell.as_str() {
            "B-42" => unnamed.next().unwrap(),
            "seven" | "88888888888" | "34.y5" => "7".into(),
            "2024-02-30 08:15:00" => "2024-02-28 08:15:00".into(),
            "later" => "no".into(),
            _ => cell.clone(),
        });
        fixed.write_record(mended).unwrap();
    }
    drop(fixed);
    for written in [dirty, 0] {
        command(sandbox, "replay", &["--from", "fix.csv"]).run().ok().counts(written, 0);
        let left = report(sandbox, &[]);
        assert_eq!((&left["dirty"], &left["resolved"], groups(&left)), (&0.into(), &dirty.into(), vec![]));
    }
}

#[test]
fn fixed_orders_are_each_in_the_file_once_and_the_report_is_empty() {
    let (sandbox, orders) = (Sandbox::new(), Orders::csv(3000, 0.5));
    fix_orders(&sandbox, &orders.set_up(&sandbox));
    assert!(sandbox.bytes("clean.csv").starts_with(&orders.clean()));
    let mut ids: Vec<u64> =
        sandbox.rows("clean.csv")[1..].iter().map(|row| row[0].parse().unwrap()).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(1..=3000));
}

#[test]
fn fixed_orders_are_each_in_the_table_once_and_the_report_is_empty() {
    let (server, sandbox) = (MysqlServer::start(), Sandbox::new());
    let spoiled = Orders::csv(3000, 0.5).set_up(&sandbox);
    server.execute(
        "CREATE TABLE orders (order_id BIGINT, customer TEXT, email TEXT, quantity INT, \
         amount DECIMAL(10,2), ordered_at DATETIME, paid BOOLEAN, note TEXT)",
    );
    use_table(&sandbox, &server, "clean.csv", "orders");
    use_collector(&sandbox, "mysql", &account(&server, "jdbc."));
    fix_orders(&sandbox, &spoiled);
    assert!(server.query::<u64>("SELECT order_id FROM orders ORDER BY 1").into_iter().eq(1..=3000));
}

#[test]
fn every_reading_collector_gives_back_its_own_jobs_entries_with_and_without_isolation() {
    let (server, kafka) = (MysqlServer::start(), KafkaServer::shared());
    for isolation in ["", "isolation = 'process'\n"] {
        let collectors = [
            ("csv", "csv.max-bytes = 1".into()),
            ("log,csv", String::new()),
            ("mysql", format!("{}jdbc.table = 't{}'", account(&server, "jdbc."), isolation.len())),
            ("kafka", format!("kafka.brokers = '{}'\nkafka.topic = '{}'", kafka.brokers, kafka.topic(2))),
        ];
        let shipped = collectors.map(|(name, keys): (_, String)| {
            let sandbox = small_job();
            use_collector(&sandbox, name, &keys);
            sandbox
        });
        for sandbox in shipped.into_iter().chain([with_c_collector()]) {
            sandbox.write("job.toml", sandbox.read("job.toml") + isolation);
            assert_eq!(unresolved(&sandbox, &[]), 0);
            sandbox.run(&[]).ok();
            sandbox.run(&["name=JOB", "writer.path=other.csv"]).ok();
            let found = report(&sandbox, &["--since", "1h"]);
            assert_eq!(groups(&found), ["amount type 1", "id type 1"], "{}", sandbox.read("job.toml"));
            assert_eq!(found["groups"][0]["samples"][0]["line_no"], 3);
            fix(&sandbox, "fix.csv", &MENDS[..1]).exits(5).counts(1, 1);
            fix(&sandbox, "fix.csv", &MENDS[1..]).ok().counts(1, 0);
            assert_eq!(sandbox.read("clean.csv"), format!("{CLEAN}2,12.50\n4,4.00\n"));
            assert_eq!((unresolved(&sandbox, &[]), unresolved(&sandbox, &["-D", "name=JOB"])), (0, 2));
        }
    }
}

#[test]
fn a_collector_that_fails_to_read_fails_the_replay_and_nothing_is_added() {
    let sandbox = with_c_collector();
    sandbox.run(&[]).ok();
    let stored = sandbox.bytes("entries.bin");
    sandbox.write("entries.bin", &stored[..stored.len() - 1]);
    for settings in [&[ANY_AMOUNT][..], &[ANY_AMOUNT, ISOLATED]] {
        command(&sandbox, "replay", &[]).set(settings).run().exits(1).says(&["entries.bin is torn"]);
        assert_eq!(sandbox.read("clean.csv"), CLEAN);
    }
}

#[test]
fn the_commands_say_when_no_collector_can_read_back() {
    let sandbox = small_job();
    sandbox.compile(root().join("tests/frozen/c/collector.c"), "plugins/frozen.so", &[]);
    let collectors: [&[&str]; 3] = [
        &["dirty-data.output-type=default"],
        &["dirty-data.output-type=log", ISOLATED],
        &["dirty-data.output-type=frozen", "dirty-data.dir=plugins"],
    ];
    for settings in collectors {
        for (name, flags) in [("report", &[][..]), ("export", &["--to", "fix.csv"]), ("replay", &[])] {
            command(&sandbox, name, flags).set(settings).run().exits(2).says(&["can't read entries back"]);
        }
    }
    assert!(!sandbox.exists("fix.csv") && !sandbox.exists("clean.csv") && !sandbox.exists("clean.csv.part"));
}

#[test]
fn filters_narrow_all_three_commands() {
    let sandbox = small_job();
    sandbox.write("more/late.csv", records("xxx"));
    let first = sandbox.run(&[]).ok().summary().job_id.clone();
    sandbox.run(&["reader.path=more/late.csv"]).ok();
    let between = sandbox.rows("dirty.csv")[3][6].clone();
    let cases: [(&[&str], u64); 9] = [
        (&[], 5),
        (&["--job-id", &first], 2),
        (&["--source", "in.csv"], 2),
        (&["--source", "late.csv"], 3),
        (&["--source", "late.csv", "--job-id", &first], 0),
        (&["--since", &between], 3),
        (&["--since", "2h"], 5),
        (&["--since", "2001-01-01"], 5),
        (&["--since", "2999-01-01"], 0),
    ];
    for (flags, count) in cases {
        assert_eq!(unresolved(&sandbox, flags), count, "{flags:?}");
        command(&sandbox, "export", flags).args(&["--to", "fix.csv"]).run().ok();
        assert_eq!(sandbox.rows("fix.csv").len() as u64, count + 1, "{flags:?}");
        let replay = command(&sandbox, "replay", flags).set(&[ANY_AMOUNT, "columns.id=text"]);
        replay.args(&["--dry-run"]).run().ok().counts(count, 0);
    }
    command(&sandbox, "report", &["--since", "lately"]).run().exits(2).says(&["lately"]);
}

#[test]
fn only_a_later_finished_run_over_the_same_input_supersedes() {
    let other = records("x.");
    // The writer, the second run's input and flags, and how many entries are left.
    let cases: [(&str, &str, &[&str], u64); 8] = [
        ("clean.csv", INPUT, &[], 2),
        ("clean.csv", CLEAN, &[], 0),
        ("clean.csv", &other, &[], 1),
        ("clean.csv", CLEAN, &["--dry-run"], 2),
        ("clean.csv", INPUT, &["-D", "dirty-data.max-rows=1"], 3),
        ("clean.csv", INPUT, &["-D", "reader.path=-"], 4),
        ("-", INPUT, &[], 2),
        ("-", &other, &[], 3),
    ];
    for (writer, input, flags, left) in cases {
        let sandbox = small_job();
        edit(&sandbox, "job.toml", "clean.csv", writer);
        let first = sandbox.run(&[]).ok().summary().job_id.clone();
        sandbox.write("in.csv", input);
        sandbox.job().args(flags).stdin(input).run();
        assert_eq!(unresolved(&sandbox, &[]), left, "{writer} {input:?} {flags:?}");
        assert_eq!(unresolved(&sandbox, &["--job-id", &first]), 2);
    }
}

#[test]
fn superseded_entries_are_never_replayed() {
    let sandbox = small_job();
    let first = sandbox.run(&[]).ok().summary().job_id.clone();
    command(&sandbox, "export", &["--to", "old.csv"]).run().ok();
    sandbox.run(&[ANY_AMOUNT]).ok();
    let (output, replay) = (sandbox.read("clean.csv"), |flags| command(&sandbox, "replay", flags));
    replay(&[]).set(&[ANY_AMOUNT]).run().exits(5).counts(0, 1);
    replay(&[]).args(&["--job-id", &first]).set(&[ANY_AMOUNT]).run().ok().counts(0, 0);
    replay(&["--from", "old.csv"]).set(&[ANY_AMOUNT]).run().exits(5).says(&["a later run"]);
    assert_eq!((sandbox.read("clean.csv"), &report(&sandbox, &[])["superseded"]), (output, &2.into()));
}

#[test]
fn a_streams_dead_letters_outlast_later_runs_and_are_replayed_with_their_keys() {
    let (kafka, sandbox) = (KafkaServer::shared(), Sandbox::with_job(COLUMNS, ""));
    let ([from, to, dead], brokers) = ([1; 3].map(|count| kafka.topic(count)), &kafka.brokers);
    let end = |topic| format!("type = 'kafka'\nbrokers = '{brokers}'\ntopic = '{topic}'");
    let reader = format!("{}\ngroup = '{}'\nstop-at-end = true", end(&from), kafka.unique("group"));
    edit(&sandbox, "job.toml", "path = 'in.csv'", &reader);
    edit(&sandbox, "job.toml", "path = 'clean.csv'", &end(&to));
    use_collector(&sandbox, "kafka", &format!("kafka.brokers = '{brokers}'\nkafka.topic = '{dead}'"));
    let keys = [&b"plain"[..], b"\xff\x00"];
    for key in keys {
        kafka.produce(&from, [Message::new(r#"{"id":1,"amount":"bad"}"#).with_key(key)]);
        sandbox.run(&[]).ok().counts(0, 1);
    }
    assert_eq!(unresolved(&sandbox, &["--source", &from]), 2);
    fix(&sandbox, "fix.jsonl", &[(r#":"bad""#, ":1.50")]).ok().counts(2, 0);
    command(&sandbox, "replay", &[]).run().ok().counts(0, 0);
    let sent = kafka.read(&to);
    assert!(sent.iter().map(|message| message.key.as_deref().unwrap()).eq(keys));
    assert_eq!(sent[0].text(), r#"{"id":1,"amount":1.50}"#);
}

#[test]
fn a_version_1_ledger_and_list_of_runs_are_opened() {
    let sandbox = Sandbox::new();
    sandbox.copy(root().join("tests/fixtures/v1/ledger"), ".");
    let found = report(&sandbox, &[]);
    assert_eq!([&found["dirty"], &found["resolved"], &found["superseded"]], [1, 1, 2]);
    assert_eq!(groups(&found), ["amount range 1"]);
    fix(&sandbox, "fix.csv", &[("4,4.001", "4,4.00")]).ok().counts(1, 0);
    assert_eq!(sandbox.read("clean.csv"), format!("{CLEAN}2,12.50\n4,4.00\n"));
}
