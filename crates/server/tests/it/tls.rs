//! TLS clients, as the real redis-cli.

use std::fs::{self, File};
use std::process::Command;

use holdover_testkit::{Certificates, Client, Flavor, Holdover, Port, tempdir};

use crate::{BINARY, refusal};

struct TlsServer {
    plain: Holdover,
    port: Port,
    certificates: Certificates,
}

impl TlsServer {
    fn start(args: &[&str]) -> Self {
        let (port, certificates) = (Port::reserve(), Certificates::generate());
        let flags = [
            ["--tls-port", &port.number().to_string()],
            ["--tls-cert-file", &certificates.server_cert],
            ["--tls-key-file", &certificates.server_key],
            ["--tls-ca-cert-file", &certificates.ca],
        ];
        let plain = Holdover::start(BINARY, &[args, flags.as_flattened()].concat());
        Self {
            plain,
            port,
            certificates,
        }
    }

    /// A redis-cli that shows the client certificate of `identity`, if there is one.
    fn cli(&self, identity: Option<&Certificates>) -> Command {
        let mut cli = Command::new(Flavor::Redis.program().with_file_name("redis-cli"));
        cli.args(["--tls", "--cacert", &self.certificates.ca]);
        cli.args(["-p", &self.port.number().to_string()]);
        if let Some(identity) = identity {
            cli.args([
                "--cert",
                &identity.client_cert,
                "--key",
                &identity.client_key,
            ]);
        }
        cli
    }

    fn admits(&self, identity: Option<&Certificates>) -> bool {
        self.cli(identity).arg("PING").output().unwrap().stdout == b"PONG\n"
    }
}

#[test]
fn a_large_value_passes_both_ways() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("value");
    let value: String = (0..300_000).map(|number| format!("{number}\n")).collect();
    fs::write(&path, &value).unwrap();
    for driver in ["poll", "auto"] {
        let server = TlsServer::start(&["--io-driver", driver]);
        let cli = || server.cli(Some(&server.certificates));
        let set = cli()
            .args(["-x", "SET", "key"])
            .stdin(File::open(&path).unwrap())
            .output();
        assert_eq!(set.unwrap().stdout, b"OK\n");
        assert!(server.plain.client().run("GET key") == value.as_str());
        assert!(
            cli()
                .args(["GET", "key"])
                .output()
                .unwrap()
                .stdout
                .starts_with(value.as_bytes())
        );
    }
}

#[test]
fn clients_need_a_certificate_from_the_authority_unless_told_otherwise() {
    let stranger = Certificates::generate();
    for (args, expected) in [
        (&[][..], [true, false, false]),
        (&["--tls-auth-clients", "optional"], [true, true, false]),
        (&["--tls-auth-clients", "no"], [true, true, true]),
    ] {
        let server = TlsServer::start(args);
        let identities = [Some(&server.certificates), None, Some(&stranger)];
        assert_eq!(identities.map(|identity| server.admits(identity)), expected);
    }
}

#[test]
fn plain_text_on_the_tls_port_runs_nothing() {
    let server = TlsServer::start(&[]);
    let mut client = Client::connect(server.port.number());
    client.send(&["SET", "key", "value"]);
    client.receive_until_closed();
    assert_eq!(server.plain.client().run("EXISTS key"), 0);
}

#[test]
fn unusable_files_are_named() {
    let (port, ours) = (Port::reserve(), Certificates::generate());
    let start = |cert: &str, key: &str, rule: &str| {
        let port = port.number().to_string();
        refusal(&[
            "--tls-port",
            &port,
            "--tls-cert-file",
            cert,
            "--tls-key-file",
            key,
            "--tls-auth-clients",
            rule,
        ])
    };
    assert!(start("absent.pem", &ours.server_key, "no").contains("'tls-cert-file' absent.pem"));
    assert!(start(&ours.server_cert, &ours.client_key, "no").contains("cannot be used together"));
    assert!(
        start(&ours.server_cert, &ours.server_key, "yes").contains("'tls-ca-cert-file' is not set")
    );
}
