//! What comes out of a table is what was in it.

use dirtygate_tests::MysqlServer;

use super::{KEYLESS, with_and_without_load_data};
use super::{assert_loaded_once, copy, dump, end, job, numbers, restart, resume, server};

/// A type, a value as SQL, and the same as JSON.
const VALUES: &[(&str, &str, &str)] = &[
    ("TINYINT", "-128", "-128"),
    ("TINYINT(1)", "7", "7"),
    ("MEDIUMINT UNSIGNED", "16777215", "16777215"),
    ("INT(6) ZEROFILL", "42", "42"),
    ("BIGINT", "-9223372036854775808", "-9223372036854775808"),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
    (
        "DECIMAL(40,20)",
        "-12345678901234567890.00000000000000000010",
        "-12345678901234567890.00000000000000000010",
    ),
    ("DECIMAL(8,2) ZEROFILL", "0.5", "0.50"),
    ("FLOAT", "1.2345678", "1.2345678"),
    ("FLOAT", "3.4028234e38", "3.4028235e+38"),
    ("FLOAT(7,2)", "12.34", "12.34"),
    ("DOUBLE", "0.30000000000000004", "0.30000000000000004"),
    ("DOUBLE", "1e-300", "1e-300"),
    ("BIT(1)", "1", "1"),
    ("BIT(64)", "18446744073709551615", "18446744073709551615"),
    ("YEAR", "2155", "2155"),
    ("YEAR", "0", "0"),
    ("DATE", "'1000-01-01'", r#""1000-01-01""#),
    ("DATE", "'0000-00-00'", r#""0000-00-00""#),
    ("DATETIME", "'0000-00-00'", r#""0000-00-00 00:00:00""#),
    ("DATETIME(6)", "'9999-12-31 23:59:59.999999'", r#""9999-12-31 23:59:59.999999""#),
    ("TIMESTAMP(3) NULL", "'2024-03-05 10:00:00.120'", r#""2024-03-05 10:00:00.120""#),
    ("TIMESTAMP NULL", "'0000-00-00'", r#""0000-00-00 00:00:00""#),
    ("TIME", "'-838:59:59'", r#""-838:59:59""#),
    ("TIME(2)", "'-00:00:00.5'", r#""-00:00:00.50""#),
    ("VARCHAR(20)", r#"' 🚚\t\n\\N"'''"#, r#"" 🚚\t\n\\N\"'""#),
    ("VARCHAR(20)", "''", r#""""#),
    ("VARCHAR(20) CHARACTER SET latin1", "'café'", r#""café""#),
    ("VARCHAR(20) COLLATE utf8mb4_bin", "'0x41'", r#""0x41""#),
    ("TEXT CHARACTER SET gbk", "'仓库'", r#""仓库""#),
    ("BINARY(3)", "X'00ff'", r#""0x00ff00""#),
    ("BLOB", "X''", r#""0x""#),
    ("JSON", r#"'{"a": [1, null]}'"#, r#""{\"a\": [1, null]}""#),
    ("JSON", r#"'"text"'"#, r#""\"text\"""#),
    ("ENUM('a''b','c,d')", "'c,d'", r#""c,d""#),
    ("SET('x','y')", "'y,x'", r#""x,y""#),
    ("POINT", "POINT(1, 2)", r#""0x000000000101000000000000000000f03f0000000000000040""#),
];

/// A server whose `src` has a column for each of `VALUES`: a row of them, and a row of nulls.
fn every_type() -> MysqlServer {
    let columns: String =
        VALUES.iter().enumerate().map(|(at, (kind, ..))| format!(", c{at} {kind}")).collect();
    let values: String = VALUES.iter().map(|(_, sql, _)| format!(", {sql}")).collect();
    let create = format!("CREATE TABLE src (id INT PRIMARY KEY{columns})");
    let insert = format!("INSERT INTO src VALUES (1{values})");
    server(
        &["--sql-mode=", "--default-time-zone=+00:00"],
        &[&create, &insert, "INSERT INTO src (id) VALUES (2)"],
    )
}

#[test]
fn every_type_is_read_exactly() {
    let server = every_type();
    let sandbox = dump(&server);
    sandbox.run(&[]).ok().counts(2, 0);
    let row = |id: u8, json: fn(usize) -> &'static str| {
        let members: String = (0..VALUES.len()).map(|at| format!(",\"c{at}\":{}", json(at))).collect();
        format!("{{\"id\":{id}{members}}}\n")
    };
    assert_eq!(sandbox.read("out.jsonl"), row(1, |at| VALUES[at].2) + &row(2, |_| "null"));
}

#[test]
fn every_type_is_copied_exactly() {
    let server = every_type();
    server.execute("CREATE TABLE dst LIKE src");
    for _ in with_and_without_load_data(&server) {
        let sandbox = copy(&server, &server);
        let run = sandbox.run(&[]).ok();
        assert_eq!(sandbox.entries(), []);
        run.counts(2, 0);
        for (at, value) in VALUES.iter().enumerate() {
            let query = format!("SELECT id FROM src JOIN dst USING (id) WHERE src.c{at} <=> dst.c{at}");
            assert_eq!(server.query::<u8>(&query).len(), 2, "{value:?}");
        }
        server.execute("TRUNCATE dst");
    }
}

#[test]
fn a_timestamp_keeps_its_instant_and_a_datetime_its_clock_in_any_zone() {
    let table =
        |name| format!("CREATE TABLE {name} (id INT PRIMARY KEY, at TIMESTAMP(1) NULL, clock DATETIME)");
    let insert = "INSERT INTO src VALUES (1, '2024-11-03 05:30:00.5', '2024-03-10 02:30:00'), \
                  (2, '2024-11-03 06:30:00.5', NULL), (3, NULL, NULL)";
    let from = server(&["--default-time-zone=+08:00"], &[&table("src"), insert]);
    let to = server(&["--default-time-zone=-03:30"], &[&table("dst")]);
    for (zone, shown) in [
        (None, "2024-11-03 13:30:00.5"),
        (Some("UTC"), "2024-11-03 05:30:00.5"),
        (Some("-01:00"), "2024-11-03 04:30:00.5"),
        (Some("America/New_York"), "2024-11-03 01:30:00.5"),
    ] {
        let set = |end: &str| Vec::from_iter(zone.map(|zone| format!("{end}.time-zone={zone}")));
        let sandbox = dump(&from);
        sandbox.job().set(&set("reader")).run().ok();
        let first = &sandbox.json_lines("out.jsonl")[0];
        assert_eq!([&first["at"], &first["clock"]], [shown, "2024-03-10 02:30:00"]);
        for end in ["reader", "writer"] {
            copy(&from, &to).job().set(&set(end)).run().ok().counts(3, 0);
            let rows = |table| format!("SELECT CONCAT_WS('|', id, at, clock) FROM {table} ORDER BY id");
            assert_eq!(
                to.query::<String>(&rows("dst")),
                from.query::<String>(&rows("src")),
                "{end} {zone:?}"
            );
            to.execute("TRUNCATE dst");
        }
    }
}

#[test]
fn a_large_result_is_streamed_in_bounded_memory() {
    let server = server(&[], &[]);
    let sandbox = job(&end(&server, "unused"), "type = 'discard'");
    let query = format!("SELECT n, REPEAT('x', 4000) v FROM {}", numbers(5));
    let script = r#"command time -f %M -o peak dirtygate run job.toml --summary "$SUMMARY" -D threads=2 -D "reader.query=$Q""#;
    sandbox.shell(script).env("Q", query).run().ok().counts(100_000, 0);
    let kibibytes: u64 = sandbox.read("peak").trim().parse().unwrap();
    assert!(kibibytes < 128 << 10, "400 MB took {kibibytes} KiB");
}

#[test]
fn a_stopped_copy_resumes_after_its_key_of_any_kind() {
    let server = server(&["--default-time-zone=+08:00"], &[KEYLESS]);
    for (columns, values, key) in [
        ("a BIGINT UNSIGNED", "18446744073709550000 + n", "a"),
        ("a DECIMAL(30,10)", "1e0 + n / 7", "a"),
        ("a FLOAT", "n / 7", "a"),
        ("a VARBINARY(28)", "UNHEX(SHA2(n, 224))", "a"),
        ("a VARCHAR(20)", r"CONCAT(ELT(1 + n % 4, 'a''', 'B\\', '仓', 'é'), n)", "a"),
        ("a VARCHAR(9) CHARSET sjis", "CONCAT(_sjis X'5C', n)", "a"),
        ("a VARCHAR(9) CHARSET ujis", "CONCAT(_ujis X'A1C0', n)", "a"),
        ("a TIMESTAMP(6)", "'2024-01-01' + INTERVAL n MICROSECOND", "a"),
        ("a ENUM('z','m','a'), b INT", "1 + n % 3, n", "a, b"),
        ("a DATE, b CHAR(1), c INT", "'2024-01-01' + INTERVAL n % 2 DAY, n % 3, -n", "a, b, c"),
    ] {
        server.execute(&format!("CREATE TABLE src (id INT, v TEXT, {columns}, PRIMARY KEY ({key}))"));
        server.execute(&format!(
            "INSERT INTO src SELECT n, IF(n % 250, 'v', NULL), {values} FROM {}",
            numbers(3)
        ));
        let sandbox = copy(&server, &server);
        let settings = ["reader.columns=['id','v']", "columns.v=text not null"];
        for limit in 1..=4 {
            let run = resume(&sandbox).set(&settings).set(&[format!("dirty-data.max-rows={limit}")]).run();
            run.stopped_by("max-rows");
        }
        resume(&sandbox).set(&settings).run().ok().counts(996, 4);
        assert!(super::ids(&server).into_iter().eq((1..=1000).filter(|id| id % 250 > 0)), "{columns}");
        server.execute("TRUNCATE dst; DROP TABLE src");
    }
}

#[test]
fn a_stopped_copy_resumes_after_a_long_text() {
    let table = "CREATE TABLE src (id INT PRIMARY KEY, v TEXT, k VARCHAR(700) COLLATE utf8mb4_unicode_ci)";
    let rows = format!("n, IF(n = 10, NULL, 'v'), CONCAT(REPEAT('a', 690), 999 - n) FROM {}", numbers(2));
    let server = server(&[], &[table, &format!("INSERT INTO src SELECT {rows}"), KEYLESS]);
    let sandbox = copy(&server, &server);
    let settings = ["reader.columns=['id','v']", "reader.increment-column=k", "columns.v=text not null"];
    sandbox.job().set(&settings).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    resume(&sandbox).set(&settings).run().ok().counts(99, 1);
    assert!(super::ids(&server).into_iter().eq((1..=100).filter(|&id| id != 10)));
}

#[test]
fn a_table_with_no_key_is_restarted_and_never_resumed() {
    let fill = format!("CREATE TABLE src SELECT n id, IF(n = 50, NULL, 'v') v FROM {}", numbers(2));
    let server = server(&[], &[&fill, KEYLESS]);
    let sandbox = copy(&server, &server);
    let strict = ["columns.v=text not null"];
    sandbox.job().set(&strict).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    resume(&sandbox).set(&strict).run().exits(2).says(&["primary key", "--restart"]);
    restart(&sandbox).set(&["writer.pre-sql=TRUNCATE dst"]).run().ok();
    assert_loaded_once(&server, 100);
}

#[test]
fn an_increment_column_that_cannot_tell_rows_apart_draws_a_warning() {
    let server = server(&[], &[&format!("CREATE TABLE src SELECT n id, n DIV 3 day FROM {}", numbers(1))]);
    let run = || dump(&server).run(&["reader.increment-column=day"]).ok().counts(10, 0);
    run().says(&["repeats a value"]);
    server.execute("ALTER TABLE src ADD PRIMARY KEY (id)");
    run().never_shows("repeats a value");
}

#[test]
fn resuming_never_skips_the_rest_of_a_repeated_increment_value() {
    let fill = format!("CREATE TABLE src SELECT n id, (n - 1) DIV 5 day FROM {}", numbers(1));
    let server = server(&[], &[&fill]);
    let sandbox = dump(&server);
    let settings = ["reader.increment-column=day", "columns.day.type=int", "columns.day.min=1"];
    let stopped_and_resumed = |limit| {
        sandbox.job().set(&settings).set(&[limit]).run().stopped_by("max-rows");
        resume(&sandbox).set(&settings).run()
    };
    stopped_and_resumed("dirty-data.max-rows=2").exits(2).says(&["share a value", "--restart"]);
    stopped_and_resumed("dirty-data.max-rows=5").ok().counts(5, 5);
}

#[test]
fn where_and_query_pick_the_rows_and_a_wrong_one_is_a_wrong_job() {
    let fill = format!("CREATE TABLE src (PRIMARY KEY (id)) SELECT n id FROM {}", numbers(1));
    let server = server(&[], &[&fill]);
    let sandbox = dump(&server);
    for (setting, output) in [
        ("where=id = 2 OR id = 9 -- two", "{\"id\":2}\n{\"id\":9}\n"),
        ("query=SELECT MAX(id) top, '?' mark FROM src;", "{\"top\":10,\"mark\":\"?\"}\n"),
    ] {
        sandbox.run(&[&format!("reader.{setting}")]).ok();
        assert_eq!(sandbox.read("out.jsonl"), output);
    }
    for (setting, word) in [
        ("table=missing", "missing"),
        ("where=nope = 1", "nope"),
        ("query=SELEC 1", "SELEC"),
        ("query=SELECT id, id FROM src", "two columns"),
    ] {
        sandbox.run(&[&format!("reader.{setting}")]).exits(2).says(&[word]);
    }
}
