//! What a program is given, and what its answers mean.

use dirtygate_tests::{Sandbox, assert_has};
use serde_json::json;

use super::{NO_RETRY, PROGRAM, STORE, job, kept, script};
use crate::{CLEAN, COLUMNS, DIRTY_LINES, INPUT, faulty_job, is_id, records};

const NO_LIMIT: &str = "dirty-data.max-collect-failed-rows=-1";

#[test]
fn each_entry_arrives_as_one_object_with_every_part() {
    let sandbox = job(STORE, "");
    sandbox.write("in.csv", b"id,amount\n1,caf\xe9\n2\n");
    let run = sandbox.run(&["name=orders"]).ok().counts(0, 2);
    let [first, second] = &sandbox.json_lines("kept.jsonl")[..] else { panic!("{run}") };
    let message = &first["error_message"];
    let expected = json!({
        "job_id": run.summary().job_id, "job_name": "orders", "operator_name": "reader:in.csv",
        "dirty_data": "1,caf\u{fffd}", "error_message": message, "field_name": first["field_name"],
        "create_time": first["create_time"], "entry_id": first["entry_id"], "source": "in.csv",
        "record_no": 1, "line_no": 2, "byte_offset": 10, "error_code": "encoding",
        "errors": [{"field": first["field_name"], "code": "encoding", "message": message}],
        "raw_base64": "MSxjYWbp", "attributes": {"format": "csv", "header": "id,amount"},
        "display_data": "1,caf\u{fffd}", "display_message": message, "incomplete": false,
    });
    assert_eq!(first, &expected);
    assert!(is_id(first["entry_id"].as_str().unwrap()));
    let time = first["create_time"].as_str().unwrap();
    assert!(time.ends_with('Z') && time.parse::<jiff::Timestamp>().is_ok(), "{time}");
    assert!(second["field_name"].is_null() && second["raw_base64"].is_null(), "{second}");
}

#[test]
fn it_runs_in_the_job_files_folder_with_its_own_settings_and_no_others() {
    let sandbox = job(&format!("env >seen.txt; echo \"$*\" >args.txt; {STORE}"), INPUT);
    let command = "mkdir elsewhere && cd elsewhere && dirtygate run ../job.toml -D name=orders \
                   -D 'dirty-data.faulty.Some-Key=$(a b)' -D dirty-data.faulty.deep.key=2 -D dirty-data.jdbc.password=hunter";
    sandbox.shell(command).env("DIRTYGATE_SETTING_STALE", "1").env("DIRTYGATE_REPEAT", "1").run().ok();
    let seen = sandbox.read("seen.txt");
    let mut variables: Vec<_> = seen.lines().filter(|line| line.starts_with("DIRTYGATE_")).collect();
    variables.retain(|line| !line.starts_with("DIRTYGATE_TEST_"));
    variables.sort_unstable();
    assert_eq!(
        variables,
        ["DIRTYGATE_JOB_NAME=orders", "DIRTYGATE_SETTING_DEEP_KEY=2", "DIRTYGATE_SETTING_SOME_KEY=$(a b)"]
    );
    assert_eq!((sandbox.read("args.txt").as_str(), kept(&sandbox).as_str()), ("write\n", DIRTY_LINES));
    let clash = ["dirty-data.faulty.a-b=1", "dirty-data.faulty.a_b=2"];
    sandbox.run(&clash).exits(2).says(&["faulty.a-b", "faulty.a_b", "DIRTYGATE_SETTING_A_B"]);
}

#[test]
fn described_settings_are_checked_filled_in_listed_and_kept_secret() {
    let about = json!({"version": "2.1", "help": "Keeps them", "settings": [
        {"name": "pin", "required": true, "secret": true},
        {"name": "tries", "kind": "integer", "default": 3, "help": "How often"},
        {"name": "file", "kind": "path", "default": "out.txt"},
    ]});
    let write = format!(
        "echo pin $DIRTYGATE_SETTING_PIN, $DIRTYGATE_SETTING_TRIES, $DIRTYGATE_SETTING_FILE >&2; {STORE}"
    );
    let sandbox = faulty_job(INPUT);
    sandbox.write_program(PROGRAM, script(&format!("echo '{about}'"), &write));
    let pin = "dirty-data.faulty.pin=q7";
    sandbox.run(&[]).exits(2).says(&["faulty.pin"]);
    sandbox.run(&[pin, "dirty-data.faulty.tries=many"]).exits(2).says(&["faulty.tries"]);
    sandbox.run(&[pin, "dirty-data.faulty.trys=1"]).exits(2).says(&["trys", "tries"]);
    let run = sandbox.run(&[pin]).ok().says(&[&format!("pin ***, 3, {}", sandbox.path("out.txt").display())]);
    assert_eq!(run.summary().collectors, [json!({"type": "faulty", "version": "2.1"})]);
    let info = sandbox.dirtygate(&["plugin", "info", "faulty", "--dir", "plugins"]).run().ok();
    assert_has(&info.stdout, &["faulty 2.1: Keeps them", "faulty.tries", "default 3", "How often"]);
}

