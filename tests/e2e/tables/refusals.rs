//! A row that the server refuses costs only itself.

use dirtygate_tests::{MysqlServer, assert_has};

use super::{KEYED, assert_loaded_once, ids, load, numbered, server, with_and_without_load_data};
use crate::record_numbers;

const SCHEMA: [&str; 3] = [
    "CREATE TABLE parents (id INT PRIMARY KEY) SELECT 1 id",
    "CREATE TABLE dst (id INT PRIMARY KEY, mail VARCHAR(40), parent INT, qty INT, \
     UNIQUE KEY one_each (mail), FOREIGN KEY (parent) REFERENCES parents (id), CONSTRAINT qty CHECK (qty > 0))",
    "CREATE TRIGGER unlucky BEFORE INSERT ON dst FOR EACH ROW \
     IF NEW.qty = 13 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'unlucky'; END IF",
];

#[test]
fn each_kind_of_refusal_has_its_number_field_and_position() {
    let server = server(&[], &SCHEMA);
    let check = if MysqlServer::is_mysql() { "3819" } else { "4025" };
    let bad = [
        (2, "1,other,1,1", "id", "1062"),
        (300, "300,M7@x,1,1", "mail", "1062"),
        (301, "301,m301@x,2,1", "parent", "1452"),
        (700, "700,m700@x,1,0", "qty", check),
        (1000, "1000,m1000@x,1,13", "", "unlucky (error 1644)"),
    ];
    let line =
        |id| bad.iter().find(|bad| bad.0 == id).map_or(format!("{id},m{id}@x,1,1"), |bad| bad.1.into());
    let input = (1..=1000).fold("id,mail,parent,qty\n".to_owned(), |csv, id| csv + &line(id) + "\n");
    for _ in with_and_without_load_data(&server) {
        let sandbox = load(&server, &input);
        sandbox.run(&["writer.pre-sql=DELETE FROM dst"]).ok().counts(995, 5);
        for (entry, (number, record, field, words)) in sandbox.entries().iter().zip(bad) {
            let offset = input.find(&format!("\n{record}\n")).map(|at| at as u64 + 1);
            assert_eq!(
                (entry.record_no, entry.line_no, entry.byte_offset),
                (Some(number), Some(number + 1), offset)
            );
            assert_eq!(
                [&entry.error_code, &entry.operator_name, &entry.dirty_data, &entry.field_name],
                ["refused", "writer:shop.dst", record, field]
            );
            assert_has(&entry.error_message, &[words]);
        }
        assert!(ids(&server).into_iter().eq((1..=1000).filter(|id| bad.iter().all(|bad| bad.0 != *id))));
    }
}

#[test]
fn a_masked_value_does_not_leak_through_the_servers_message() {
    let server = server(&[], &["CREATE TABLE dst (id INT, v VARCHAR(20) UNIQUE)"]);
    for _ in with_and_without_load_data(&server) {
        for (mask, is_stored) in [("logs", true), ("all", false)] {
            let sandbox = load(&server, numbered(1..=200) + "201,hush-hush\n202,hush-hush\n");
            let mask = format!("columns.v.mask={mask}");
            let settings = [
                "columns.v.type=text",
                &mask,
                "dirty-data.output-type=log,csv",
                "writer.pre-sql=TRUNCATE dst",
            ];
            sandbox.run(&settings).ok().counts(201, 1).says(&["1062"]).never_shows("hush-hush");
            assert_eq!(sandbox.read("dirty.csv").contains("hush-hush"), is_stored);
        }
    }
}

#[test]
fn refused_rows_are_found_without_going_row_by_row() {
    let server = server(&[], &["CREATE TABLE dst (id INT PRIMARY KEY, v VARCHAR(20), CHECK (id > 0))"]);
    let statements = || server.query::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Questions'")[0].1;
    for _ in with_and_without_load_data(&server) {
        for (bad, every) in [(1, 100), (0, 1000)] {
            let input = (1..=20_000).flat_map(|id| [id].into_iter().chain((id % every == 0).then_some(bad)));
            let (sandbox, before) = (load(&server, numbered(input)), statements());
            sandbox.run(&["writer.pre-sql=TRUNCATE dst"]).ok().counts(20_000, 20_000 / every);
            assert!(statements() - before < 1000, "{} statements", statements() - before);
            assert_loaded_once(&server, 20_000);
        }
    }
}

