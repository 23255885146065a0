//! The settings file, variables and flags.

use std::fs;
use std::process::Command;

use holdover_engine::settings::ROWS;
use holdover_testkit::{Holdover, Server, TempDir, tempdir};

use crate::{BINARY, refusal};

fn save(folder: &TempDir, name: &str, text: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    path.display().to_string()
}

fn setting(server: &Server, name: &str) -> String {
    let reply = String::from_utf8(server.client().call_raw(&["CONFIG", "GET", name])).unwrap();
    reply.lines().last().unwrap().into()
}

#[test]
fn debians_settings_start_it_and_those_without_effect_are_listed_once() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/debian-redis.conf");
    let in_place = ["--daemonize", "no", "--logfile", "", "--pidfile", ""];
    let server = Holdover::start(BINARY, &[&[file], &in_place[..]].concat());
    assert_eq!(setting(&server, "appendonly"), "no");
    let log = server.log();
    let listed = Vec::from_iter(log.lines().filter(|line| line.contains("no effect")));
    assert!(matches!(listed[..], [line] if line.contains("dynamic-hz") && line.contains(" hz,")));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let folder = tempdir().unwrap();
    save(&folder, "extra-1.conf", "timeout 1000\ntimeout 2000");
    let text = format!(
        "\u{feff}MaxMemory\t\"1GB\" \r\n\r\n  # it's a comment\r\nAPPENDFSYNC 'Always'\r\n\
         INCLUDE \"{}/extra-*.conf\"",
        folder.path().display()
    );
    let server = Holdover::start(BINARY, &[&save(&folder, "redis.conf", text)]);
    assert_eq!(setting(&server, "maxmemory"), "1073741824");
    assert_eq!(setting(&server, "appendfsync"), "always");
    assert_eq!(setting(&server, "timeout"), "2000");
}

#[test]
fn a_line_that_cannot_be_honoured_stops_start_up_by_number_and_shows_no_secret() {
    let folder = tempdir().unwrap();
    let empty = save(&folder, "empty", "");
    save(&folder, "again", format!("include {empty}\n").repeat(1000));
    for (line, cause) in [
        ("user alice on >hunter2 +@all", "no ACL users"),
        (
            "rename-command FLUSHALL hunter2",
            "'rename-command' cannot be honoured",
        ),
        ("cluster-enabled yes", "no cluster node"),
        ("databases 32", "16 databases"),
        ("requirepas hunter2", "unknown setting 'requirepas'"),
        ("requirepass=hunter2", "'=' follows 'requirepass'"),
        ("requirepass \"hunter2", "unbalanced quotes"),
        ("requirepass hunter2 # old", "a line of its own"),
        ("# comment\rrequirepass hunter2", "CR alone"),
        ("maxmemory lots", "bad value for 'maxmemory'"),
        ("supervised upstart", "one of the following"),
        (
            &format!("include {}/a*", folder.path().display()),
            "more than 1000 files",
        ),
        ("include absent.conf", "cannot read absent.conf"),
        (
            &format!("include {}/redis.conf", folder.path().display()),
            "include itself",
        ),
    ] {
        let log = refusal(&[&save(&folder, "redis.conf", format!("hz 10\n{line}\n"))]);
        assert!(
            log.contains("redis.conf, line 2: ") && log.contains(cause),
            "{log}"
        );
        assert!(!log.contains("hunter2"), "{log}");
    }
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let folder = tempdir().unwrap();
    let file = save(
        &folder,
        "redis.conf",
        "timeout 101\nmaxclients 102\nslowlog-max-len 103",
    );
    let mut server = Server::new("env", |port, dir| {
        let variables = [
            "HOLDOVER_MAXCLIENTS=202",
            "HOLDOVER_SLOWLOG_MAX_LEN=203",
            "HOLDOVER_TYPO=1",
        ];
        let command = [
            BINARY,
            &file,
            "--port",
            port,
            "--dir",
            dir,
            "--slowlog-max-len",
            "303",
        ];
        variables
            .into_iter()
            .chain(command)
            .map(String::from)
            .collect()
    });
    server.restart();
    let values = ["timeout", "maxclients", "slowlog-max-len"].map(|name| setting(&server, name));
    assert_eq!(values, ["101", "202", "303"]);
    assert!(server.log().contains("HOLDOVER_TYPO is not a setting"));
}

#[test]
fn json_logs_are_one_object_a_line_without_the_password() {
    let mut server = Holdover::start(
        BINARY,
        &["--log-format", "json", "--requirepass", "-hunter2"],
    );
    assert_eq!(server.client().run("PING"), "PONG");
    assert!(server.terminate().success());
    let log = server.log();
    assert!(
        log.lines()
            .all(|line| line.starts_with("{\"") && line.ends_with('}')),
        "{log}"
    );
    assert!(log.contains("ready to accept connections") && !log.contains("hunter2"));
}

#[test]
fn completions_offer_the_settings() {
    let output = Command::new(BINARY)
        .args(["completions", "bash"])
        .output()
        .unwrap();
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .contains("--max-stale")
    );
}

#[test]
fn the_manual_lists_every_setting() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let manual = fs::read_to_string(path).unwrap();
    let names = ROWS.iter().map(|row| row.name);
    let missing = Vec::from_iter(names.filter(|name| !manual.contains(&format!("| `{name}`"))));
    assert!(missing.is_empty(), "docs/settings.md lacks {missing:?}");
}
