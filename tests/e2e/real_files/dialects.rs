//! Separators, escapes and spaces, and the lines that are not records.

use dirtygate_tests::Sandbox;

use super::{JSON_LINES, PEOPLE, sift};
use crate::fixing::{command, fix};

#[test]
fn each_dialect_gives_the_rows_that_its_writer_meant() {
    for (settings, input, clean) in [
        (&["reader.delimiter=~|~"][..], "id~|~name\n1~|~a|b~\n2~|~\"c~|~d\"\n", "1,a|b~\n2,c~|~d\n"),
        (&["reader.delimiter=¦"], "id¦name\n1¦Inês\n", "1,Inês\n"),
        (
            &["reader.delimiter=whitespace"],
            "  id \t name \n 1   \"Ivy Holt\"  \n2\tSam\n",
            "1,Ivy Holt\n2,Sam\n",
        ),
        (
            &["reader.escape=\\"],
            "id,name\n1,a\\,b\\tc\n\\N,\"d\\\"\\\\\"\n3,e\\\nf\n",
            "1,\"a,b\tc\"\n,\"d\"\"\\\"\n3,\"e\nf\"\n",
        ),
        (&[], "id, name\n1, \"Holt, Ivy\" \n2 ,  Sam \n", "1,\"Holt, Ivy\"\n2,Sam\n"),
        (&["reader.trim=false"], "id, name\n1, Ivy\n", "1, Ivy\n"),
        (&[], "id,name\n1, Ivy\n", "1, Ivy\n"),
        (&["reader.trim=true"], "id,name\n1, \" Ivy\"\n", "1, Ivy\n"),
        (&["reader.short-rows=null"], "id,name\n1\n2,Sam\n", "1,\n2,Sam\n"),
        (&["reader.extra-cell=last"], "id,name\n1,Ivy,\n2,Sam\n", "1,Ivy\n2,Sam\n"),
        (&[], "id,name\r\n1,Ivy\u{1a}", "1,Ivy\n"),
        (&["reader.encoding=ibm866"], "id,name\r\n1,Ivy\r\n\u{1a}\u{1a}\u{1a}", "1,Ivy\n"),
    ] {
        assert_eq!(sift(PEOPLE, input, settings), (format!("id,name\n{clean}"), vec![]), "{input:?}");
    }
}

#[test]
fn a_row_that_is_too_long_is_dirty_whatever_may_be_short() {
    for setting in ["reader.short-rows=null", "reader.extra-cell=last"] {
        assert_eq!(sift(PEOPLE, "id,name\n1,Ivy,x\n", &[setting]).1, ["columns"]);
    }
}

#[test]
fn lines_that_are_not_records_are_counted_and_keep_the_others_in_place() {
    for (settings, input, ignored, line) in [
        (&["reader.comment=//"][..], "// 5\" \"a\nid,name\n1,Ivy\n//,\"b\nx,Sam\n", 2, 5),
        (&["reader.skip-rows=3"], "id,name\n\n0,\"old\nid,name\n1,Ivy\nx,Sam\n", 3, 6),
        (&["reader.skip-last-rows=2"], "id,name\n1,Ivy\nx,Sam\n9,Total\nEnd\n\n\n", 2, 3),
        (&["reader.skip-last-rows=2"], "id,name\n1,Ivy\nx,Sam\n\n9,Total", 1, 3),
        (&["reader.skip-last-rows=1", "reader.comment=#"], "id,name\n1,Ivy\nx,Sam\n# end\n", 1, 3),
        (&["reader.ignore-lines=^Page \\d"], "id,name\n1,Ivy\nPage 2\nx,Sam\n", 1, 4),
        (&[], "People\n\nid,name\n1,Ivy\n\u{feff}\"id\",\"name\"\nx,Sam\nid,name\n", 3, 6),
        (&[JSON_LINES, "reader.comment=#"], "# a\n{\"id\":1,\"name\":\"Ivy\"}\n{\"id\":\"x\"}\n", 1, 3),
    ] {
        let sandbox = Sandbox::with_job(PEOPLE, input);
        let run = sandbox.run(settings).ok().counts(1, 1);
        let entry = &sandbox.entries()[0];
        assert_eq!(sandbox.read("clean.csv"), "id,name\n1,Ivy\n", "{input:?}");
        assert_eq!(
            (run.summary().ignored_lines, entry.record_no, entry.line_no),
            (ignored, Some(2), Some(line)),
            "{input:?}"
        );
    }
}

