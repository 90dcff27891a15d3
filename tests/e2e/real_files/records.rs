//! What a broken record costs, and what its entry says.

use dirtygate_tests::Sandbox;

use super::{JSON_LINES, PEOPLE, sift};

#[test]
fn a_stray_quote_costs_one_record() {
    for (body, clean, dirty) in [
        ("1,\"Ivy\n2,Sam\n", "2,Sam\n", 1),
        ("1,\"Ivy\r\n2,\"Boyd, Sam\"\r\n", "2,\"Boyd, Sam\"\n", 1),
        ("1,\"Ivy\" Holt\n2,Sam\n", "2,Sam\n", 1),
        ("1,\"Ivy\n2,\"Nils\n3,Sam\n", "3,Sam\n", 2),
        ("\"1,Ivy\n2,Sam\"\n", "2,\"Sam\"\"\"\n", 1),
        ("1,Ivy\n2,\"", "1,Ivy\n", 1),
        ("1,3\" nail\n", "1,\"3\"\" nail\"\n", 0),
    ] {
        let expected = (format!("id,name\n{clean}"), vec!["quote".into(); dirty]);
        assert_eq!(sift(PEOPLE, format!("id,name\n{body}"), &[]), expected, "{body:?}");
    }
}

#[test]
fn line_numbers_stay_true_after_quoted_line_breaks() {
    for end in ["\n", "\r\n", "\r"] {
        let sandbox =
            Sandbox::with_job(PEOPLE, "id,name\n1,\"a\n\nb\"\n\nno,\"c\nd\"\nnor,e".replace('\n', end));
        sandbox.run(&[]).ok().counts(1, 2);
        assert_eq!(sandbox.read("clean.csv"), format!("id,name\n1,\"a{end}{end}b\"\n"));
        let entries = sandbox.entries();
        assert_eq!((entries[0].line_no, entries[1].line_no), (Some(6), Some(8)));
        assert_eq!(entries[0].dirty_data, format!("no,\"c{end}d\""));
    }
}

#[test]
fn one_entry_names_every_fault_and_a_wrong_width_is_one_fault() {
    let sandbox = Sandbox::with_job("a = 'int'\nb = 'date not null'\nc = 'uuid'", "a,b,c\nx,,y\n1\n1,,,4\n");
    sandbox.run(&[]).ok();
    let entries = sandbox.entries();
    let errors: Vec<serde_json::Value> = serde_json::from_str(&entries[0].errors).unwrap();
    assert_eq!(Vec::from_iter(errors.iter().map(|error| &error["field"])), ["a", "b", "c"]);
    assert_eq!(super::codes(&sandbox), ["type", "columns", "columns"]);
}

#[test]
fn a_dirty_formula_stays_text_in_a_spreadsheet() {
    for record in ["=A1,x", "+A1,x", "-A1,x", "@SUM(A1),x"] {
        let sandbox = Sandbox::with_job(PEOPLE, format!("id,name\n{record}\n"));
        sandbox.run(&[]).ok();
        let entry = &sandbox.entries()[0];
        assert_eq!((entry.dirty_data.clone(), entry.bytes()), (format!("'{record}"), record.into()));
    }
}

#[test]
fn a_limit_of_zero_stops_at_a_record_that_cannot_be_split() {
    let sandbox = Sandbox::with_limits(PEOPLE, "max-rows = 0", "id,name\n1,Ivy\n2,\"Sam\n3,Nils\n");
    sandbox.run(&[]).stopped_by("max-rows").counts(1, 1);
    assert_eq!(sandbox.read("clean.csv.part"), "id,name\n1,Ivy\n");
}

#[test]
fn a_long_json_number_is_neither_rounded_nor_cut() {
    let input = "{\"v\":98765432109876543210.01}\n{\"v\":0.1000000000000000001}\n{\"v\":125e-2}\n";
    let expected = ("v\n98765432109876543210.01\n1.25\n".into(), vec!["range".into()]);
    assert_eq!(sift("v = 'decimal(22,2)'", input, &[JSON_LINES]), expected);
}

#[test]
fn control_characters_cannot_forge_a_log_line_or_drive_a_terminal() {
    let csv = "id,name\n\"\x1b[2J\x07\u{9b}\u{202e}\nerror: forged\rerror: forged\",\x08\0\n";
    let json = "{\"id\":1}\n{\"id\":\"\\u001b[2J\\nerror: forged\",\"\\u0007\\nerror: forged\":1}\n";
    for (input, kind) in [(csv, "reader.type=csv"), (json, JSON_LINES)] {
        for collector in ["dirty-data.output-type=default", "dirty-data.output-type=log"] {
            let run =
                Sandbox::with_job(PEOPLE, input).run(&[kind, collector, "dirty-data.max-rows=1"]).exits(3);
            assert!(!run.stderr.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'), "{run}");
            assert!(run.says(&["forged"]).stderr.lines().all(|line| !line.starts_with("error: forged")));
        }
    }
    Sandbox::with_job("", "\x1b[2J,\x1b[2J\n").run(&[]).ok().says(&["twice"]).never_shows("\x1b");
}
