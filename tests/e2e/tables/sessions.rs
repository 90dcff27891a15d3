//! A job's session means what the user's own session means.

use dirtygate_tests::{MysqlServer, Sandbox};
use rustix::process::Signal;

use super::{copy, dump, dumped_ids, ids, load, numbered, numbers, restart, resume, server};

const SHANGHAI: [&str; 2] = ["reader.time-zone=Asia/Shanghai", "writer.time-zone=Asia/Shanghai"];

/// `src` has a row at 09:00, 10:00, 11:00, 15:00 and 19:00 in China, with the hour for its id.
fn one_day() -> MysqlServer {
    server(
        &[],
        &[
            "CREATE TABLE src (id INT PRIMARY KEY, at TIMESTAMP NULL, clock DATETIME)",
            "INSERT INTO src (id) VALUES (9), (10), (11), (15), (19)",
            "UPDATE src SET clock = '2024-03-05' + INTERVAL id HOUR, at = '2024-03-05' + INTERVAL id - 8 HOUR",
        ],
    )
}

/// A server in New York, whose clocks went back from 02:00 to 01:00 at 06:00 UTC on 3 November 2024.
fn in_new_york(statements: &[&str]) -> MysqlServer {
    let server = server(&[], statements);
    server.execute(
        "INSERT INTO mysql.time_zone VALUES (1, 'N'); \
         INSERT INTO mysql.time_zone_name VALUES ('America/New_York', 1); \
         INSERT INTO mysql.time_zone_transition_type VALUES (1, 0, -18000, 0, 'EST'), (1, 1, -14400, 1, 'EDT'); \
         INSERT INTO mysql.time_zone_transition VALUES (1, 1710054000, 1), (1, 1730613600, 0)",
    );
    server.execute("SET GLOBAL time_zone = 'America/New_York'");
    server
}

#[test]
fn a_start_means_the_same_time_in_a_zone_that_the_server_does_not_know() {
    let server = one_day();
    let sandbox = dump(&server);
    for zone in ["Asia/Shanghai", "+08:00"] {
        for column in ["at", "clock"] {
            for start in ["2024-03-05 10:00:00", "1709604000", "1709604000000", "20240305100000"] {
                let settings = [
                    format!("reader.time-zone={zone}"),
                    format!("reader.increment-column={column}"),
                    format!("reader.start-after={start}"),
                ];
                sandbox.job().set(&settings).run().ok();
                assert_eq!(dumped_ids(&sandbox), [11, 15, 19], "{settings:?}");
            }
        }
    }
}

#[test]
fn a_time_in_the_users_sql_is_in_the_zone_that_is_set() {
    let server = one_day();
    let sandbox = dump(&server);
    let condition = "reader.where=at > '2024-03-05 10:00:00' AND HOUR(at) = id";
    sandbox.run(&[SHANGHAI[0], condition]).ok().never_shows("doesn't know");
    assert_eq!(dumped_ids(&sandbox), [11, 15, 19]);
    assert_eq!(sandbox.json_lines("out.jsonl")[0]["at"], "2024-03-05 11:00:00");
    let with_summer_time = ["reader.time-zone=Europe/Paris", condition];
    sandbox.run(&with_summer_time).ok().says(&["doesn't know the zone Europe/Paris", "time zone tables"]);
}

#[test]
fn generated_columns_defaults_triggers_and_post_sql_see_the_users_time() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (id INT PRIMARY KEY, ts TIMESTAMP NULL)",
            "INSERT INTO src VALUES (1, '2024-03-04 18:00:00')",
            "CREATE TABLE log (at DATETIME)",
        ],
    );
    for (zones, default) in
        [(&[][..], ""), (&SHANGHAI, ""), (&SHANGHAI, ", made DATETIME DEFAULT CURRENT_TIMESTAMP")]
    {
        server.execute(&format!(
            "CREATE TABLE dst (id INT, ts TIMESTAMP NULL, day DATE AS (DATE(ts)) STORED{default})"
        ));
        server
            .execute("CREATE TRIGGER logged AFTER INSERT ON dst FOR EACH ROW INSERT INTO log VALUES (NOW())");
        let post_sql = ["writer.post-sql=INSERT INTO log VALUES (NOW())"];
        copy(&server, &server).job().set(zones).set(&post_sql).run().ok().counts(1, 0);
        let copied: Vec<String> = server.query("SELECT CONCAT(ts, ' ', day) FROM dst");
        assert_eq!(copied, ["2024-03-04 18:00:00 2024-03-05"], "{zones:?}");
        if !default.is_empty() {
            server.execute("INSERT INTO log SELECT made FROM dst");
        }
        server.execute("DROP TABLE dst");
    }
    let hours_ahead = "SELECT ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), at) / 60) FROM log";
    assert_eq!(server.query::<i32>(hours_ahead), [8; 7]);
}

