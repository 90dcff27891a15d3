//! Column types and constraints.

use dirtygate_tests::Sandbox;

use self::Verdict::{Dirty, Passes, Same, Written};

#[derive(Clone, Copy, Debug)]
enum Verdict<'a> {
    /// Clean, and written as it came.
    Same,
    /// Clean, and written like this.
    Written(&'a str),
    /// Clean, and written in any spelling of this number.
    Passes(f64),
    /// Dirty with this code, or with one of several between `|`.
    Dirty(&'a str),
}

/// Runs the values through a column defined as `column`, in TOML.
#[track_caller]
fn check(column: &str, cases: &[(&str, Verdict)]) {
    check_with(&[], column, cases);
}

#[track_caller]
fn check_with(settings: &[&str], column: &str, cases: &[(&str, Verdict)]) {
    let row = |(id, (value, _)): (usize, &(&str, Verdict))| match value.contains([',', '"']) {
        true => format!("{id},\"{}\"\n", value.replace('"', "\"\"")),
        false => format!("{id},{value}\n"),
    };
    let input: String = cases.iter().enumerate().map(row).collect();
    let sandbox = Sandbox::with_job(&format!("id = 'int'\nvalue = {column}"), format!("id,value\n{input}"));
    sandbox.run(settings).ok();
    let (rows, entries) = (sandbox.rows("clean.csv"), sandbox.entries());
    let mut wrong = Vec::new();
    for (id, &(value, verdict)) in cases.iter().enumerate() {
        let written = rows.iter().find(|row| row[0] == id.to_string()).map(|row| row[1].as_str());
        let entry = entries.iter().find(|entry| entry.record_no == Some(id as u64 + 1));
        let right = match (verdict, written, entry) {
            (Same, Some(written), None) => written == value,
            (Written(expected), Some(written), None) => written == expected,
            (Passes(number), Some(written), None) => written.parse() == Ok(number),
            (Dirty(codes), None, Some(entry)) => {
                codes.split('|').any(|code| code == entry.error_code) && entry.field_name == "value"
            }
            _ => false,
        };
        if !right {
            let fault = entry.map(|entry| &entry.errors);
            wrong.push(format!(
                "{value:?}: expected {verdict:?}, got output {written:?} and faults {fault:?}"
            ));
        }
    }
    assert!(wrong.is_empty(), "in a column {column}:\n{}", wrong.join("\n"));
}

#[test]
fn each_integer_type_holds_exactly_its_range() {
    for (name, bits) in [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)] {
        let half = 1i128 << (bits - 1);
        for (suffix, min, max) in [("", -half, half - 1), (" unsigned", 0, 2 * half - 1)] {
            let [below, min, max, above] = [min - 1, min, max, max + 1].map(|number| number.to_string());
            let cases = [(&*below, Dirty("range")), (&*min, Same), (&*max, Same), (&*above, Dirty("range"))];
            check(&format!("'{name}{suffix}'"), &cases);
        }
    }
}

#[test]
fn an_integer_is_read_but_never_rounded() {
    let cases = [
        (" 42 ", Written("42")),
        ("+42", Written("42")),
        ("1,234,567", Written("1234567")),
        ("4.5", Dirty("type")),
        ("4 2", Dirty("type")),
        ("0x2A", Dirty("type")),
        ("-", Dirty("type")),
        ("forty", Dirty("type")),
        ("1234567890123456789012345678901234567890123", Dirty("range")),
    ];
    check("'int'", &cases);
}

#[test]
fn a_decimal_is_never_rounded_or_cut() {
    let cases = [
        ("12.34", Same),
        ("-0.01", Same),
        ("99999999.99", Same),
        ("12.340", Passes(12.34)),
        ("12", Passes(12.0)),
        ("1,234.50", Written("1234.50")),
        ("12.345", Dirty("range|type")),
        ("100000000.00", Dirty("range")),
        ("12.x0", Dirty("type")),
        (".", Dirty("type")),
        ("NaN", Dirty("type")),
    ];
    check("'decimal(10,2)'", &cases);
    check("'decimal'", &[("123456789012345678901234567890.000000000000000000000000000001", Same)]);
}

