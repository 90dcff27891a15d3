//! ChunJun's job files and its launcher's command line.

use dirtygate_tests::{Invocation, MysqlServer, Sandbox};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ids, numbers, server};

const JOB: &str = "my-examples/sync_mysql2mysql.json";

/// `src` has 1000 rows, of which the stricter `dst` refuses every tenth.
fn shop() -> MysqlServer {
    let fill = "INSERT INTO src SELECT n, CONCAT('u', IF(n % 10, n, 1)), '2024-01-01' + INTERVAL n SECOND";
    server(
        &["--default-time-zone=+00:00"],
        &[
            "CREATE TABLE src (no INT PRIMARY KEY, name VARCHAR(40), at DATETIME)",
            &format!("{fill} FROM {}", numbers(3)),
            "CREATE TABLE dst (id INT PRIMARY KEY, login VARCHAR(8) UNIQUE, origin TEXT)",
        ],
    )
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn job_of(reader: Value, writer: Value, setting: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = json!({"job": {"content": [{"reader": reader, "writer": writer}], "setting": setting}});
    sandbox.write(JOB, job.to_string());
    sandbox
}

/// The job from `src` to `dst`, with more parameters for each end.
fn sync(server: &MysqlServer, reader: Value, writer: Value, setting: Value) -> Sandbox {
    let url = format!("jdbc:{}?useSSL=false", server.url());
    let end = |name, own, more| {
        let account = json!({"username": MysqlServer::USERNAME, "password": MysqlServer::PASSWORD});
        json!({"name": name, "parameter": merged(merged(account, own), more)})
    };
    let from = json!({
        "column": [{"name": "no", "type": "INT"}, "name", {"name": "origin", "type": "string", "value": "shop"}],
        "connection": [{"jdbcUrl": [url], "table": ["src"]}],
        "customSql": "", "splitPk": "no", "queryTimeOut": 1000,
    });
    let to = json!({
        "column": ["id", {"name": "login", "type": "varchar"}, "origin"],
        "connection": [{"jdbcUrl": url, "table": ["dst"]}],
        "writeMode": "insert", "flushIntervalMills": "3000", "batchSize": 1024,
    });
    job_of(end("mysqlreader", from, reader), end("mysqlwriter", to, writer), setting)
}

fn launch(sandbox: &Sandbox) -> Invocation<'_> {
    sandbox.dirtygate(&["-job", JOB])
}

fn lenient() -> Value {
    json!({"errorLimit": {"record": 1000}, "speed": {"channel": 2, "bytes": 0}, "restore": {"restoreColumnName": "no"}})
}

fn stream(parameter: Value, setting: Value) -> Sandbox {
    let writer =
        json!({"name": "streamwriter", "parameter": {"print": true}, "table": {"tableName": "sink"}});
    job_of(json!({"name": "streamreader", "parameter": parameter}), writer, setting)
}

