//! A feed into a table.

use dirtygate_tests::Proxy;

use super::{assert_quiet_day, day, feed, files, into_table};
use crate::fixing::{command, reported};
use crate::tables::{KEYED, KEYLESS, end, ids, server, through};

#[test]
fn a_rejected_file_leaves_no_row_however_many_batches_it_had() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    sandbox.write("inbox/a.csv", day(1..=30_000, 3));
    sandbox.write("inbox/b.csv", day(1..=2, 1));
    let run = sandbox.run(&[]).exits(3).counts(2, 4);
    assert_eq!(files(&run), ["a.csv rejected 0 3", "b.csv finished 2 1"]);
    assert_eq!((ids(&server), run.summary().skipped), (vec![1, 2], 30_000));
    assert_eq!(server.count("dirtygate_checkpoint"), 0);
}

#[test]
fn a_column_that_the_table_lacks_rejects_the_file_until_the_table_has_it() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    sandbox.write("inbox/a.csv", "id,v,note\n1,a,n\n");
    sandbox.run(&[]).exits(3).says(&["inbox/a.csv is rejected", "has no column \"note\""]);
    sandbox.run(&[]).ok().counts(0, 0);
    server.execute("ALTER TABLE dst ADD note TEXT");
    sandbox.run(&[]).ok().counts(1, 0);
}

#[test]
fn new_content_is_rejected_where_it_would_join_the_old_rows() {
    let counted = "CREATE TABLE counted (n INT AUTO_INCREMENT PRIMARY KEY, id INT, v TEXT)";
    let server = server(&[], &[KEYLESS, counted, "CREATE TABLE keyed (id INT PRIMARY KEY, v TEXT)"]);
    for (table, mode) in [("dst", "insert"), ("dst", "replace"), ("keyed", "insert"), ("counted", "update")] {
        server.execute(&format!("DELETE FROM {table}"));
        let sandbox = feed(&format!("{}\nmode = '{mode}'", end(&server, table)));
        sandbox.write("inbox/a.csv", day(1..=2, 1));
        sandbox.run(&[]).ok();
        sandbox.write("inbox/a.csv", day(1..=3, 0));
        sandbox.run(&[]).exits(3).says(&["run --reload inbox/a.csv"]);
        sandbox.run(&[]).ok().says(&["passed over"]);
        assert_eq!((server.count(table), reported(&sandbox, ["dirty"])), (2, [1]), "{table} {mode}");

        server.execute(&format!("DELETE FROM {table}"));
        sandbox.job().args(&["--reload", "inbox/a.csv"]).run().ok().counts(3, 0);
        assert_eq!((server.count(table), reported(&sandbox, ["dirty", "superseded"])), (3, [0, 1]));
        assert_quiet_day(&sandbox);
    }
}

#[test]
fn new_content_replaces_rows_by_their_key_with_a_warning() {
    let server = server(&[], &[KEYED]);
    for mode in ["replace", "update"] {
        server.execute("DELETE FROM dst");
        let sandbox = feed(&format!("{}\nmode = '{mode}'", end(&server, "dst")));
        sandbox.write("inbox/a.csv", day(1..=2, 1));
        sandbox.run(&[]).ok();
        sandbox.write("inbox/a.csv", "id,v\n2,new\n3,new\n");
        sandbox.run(&[]).ok().counts(2, 0).says(&["rows that were removed from it stay"]);
        assert_eq!(server.query::<String>("SELECT v FROM dst ORDER BY id"), ["v1", "new", "new"]);
        assert_eq!(reported(&sandbox, ["dirty", "superseded"]), [0, 1]);
    }
}

#[test]
fn a_file_that_was_empty_at_first_is_loaded_once_it_has_records() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    sandbox.write("inbox/a.csv", "");
    sandbox.run(&[]).ok().says(&["inbox/a.csv has no records"]);
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    sandbox.run(&[]).ok().counts(2, 0);
}

