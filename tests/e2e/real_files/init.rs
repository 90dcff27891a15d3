//! Job files that `init` infers.

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, assert_has};

/// Infers `job.toml` from `name`, runs it, and returns its text.
#[track_caller]
fn infer_and_run(sandbox: &Sandbox, name: &str) -> String {
    let job = sandbox.dirtygate(&["init", name]).run().ok().stdout;
    sandbox.write("job.toml", &job);
    sandbox.run(&[]).ok();
    job
}

#[test]
fn the_inferred_job_finds_the_spoiled_orders_with_no_edit() {
    for (name, orders) in
        [("orders.csv", Orders::csv(30_000, 0.01)), ("orders.jsonl", Orders::json_lines(30_000, 0.01))]
    {
        let sandbox = Sandbox::new();
        let spoiled = orders.write(&sandbox.path(name));
        let job = infer_and_run(&sandbox, name);
        assert_has(&job, &["quantity = \"int\"  #", "seven", "max-percentage = 5", "output-type = \"csv\""]);
        assert_eq!(crate::record_numbers(&sandbox.entries()), spoiled, "{job}");
    }
}

#[test]
fn the_inferred_job_reads_its_sample_rightly() {
    for (sample, proposed, clean) in [
        ("Stock, May\n\nsku,n\na,1\nb,2\n", "n = \"int\"", "sku,n\na,1\nb,2\n"),
        ("Stock;\nsku;n\na, b;1,5\nc;1.250\n", "decimal-mark = \",\"", "sku,n\n\"a, b\",1.5\nc,1250\n"),
        ("sep=;\nsku;n\na;1\n", "delimiter = \";\"", "sku,n\na,1\n"),
        ("sku\tn\na\t1,250\nb\t2.5\n", "decimal-mark = \".\"", "sku,n\na,1250\nb,2.5\n"),
        ("day\n04/06/2024\n30/06/2024\n", "\"%d/%m/%Y\"", "day\n2024-06-04\n2024-06-30\n"),
        ("day\n04/06/2024\n06/30/2024\n", "\"%m/%d/%Y\"", "day\n2024-04-06\n2024-06-30\n"),
        ("day\n04/06/2024\n", "set its format", "day\n04/06/2024\n"),
        ("n\n1\n3000000000\n", "n = \"bigint\"", "n\n1\n3000000000\n"),
        ("n\n1\nNA\n", "null-values = [\"\", \"NA\"]", "n\n1\n\"\"\n"),
        ("1,Ivy\n2,Sam\n", "header = false", "column_1,column_2\n1,Ivy\n2,Sam\n"),
        (",name\n0,Ivy\n1,Sam\n", "name = \"text\"", ",name\n0,Ivy\n1,Sam\n"),
        ("a.b,\"${c} \"\"d\"\"\"\n1,2\n", "\"a.b\" = \"int\"", "a.b,\"${c} \"\"d\"\"\"\n1,2\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", sample);
        assert_has(&infer_and_run(&sandbox, "in.csv"), &[proposed]);
        let unquoted = |text: &str| text.replace("\"\",", ",").replace("\n\"\"\n", "\n\n");
        assert_eq!(unquoted(&sandbox.read("clean.csv")), unquoted(clean), "{sample:?}");
    }
}

#[test]
fn a_code_stays_text() {
    for code in ["007", "-007", "01.10", "+4930123", "+49 301 234", "12345678901234567890123"] {
        let (sandbox, sample) = (Sandbox::new(), format!("code\n12\n{code}\n"));
        sandbox.write("in.csv", &sample);
        assert_has(&infer_and_run(&sandbox, "in.csv"), &["code = \"text\""]);
        assert_eq!(sandbox.read("clean.csv"), sample);
    }
}

#[test]
fn json_values_keep_their_kind() {
    let sample = "{\"zip\":\"12345\",\"n\":1.5,\"tags\":[1],\"any\":1}\n{\"zip\":\"7\",\"n\":2,\"tags\":{},\"any\":\"a\"}\n";
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", sample);
    assert_has(&infer_and_run(&sandbox, "in.jsonl"), &["zip = \"text\"", "n = \"decimal", "tags = \"json\""]);
    assert_eq!(sandbox.read("clean.jsonl"), sample);
}

#[test]
fn a_sample_with_no_objects_is_told_from_an_empty_one() {
    for (sample, words) in [("[{\"id\": 1}]", "not JSON Lines"), ("", "no records")] {
        let sandbox = Sandbox::new();
        sandbox.write("in.jsonl", sample);
        sandbox.dirtygate(&["init", "in.jsonl"]).run().exits(2).says(&[words]);
    }
}

#[test]
fn an_encoding_is_asked_for_and_never_guessed() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", b"id,name\n1,In\xeas\n");
    sandbox.dirtygate(&["init", "in.csv"]).run().exits(2).says(&["reader.encoding"]);
    let run = sandbox.dirtygate(&["init", "in.csv"]).set(&["reader.encoding=latin1"]).run().ok();
    assert_has(&run.stdout, &["encoding = \"latin1\""]);
}
