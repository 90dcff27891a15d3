//! An outage is not dirty data, and a crash neither loses nor doubles a row.

use dirtygate_tests::{MysqlServer, Proxy};
use mysql::prelude::Queryable;

use super::{IMPATIENT, KEYED, KEYLESS, assert_loaded_once, copy, load, numbered, numbers, resume, server};
use super::{through, with_and_without_load_data};
use crate::record_numbers;

#[test]
fn a_copy_goes_on_when_its_server_is_killed_and_restarted() {
    let mut server = MysqlServer::start();
    server.execute(KEYLESS);
    let fill = "CREATE TABLE src (PRIMARY KEY (id)) SELECT n id, REPEAT('v', 300) v";
    server.execute(&format!("{fill} FROM {} ORDER BY n; ALTER TABLE dst MODIFY v TEXT", numbers(5)));
    let sandbox = copy(&server, &server);
    let mut job = sandbox.job().spawn();
    job.until("rows are written", |_| server.count("dst") > 0);
    server.restart();
    job.finish().ok().counts(100_000, 0);
    assert_loaded_once(&server, 100_000);
}

#[test]
fn a_lost_server_or_a_read_only_one_is_retried_and_then_exit_1() {
    let grant = "CREATE USER plain@'127.0.0.1'; GRANT ALL ON shop.* TO plain@'127.0.0.1'";
    let mut server = server(&[], &[KEYED, grant, "SET GLOBAL read_only = 1"]);
    let sandbox = load(&server, numbered(1..=500));
    sandbox.write(
        "job.toml",
        sandbox.read("job.toml").replace("'gate'", "'plain'").replace(MysqlServer::PASSWORD, ""),
    );
    sandbox.run(&[IMPATIENT]).exits(1).counts(0, 0).says(&["retrying", "1290"]);

    server.execute("SET GLOBAL read_only = 0");
    let mut job = sandbox.job().set(&["reader.path=-"]).spawn();
    job.send(numbered(1..=250));
    job.until("rows are written", |_| server.count("dst") == 250);
    server.execute("SET GLOBAL read_only = 1");
    job.send(&numbered(251..=500)["id,v\n".len()..]);
    job.until("it retries", |job| job.stderr().contains("retrying"));
    server.execute("SET GLOBAL read_only = 0");
    job.finish().ok().counts(500, 0);
    assert_loaded_once(&server, 500);

    server.kill();
    sandbox.run(&[IMPATIENT]).exits(1).counts(0, 0).says(&["retrying"]);
}

#[test]
fn a_deadlock_is_retried() {
    let server = server(&[], &[KEYED]);
    for _ in with_and_without_load_data(&server) {
        // The server undoes the smaller transaction, which is the job's.
        let mut rival = server.conn();
        rival.query_drop("TRUNCATE dst; START TRANSACTION").unwrap();
        rival.query_drop(format!("INSERT INTO dst SELECT 199 + n, '' FROM {}", numbers(4))).unwrap();
        let sandbox = load(&server, numbered(1..=200));
        let mut job = sandbox.job().spawn();
        let mut peek = server.conn();
        peek.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").unwrap();
        job.until("it waits", |_| {
            peek.query_first("SELECT id FROM dst WHERE id = 199").unwrap() == Some(199)
        });
        rival.query_drop("INSERT INTO dst VALUES (1, '')").unwrap();
        rival.query_drop("ROLLBACK").unwrap();
        job.finish().ok().counts(200, 0).says(&["1213"]);
        assert_loaded_once(&server, 200);
    }
}

#[test]
fn a_full_table_is_exit_1_with_no_row_called_dirty() {
    let server = server(&["--max-heap-table-size=16K"], &[&format!("{KEYLESS} ENGINE = MEMORY")]);
    let run = load(&server, numbered(1..=20_000)).run(&[IMPATIENT]).exits(1).says(&["1114"]);
    assert_eq!(run.summary().dirty, 0);

    let full = "CREATE TRIGGER no_room BEFORE INSERT ON dst FOR EACH ROW \
                IF NEW.id > 15000 THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114; END IF";
    for _ in with_and_without_load_data(&server) {
        ["DROP TABLE dst", KEYLESS, full].iter().for_each(|sql| server.execute(sql));
        let sandbox = load(&server, numbered(1..=20_000));
        sandbox.run(&[IMPATIENT]).exits(1).says(&["retrying", "1114"]).counts(server.count("dst"), 0);
        server.execute("DROP TRIGGER no_room");
        resume(&sandbox).run().ok().counts(20_000, 0);
        assert_loaded_once(&server, 20_000);
    }
}

