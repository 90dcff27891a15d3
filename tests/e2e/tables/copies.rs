//! A copy is exact, or the row is dirty: columns and values that a plain `SELECT *` gets wrong.

use dirtygate_tests::{Background, MysqlServer, Sandbox};
use rustix::process::Signal;

use super::{KEYLESS, assert_loaded_once, copy, dump, dumped_ids, ids, load, numbers, resume, server};

const LIKE: &str = "CREATE TABLE dst LIKE src";

#[test]
fn an_invisible_column_is_copied_to_a_table_that_has_it_and_named_where_it_is_left_out() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (id INT PRIMARY KEY, secret VARCHAR(9) INVISIBLE, v TEXT)",
            "INSERT INTO src (id, secret, v) VALUES (1, 'hush', 'a')",
            LIKE,
        ],
    );
    for settings in [&[][..], &["writer.columns=['*']"]] {
        copy(&server, &server).run(settings).ok().counts(1, 0).never_shows("left out");
        assert_eq!(server.query::<String>("SELECT CONCAT_WS(' ', secret, v) FROM dst"), ["hush a"]);
        server.execute("TRUNCATE dst");
    }
    let sandbox = dump(&server);
    sandbox.run(&[]).ok().says(&["\"secret\" is left out", "reader.columns"]);
    assert_eq!(sandbox.read("out.jsonl"), "{\"id\":1,\"v\":\"a\"}\n");
    sandbox.run(&["columns.secret=text"]).ok();
    assert_eq!(sandbox.read("out.jsonl"), "{\"id\":1,\"secret\":\"hush\",\"v\":\"a\"}\n");

    server.execute("ALTER TABLE src DROP secret");
    copy(&server, &server).run(&["writer.columns=['*']"]).ok().counts(1, 0);
    assert_eq!(server.count("dst WHERE v = 'a' AND secret IS NULL"), 1);
}

#[test]
fn bytes_that_are_no_unicode_character_are_dirty_and_never_a_question_mark() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (id INT, v VARCHAR(9) CHARACTER SET gbk PRIMARY KEY)",
            "INSERT INTO src VALUES (1, X'FE9F'), (2, X'3FAAA1'), (3, '仓?'), (4, '?')",
            LIKE,
        ],
    );
    let sandbox = copy(&server, &server);
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
    resume(&sandbox).run().ok().counts(2, 2);
    assert_eq!(server.query::<String>("SELECT v FROM dst ORDER BY id"), ["仓?", "?"]);
    for (entry, hex) in sandbox.entries().iter().zip(["3faaa1", "fe9f"]) {
        assert_eq!((entry.error_code.as_str(), entry.field_name.as_str()), ("encoding", "v"));
        assert!(entry.dirty_data.contains(hex), "{entry:?}");
    }

    let sandbox = dump(&server);
    for query in ["SELECT * FROM src ORDER BY id", "SELECT * FROM src ORDER BY id LIMIT 9"] {
        sandbox.run(&[&format!("reader.query={query}")]).ok().counts(2, 2);
        assert_eq!(dumped_ids(&sandbox), [3, 4]);
    }
}

#[test]
fn a_double_with_fixed_places_is_read_with_those_places() {
    let fill = format!("INSERT INTO src SELECT n, (n - 500) / 100 FROM {}", numbers(3));
    let server = server(&[], &["CREATE TABLE src (id INT PRIMARY KEY, v DOUBLE(10,2))", &fill, LIKE]);
    copy(&server, &server).run(&[]).ok().counts(1000, 0);
    assert_eq!(server.count("src JOIN dst USING (id, v)"), 1000);
    let sandbox = dump(&server);
    sandbox.run(&["reader.query=SELECT v, v / 7 part FROM src WHERE id = 614"]).ok();
    assert!(sandbox.read("out.jsonl").starts_with("{\"v\":1.14,\"part\":0.16285714285714"));
}

#[test]
fn a_computed_bit_is_its_number() {
    let server = server(
        &[],
        &[
            "CREATE TABLE flags (id INT PRIMARY KEY, flag BIT(1), wide BIT(16))",
            "INSERT INTO flags VALUES (1, 1, 12), (2, 0, 12594)",
            "CREATE VIEW src AS SELECT id, COALESCE(flag, flag) flag, IF(id, wide, wide) wide FROM flags",
        ],
    );
    let sandbox = dump(&server);
    let rows = ["{\"id\":1,\"flag\":1,\"wide\":12}\n", "{\"id\":2,\"flag\":0,\"wide\":12594}\n"];
    sandbox.run(&[]).ok();
    assert_eq!(sandbox.read("out.jsonl"), rows.concat());
    sandbox.run(&["reader.query=SELECT id, IFNULL(flag, flag) flag, wide FROM flags ORDER BY id DESC"]).ok();
    assert_eq!(sandbox.read("out.jsonl"), [rows[1], rows[0]].concat());
    sandbox.run(&["reader.query=SELECT * FROM src; -- all of it"]).ok();
    assert_eq!(sandbox.read("out.jsonl"), rows.concat());
}