#[test]
fn duplicates_among_rising_keys_are_found_without_looking_up_every_key() {
    let server = server(&[], &[KEYED]);
    let lookups = || server.query::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Handler_read_key'")[0].1;
    let input =
        (1..=20_000).flat_map(|id| [id].into_iter().chain((id % 99 == 1 && id > 1).then_some(id - 1)));
    let (sandbox, before) = (load(&server, numbered(input)), lookups());
    sandbox.run(&["writer.batch-size=100"]).ok().counts(20_000, 202);
    assert!(lookups() - before < 2000, "{} lookups", lookups() - before);
    assert_loaded_once(&server, 20_000);
}

#[test]
fn limits_count_refused_rows_in_order_among_the_others() {
    let server = server(&[], &[KEYED]);
    let sandbox = load(&server, "id,v\n1,a\nx,b\n1,c\n2,d\ny,e\n2,f\n3,g\n");
    sandbox.run(&["dirty-data.max-rows=4"]).stopped_by("max-rows").counts(3, 4);
    assert_eq!(record_numbers(&sandbox.entries()), [2, 3, 5, 6]);
}

#[test]
fn a_row_larger_than_the_servers_packet_costs_only_itself() {
    let server = server(&["--max-allowed-packet=1M"], &["CREATE TABLE dst (id INT, v LONGTEXT)"]);
    let sandbox = load(&server, format!("id,v\n1,a\n9,{}\n2,b\n", "z".repeat(2 << 20)));
    sandbox.run(&[]).ok().counts(2, 1);
    assert_loaded_once(&server, 2);
}

#[test]
fn a_table_without_transactions_gets_each_row_once_and_a_warning() {
    let server = server(&[], &["CREATE TABLE dst (id INT, v VARCHAR(20) UNIQUE) ENGINE = MyISAM"]);
    let sandbox = load(&server, numbered((1..=150).chain([7]).chain(151..=300)));
    sandbox.run(&["writer.atomic=true"]).exits(2).says(&["InnoDB"]);
    sandbox.run(&[]).ok().counts(300, 1).says(&["at least once"]);
    assert_loaded_once(&server, 300);
}

#[test]
fn a_row_that_fits_the_servers_packet_is_written_though_its_literal_does_not() {
    let table = "CREATE TABLE dst (id INT, `b?` LONGBLOB, v LONGTEXT)";
    let server = server(&["--max-allowed-packet=1M"], &[table]);
    let (blob, text) = ("ff00".repeat(300_000), "'\\\t仓".repeat(150_000));
    load(&server, format!("id,b?,v\n1,0x{blob},\n2,,{text}\n3,a,b\n")).run(&[]).ok().counts(3, 0);
    let stored =
        server.query::<(Option<Vec<u8>>, Option<String>)>("SELECT `b?`, v FROM dst WHERE id < 3 ORDER BY id");
    assert!(stored == [(Some([0xff, 0].repeat(300_000)), None), (None, Some(text))]);
}

#[test]
fn a_triggers_signal_is_a_refusal_whatever_its_number() {
    let trigger = "CREATE TRIGGER picky BEFORE INSERT ON dst FOR EACH ROW \
                   IF NEW.id = 7 THEN SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30001; \
                   ELSEIF NEW.id = 8 THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 30002; \
                   ELSEIF NEW.id = 9 THEN SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 1001; \
                   ELSEIF NEW.id = 10 THEN SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 1205; END IF";
    let server = server(&[], &[KEYED, trigger]);
    for _ in with_and_without_load_data(&server) {
        let sandbox = load(&server, numbered(1..=200));
        sandbox.run(&["writer.pre-sql=TRUNCATE dst"]).ok().counts(196, 4);
        assert_eq!(record_numbers(&sandbox.entries()), [7, 8, 9, 10]);
    }
}

