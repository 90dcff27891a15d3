//! What goes into a table is what was in the input, or it is dirty.

use dirtygate_tests::{MysqlServer, assert_has};
use mysql::prelude::Queryable;

use super::with_and_without_load_data;
use super::{KEYED, assert_loaded_once, copy, ids, load, numbered, restart, resume, server};

/// A column's type, a cell, and what the table then holds or the code of the fault.
const CELLS: &[(&str, &str, Result<&str, &str>)] = &[
    ("TINYINT", "127", Ok("127")),
    ("TINYINT", "128", Err("range")),
    ("INT UNSIGNED", "-1", Err("range")),
    ("INT", "1.5", Err("type")),
    ("INT", "12abc", Err("type")),
    ("INT NOT NULL", "", Err("null")),
    ("BOOLEAN", "yes", Ok("1")),
    ("BIT(2)", "4", Err("range")),
    ("YEAR", "24", Err("range")),
    ("DECIMAL(5,2)", "1.230", Ok("1.23")),
    ("DECIMAL(5,2)", "1.239", Err("range")),
    ("DECIMAL(5,2)", "1000", Err("range")),
    ("DECIMAL(5,2) UNSIGNED", "-1", Err("range")),
    ("FLOAT", "0.1", Ok("0.1")),
    ("FLOAT", "16777217", Err("range")),
    ("FLOAT(12,2)", "1234567890.12", Err("range")),
    ("DOUBLE", "9007199254740993", Err("range")),
    ("VARCHAR(2)", "仓库", Ok("仓库")),
    ("VARCHAR(2)", "ab ", Err("length")),
    ("CHAR(5)", "ab", Ok("ab")),
    ("CHAR(5)", "ab ", Err("length")),
    ("VARCHAR(9) CHARACTER SET latin1", "仓库", Err("refused")),
    ("VARCHAR(9) CHARACTER SET utf8mb3", "🚚", Err("refused")),
    ("VARBINARY(2)", "0x4142", Ok("AB")),
    ("VARBINARY(2)", "abc", Err("length")),
    ("BINARY(2)", "a", Err("length")),
    ("ENUM('a','b')", "A", Err("one-of")),
    ("ENUM('a','b')", "1", Err("one-of")),
    ("SET('a','b')", "a,c", Err("one-of")),
    ("DATE", "5 Mar 2024", Ok("2024-03-05")),
    ("DATE", "0000-00-00", Err("type")),
    ("DATE", "2024-03-05 10:00:00", Err("type")),
    ("TIME", "10:00:00.5", Err("range")),
    ("DATETIME", "2024-03-05 10:00:00.5", Err("range")),
    ("DATETIME", "2024-03-05T10:00:00+02:00", Err("ambiguous")),
    ("TIMESTAMP NULL", "2024-03-05T10:00:00+02:00", Ok("2024-03-05 08:00:00")),
    ("TIMESTAMP NULL", "2024-03-05 10:00:00", Ok("2024-03-05 02:00:00")),
    ("TIMESTAMP NULL", "1960-01-01T00:00:00Z", Err("range")),
    ("TIMESTAMP NULL", "1960-01-01 00:00:00", Err("refused")),
];

