//! TLS for clients, as a filter between the driver's bytes and the session's.

use std::io::{self, BufRead, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use holdover_engine::settings::{ClientCertificates, Settings};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection};

/// Reads the certificates and the key that the settings name.
pub fn configure(settings: &Settings) -> Result<Arc<ServerConfig>> {
    let chain = load("tls-cert-file", &settings.tls_cert_file, read_certificates)?;
    let key = load("tls-key-file", &settings.tls_key_file, |path| {
        Ok(PrivateKeyDer::from_pem_file(path)?)
    })?;
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is light to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(client_verifier(settings, provider)?)
        .with_single_cert(chain, key)
        .context("'tls-cert-file' and 'tls-key-file' cannot be used together")?;
    Ok(Arc::new(config))
}

fn client_verifier(
    settings: &Settings,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>> {
    if settings.tls_auth_clients == ClientCertificates::Ignored {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let authorities = load(
        "tls-ca-cert-file",
        &settings.tls_ca_cert_file,
        read_certificates,
    )
    .context("clients' certificates are checked unless 'tls-auth-clients' is 'no'")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    if settings.tls_auth_clients == ClientCertificates::Optional {
        verifier = verifier.allow_unauthenticated();
    }
    verifier.build().context("cannot use 'tls-ca-cert-file'")
}

fn load<T>(setting: &str, path: &Option<PathBuf>, read: fn(&Path) -> Result<T>) -> Result<T> {
    let path = path
        .as_ref()
        .with_context(|| format!("'{setting}' is not set"))?;
    read(path).with_context(|| format!("cannot read '{setting}' {}", path.display()))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates)
}

/// One client's TLS state.
pub struct Tls(ServerConnection);

impl Tls {
    pub fn new(config: Arc<ServerConfig>) -> io::Result<Box<Self>> {
        let mut state = ServerConnection::new(config).map_err(io::Error::other)?;
        // The session's own back-pressure bounds what is written at once.
        state.set_buffer_limit(None);
        Ok(Box::new(Self(state)))
    }

    /// Hands the plain text of `records` to `deliver`. Gives false once the peer has said goodbye.
    pub fn decrypt(
        &mut self,
        mut records: &[u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> io::Result<bool> {
        while !records.is_empty() {
            self.0.read_tls(&mut records)?;
            self.0.process_new_packets().map_err(io::Error::other)?;
            let mut reader = self.0.reader();
            loop {
                let text = match reader.fill_buf() {
                    Ok([]) => return Ok(false),
                    Ok(text) => text,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error),
                };
                deliver(text);
                let len = text.len();
                reader.consume(len);
            }
        }
        Ok(true)
    }

    /// Replaces the plain text in `bytes` with records, among them any of the handshake.
    pub fn encrypt(&mut self, bytes: &mut Vec<u8>, is_last: bool) -> io::Result<()> {
        self.0.writer().write_all(bytes)?;
        if is_last {
            self.0.send_close_notify();
        }
        bytes.clear();
        while self.0.wants_write() {
            self.0.write_tls(bytes)?;
        }
        Ok(())
    }
}