#[test]
fn the_launchers_command_copies_into_a_stricter_table_quoted_or_not() {
    let server = shop();
    server.execute("CREATE DATABASE tiezhu");
    for (quote, kind) in [("'", "print"), ("", "print"), ("'", "jdbc"), ("", "jdbc")] {
        let sandbox =
            sync(&server, json!({}), json!({"preSql": ["TRUNCATE dst"]}), json!({"speed": {"channel": 1}}));
        let pairs = [
            ("output-type", kind),
            ("max-rows", "1000"),
            ("max-collect-failed-rows", "100"),
            ("jdbc.url", &format!("jdbc:mysql://127.0.0.1:{}/tiezhu", server.port)),
            ("jdbc.username", MysqlServer::USERNAME),
            ("jdbc.password", MysqlServer::PASSWORD),
            ("jdbc.database", "tiezhu"),
            ("jdbc.table", "chunjun_dirty_data"),
            ("jdbc.batch-size", "10"),
            ("log.print-interval", "10"),
        ]
        .map(|(key, value)| format!(r#""chunjun.dirty-data.{key}":"{value}""#));
        // As it is passed around, with one comma that has no space after it.
        let conf = format!("{},{}", pairs[..8].join(", "), pairs[8..].join(", "));
        let script =
            format!(r#"dirtygate -job {JOB} -confProp {quote}{{{conf}}}{quote} --summary "$SUMMARY""#);
        let run = sandbox.shell(&script).run().ok().counts(900, 100).never_shows(MysqlServer::PASSWORD);
        let stored = server.count("tiezhu.chunjun_dirty_data");
        assert_eq!((run.logged().len(), stored), if kind == "print" { (10, 0) } else { (0, 100) }, "{run}");
        assert_eq!(server.count("dst WHERE login = CONCAT('u', id) AND origin = 'shop'"), 900);
        server.execute("DROP TABLE IF EXISTS tiezhu.chunjun_dirty_data");
    }
}

#[test]
fn the_readers_options_pick_the_rows() {
    let server = shop();
    for (reader, expected) in [
        (json!({"where": "no BETWEEN ${low} AND ${high}"}), &[2, 3][..]),
        (json!({"customSql": "SELECT no + 5 no, name FROM src WHERE no < 4", "where": "no > 6"}), &[7, 8]),
        (json!({"increColumn": "no", "startLocation": "998"}), &[999, 1000]),
        (json!({"increColumn": 0, "startLocation": 999, "useMaxFunc": true}), &[999, 1000]),
        (json!({"increColumn": "at", "startLocation": "1704068198000"}), &[999, 1000]),
    ] {
        let writer =
            json!({"preSql": ["DELETE FROM dst"], "postSql": ["UPDATE dst SET origin = 'done, at last'"]});
        let sandbox = sync(&server, reader, writer, lenient());
        let run = launch(&sandbox).args(&[
            "-p",
            "low=2,high=3",
            "-jobName",
            "n",
            "-mode",
            "local",
            "-jobType",
            "sync",
        ]);
        assert_eq!(run.run().ok().summary().job_name, "n");
        assert_eq!(server.query::<u64>("SELECT id FROM dst WHERE origin LIKE 'done%' ORDER BY id"), expected);
    }
}

#[test]
fn each_channel_has_its_own_start() {
    let server = shop();
    let reader = json!({"increColumn": "no", "startLocation": "10,5", "where": "no < 14"});
    launch(&sync(&server, reader, json!({}), lenient())).run().ok();
    assert_eq!(ids(&server), [7, 9, 11, 12, 13]);
}

#[test]
fn a_star_on_both_ends_copies_an_invisible_column() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (id INT PRIMARY KEY, secret VARCHAR(9) INVISIBLE)",
            "INSERT INTO src (id, secret) VALUES (1, 'hush')",
            "CREATE TABLE dst LIKE src",
        ],
    );
    let all = json!({"column": ["*"]});
    launch(&sync(&server, all.clone(), all, json!({}))).run().ok();
    assert_eq!(server.query::<String>("SELECT secret FROM dst"), ["hush"]);
}

#[test]
fn a_format_spells_a_time_that_is_written_as_text() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (at DATETIME(3), day TEXT)",
            "INSERT INTO src VALUES ('2024-03-05 09:08:07.100', '05/03/2024')",
        ],
    );
    for (name, kind, format, target, written) in [
        ("at", "string", "yyyy-MM-dd", "VARCHAR(40)", "2024-03-05"),
        ("at", "datetime", "yyyy-MM-dd", "VARCHAR(40)", "2024-03-05"),
        ("at", "timestamp", "yy/M/d H:mm:ss.SSS", "TEXT", "24/3/5 9:08:07.100"),
        ("at", "string", "yyyyMMdd", "INT", "20240305"),
        ("at", "date", "yyyy-MM-dd", "DATE", "2024-03-05"),
        ("at", "string", "HH:mm", "TIME", "09:08:00"),
        ("at", "string", "yyyy-MM-dd", "DATETIME(3)", "2024-03-05 09:08:07.100"),
        ("day", "date", "dd/MM/yyyy", "DATE", "2024-03-05"),
        ("day", "string", "dd/MM/yyyy", "TEXT", "05/03/2024"),
    ] {
        server.execute(&format!("DROP TABLE IF EXISTS dst; CREATE TABLE dst (v {target})"));
        let reader = json!({"column": [{"name": name, "type": kind, "format": format}]});
        launch(&sync(&server, reader, json!({"column": ["v"]}), json!({}))).run().ok();
        assert_eq!(server.query::<String>("SELECT CAST(v AS CHAR) FROM dst"), [written], "{format} {target}");
    }
}

#[test]
fn update_keeps_the_old_value_for_a_null_unless_all_replace_is_set() {
    let server = shop();
    server.execute("UPDATE src SET name = NULL; INSERT INTO dst VALUES (1, 'old', '')");
    for (all_replace, kept) in [(false, 1), (true, 0)] {
        let writer = json!({"writeMode": "update", "allReplace": all_replace, "uniqueKey": ["id"]});
        launch(&sync(&server, json!({}), writer, json!({}))).run().ok().counts(1000, 0);
        assert_eq!(server.count("dst WHERE login = 'old'"), kept);
    }
}

