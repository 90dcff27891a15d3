//! The file to fix, and what comes back from it.

use std::os::unix::fs::PermissionsExt;

use dirtygate_tests::{MysqlServer, Sandbox};

use super::{ANY_AMOUNT, command, edit, fix, job, report, use_table};
use crate::{CLEAN, COLUMNS, small_job};

const FILES: [&str; 2] = ["fix.csv", "fix.jsonl"];

/// Inputs whose records are dirty only for an `amount` of `bad`: the name, the bytes and the reader's keys.
fn inputs() -> Vec<(&'static str, Vec<u8>, &'static str)> {
    let formulas =
        "id,amount,note\n1,bad,=1+1\n2,bad,'=1+1\n3,bad,@me\n4,bad,-5\n5,bad,\"\t+x\"\n6,bad,'tis\n";
    let json = r#"{"id":1,"amount":"bad","note":"","big":12345678901234567890.10,"o":{"a":[1, null]}}
{"id":2,"amount":"bad","note":null,"big":"007","o":true}
{"id":3,"amount":"bad","note":"=A1\r\né"}
"#;
    let gbk = encoding_rs::GBK.encode("id,amount,备注\n1,bad,请轻放\n2,bad,plain\n").0.into_owned();
    let utf16 = "\u{feff}id\tamount\tnote\r\n1\tbad\t王\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    vec![
        ("in.csv", "id,amount,note\n1,bad,\"a, \"\"b\"\"\r\nc\"\n2,bad, x \n3,bad,\n".into(), ""),
        ("in.csv", "id;amount;note\n1;bad;\"a;b\"\n2;bad;c,d\n".into(), ""),
        ("in.csv", gbk, "encoding = 'gbk'"),
        ("in.csv", utf16.collect(), ""),
        ("in.csv", formulas.into(), ""),
        ("in.csv", "note,id,amount,=sum\n=cmd,1,bad,x\n".into(), ""),
        ("in.csv", "id,amount,entry_id,Error_Message,dirty_data\n1,bad,a,b,c\n".into(), ""),
        ("in.csv", "id,amount,note,\n1,bad,NULL,\n2,bad,,\n".into(), "null-values = ['NULL']"),
        ("in.csv", "1,bad\n".into(), "header = false"),
        ("in.jsonl", json.into(), ""),
    ]
}

/// Overwrites each `from` with `to`, which is as long, also in UTF-16.
fn replace(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let (mut bytes, step) = (bytes.to_vec(), if bytes.starts_with(b"\xff\xfe") { 2 } else { 1 });
    for at in 0..bytes.len() {
        if bytes[at..].iter().step_by(step).take(from.len()).copied().eq(from.bytes()) {
            bytes[at..].iter_mut().step_by(step).zip(to.bytes()).for_each(|(byte, new)| *byte = new);
        }
    }
    bytes
}

#[test]
fn a_fixed_record_is_written_as_if_the_input_had_been_right() {
    for (name, input, reader) in inputs() {
        for (file, output) in FILES.into_iter().flat_map(|file| [(file, "out.csv"), (file, "out.jsonl")]) {
            let right = job((name, &replace(&input, "bad", "125")), reader, COLUMNS, output);
            let count = right.run(&[]).ok().summary().written;
            let sandbox = job((name, &input), reader, COLUMNS, output);
            sandbox.run(&[]).ok().counts(0, count);
            let change = if file == "fix.csv" { (",bad,", ",125,") } else { ("\"bad\"", "\"125\"") };
            fix(&sandbox, file, &[change]).ok().counts(count, 0);
            assert_eq!(sandbox.read(output), right.read(output), "by {file}");
        }
    }
}

