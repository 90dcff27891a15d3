//! `plugin check`: the shipped collectors pass it, and faulty ones don't.

use dirtygate_tests::{HttpServer, KafkaServer, MysqlServer, Response, Run, Sandbox, assert_has, library};

use crate::FAULTY;

const PROVEN: &str = "every entry came back as it was given";
const UNPROVEN: &str = "nothing shows that it stores them";

fn last_line(run: &Run) -> &str {
    run.stdout.lines().last().unwrap()
}

#[track_caller]
fn assert_fails(run: &Run, check: &str, why: &str) {
    let is_failure = |line: &str| line.starts_with(&format!("FAIL  {check}")) && line.contains(why);
    assert!(run.code == 1 && run.stdout.lines().any(is_failure), "expected {check}: {why}\n{run}");
    assert_has(last_line(run), &["failed"]);
}

fn check_lossy(fault: &str, flags: &[&str]) -> Run {
    let sandbox = Sandbox::new();
    sandbox.compile_lossy(fault, "lossy.so", flags);
    sandbox.dirtygate(&["plugin", "check", "lossy.so"]).run()
}

#[test]
fn the_shipped_collectors_conform_and_leave_no_file() {
    let server = MysqlServer::start();
    let jdbc = [
        format!("jdbc.url=mysql://127.0.0.1:{}/{}", server.port, MysqlServer::DATABASE),
        format!("jdbc.username={}", MysqlServer::USERNAME),
        format!("dirty-data.jdbc.password={}", MysqlServer::PASSWORD),
    ];
    let broker = KafkaServer::shared();
    let kafka = [format!("kafka.brokers={}", broker.brokers), format!("kafka.topic={}", broker.topic(1))];
    let service = HttpServer::start(|_| Response::status(200));
    let http = [format!("http.url=http://127.0.0.1:{}/", service.port)];
    let cases = [
        ("log", &[][..], UNPROVEN),
        ("csv", &[], PROVEN),
        ("mysql", &jdbc, PROVEN),
        ("kafka", &kafka, "not checked"),
        ("http", &http, UNPROVEN),
    ];
    for (name, settings, verdict) in cases {
        let sandbox = Sandbox::new();
        let check = sandbox.dirtygate(&["plugin", "check", library(name).to_str().unwrap()]).set(settings);
        let run =
            check.env("NO_PROXY", "*").env("no_proxy", "*").run().ok().never_shows(MysqlServer::PASSWORD);
        assert!(last_line(&run).ends_with(verdict), "{run}");
        let report = run.stdout;
        let checks = ["empty batch", "huge batch", "UTF-8", "NULs", "attribute", "reopened", "two instances"];
        assert_has(&report, &checks);
        assert_eq!(report.contains("ok    deletes"), verdict == PROVEN, "{report}");
        assert!(sandbox.names().is_empty(), "{name} left {:?}", sandbox.names());
    }
}

#[test]
fn each_fault_fails_the_check_that_is_meant_for_it() {
    let cases = [
        ("segfault", "takes many batches", "SIGSEGV"),
        ("abort", "takes many batches", "SIGABRT"),
        ("hang", "takes many batches", "hung"),
        ("poison", "takes quotes, line breaks and emoji", "SIGSEGV"),
        ("segfault-at-close", "can be reopened", "close"),
        ("refuse-to-open", "stores one entry", "not today"),
        ("wrong-index", "stores one entry", "entry 1 of a batch of 1"),
        ("every-extension", "knows no made-up extension", "NULL"),
    ];
    for (fault, check, why) in cases {
        let sandbox = Sandbox::new();
        sandbox.compile_fault(fault, FAULTY, &[]);
        let run =
            sandbox.dirtygate(&["plugin", "check", FAULTY]).set(&["dirty-data.timeout=3s"]).run().exits(1);
        assert_fails(&run, check, why);
    }
}

