//! One table, saved in many ways.

use dirtygate_tests::Sandbox;

use super::{PEOPLE, sift};

#[test]
fn an_ordinary_file_gives_the_same_output_as_a_tidy_one() {
    const TIDY: &str = "id,name\n1,Ivy\n2,Nils\n";
    for input in [
        "\u{feff}id,name\n1,Ivy\n2,Nils\n",
        "\u{feff}\"id\",\"name\"\r\n\"1\",\"Ivy\"\r\n\"2\",\"Nils\"",
        "id,name\r1,Ivy\r2,Nils\r",
        "id,name\r\r\n1,Ivy\n2,Nils\r\n",
        "id;name\n1;Ivy\n2;Nils\n",
        "id\tname\n1\tIvy\n2\tNils\n",
        "id|name\n1|Ivy\n2|Nils",
        "sep=;\r\nid;name\r\n1;Ivy\r\n2;Nils\r\n",
        "\u{feff}\"sep=^\"\nid^name\n1^Ivy\n2^Nils\n",
        "Staff, by id\n\"Printed on Monday\n\nid;name\n1;Ivy\n2;Nils\n",
        "\n,\nid,name\n,\n1,Ivy\n \n\"\",\"\"\n,,,\n2,Nils\n\n",
        "id,name,\n1,Ivy,\n2,Nils,\n",
        "id;name;;\n1;Ivy;;\n2;Nils\n",
        " ID ,\u{a0}Name\n1,Ivy\n 2 ,Nils\n",
    ] {
        assert_eq!(sift(PEOPLE, input, &[]), (TIDY.into(), vec![]), "{input:?}");
    }
}

#[test]
fn the_header_is_sought_in_the_first_fifty_rows() {
    for (titles, code) in [(49, 0), (50, 2)] {
        Sandbox::with_job(PEOPLE, "note\n".repeat(titles) + "id,name\n1,Ivy\n").run(&[]).exits(code);
    }
}

#[test]
fn a_semicolon_file_takes_both_marks_and_never_guesses_between_them() {
    let input = "Prices;\r\n;\r\nSku;Price\r\na;7,25\r\nb;7.25\r\nc;9.876,50\r\nd;4.500\r\ne;4,500\r\n";
    let sandbox = Sandbox::with_job("price = 'decimal(10,2)'", input);
    sandbox.run(&[]).ok().counts(3, 2);
    assert_eq!(sandbox.read("clean.csv"), "Sku,price\na,7.25\nb,7.25\nc,9876.50\n");
    for (entry, line) in sandbox.entries().iter().zip([7, 8]) {
        assert_eq!((entry.error_code.as_str(), entry.line_no), ("ambiguous", Some(line)));
        assert!(entry.error_message.contains("decimal-mark"));
    }
    sandbox.run(&["reader.decimal-mark=,"]).ok();
    assert_eq!(sandbox.read("clean.csv"), "Sku,price\na,7.25\nc,9876.50\nd,4500\ne,4.500\n");
}

#[test]
fn other_spellings_are_read_and_impossible_values_are_not() {
    for (kind, value, expected) in [
        ("timestamp", "Thu Aug  8 07:15:00 2024", Ok("2024-08-08 07:15:00")),
        ("timestamp", "Thu Aug 8 07:15:00 UTC 2024", Ok("2024-08-08 07:15:00Z")),
        ("timestamp", "Thu, 08 Aug 2024 07:15:00 GMT", Ok("2024-08-08 07:15:00Z")),
        ("timestamp", "08/Aug/2024:07:15:00 -0500", Ok("2024-08-08 07:15:00-05:00")),
        ("timestamp", "Aug 8, 2024 7 PM", Ok("2024-08-08 19:00:00")),
        ("timestamp", "2024年8月8日 下午7:15", Ok("2024-08-08 19:15:00")),
        ("timestamp", "2024-08-08-05:00", Err("type")),
        ("timestamp", "Fri Aug  8 07:15:00 2024", Err("type")),
        ("time", "12am", Ok("00:00:00")),
        ("time", "13 PM", Err("type")),
        ("date", "08AUG2024", Ok("2024-08-08")),
        ("date", "8/8/2024", Ok("2024-08-08")),
        ("date", "8/31/2024", Ok("2024-08-31")),
        ("date", "8.9.2024", Err("ambiguous")),
        ("date", "2000-02-29", Ok("2000-02-29")),
        ("date", "1900-02-29", Err("type")),
        ("date", "31/04/2024", Err("type")),
        ("date", "0000-00-00", Err("type")),
        ("bigint unsigned", "18,446,744,073,709,551,615", Ok("18446744073709551615")),
        ("bigint", "-9223372036854775809", Err("range")),
        ("decimal(30,2)", "−9 876 543 210 987 654 321.01", Ok("-9876543210987654321.01")),
        ("boolean", "WAHR", Ok("true")),
        ("varchar(2)", "🚚仓", Ok("🚚仓")),
        ("varchar(2)", "🚚仓库", Err("length")),
    ] {
        let expected = match expected {
            Ok(plain) => (format!("v\n{plain}\n"), vec![]),
            Err(code) => ("v\n".into(), vec![code.into()]),
        };
        assert_eq!(sift(&format!("v = '{kind}'"), format!("v\n\"{value}\"\n"), &[]), expected, "{value}");
    }
}
