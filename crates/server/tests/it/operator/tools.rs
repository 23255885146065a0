//! The subcommands, against a standalone node.

use super::Watched;

#[test]
fn status_reads_as_text_and_as_json() {
    let watched = Watched::start(&[]);
    watched.node.client().run("MSET a 1 b 2");
    let status = watched.json(&["status"]);
    assert_eq!(
        (&status["mode"], &status["keys"]),
        (&"standalone".into(), &2.into())
    );
    let text = watched.tool(&["status"]);
    assert!(
        text.starts_with("Mode      standalone, for ") && text.contains("\nKeys      2; 0 expired"),
        "{text}"
    );
}

#[test]
fn they_log_in_like_any_client() {
    let watched = Watched::start(&["--requirepass", "-sesame"]);
    assert!(
        watched
            .tool_with(&["status"], &[])
            .unwrap_err()
            .contains("--password")
    );
    assert!(
        watched
            .tool_with(&["status", "-a", "wrong"], &[])
            .unwrap_err()
            .contains("rejected")
    );
    watched.tool(&["status", "--user", "default", "--password", "-sesame"]);
    for variable in [
        ("HOLDOVER_REQUIREPASS", "-sesame"),
        ("REDISCLI_AUTH", "-sesame"),
        ("HOLDOVER_UPSTREAM", "redis://:-sesame@127.0.0.1:1"),
    ] {
        watched.tool_with(&["status"], &[variable]).unwrap();
    }
}

#[test]
fn failures_name_their_cause() {
    let mut watched = Watched::start(&[]);
    for args in [&["readiness"][..], &["conflicts"], &["drill", "1"]] {
        assert!(
            watched
                .tool_with(args, &[])
                .unwrap_err()
                .contains("no upstream")
        );
    }
    watched.node.kill();
    assert!(
        watched
            .tool_with(&["status"], &[])
            .unwrap_err()
            .contains("cannot connect to 127.0.0.1:")
    );
}
