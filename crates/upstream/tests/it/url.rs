use holdover_upstream::{TlsOptions, Upstream};

fn parse(url: &str) -> Result<Upstream, String> {
    Upstream::parse(url, TlsOptions::default()).map_err(|error| error.to_string())
}

#[test]
fn spellings_of_one_upstream_have_one_identity() {
    for (url, identity) in [
        ("redis://localhost", "redis://localhost:6379"),
        (
            " REDIS://app:secret@LocalHost:6379/0\r\n",
            "redis://localhost:6379",
        ),
        ("valkey://localhost/", "redis://localhost:6379"),
        ("redis://10.0.0.1:7000/3", "redis://10.0.0.1:7000/3"),
        ("redis://my_redis?db=3", "redis://my_redis:6379/3"),
        ("redis://[::1]", "redis://[::1]:6379"),
        ("redis://[::1]:7000", "redis://[::1]:7000"),
        (
            "unix:///run/my%20redis@1.sock",
            "unix:///run/my redis@1.sock",
        ),
        (
            "redis+unix://:secret@/run/redis.sock?db=2",
            "unix:///run/redis.sock?db=2",
        ),
        (
            "redis+sentinel://b:1,a/main",
            "redis+sentinel://a:26379,b:1/main",
        ),
        (
            "redis+sentinel://u:secret@a,b:1/main/4?sentinel_password=secret",
            "redis+sentinel://a:26379,b:1/main/4",
        ),
    ] {
        let upstream = parse(url).unwrap();
        assert_eq!(upstream.to_string(), identity);
        assert!(!format!("{upstream:?}").contains("secret"));
    }
}

#[test]
fn credentials_are_decoded() {
    for (url, expected) in [
        ("redis://host", None),
        ("redis://:@host", None),
        ("redis://secret@host", Some((None, "secret"))),
        ("redis://:secret@host", Some((None, "secret"))),
        ("redis://app:@host", Some((Some("app"), ""))),
        (
            "redis://a%3Ab:p%2F+:@#%@host",
            Some((Some("a:b"), "p/+:@#%")),
        ),
        (
            "unix://app:secret@/run/redis.sock",
            Some((Some("app"), "secret")),
        ),
    ] {
        assert_eq!(parse(url).unwrap().credentials(), expected, "{url}");
    }
}

#[test]
fn a_wrong_url_gets_its_cause_and_keeps_its_password() {
    for (url, cause) in [
        ("", "must start with"),
        ("localhost:6379", "must start with"),
        ("http://:secret@host", "must start with"),
        ("redis://", "no host"),
        ("redis://app:secret", "port"),
        ("redis://host:0", "port"),
        ("redis://host:65536", "port"),
        ("redis://ho st", "neither a name"),
        ("redis://::1:6379", "brackets"),
        ("redis://a:1,b:2", "several hosts"),
        ("redis://app:secret/secret@host", "%2F"),
        ("redis://host/secret", "not a number"),
        ("redis://host/-1", "not a number"),
        ("redis://host/1/2", "more in its path"),
        ("redis://host/1?db=2", "twice"),
        ("redis://host?password=secret", "parameter"),
        ("redis://host?sentinel_password=secret", "parameter"),
        ("redis://:%ff@host", "UTF-8"),
        ("unix://redis.sock", "absolute"),
        ("redis+sentinel://a,b", "primary's name"),
        ("redis+sentinel://a,/main", "no host"),
        (
            "redis+sentinel://a/main?sentinel_username=u",
            "no sentinel_password",
        ),
    ] {
        let message = parse(url).unwrap_err();
        assert!(
            message.contains(cause) && !message.contains("secret"),
            "{url}: {message}"
        );
    }
}
