mod connect;
mod sentinel;
mod url;

use std::io;

use holdover_upstream::{Stream, TlsOptions, Upstream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

fn upstream(url: &str) -> Upstream {
    Upstream::parse(url, TlsOptions::default()).unwrap()
}

/// The plain port of the server at the other end, which tells servers apart.
async fn port_behind(stream: io::Result<Stream>) -> io::Result<u16> {
    let mut stream = stream?;
    stream.write_all(b"CONFIG GET port\r\n").await?;
    stream.flush().await?;
    let mut lines = BufReader::new(stream).lines();
    while let Some(line) = lines.next_line().await? {
        if let Ok(port) = line.parse() {
            return Ok(port);
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

async fn port_reached(upstream: &Upstream) -> io::Result<u16> {
    port_behind(upstream.connect().await).await
}
