//! The dialects, headers and totals that `init` finds.

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, assert_has};

use super::init::{assert_inferred, infer_and_run};

#[test]
fn the_dialect_is_found() {
    for (sample, proposed, clean) in [
        ("sep=;\nsku;n\na;1\n", "delimiter = \";\"", "sku,n\na,1\n"),
        ("sku||n\na|b||1\nc||2\n", "delimiter = \"||\"", "sku,n\na|b,1\nc,2\n"),
        ("sku~|~n\na~|~1\n", "delimiter = \"~|~\"", "sku,n\na,1\n"),
        ("id,tags\n1,a|b|c\n2,d|e|f\n", "delimiter = \",\"", "id,tags\n1,a|b|c\n2,d|e|f\n"),
        ("1,5;2,5\n3,5;4,5\n", "delimiter = \";\"", "column_1,column_2\n1.5,2.5\n3.5,4.5\n"),
        ("amount\n1,5\n2,25\n", "decimal-mark = \",\"", "amount\n1.5\n2.25\n"),
        ("  sku   n\n  a    10\n  bc    2\n", "\"whitespace\"", "sku,n\na,10\nbc,2\n"),
        ("\"sku\" \"n\"\n\"1\" \"a\" 5\n\"2\" \"b\" 6\n", "\"whitespace\"", "column_1,sku,n\n1,a,5\n2,b,6\n"),
        ("order no\nPO 1\nPO 2\n", "If blanks separate", "order no\nPO 1\nPO 2\n"),
        ("full name\nIvy Holt\nSam Boyd\n", "\"full name\" = \"text\"", "full name\nIvy Holt\nSam Boyd\n"),
        ("a\u{1}1\nb\u{1}2\n", "\"\\u0001\"", "column_1,column_2\na,1\nb,2\n"),
        ("1, \"a, b\"\n2, c\n", "trim = true", "column_1,column_2\n1,\"a, b\"\n2,c\n"),
        ("n,sku\n1,\"5\\\" disk\"\n2,a\n", "escape = '\\'", "n,sku\n1,\"5\"\" disk\"\n2,a\n"),
        ("n,path\n1,C:\\new\\data\n2,\\\\host\n", "path = \"text\"", "n,path\n1,C:\\new\\data\n2,\\\\host\n"),
        ("n,sku\n1,'a,b'\n2,'c'\n", "quote = \"'\"", "n,sku\n1,\"a,b\"\n2,c\n"),
        ("n\tsku\n1\t\"a\n2\tb\"\n3\tc\n", "quote = \"\"", "n,sku\n1,\"\"\"a\"\n2,\"b\"\"\"\n3,c\n"),
        ("n,sku\n1,\"a\nb\"\n2,c\n", "n = \"int\"", "n,sku\n1,\"a\nb\"\n2,c\n"),
        ("n,sku,note\n1,a\n2,b\n3,c,d\n", "short-rows = \"null\"", "n,sku,note\n1,a,\n2,b,\n3,c,d\n"),
        ("n,sku\n1,a,\n2,b,\n", "extra-cell = \"last\"", "n,sku\n1,a\n2,b\n"),
        ("sku,n\nr1,a,1\nr2,b,2\n", "extra-cell = \"first\"", "column_1,sku,n\nr1,a,1\nr2,b,2\n"),
        ("n,sku,\n1,a,x\n2,b,y\n", "column_3 = \"text\"", "n,sku,column_3\n1,a,x\n2,b,y\n"),
    ] {
        assert_inferred(sample, proposed, clean, 0);
    }
}

#[test]
fn the_header_is_told_from_titles_and_from_data() {
    for (sample, proposed, clean, ignored) in [
        ("Stock, May\n\nsku,n\na,1\nb,2\n", "skip-rows = 1", "sku,n\na,1\nb,2\n", 1),
        ("Run on,2024-05-01\nsku,n\na,1\nb,2\n", "Run on,2024-05-01", "sku,n\na,1\nb,2\n", 1),
        (
            "Bank\nAccount,4711\nBalance,20\n\nday,who,n,fee\n2024-05-01,a,1,0\n2024-05-02,b,2,0\n",
            "skip-rows = 3",
            "day,who,n,fee\n2024-05-01,a,1,0\n2024-05-02,b,2,0\n",
            3,
        ),
        (
            "Account,Opening,Closing\n4711,20,17\n\nday,who,n,fee\n2024-05-01,a,1,0\n2024-05-02,b,2,0\n",
            "skip-rows = 2",
            "day,who,n,fee\n2024-05-01,a,1,0\n2024-05-02,b,2,0\n",
            2,
        ),
        ("sku,n\n---,--\na,1\nb,2\n", "second row", "sku,n\na,1\nb,2\n", 1),
        ("sku,n\ncode,count\na,1\nb,2\n", "set skip-rows = 1", "sku,n\ncode,count\na,1\nb,2\n", 0),
        (
            "who,n,m\n,absent,absent\na,1,2\nb,3,4\n",
            "is a record",
            "who,n,m\n,absent,absent\na,1,2\nb,3,4\n",
            0,
        ),
        ("a,nan\nb,2\nc,3\n", "header = false", "column_1,column_2\na,\nb,2\nc,3\n", 0),
        ("a,<0.5\nb,2\nc,3\n", "header = false", "column_1,column_2\na,<0.5\nb,2\nc,3\n", 0),
        ("a,out\nb,2\nc,out\nd,3\n", "header = false", "column_1,column_2\na,out\nb,2\nc,out\nd,3\n", 0),
        ("People\nfirst,last\nIvy,Holt\nSam,Boyd\n", "header = true", "first,last\nIvy,Holt\nSam,Boyd\n", 1),
        ("# made by a, b, c\n# v2\nsku,n,m\na,1,1\n", "skip-rows = 2", "sku,n,m\na,1,1\n", 2),
        ("# export\nsku,n\na,1\n# next day\nb,2\n", "comment = \"#\"", "sku,n\na,1\nb,2\n", 2),
        ("sku,n\n#1,1\n#2,2\nb,3\n", "n = \"int\"", "sku,n\n#1,1\n#2,2\nb,3\n", 0),
        (
            "Page 1\nsku,n,m\na,1,1\nPage 2\nsku,n,m\nb,2,2\nc,3,3\n",
            "ignore-lines",
            "sku,n,m\na,1,1\nb,2,2\nc,3,3\n",
            3,
        ),
        ("who,Travel,\n,Air,Rail\na,1,2\nb,3,4\n", "second row", "who,Travel,column_3\na,1,2\nb,3,4\n", 1),
        ("who,far,long\n,km,h\na,1,2\nb,3,4\n", "second row", "who,far,long\na,1,2\nb,3,4\n", 1),
        (
            "land,2022,2023\na,10,11\nb,12,13\n",
            "If it is one, this is false",
            "land,2022,2023\na,10,11\nb,12,13\n",
            0,
        ),
        (
            "Ivy,1985,1986\nSam,1990,1993\n",
            "header = false",
            "column_1,column_2,column_3\nIvy,1985,1986\nSam,1990,1993\n",
            0,
        ),
        ("Ivy,NA\nSam,2\nNoor,3\n", "header = false", "column_1,column_2\nIvy,\nSam,2\nNoor,3\n", 0),
        (
            "ivy@example.com\nsam@example.com\n",
            "header = false",
            "column_1\nivy@example.com\nsam@example.com\n",
            0,
        ),
        ("1,2\n", "header = false", "column_1,column_2\n1,2\n", 0),
        (",name\n0,Ivy\n1,Sam\n", "name = \"text\"", ",name\n0,Ivy\n1,Sam\n", 0),
        ("x,x\n1,2\n", "x_2 = \"int\"", "x,x_2\n1,2\n", 0),
        ("sku,n\n", "n = \"text\"", "sku,n\n", 0),
    ] {
        assert_inferred(sample, proposed, clean, ignored);
    }
}