#[test]
fn a_commit_whose_reply_is_lost_makes_no_duplicates() {
    let server = server(&[], &[KEYED]);
    for (passes, is_atomic) in [(0, false), (1, false), (0, true)] {
        let (sandbox, proxy) = (load(&server, numbered(1..=30_000)), Proxy::start(server.port));
        proxy.lose_reply_to("\x03COMMIT", passes);
        let settings = [format!("writer.atomic={is_atomic}"), "writer.pre-sql=DELETE FROM dst".into()];
        let job = || resume(&sandbox).set(&settings).set(&through(&proxy, "writer"));
        let mut running = job().spawn();
        running.until("the reply is lost", |_| proxy.is_cut());
        proxy.mend();
        running.finish().exits(is_atomic.into());
        job().run().ok().counts(30_000, 0);
        assert_loaded_once(&server, 30_000);
    }
}

#[test]
fn kills_at_random_moments_neither_double_a_row_nor_call_it_a_duplicate() {
    let fill = "CREATE TABLE src (PRIMARY KEY (id)) SELECT n id, CONCAT('v', IF(n % 500, n, 1)) v";
    let fill = format!("{fill} FROM {} WHERE n <= 60000", numbers(5));
    let server = server(&[], &[&fill, "CREATE TABLE dst (id INT, v VARCHAR(20) UNIQUE)"]);
    let (mut rng, refused) = (fastrand::Rng::with_seed(1), Vec::from_iter((500..=60_000).step_by(500)));
    for is_from_table in with_and_without_load_data(&server) {
        let csv = numbered((1..=60_000).map(|id| if id % 500 == 0 { 1 } else { id }));
        let sandbox = if is_from_table { copy(&server, &server) } else { load(&server, csv) };
        let job = || resume(&sandbox).set(&["writer.pre-sql=TRUNCATE dst"]);
        server.execute("TRUNCATE dst");
        for _ in 0..8 {
            let (mut running, before) = (job().spawn(), server.count("dst"));
            if rng.bool() {
                dirtygate_tests::wait_until("it writes", || {
                    server.count("dst") > before || !running.is_running()
                });
            }
            std::thread::sleep(std::time::Duration::from_millis(rng.u64(..60)));
            running.kill();
        }
        job().run().ok().counts(59_880, 120);
        assert!(super::ids(&server).into_iter().eq((1..=60_000).filter(|id| id % 500 > 0)));
        assert_eq!(record_numbers(&sandbox.entries()), refused);
    }
}

#[test]
fn an_account_that_cannot_keep_the_checkpoint_is_warned_and_still_resumes() {
    let grant = "CREATE USER plain@'127.0.0.1' IDENTIFIED BY 'only-Inserts-7'; GRANT INSERT ON dst TO plain@'127.0.0.1'";
    let server = server(&[], &[KEYED, grant]);
    let sandbox = load(&server, numbered((1..=300).chain([5])) + "x,v\n301,v\n");
    let job = || resume(&sandbox).set(&["writer.username=plain", "writer.password=only-Inserts-7"]);
    let run = job().set(&["dirty-data.max-rows=1"]).run();
    run.stopped_by("max-rows").says(&["dirtygate_checkpoint", "at least once"]);
    job().run().ok().counts(301, 2);
    assert_loaded_once(&server, 301);
}

#[test]
fn an_account_at_its_limit_and_a_node_cut_off_from_its_cluster_are_waited_for() {
    let server = server(&[], &[KEYED, "ALTER USER gate@'127.0.0.1' WITH MAX_USER_CONNECTIONS 1"]);
    let account = format!("{}:{}@", MysqlServer::USERNAME, MysqlServer::PASSWORD);
    let url = server.url().replace("//", &format!("//{account}")) + "?prefer_socket=false";
    let rival = mysql::Conn::new(url.as_str()).unwrap();
    // What a Galera node answers until it has joined again.
    server.execute("CREATE TABLE down SELECT 1 id");
    server.execute(
        "CREATE TRIGGER not_ready BEFORE INSERT ON dst FOR EACH ROW \
         IF EXISTS (SELECT * FROM down) THEN SIGNAL SQLSTATE '08S01' SET MYSQL_ERRNO = 1047; END IF",
    );
    let sandbox = load(&server, numbered(1..=3));
    let mut job = sandbox.job().spawn();
    job.until("it waits for a connection", |job| job.stderr().contains("1226); retrying"));
    drop(rival);
    job.until("it waits for the node", |job| job.stderr().contains("1047); retrying"));
    server.execute("DELETE FROM down");
    job.finish().ok().counts(3, 0);
    assert_loaded_once(&server, 3);
}
