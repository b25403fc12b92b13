//! Blocking HTTP for the catalogs that speak it.

use std::error::Error as _;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use reqwest::{Certificate, Client, Request, StatusCode};

use super::address::{Patience, one_line};
use crate::storage::{block_on, http_client};

#[derive(Debug)]
pub(super) struct Http {
    pub patience: Patience,
    /// The only certificates to trust, in place of the system's.
    roots: Option<Vec<Certificate>>,
    /// With the process that made it: a forked child must not use its parent's connections.
    client: Mutex<Option<(u32, Client)>>,
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

/// A request that got no answer.
pub(super) struct NoReply {
    pub reason: String,
    pub timed_out: bool,
}

impl From<reqwest::Error> for NoReply {
    fn from(error: reqwest::Error) -> Self {
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let timed_out = error.is_timeout() && !error.is_connect();
        let reason = match cause {
            _ if timed_out => "no answer came in time; ?timeout= allows longer".into(),
            Some(cause) => one_line(&cause.to_string()),
            None => error.without_url().to_string(),
        };
        Self { reason, timed_out }
    }
}

impl Http {
    pub(super) fn new(url: &url::Url, roots: Option<Vec<Certificate>>, patience: Patience) -> Self {
        // Loading the system's certificates takes longer than a small load.
        let roots = roots.or_else(|| (url.scheme() == "http").then(Vec::new));
        Self {
            patience,
            roots,
            client: Mutex::default(),
        }
    }

    fn client(&self) -> reqwest::Result<Client> {
        let mut slot = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        if let Some((_, client)) = slot.as_ref().filter(|(owner, _)| *owner == process) {
            return Ok(client.clone());
        }
        let mut builder = http_client()
            .user_agent(concat!("lakeload/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.patience.connect_timeout())
            .timeout(self.patience.timeout);
        if let Some(roots) = &self.roots {
            builder = builder.tls_certs_only(roots.clone());
        }
        Ok(slot.insert((process, builder.build()?)).1.clone())
    }

    pub(super) fn send(&self, request: Request) -> Result<Reply, NoReply> {
        let client = self.client()?;
        block_on(async move {
            let response = client.execute(request).await?;
            let status = response.status();
            Ok(Reply {
                status,
                body: response.bytes().await?,
            })
        })
    }
}
