//! Throwaway certificates, and a Redis that uses them.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use tempfile::TempDir;

use crate::{Flavor, Port, Redis};

/// The paths of PEM files: a new authority, and a server and a client that it has signed.
pub struct Certificates {
    /// The authority's certificate.
    pub ca: String,
    /// For `localhost` and 127.0.0.1.
    pub server_cert: String,
    /// The key of `server_cert`.
    pub server_key: String,
    /// For a server that demands one.
    pub client_cert: String,
    /// The key of `client_cert`.
    pub client_key: String,
    _folder: TempDir,
}

impl Certificates {
    /// Makes a set that no other set trusts.
    pub fn generate() -> Self {
        Self::try_generate().expect("certificates can be made")
    }

    fn try_generate() -> Result<Self, Box<dyn std::error::Error>> {
        let folder = TempDir::new()?;
        let save = |name: String, pem: String| {
            let path = folder.path().join(name);
            fs::write(&path, pem).map(|()| path.to_string_lossy().into_owned())
        };
        let describe = |name: &str| {
            let mut params = CertificateParams::new(["localhost".into(), "127.0.0.1".into()])?;
            params.distinguished_name.push(DnType::CommonName, name);
            Ok::<_, rcgen::Error>((params, KeyPair::generate()?))
        };

        let (mut params, key) = describe("authority")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = save("ca.pem".into(), params.self_signed(&key)?.pem())?;
        let issuer = Issuer::new(params, key);
        let issue = |name: &str| -> Result<_, Box<dyn std::error::Error>> {
            let (params, key) = describe(name)?;
            let cert = save(
                format!("{name}.pem"),
                params.signed_by(&key, &issuer)?.pem(),
            )?;
            Ok((cert, save(format!("{name}.key"), key.serialize_pem())?))
        };
        let (server_cert, server_key) = issue("server")?;
        let (client_cert, client_key) = issue("client")?;
        Ok(Self {
            ca,
            server_cert,
            server_key,
            client_cert,
            client_key,
            _folder: folder,
        })
    }

    /// Starts a server that also speaks TLS, on the port returned. It demands a client certificate
    /// unless `args` has `--tls-auth-clients no`.
    #[track_caller]
    pub fn start_redis(&self, flavor: Flavor, args: &[&str]) -> (Redis, Port) {
        let port = Port::reserve();
        let flags = [
            ["--tls-port", &port.number().to_string()],
            ["--tls-ca-cert-file", &self.ca],
            ["--tls-cert-file", &self.server_cert],
            ["--tls-key-file", &self.server_key],
        ];
        (
            Redis::start(flavor, &[args, flags.as_flattened()].concat()),
            port,
        )
    }
}