#[test]
fn an_unedited_export_changes_nothing() {
    for (name, input, reader) in inputs() {
        for file in FILES {
            let right = job((name, &input), reader, COLUMNS, "out.jsonl");
            let count = right.run(&[ANY_AMOUNT]).ok().summary().written;
            let sandbox = job((name, &input), reader, COLUMNS, "out.jsonl");
            sandbox.run(&[]).ok();
            let before = report(&sandbox, &[]);
            fix(&sandbox, file, &[]).exits(5).counts(0, count);
            assert_eq!(report(&sandbox, &[]), before);
            command(&sandbox, "replay", &["--from", file, "-D", ANY_AMOUNT]).run().ok().counts(count, 0);
            assert_eq!(sandbox.read("out.jsonl"), right.read("out.jsonl"), "by {file}");
        }
    }
}

#[test]
fn an_export_is_private_has_the_inputs_columns_and_holds_no_formula() {
    let sandbox = Sandbox::with_job(COLUMNS, "@note,id,amount\n=1+1,1,-x\n +1,-2,bad\n");
    sandbox.run(&[]).ok();
    command(&sandbox, "export", &["--to", "fix.csv", "--bom"]).run().ok();
    let (rows, entries) = (sandbox.rows("fix.csv"), sandbox.entries());
    assert!(sandbox.read("fix.csv").starts_with("\u{feff}'@note,id,amount,entry_id,error_message\n"));
    assert_eq!(rows[1], ["'=1+1", "1", "'-x", &entries[0].entry_id, &entries[0].error_message]);
    assert_eq!(rows[2][..2], ["' +1", "-2"]);
    assert_eq!(sandbox.path("fix.csv").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn neither_an_export_nor_a_page_replaces_a_file_of_the_job() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    for file in ["in.csv", "clean.csv", "dirty.csv", "job.toml"] {
        let before = sandbox.bytes(file);
        command(&sandbox, "export", &["--to", file]).run().exits(2);
        command(&sandbox, "report", &["--html", file]).run().exits(2);
        assert_eq!(sandbox.bytes(file), before);
    }
}

#[test]
fn a_record_that_does_not_split_is_fixed_whole_or_by_its_cells() {
    // The input's name and bytes, and an edit of its export to CSV.
    let cases: [(&str, &[u8], _); 6] = [
        ("in.csv", b"id,amount\n1,2,50\n", ("\"1,2,50\"", "\"1,2.50\"")),
        ("in.csv", b"id,amount\n1,2,50\n", ("\n1,2,", "\n1,2.50,")),
        ("in.csv", b"id,amount\n1\n", ("\n1,,", "\n1,2.50,")),
        ("in.csv", b"id,amount\n1,\"2.50\n", ("1,\"\"2.50", "1,2.50")),
        ("in.csv", b"id,amount\n1,2.5\xff\n", ("\n1,2.5\u{fffd},", "\n1,2.50,")),
        ("in.jsonl", b"{\"id\":1,\"amount\":2.50\n", (":2.50", ":2.50}")),
    ];
    for (name, input, change) in cases {
        let sandbox = job((name, input), "", COLUMNS, "clean.csv");
        sandbox.run(&[]).ok().counts(0, 1);
        fix(&sandbox, "fix.csv", &[]).exits(5).counts(0, 1);
        fix(&sandbox, "fix.csv", &[change]).ok().counts(1, 0);
        assert_eq!(sandbox.read("clean.csv"), "id,amount\n1,2.50\n", "{change:?}");
    }
}

#[test]
fn a_key_that_a_json_record_lacks_can_be_added() {
    let edits: [&[_]; 2] = [&[("amount,", "amount,id,"), ("\n2.50,", "\n2.50,1,")], &[("{", "{\"id\":1,")]];
    for (file, edits) in FILES.into_iter().zip(edits) {
        let sandbox = job(("in.jsonl", b"{\"amount\":2.50}\n"), "", COLUMNS, "clean.csv");
        sandbox.run(&[]).ok().counts(0, 1);
        fix(&sandbox, file, edits).ok().counts(1, 0);
        assert_eq!(sandbox.read("clean.csv"), "id,amount\n1,2.50\n");
    }
}

#[test]
fn the_fixed_file_may_be_saved_as_a_spreadsheet_would() {
    // The start of the file, its delimiter, and whether the columns are reversed and quoted.
    for (start, delimiter, is_reworked) in
        [("\u{feff}", b',', false), ("", b';', true), ("sep=;\r\n", b';', false), ("", b'\t', false)]
    {
        let sandbox = Sandbox::with_job(COLUMNS, "id,amount,note\n1,bad,\"a\nb\"\n2,bad,=x\n");
        sandbox.run(&[]).ok();
        command(&sandbox, "export", &["--to", "fix.csv"]).run().ok();
        let mut builder = csv::WriterBuilder::new();
        let quoting = if is_reworked { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        builder.delimiter(delimiter).terminator(csv::Terminator::CRLF).quote_style(quoting);
        let mut saved = builder.from_writer(Vec::from(start));
        for mut row in sandbox.rows("fix.csv").into_iter().chain([vec![String::new(); 5]]) {
            if is_reworked {
                row.pop();
                row.reverse();
            }
            let respelt = |cell: &String| cell.replace('\n', "\r\n").replace("'=", "=");
            let cells = row.iter().map(|cell| if cell == "bad" { "5".into() } else { respelt(cell) });
            saved.write_record(cells).unwrap();
        }
        sandbox.write("fix.csv", saved.into_inner().unwrap());
        command(&sandbox, "replay", &["--from", "fix.csv"]).run().ok().counts(2, 0);
        assert_eq!(sandbox.read("clean.csv"), "id,amount,note\n1,5,\"a\nb\"\n2,5,=x\n");
    }
}

#[test]
fn a_damaged_fixed_file_is_refused_whole() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    command(&sandbox, "export", &["--to", "fix.csv"]).run().ok();
    edit(&sandbox, "fix.csv", "2,12.x0", "2,12.50");
    let good = sandbox.read("fix.csv");
    let cases: [(Vec<u8>, &str); 5] = [
        (good.replace("entry_id", "key").into(), "entry_id"),
        (format!("{good}7,1,,\n").into(), "line 4: it has no entry_id"),
        (format!("{good}{}\n", good.lines().nth(1).unwrap()).into(), "the entry_id of line 2"),
        (format!("{good}7,1,2,3,4\n").into(), "line 4"),
        ([good.as_bytes(), b"7,caf\xe9,a,b\n"].concat(), "CSV UTF-8"),
    ];
    for (file, message) in cases {
        sandbox.write("fix.csv", file);
        command(&sandbox, "replay", &["--from", "fix.csv"]).run().exits(2).says(&[message]);
        assert_eq!(sandbox.read("clean.csv"), CLEAN);
    }
}

#[test]
fn a_tables_rows_come_back_with_their_nulls_bytes_and_times() {
    let server = MysqlServer::start();
    let columns =
        "id INT PRIMARY KEY, amount TEXT, note TEXT, bytes BLOB, at DATETIME(6), stamp TIMESTAMP NULL";
    server.execute(&format!("CREATE TABLE src ({columns})"));
    server.execute("CREATE TABLE dst LIKE src");
    server.execute(
        "INSERT INTO src VALUES (1, 'bad', '', x'00ff', '2024-03-05 10:00:00.000001', '2024-03-05 10:00:00'), \
         (2, 'bad', NULL, NULL, NULL, NULL), (3, 'bad', '=王', '', NULL, NULL)",
    );
    let rest = |table: &str| -> Vec<String> {
        server.query(&format!(
            "SELECT CONCAT_WS('|', id, note, HEX(bytes), at, stamp) FROM {table} ORDER BY id"
        ))
    };
    for (file, change) in FILES.into_iter().zip([(",bad,", ",5,"), ("\"bad\"", "\"5\"")]) {
        let sandbox = small_job();
        use_table(&sandbox, &server, "in.csv", "src");
        use_table(&sandbox, &server, "clean.csv", "dst");
        sandbox.run(&[]).ok().counts(0, 3);
        fix(&sandbox, file, &[change]).ok().counts(3, 0);
        assert_eq!(rest("dst"), rest("src"));
        server.execute("TRUNCATE dst");
    }
}