#[test]
fn the_collectors_table_sees_the_servers_time() {
    let server = server(&[], &[]);
    let sandbox = Sandbox::with_job("id = 'int'", "id\nx\n");
    let collect = || {
        let job = sandbox.job().set(&["dirty-data.output-type=mysql"]);
        job.set(&server.settings("dirty-data.jdbc")).run().ok();
    };
    collect();
    server.execute("TRUNCATE chunjun_dirty_data; ALTER TABLE chunjun_dirty_data ADD seen DATETIME DEFAULT CURRENT_TIMESTAMP");
    collect();
    let ahead = |column| format!("ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), {column}) / 60)");
    let query = format!("SELECT {}, {} FROM chunjun_dirty_data", ahead("create_time"), ahead("seen"));
    assert_eq!(server.query::<(i32, i32)>(&query), [(0, 8)]);
}

#[test]
fn a_copy_keeps_both_passes_of_the_hour_that_the_servers_clocks_repeat() {
    let fill = format!(
        "INSERT INTO src SELECT n, '2024-11-03 03:00:00' + INTERVAL (n - 1) * 30 MINUTE FROM {}",
        numbers(1)
    );
    let server = in_new_york(&[
        "CREATE TABLE src (id INT PRIMARY KEY, ts TIMESTAMP NULL)",
        &fill,
        "CREATE TABLE dst (id INT CHECK (id <> 7), ts TIMESTAMP NULL, hour INT AS (HOUR(ts)) STORED)",
    ]);
    let sandbox = copy(&server, &server);
    sandbox.run(&[]).ok().counts(9, 1);
    assert_eq!(crate::record_numbers(&sandbox.entries()), [7]);
    let hours: Vec<u8> = server.query("SELECT hour FROM src JOIN dst USING (id, ts) ORDER BY id");
    assert_eq!(hours, [23, 23, 0, 0, 1, 1, 1, 2, 2]);
}

#[test]
fn polling_loses_no_row_when_the_servers_clocks_go_back() {
    let server = in_new_york(&[
        "CREATE TABLE src (id INT PRIMARY KEY, ts TIMESTAMP NULL, KEY (ts))",
        "CREATE TABLE dst (id INT, ts TIMESTAMP NULL)",
    ]);
    let sandbox = copy(&server, &server);
    let mut job = sandbox.job().set(&["reader.increment-column=ts", "reader.poll-interval=20ms"]).spawn();
    for (id, time) in [(1, "05:50"), (2, "06:10"), (3, "06:55"), (4, "07:10")] {
        server.execute(&format!("INSERT INTO src VALUES ({id}, '2024-11-03 {time}')"));
        job.until("the row is copied", |_| ids(&server).contains(&id));
    }
    job.signal(Signal::TERM);
    job.wait().ok().counts(4, 0);
}

#[test]
fn the_users_sql_runs_in_the_servers_sql_mode() {
    let server = server(
        &["--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"],
        &[
            "CREATE TABLE src (path VARCHAR(9) PRIMARY KEY, id INT, status CHAR(9), origin TEXT)",
            r"INSERT INTO src VALUES ('a\1', 1, 'paid', ''), ('a\2', 2, 'paid', NULL), ('a\3', 3, 'paid', ''), ('b', 4, 'open', '')",
            "CREATE TABLE dst (path TEXT, id INT, status VARCHAR(9), origin TEXT, mark TEXT)",
            "INSERT INTO dst (id, status) VALUES (9, 'old')",
        ],
    );
    let sandbox = copy(&server, &server);
    let settings = [
        r#"reader.where="status" = 'pa' || 'id' AND path <> 'a\'"#,
        "reader.columns=['path', 'id', 'status', 'origin', 'mark']",
        r"reader.values.mark=\'",
        "columns.origin=text not null",
        r#"writer.pre-sql=DELETE FROM dst WHERE "status" = 'old'"#,
        r#"writer.post-sql=UPDATE dst SET origin = "status" || '\'"#,
    ];
    sandbox.job().set(&settings).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    resume(&sandbox).set(&settings).run().ok().counts(2, 1);
    let rows: Vec<String> = server.query("SELECT CONCAT_WS(' ', path, origin, mark) FROM dst ORDER BY id");
    assert_eq!(rows, [r"a\1 paid\ \'", r"a\3 paid\ \'"]);
}