/// MariaDB has no such type before 11.7, and sends one as the bytes that it is.
#[test]
fn a_vector_is_bytes() {
    let kind = if MysqlServer::is_mysql() { "VECTOR(2)" } else { "VARBINARY(8)" };
    let create = format!("CREATE TABLE src (id INT PRIMARY KEY, v {kind})");
    let server =
        server(&[], &[&create, "INSERT INTO src VALUES (1, X'0000c03f00000040'), (2, X'00000040')", LIKE]);
    let sandbox = dump(&server);
    sandbox.run(&[]).ok();
    assert_eq!(
        sandbox.read("out.jsonl"),
        "{\"id\":1,\"v\":\"0x0000c03f00000040\"}\n{\"id\":2,\"v\":\"0x00000040\"}\n"
    );
    copy(&server, &server).run(&[]).ok().counts(2, 0);
    assert_eq!(server.count("src JOIN dst USING (id) WHERE HEX(src.v) = HEX(dst.v)"), 2);
    let as_text = u64::from(MysqlServer::is_mysql());
    load(&server, "id,v\n3,\"[1.5,22]\"\n").run(&[]).ok().counts(1 - as_text, as_text);
}

#[test]
fn a_constant_in_place_of_the_key_leaves_the_order_to_resume_in() {
    let fill =
        format!("INSERT INTO src SELECT n, IF(n = 11, NULL, 100 - n) FROM {} WHERE n <= 20", numbers(2));
    let server = server(&[], &["CREATE TABLE src (id INT PRIMARY KEY, v INT, KEY (v))", &fill, KEYLESS]);
    let sandbox = copy(&server, &server);
    let settings = ["reader.columns=['id','v']", "reader.values.id=0", "columns.v=int not null"];
    sandbox.job().set(&settings).set(&["dirty-data.max-rows=1"]).run().stopped_by("max-rows");
    resume(&sandbox).set(&settings).run().ok().counts(19, 1);
    assert_eq!(server.query::<(u8, u8)>("SELECT COUNT(DISTINCT v), SUM(id) FROM dst"), [(19, 0)]);
}

/// A job that polls `src`, and has copied its first row.
fn polling(server: &MysqlServer, sandbox: &Sandbox) -> Background {
    let mut job = sandbox.job().set(&["reader.increment-column=id", "reader.poll-interval=20ms"]).spawn();
    job.until("the first row is copied", |_| server.count("dst") > 0);
    job
}

fn polled() -> MysqlServer {
    server(
        &[],
        &["CREATE TABLE src (id INT PRIMARY KEY, v TEXT)", "INSERT INTO src VALUES (1, 'a')", KEYLESS],
    )
}

#[test]
fn a_column_added_under_a_polling_job_is_named_and_doubles_nothing() {
    let server = polled();
    let sandbox = copy(&server, &server);
    for (name, place, ids_added) in [("late", "", [2, 3]), ("early", "FIRST", [4, 5])] {
        let mut job = polling(&server, &sandbox);
        server.execute(&format!("ALTER TABLE src ADD {name} INT DEFAULT 0 {place}"));
        for id in ids_added {
            server.execute(&format!("INSERT INTO src (id, v) VALUES ({id}, 'a')"));
            job.until("the row is copied", |_| ids(&server).contains(&id));
        }
        job.signal(Signal::TERM);
        job.wait().ok().says(&[&format!("\"{name}\" is left out")]);
        assert_loaded_once(&server, ids_added[1]);
    }
    assert_eq!(server.count("dst WHERE v = 'a'"), 5);
}

#[test]
fn a_column_dropped_or_made_binary_under_a_polling_job_fails_it() {
    for change in ["DROP v", "MODIFY v BLOB"] {
        let server = polled();
        let sandbox = copy(&server, &server);
        let job = polling(&server, &sandbox);
        server.execute(&format!("ALTER TABLE src {change}; INSERT INTO src (id) VALUES (2)"));
        job.wait().exits(1).says(&["reading shop.src", "column"]).never_shows("panicked");
        if change == "DROP v" {
            let mut job = polling(&server, &sandbox);
            job.until("the next run goes on", |_| server.count("dst") == 2);
            job.kill().says(&["\"v\" is left out", "gone"]);
        }
    }
}

#[test]
fn a_row_larger_than_the_servers_packets_is_read() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (id INT PRIMARY KEY, v LONGTEXT, old LONGTEXT CHARACTER SET gbk)",
            "INSERT INTO src VALUES (1, 'a', NULL), (2, REPEAT('x', 1400000), NULL), (3, 'c', NULL), \
             (4, 'd', CONCAT(REPEAT(X'78', 1400000), X'FE9F'))",
            "SET GLOBAL max_allowed_packet = 1048576",
        ],
    );
    let sandbox = dump(&server);
    sandbox.run(&[super::IMPATIENT]).ok().counts(3, 1);
    assert_eq!(sandbox.json_lines("out.jsonl")[1]["v"].as_str().unwrap().len(), 1_400_000);
}

#[test]
fn an_account_that_may_read_only_some_columns_reads_those() {
    let server = server(
        &[],
        &[
            "CREATE TABLE src (no INT, part INT, id INT, card TEXT, PRIMARY KEY (no, part))",
            "INSERT INTO src VALUES (1, 1, 1, 'x'), (1, 2, 2, 'y')",
            &format!("CREATE USER clerk@'127.0.0.1' IDENTIFIED BY '{}'", MysqlServer::PASSWORD),
        ],
    );
    let sandbox = dump(&server);
    for grant in ["SELECT (id)", "INSERT", "SELECT (no)", "SELECT (part)"] {
        server.execute(&format!("GRANT {grant} ON src TO clerk@'127.0.0.1'"));
        sandbox.run(&["reader.username=clerk", "reader.columns=['id']"]).ok().counts(2, 0);
    }
    sandbox.run(&["reader.username=clerk"]).exits(2).says(&["no, part, id", "reader.columns"]);
}
