//! Entries that were counted and aren't there, and entries of a run whose good rows aren't.

use dirtygate_tests::{MysqlServer, Sandbox, assert_has};

use super::{ANY_AMOUNT, command, edit, report, unresolved, use_table};
use crate::{COLUMNS, records, small_job};

#[test]
fn a_report_says_how_many_counted_entries_it_cannot_find() {
    let sandbox = Sandbox::with_job(COLUMNS, records(&"x.".repeat(100)));
    sandbox.run(&["dirty-data.max-rows=80"]).stopped_by("max-rows");
    std::fs::remove_file(sandbox.path("dirty.csv")).unwrap();
    assert_eq!(report(&sandbox, &[])["missing"], 80);
    assert_eq!(sandbox.job().args(&["--resume"]).run().ok().summary().collected, 100);

    let found = report(&sandbox, &[]);
    assert_eq!((found["dirty"].as_u64(), found["missing"].as_u64()), (Some(20), Some(80)));
    let run = command(&sandbox, "report", &["--html", "page.html"]).run().ok();
    assert_has(&run.stdout, &["80 more were counted and can't be found"]);
    assert_has(&sandbox.read("page.html"), &["be found"]);
    for call in [command(&sandbox, "export", &["--to", "fix.csv"]), command(&sandbox, "replay", &[])] {
        call.run().says(&["80 entries that were counted can't be found"]);
    }
}

#[test]
fn nothing_is_missing_of_runs_that_are_superseded_resolved_or_filtered_out() {
    let sandbox = small_job();
    sandbox.run(&[]).ok();
    std::fs::remove_file(sandbox.path("dirty.csv")).unwrap();
    sandbox.run(&[]).ok();
    command(&sandbox, "replay", &["-D", ANY_AMOUNT]).run().exits(5).counts(1, 1);
    for flags in [&[][..], &["--source", "other.csv"], &["--since", "2999-01-01"]] {
        assert_eq!(report(&sandbox, flags)["missing"], 0, "{flags:?}");
    }
}

#[test]
fn the_entries_of_a_rolled_back_load_are_left_out_and_then_superseded() {
    let (server, sandbox) = (MysqlServer::start(), Sandbox::with_job(COLUMNS, records(".xx.x")));
    server.execute("CREATE TABLE dst (id INT, amount TEXT)");
    use_table(&sandbox, &server, "clean.csv", "dst");
    edit(&sandbox, "job.toml", "[writer]", "[writer]\natomic = true");
    sandbox.run(&["dirty-data.max-rows=2"]).stopped_by("max-rows");

    assert_eq!(report(&sandbox, &[])["rolled_back"], 2, "a report shows why the load stopped");
    command(&sandbox, "export", &["--to", "fix.csv"])
        .run()
        .ok()
        .says(&["2 entries are left out", "rolled back"]);
    assert_eq!(sandbox.rows("fix.csv").len(), 1);
    command(&sandbox, "replay", &["-D", ANY_AMOUNT]).run().counts(0, 0);

    sandbox.write("in.csv", records("....x"));
    sandbox.run(&[]).ok().counts(4, 1);
    assert_eq!(unresolved(&sandbox, &[]), 1);
    command(&sandbox, "replay", &["-D", ANY_AMOUNT]).run().ok().counts(1, 0);
    assert_eq!(server.query::<u64>("SELECT id FROM dst ORDER BY id"), [1, 2, 3, 4, 5]);
}

#[test]
fn a_file_run_that_was_given_up_is_superseded_by_the_corrected_input() {
    let sandbox = Sandbox::with_job(COLUMNS, records(".xx."));
    sandbox.run(&["dirty-data.max-rows=2"]).stopped_by("max-rows");
    sandbox.write("in.csv", records("...."));
    sandbox.run(&["writer.path=other.csv"]).ok();
    command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT, "writer.path=other.csv"]).run().ok().counts(0, 0);
    assert_eq!(sandbox.read("other.csv"), records("...."));
}

#[test]
fn a_dry_run_into_a_table_says_what_only_the_server_can_check() {
    let (server, sandbox) = (MysqlServer::start(), Sandbox::with_job(COLUMNS, "id,amount\n1,1.00\n1,2.00\n"));
    server.execute("CREATE TABLE dst (id INT PRIMARY KEY, amount TEXT)");
    use_table(&sandbox, &server, "clean.csv", "dst");
    let run = sandbox.job().args(&["--dry-run"]).run().ok().counts(2, 0);
    run.says(&["only the server can check", "duplicate keys"]);
}
