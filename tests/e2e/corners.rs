//! Settings and inputs at the edge of what a command takes.

use dirtygate_tests::Sandbox;
use serde_json::json;

use crate::{COLUMNS, INPUT, small_job};

#[test]
fn a_run_is_not_resumed_with_other_output_columns() {
    let sandbox = Sandbox::with_limits(COLUMNS, "max-rows = 1", INPUT);
    sandbox.run(&[]).exits(3);
    sandbox
        .job()
        .args(&["--resume"])
        .set(&["drop-undeclared=true"])
        .run()
        .exits(2)
        .says(&["drop-undeclared"]);
}

#[test]
fn store_keeps_a_file_wherever_it_is_set_and_whatever_the_collector() {
    let keys = json!({"store": true, "filePath": "kept", "fileName": "x.csv"});
    for dirty in [keys.clone(), json!({"properties": keys})] {
        let (sandbox, column) = (Sandbox::new(), json!({"name": "id", "type": "int", "value": "x"}));
        let reader =
            json!({"name": "streamreader", "parameter": {"column": [column], "sliceRecordCount": [2]}});
        let content = json!([{"reader": reader, "writer": {"name": "streamwriter"}}]);
        sandbox
            .write("job.json", json!({"job": {"content": content, "setting": {"dirty": dirty}}}).to_string());
        let job = sandbox
            .dirtygate(&["-job", "job.json"])
            .set(&["dirty-data.output-type=log", "dirty-data.max-rows=9"]);
        assert_eq!((job.run().ok().logged().len(), sandbox.rows("kept/x.csv").len()), (2, 3));
    }
}

#[test]
fn init_takes_an_empty_json_string_for_text_as_a_run_does() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", "{\"a\":1}\n{\"a\":2}\n{\"a\":\"\"}\n");
    sandbox.write("job.toml", sandbox.dirtygate(&["init", "in.jsonl"]).run().ok().stdout);
    sandbox.run(&[]).ok().counts(3, 0);
}

#[test]
fn an_absurd_clean_count_is_dirty_and_overflows_nothing() {
    let lines = format!("{{\"clean\": {}}}\n{{\"clean\": 5}}\n", u64::MAX);
    small_job().dirtygate(&["collect", "job.toml"]).stdin(lines).run().ok().counts(5, 1);
}

#[test]
fn a_pattern_in_brackets_is_no_list() {
    small_job().run(&["columns.id.pattern=[1]"]).ok().counts(1, 4);
}

#[test]
fn a_clash_names_the_collectors_key_once() {
    small_job().run(&["dirty-data.csv.path=in.csv"]).exits(2).says(&["error: dirty-data.csv.path is"]);
}
