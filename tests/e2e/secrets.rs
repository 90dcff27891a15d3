//! Passwords appear in no output, and reach no other collector.

use dirtygate_tests::{MysqlServer, Sandbox, free_port};

use crate::{COLUMNS, INPUT, small_job};

const PASSWORD: &str = "fern-Ladder-93";

#[test]
fn a_wrong_job_does_not_quote_its_password() {
    let lines = [
        format!("jdbc.password = \"{PASSWORD}"),
        format!("jdbc.password = {PASSWORD}"),
        format!("jdbc.pasword = '{PASSWORD}'"),
        format!("jdbc.url = 'postgres://gate:{PASSWORD}@127.0.0.1:{}/shop'", free_port()),
    ];
    for line in lines {
        let sandbox = Sandbox::with_limits(COLUMNS, &line, INPUT);
        sandbox.run(&["dirty-data.output-type=mysql"]).exits(2).never_shows(PASSWORD);
    }
    let broken = format!("{{\"chunjun.dirty-data.jdbc.password\": \"{PASSWORD}\",");
    small_job().job().args(&["--conf-prop", &broken]).run().exits(2).never_shows(PASSWORD);
}

#[test]
fn a_warning_about_ignored_keys_does_not_quote_their_values() {
    let conf_prop = format!("{{\"security.ssl.key-password\": \"{PASSWORD}\"}}");
    let run = small_job().job().args(&["--conf-prop", &conf_prop]).run();
    run.ok().says(&["security.ssl.key-password"]).never_shows(PASSWORD);
}

#[test]
fn a_server_that_is_down_is_reported_without_the_password() {
    let address = format!("127.0.0.1:{}", free_port());
    let urls = [
        format!("mysql://gate:{PASSWORD}@{address}/shop"),
        format!("jdbc:mysql://{address}/shop?user=gate&password={PASSWORD}"),
    ];
    for url in urls {
        let url = format!("dirty-data.jdbc.url={url}");
        let run = small_job().run(&["dirty-data.output-type=mysql", "dirty-data.retry-for=100ms", &url]);
        run.exits(1).says(&[&address]).never_shows(PASSWORD);
    }
}

#[test]
fn a_password_is_not_shown_or_stored_whether_right_or_wrong() {
    let (server, sandbox) = (MysqlServer::start(), small_job());
    let job = || {
        sandbox.job().set(&server.settings("dirty-data.jdbc")).set(&["dirty-data.output-type=log,csv,mysql"])
    };
    job()
        .set(&[format!("dirty-data.jdbc.password={PASSWORD}")])
        .run()
        .exits(2)
        .says(&["denied"])
        .never_shows(PASSWORD);
    job().run().ok().counts(3, 2).never_shows(MysqlServer::PASSWORD);
    assert!(!format!("{:?}", server.entries("chunjun_dirty_data")).contains(MysqlServer::PASSWORD));
    // grep exits 1 when no file holds either.
    sandbox.shell(&format!("grep -r -e {PASSWORD} -e {} . ~", MysqlServer::PASSWORD)).run().exits(1);
}
