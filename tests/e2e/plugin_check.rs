//! `plugin check`: the shipped collectors pass it, and faulty ones don't.

use dirtygate_tests::{KafkaServer, MysqlServer, Sandbox, assert_has, library};

use crate::FAULTY;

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
    for (name, settings) in [("log", &[][..]), ("csv", &[]), ("mysql", &jdbc), ("kafka", &kafka)] {
        let sandbox = Sandbox::new();
        let run =
            sandbox.dirtygate(&["plugin", "check", library(name).to_str().unwrap()]).set(settings).run();
        let report = run.ok().never_shows(MysqlServer::PASSWORD).stdout;
        assert!(report.lines().all(|line| line.starts_with("ok ")), "{report}");
        let checks = ["empty batch", "huge batch", "UTF-8", "NULs", "attribute", "reopened", "two instances"];
        assert_has(&report, &checks);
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
        let is_failure = |line: &str| line.starts_with(&format!("FAIL  {check}")) && line.contains(why);
        assert!(run.stdout.lines().any(is_failure), "{fault}\n{run}");
    }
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