#[test]
fn it_may_refuse_an_entry_or_a_batch_or_keep_an_entry_in_part() {
    let answers = r#"echo '{"refuse": 1, "why": "not this one"}'; echo '{"partial": 0}'"#;
    let run = job(&format!("{answers}; {STORE}"), INPUT).run(&[NO_LIMIT]).ok().says(&["not this one"]);
    let summary = run.summary();
    assert_eq!((summary.collected, summary.collect_failed, summary.unrecoverable), (1, 1, 1));

    let sandbox = job("echo 'no such table' >&2; exit 65", INPUT);
    let run = sandbox.run(&[]).stopped_by("max-collect-failed-rows").says(&["no such table"]);
    assert_eq!(run.summary().collect_failed, 2);
    sandbox.write_program(PROGRAM, script("exit 64", STORE));
    sandbox.dirtygate(&["drain", "job.toml"]).run().ok();
    assert_eq!(kept(&sandbox), DIRTY_LINES);
}

#[test]
fn a_batch_that_is_tried_again_is_flagged_as_a_repeat() {
    let sandbox =
        job(&format!("echo \"[$DIRTYGATE_REPEAT]\" >>flags.txt; mkdir tried && exit 75; {STORE}"), INPUT);
    sandbox.run(&[]).ok().says(&["exited with 75", "is back"]);
    assert_eq!((sandbox.read("flags.txt").as_str(), kept(&sandbox).as_str()), ("[]\n[1]\n", DIRTY_LINES));
}

#[test]
fn its_standard_error_is_logged_and_stays_out_of_the_data() {
    let sandbox = job(&format!("printf 'a \\033[2J note\\n' >&2; {STORE}"), INPUT);
    let run = sandbox.run(&["writer.path=-"]).ok().says(&["faulty: a ", " note"]).never_shows("\u{1b}");
    assert_eq!(run.stdout, CLEAN);
}

#[test]
fn in_a_job_with_masks_its_words_show_only_at_the_debug_level() {
    let masked = "columns.amount={ type = 'int', mask = 'logs' }";
    for write in ["cat >&2; exit 1", "cat"] {
        let sandbox = job(write, "id,amount\n1,private\n");
        sandbox.run(&[masked, NO_RETRY]).exits(1).says(&["DIRTYGATE_LOG=debug"]).never_shows("private");
        let job = sandbox.job().set(&[masked, NO_RETRY]);
        job.env("DIRTYGATE_LOG", "debug").run().exits(1).says(&["private"]);
    }
}

#[test]
fn its_batches_grow_while_entries_wait_unless_the_job_sets_their_size() {
    let sizes = |settings: &[&str]| {
        let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(20_000)));
        // The first call lasts until all of the input is read.
        let write = r#"mkdir tried && sleep 2; n=$(wc -l); echo $n >>sizes.txt; echo "{\"done\": $n}""#;
        sandbox.write_program(PROGRAM, script("exit 64", write));
        let collector = ["dirty-data.dir=plugins", "dirty-data.output-type=faulty", "dirty-data.timeout=10m"];
        sandbox.job().set(&collector).set(settings).run().ok();
        sandbox.read("sizes.txt").lines().map(|size| size.parse().unwrap()).collect::<Vec<u32>>()
    };
    let grown = sizes(&[]);
    assert!(grown.iter().sum::<u32>() == 20_000 && grown.iter().any(|&size| size > 4000), "{grown:?}");
    assert_eq!(sizes(&["dirty-data.batch-size=1500"]).iter().max(), Some(&1500));
}

#[test]
fn a_program_that_fails_on_a_large_batch_gets_smaller_ones() {
    let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(20_000)));
    let write = format!("cat >batch; [ $(wc -l <batch) -le 3000 ] || exit 1; exec <batch; {STORE}");
    sandbox.write_program(PROGRAM, script("exit 64", &write));
    sandbox.run(&["dirty-data.dir=plugins", "dirty-data.output-type=faulty"]).ok();
    assert_eq!(kept(&sandbox), sandbox.read("in.csv").split_once('\n').unwrap().1);
}

#[test]
fn a_slip_in_its_description_gets_a_warning() {
    let sandbox = faulty_job(INPUT);
    let about = json!({"read": true, "settings": [{"name": "file", "type": "path"}]});
    sandbox.write_program(PROGRAM, script(&format!("echo '{about}'"), STORE));
    sandbox.run(&[]).ok().says(&["\"read\", which is unknown", "\"type\", which is unknown"]);
}
