use holdover_testkit::{Certificates, Flavor, Port, Redis, tempdir};
use holdover_upstream::{TlsOptions, Upstream};

use crate::{port_behind, port_reached, upstream};

#[tokio::test]
async fn reaches_a_server_by_name_address_socket_and_redirect() {
    let folder = tempdir().unwrap();
    let socket = folder.path().join("redis.sock").display().to_string();
    let redis = Redis::start(Flavor::Valkey, &["--unixsocket", &socket]);
    for url in [
        redis.url(),
        format!("redis://localhost:{}", redis.port()),
        format!("unix://{socket}"),
    ] {
        assert_eq!(port_reached(&upstream(&url)).await.unwrap(), redis.port());
    }

    let unused = Port::reserve();
    let seed = upstream(&format!("redis://{}", unused.address()));
    let refusal = port_reached(&seed).await.unwrap_err().to_string();
    assert!(refusal.contains(&unused.address().to_string()), "{refusal}");
    for node in [redis.address().to_string(), format!(":{}", redis.port())] {
        assert_eq!(
            port_behind(seed.connect_to(&node).await).await.unwrap(),
            redis.port()
        );
    }
    assert!(seed.connect_to("nonsense").await.is_err());
}

fn files(ca: &str, cert: Option<&str>, key: Option<&str>) -> TlsOptions {
    TlsOptions {
        ca_file: Some(ca.into()),
        cert_file: cert.map(Into::into),
        key_file: key.map(Into::into),
    }
}

#[tokio::test]
async fn tls_checks_both_sides() {
    let (ours, theirs) = (Certificates::generate(), Certificates::generate());
    let (redis, tls_port) = ours.start_redis(Flavor::Redis, &["--bind", "127.0.0.1", "127.0.0.2"]);
    let (cert, key) = (Some(&*ours.client_cert), Some(&*ours.client_key));
    let reach = async |host: &str, options| {
        port_reached(
            &Upstream::parse(&format!("rediss://{host}:{}", tls_port.number()), options).unwrap(),
        )
        .await
    };

    for host in ["localhost", "127.0.0.1"] {
        assert_eq!(
            reach(host, files(&ours.ca, cert, key)).await.unwrap(),
            redis.port()
        );
    }
    assert!(
        reach("localhost", files(&ours.ca, None, None))
            .await
            .is_err()
    );
    // The certificate does not name this address, which only a node of the URL's cluster is excused.
    assert!(
        reach("127.0.0.2", files(&ours.ca, cert, key))
            .await
            .is_err()
    );
    let node = format!("127.0.0.2:{}", tls_port.number());
    for (seed, is_named) in [
        ("rediss://localhost", true),
        ("rediss://other.invalid", false),
    ] {
        let seed = Upstream::parse(seed, files(&ours.ca, cert, key)).unwrap();
        assert_eq!(
            port_behind(seed.connect_to(&node).await).await.is_ok(),
            is_named
        );
    }
    for options in [
        files(&theirs.ca, cert, key),
        TlsOptions {
            ca_file: None,
            ..files("", cert, key)
        },
    ] {
        let refusal = reach("localhost", options).await.unwrap_err().to_string();
        assert!(refusal.contains("invalid peer certificate"), "{refusal}");
    }
}

#[test]
fn unusable_tls_files_are_named() {
    let pem = Certificates::generate();
    for (url, options, cause) in [
        ("redis://localhost", files(&pem.ca, None, None), "rediss://"),
        (
            "rediss://localhost",
            files("/missing/ca.pem", None, None),
            "/missing/ca.pem",
        ),
        (
            "rediss://localhost",
            files(&pem.client_key, None, None),
            "no PEM certificate",
        ),
        (
            "rediss://localhost",
            files(&pem.ca, Some(&pem.client_cert), None),
            "needs both",
        ),
        (
            "rediss://localhost",
            files(&pem.ca, Some(&pem.client_cert), Some(&pem.ca)),
            "ca.pem",
        ),
        (
            "rediss://localhost",
            files(&pem.ca, Some(&pem.client_cert), Some(&pem.server_key)),
            "server.key",
        ),
    ] {
        let message = Upstream::parse(url, options).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
