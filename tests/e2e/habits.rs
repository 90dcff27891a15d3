//! What a good command has: `--quiet`, completions, man pages, a schema, and no need of variables that it won't use.

use std::fs;

use dirtygate_tests::{Sandbox, assert_has, root};
use serde_json::{Value, json};

use crate::fixing::{command, edit};
use crate::{ISOLATED, small_job};

#[test]
fn quiet_says_nothing_unless_there_is_a_warning_or_an_error() {
    let sandbox = small_job();
    let quiet = |settings: &[&str]| sandbox.job().args(&["--quiet"]).set(settings).run();
    for settings in [&[][..], &[ISOLATED, "columns.amount.mask=logs"]] {
        let run = quiet(settings).ok().counts(3, 2);
        assert!(run.stdout.is_empty() && run.stderr.is_empty(), "{run}");
    }
    assert_eq!(sandbox.dirtygate(&["run", "job.toml", "-q", "--resume"]).run().ok().stderr, "");
    quiet(&["dirty-data.max-rows=1"]).exits(3).says(&["error: ", "job stopped: 2 read"]);
    quiet(&["dirty-data.output-type=log"]).ok().says(&["12.x0", "job finished: 5 read"]);
}

#[test]
fn a_variable_of_an_end_that_is_not_opened_is_not_asked_for() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    edit(&sandbox, "job.toml", "'in.csv'", "'${DAY}.csv'");
    edit(&sandbox, "job.toml", "path = 'clean.csv'", "url = '${URL}'\npassword = '${PASSWORD}'\ntable = 't'");
    edit(&sandbox, "job.toml", "'csv'", "'mysql,csv'\njdbc.url = '${URL}'");
    command(&sandbox, "history", &[]).run().ok();
    command(&sandbox, "check", &["in.csv"]).run().exits(3);
    command(&sandbox, "check", &["-p", "DAY=in"]).run().exits(3);
    command(&sandbox, "check", &[]).run().exits(2).says(&["${DAY}"]);
    command(&sandbox, "report", &[]).run().exits(2).says(&["jdbc.url", "${URL}"]);

    edit(&sandbox, "job.toml", "mysql,csv", "csv,mysql");
    assert_has(&command(&sandbox, "report", &[]).run().ok().stdout, &["2 unresolved", "12.x0"]);
    command(&sandbox, "export", &["--to", "fix.csv"]).run().ok();
    for name in ["run", "replay"] {
        command(&sandbox, name, &[]).run().exits(2).says(&["which is not set"]);
    }
}

