//! Values that must stay hidden.

use std::os::unix::fs::PermissionsExt;

use dirtygate_tests::{MysqlServer, Sandbox, assert_has};

use crate::fixing::command;

const SECRET: &str = "s3cr3t";

/// Jobs in which every record is dirty and holds `SECRET`, with the number of records.
fn jobs(mask: &str) -> [(Sandbox, u64); 2] {
    let csv: [&[u8]; 9] = [
        b"x,s3cr3t",
        b"1,s3cr3t-is-too-long",
        b"x,\"s3cr3t\n\"\"\"",
        b"s3cr3t",
        b"1,2,s3cr3t",
        b"1,\"s3cr3t\" x",
        b"1,s3cr3t\xff",
        &b"s3cr3t".repeat(50),
        b"1,\"s3cr3t",
    ];
    let json = [
        r#"{"id":"x","user":{"pin":"s3cr3t"}}"#,
        r#"{"id":1,"USER":{"Pin":"s3cr3t\u0020is too long"}}"#,
        r#"{"id":1,"user":{"pin":{"s3cr3t":["s3cr3t"]}}}"#,
        r#"{"id":1,"user":{"pin":"1","pin":"s3cr3t"}}"#,
        r#"{"id":1,"user":[{"pin":"s3cr3t"}]}"#,
        r#"{"id":"x","user.pin":"s3cr3t"}"#,
        r#"{"id":1,"user":{"pin":s3cr3t}}"#,
        r#"["s3cr3t"]"#,
    ];
    let csv_input = [b"id,user.pin\n".to_vec(), csv.join(&b'\n')].concat();
    [("csv", csv_input, csv.len()), ("jsonl", json.join("\n").into(), json.len())].map(
        |(kind, input, count)| {
            let columns = format!("id = 'int'\n'user.pin' = {{ type = 'varchar(9)', mask = '{mask}' }}");
            let sandbox = Sandbox::with_job(&columns, input);
            let reader = format!("[reader]\ntype = '{kind}'\nmax-record-bytes = 200");
            sandbox.write("job.toml", sandbox.read("job.toml").replace("[reader]", &reader));
            (sandbox, count as u64)
        },
    )
}

#[test]
fn a_masked_value_is_in_no_log_and_no_summary() {
    for (sandbox, count) in ["logs", "all"].into_iter().flat_map(jobs) {
        for collector in ["dirty-data.output-type=default", "dirty-data.output-type=log"] {
            sandbox.run(&[collector]).ok().counts(0, count).says(&["***"]).never_shows(SECRET);
        }
        for limit in 1..=count {
            sandbox.run(&[&format!("dirty-data.max-rows={limit}")]).exits(3).never_shows(SECRET);
        }
    }
}

#[test]
fn mask_logs_leaves_the_stored_entry_whole() {
    for (sandbox, _) in jobs("logs") {
        sandbox.run(&[]).ok().never_shows(SECRET);
        assert!(sandbox.entries().iter().all(|entry| entry.dirty_data.contains(SECRET)));
    }
}

#[test]
fn mask_all_keeps_the_value_from_collectors_and_raw_bytes() {
    let server = MysqlServer::start();
    for (sandbox, count) in jobs("all") {
        let job =
            sandbox.job().set(&["dirty-data.output-type=csv,mysql"]).set(&server.settings("dirty-data.jdbc"));
        assert_eq!(job.run().ok().summary().unrecoverable, count);
        for entries in [sandbox.entries(), server.entries("chunjun_dirty_data")] {
            assert!(entries.len() as u64 >= count && !format!("{entries:?}").contains(SECRET), "{entries:?}");
            assert!(entries.iter().all(|entry| entry.raw_base64.is_empty()));
        }
    }
}

#[test]
fn only_the_masked_value_is_hidden_unless_the_record_cannot_be_split() {
    let [(sandbox, _), _] = jobs("all");
    sandbox.run(&[]).ok();
    let stored = Vec::from_iter(sandbox.entries().into_iter().map(|entry| entry.dirty_data));
    assert_eq!(stored, ["x,***", "1,***", "x,***", "***", "***", "***", "***", "***", "***"]);
}

