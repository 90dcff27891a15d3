//! Rules by name: in `check`, a dry run, the report and its page, the history and the metrics.

use dirtygate_tests::{Sandbox, assert_has};
use serde_json::{Value, json};

use super::{job, warnings};
use crate::control::Control;
use crate::fixing::{command, history, report};

const INPUT: &str = "id,low,high\n1,1,2\n2,5,3\n1,1,2\n3,5,3\n4,1,200\n9,1,2\n";
const WARNINGS: &str = r#"{"<b>large":1}"#;

fn all_kinds() -> Sandbox {
    let columns =
        "id = { type = 'int', unique = true, references = { path = 'ids.csv' } }\nlow = 'int'\nhigh = 'int'";
    let sandbox = job(
        columns,
        "ordered = 'low <= high'\n'<b>large' = { check = 'high < 100', severity = 'warn' }",
        INPUT,
    );
    sandbox.write("ids.csv", "id\n1\n2\n3\n4\n");
    sandbox
}

#[test]
fn check_and_a_dry_run_find_what_a_run_does_and_write_nothing() {
    let sandbox = all_kinds();
    let names = sandbox.names();
    let check = command(&sandbox, "check", &[]).run().exits(3).counts(2, 4);
    assert_eq!(
        check.stdout,
        r#"in.csv:3: rule "ordered": low = "5" and high = "3" breaks low <= high
in.csv:4: rule "id.unique": id = "1" is a duplicate of in.csv line 2
in.csv:5: rule "ordered": low = "5" and high = "3" breaks low <= high
in.csv:6: warning: rule "<b>large": high = "200" breaks high < 100
in.csv:7: rule "id.references": id = "9" is not in ids.csv
"#
    );
    for run in [check, sandbox.job().args(&["--dry-run"]).run().ok().counts(2, 4)] {
        assert_eq!(warnings(&run), (1, WARNINGS.into()));
    }
    assert_eq!(sandbox.names(), names);

    sandbox.write("in.csv", "id,low,high\n4,1,200\n");
    let finding: Value =
        serde_json::from_str(&command(&sandbox, "check", &["--json"]).run().ok().stdout).unwrap();
    assert_eq!(
        json!([finding["code"], finding["rule"], finding["warning"]]),
        json!(["rule", "<b>large", true])
    );
}

#[test]
fn the_report_its_page_and_the_history_go_by_rule() {
    let sandbox = all_kinds();
    sandbox.run(&[]).ok();
    sandbox.run(&["rules.narrow=high - low <> -2"]).ok().counts(2, 4);
    let report = report(&sandbox, &[]);
    let groups = report["groups"].as_array().unwrap().iter();
    let groups: Vec<_> =
        groups.map(|group| json!([group["rule"], group["code"], group["count"], group["new"]])).collect();
    assert_eq!(
        json!(groups),
        json!([
            ["narrow", "rule", 2, true],
            ["ordered", "rule", 2, false],
            ["id.references", "reference", 1, false],
            ["id.unique", "duplicate", 1, false]
        ])
    );
    assert_eq!(report["groups"][1]["values"], json!([{"value": "5, 3", "count": 2}]));
    assert_eq!(report["warnings"].to_string(), WARNINGS);

    let text = command(&sandbox, "report", &[]).run().ok().stdout;
    assert_has(&text, &["ordered  rule  2 (50.0%)", "id.unique  duplicate  1", "<b>large  warning  1"]);
    let page = command(&sandbox, "report", &["--html", "-"]).run().ok().stdout;
    assert_has(
        &page,
        &["<b>ordered</b>", "<b>id.references</b>", "&#60;b&#62;large", "<mark><small>low</small>"],
    );
    assert_eq!(history(&sandbox).iter().map(|run| &run["warned"]).collect::<Vec<_>>(), [1, 1]);
    assert_has(&command(&sandbox, "history", &[]).run().ok().stdout, &["warned"]);
}

#[test]
fn a_feed_sums_the_warnings_of_the_files_that_it_has_loaded() {
    let sandbox = all_kinds();
    sandbox.write("in/a.csv", "id,low,high\n1,1,200\n2,1,300\n");
    sandbox.write("in/b.csv", "id,low,high\n1,1,200\n9,1,2\n");
    sandbox.write("in/c.csv", "id,low,high\n1,1,400\n");
    let feed =
        ["reader.path=in/*", "reader.each-file=true", "writer.path=out/{stem}.csv", "dirty-data.max-rows=1"];
    let run = sandbox.run(&feed).exits(3);
    assert_eq!(warnings(&run), (3, r#"{"<b>large":3}"#.into()));
    assert_eq!(run.summary().files.iter().map(|file| &file["warned"]).collect::<Vec<_>>(), [2, 0, 1]);
    assert_eq!(history(&sandbox).iter().map(|run| &run["warned"]).collect::<Vec<_>>(), [2, 0, 1]);
}

#[test]
fn the_metrics_have_each_rule_by_name() {
    let sandbox = all_kinds();
    let mut job = sandbox
        .job()
        .set(&["reader.path=-", "reader.type=csv", "control.listen=127.0.0.1:0"])
        .stdin(INPUT)
        .spawn();
    let control = Control::of(&mut job);
    job.until("all is settled", |_| control.status()["read"] == 6);
    job.until("the warning is counted", |_| control.ok("GET /metrics").contains("dirtygate_warnings_total{"));
    assert_has(
        &control.metrics(),
        &[
            r#"dirtygate_faults_total{column="",code="rule",rule="ordered"} 2"#,
            r#"dirtygate_faults_total{column="id",code="duplicate",rule="id.unique"} 1"#,
            r#"dirtygate_warnings_total{rule="<b>large"} 1"#,
            "dirtygate_warned_total 1",
        ],
    );
    job.finish().ok();
}