#[test]
fn nor_is_one_in_a_job_of_chunjuns() {
    let sandbox = Sandbox::new();
    let reader = json!({"name": "streamreader", "parameter": {"column": [{"name": "id", "type": "int"}], "sliceRecordCount": [3]}});
    let connection = json!([{"jdbcUrl": "${URL}", "table": ["t"]}]);
    let writer =
        json!({"name": "mysqlwriter", "parameter": {"password": "${PASSWORD}", "connection": connection}});
    sandbox
        .write("job.json", json!({"job": {"content": [{"reader": reader, "writer": writer}]}}).to_string());
    sandbox.dirtygate(&["history", "job.json"]).run().ok();
    sandbox.dirtygate(&["check", "job.json"]).run().ok().counts(3, 0);
    sandbox.dirtygate(&["run", "job.json"]).run().exits(2).says(&["which is not set"]);
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let script = r#"
        source <(dirtygate completions bash)
        offer() { COMP_WORDS=(dirtygate "$@"); COMP_CWORD=$#; _dirtygate dirtygate "${!#}" ""; echo "${COMPREPLY[@]}"; }
        offer hist
        offer prune --old"#;
    assert_eq!(sandbox.shell(script).run().ok().stdout, "history\n--older-than\n");
    for shell in ["zsh", "fish"] {
        assert_has(&sandbox.dirtygate(&["completions", shell]).run().ok().stdout, &["dismiss", "reload"]);
    }
}

#[test]
fn the_package_has_man_pages_completions_and_the_schema() {
    let sandbox = Sandbox::new();
    let share = sandbox.unpack().join("share");
    assert_has(
        &sandbox.read(share.join("man/man1/dirtygate.1")),
        &[".TH dirtygate 1", r"dirtygate\-prune(1)"],
    );
    assert_has(&sandbox.read(share.join("man/man1/dirtygate-run.1")), &[r"\-\-reload", r"\-\-quiet"]);
    assert_has(&sandbox.read(share.join("bash-completion/completions/dirtygate")), &["--older-than"]);
    assert_eq!(
        sandbox.read(share.join("dirtygate/job.schema.json")),
        sandbox.dirtygate(&["schema"]).run().ok().stdout
    );
}

/// For each job, whether Debian's `jsonschema` finds it valid.
fn validate(jobs: &[&str]) -> Vec<bool> {
    const SCRIPT: &str = "import json, sys, tomllib, jsonschema
schema = json.load(open('schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
jobs = [json.loads(json.dumps(tomllib.loads(job), default=str)) for job in json.load(sys.stdin)]
print(json.dumps([jsonschema.Draft7Validator(schema).is_valid(job) for job in jobs]))";
    let sandbox = Sandbox::new();
    sandbox.write("schema.json", sandbox.dirtygate(&["schema"]).run().ok().stdout);
    let python = sandbox.dirtygate(&["-c", SCRIPT]).program("/usr/bin/python3");
    serde_json::from_str(&python.stdin(json!(jobs).to_string()).run().ok().stdout).unwrap()
}

#[test]
fn the_schema_takes_every_job_of_the_docs() {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|file| file.unwrap().path());
    let pages = docs.filter(|path| path.extension().unwrap() == "md").chain([root().join("README.md")]);
    let text: String = pages.map(|path| fs::read_to_string(path).unwrap()).collect();
    let blocks = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let example = fs::read_to_string(root().join("dist/examples/orders.toml")).unwrap();
    let jobs: Vec<&str> =
        blocks.filter(|block| !block.contains("[dependencies]")).chain([example.as_str()]).collect();
    assert!(jobs.len() > 8);
    for (job, is_valid) in jobs.iter().zip(validate(&jobs)) {
        assert!(is_valid, "{job}");
    }
}

#[test]
fn the_schema_finds_slips() {
    let cases = [
        ("reader.each-file = true", "reader.each_file = true"),
        ("reader.each-file = '${FEED}'", "reader.each-file = 'yes'"),
        ("reader.objects = ['evt']", "reader.type = 'excel'"),
        ("writer.mode = 'update'", "writer.mode = 'upsert'"),
        ("writer.properties.'linger.ms' = 5", "writer.each-file = true"),
        ("threads = 2", "threads = 0"),
        ("columns.a = { type = 'int', min = 0 }", "columns.a = { type = 'int', mni = '0' }"),
        ("columns.a.b = { mask = 'all' }", "columns.a.b = { mask = 'some' }"),
        (
            "rules.r = { unique = ['a'], severity = 'warn' }",
            "rules.r = { unique = ['a'], severity = 'warning' }",
        ),
        (
            "rules.r.references = { path = 'a.csv', column = 'id' }",
            "rules.r.references = { path = 'a.csv', colum = 'id' }",
        ),
        ("dirty-data.csv.path = 'd.csv'", "dirty-data.csv.pth = 'd.csv'"),
        ("dirty-data.own.key = 1", "dirty-data.max-row = 1"),
    ];
    let jobs: Vec<&str> = cases.iter().flat_map(|&(right, wrong)| [right, wrong]).collect();
    for (case, verdicts) in cases.iter().zip(validate(&jobs).chunks(2)) {
        assert_eq!(verdicts, [true, false], "{case:?}");
    }
}

#[test]
fn the_schema_has_every_key_that_each_end_knows() {
    let sandbox = Sandbox::new();
    let schema: Value = serde_json::from_str(&sandbox.dirtygate(&["schema"]).run().ok().stdout).unwrap();
    let needed = [
        ("csv", "path = 'a.csv'"),
        ("mysql", "url = 'mysql://localhost/d'\ntable = 't'"),
        ("kafka", "brokers = 'localhost'\ntopic = 't'"),
    ];
    for end in ["reader", "writer"] {
        for (kind, keys) in needed {
            sandbox.write("job.toml", format!("[{end}]\ntype = '{kind}'\n{keys}\nzzzzzzzzzzzzzzzzzzzz = 1"));
            let error = command(&sandbox, "history", &[]).run().exits(2).stderr;
            for key in error.trim().split_once("the keys here are ").unwrap().1.split(", ") {
                assert!(schema["properties"][end]["properties"][key].is_object(), "{end}.{key}");
            }
        }
    }
}
