//! Turns a `mysql://` or JDBC URL into a connection.

use std::path::PathBuf;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Error, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use url::Url;

/// How much of TLS is demanded, named as in Connector/J's `sslMode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tls {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

/// Where a server is and how to sign in. It has no `Debug`, since it holds a password.
#[derive(Clone)]
pub struct Server {
    host: String,
    port: u16,
    /// The account.
    pub username: Option<String>,
    /// Its password.
    pub password: Option<String>,
    /// The default database.
    pub database: Option<String>,
    /// How long a reply may take.
    pub read_timeout: Duration,
    connect_timeout: Duration,
    tls: Tls,
    authority: Option<PathBuf>,
}

impl Server {
    /// Reads a URL. Parameters that only tune the Java driver are ignored. No error repeats the URL.
    pub fn parse(url: &str) -> Result<Self, String> {
        // A `#` starts no fragment here, and is common in passwords.
        let url = url.trim().replace('#', "%23");
        let authority = url.split('?').next().and_then(|start| start.split('/').nth(2));
        if authority
            .and_then(|authority| authority.rsplit('@').next())
            .is_some_and(|hosts| hosts.contains(','))
        {
            return Err(
                "names several hosts, and there is no failover; name one, or a proxy in front of them".into(),
            );
        }
        let url = Url::parse(url.strip_prefix("jdbc:").unwrap_or(&url))
            .ok()
            .filter(|url| matches!(url.scheme(), "mysql" | "mariadb") && url.has_host())
            .ok_or("is not of the form mysql://host:port/database or jdbc:mysql://host:port/database")?;
        let part =
            |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into());
        let mut server = Self {
            host: url.host_str().unwrap_or_default().into(),
            port: url.port().unwrap_or(3306),
            username: part(url.username()),
            password: url.password().and_then(part),
            database: part(url.path().trim_matches('/')),
            read_timeout: Duration::from_secs(600),
            connect_timeout: Duration::from_secs(5),
            tls: Tls::Preferred,
            authority: None,
        };
        let mut mode = None;
        // Not `query_pairs`: to JDBC a `+` in a password is a plus.
        for (key, value) in url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='))
        {
            let millis = value.parse().ok().filter(|&millis| millis > 0).map(Duration::from_millis);
            let lower = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
            match (lower(key.trim_start_matches("amp;")).as_str(), lower(value).as_str()) {
                ("user", _) => server.username = part(value),
                ("password", _) => server.password = part(value),
                ("connecttimeout", _) => server.connect_timeout = millis.unwrap_or(server.connect_timeout),
                ("sockettimeout", _) => server.read_timeout = millis.unwrap_or(server.read_timeout),
                ("usessl", "false") => mode = mode.or(Some(Tls::Disabled)),
                ("usessl" | "requiressl", "true") => server.tls = server.tls.max(Tls::Required),
                ("verifyservercertificate", "true") => server.tls = server.tls.max(Tls::VerifyCa),
                ("sslca" | "serversslcert", _) => {
                    server.authority = part(value).map(|path: String| path.into())
                }
                ("sslmode", "disabled" | "disable") => mode = Some(Tls::Disabled),
                ("sslmode", "preferred") => mode = Some(Tls::Preferred),
                ("sslmode", "required" | "trust") => mode = Some(Tls::Required),
                ("sslmode", "verifyca") => mode = Some(Tls::VerifyCa),
                ("sslmode", "verifyidentity" | "verifyfull") => mode = Some(Tls::VerifyIdentity),
                ("sslmode", _) => {
                    return Err("has an sslMode other than DISABLED, PREFERRED, REQUIRED, VERIFY_CA or \
                                VERIFY_IDENTITY"
                        .into());
                }
                ("trustcertificatekeystoreurl" | "clientcertificatekeystoreurl", _) => {
                    return Err(format!("has {key}, a Java key store; name a PEM file with sslCa=FILE"));
                }
                _ => {}
            }
        }
        if server.authority.is_some() {
            server.tls = server.tls.max(Tls::VerifyCa);
        }
        server.tls = mode.unwrap_or(server.tls);
        Ok(server)
    }

    /// `host:port`, for messages.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Opens a session that speaks `utf8mb4`, and refuses a value rather than change it, whatever the
    /// server's own `sql_mode`.
    pub fn connect(&self) -> mysql::Result<Conn> {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(&self.host))
            .tcp_port(self.port)
            .user(self.username.as_ref())
            .pass(self.password.as_ref())
            .db_name(self.database.as_ref())
            .prefer_socket(false)
            .tcp_connect_timeout(Some(self.connect_timeout))
            .read_timeout(Some(self.read_timeout))
            .write_timeout(Some(self.read_timeout));
        let tls = SslOpts::default()
            .with_root_cert_path(self.authority.clone())
            .with_danger_accept_invalid_certs(self.tls < Tls::VerifyCa)
            .with_danger_skip_domain_validation(self.tls < Tls::VerifyIdentity);
        let mut conn = match Conn::new(options.clone().ssl_opts((self.tls != Tls::Disabled).then_some(tls))) {
            Err(Error::DriverError(DriverError::TlsNotSupported)) if self.tls == Tls::Preferred => {
                Conn::new(options)?
            }
            conn => conn?,
        };
        conn.query_drop("SET NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'")?;
        Ok(conn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_jdbc_url_is_read() {
        let url = "jdbc:mysql://db:3307/shop?useSSL=false&characterEncoding=utf8&user=ada&password=a+b%26";
        let server = Server::parse(url).unwrap();
        assert_eq!((server.address().as_str(), server.tls), ("db:3307", Tls::Disabled));
        assert_eq!((server.username.as_deref(), server.password.as_deref()), (Some("ada"), Some("a+b&")));
        assert_eq!(server.database.as_deref(), Some("shop"));
    }

    #[test]
    fn several_hosts_are_refused_by_name() {
        for url in ["jdbc:mysql://a:3306,b:3306/shop", "mysql://ada@a,b", "jdbc:mysql:loadbalance://a,b/shop"]
        {
            assert!(Server::parse(url).err().unwrap().contains("several hosts"), "{url}");
        }
        assert!(Server::parse("mysql://ada:a,b@db?sessionVariables=a=1,b=2").is_ok());
    }

    #[test]
    fn a_bad_url_is_not_repeated() {
        let error = Server::parse("postgres://ada:hunter2@db/shop").err().unwrap();
        assert!(!error.contains("hunter2"), "{error}");
    }
}
