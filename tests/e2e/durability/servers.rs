//! The server dies in the middle of a job.

use dirtygate_tests::{Background, MysqlServer, Proxy};

use super::{IMPATIENT, Load, TABLE};
use crate::record_numbers;

const TO_TABLE: &str = "dirty-data.output-type=mysql";
/// A server as MariaDB ships and as MySQL does, and the statement that commits the collector's entries on it.
const COLLECTORS_COMMITS: [(&str, &str); 2] =
    [("--local-infile=1", "\x03COMMIT"), ("--local-infile=0", "\x03INSERT INTO")];

/// The proxy can't see into TLS.
fn through(proxy: &Proxy, section: &str) -> [String; 1] {
    [format!("{section}.url=mysql://127.0.0.1:{}/shop?sslMode=DISABLED", proxy.port)]
}

fn crash_before_the_reply(server: &mut MysqlServer, proxy: &Proxy, job: &mut Background) {
    job.until("a reply is lost", |_| proxy.is_cut());
    server.restart();
    proxy.mend();
}

#[test]
fn a_job_goes_on_while_the_collectors_server_is_killed_and_restarted() {
    let (mut server, load) = (MysqlServer::start(), Load::new(20_000, 0.1));
    let settings = [TO_TABLE, "reader.path=-", "dirty-data.batch-size=100"];
    let mut job = load.sandbox.job().set(&settings).set(&server.settings("dirty-data.jdbc")).spawn();
    let input = load.sandbox.bytes("orders.csv");
    let (first, rest) = input.split_at(input.len() / 2);
    job.send(first);
    job.until("entries are stored", |_| server.count(TABLE) > 0);
    server.kill();
    job.send(rest);
    job.until("entries are spooled", |_| !load.segments().is_empty());
    server.restart();
    load.assert_counts(job.finish().says(&["is back"]));
    assert!(load.sandbox.bytes("clean.csv") == load.clean);
    assert_eq!(record_numbers(&server.entries(TABLE)), load.spoiled);
}

#[test]
fn entries_whose_commit_was_never_confirmed_are_stored_once() {
    for (option, commit) in COLLECTORS_COMMITS {
        let (mut server, load) = (MysqlServer::start_with(&[option]), Load::new(20_000, 0.1));
        let proxy = Proxy::start(server.port);
        proxy.lose_reply_to(commit, 1);
        let job = load.sandbox.job().set(&[TO_TABLE, "dirty-data.batch-size=100"]);
        let mut job =
            job.set(&server.settings("dirty-data.jdbc")).set(&through(&proxy, "dirty-data.jdbc")).spawn();
        crash_before_the_reply(&mut server, &proxy, &mut job);
        load.assert_counts(job.finish());
        assert_eq!(record_numbers(&server.entries(TABLE)), load.spoiled);
    }
}

#[test]
fn the_seven_column_table_gets_each_entry_at_least_once() {
    for (option, commit) in COLLECTORS_COMMITS {
        let (server, load) = (MysqlServer::start_with(&[option]), Load::new(2000, 0.1));
        server.execute(&format!(
            "CREATE TABLE {TABLE} (job_id TEXT, job_name TEXT, operator_name TEXT, dirty_data TEXT, \
             error_message TEXT, field_name TEXT, create_time TIMESTAMP(6))"
        ));
        let proxy = Proxy::start(server.port);
        proxy.lose_reply_to(commit, 0);
        let job = load.sandbox.job().set(&[TO_TABLE]).set(&server.settings("dirty-data.jdbc"));
        let mut job = job.set(&through(&proxy, "dirty-data.jdbc")).spawn();
        job.until("a reply is lost", |_| proxy.is_cut());
        proxy.mend();
        load.assert_counts(job.finish());
        let distinct: Vec<String> = server.query(&format!("SELECT DISTINCT BINARY dirty_data FROM {TABLE}"));
        assert_eq!(distinct.len(), load.spoiled.len());
    }
}

#[test]
fn rows_are_written_once_if_the_server_dies_before_a_commit_or_before_its_reply() {
    let (mut server, load) = (MysqlServer::start(), Load::new(20_000, 0.03));
    let (settings, proxy) = (load.write_to_table(&server), Proxy::start(server.port));
    // A row's text is in a statement that is yet to be committed; 3 marks a whole statement.
    for request in ["@example.com", "\x03COMMIT"] {
        proxy.lose_reply_to(request, 2);
        let mut job = load.sandbox.job().set(&settings).set(&through(&proxy, "writer")).spawn();
        crash_before_the_reply(&mut server, &proxy, &mut job);
        load.assert_counts(job.finish());
        load.assert_loaded(&server);
        server.execute("TRUNCATE orders");
    }
}

#[test]
fn a_load_that_gave_up_on_an_unconfirmed_commit_is_refused_until_it_is_resumed() {
    let (server, load) = (MysqlServer::start(), Load::new(20_000, 0.03));
    let (settings, proxy) = (load.write_to_table(&server), Proxy::start(server.port));
    let job = || load.sandbox.job().set(&settings).set(&through(&proxy, "writer"));
    proxy.lose_reply_to("\x03COMMIT", 2);
    job().set(&[IMPATIENT]).run().exits(1);
    proxy.mend();
    job().run().exits(2).says(&["half done", "--resume", "--restart"]);
    load.assert_counts(job().args(&["--resume"]).run());
    load.assert_loaded(&server);
    assert_eq!(record_numbers(&load.sandbox.entries()), load.spoiled);
}