#[test]
fn only_a_last_row_that_is_labelled_and_adds_up_is_a_total() {
    for (sample, proposed, clean, ignored) in [
        ("sku,n\na,1\nb,2\nTOTAL,3\n", "ignore-lines", "sku,n\na,1\nb,2\n", 1),
        ("sku;n\na;1,5\nb;1.000,25\nSumme;1.001,75\n", "Summe", "sku,n\na,1.5\nb,1000.25\n", 1),
        ("firm,n\nTotal,1\nb,2\nTotal,3\n", "skip-last-rows = 1", "firm,n\nTotal,1\nb,2\n", 1),
        ("firm,n\na,1\nb,2\nTotal,4\n", "not the sums", "firm,n\na,1\nb,2\nTotal,4\n", 0),
        ("sku,n\na,1\nb,2\nc,3\n", "n = \"int\"", "sku,n\na,1\nb,2\nc,3\n", 0),
    ] {
        assert_inferred(sample, proposed, clean, ignored);
    }
}

#[test]
fn a_total_is_found_past_the_sample_and_the_next_file_may_lack_it() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("sku,n\n{}Total,300000\n", "a,2\n".repeat(150_000)));
    infer_and_run(&sandbox, "in.csv").1.counts(150_000, 0);
    for next in ["sku,n\na,1\nb,2\n", "sku,n\na,1000\nb,2\nTotal,\"1,002\"\n"] {
        sandbox.write("in.csv", next);
        sandbox.run(&[]).ok().counts(2, 0);
    }
}

#[test]
fn a_glob_gets_no_setting_that_counts_the_lines_of_its_first_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in-1.csv", "Stock\nfirm,n\nTotal,1\nb,2\nTotal,3\n");
    sandbox.write("in-2.csv", "firm,n\nc,4\nd,5\n");
    let (job, run) = infer_and_run(&sandbox, "in-*.csv");
    assert_eq!(run.counts(5, 0).summary().ignored_lines, 1);
    assert_has(&job, &["\"Stock\"", "If each file ends so"]);
}

#[test]
fn a_windows_path_is_not_taken_for_escapes() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n,path\n1,C:\\new\n2,C:\\temp\n3,a\\,b\n");
    infer_and_run(&sandbox, "in.csv").1.counts(2, 1);
    assert_eq!(sandbox.read("clean.csv"), "n,path\n1,C:\\new\n2,C:\\temp\n");
}

#[test]
fn a_mostly_broken_sample_is_said_to_have_another_dialect() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n1,2\n1,2,3,4\n1,2,3,4,5\n1,2,3,4,5,6\n1\n");
    sandbox.dirtygate(&["init", "in.csv"]).run().exits(2).says(&["mostly dirty", "dialect"]);
}

#[test]
fn a_workbook_and_a_document_are_samples_too() {
    let (sandbox, orders) = (Sandbox::new(), Orders::csv(2000, 0.0));
    sandbox.write("orders.xlsx", orders.workbook());
    let (job, _) = infer_and_run(&sandbox, "orders.xlsx");
    assert_has(&job, &["ordered_at = \"timestamp\"", "paid = \"boolean\"", "amount = \"decimal(18,2)\""]);
    assert!(sandbox.bytes("clean.csv") == orders.clean_of_workbook());

    sandbox.write("in.json", "[\n {\"n\": 1.5},\n {\"n\": NaN}\n]");
    infer_and_run(&sandbox, "in.json");
    assert_eq!(sandbox.read("clean.jsonl"), "{\"n\":1.5}\n{\"n\":null}\n");
}