#[test]
fn rows_are_written_strictly_whatever_mode_pre_sql_sets() {
    let server = server(&[], &["CREATE TABLE dst (id INT, v VARCHAR(20) CHARACTER SET latin1)"]);
    let sandbox = load(&server, "id,v\n1,a\\b\n2,仓\n");
    sandbox.run(&["writer.pre-sql=SET sql_mode = 'NO_BACKSLASH_ESCAPES'"]).ok().counts(1, 1);
    assert_eq!(server.query::<String>("SELECT v FROM dst"), ["a\\b"]);
}

#[test]
fn a_query_or_a_key_that_the_servers_sql_mode_only_forbids_is_still_read() {
    let server = server(
        &["--sql-mode=TRADITIONAL,ONLY_FULL_GROUP_BY"],
        &["SET sql_mode = ''; CREATE TABLE src (day DATE, id INT, v TEXT, PRIMARY KEY (day, id)); \
           INSERT INTO src VALUES ('0000-00-00', 1, NULL), ('0000-00-00', 2, 'v'), ('2024-03-05', 3, 'v')"],
    );
    let sandbox = dump(&server);
    let loose = "reader.query=SELECT v, MAX(id) id FROM src WHERE id > 1";
    sandbox.run(&[loose]).ok().says(&["ONLY_FULL_GROUP_BY"]);
    assert_eq!(dumped_ids(&sandbox), [3]);
    let strict = ["columns.v=text not null"];
    restart(&sandbox).set(&strict).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    resume(&sandbox).set(&strict).run().ok().counts(2, 1);
}

#[test]
fn a_global_select_limit_cuts_nothing_short() {
    let server = server(&[], &[super::KEYED, "CREATE TABLE src LIKE dst"]);
    load(&server, numbered(1..=20)).run(&["writer.table=src"]).ok();
    server.execute("SET GLOBAL sql_select_limit = 1");
    let sandbox = copy(&server, &server);
    let job =
        sandbox.job().set(&["dirty-data.output-type=mysql", "columns.id.type=int", "columns.id.max=18"]);
    job.set(&server.settings("dirty-data.jdbc")).run().ok().counts(18, 2);
    assert_eq!((server.count("dst"), server.count("chunjun_dirty_data")), (18, 2));
}

#[test]
fn a_global_select_limit_cuts_no_dump_short() {
    let fill = format!("CREATE TABLE src SELECT n id FROM {}", numbers(2));
    let server = server(&[], &[&fill, "SET GLOBAL sql_select_limit = 10"]);
    dump(&server).run(&[]).ok().counts(100, 0);
}

#[test]
fn a_start_is_read_by_its_columns_type_or_refused() {
    let server = one_day();
    let sandbox = dump(&server);
    let from = |column: &str, start: &str| {
        sandbox.run(&[&format!("reader.increment-column={column}"), &format!("reader.start-after={start}")])
    };
    for (column, start, first) in [
        ("at", "2024-03-05T02:00:00Z", 11),
        ("clock", "2024-03-05T02:00:00Z", 11),
        ("at", "2024-03-05 04:00:00+01:00", 15),
        ("clock", "24-03-05 10:00:00", 11),
        ("at", "1970-01-01", 9),
        ("at", "0000-00-00 00:00:00", 9),
        ("at", "0", 9),
        ("clock", "1900-01-01T00:00:00Z", 9),
        ("clock", "20240305", 9),
        ("id", "10.5", 11),
        ("id", "", 9),
    ] {
        from(column, start).ok();
        assert_eq!(dumped_ids(&sandbox).first(), Some(&first), "{column} {start}");
    }
    for (column, start) in
        [("at", "yesterday"), ("clock", "2024-03-05 soon"), ("at", "2024-02-30"), ("id", "10,5")]
    {
        from(column, start).exits(2).says(&["reader.start-after", start]);
    }
}
