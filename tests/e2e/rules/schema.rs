//! A Table Schema's keys as rules.

use dirtygate_tests::Sandbox;

use super::{faults, warnings};
use crate::fixing::command;

const SCHEMA: &str = r#"{
    "fields": [
        {"name": "id", "type": "integer", "constraints": {"unique": true}},
        {"name": "code", "constraints": {"unique": true}},
        {"name": "shop", "type": "integer"},
        {"name": "parent", "type": "integer"}
    ],
    "primaryKey": "id",
    "foreignKeys": [
        {"fields": "shop", "reference": {"resource": "shops", "fields": "no"}},
        {"fields": ["parent"], "reference": {"resource": "", "fields": ["id"]}}
    ]
}"#;
/// Each record after the first breaks one key.
const INPUT: &str = "id,code,shop,parent\n1,a,5,5\n1,b,5,\n3,a,5,1\n4,c,6,1\n5,d,5,9\n";
const ALL_FOUR: &str = r#"{"code.unique":1,"parent.references":1,"primaryKey":1,"shop.references":1}"#;

/// The job stops at its first dirty record.
fn job() -> Sandbox {
    let sandbox = Sandbox::with_limits("", "", INPUT);
    sandbox.write("job.toml", format!("schema = 'meta/schema.json'\n{}", sandbox.read("job.toml")));
    sandbox.write("meta/schema.json", SCHEMA);
    sandbox.write("meta/shops.csv", "no\n5\n");
    sandbox
}

#[test]
fn its_keys_warn_unless_the_job_says_otherwise() {
    let sandbox = job();
    assert_eq!(
        warnings(&sandbox.run(&[]).ok().counts(5, 0).never_shows("not enforced")),
        (4, ALL_FOUR.into())
    );
    assert_eq!(warnings(&sandbox.run(&["schema-rules=off"]).ok().never_shows("warning:")).0, 0);
    sandbox.run(&["schema-rules=dirty", "dirty-data.max-rows=-1"]).ok().counts(1, 4);
    assert_eq!(
        sandbox.entries().iter().flat_map(faults).collect::<Vec<_>>(),
        [
            "duplicate primaryKey",
            "duplicate code.unique",
            "reference shop.references",
            "reference parent.references"
        ]
    );
}

#[test]
fn a_data_package_beside_it_says_where_a_resource_is() {
    let sandbox = job();
    sandbox.write("meta/datapackage.json", r#"{"resources": [{"name": "shops", "path": "data/all.csv"}]}"#);
    sandbox.write("meta/data/all.csv", "no\n5\n6\n");
    assert_eq!(warnings(&sandbox.run(&[]).ok()).0, 3);

    let describe = |keys: &str| {
        let package = format!(r#"{{"resources": [{{"name": "shops", "path": "data/all.csv", {keys}}}]}}"#);
        sandbox.write("meta/datapackage.json", package);
        sandbox.run(&[]).ok()
    };
    sandbox.write("meta/data/all.csv", b"no:name\n5:Jos\xe9\n6,0:Bo\nNA:x\n");
    sandbox.write(
        "meta/all.json",
        r#"{"missingValues": ["NA"], "fields": [{"name": "no", "decimalChar": ","}]}"#,
    );
    let run = describe(r#""encoding": "windows-1252", "dialect": {"delimiter": ":"}, "schema": "all.json""#);
    assert_eq!(warnings(&run.never_shows("not enforced")).0, 3);
    describe(r#""schema": {"fields": [{"name": "no", "format": "%m/%d/%Y"}]}"#)
        .says(&["not enforced", "another date format"]);
    describe(r#""dialect": {"header": false}"#).says(&["not enforced", "no header"]);

    describe(r#""title": "Shops""#);
    std::fs::remove_file(sandbox.path("meta/data/all.csv")).unwrap();
    sandbox.run(&["schema-rules=dirty"]).exits(1).says(&["can't read its reference"]);
}

#[test]
fn the_jobs_own_rule_goes_on_top() {
    let sandbox = job();
    sandbox.write("mine.csv", "shop\n5\n6\n");
    let own = ["columns.shop.references.path=mine.csv", "columns.code.unique=true", "dirty-data.max-rows=-1"];
    let run = sandbox.run(&own).ok().counts(4, 1);
    assert_eq!(warnings(&run), (2, r#"{"parent.references":1,"primaryKey":1}"#.into()));
}

#[test]
fn a_job_with_such_a_schema_never_begins_to_stop() {
    for harm in
        ["rm meta/shops.csv", "echo x >>meta/shops.csv", "echo other >meta/shops.csv", ": >meta/shops.csv"]
    {
        let sandbox = job();
        sandbox.shell(harm).run().ok();
        assert_eq!(warnings(&sandbox.run(&[]).ok().counts(5, 0).says(&["not enforced"])).0, 3, "{harm}");
    }
    let sandbox = job();
    let piped = sandbox.job().set(&["reader.path=-", "reader.type=csv"]).stdin(INPUT).run();
    piped.ok().counts(5, 0).says(&["not enforced", "\"parent\""]);
    sandbox.run(&["writer.path=meta/shops.csv"]).ok().counts(5, 0);
    sandbox
        .run(&["columns.code.type=json", "dirty-data.max-rows=-1"])
        .ok()
        .says(&["not enforced: unique of \"code\""]);
}

#[test]
fn a_run_from_before_its_keys_were_rules_is_resumed_and_replayed() {
    let sandbox = job();
    sandbox.write("in.csv", INPUT.replace("3,a,5", "3,a,x"));
    sandbox.run(&["schema-rules=off"]).stopped_by("max-rows");
    sandbox.job().args(&["--resume"]).set(&["dirty-data.max-rows=-1"]).run().ok().counts(4, 1);
    command(&sandbox, "replay", &["-D", "columns.shop.type=text"]).run().ok().counts(1, 0);
}
