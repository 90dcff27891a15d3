//! URLs, TLS and signing in, for the reader, the writer and the collector alike.

use dirtygate_tests::{MysqlServer, Run, Sandbox};

use super::{IMPATIENT, job, server};

const TABLES: &str =
    "CREATE TABLE src (id TEXT); INSERT INTO src VALUES ('1'), ('x'); CREATE TABLE dst (id INT)";

/// Copies two rows, one of them dirty, with all three connections made from `url` alone.
fn copy_by(url: &str) -> Run {
    let sandbox = job("table = 'src'", "table = 'dst'");
    let urls = ["reader", "writer", "dirty-data.jdbc"].map(|section| format!("{section}.url={url}"));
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

#[test]
fn tls_is_used_and_verified_as_the_url_demands() {
    let keys = Sandbox::new();
    let script = "new() { openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
        new ca && new other && new db -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    keys.shell(script).run().ok();
    let path = |name: &str| keys.path(name).display().to_string();
    let options = [format!("--ssl-cert={}", path("db.pem")), format!("--ssl-key={}", path("db.key"))];
    let server = server(&[&options[0], &options[1]], &[TABLES, "ALTER USER gate@'127.0.0.1' REQUIRE SSL"]);
    for (parameters, works) in [
        (String::new(), true),
        ("useSSL=true&verifyServerCertificate=false".into(), true),
        (format!("sslMode=VERIFY_CA&sslCa={}", path("ca.pem")), true),
        (format!("sslMode=VERIFY_CA&sslCa={}", path("other.pem")), false),
        (format!("sslMode=VERIFY_IDENTITY&sslCa={}", path("ca.pem")), false),
        ("useSSL=false".into(), false),
    ] {
        let run =
            copy_by(&format!("{}?user=gate&password={}&{parameters}", server.url(), MysqlServer::PASSWORD));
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
