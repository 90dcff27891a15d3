//! Job files that `init` infers.

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Run, Sandbox, assert_has};

/// Infers `job.toml` from `name`, runs it, and returns its text.
#[track_caller]
pub(super) fn infer_and_run(sandbox: &Sandbox, name: &str) -> (String, Run) {
    let job = sandbox.dirtygate(&["init", name]).run().ok().stdout;
    sandbox.write("job.toml", &job);
    let run = sandbox.run(&[]).ok();
    (job, run)
}

/// The job for `sample` has the text `proposed`, finds nothing dirty, and leaves out `ignored` lines.
#[track_caller]
pub(super) fn assert_inferred(sample: &str, proposed: &str, clean: &str, ignored: u64) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", sample);
    let (job, run) = infer_and_run(&sandbox, "in.csv");
    let outcome = (sandbox.read("clean.csv"), run.summary().dirty, run.summary().ignored_lines);
    assert_eq!(outcome, (clean.into(), 0, ignored), "{sample:?}\n{job}");
    assert_has(&job, &[proposed]);
}

#[test]
fn the_inferred_job_finds_the_spoiled_orders_with_no_edit() {
    for (name, orders) in
        [("orders.csv", Orders::csv(30_000, 0.01)), ("orders.jsonl", Orders::json_lines(30_000, 0.01))]
    {
        let sandbox = Sandbox::new();
        let spoiled = orders.write(&sandbox.path(name));
        let (job, _) = infer_and_run(&sandbox, name);
        assert_has(
            &job,
            &["quantity = \"bigint\"  #", "seven", "max-percentage = 5", "output-type = \"csv\""],
        );
        // The orders with too large a quantity are clean, since the type has grown to hold it.
        let widened = sandbox.read(name.replace("orders", "clean")).matches("88888888888").count();
        let found = crate::record_numbers(&sandbox.entries());
        assert!(found.iter().all(|number| spoiled.contains(number)), "{job}");
        assert_eq!(found.len() + widened, spoiled.len(), "{job}");
    }
}

#[test]
fn the_inferred_job_reads_its_sample_rightly() {
    for (sample, proposed, clean) in [
        ("sku;n\na, b;1,5\nc;1.250\n", "decimal-mark = \",\"", "sku,n\n\"a, b\",1.5\nc,1250\n"),
        ("sku\tn\na\t1,250\nb\t2.5\n", "decimal-mark = \".\"", "sku,n\na,1250\nb,2.5\n"),
        ("n;m\n1,5;52.520\n2,5;7\n", "\"52.520\" is read as 52520;", "n,m\n1.5,52520\n2.5,7\n"),
        ("id,n\n1,\"39,80\"\n2,\"7,99\"\n", "decimal-mark = \",\"", "id,n\n1,39.80\n2,7.99\n"),
        ("day\n04/06/2024\n30/06/2024\n", "\"%d/%m/%Y\"", "day\n2024-06-04\n2024-06-30\n"),
        ("day\n04/06/2024\n06/30/2024\n", "\"%m/%d/%Y\"", "day\n2024-04-06\n2024-06-30\n"),
        ("day\n04/06/2024\n", "set its format", "day\n04/06/2024\n"),
        ("n\n1\n3000000000\n", "n = \"bigint\"", "n\n1\n3000000000\n"),
        ("n\n1\nNA\n", "null-values = [\"\", \"NA\"]", "n\n1\n\"\"\n"),
        ("1,Ivy\n2,Sam\n", "header = false", "column_1,column_2\n1,Ivy\n2,Sam\n"),
        ("n\n1\n12345678901234567890123\n", "decimal(27,0)", "n\n1\n12345678901234567890123\n"),
        ("n\n1\n1.5e-9\n", "n = \"double\"", "n\n1\n1.5e-9\n"),
        ("at\n2024-03-05\n2024-03-05 10:00\n", "timestamp", "at\n2024-03-05 00:00:00\n2024-03-05 10:00:00\n"),
        ("paid\nyes\nNo\n", "paid = \"boolean\"", "paid\ntrue\nfalse\n"),
        ("land,n\nNA,NA\nDE,1\n", "land = \"text\"\n", "land,n\nNA,\nDE,1\n"),
        ("a.b,\"${c} \"\"d\"\"\"\n1,2\n", "\"a.b\" = \"int\"", "a.b,\"${c} \"\"d\"\"\"\n1,2\n"),
    ] {
        assert_inferred(sample, proposed, clean, 0);
    }
}

