//! What a report says, and what it keeps to itself.

use dirtygate_tests::{MysqlServer, Sandbox, assert_has};
use serde_json::{Value, json};

use super::{account, command, edit, groups, job, report, use_collector, use_table};
use crate::{COLUMNS, small_job};

/// Each suggestion of a report once, with how many records it clears.
fn suggestions(sandbox: &Sandbox) -> Vec<(String, u64)> {
    let found = report(sandbox, &[]);
    let all = found["groups"].as_array().unwrap().iter().flat_map(|group| group["suggestions"].as_array());
    let pair = |one: &Value| (one["change"].as_str().unwrap().into(), one["clears"].as_u64().unwrap());
    Vec::from_iter(std::collections::BTreeSet::from_iter(all.flatten().map(pair)))
}

/// Asserts that no form of the report holds `secret`, and that each holds `shown`.
#[track_caller]
fn assert_hides(sandbox: &Sandbox, secret: &str, shown: &str) {
    for flags in [&["--html", "page.html"][..], &["--json"]] {
        assert_has(&command(sandbox, "report", flags).run().ok().never_shows(secret).stdout, &[shown]);
    }
    let page = sandbox.read("page.html");
    assert!(page.contains(shown) && !page.contains(secret), "{page}");
}

#[test]
fn faults_are_grouped_largest_first_and_a_run_ends_with_the_top_three() {
    let input = "id,amount\n1,bad\n2,bad\nx,worse\n4,bad\n5,bad\n,1\n,2\n,3\ny,1\n9,1.234\n10,1\n";
    let sandbox = Sandbox::with_job(COLUMNS, input);
    let run = sandbox.run(&[]).ok();
    let closing: Vec<_> = run.stderr.lines().skip_while(|line| !line.contains("finished")).skip(1).collect();
    // A run counts each record by its first fault, and a report by all of them.
    assert_eq!(closing.len(), 3, "{run}");
    assert_has(closing[0], &["4  amount (type)"]);
    assert_has(closing[1], &["3  id (null)"]);
    assert_has(closing[2], &["2  id (type)"]);

    let found = report(&sandbox, &[]);
    assert_eq!(groups(&found), ["amount type 5", "id null 3", "id type 2", "amount range 1"]);
    let values = json!([{"value": "bad", "count": 4}, {"value": "worse", "count": 1}]);
    assert_eq!((&found["dirty"], &found["groups"][0]["values"]), (&json!(10), &values));
    let text = command(&sandbox, "report", &[]).run().ok().stdout;
    assert_has(&text, &["10 unresolved", "amount  type  5 (50.0%)", "\"bad\" ×4", "in.csv line 4: x,worse"]);
}

#[test]
fn a_common_value_is_found_among_thousands_that_come_first() {
    let value = |at: u32| if at > 3000 && at.is_multiple_of(2) { "often".into() } else { format!("x{at}") };
    let rows: String = (0..8000).map(|at| format!("1,{}\n", value(at))).collect();
    let sandbox = Sandbox::with_job(COLUMNS, format!("id,amount\n{rows}"));
    sandbox.run(&[]).ok();
    assert_eq!(report(&sandbox, &[])["groups"][0]["values"][0]["value"], "often");
}

#[test]
fn a_suggestion_clears_as_many_records_as_it_says() {
    // The types of `a` and `b`, the input, and one of the suggestions with its count.
    let cases = [
        ("date", "int", "a,b\n03/05/2024,1\n04/05/2024,1\n04/05/2024,x\nsoon,1\n", "%d/%m/%Y", 2),
        ("timestamp", "int", "a,b\n03/05/2024 10:00:00,1\n", "%m/%d/%Y %H:%M:%S", 1),
        ("varchar(2) not null", "int", "a,b\nabc,1\n王王王王,1\n", "varchar(4) not null", 2),
        ("decimal(4,2)", "int", "a,b\n123.4,1\n1.2345,1\n", "decimal(7,4)", 2),
        ("int", "int", "a,b\n88888888888,1\n99999999999999999999999,1\n", "bigint", 1),
        ("int", "date", "a,b\nN/A,N/A\nN/A,\nNULL,\n", "N/A", 2),
        ("int", "text not null", "a,b\nN/A,x\nN/A,N/A\n", "N/A", 1),
        ("decimal", "decimal", "a,b\n\"12,50\",1\n\"1,5\",\"2,5\"\n\"12,50\",9.50\n", "mark = \",\"", 2),
        ("decimal", "decimal", "a;b\n1,250;1\n1,250;2,5\n1,250;2.5\n", "mark = \".\"", 2),
        ("int", "int", "{\"a\":\"N/A\",\"b\":1}\n", "", 0),
        ("decimal", "int", "{\"a\":\"12,50\",\"b\":1}\n", "mark = \",\"", 1),
        ("decimal", "decimal", "{\"a\":\"12,50\",\"b\":9.5}\n", "mark = \",\"", 1),
    ];
    for (a, b, input, expected, count) in cases {
        let name = if input.starts_with('{') { "in.jsonl" } else { "in.csv" };
        let columns = format!("a = {{ type = '{a}' }}\nb = '{b}'");
        let sandbox = job((name, input.as_bytes()), "", &columns, "clean.csv");
        sandbox.run(&[]).ok();
        let found = suggestions(&sandbox);
        let is_expected = |(change, clears): &(String, u64)| change.contains(expected) && *clears == count;
        assert!(count == 0 || found.iter().any(is_expected), "{input:?} gave {found:?}");
        for (change, clears) in found {
            let (key, value) = change.split_once(" = ").unwrap();
            let setting = format!("{key}={}", value.trim_matches('"'));
            let run = command(&sandbox, "replay", &["--dry-run", "-D", &setting]).run();
            assert_eq!(run.summary().written, clears, "{input:?}\n{run}");
        }
    }
}