#[test]
fn a_collector_that_loses_entries_fails() {
    let cases = [
        ("drops-all", "stores one entry"),
        ("memory-only", "stores one entry"),
        ("empties-on-open", "stores one entry"),
        ("drops-past-1000", "takes a huge batch"),
        ("drops-a-batch", "takes many batches"),
        ("drops-equal", "takes equal records"),
        ("keyed-by-position", "takes equal positions"),
        ("drops-huge", "stores or refuses a huge entry"),
        ("drops-repeats", "takes a repeated batch"),
        ("buffers", "has stored a batch once it answers"),
        ("own-offset", "runs two instances at once"),
        ("hides-errors", "says so when it can't write"),
        ("deletes-all", "deletes what it is told to"),
        ("forgets-old", "still has every entry at the end"),
    ];
    for (fault, check) in cases {
        assert_fails(&check_lossy(fault, &[]), check, "did not come back");
    }
}

#[test]
fn a_collector_that_keeps_what_it_is_told_to_delete_fails() {
    assert_fails(
        &check_lossy("deletes-none", &[]),
        "deletes what it is told to",
        "2 deleted entries came back",
    );
}

#[test]
fn a_collector_that_changes_entries_fails() {
    let cases = [
        ("no-attributes", "stores one entry", "attributes"),
        ("whole-seconds", "takes a huge batch", "create_time"),
        ("cuts-long", "stores or refuses a huge entry", "dirty_data"),
        ("cuts-message", "takes long messages", "error_message"),
        ("cuts-code", "takes long messages", "error_code"),
        ("stores-masked", "keeps what a mask hides", "dirty_data"),
        ("no-raw", "takes bytes that aren't UTF-8", "raw bytes"),
        ("cuts-at-nul", "takes NULs", "field_name"),
        ("cuts-at-line-end", "takes quotes, line breaks", "error_message"),
        ("trims", "takes text that looks like", "dirty_data"),
        ("zero-for-none", "takes empty fields", "line_no"),
        ("32-bits", "takes the first and very late positions", "byte_offset"),
    ];
    for (fault, check, part) in cases {
        assert_fails(&check_lossy(fault, &[]), check, part);
    }
}

#[test]
fn a_program_that_loses_or_changes_entries_fails() {
    let cases = [
        ("head -n 32767 >>kept", "takes a huge batch", "did not come back"),
        ("cat >kept", "takes many batches", "did not come back"),
        ("sed s/Bo/bo/ >>kept", "stores one entry", "dirty_data"),
    ];
    for (store, check, why) in cases {
        let sandbox = Sandbox::new();
        let script = format!(
            r#"#!/bin/sh
            [ $1 = describe ] && exec echo '{{"reads": true}}'
            [ $1 = read ] && exec cat kept
            cat >batch.$$; <batch.$$ {store}; echo "{{\"done\": $(wc -l <batch.$$)}}""#
        );
        sandbox.write_program("lossy/collector", script);
        assert_fails(
            &sandbox.dirtygate(&["plugin", "check", "lossy"]).set(&["dirty-data.timeout=1h"]).run(),
            check,
            why,
        );
    }
}

#[test]
fn what_is_not_proven_is_never_called_ok() {
    assert!(last_line(&check_lossy("none", &[]).ok()).ends_with(PROVEN));

    let honest = check_lossy("drops-huge", &["-DSAYS_SO"]).ok();
    assert_has(&honest.stdout, &["not checked  stores or refuses a huge entry"]);
    assert!(last_line(&honest).ends_with(", 1 not checked"), "{honest}");

    let sandbox = Sandbox::new();
    sandbox.compile_fault("none", FAULTY, &[]);
    let unread = sandbox.dirtygate(&["plugin", "check", FAULTY]).run().ok().never_shows("ok    stores");
    assert_has(last_line(&unread), &["not checked", UNPROVEN]);
}

#[test]
fn settings_reach_the_collector_and_a_misspelt_one_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.compile_fault("none", FAULTY, &[]);
    let check = |setting| sandbox.dirtygate(&["plugin", "check", FAULTY]).set(&[setting]).run();
    check("faulty.path=seen.txt").ok();
    assert!(sandbox.exists("seen.txt"));
    check("faulty.pth=seen.txt").exits(2).says(&["pth", "path"]);
}