#[test]
fn a_number_with_two_readings_is_ambiguous_until_decimal_mark_is_set() {
    check("'decimal'", &[("1,250", Dirty("ambiguous")), ("12,50", Dirty("ambiguous")), ("1.250", Same)]);
    check_with(
        &["reader.decimal-mark=."],
        "'decimal'",
        &[("1,250", Written("1250")), ("12,50", Dirty("type"))],
    );
    check_with(
        &["reader.decimal-mark=,"],
        "'decimal'",
        &[("1,250", Passes(1.25)), ("12,50", Written("12.50"))],
    );
}

#[test]
fn an_ambiguous_value_names_the_setting_that_decides_it() {
    let sandbox = Sandbox::with_job("n = 'decimal'\nday = 'date'", "n,day\n\"1,250\",\n1,03/05/2024\n");
    sandbox.run(&[]).ok().counts(0, 2);
    for (entry, setting) in sandbox.entries().iter().zip(["decimal-mark", "format"]) {
        assert!(entry.error_message.contains(setting), "{entry:?}");
    }
}

#[test]
fn floats_keep_their_digits_and_their_range() {
    check(
        "'float'",
        &[("0.1", Same), ("-2.5e3", Passes(-2500.0)), ("1e39", Dirty("range")), ("a", Dirty("type"))],
    );
    check("'double'", &[("0.30000000000000004", Same), ("1e39", Passes(1e39)), ("1e309", Dirty("range"))]);
}

#[test]
fn booleans_are_written_as_true_and_false() {
    let (yes, no) = (Written("true"), Written("false"));
    let spellings =
        [("true", yes), ("TRUE", yes), ("yes", yes), ("1", yes), ("False", no), ("no", no), ("0", no)];
    check("'boolean'", &spellings);
    check("'boolean'", &[("maybe", Dirty("type")), ("2", Dirty("type"))]);
}

#[test]
fn a_date_must_exist_and_have_one_reading() {
    let fifth = Written("2024-03-05");
    let cases = [
        ("2024-02-29", Same),
        ("2000-02-29", Same),
        ("2024/3/5", fifth),
        ("2024年3月5日", fifth),
        ("5 Mar 2024", fifth),
        ("25/03/2024", Written("2024-03-25")),
        ("03/05/2024", Dirty("ambiguous")),
        ("1900-02-29", Dirty("type")),
        ("2024-04-31", Dirty("type")),
        ("0000-00-00", Dirty("type")),
        ("2024-03-05 10:00:00", Dirty("type|range")),
    ];
    check("'date'", &cases);
}

#[test]
fn only_the_reading_of_a_set_format_counts() {
    let cases = [("03/05/2024", Written("2024-05-03")), ("03/25/2024", Dirty("type"))];
    check("{ type = 'date', format = '%d/%m/%Y' }", &cases);
    let cases = [("05.03.2024 18:30", Written("2024-03-05 18:30:00"))];
    check("{ type = 'timestamp', format = '%d.%m.%Y %H:%M' }", &cases);
}

#[test]
fn times_keep_their_fraction_and_their_offset() {
    check("'time'", &[("23:59:59", Same), ("08:00:00.125", Same), ("10:61:00", Dirty("type"))]);
    let cases = [
        ("2024-03-05 10:00:00", Same),
        ("2024-03-05T10:00:00", Written("2024-03-05 10:00:00")),
        ("2024-03-05 10:00:00.123456", Same),
        ("2024-03-05T10:00:00+08:00", Written("2024-03-05 10:00:00+08:00")),
        ("2024-02-30 10:00:00", Dirty("type")),
        ("2024-03-05 25:00:00", Dirty("type")),
    ];
    check("'timestamp'", &cases);
    check("'datetime'", &cases);
}