#[test]
fn what_a_lax_server_would_change_is_dirty() {
    let server = server(&["--sql-mode=", "--default-time-zone=+08:00"], &[]);
    let mut wrong = Vec::new();
    for &(kind, cell, expected) in with_and_without_load_data(&server).flat_map(|_| CELLS) {
        server.execute(&format!("DROP TABLE IF EXISTS dst; CREATE TABLE dst (id INT, v {kind})"));
        // Enough rows for `LOAD DATA`, and for a prepared statement and one of text.
        let sandbox = load(&server, format!("id,v\n{}", format!("1,\"{cell}\"\n").repeat(100)));
        sandbox.run(&[]).ok();
        let (stored, entries) = (server.query::<String>("SELECT DISTINCT v FROM dst"), sandbox.entries());
        let found = entries.first().map_or_else(|| Ok(&*stored[0]), |entry| Err(&*entry.error_code));
        if found != expected || entries.iter().any(|entry| entry.field_name != "v" || !stored.is_empty()) {
            wrong.push(format!("{kind} {cell:?}: {found:?} {:?}", entries.first()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_number_inside_json_is_kept_or_dirty() {
    let server = server(&[], &["CREATE TABLE dst (v JSON)"]);
    let input = r#"v
"[1.50, -0.0, 1E2, 18446744073709551615, true, ""\"" 0.10000000000000000001""]"
[0.10000000000000000001]
"#;
    // MariaDB keeps a document as text.
    let rounded = MysqlServer::is_mysql().into();
    load(&server, input).run(&[]).ok().counts(2 - rounded, rounded);
}

#[test]
fn a_repeated_key_inside_json_is_kept_or_dirty() {
    let server = server(&[], &["CREATE TABLE dst (v JSON)"]);
    let sandbox = load(&server, "v\n\"{\"\"a\"\":1,\"\"a\"\":2}\"\n");
    let run = sandbox.run(&[]).ok();
    if MysqlServer::is_mysql() {
        run.counts(0, 1);
        assert_has(&sandbox.entries()[0].error_message, &["repeated key"]);
    } else {
        assert_eq!(server.query::<String>("SELECT v FROM dst"), [r#"{"a":1,"a":2}"#]);
    }
}

/// MySQL 8.0 reads some doubles as their neighbours. MariaDB and MySQL 9 keep them all.
#[test]
fn a_double_inside_json_is_dirty_just_where_the_server_would_misread_it() {
    let server = server(&[], &["CREATE TABLE dst (id INT, v JSON)"]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut numbers = vec!["449.49106478873813".to_owned()];
    for _ in 0..1000 {
        numbers.push(format!("{:?}", rng.f64() * 10f64.powi(rng.i32(-8..8))));
        numbers.push(format!("{:e}", -rng.f64() * 10f64.powi(rng.i32(-320..300))));
        numbers.push(format!("{}e{}", rng.u32(1..999), rng.i32(-40..40)));
        numbers.push(format!("{}.0", rng.f64() * 1e25 + 1e20));
    }
    let read: Vec<Vec<f64>> = server
        .query::<String>(&format!("SELECT JSON_EXTRACT('[{}]', '$')", numbers.join(",")))
        .iter()
        .map(|list| {
            list.trim_matches(['[', ']']).split(',').map(|number| number.trim().parse().unwrap()).collect()
        })
        .collect();
    let kept = (0..).zip(&numbers).filter(|(id, number)| number.parse() == Ok(read[0][*id as usize]));
    let kept: Vec<u64> = kept.map(|(id, _)| id).collect();
    let rows: String = numbers.iter().enumerate().map(|(id, number)| format!("{id},[{number}]\n")).collect();
    load(&server, format!("id,v\n{rows}")).run(&[]).ok();
    assert_eq!(ids(&server), kept);
}

#[test]
fn text_that_only_its_trailing_spaces_make_too_long_is_dirty() {
    let server = server(&[], &["SET GLOBAL sql_notes = 0"]);
    // The bytes of sjis can't be told beforehand, so there it is the server's note that is heeded.
    for (columns, engine, code) in [
        ("v TINYTEXT CHARSET gbk", "InnoDB", "length"),
        ("v TINYTEXT CHARSET gbk", "MyISAM", "length"),
        ("v TINYTEXT CHARSET sjis", "InnoDB", "refused"),
        ("v TINYTEXT CHARSET sjis, id INT AUTO_INCREMENT KEY", "InnoDB", "refused"),
    ] {
        for mode in ["insert", "update"] {
            server.execute(&format!(
                "DROP TABLE IF EXISTS dst; CREATE TABLE dst ({columns}) ENGINE = {engine}"
            ));
            let full = "日".repeat(127) + " ";
            let sandbox = load(&server, format!("v\na\n\"{full}\"\n\"{full} \"\nb\n"));
            sandbox.run(&[&format!("writer.mode={mode}")]).ok().counts(3, 1);
            let entry = &sandbox.entries()[0];
            assert_eq!((entry.record_no, &*entry.field_name, &*entry.error_code), (Some(3), "v", code));
            assert_eq!(server.query::<String>("SELECT v FROM dst"), ["a", &full, "b"]);
        }
    }
}

#[test]
fn a_note_about_the_tables_own_arithmetic_refuses_no_row() {
    let table =
        "CREATE TABLE dst (id INT AUTO_INCREMENT KEY, v DECIMAL(5,2), third DECIMAL(5,2) AS (v / 3) STORED)";
    let server = server(&["--local-infile=1"], &[table]);
    load(&server, format!("v\n{}", "1\n".repeat(5000))).run(&["writer.batch-size=100"]).ok().counts(5000, 0);
}

#[test]
fn time_zone_decides_how_a_time_is_meant() {
    let server = server(&[], &["CREATE TABLE dst (clock DATETIME, at TIMESTAMP NULL)"]);
    for zone in ["+08:00", "Asia/Shanghai"] {
        let sandbox = load(&server, "clock,at\n2024-03-05T10:00:00Z,2024-03-05 10:00:00\n");
        sandbox.run(&[&format!("writer.time-zone={zone}"), "writer.pre-sql=TRUNCATE dst"]).ok();
        let stored: Vec<String> = server.query("SELECT CONCAT(clock, '|', at) FROM dst");
        assert_eq!(stored, ["2024-03-05 18:00:00|2024-03-05 02:00:00"]);
    }
}

#[test]
fn each_mode_treats_an_existing_key_its_own_way() {
    let server = server(&[], &["CREATE TABLE dst (id INT PRIMARY KEY, v TEXT, other INT DEFAULT 0)"]);
    for (settings, dirty, table) in [
        (&["writer.mode=insert"][..], 2, "1 old 9,2 old 9,3 new 0"),
        (&["writer.mode=replace"], 0, "1 new 0,2 0,3 new 0"),
        (&["writer.mode=update", "writer.batch-size=2"], 0, "1 new 9,2 9,3 new 0"),
        (&["writer.mode=update", "writer.keep-old-on-null=true"], 0, "1 new 9,2 old 9,3 new 0"),
    ] {
        server.execute("TRUNCATE dst; INSERT INTO dst VALUES (1, 'old', 9), (2, 'old', 9)");
        load(&server, "V,id\nnew,1\n,2\nnew,3\n").run(settings).ok().counts(3 - dirty, dirty);
        let rows: Vec<String> = server.query("SELECT CONCAT_WS(' ', id, v, other) FROM dst ORDER BY id");
        assert_eq!(rows.join(","), table, "{settings:?}");
    }
}

#[test]
fn an_atomic_load_leaves_the_table_untouched_unless_it_finishes() {
    let server = server(&[], &[KEYED, "INSERT INTO dst VALUES (0, 'old')"]);
    let sandbox = load(&server, numbered((1..=30_000).chain([7])));
    let atomic = ["writer.atomic=true", "writer.pre-sql=DELETE FROM dst"];
    sandbox.job().set(&atomic).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    assert_eq!(ids(&server), [0]);

    let mut job = sandbox.job().set(&atomic).set(&["reader.path=-"]).spawn();
    job.send(numbered(1..=30_000));
    let peek = "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED";
    let mut conn = server.conn();
    conn.query_drop(peek).unwrap();
    job.until("rows are sent", |_| conn.query_first("SELECT COUNT(*) > 1 FROM dst").unwrap() == Some(true));
    job.kill();
    assert_eq!(ids(&server), [0]);

    sandbox.run(&atomic).ok().counts(30_000, 1);
    assert_loaded_once(&server, 30_000);
    sandbox.run(&["writer.atomic=true", "writer.pre-sql=TRUNCATE dst"]).exits(2).says(&["DELETE"]);
}

#[test]
fn a_half_done_load_needs_resume_which_repeats_no_pre_sql_and_post_sql_waits_for_the_end() {
    let server = server(&[], &[KEYED, "CREATE TABLE steps (step TEXT)"]);
    let sandbox = load(&server, numbered(1..=10) + "bad,v\n11,v\n");
    let sql = ["pre", "post"].map(|step| format!("writer.{step}-sql=INSERT INTO steps VALUES ('{step}')"));
    let steps = || server.query::<String>("SELECT step FROM steps");
    sandbox.job().set(&sql).args(&["--dry-run"]).run().ok().counts(11, 1);
    assert_eq!((steps().len(), server.query::<String>("SHOW TABLES").len(), server.count("dst")), (0, 2, 0));
    sandbox.job().set(&sql).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    assert_eq!(steps(), ["pre"]);
    sandbox.job().set(&sql).run().exits(2).says(&["half done", "--resume", "--restart"]);
    for _ in 0..2 {
        resume(&sandbox).set(&sql).run().ok().counts(11, 1);
        assert_eq!(steps(), ["pre", "post"]);
    }
    assert_loaded_once(&server, 11);
    assert_eq!(server.count("dirtygate_checkpoint"), 0);
}

#[test]
fn pre_sql_may_create_the_table_and_a_table_that_does_not_fit_is_a_wrong_job() {
    let server = server(&[], &[]);
    let sandbox = load(&server, numbered(1..=3));
    sandbox.run(&[]).exits(2).says(&["shop.dst", "no such table"]);
    sandbox.run(&[&format!("writer.pre-sql={KEYED}")]).ok().counts(3, 0);
    for (columns, word) in [("id INT", "\"v\""), ("id INT, v TEXT, must INT NOT NULL", "\"must\"")] {
        server.execute(&format!("DROP TABLE dst; CREATE TABLE dst ({columns})"));
        restart(&sandbox).run().exits(2).says(&[word]);
    }
}

#[test]
fn awkward_names_and_values_stay_names_and_values() {
    let values =
        ["'); DROP TABLE dst; --", "\\", "\\N", "\\Enow()", "NULL", "a\tb\r\n\0\x1a", "?", ":v", "\\'"];
    let (table, columns) = ("`a.b``; -- ?`", "(`select` INT PRIMARY KEY, `x``) ? :y'` VARCHAR(40))");
    let create = |name| format!("CREATE TABLE {name} {columns}");
    let server = server(&["--sql-mode=ANSI,NO_BACKSLASH_ESCAPES"], &[&create(table), &create("dst")]);
    let rows: Vec<_> = (0..200).zip(values.iter().cycle().map(|value| value.to_string())).collect();
    let csv: String =
        rows.iter().chain(&rows[..1]).map(|(id, value)| format!("{id},\"{value}\"\n")).collect();
    for _ in with_and_without_load_data(&server) {
        let sandbox = load(&server, format!("select,x`) ? :y'\n{csv}"));
        sandbox.run(&[&format!("writer.table={table}")]).ok().counts(200, 1);
        copy(&server, &server).run(&[&format!("reader.table=shop.{table}")]).ok().counts(200, 0);
        assert_eq!(server.query::<(u32, String)>("SELECT * FROM dst ORDER BY 1"), rows);
        server.execute(&format!("TRUNCATE dst; TRUNCATE {table}"));
    }
}

#[test]
fn with_local_infile_off_rows_go_by_prepared_statements_and_keep_their_text() {
    let server =
        server(&["--local-infile=0"], &["CREATE TABLE dst (id INT PRIMARY KEY, v TEXT) CHARSET = utf8mb4"]);
    let texts = ["\\N", "a\tb\nc\\", "it's ?", "王芳😀", "NULL", ""];
    let csv: String = (0..700).map(|id| format!("{id},\"{}\"\n", texts[id % texts.len()])).collect();
    load(&server, format!("id,v\n{csv}")).run(&[]).ok().counts(700, 0);
    let stored = server.query::<Option<String>>("SELECT v FROM dst ORDER BY id");
    assert!(
        stored.iter().map(Option::as_deref).eq((0..700).map(|id| texts[..5].get(id % texts.len()).copied()))
    );
    // Of 512, 64 and 64 rows, and of the last 60.
    let counts = server.query::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'");
    assert!(counts[0].1 >= 3, "{counts:?}");
}
