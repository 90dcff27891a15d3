//! How much of TLS a URL demands, and a connection that gives no less.

use std::path::PathBuf;

use mysql::{Conn, DriverError, Error, OptsBuilder, SslOpts};

use crate::authorities;

/// Named as in Connector/J's `sslMode`, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

/// A URL's parameters for TLS.
#[derive(Clone, Default)]
pub(crate) struct Tls {
    ssl_mode: Option<Mode>,
    use_ssl: Option<bool>,
    require_ssl: bool,
    verify_certificate: bool,
    authorities: Option<PathBuf>,
}

impl Tls {
    /// Takes the parameter `key`. False if it is none of these.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool, String> {
        let flag = || match crate::server::fold(value).as_str() {
            "true" | "yes" | "on" | "1" | "" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("has a value for {key} that is neither true nor false")),
        };
        match crate::server::fold(key).as_str() {
            "sslmode" => self.ssl_mode = Some(mode(value)?),
            "usessl" => self.use_ssl = Some(flag()?),
            // Other drivers' spellings, which have further values.
            "ssl" | "tls" if flag() == Ok(true) => self.use_ssl = Some(true),
            "requiressl" => self.require_ssl = flag()?,
            "verifyservercertificate" => self.verify_certificate = flag()?,
            "sslca" | "serversslcert" => self.authorities = (!value.is_empty()).then(|| value.into()),
            "trustcertificatekeystoreurl" | "clientcertificatekeystoreurl" => {
                return Err(format!("has {key}, a Java key store; name a PEM file with sslCa=FILE"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The least that `requireSSL`, `verifyServerCertificate` and `sslCa` ask for, and which of them does.
    fn least(&self) -> Option<(Mode, &'static str)> {
        if self.authorities.is_some() {
            Some((Mode::VerifyCa, "sslCa"))
        } else if self.verify_certificate {
            Some((Mode::VerifyCa, "verifyServerCertificate"))
        } else if self.require_ssl {
            Some((Mode::Required, "requireSSL"))
        } else {
            None
        }
    }

    fn mode(&self) -> Mode {
        match (self.ssl_mode, self.use_ssl, self.least()) {
            (Some(mode), ..) => mode,
            (None, Some(false), _) if !self.require_ssl => Mode::Disabled,
            (None, _, Some((least, _))) => least,
            (None, Some(true), None) => Mode::Required,
            (None, _, None) => Mode::Preferred,
        }
    }

    /// Says so if one parameter outranks another that asks for more.
    pub fn warning(&self) -> Option<String> {
        let (_, outranked) = self.least().filter(|(least, _)| self.mode() < *least)?;
        let winner = if self.ssl_mode.is_some() { "sslMode" } else { "useSSL=false" };
        let loss = match self.mode() {
            Mode::Disabled => "the connection is in plain text",
            Mode::Preferred => "the server is not verified, and the connection may be in plain text",
            _ => "the server is not verified",
        };
        Some(format!("has {outranked}, but {winner} outranks it: {loss}"))
    }

    pub fn connect(&self, options: OptsBuilder) -> mysql::Result<Conn> {
        let mode = self.mode();
        if mode == Mode::Disabled {
            return Conn::new(options);
        }
        let checks = SslOpts::default()
            .with_danger_accept_invalid_certs(mode < Mode::VerifyCa)
            .with_danger_skip_domain_validation(mode < Mode::VerifyIdentity);
        let connect = || Conn::new(options.clone().ssl_opts(checks));
        let connected = match &self.authorities {
            Some(file) if mode >= Mode::VerifyCa => authorities::trusting_only(file, connect),
            _ => connect(),
        };
        match connected {
            Err(Error::DriverError(DriverError::TlsNotSupported)) if mode == Mode::Preferred => {
                Conn::new(options)
            }
            connected => connected,
        }
    }
}

fn mode(value: &str) -> Result<Mode, &'static str> {
    match crate::server::fold(value).as_str() {
        "disabled" | "disable" => Ok(Mode::Disabled),
        "preferred" => Ok(Mode::Preferred),
        "required" | "trust" => Ok(Mode::Required),
        "verifyca" => Ok(Mode::VerifyCa),
        "verifyidentity" | "verifyfull" => Ok(Mode::VerifyIdentity),
        _ => Err("has an sslMode other than DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_below_what_a_parameter_asks_for_draws_a_warning() {
        for (parameters, mode, warns) in [
            ("useSSL=no", Mode::Disabled, false),
            ("useSSL=YES", Mode::Required, false),
            ("ssl=true", Mode::Required, false),
            ("tls=true", Mode::Required, false),
            ("useSSL=false&useSSL=true", Mode::Required, false),
            ("useSSL=false&requireSSL=true", Mode::Required, false),
            ("useSSL=true&sslMode=PREFERRED", Mode::Preferred, false),
            ("verifyServerCertificate=yes", Mode::VerifyCa, false),
            ("useSSL=false&verifyServerCertificate=true", Mode::Disabled, true),
            ("sslMode=REQUIRED&sslCa=ca.pem", Mode::Required, true),
        ] {
            let mut tls = Tls::default();
            for (key, value) in parameters.split('&').filter_map(|pair| pair.split_once('=')) {
                assert_eq!(tls.set(key, value), Ok(true));
            }
            assert_eq!((tls.mode(), tls.warning().is_some()), (mode, warns), "{parameters}");
        }
    }
}
