//! Suppliers who rename and drop columns, and spell dates and amounts in their own ways.

use dirtygate_tests::{Sandbox, assert_has};

use super::{JSON_LINES, sift};

#[test]
fn files_whose_headers_drift_give_the_same_columns() {
    let columns = "order_id = { type = 'int', from = ['Bestellnr'] }\nnote = { optional = true }";
    let sandbox = Sandbox::with_job(columns, "");
    sandbox.write("in/a.csv", "Order ID\n1\n");
    sandbox.write("in/b.csv", "note;BESTELLNR\nrush;2\n");
    sandbox.write("in/c.csv", "order-id,Note\n3,\n");
    sandbox.run(&["reader.path=in/*.csv"]).ok().counts(3, 0);
    assert_eq!(sandbox.read("clean.csv"), "order_id,note\n1,\n2,rush\n3,\n");
    assert_eq!(sift(columns, "{\"Bestellnr\":4}\n", &[JSON_LINES]).0, "order_id,note\n4,\n");
}

#[test]
fn two_names_that_could_each_be_a_column_are_refused() {
    for header in ["Order ID,order-id", "order_id,Nr"] {
        let sandbox = Sandbox::with_job("order_id = { from = ['Nr'] }", format!("{header}\n1,2\n"));
        sandbox.run(&[]).exits(2).says(&["either could be"]);
    }
    assert_eq!(sift("order_id = 'int'", "Order ID,order_id\nx,2\n", &[]).0, "Order ID,order_id\nx,2\n");
}

#[test]
fn a_columns_null_values_stand_in_for_the_readers() {
    let columns = "region = { null-values = [''] }\nrate = 'int'";
    assert_eq!(sift(columns, "region,rate\nNA,NA\n", &["reader.null-values=NA"]).0, "region,rate\nNA,\n");
}

#[test]
fn each_spelling_is_read_as_its_one_value() {
    let dollars = "type = 'decimal', unit = '$'";
    for (column, cell, value) in [
        ("type = 'date', format = ['%d.%m.%Y', '%m/%d/%Y']", "03/04/2024", "2024-03-04"),
        ("type = 'date', format = ['%d/%m/%Y', '%m/%d/%Y']", "04/04/2024", "2024-04-04"),
        ("type = 'date', format = '%d/%m/%y', first-year = 1930", "01/02/30", "1930-02-01"),
        ("type = 'date', format = '%d/%m/%y', first-year = 1930", "01/02/29", "2029-02-01"),
        ("type = 'date', format = 'excel'", "45356", "2024-03-05"),
        ("type = 'timestamp', format = 'excel'", "45356.75", "2024-03-05 18:00:00"),
        (dollars, "\"$1,234.50\"", "1234.50"),
        (dollars, "-$ 3", "-3"),
        (dollars, "$(3.10)", "-3.10"),
        (dollars, "(3.10 $)", "-3.10"),
        (dollars, "7", "7"),
        ("type = 'decimal', unit = '%'", "12.5%", "12.5"),
        ("type = 'decimal', negatives = 'accounting'", "87.60-", "-87.60"),
        ("type = 'bigint'", "1.5e12", "1500000000000"),
    ] {
        let read = sift(&format!("v = {{ {column} }}"), format!("v\n{cell}\n"), &[]);
        assert_eq!(read, (format!("v\n{value}\n"), vec![]), "{column} {cell}");
    }
}

#[test]
fn a_spelling_that_is_open_or_lossy_is_dirty_by_name() {
    for (column, cell, code, words) in [
        (
            "type = 'date', format = ['%d/%m/%Y', '%m/%d/%Y']",
            "03/04/2024",
            "ambiguous",
            "two of the column's formats",
        ),
        ("type = 'date', format = 'excel'", "60", "type", "excel"),
        ("type = 'decimal'", "(87.60)", "type", "negatives"),
        ("type = 'decimal'", "$5", "type", "unit"),
        ("type = 'decimal', unit = '$'", "€5", "type", "decimal"),
        ("type = 'decimal', unit = '€'", "€ 12.-", "type", "decimal"),
        ("type = 'decimal', unit = '$'", "-(5)", "type", "decimal"),
        ("type = 'bigint'", "4.00639E+12", "ambiguous", "text"),
        ("type = 'timestamp'", "2024-03-05 10:00:00 CST", "type", "zone abbreviation"),
    ] {
        let sandbox = Sandbox::with_job(&format!("v = {{ {column} }}"), format!("v\n{cell}\n"));
        sandbox.run(&[]).ok().counts(0, 1);
        let entry = &sandbox.entries()[0];
        assert_eq!(entry.error_code, code, "{cell}");
        assert_has(&entry.error_message, &[words]);
    }
}

#[test]
fn a_json_number_is_never_taken_for_a_rounded_one() {
    assert_eq!(sift("v = 'bigint'", "{\"v\":4.00639E+12}\n", &[JSON_LINES]).0, "v\n4006390000000\n");
}

#[test]
fn a_bare_nan_is_a_fault_of_its_own_field_or_null() {
    let input = "{\"a\":NaN,\"b\":1}\n{\"a\":1,\"b\":-Infinity}\n";
    let sandbox = Sandbox::with_job("a = { type = 'double', null-values = ['NaN'] }", input);
    sandbox.run(&[JSON_LINES, "writer.path=clean.jsonl"]).ok().counts(1, 1);
    assert_eq!(sandbox.read("clean.jsonl"), "{\"a\":null,\"b\":1}\n");
    assert_eq!(sandbox.entries()[0].field_name, "b");
}