#[test]
fn a_writer_that_cannot_take_rows_back_is_refused() {
    let server = server(&[], &[KEYLESS, "CREATE TABLE plain (id INT, v TEXT) ENGINE = MyISAM"]);
    let sandbox = into_table(&server);
    sandbox.write("inbox/a.csv", day(1..=2, 0));
    for (setting, words) in [
        ("writer.pre-sql=DELETE FROM dst", "writer.pre-sql can't be used with reader.each-file"),
        ("writer.post-sql=DO 1", "writer.post-sql can't be used with reader.each-file"),
        ("writer.table=plain", "reader.each-file needs an InnoDB table"),
        ("writer.table=absent", "no such table"),
    ] {
        sandbox.run(&[setting]).exits(2).says(&[words]);
    }
    sandbox.run(&[]).ok().counts(2, 0);
}

#[test]
fn a_commit_whose_reply_is_lost_blames_no_file_and_doubles_none() {
    let server = server(&[], &[KEYLESS]);
    let (sandbox, proxy) = (into_table(&server), Proxy::start(server.port));
    sandbox.write("inbox/a.csv", day(1..=2, 1));
    sandbox.write("inbox/b.csv", day(3..=4, 0));
    proxy.lose_reply_to("COMMIT", 0);
    let job = || sandbox.job().set(&through(&proxy, "writer")).set(&["dirty-data.retry-for=100ms"]);
    assert_eq!(files(&job().run().exits(1)), ["a.csv failed 0 1"]);
    proxy.mend();
    assert_eq!(files(&job().run().ok()), ["a.csv finished 2 1", "b.csv finished 2 0"]);
    assert_eq!((ids(&server), reported(&sandbox, ["dirty", "rolled_back"])), (vec![1, 2, 3, 4], [1, 0]));
}

#[test]
fn a_file_that_is_moved_or_compressed_stays_the_same_file() {
    let server = server(&[], &[KEYLESS]);
    let moves = [
        ("mv inbox disk && ln -s disk inbox", "inbox/a.csv"),
        ("mv inbox/a.csv kept.csv && ln -s ../kept.csv inbox/a.csv", "inbox/a.csv"),
        ("mv inbox incoming && sed -i s/inbox/incoming/ job.toml", "incoming/a.csv"),
        ("gzip inbox/a.csv", "inbox/a.csv"),
    ];
    for (script, path) in moves {
        server.execute("DELETE FROM dst");
        let sandbox = into_table(&server);
        sandbox.write("inbox/a.csv", day(1..=2, 1));
        sandbox.run(&[]).ok();
        sandbox.shell(script).run().ok();
        assert_quiet_day(&sandbox);
        sandbox.write(path, day(1..=3, 0));
        sandbox.run(&[]).exits(3).says(&["--reload"]);

        server.execute("DELETE FROM dst");
        sandbox.job().args(&["--reload", path]).run().ok();
        sandbox.shell("touch in*/*").run().ok();
        assert_quiet_day(&sandbox);
        assert_eq!(
            (ids(&server), reported(&sandbox, ["dirty", "superseded"])),
            (vec![1, 2, 3], [0, 1]),
            "{script}"
        );
    }
}

#[test]
fn a_copy_never_brings_back_rows_that_a_correction_has_replaced() {
    let server = server(&[], &[KEYED]);
    let sandbox = feed(&format!("{}\nmode = 'replace'", end(&server, "dst")));
    sandbox.write("inbox/a.csv", "id,v\n1,old\n");
    sandbox.write("inbox/b.csv", "id,v\n1,old\n");
    sandbox.run(&[]).ok();
    sandbox.write("inbox/a.csv", "id,v\n1,new\n");
    sandbox.run(&[]).ok();
    sandbox.set_time("inbox/b.csv", 1_700_000_000);
    assert_quiet_day(&sandbox);
    assert_eq!(server.query::<String>("SELECT v FROM dst"), ["new"]);
}

#[test]
fn a_file_that_is_read_again_after_a_failure_has_its_faults_counted_once() {
    let server = server(&[], &[KEYLESS]);
    let sandbox = into_table(&server);
    sandbox.write("inbox/a.csv", day(1..=4, 0));
    sandbox.write("inbox/b.csv", day(5..=7, 1));
    sandbox.write("store", "");
    sandbox.run(&["dirty-data.csv.path=store/dirty.csv", "dirty-data.retry-for=50ms"]).exits(1);
    sandbox.run(&[]).ok().counts(3, 1);
    let page = command(&sandbox, "report", &["--html", "-"]).run().ok().stdout;
    assert!(page.contains("</div><b>25.00%</b>") && !page.contains("50.00%"), "{page}");
}
