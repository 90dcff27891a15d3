//! The `mysql` collector against a real server.

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Entry, Invocation, MysqlServer, Sandbox, assert_has};

use crate::{COLUMNS, record_numbers, records, small_job};

const TABLE: &str = "chunjun_dirty_data";

fn job<'a>(sandbox: &'a Sandbox, server: &MysqlServer) -> Invocation<'a> {
    sandbox.job().set(&["dirty-data.output-type=mysql"]).set(&server.settings("dirty-data.jdbc"))
}

/// Makes ChunJun's table, with `more` after its columns.
fn create_seven_columns(server: &MysqlServer, more: &str, options: &str) {
    server.execute(&format!(
        "CREATE TABLE {TABLE} (job_id VARCHAR(32) NOT NULL, job_name VARCHAR(255) NOT NULL, \
         operator_name VARCHAR(255) NOT NULL, dirty_data TEXT NOT NULL, error_message TEXT, \
         field_name VARCHAR(255), \
         create_time TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), \
         INDEX (job_id), INDEX (operator_name), INDEX (create_time) {more}) {options}"
    ));
}

/// A job whose dirty records are hard to store, and those records.
fn awkward_job() -> (Sandbox, [Vec<u8>; 4]) {
    let records = [
        "1,🚚 仓库".into(),
        b"2,it's \\' a \\\\ \x00 %s ?".to_vec(),
        b"3,caf\xe9 \xff".to_vec(),
        format!("4,{}", "长".repeat(40_000)).into(),
    ];
    (Sandbox::with_job(COLUMNS, [&b"id,amount\n"[..], &records.join(&b'\n')].concat()), records)
}

#[test]
fn only_output_type_changes_between_log_csv_and_mysql() {
    let (server, sandbox) = (MysqlServer::start(), Sandbox::new());
    let spoiled = Orders::csv(10_000, 0.25).set_up(&sandbox);
    let [log, ..] = ["log", "csv", "mysql"].map(|name| {
        let run = job(&sandbox, &server).set(&[format!("dirty-data.output-type={name}")]).run().ok();
        assert_eq!(run.summary().collected, spoiled.len() as u64, "{run}");
        run
    });
    let (in_file, in_table, logged) = (sandbox.entries(), server.entries(TABLE), log.logged());
    assert_eq!((record_numbers(&in_file), record_numbers(&in_table)), (spoiled.clone(), spoiled.clone()));
    assert_eq!(logged.len(), spoiled.len());
    for ((in_file, in_table), line) in in_file.iter().zip(&in_table).zip(logged) {
        assert_eq!(in_file.without_run(), in_table.without_run());
        let place = format!("line {} record {}", in_file.line_no.unwrap(), in_file.record_no.unwrap());
        let start = in_file.dirty_data.split('"').next().unwrap();
        assert_has(line, &[&in_file.source, &place, &in_file.error_code, &in_file.error_message, start]);
    }
}

#[test]
fn the_created_table_has_the_files_columns_and_values_in_any_server_time_zone() {
    let (server, sandbox) = (MysqlServer::start_with(&["--default-time-zone=+08:00"]), small_job());
    job(&sandbox, &server).set(&["dirty-data.output-type=csv,jdbc"]).run().ok();
    let columns: Vec<String> = server.query(&format!(
        "SELECT column_name FROM information_schema.columns WHERE table_name = '{TABLE}' ORDER BY ordinal_position"
    ));
    assert_eq!(columns, sandbox.rows("dirty.csv")[0]);
    let as_in_file = |entry: Entry| Entry { create_time: entry.create_time.replace(' ', "T") + "Z", ..entry };
    assert_eq!(server.entries(TABLE).into_iter().map(as_in_file).collect::<Vec<_>>(), sandbox.entries());

    job(&sandbox, &server).run().ok();
    assert_eq!(server.count(TABLE), 4);
}