#[test]
fn polling_takes_later_rows_and_the_next_run_goes_on_from_the_last() {
    let server = shop();
    let reader =
        json!({"increColumn": "no", "startLocation": "1000", "polling": true, "pollingInterval": 20});
    let sandbox = sync(&server, reader, json!({}), lenient());
    for first in [1001, 1003] {
        let mut job = launch(&sandbox).spawn();
        for no in [first, first + 1] {
            server.execute(&format!("INSERT INTO src VALUES ({no}, 'u{no}', NULL)"));
            job.until("the row is copied", |_| ids(&server).contains(&no));
        }
        job.signal(Signal::TERM);
        assert_eq!(job.wait().ok().summary().dirty, 0);
    }
    assert_eq!(ids(&server), [1001, 1002, 1003, 1004]);
}

#[test]
fn error_limit_and_the_dirty_block_set_the_limits() {
    let server = shop();
    for (setting, code) in [
        (json!({}), 3),
        (json!({"errorLimit": {"record": 100}}), 0),
        (json!({"errorLimit": {"record": "99"}}), 3),
        (json!({"errorLimit": {"percentage": 10}}), 0),
        (json!({"errorLimit": {"percentage": 9.9}}), 3),
        (json!({"dirty": {"totalLimit": 101}}), 0),
        (json!({"dirty": {"totalLimit": 100}}), 3),
    ] {
        launch(&sync(&server, json!({}), json!({"preSql": "TRUNCATE dst"}), setting)).run().exits(code);
    }
    let properties = json!({"store": true, "filePath": "kept", "fileName": "rows.csv"});
    let dirty =
        json!({"type": "log", "printRate": 50, "totalLimit": -1, "errorLimit": 5, "properties": properties});
    let sandbox = sync(&server, json!({}), json!({"preSql": "TRUNCATE dst"}), json!({"dirty": dirty}));
    assert_eq!(launch(&sandbox).run().ok().logged().len(), 2);
    assert_eq!(sandbox.rows("my-examples/kept/rows.csv").len(), 101);
}

#[test]
fn the_stream_reader_makes_rows_for_each_channel_and_the_writer_prints_them() {
    let column = json!([{"name": "id", "type": "id"}, {"name": "n", "type": "int", "value": "7"}]);
    let parameter = json!({"column": column, "sliceRecordCount": ["2"], "permitsPerSecond": 1000});
    let run = launch(&stream(parameter, json!({"speed": {"channel": 2}}))).run().ok();
    assert_eq!(run.stdout, (1..=4).map(|id| format!("{{\"id\":{id},\"n\":7}}\n")).collect::<String>());
}

#[test]
fn speed_holds_a_job_back_and_it_still_stops_on_a_signal() {
    let parameter = json!({"column": [{"name": "id", "type": "id"}], "sliceRecordCount": [20_000]});
    // At this speed the job would take days.
    let sandbox = stream(parameter, json!({"speed": {"bytes": 1}}));
    let mut job = launch(&sandbox).spawn();
    job.until("it has begun", |_| sandbox.exists("my-examples/.dirtygate/sync_mysql2mysql/checkpoint.json"));
    std::thread::sleep(std::time::Duration::from_millis(300));
    job.signal(Signal::TERM);
    assert!(job.wait().exits(143).summary().read < 20_000);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let parameter = json!({"column": [{"name": "id", "type": "id"}], "sliceRecordCount": [1]});
    for (from, to, name) in [
        (r#""reader":"#, r#""transformer":{"transformSql":"select 1"},"reader":"#, "transformSql"),
        (r#""reader":"#, r#""nameMapping":{"a":"b"},"reader":"#, "nameMapping"),
        ("streamreader", "oraclereader", "oraclereader"),
        ("streamwriter", "hdfswriter", "hdfswriter"),
        ("sliceRecordCount", "sliceRecordsCount", "sliceRecordsCount"),
        ("[1]", r#"["${rows}"]"#, "${rows}"),
    ] {
        let sandbox = stream(parameter.clone(), json!({}));
        sandbox.write(JOB, sandbox.read(JOB).replace(from, to));
        launch(&sandbox).run().exits(2).says(&[name]);
    }
    launch(&stream(parameter, json!({}))).args(&["-jobType", "sql"]).run().exits(2).says(&["sql"]);
}
