//! ChunJun's and FlinkX's spellings of the `[dirty-data]` keys.

use std::net::TcpListener;

use dirtygate_tests::Sandbox;
use serde_json::json;

use crate::{COLUMNS, records, small_job};

#[test]
fn every_spelling_of_a_key_sets_it() {
    let sandbox = Sandbox::with_job(COLUMNS, records("xxxx"));
    sandbox.write("job.properties", "# limits\n\nflinkx.dirty-data.max-rows : 2\r\n");
    let calls = [
        ["-D", "chunjun.dirty-data.max-rows=2"],
        ["-D", "flinkx.dirty-data.max-rows=2"],
        ["-D", "ChunJun.Dirty-Data.MAX-ROWS=2"],
        ["--conf-prop", r#"{"chunjun.dirty-data.max-rows": "2"}"#],
        ["--conf-prop", r#"{"FLINKX.dirty-data.max-rows": 2}"#],
        ["--conf-prop", "%7B%22chunjun.dirty-data.max-rows%22%3A%222%22%7D"],
        ["--properties", "job.properties"],
    ];
    for args in calls {
        sandbox.job().args(&args).run().stopped_by("max-rows").counts(0, 2);
    }
}

#[test]
fn a_whole_chunjun_conf_prop_is_accepted_and_its_unused_server_left_alone() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let conf_prop = json!({
        "chunjun.dirty-data.output-type": "print",
        "chunjun.dirty-data.max-rows": "1000",
        "chunjun.dirty-data.max-collect-failed-rows": "100",
        "chunjun.dirty-data.jdbc.url": format!("jdbc:mysql://{}/shop", server.local_addr().unwrap()),
        "chunjun.dirty-data.jdbc.username": "root",
        "chunjun.dirty-data.jdbc.password": "lime-Anvil-7",
        "chunjun.dirty-data.jdbc.database": "shop",
        "chunjun.dirty-data.jdbc.table": "chunjun_dirty_data",
        "chunjun.dirty-data.jdbc.batch-size": "10",
        "chunjun.dirty-data.log.print-interval": "10",
    });
    let sandbox = Sandbox::with_limits(COLUMNS, "", records(&"x.".repeat(35)));
    let run = sandbox.job().args(&["--conf-prop", &conf_prop.to_string()]).run();
    let run = run.ok().counts(35, 35).never_shows("lime-Anvil-7");
    assert_eq!(run.logged().len(), 3, "{run}");
    assert!(server.accept().is_err() && !sandbox.exists("dirty.csv"));
}

#[test]
fn flinks_own_keys_are_listed_in_one_warning() {
    let conf_prop = r#"{"execution.checkpointing.interval": 60000, "state.backend": "rocksdb"}"#;
    let run = small_job().job().args(&["--conf-prop", conf_prop]).run().ok().counts(3, 2);
    let warnings: Vec<_> = run.stderr.lines().filter(|line| line.contains("state.backend")).collect();
    assert!(matches!(warnings[..], [line] if line.contains("execution.checkpointing.interval")), "{run}");
}

#[test]
fn a_layer_that_cannot_be_read_is_a_wrong_call() {
    let cases = [
        (["--conf-prop", "{\"chunjun.dirty-data.max-rows\":"], "JSON"),
        (["--conf-prop", "[1]"], "JSON"),
        (["--conf-prop", r#"{"chunjun.dirty-data.max-row": "2"}"#], "max-rows"),
        (["--properties", "gone.properties"], "gone.properties"),
    ];
    for (args, word) in cases {
        small_job().job().args(&args).run().exits(2).says(&[word]);
    }
}