#[test]
fn a_value_is_not_taken_for_a_comment_or_a_header() {
    let input = "name\nname\n\"#1\"\n\"a\n# b\"\n";
    assert_eq!(sift("name = 'text'", input, &["reader.comment=#"]).0, "name\nname\n#1\n\"a\n# b\"\n");
}

#[test]
fn a_resumed_job_counts_each_ignored_line_once() {
    let sandbox = Sandbox::with_job(PEOPLE, "");
    let rows: String = (0..6000).map(|id| format!("{id},Ivy\n# note\n")).collect();
    for name in ["a", "b", "c"] {
        sandbox.write(format!("in/{name}.csv"), format!("People\nid,name\n{rows}x,Sam\n{rows}Total\n"));
    }
    let settings = ["reader.path=in/*.csv", "reader.comment=#", "reader.skip-last-rows=1"];
    let resume = |limit: &str| sandbox.job().args(&["--resume"]).set(&settings).set(&[limit]).run();
    assert_eq!(resume("dirty-data.max-rows=2").stopped_by("max-rows").summary().ignored_lines, 18_003);
    assert_eq!(resume("dirty-data.max-rows=-1").ok().counts(36_000, 3).summary().ignored_lines, 36_006);
}

#[test]
fn blank_and_twin_names_get_names_of_their_own() {
    for (columns, header, named) in [
        ("", ",a,b", ",a,b"),
        ("column_1 = 'int'", ",a,b", "column_1,a,b"),
        ("", ",,b", "column_1,column_2,b"),
        ("column_3 = 'int'", "a,b,", "a,b,column_3"),
        ("", "a,A,a_2", "a,A_3,a_2"),
        ("a = 'int'\na_2 = 'int'", "a,a,b", "a,a_2,b"),
    ] {
        assert_eq!(sift(columns, format!("{header}\n1,2,3\n"), &[]).0, format!("{named}\n1,2,3\n"));
    }
    Sandbox::with_job("", "a,a\n1,2\n").run(&[]).ok().says(&["warning", "\"a_2\""]);
}

#[test]
fn a_header_error_shows_the_header_but_no_row_that_may_be_masked() {
    Sandbox::with_job(PEOPLE, "id,surname\n").run(&[]).exits(2).says(&["\"name\"", "\"id\", \"surname\""]);
    Sandbox::with_job(PEOPLE, "Nr,Kunde\n").run(&[]).exits(2).says(&["\"Nr\", \"Kunde\""]);
    Sandbox::with_job("'größe' = 'int'", b"Liste\nid,gr\xf6\xdfe\n")
        .run(&[])
        .exits(2)
        .says(&["reader.encoding"]);
    Sandbox::with_job("card = { mask = 'logs' }", "1,plum-7\n").run(&[]).exits(2).never_shows("plum");
}

#[test]
fn a_record_is_fixed_and_replayed_in_its_own_dialect() {
    for (reader, input, name) in [
        ("delimiter = '||'", "id||name\nx||\"a||b\"\n", "a||b"),
        ("delimiter = 'whitespace'", "id name\n x  \"a b\"\n", "a b"),
        ("escape = '\\'", "id,name\nx,a\\,b\\\\\\n\n", "\"a,b\\\n\""),
        ("", "id, name\nx, \" a, b\"\n", "\" a, b\""),
        ("short-rows = 'null'", "id,name\nx\n", ""),
    ] {
        let sandbox = Sandbox::with_job(PEOPLE, input);
        sandbox.write(
            "job.toml",
            sandbox.read("job.toml").replace("[columns]", &format!("{reader}\n[columns]")),
        );
        sandbox.run(&[]).ok().counts(0, 1);
        fix(&sandbox, "fix.csv", &[("\nx,", "\n7,")]).ok();
        assert_eq!(sandbox.read("clean.csv"), format!("id,name\n7,{name}\n"), "{input:?}");
    }
}

#[test]
fn an_entry_keeps_its_spaces_unless_the_job_says_to_trim() {
    for (setting, name) in [("reader.quote=\"", " Ivy"), ("reader.trim=true", "Ivy")] {
        let sandbox = Sandbox::with_job(PEOPLE, "id, name\nx, Ivy\n");
        sandbox.run(&["reader.trim=false"]).ok();
        command(&sandbox, "replay", &[]).set(&["columns.id=text", setting]).run().ok();
        assert_eq!(sandbox.read("clean.csv"), format!("id,name\nx,{name}\n"));
    }
}