#[test]
fn a_change_that_the_job_already_has_is_not_suggested() {
    let sandbox = Sandbox::with_job("a = 'date'", "a\n03/05/2024\n");
    sandbox.run(&[]).ok();
    edit(&sandbox, "job.toml", "'date'", "{ type = 'date', format = '%d/%m/%Y' }");
    assert_eq!(suggestions(&sandbox), []);
}

#[test]
fn nothing_is_suggested_for_a_value_that_was_never_stored() {
    let sandbox = Sandbox::with_job("a = { type = 'varchar(2)', mask = 'all' }", "a\nabcdefgh\n");
    sandbox.run(&[]).ok();
    assert_eq!(suggestions(&sandbox), []);
}

#[test]
fn a_table_reader_is_not_offered_a_file_readers_settings() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    server.execute("CREATE TABLE src (id INT PRIMARY KEY, amount TEXT)");
    server.execute("INSERT INTO src VALUES (1, 'N/A'), (2, '12,50'), (3, '1.234')");
    use_table(&sandbox, &server, "in.csv", "src");
    sandbox.run(&[]).ok().counts(0, 3);
    assert_eq!(suggestions(&sandbox), [("columns.amount.type = \"decimal(11,3)\"".into(), 1)]);
}

#[test]
fn chunjuns_own_table_is_reported_and_neither_exported_nor_replayed() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    server.execute(
        "CREATE TABLE chunjun_dirty_data (job_id VARCHAR(32), job_name VARCHAR(255), operator_name TEXT, \
         dirty_data TEXT, error_message TEXT, field_name VARCHAR(255), create_time TIMESTAMP(6))",
    );
    for field in ["'amount'", "'amount'", "NULL"] {
        server.execute(&format!(
            "INSERT INTO chunjun_dirty_data VALUES ('a1', 'Flink_Job', 'Sink: mysql', '+I(2,12.x0)', \
             'java.lang.NumberFormatException\\n\\tat java.math.BigDecimal', {field}, NOW())"
        ));
    }
    use_collector(&sandbox, "jdbc", &account(&server, "jdbc."));
    let found = report(&sandbox, &["--since", "1h", "--html", "page.html"]);
    assert_eq!(groups(&found), ["amount external 2", "null external 1"]);
    assert_eq!(found["groups"][0]["values"][0]["value"], "java.lang.NumberFormatException");
    assert_has(&sandbox.read("page.html"), &["When they came", "+I(2,12.x0)"]);
    for (name, flags) in [("export", &["--to", "fix.csv"][..]), ("replay", &[])] {
        command(&sandbox, name, flags).run().exits(2).says(&["can only be reported"]);
    }
    assert!(!sandbox.exists("fix.csv") && !sandbox.exists("clean.csv") && !sandbox.exists("clean.csv.part"));
}

#[test]
fn masks_hold_in_text_json_and_html() {
    let inputs: [(&str, &[u8]); 2] = [
        ("in.csv", b"id,card\nshown,SECRET\n2,SECRET\nSECRET\n4,5,SECRET\n5,\"SECRET\n6,SECRET\xff\n"),
        (
            "in.jsonl",
            b"{\"id\":\"shown\",\"card\":\"SECRET\"}\n{\"card\":{\"n\":\"SECRET\"}}\n{\"card\":\"SECRET\n\
              {\"card\":1,\"card\":\"SECRET\",\"id\":\"x\"}\n[\"SECRET\"]\n",
        ),
    ];
    for input in inputs {
        // The mask during the run, and during the report.
        for masks in [["logs"; 2], ["all"; 2], ["", "logs"]] {
            let card =
                |mask: &str| format!("card = {{ type = 'int', mask = '{mask}' }}").replace(", mask = ''", "");
            let sandbox = job(input, "", &format!("id = 'int'\n{}", card(masks[0])), "clean.csv");
            sandbox.run(&[]).ok();
            edit(&sandbox, "job.toml", &card(masks[0]), &card(masks[1]));
            assert_hides(&sandbox, "SECRET", "shown");
            command(&sandbox, "replay", &[]).run().exits(5).never_shows("SECRET");
        }
    }
}

#[test]
fn a_masked_value_in_a_servers_refusal_is_not_reported() {
    let columns = "id = 'int'\ncard = { type = 'text', mask = 'logs' }";
    let (server, sandbox) =
        (MysqlServer::start(), Sandbox::with_job(columns, "id,card\n1,SECRET\n2,SECRET\n"));
    server.execute("CREATE TABLE dst (id INT, card VARCHAR(20) UNIQUE)");
    use_table(&sandbox, &server, "clean.csv", "dst");
    sandbox.run(&[]).ok().counts(1, 1);
    assert_hides(&sandbox, "SECRET", "refused");
}

#[test]
fn a_report_sends_no_control_characters_to_the_terminal() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,amount\n1,\x1b[2Jgone\n");
    sandbox.run(&[]).ok();
    assert_hides(&sandbox, "\x1b", "gone");
}
