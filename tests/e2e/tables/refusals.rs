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
