//! URLs, TLS and signing in, for the reader, the writer and the collector alike.

use std::path::Path;

use dirtygate_tests::{MysqlServer, Run, Sandbox};
use serde_json::json;

use super::{IMPATIENT, job, server};

const SECTIONS: [&str; 3] = ["reader", "writer", "dirty-data.jdbc"];
const TABLES: &str =
    "CREATE TABLE src (id TEXT); INSERT INTO src VALUES ('1'), ('x'); CREATE TABLE dst (id INT)";

/// Copies two rows, one of them dirty, with all three connections made from `url` alone.
fn copy_by(url: &str) -> Run {
    let sandbox = job("table = 'src'", "table = 'dst'");
    let urls = SECTIONS.map(|section| format!("{section}.url={url}"));
    sandbox.job().set(&urls).set(&["dirty-data.output-type=mysql", IMPATIENT]).run()
}

#[test]
fn a_jdbc_url_works_as_it_was_pasted() {
    let server = server(&[], &[TABLES, "CREATE USER ada@'127.0.0.1' IDENTIFIED BY 'p+w#1@x'"]);
    server.execute("GRANT ALL ON shop.* TO ada@'127.0.0.1'");
    let place = format!("127.0.0.1:{}/shop", server.port);
    for url in [
        format!("mysql://ada:p+w%231%40x@{place}"),
        format!("jdbc:mariadb://{place}?user=ada&password=p+w#1@x"),
        format!(
            " jdbc:mysql://{place}?useSSL=false&amp;user=ada&amp;password=p+w%231@x&amp;autoReconnect=true"
        ),
        format!(
            "jdbc:mysql://{place}?useUnicode=true&characterEncoding=UTF-8&serverTimezone=GMT%2B8&user=ada&\
             zeroDateTimeBehavior=convertToNull&allowPublicKeyRetrieval=true&tinyInt1isBit=false&password=p+w%231@x"
        ),
    ] {
        assert_eq!(copy_by(&url).ok().counts(1, 1).summary().collected, 1);
    }
    let run = copy_by(&format!("jdbc:mysql://{place}?user=ada&password=not-the-one"));
    assert_ne!(run.says(&["Access denied"]).never_shows("not-the-one").code, 0);
}

/// A server whose certificate is from the authority `ca.pem` in the sandbox, and not from `other.pem`.
fn server_with_tls() -> (MysqlServer, Sandbox) {
    let keys = Sandbox::new();
    let script = "new() { openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
        new ca && new other && new db -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    keys.shell(script).run().ok();
    let path = |name: &str| keys.path(name).display().to_string();
    let options = [format!("--ssl-cert={}", path("db.pem")), format!("--ssl-key={}", path("db.key"))];
    (server(&[&options[0], &options[1]], &[TABLES]), keys)
}

fn server_without_tls() -> MysqlServer {
    server(&[if MysqlServer::is_mysql() { "--tls-version=" } else { "--skip-ssl" }], &[TABLES])
}

fn url_with(server: &MysqlServer, parameters: &str) -> String {
    format!("{}?user=gate&password={}&{parameters}", server.url(), MysqlServer::PASSWORD)
}

/// Runs the copy three times, with `parameters` in the URL of one connection each time.
fn copy_with(server: &MysqlServer, parameters: &str, system_authority: &Path) -> [Run; 3] {
    SECTIONS.map(|chosen| {
        let url = |section| url_with(server, if section == chosen { parameters } else { "" });
        let sandbox = job("table = 'src'", "table = 'dst'");
        let job = sandbox.job().set(&SECTIONS.map(|section| format!("{section}.url={}", url(section))));
        job.set(&["dirty-data.output-type=mysql", IMPATIENT]).env("SSL_CERT_FILE", system_authority).run()
    })
}

#[track_caller]
fn assert_all_refused(runs: [Run; 3], words: &[&str]) {
    for run in runs {
        assert_ne!(run.says(words).never_shows("retrying").code, 0);
    }
}

#[test]
fn ssl_ca_replaces_the_systems_authorities() {
    let (server, keys) = server_with_tls();
    let (ca, other) = (keys.path("ca.pem"), keys.path("other.pem"));
    let only = |file: &Path| format!("sslCa={}", file.display());
    assert_all_refused(copy_with(&server, &only(&other), &ca), &["certificate"]);
    assert_all_refused(copy_with(&server, &only(&keys.path("ca.key")), &ca), &["ca.key", "no certificate"]);
    assert_all_refused(copy_with(&server, &only(&keys.path("none.pem")), &ca), &["none.pem"]);
    for (parameters, system) in [(only(&ca), &other), ("sslMode=VERIFY_CA".into(), &ca)] {
        for run in copy_with(&server, &parameters, system) {
            assert_eq!(run.ok().summary().collected, 1);
        }
    }
}