#[test]
fn a_value_that_the_tables_own_expressions_cannot_take_costs_only_its_row() {
    let server = server(&[], &[]);
    let dated = "CREATE TABLE dst (v TEXT, day DATE); \
                 CREATE TRIGGER dated BEFORE INSERT ON dst FOR EACH ROW SET NEW.day = STR_TO_DATE(NEW.v, '%d.%m.%Y')";
    let copies: String = (0..12).map(|at| format!(", c{at} TEXT AS (v) STORED")).collect();
    let wide = format!("SET innodb_strict_mode = 0; CREATE TABLE dst (v TEXT{copies}) ROW_FORMAT = COMPACT");
    let long = "z".repeat(1000);
    let point = |srid: &str| format!("0x{srid}0101000000{}", "0".repeat(32));
    let (placed, unplaced) = (point("E6100000"), point("00000000"));
    let triggered = |body: &str| {
        format!("CREATE TABLE dst (v TEXT, n INT); CREATE TRIGGER t BEFORE INSERT ON dst FOR EACH ROW {body}")
    };
    let matches = "SELECT 1 FROM (SELECT 1 n UNION SELECT 2) two WHERE n <= NEW.v";
    let [looked_up, selected, branched] = [
        triggered(&format!("SET NEW.n = ({matches})")),
        triggered(&format!("{matches} INTO @found")),
        triggered("CASE NEW.v WHEN 1 THEN SET NEW.n = 1; END CASE"),
    ];
    let by_path = "CREATE TABLE dst (v TEXT, found TEXT AS (JSON_EXTRACT('{}', v)) STORED)";
    let mut cases = vec![
        (dated, "05.03.2024", "soon", "1411"),
        (&wide, "z", &long, "1118"),
        (&looked_up, "1", "2", "1242"),
        (&selected, "1", "2", "1172"),
        (&branched, "1", "2", "1339"),
        (by_path, "$.a", "x", if MysqlServer::is_mysql() { "3143" } else { "4042" }),
    ];
    // MariaDB has none of these features.
    if MysqlServer::is_mysql() {
        cases.extend([
            ("CREATE TABLE dst (v JSON, n INT AS (v->'$[0]'))", "[1]", "[[]]", "3156"),
            ("CREATE TABLE dst (v TEXT, n INT AS (v REGEXP v) STORED)", "a", "(", "3691"),
            ("CREATE TABLE dst (v POINT SRID 4326)", &placed, &unplaced, "3643"),
            ("CREATE TABLE dst (v TEXT, KEY ((CAST(v AS UNSIGNED))))", "1", "x", "3751"),
            ("CREATE TABLE dst (v JSON, KEY ((CAST(v AS UNSIGNED ARRAY))))", "[1]", r#""[""x""]""#, "3903"),
            ("CREATE TABLE dst (v JSON, KEY ((CAST(v AS UNSIGNED ARRAY))))", "[1]", "[{}]", "3908"),
        ]);
    }
    for (table, good, bad, code) in cases {
        server.execute("DROP TABLE IF EXISTS dst");
        server.execute(table);
        let sandbox = load(&server, format!("v\n{good}\n{bad}\n{good}\n"));
        sandbox.run(&[]).ok().counts(2, 1);
        assert_has(&sandbox.entries()[0].error_message, &[code]);
    }
}

#[test]
fn a_not_null_column_may_be_left_to_the_trigger_that_fills_it() {
    let table = "CREATE TABLE dst (id INT NOT NULL, v TEXT NOT NULL)";
    let trigger = "CREATE TRIGGER fill BEFORE INSERT ON dst FOR EACH ROW \
                   IF NEW.id = 1 OR NEW.id = 2 THEN SET NEW.`v` = CONCAT('v', NEW.id); END IF";
    let server = server(&[], &[table, trigger]);
    for input in ["id\n1\n2\n", "id,v\n1,\n2,\n"] {
        load(&server, input).run(&["writer.pre-sql=TRUNCATE dst"]).ok().counts(2, 0);
        assert_eq!(server.query::<String>("SELECT v FROM dst ORDER BY id"), ["v1", "v2"]);
    }
    load(&server, "id,v\n3,\n").run(&[]).ok().counts(0, 1);
    load(&server, "id\n3\n").run(&[]).ok().counts(0, 1);
    load(&server, "v\na\n").run(&[]).exits(2).says(&["\"id\""]);
}

/// MariaDB's Aria has no savepoints. MySQL has no Aria.
#[test]
fn a_trigger_may_write_to_a_table_without_transactions() {
    let engine = if MysqlServer::is_mysql() { "MyISAM" } else { "Aria" };
    let audit = format!("CREATE TABLE audit (id INT) ENGINE = {engine}");
    let trigger = "CREATE TRIGGER audited AFTER INSERT ON dst FOR EACH ROW INSERT INTO audit VALUES (NEW.id)";
    let server = server(&[], &[KEYED, &audit, trigger]);
    for _ in with_and_without_load_data(&server) {
        let sandbox = load(&server, numbered((1..=300).chain([7])));
        sandbox.run(&["writer.pre-sql=TRUNCATE dst", "writer.batch-size=100"]).ok().counts(300, 1);
        assert_loaded_once(&server, 300);
    }
}