#[test]
fn mask_all_keeps_the_value_from_the_spool() {
    for (mask, is_kept) in [("logs", true), ("all", false)] {
        for (sandbox, _) in jobs(mask) {
            let run = sandbox.run(&["dirty-data.csv.path=/dev/full", "dirty-data.retry-for=0s"]);
            assert!(run.never_shows(SECRET).summary().pending > 0);
            sandbox.shell(&format!("grep -rq {SECRET} .dirtygate")).run().exits(i32::from(!is_kept));
        }
    }
}

#[test]
fn clean_output_is_never_masked() {
    let input = "pin\ns3cr3t\n";
    assert_eq!(super::sift("pin = { type = 'text', mask = 'all' }", input, &[]).0, input);
}

const CARD: &str = "4111111111111111";

/// All that the forms of `report` show.
fn reports(sandbox: &Sandbox, flags: &[&str]) -> String {
    let forms = [&[][..], &["--json"], &["--html", "-"]];
    forms.map(|form| command(sandbox, "report", flags).args(form).run().ok().stdout).concat()
}

#[test]
fn what_is_inside_a_masked_object_is_masked_keys_and_all() {
    let input = [
        format!(r#"{{"id":1,"card":{{"number":"{CARD}x"}}}}"#),
        format!(r#"{{"id":"x","card":{{"number":{CARD}}}}}"#),
        format!(r#"{{"id":"x","card":{{"number":1,"{CARD}":{{"{CARD}":true}}}}}}"#),
    ];
    let columns = "id = 'int'\ncard = { type = 'json', mask = 'all' }\n'card.number' = 'bigint'";
    let sandbox = Sandbox::with_job(columns, input.join("\n"));
    sandbox.write("job.toml", sandbox.read("job.toml").replace("[reader]", "[reader]\ntype = 'jsonl'"));
    sandbox.run(&["dirty-data.output-type=csv,log"]).ok().counts(0, 3).never_shows(CARD);
    let shown = sandbox.read("dirty.csv") + &reports(&sandbox, &[]);
    assert!(!shown.contains(CARD), "{shown}");
}

#[test]
fn a_value_of_a_masked_pattern_is_hidden_in_whichever_cell_it_lands() {
    let columns = r"id = 'int'
        card = { type = 'text', mask = 'logs', pattern = '\d{16}' }
        amount = 'decimal(10,2)'";
    let input = format!("id,name,card,amount\n1,Ivy,Lee,{CARD}\n2,{CARD},9.50,\n3,Sam,Roy,{CARD},1.00\n");
    let sandbox = Sandbox::with_job(columns, input);
    sandbox.run(&["dirty-data.output-type=csv,log"]).ok().counts(0, 3).never_shows(CARD);
    let shown = reports(&sandbox, &[]);
    assert!(!shown.contains(CARD) && shown.contains("Ivy"), "{shown}");
}

#[test]
fn a_report_with_no_values_has_the_faults_and_none_of_the_data() {
    let input = format!("id,name\n{SECRET},{SECRET}\n1,{SECRET},{SECRET}\n2,\"{SECRET}\" {SECRET}\n");
    let sandbox = Sandbox::with_job("id = 'int'", input);
    sandbox.run(&[]).ok().counts(0, 3);
    let shown = reports(&sandbox, &["--no-values"]);
    assert!(!shown.contains(SECRET), "{shown}");
    assert_has(&shown, &["in.csv line 2", "\"field\": \"id\""]);
}

#[test]
fn a_file_that_holds_values_masked_in_logs_is_its_owners_alone() {
    for is_there_already in [false, true] {
        let sandbox = Sandbox::with_job("id = 'int'", format!("id,pin\nx,{SECRET}\n"));
        let run = |keys: &str| sandbox.shell(&format!("umask 022; dirtygate run job.toml {keys}")).run().ok();
        let mode = || sandbox.path("dirty.csv").metadata().unwrap().permissions().mode() & 0o777;
        if is_there_already {
            run("");
            assert_eq!(mode(), 0o644);
        }
        run("-D columns.pin.type=text -D columns.pin.mask=logs");
        assert_eq!(mode(), 0o600);
    }
}
