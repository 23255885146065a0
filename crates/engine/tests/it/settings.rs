//! The table of settings.

use holdover_engine::settings::{Policy, ROWS, SettingError, Settings};

use crate::support::settings;

#[test]
fn every_default_reads_back_from_how_it_is_shown() {
    let defaults = Settings::default();
    for row in ROWS {
        let (shown, mut copy) = (row.show(&defaults), defaults.clone());
        if !shown.is_empty() {
            row.set(&mut copy, &[&shown]).unwrap();
        }
        assert_eq!(row.show(&copy), shown, "{}", row.name);
    }
}

#[test]
fn values_are_spelled_as_in_redis_conf() {
    let read = settings(&[
        "MAXMEMORY 1GB",
        "max-journal 2k",
        "SlaveOf host 7000",
        "bind \"::1 -10.0.0.1\"",
        "local a b",
        "local c",
    ]);
    assert_eq!(
        (read.memory_limit(), read.max_journal),
        (Some(1 << 30), 2000)
    );
    assert_eq!(read.replicaof, Some(("host".into(), 7000)));
    assert_eq!((read.bind.len(), read.policies.local.len()), (2, 3));
    let bad = [
        ("port", "65536"),
        ("maxmemory", "99999999999gb"),
        ("maxmemory", "-1"),
        ("appendonly", "1"),
        ("dbfilename", "../x"),
    ];
    for (name, value) in bad {
        assert!(
            matches!(
                Settings::default().set(name, &[value]),
                Err(SettingError::BadValue { .. })
            ),
            "{name}"
        );
    }
}

#[test]
fn an_upstream_changes_the_defaults_and_rules_some_settings_out() {
    let sidecar = settings(&["upstream unix:///run/redis.sock"]);
    assert_eq!(
        (sidecar.tcp_port(), sidecar.memory_limit()),
        (None, Some(256 << 20))
    );
    assert_eq!(sidecar.eviction_policy(), Policy::AllKeysS3Fifo);
    let given = settings(&[
        "upstream unix:///run/redis.sock",
        "port 7000",
        "maxmemory 0",
    ]);
    assert_eq!((given.tcp_port(), given.memory_limit()), (Some(7000), None));
    for lines in [
        &["upstream redis://h", "appendonly no"][..],
        &["upstream redis://h", "replicaof h 1"],
        &["strict pay:*"],
    ] {
        assert!(settings(lines).validate().is_err(), "{lines:?}");
    }
}
