//! From a URL and the `PG*` variables to an open connection. No message holds the password.

use std::error::Error as _;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};

use super::tls::{self, Trust};
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::storage::block_on;

const ESCAPE_HINT: &str = "write postgres://USER@HOST:PORT/DATABASE, and put the password in \
    PGPASSWORD or percent-encode it (@ is %40)";

/// A server, and how to reach it.
pub(super) struct Server {
    config: Config,
    trust: Trust,
}

impl Server {
    /// Reads `url`. What it leaves out comes from `variable`, as in libpq.
    pub(super) fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let malformed = || Error::usage(format!("the PostgreSQL URL is malformed; {ESCAPE_HINT}"));
        // With a stray `@`, part of the password would be taken for a host or a user.
        let (credentials, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
        if rest.contains('@') || credentials.contains("password=") {
            return Err(malformed());
        }
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut mode, mut roots) = (variable("PGSSLMODE"), variable("PGSSLROOTCERT"));
        let mut passed_on = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let decoded = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = decoded(value),
                Some(("sslrootcert", value)) => roots = decoded(value),
                Some(("sslcert" | "sslkey", _)) => {
                    return Err(Error::usage(
                        "client certificates (sslcert, sslkey) are not supported; use a password",
                    ));
                }
                _ => passed_on.push(pair),
            }
        }
        let url = format!("{credentials}{address}?{}", passed_on.join("&"));
        let mut config: Config = url.parse().map_err(|_| malformed())?;
        fill_in(&mut config, &variable)?;
        let (mode, trust) = security(mode.as_deref(), roots)?;
        config.ssl_mode(mode);
        Ok(Self { config, trust })
    }

    /// The URL without its password and parameters.
    pub(super) fn name(&self) -> String {
        let user = self.config.get_user().map(|user| format!("{user}@"));
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => host.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        format!(
            "postgres://{}{host}:{}/{}",
            user.unwrap_or_default(),
            self.config.get_ports().first().unwrap_or(&5432),
            self.config.get_dbname().unwrap_or_default()
        )
    }

    pub(super) fn connect(&self) -> Result<Client> {
        let (mut config, tls) = (self.config.clone(), tls::connector(&self.trust)?);
        let connected = block_on(async move {
            let mut attempt = config.connect(tls.clone()).await;
            let may_go_plain = config.get_ssl_mode() == SslMode::Prefer;
            if may_go_plain && attempt.as_ref().is_err_and(is_tls_failure) {
                attempt = config.ssl_mode(SslMode::Disable).connect(tls).await;
            }
            let (client, connection) = attempt?;
            tokio::spawn(connection);
            Ok(client)
        });
        connected.map_err(|error| {
            let (reason, hint) = (describe(&error), hint(&error));
            Error::unavailable(format!("cannot connect to {}: {reason}{hint}", self.name()))
        })
    }
}

fn fill_in(config: &mut Config, variable: &impl Fn(&str) -> Option<String>) -> Result<()> {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        config.host(variable("PGHOST").unwrap_or_else(|| "localhost".into()));
    }
    if let ([], Some(port)) = (config.get_ports(), variable("PGPORT")) {
        let bad_port = |_| Error::usage(format!("PGPORT is {}, which is no port", quoted(&port)));
        config.port(port.parse().map_err(bad_port)?);
    }
    if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
        config.user(user);
    }
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if let (None, Some(database)) = (config.get_dbname(), variable("PGDATABASE")) {
        config.dbname(database);
    }
    if config.get_application_name().is_none() {
        config.application_name("lakeload");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(30));
    }
    Ok(())
}

/// What libpq makes of `sslmode` and `sslrootcert`.
fn security(mode: Option<&str>, roots: Option<String>) -> Result<(SslMode, Trust)> {
    let system = roots.as_deref() == Some("system");
    let file = |path, check_name| (SslMode::Require, Trust::File { path, check_name });
    Ok(match (mode, roots.filter(|_| !system)) {
        (Some("disable"), _) => (SslMode::Disable, Trust::Anyone),
        (None | Some("require"), None) if system => (SslMode::Require, Trust::System),
        (None | Some("allow" | "prefer"), None) => (SslMode::Prefer, Trust::Anyone),
        (Some("require"), None) => (SslMode::Require, Trust::Anyone),
        (Some("verify-ca" | "verify-full"), None) => (SslMode::Require, Trust::System),
        (Some("verify-full"), Some(path)) => file(path, true),
        (None | Some("allow" | "prefer" | "require" | "verify-ca"), Some(path)) => {
            file(path, false)
        }
        (Some(other), _) => {
            return Err(Error::usage(format!(
                "{} is not an sslmode; use disable, prefer, require, verify-ca or verify-full",
                quoted(other)
            )));
        }
    })
}

fn is_tls_failure(error: &tokio_postgres::Error) -> bool {
    error.to_string().contains("TLS")
}

fn hint(error: &tokio_postgres::Error) -> &'static str {
    if is_tls_failure(error) {
        "; check sslmode and sslrootcert in the URL"
    } else if describe(error).contains("password") {
        "; set PGPASSWORD to the user's password"
    } else {
        ""
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => match refusal.hint() {
            Some(hint) => format!("{} ({hint})", refusal.message()),
            None => refusal.message().to_string(),
        },
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// A failed statement on the server called `name`.
pub(super) fn failure(name: &str, error: &tokio_postgres::Error) -> Error {
    let kind = match error.code().map_or("", |state| state.code()) {
        "42P01" | "3F000" => ErrorKind::NotFound,
        "42501" => ErrorKind::Unavailable,
        code if code.starts_with("42") || code == "0A000" || code == "25006" => ErrorKind::Usage,
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, format!("{name}: {}", describe(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_wins_over_the_variables() {
        let variable = |name: &str| {
            let set = [("PGPASSWORD", "env"), ("PGUSER", "u"), ("PGHOST", "h")];
            Some(set.iter().find(|(key, _)| *key == name)?.1.to_string())
        };
        let bare = Server::parse("postgres:///shop", variable).unwrap();
        assert_eq!(bare.name(), "postgres://u@h:5432/shop");
        assert_eq!(bare.config.get_password(), Some(&b"env"[..]));
        let url = "postgresql://me:a?b%40@db:6/shop?sslmode=verify-full&sslrootcert=%2Fca.pem";
        let full = Server::parse(url, variable).unwrap();
        assert_eq!(full.name(), "postgres://me@db:6/shop");
        assert_eq!(full.config.get_password(), Some(&b"a?b@"[..]));
        assert!(matches!(full.trust, Trust::File { path, check_name: true } if path == "/ca.pem"));
    }

    #[test]
    fn a_malformed_url_never_shows_its_password() {
        for url in [
            "postgres://me:se@cret@db/shop",
            "postgres://me:cret",
            "postgres://db/shop?password=se@cret",
            "postgres://db/shop?password=se&cret=1",
        ] {
            let message = Server::parse(url, |_| None).err().unwrap().to_string();
            assert!(message.contains("PGPASSWORD") && !message.contains("cret"));
        }
    }
}
