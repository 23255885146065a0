//! Posts each change of mode to a URL. It only reads the engine's history, so a receiver that is
//! slow or dead costs the engine nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use holdover_engine::operator::ModeChange;
use holdover_engine::{Engine, Mode};
use holdover_upstream::{TlsOptions, Transport};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use tokio::time;

const POLL: Duration = Duration::from_millis(100);
const ATTEMPT_TIME: Duration = Duration::from_secs(5);
/// The wait before each attempt.
const ATTEMPTS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_secs(1),
    Duration::from_secs(5),
];

/// The path of a webhook is often its secret, so no message here repeats the URL.
pub struct Webhook {
    transport: Transport,
    host: String,
    port: u16,
    request: Request<String>,
}

impl Webhook {
    pub fn parse(url: &str) -> Result<Self> {
        let uri: Uri = url.parse().context("'webhook' is not a URL")?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            bail!("'webhook' must start with http:// or https:// and a host");
        };
        let (login, address) = authority
            .as_str()
            .rsplit_once('@')
            .unwrap_or(("", authority.as_str()));
        let is_secure = scheme == "https";
        let port = if address == authority.host() {
            Some(if is_secure { 443 } else { 80 })
        } else {
            authority.port_u16()
        };
        let query = uri
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        let mut request = Request::post(format!("{}{query}", uri.path()))
            .header(HOST, address)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("holdover/", env!("CARGO_PKG_VERSION")));
        if !login.is_empty() {
            let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            request = request.header(
                AUTHORIZATION,
                format!("Basic {}", BASE64_STANDARD.encode(login)),
            );
        }
        Ok(Self {
            transport: Transport::new(is_secure.then(TlsOptions::default).as_ref())
                .context("'webhook'")?,
            host: authority.host().trim_matches(['[', ']']).into(),
            port: port.context("the port of 'webhook' is not a number up to 65535")?,
            request: request.body(String::new())?,
        })
    }

    /// Posts the changes in order, for ever.
    pub async fn follow(self, engine: Arc<Engine>) {
        let node = format!(
            "{}:{}",
            gethostname::gethostname().to_string_lossy(),
            engine.settings().tcp_port().unwrap_or(0)
        );
        let mut posted = 0;
        loop {
            let history = engine.mode_history();
            let Some(at) = history.iter().position(|change| change.number > posted) else {
                time::sleep(POLL).await;
                continue;
            };
            let (change, previous) = (&history[at], history[..at].last().map(|before| before.mode));
            posted = change.number;
            // A healthy start is no news.
            if previous.is_none() && change.mode == Mode::Normal {
                continue;
            }
            if let Err(error) = self
                .deliver(describe(&engine, &node, previous, change))
                .await
            {
                tracing::warn!(
                    "the webhook was not told of the change to {}: {error:#}",
                    change.mode
                );
            }
        }
    }

    async fn deliver(&self, body: String) -> Result<()> {
        let mut outcome = Ok(());
        for wait in ATTEMPTS {
            time::sleep(wait).await;
            outcome = time::timeout(ATTEMPT_TIME, self.post(body.clone()))
                .await
                .context("no answer in time")
                .flatten();
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn post(&self, body: String) -> Result<()> {
        let stream = self.transport.connect_host(&self.host, self.port).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        // It ends when the sender and the response are dropped.
        tokio::spawn(connection);
        let status = sender
            .send_request(self.request.clone().map(|_| body))
            .await?
            .status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}

fn describe(engine: &Engine, node: &str, previous: Option<Mode>, change: &ModeChange) -> String {
    let sidecar = engine.stats().sidecar;
    serde_json::json!({
        // Chat services show this field.
        "text": format!("holdover on {node} is now in {} mode: {}", change.mode, change.cause),
        "node": node,
        "mode": change.mode,
        "previous": previous,
        "cause": change.cause,
        "at": change.at,
        "upstream": sidecar.upstream,
        "pending": sidecar.pending,
        "conflicts": sidecar.conflicts,
    })
    .to_string()
}
