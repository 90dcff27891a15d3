//! `references` to files, tables and queries.

use std::io::Write;

use dirtygate_tests::{MysqlServer, Sandbox};

use super::{dirty_records, faults, job, messages};
use crate::fixing::{command, edit};
use crate::tables::server;

const CUSTOMER: &str =
    "customer = { type = 'int', references = { path = 'customers.csv', column = 'id' } }\nn = 'int'";
const ORDERS: &str = "customer,n\n42,1\n7,2\n,3\n043,4\n";
const CUSTOMERS: &str = "id,name\n042,Ivy\n43.0,Bo\n,nobody\n99999999999999999999,far\n42,again\n";

fn with_customers(customers: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = job(CUSTOMER, "", ORDERS);
    sandbox.write("customers.csv", customers);
    sandbox
}

#[test]
fn a_key_that_the_reference_lacks_is_dirty_and_null_passes() {
    let sandbox = with_customers(CUSTOMERS);
    sandbox.run(&[]).ok().counts(3, 1);
    assert_eq!(messages(&sandbox), [r#"rule "customer.references": customer = "7" is not in customers.csv"#]);
    assert_eq!(
        [&sandbox.entries()[0].error_code, &sandbox.entries()[0].field_name],
        ["reference", "customer"]
    );
}

#[test]
fn each_of_two_references_has_its_own_keys() {
    let columns =
        "shop = { references = { path = 'shops.csv' } }\nsku = { references = { path = 'skus.csv' } }";
    let sandbox = job(columns, "", "shop,sku\na,a\nb,b\na,b\nb,a\n,a\nb,\n");
    sandbox.write("shops.csv", "shop\na\n");
    sandbox.write("skus.csv", "sku\nb\n");
    sandbox.run(&[]).ok().counts(1, 5);
    assert_eq!(sandbox.read("clean.csv"), "shop,sku\na,b\n");
    let [shop, sku] = ["reference shop.references", "reference sku.references"];
    let found: Vec<_> = sandbox.entries().iter().map(faults).collect();
    assert_eq!(found, [&[sku][..], &[shop], &[shop, sku], &[sku], &[shop]]);
}

#[test]
fn unknown_keys_and_duplicates_leave_the_rows_between_them_whole() {
    let columns = "id = { type = 'int', unique = true }\nshop = { references = { path = 'shops.csv' } }";
    let input = "id,shop\n1,none\n022,a\n22,a\n333,gone\n22,bb\n4444,bb\nx,a\n22,gone\n1,a\n4444,a\n";
    let sandbox = job(columns, "", input);
    sandbox.write("shops.csv", "shop\na\nbb\n");
    sandbox.run(&[]).ok().counts(3, 7);
    assert_eq!(sandbox.read("clean.csv"), "id,shop\n22,a\n4444,bb\n1,a\n");
    assert_eq!(dirty_records(&sandbox), [1, 3, 4, 5, 7, 8, 10]);
    assert_eq!(faults(&sandbox.entries()[5]).len(), 2);
}

#[test]
fn a_reference_is_read_as_any_input_is() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(CUSTOMERS.as_bytes()).unwrap();
    let utf16: Vec<u8> = "\u{feff}ID\r\n42\r\n43\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content, keys) in [
        ("c.csv.gz", packed.finish().unwrap(), &[][..]),
        ("c.csv", utf16, &[]),
        ("c.csv", "Customers of 2024\n\nName;Id \nIvy;42\nBo;43\n".into(), &[]),
        ("c.json", r#"[{"id": 42}, {"id": "43"}, {"id": null}, {}]"#.into(), &[]),
        ("c.jsonl", "{\"who\":{\"id\":42}}\n{\"who\":{\"id\":43}}\n".into(), &["column=who.id"]),
        ("c.csv", "7,42\n7,43\n".into(), &["header=false", "column=column_2"]),
        ("c.csv", "7,42\n7,43\n".into(), &["header=false", "column=2"]),
        ("c.csv", "42,7\n43,7\n".into(), &["header=false"]),
        ("c.csv", "id\n42\n43\nTotal\nNA\n".into(), &["ignore-lines=^Total", "null-values=NA"]),
    ] {
        let sandbox = job(CUSTOMER, "", ORDERS);
        sandbox.write(name, content);
        let path = format!("path={name}");
        let settings: Vec<_> = keys
            .iter()
            .copied()
            .chain([&*path])
            .map(|key| format!("columns.customer.references.{key}"))
            .collect();
        sandbox.job().set(&settings).run().ok().counts(3, 1);
        assert_eq!(dirty_records(&sandbox), [2], "{name} {keys:?}");
    }
}

#[test]
fn a_reference_may_spell_its_keys_as_the_input_does_or_plainly() {
    let columns = "day = { type = 'date', format = '%d/%m/%Y' }\nrate = 'decimal'";
    let rules = "known = { columns = ['day', 'rate'], references = { path = 'rates/*.csv' } }";
    let sandbox = job(columns, rules, "day,rate\n05/03/2024,1.5\n06/03/2024,2\n05/03/2024,2\n07/03/2024,\n");
    sandbox.write("rates/a.csv", "rate,day\n1.50,2024-03-05\n");
    sandbox.write("rates/b.csv", "rate;day\n2,00;06/03/2024\n");
    sandbox.run(&[]).ok().counts(3, 1);
    assert_eq!(dirty_records(&sandbox), [3]);
}

#[test]
fn a_reference_that_cannot_be_read_makes_no_row_dirty() {
    let missing = job(CUSTOMER, "", ORDERS);
    let broken = [
        ("", 1, "it is empty"),
        ("id,name\n42,\"Ivy\n43,Bo\n", 1, "customers.csv line 2"),
        ("id,name\n42,Ivy\n43\n", 1, "customers.csv line 3: the record has 1 cell"),
        ("id,name\n42,Ivy\n4x,Bo\n", 1, "line 3: column \"id\": \"4x\" is not a whole number"),
        ("id,name\n4.00639E+12,Ivy\n", 1, "lost its last digits"),
        ("number,name\n42,Ivy\n", 2, "\"id\""),
    ];
    let broken = broken.map(|(content, code, words)| (with_customers(content), code, words));
    for (sandbox, code, words) in broken.into_iter().chain([(missing, 1, "customers.csv")]) {
        sandbox.write("clean.csv", "yesterday");
        for run in [
            sandbox.run(&[]),
            sandbox.job().args(&["--dry-run"]).run(),
            command(&sandbox, "check", &[]).run(),
        ] {
            run.exits(code)
                .counts(0, 0)
                .says(&["rule \"customer.references\" can't read its reference", words]);
        }
        assert!(sandbox.entries().is_empty() && sandbox.read("clean.csv") == "yesterday");
    }
}

#[test]
fn a_reference_with_few_keys_or_none_is_noticed() {
    let sandbox = with_customers("id\n");
    sandbox
        .run(&["columns.customer.references.min-records=1"])
        .exits(1)
        .says(&["fewer than its min-records"]);
    sandbox.run(&[]).ok().counts(1, 3).says(&["its reference has no keys"]);
    sandbox.write("c.jsonl", "{\"number\":42}\n");
    sandbox
        .run(&["columns.customer.references.path=c.jsonl"])
        .exits(2)
        .says(&["none of its records has \"id\""]);
}

#[test]
fn what_would_make_good_rows_dirty_is_named_with_the_references_own_key() {
    let sandbox = with_customers("id,name\n42   ,Ivy\n");
    sandbox
        .run(&["columns.customer.type=text"])
        .ok()
        .counts(1, 3)
        .says(&["1 of its reference's keys", "references.trim"]);
    sandbox.run(&["columns.customer.type=text", "columns.customer.references.trim=true"]).ok().counts(2, 2);
    with_customers("id,name\n,Ivy\n").run(&[]).ok().says(&["has no keys"]);
    with_customers(b"id,name\n42,Jos\xe9\n").run(&[]).exits(1).says(&["set references.encoding"]);
}

#[test]
fn a_references_error_has_its_file_and_its_value_as_they_are() {
    let sandbox = job(CUSTOMER, "", ORDERS);
    sandbox.write("card reader.csv", "id\nask the reader.\n");
    sandbox
        .run(&["columns.customer.references.path=card reader.csv"])
        .exits(1)
        .says(&["card reader.csv line 2", "\"ask the reader.\" is not a whole number"]);
}

#[test]
fn a_bad_value_of_a_reference_is_under_the_mask_of_the_rules_column() {
    let columns = "user = { type = 'json', mask = 'logs' }\n'user.id' = { type = 'int', references = { path = 'c.csv', column = 'id' } }";
    let sandbox = super::json_job(columns, "", "{}\n");
    sandbox.write("c.csv", "id\nplum-7\n");
    sandbox.run(&[]).exits(1).says(&["c.csv line 2"]).never_shows("plum-7");
}

#[test]
fn nothing_is_written_over_a_reference() {
    let sandbox = with_customers(CUSTOMERS);
    sandbox.run(&["writer.path=customers.csv"]).exits(2).says(&["a rule's reference"]);
    sandbox.shell("dirtygate run job.toml --summary=customers.csv").run().exits(2);
    assert_eq!(sandbox.read("customers.csv"), CUSTOMERS);
}

#[test]
fn a_table_and_a_query_are_references_and_only_a_run_needs_their_password() {
    let stock = "CREATE TABLE stock (store VARCHAR(9), item DECIMAL(6,2), photo BLOB)";
    let mut server = server(
        &[],
        &[stock, "INSERT INTO stock VALUES ('北京', 1.5, x'ff'), ('b', 2, NULL), (NULL, 3, NULL)"],
    );
    let account = format!(
        "url = '{}', username = '{}', password = '${{PASSWORD}}'",
        server.url(),
        MysqlServer::USERNAME
    );
    let rules = format!(
        "stocked = {{ columns = ['shop', 'sku'], references = {{ {account}, table = 'stock', columns = ['store', 'item'] }} }}"
    );
    let sandbox = job("shop = 'text'\nsku = 'decimal'", &rules, "shop,sku\n北京,1.5\nb,2\nB,2\nb,3\n");
    let run = |settings: &[&str]| sandbox.job().set(settings).env("PASSWORD", MysqlServer::PASSWORD).run();

    run(&[]).ok().counts(2, 2);
    assert_eq!(dirty_records(&sandbox), [3, 4]);
    run(&["rules.stocked.references.where=item < 2"]).ok().counts(1, 3);
    run(&["rules.stocked.references.query=SELECT 'b' AS store, item FROM stock"]).ok().counts(2, 2);
    command(&sandbox, "report", &[]).run().ok();

    let stored = sandbox.entries().len();
    sandbox.run(&[]).exits(2).says(&["${PASSWORD}"]);
    run(&["rules.stocked.references.table=stok"]).exits(1).says(&["stok"]);
    sandbox.job().env("PASSWORD", "not-this-one").run().exits(1).never_shows("not-this-one");
    server.kill();
    run(&["dirty-data.retry-for=50ms"]).exits(1).counts(0, 0).never_shows(MysqlServer::PASSWORD);
    assert_eq!(sandbox.entries().len(), stored);
}

#[test]
fn a_feed_tries_a_rejected_file_again_once_a_rule_or_a_reference_has_changed() {
    let sandbox = with_customers(CUSTOMERS);
    edit(&sandbox, "job.toml", "path = 'in.csv'", "path = 'in*.csv'\neach-file = true");
    edit(&sandbox, "job.toml", "clean.csv", "out/{stem}.csv");
    edit(&sandbox, "job.toml", "max-rows = -1", "max-rows = 1");
    sandbox.run(&[]).exits(3).says(&["in.csv is rejected"]);
    sandbox.write("customers.csv", "id\n43\n99999999999999999999\n42\n");
    sandbox.run(&[]).ok().counts(0, 0).says(&["is passed over"]);
    sandbox.run(&["rules.any=n > 0"]).exits(3);

    std::fs::remove_file(sandbox.path("customers.csv")).unwrap();
    sandbox.run(&[]).exits(1).never_shows("is rejected");
    sandbox.write("customers.csv", "id\n42\n43\n7\n");
    sandbox.run(&["rules.any=n > 0"]).ok().counts(4, 0);

    // With no file to load, the reference isn't needed. With one, its absence is no fault of that file's.
    std::fs::remove_file(sandbox.path("customers.csv")).unwrap();
    sandbox.run(&[]).ok().counts(0, 0);
    sandbox.write("in2.csv", "customer,n\n7,1\n");
    sandbox.run(&[]).exits(1).never_shows("is rejected");
    sandbox.write("customers.csv", "id\n7\n");
    sandbox.run(&[]).ok().counts(1, 0);
}