#[test]
fn a_demand_for_tls_is_met_or_refused_however_it_is_spelt() {
    let (server, nowhere) = (server_without_tls(), Path::new("none.pem"));
    for parameters in [
        "useSSL=true",
        "useSSL=yes",
        "requireSSL=YES",
        "useSSL=false&requireSSL=true",
        "verifyServerCertificate=yes",
    ] {
        assert_all_refused(copy_with(&server, parameters, nowhere), &["sslMode=PREFERRED"]);
    }
    assert_all_refused(copy_with(&server, "requireSSL=ture", nowhere), &["requireSSL"]);
    copy_by(&url_with(&server, "useSSL=true&sslMode=PREFERRED")).ok().counts(1, 1);
}

#[test]
fn chunjuns_properties_count_as_the_urls_parameters_do() {
    let (plain, (secure, _keys)) = (server_without_tls(), server_with_tls());
    for (server, properties, refusal) in [
        (&plain, json!({"requireSSL": "true"}), Some("sslMode=PREFERRED")),
        (&secure, json!({"useSSL": true, "verifyServerCertificate": true}), Some("certificate")),
        (&secure, json!({"useSSL": true, "requireSSL": true, "cachePrepStmts": "a&sslMode=none"}), None),
    ] {
        for chosen in ["reader", "writer"] {
            let end = |end: &str, table: &str| {
                let connection = json!({"jdbcUrl": url_with(server, "useSSL=false"), "table": [table]});
                let properties = (end == chosen).then_some(&properties);
                let parameter =
                    json!({"connection": [connection], "column": ["id"], "properties": properties});
                json!({"name": format!("mysql{end}"), "parameter": parameter})
            };
            let content = json!({"reader": end("reader", "src"), "writer": end("writer", "dst")});
            let sandbox = Sandbox::new();
            sandbox.write("job.json", json!({"job": {"content": [content]}}).to_string());
            let run = sandbox.dirtygate(&["-job", "job.json"]).set(&["dirty-data.max-rows=-1"]).run();
            match refusal {
                Some(words) => run.exits(1).says(&[words]),
                None => run.ok().counts(1, 1),
            };
        }
    }
}

#[test]
fn a_parameter_that_would_matter_and_is_not_followed_draws_a_warning() {
    let (server, _keys) = server_with_tls();
    let parameters = "serverTimezone=UTC&sessionVariables=foreign_key_checks=0&tlsVersions=TLSv1.3&\
                      sslMode=REQUIRED&verifyServerCertificate=true&useUnicode=true&tinyInt1isBit=false";
    let mut run =
        copy_by(&url_with(&server, parameters)).ok().never_shows("useUnicode").never_shows("tinyInt");
    for key in ["reader.url", "writer.url", "jdbc.url"] {
        for name in ["sessionVariables", "tlsVersions", "verifyServerCertificate"] {
            run = run.says(&[&format!("{key} has {name}")]);
        }
    }
    run.says(&["reader.url has serverTimezone", "writer.url has serverTimezone", "time-zone"]);
}

#[test]
fn tls_is_used_and_verified_as_the_url_demands() {
    let (server, keys) = server_with_tls();
    server.execute("ALTER USER gate@'127.0.0.1' REQUIRE SSL");
    let path = |name: &str| keys.path(name).display().to_string();
    for (parameters, works) in [
        (String::new(), true),
        ("useSSL=true&verifyServerCertificate=false".into(), true),
        (format!("sslMode=VERIFY_CA&sslCa={}", path("ca.pem")), true),
        (format!("sslMode=VERIFY_CA&sslCa={}", path("other.pem")), false),
        (format!("sslMode=VERIFY_IDENTITY&sslCa={}", path("ca.pem")), false),
        ("useSSL=false".into(), false),
    ] {
        let run = copy_by(&url_with(&server, &parameters));
        assert_eq!((run.code == 0, run.summary().collected), (works, works.into()), "{run}");
    }
}

/// MariaDB has no `caching_sha2_password`, and signs in by its own default.
#[test]
fn the_servers_default_sign_in_works_with_a_cold_cache_and_no_tls() {
    let server = server(&[], &[TABLES]);
    let plugin = if MysqlServer::is_mysql() { "caching_sha2_password" } else { "mysql_native_password" };
    assert_eq!(server.query::<String>("SELECT plugin FROM mysql.user WHERE user = 'gate'"), [plugin]);
    for mode in ["DISABLED", "PREFERRED"] {
        server.execute("FLUSH PRIVILEGES");
        let url = format!("{}?user=gate&password={}&sslMode={mode}", server.url(), MysqlServer::PASSWORD);
        copy_by(&url).ok().counts(1, 1);
    }
}