#[test]
fn varchar_counts_characters() {
    let cases = [
        ("abc", Same),
        ("仓库门", Same),
        ("🚚🚚🚚", Same),
        ("abcd", Dirty("length")),
        ("abc ", Dirty("length")),
    ];
    check("'varchar(3)'", &cases);
    for name in ["'text'", "'string'"] {
        check(name, &[(&"long ".repeat(20_000), Same)]);
    }
}

#[test]
fn json_and_uuid_values_must_be_well_formed() {
    check("'json'", &[(r#"{"a":[1,null]}"#, Same), ("3", Same), (r#"{"a":"#, Dirty("type|syntax"))]);
    let uuid = "7c9e6679-7425-40de-944b-e07fc1f90ae7";
    check("'uuid'", &[(uuid, Same), (&uuid[1..], Dirty("type")), (&uuid.replace('c', "g"), Dirty("type"))]);
}

#[test]
fn null_is_dirty_only_where_it_is_not_allowed() {
    for name in ["int", "bigint unsigned", "decimal(10,2)", "double", "boolean", "date", "varchar(3)", "json"]
    {
        check(&format!("'{name}'"), &[("", Same)]);
        check(&format!("'{name} not null'"), &[("", Dirty("null"))]);
    }
    check("{ type = 'int', min = 1 }", &[("", Same)]);
    check("{ type = 'text', pattern = 'a+', one-of = ['a'] }", &[("", Same)]);
}

#[test]
fn min_and_max_are_inclusive_and_exact() {
    let out = Dirty("range");
    check("{ type = 'int', min = -1, max = 9 }", &[("-2", out), ("-1", Same), ("9", Same), ("10", out)]);
    let cases =
        [("0.09999999999999999999", out), ("0.1", Same), ("0.3", Same), ("0.30000000000000000001", out)];
    check("{ type = 'decimal', min = 0.1, max = 0.3 }", &cases);
    check(
        "{ type = 'bigint', max = 9007199254740992 }",
        &[("9007199254740992", Same), ("9007199254740993", out)],
    );
    let cases = [("2023-12-31", out), ("2024-01-01", Same), ("2024/10/1", out)];
    check("{ type = 'date', min = '2024-01-01', max = '2024-09-30' }", &cases);
}

#[test]
fn a_pattern_must_match_the_whole_value() {
    let miss = Dirty("pattern");
    let cases = [("a1", Same), ("a12", Same), ("b", Same), ("xa1", miss), ("a1x", miss), ("xb", miss)];
    check(r"{ type = 'text', pattern = 'a\d|a\d\d|b' }", &cases);
}

#[test]
fn one_of_admits_only_the_listed_values() {
    let miss = Dirty("one-of");
    check("{ type = 'text', one-of = ['new', 'sent'] }", &[("sent", Same), ("Sent", miss), ("lost", miss)]);
    check("{ type = 'int', one-of = [1, 2] }", &[("1", Same), (" 2 ", Written("2")), ("3", miss)]);
}

#[test]
fn a_wrong_column_definition_is_a_wrong_job() {
    let cases = [
        ("'bigimt'", "bigimt"),
        ("'decimal(2,5)'", "decimal"),
        ("'varchar(many)'", "varchar"),
        ("{ type = 'text', pattern = '(' }", "pattern"),
        ("{ type = 'int', min = 'low' }", "min"),
        ("{ type = 'text', patern = 'a' }", "pattern"),
        ("{ type = 'text', mask = 'some' }", "mask"),
    ];
    for (column, word) in cases {
        let sandbox = Sandbox::with_job(&format!("quantity = {column}"), "quantity\n1\n");
        sandbox.run(&[]).exits(2).counts(0, 0).says(&["quantity", word]);
    }
}
