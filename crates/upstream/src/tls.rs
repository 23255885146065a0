//! Turns certificate files into a TLS connector.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::Error;

/// PEM files for a `rediss://` upstream. By default the system's roots are trusted and no client certificate is shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsOptions {
    /// The authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate chain.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`.
    pub key_file: Option<PathBuf>,
}

impl TlsOptions {
    pub(crate) fn connector(&self) -> Result<TlsConnector, Error> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc"
        )]
        let provider = crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::Tls(cause.to_string()))?
            .with_root_certificates(self.roots()?);
        let config = match (&self.cert_file, &self.key_file) {
            (None, None) => config.with_no_client_auth(),
            (Some(cert_file), Some(key_file)) => {
                let key = PrivateKeyDer::from_pem_file(key_file)
                    .map_err(|cause| unusable(key_file, cause))?;
                config
                    .with_client_auth_cert(certificates(cert_file)?, key)
                    .map_err(|cause| {
                        unusable(
                            key_file,
                            format_args!("with the certificate {}: {cause}", cert_file.display()),
                        )
                    })?
            }
            _ => {
                return Err(Error::Tls(
                    "a client certificate needs both its certificate file and its key file".into(),
                ));
            }
        };
        Ok(Arc::new(config).into())
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        if let Some(ca_file) = &self.ca_file {
            for certificate in certificates(ca_file)? {
                roots
                    .add(certificate)
                    .map_err(|cause| unusable(ca_file, cause))?;
            }
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                return Err(Error::Tls(
                    "the system has no root certificates; install them or name a CA file".into(),
                ));
            }
        }
        Ok(roots)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unusable(path, cause))?;
    if found.is_empty() {
        return Err(unusable(path, "it holds no PEM certificate"));
    }
    Ok(found)
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::TlsFile {
        path: path.into(),
        cause: cause.to_string(),
    }
}