#[test]
fn the_full_table_keeps_emoji_raw_bytes_and_long_records_whole() {
    let server =
        MysqlServer::start_with(&["--sql-mode=NO_BACKSLASH_ESCAPES", "--character-set-server=latin1"]);
    let (sandbox, records) = awkward_job();
    let run = job(&sandbox, &server).run().ok().counts(0, 4);
    assert_eq!(run.summary().unrecoverable, 0);
    let entries = server.entries(TABLE);
    assert!(entries.iter().map(Entry::bytes).eq(records), "a record was changed");
    assert_eq!((entries[0].dirty_data.as_str(), entries[0].raw_base64.as_str()), ("1,🚚 仓库", ""));
}

#[test]
fn chunjuns_table_is_used_as_it_is() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    create_seven_columns(&server, "", "");
    let definition = || server.query::<(String, String)>(&format!("SHOW CREATE TABLE {TABLE}"));
    let before = definition();
    job(&sandbox, &server).set(&["dirty-data.output-type=mysql,csv"]).run().ok();
    assert_eq!(definition(), before);
    let seven =
        |e: Entry| [e.job_id, e.job_name, e.operator_name, e.dirty_data, e.error_message, e.field_name];
    let [in_table, in_file] =
        [server.entries(TABLE), sandbox.entries()].map(|all| Vec::from_iter(all.into_iter().map(seven)));
    assert_eq!((in_table.len(), in_table), (2, in_file));
}

#[test]
fn chunjuns_table_takes_every_record_and_what_does_not_fit_is_counted() {
    let server = MysqlServer::start();
    for (charset, unrecoverable) in [("utf8mb4", 2), ("utf8mb3", 3), ("latin1", 3)] {
        create_seven_columns(&server, "", &format!("CHARSET = {charset}"));
        let (sandbox, records) = awkward_job();
        let run = job(&sandbox, &server).run().ok().says(&["unrecoverable"]);
        assert_eq!((run.summary().collected, run.summary().unrecoverable), (4, unrecoverable), "{charset}");
        let entries = server.entries(TABLE);
        assert_eq!(
            entries.iter().map(|entry| &entry.dirty_data[..2]).collect::<Vec<_>>(),
            ["1,", "2,", "3,", "4,"]
        );
        assert_eq!(entries[1].bytes(), records[1]);
        server.execute(&format!("DROP TABLE {TABLE}"));
    }
}

#[test]
fn a_record_longer_than_the_servers_packet_is_cut_and_counted() {
    let server = MysqlServer::start_with(&["--max-allowed-packet=1M"]);
    let sandbox = Sandbox::with_job(COLUMNS, format!("id,amount\n1,bad\n2,{}\n3,bad\n", "z".repeat(2 << 20)));
    let run = job(&sandbox, &server).run().ok();
    assert_eq!((run.summary().collected, run.summary().unrecoverable), (3, 1));
    assert_eq!(record_numbers(&server.entries(TABLE)), [1, 2, 3]);
}

#[test]
fn a_refused_entry_does_not_cost_its_batch() {
    let server = MysqlServer::start();
    for engine in ["InnoDB", "MyISAM"] {
        // MyISAM's keys are too short for 255 characters of four bytes.
        let options = format!("ENGINE = {engine} CHARSET = utf8mb3");
        create_seven_columns(&server, ", CHECK (dirty_data NOT IN ('17,bad', '18,bad', '90,bad'))", &options);
        let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(100)));
        let run = job(&sandbox, &server)
            .set(&["dirty-data.max-collect-failed-rows=-1"])
            .run()
            .ok()
            .says(&["refused"]);
        assert_eq!((run.summary().collected, run.summary().collect_failed), (97, 3), "{engine}");
        let stored: Vec<_> = server.entries(TABLE).into_iter().map(|entry| entry.dirty_data).collect();
        let expected = (1..=100).filter(|id| ![17, 18, 90].contains(id)).map(|id| format!("{id},bad"));
        assert_eq!(stored, expected.collect::<Vec<_>>(), "{engine}");
        server.execute(&format!("DROP TABLE {TABLE}"));
    }
}

