//! A connection to a running node.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use holdover_resp::{Frame, FrameScanner, encode_command};
use holdover_upstream::{Stream, TlsOptions, Transport, Upstream};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(10);
/// Well above the largest page of conflicts.
const MAX_REPLY_BYTES: usize = 4 << 30;

/// How to reach a node. The variables are the server's own, so no flag is needed beside it.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Address {
    /// Name or address of the node
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Its port [default: HOLDOVER_PORT, or 6379]
    #[arg(short, long)]
    port: Option<u16>,
    /// Its Unix socket, in place of a host and port
    #[arg(short = 's', long, value_name = "PATH", conflicts_with_all = ["host", "port", "tls"])]
    unixsocket: Option<PathBuf>,
    /// User to log in as
    #[arg(long)]
    user: Option<String>,
    /// Password [default: HOLDOVER_REQUIREPASS, REDISCLI_AUTH, or that in HOLDOVER_UPSTREAM]
    #[arg(short = 'a', long, aliases = ["pass", "requirepass"], allow_hyphen_values = true)]
    password: Option<String>,
    /// Connect with TLS
    #[arg(long)]
    tls: bool,
    /// Authority to trust, in place of the system's
    #[arg(long, value_name = "FILE", requires = "tls")]
    cacert: Option<PathBuf>,
    /// Client certificate
    #[arg(long, value_name = "FILE", requires = "tls")]
    cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls")]
    key: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Address {
    async fn open(&self) -> Result<Stream> {
        if let Some(path) = &self.unixsocket {
            let stream = UnixStream::connect(path).await;
            return Ok(Box::new(stream.with_context(|| {
                format!("cannot connect to {}", path.display())
            })?));
        }
        let files = TlsOptions {
            ca_file: self.cacert.clone(),
            cert_file: self.cert.clone(),
            key_file: self.key.clone(),
        };
        let port = self
            .port
            .or_else(|| variable("HOLDOVER_PORT")?.parse().ok())
            .unwrap_or(6379);
        Ok(Transport::new(self.tls.then_some(&files))?
            .connect_host(&self.host, port)
            .await?)
    }

    /// The arguments of `AUTH`, if a password is known.
    fn login(&self) -> Option<Vec<String>> {
        let password = self
            .password
            .clone()
            .or_else(|| variable("HOLDOVER_REQUIREPASS"))
            .or_else(|| variable("REDISCLI_AUTH"));
        if let Some(password) = password {
            return Some(self.user.iter().cloned().chain([password]).collect());
        }
        let upstream =
            Upstream::parse(&variable("HOLDOVER_UPSTREAM")?, TlsOptions::default()).ok()?;
        let (user, password) = upstream.credentials()?;
        Some(
            user.into_iter()
                .chain([password])
                .map(String::from)
                .collect(),
        )
    }
}

pub struct Node {
    stream: Stream,
    login: Option<Vec<String>>,
    runtime: Runtime,
}

impl Node {
    pub fn connect(address: &Address) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let stream = runtime.block_on(in_time(address.open()))?;
        Ok(Self {
            stream,
            login: address.login(),
            runtime,
        })
    }

    /// Sends a form of the `HOLDOVER` command, and logs in first if the node asks for that.
    pub fn ask<T: DeserializeOwned>(&mut self, words: &[&str]) -> Result<T> {
        let mut reply = self.call("HOLDOVER", words)?;
        if reply
            .as_ref()
            .is_err_and(|error| error.starts_with("NOAUTH"))
        {
            let login = self.login.take().context(
                "the node wants a password: give --password, or set HOLDOVER_REQUIREPASS",
            )?;
            ensure!(
                self.call("AUTH", &login)?.is_ok(),
                "the node rejected the user or the password"
            );
            reply = self.call("HOLDOVER", words)?;
        }
        match reply {
            Ok(json) => serde_json::from_slice(&json)
                .context("the node's answer is not what this version expects"),
            Err(error) if error.starts_with("ERR unknown command") => {
                bail!("the server at that address is not holdover")
            }
            Err(error) => bail!(
                "{}",
                super::show::printable(error.trim_start_matches("ERR "))
            ),
        }
    }

    /// The text of the reply, or of the error that the node answered with.
    fn call(&mut self, name: &str, words: &[impl AsRef<str>]) -> Result<Result<Vec<u8>, String>> {
        let mut buffer = Vec::new();
        encode_command(
            &mut buffer,
            &Vec::from_iter([name].into_iter().chain(words.iter().map(AsRef::as_ref))),
        );
        self.runtime.block_on(in_time(async {
            self.stream.write_all(&buffer).await?;
            self.stream.flush().await?;
            buffer.clear();
            let mut scanner = FrameScanner::new();
            while scanner
                .scan(&buffer)
                .context("the server does not speak Redis's protocol; is this the HTTP port?")?
                .is_none()
            {
                ensure!(buffer.len() < MAX_REPLY_BYTES, "the answer is too long");
                ensure!(
                    self.stream.read_buf(&mut buffer).await? > 0,
                    "the node closed the connection"
                );
            }
            Ok(match Frame::parse(&buffer)?.0 {
                Frame::Error(text) => Err(String::from_utf8_lossy(text).into()),
                frame => Ok(frame.as_bytes().unwrap_or_default().to_vec()),
            })
        }))
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(PATIENCE, work).await.ok();
    let outcome =
        outcome.with_context(|| format!("the node did not answer within {PATIENCE:?}"))?;
    // As text, so that a broken socket is never taken for a closed output pipe.
    outcome.map_err(|error| anyhow!("{error:#}"))
}