#[test]
fn a_value_that_may_mean_something_else_stays_text_with_a_comment() {
    for (one, other, advice) in [
        ("12", "007", "code"),
        ("12", "-007", "code"),
        ("12", "01.10", "code"),
        ("12", "+4930123", "code"),
        ("12", "+49 301 234", "code"),
        ("12", "555 123 456", "code"),
        ("12", "3E7", "code"),
        ("89490200001234567890", "89490200001234567891", "code"),
        ("4.00639E+12", "4.00641E+12", "spreadsheet"),
        ("ON", "ON", "\"boolean\""),
        ("NO", "NO", "\"boolean\""),
        ("F", "T", "\"boolean\""),
        ("3:15", "4:02", "\"time\""),
        ("16/07/61", "23/10/55", "first-year"),
        ("$5", "$7.25", "unit = \"$\""),
        ("(5.10)", "7.25-", "negatives"),
        ("\"1,2\"", "\"3,15\"", "decimal-mark"),
        ("1.250", "\"2,500\"", "decimal-mark"),
    ] {
        let sample = format!("id,v\n1,{one}\n2,{other}\n");
        assert_inferred(&sample, "v = \"text\"  #", &sample, 0);
        assert_inferred(&sample, advice, &sample, 0);
    }
}

#[test]
fn nine_in_ten_make_a_type_and_the_limit_can_fire() {
    let table = |bad: usize| {
        let row = |at| {
            (0..6).map(|column| if at / bad == column { "x" } else { "1" }).collect::<Vec<_>>().join(",")
        };
        format!("a,b,c,d,e,f\n{}\n", (0..20).rev().map(row).collect::<Vec<_>>().join("\n"))
    };
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", table(3));
    assert_has(
        &infer_and_run(&sandbox, "in.csv").0,
        &["a = \"text\"  # as int, 3 of 20", "max-percentage = 5\n"],
    );
    sandbox.write("in.csv", table(2));
    let (job, run) = infer_and_run(&sandbox, "in.csv");
    run.counts(8, 12);
    assert_has(&job, &["a = \"int\"", "mostly dirty", "max-percentage = 80\n"]);
    sandbox.write("in.csv", table(3));
    sandbox.run(&[]).stopped_by("max-percentage");
}

#[test]
fn the_limit_allows_for_dirt_that_comes_early() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("n\n{}{}", "1\n1\n1\nx\n".repeat(2500), "1\n".repeat(50_000)));
    infer_and_run(&sandbox, "in.csv").1.counts(57_500, 2500);
}

#[test]
fn json_values_keep_their_kind() {
    let sample = "{\"zip\":\"12345\",\"n\":1.5,\"tags\":[1],\"any\":1}\n{\"zip\":\"7\",\"n\":2,\"tags\":{},\"any\":\"a\"}\n";
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", sample);
    assert_has(
        &infer_and_run(&sandbox, "in.jsonl").0,
        &["zip = \"text\"", "n = \"decimal", "tags = \"json\""],
    );
    assert_eq!(sandbox.read("clean.jsonl"), sample);
    sandbox.write("in.jsonl", "{\"n\":Infinity}\n{\"n\":2}\n");
    infer_and_run(&sandbox, "in.jsonl").1.counts(1, 1);
}

#[test]
fn a_sample_with_no_records_is_refused_by_what_it_is() {
    for (name, sample, words) in [
        ("in.jsonl", "[{\"id\": 1}]", "not JSON Lines"),
        ("in.jsonl", "", "no records"),
        ("in.json", "[[1, 2], [3, 4]]", "must hold objects"),
        ("in.json", "{\"data\": [{\"id\": 1}]}", "a list in \"data\""),
        ("in.csv", "<!DOCTYPE html>\n<p>Not found</p>\n", "HTML"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, sample);
        sandbox.dirtygate(&["init", name]).run().exits(2).says(&[words]);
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