#[test]
fn max_collect_failed_rows_counts_entries_and_by_default_stops_at_the_first() {
    let server = MysqlServer::start();
    create_seven_columns(&server, ", CHECK (dirty_data NOT IN ('2,bad', '3,bad'))", "");
    let run = |pattern: &str, settings: &[&str]| {
        let sandbox = Sandbox::with_job(COLUMNS, records(pattern));
        let run = job(&sandbox, &server).set(settings).run();
        assert_eq!(sandbox.exists("clean.csv"), run.code == 0, "{run}");
        run
    };
    const LIMIT: &str = "max-collect-failed-rows";
    assert_eq!(run("xx.x", &[]).stopped_by(LIMIT).says(&[LIMIT]).summary().collect_failed, 1);
    assert_eq!(
        run("xxxx", &[&format!("dirty-data.{LIMIT}=2")]).stopped_by(LIMIT).summary().collect_failed,
        2
    );
    assert_eq!(run("xxxx", &[&format!("dirty-data.{LIMIT}=3")]).ok().summary().collect_failed, 2);
}

#[test]
fn an_entry_is_collected_only_once_every_collector_has_it() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    create_seven_columns(&server, ", CHECK (field_name <> 'id')", "");
    let settings = ["dirty-data.output-type=csv,mysql", "dirty-data.max-collect-failed-rows=-1"];
    let run = job(&sandbox, &server).set(&settings).run().ok();
    assert_eq!((run.summary().collected, run.summary().collect_failed), (1, 1));
    assert_eq!((sandbox.entries().len(), server.count(TABLE)), (2, 1));
}

#[test]
fn chunjuns_jdbc_keys_reach_the_server() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    server.execute("CREATE DATABASE audit");
    let url = format!("jdbc:{}?useUnicode=true&characterEncoding=utf8&serverTimezone=UTC", server.url());
    let conf_prop = serde_json::json!({
        "flinkx.dirty-data.output-type": "jdbc",
        "flinkx.dirty-data.jdbc.url": url,
        "flinkx.dirty-data.jdbc.username": MysqlServer::USERNAME,
        "flinkx.dirty-data.jdbc.password": MysqlServer::PASSWORD,
        "flinkx.dirty-data.jdbc.database": "audit",
        "flinkx.dirty-data.jdbc.table": "Bad rows",
        "flinkx.dirty-data.jdbc.batch-size": "1",
        "flinkx.dirty-data.jdbc.batch-flush-interval": "500",
    });
    sandbox.job().args(&["--conf-prop", &conf_prop.to_string()]).run().ok();
    assert_eq!(record_numbers(&server.entries("audit.`Bad rows`")), [2, 4]);
}

#[test]
fn a_wrong_destination_is_refused_before_any_record_is_read() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    server.execute("CREATE TABLE customers (id INT)");
    for (key, value) in [("table", "customers"), ("database", "elsewhere")] {
        let run = job(&sandbox, &server).set(&[format!("dirty-data.jdbc.{key}={value}")]).run();
        run.exits(2).counts(0, 0).says(&[value]);
    }
    sandbox.run(&["dirty-data.output-type=mysql"]).exits(2).says(&["jdbc.url"]);
    assert_eq!(server.count("customers"), 0);
}

#[test]
fn a_dry_run_creates_no_table() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    job(&sandbox, &server).args(&["--dry-run"]).run().ok().counts(3, 2);
    assert_eq!(server.query::<String>("SHOW TABLES"), [""; 0]);
}

#[test]
fn a_server_that_comes_back_gets_every_entry() {
    let (mut server, sandbox) = (MysqlServer::start(), small_job());
    server.kill();
    let mut running = job(&sandbox, &server).spawn();
    running.until("the outage is reported", |job| job.stderr().contains("retrying"));
    server.restart();
    running.finish().ok().counts(3, 2);
    assert_eq!(record_numbers(&server.entries(TABLE)), [2, 4]);
}
