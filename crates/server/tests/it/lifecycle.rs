//! Starting, refusing to start, and stopping.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use holdover_testkit::{Client, Holdover, PATIENCE, Server, eventually_eq, tempdir};

use crate::{BINARY, refusal};

#[test]
fn a_port_or_folder_in_use_is_named() {
    let first = Holdover::start(BINARY, &[]);
    let port = first.port().to_string();
    assert!(refusal(&["--port", &port]).contains(&format!("port {port}: it is already in use")));
    let folder = first.folder().display().to_string();
    assert!(refusal(&["--dir", &folder]).contains(&folder));
    assert_eq!(first.client().run("PING"), "PONG");
}

#[test]
fn the_network_is_not_served_without_a_password() {
    assert!(refusal(&["--bind", "0.0.0.0"]).contains("without a password; set 'requirepass'"));
}

#[test]
fn an_optional_address_may_be_missing_but_no_other() {
    // Reserved for documentation, so no host has it.
    let absent = "192.0.2.1";
    let server = Holdover::start(BINARY, &["--bind", &format!("127.0.0.1 -{absent}")]);
    assert_eq!(server.client().run("PING"), "PONG");
    assert!(refusal(&["--bind", "127.0.0.1", absent]).contains("cannot listen on 192.0.2.1"));
}

#[test]
fn a_unix_socket_is_private_survives_a_crash_and_is_removed_at_shutdown() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("socket");
    let args = ["--unixsocket", path.to_str().unwrap()];
    let mut server = Holdover::start(BINARY, &args);
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert!(refusal(&args).contains("already in use"));
    server.restart();
    assert_eq!(Client::connect_unix(&path).run("PING"), "PONG");
    assert!(server.terminate().success());
    assert!(!path.exists());

    fs::write(&path, "precious").unwrap();
    assert!(refusal(&args).contains("is not a socket"));
    assert_eq!(fs::read(&path).unwrap(), b"precious");
}

#[test]
fn sigterm_lets_a_reply_under_way_finish_and_ends_blocked_clients() {
    let value = "x".repeat(20 << 20);
    for driver in ["poll", "auto"] {
        let mut server = Holdover::start(BINARY, &["--io-driver", driver]);
        let (mut reader, mut waiter) = (server.client(), server.client());
        reader.call(&["SET", "large", &value]);
        reader.send(&["GET", "large"]);
        waiter.send(&["BLPOP", "jobs", "0"]);
        eventually_eq(|| server.info("keyspace_hits"), "1");
        eventually_eq(|| server.info("blocked_clients"), "1");
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(server.terminate().success()));
            assert_eq!(waiter.receive_until_closed(), b"");
            assert!(reader.receive() == value.as_str());
        });
    }
}

#[test]
fn shutdown_exits_cleanly_and_keeps_the_data() {
    let mut server = Holdover::start(BINARY, &[]);
    let mut client = server.client();
    client.send_raw(b"SET key value\r\nSHUTDOWN\r\n");
    assert_eq!(client.receive_until_closed(), b"+OK\r\n");
    assert!(server.wait_for_exit().success());
    server.restart();
    assert_eq!(server.client().run("GET key"), "value");
}

/// A daemon is no child of the test, so nothing else would end it.
struct Daemon(u16);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = Client::try_connect(self.0).and_then(|mut client| client.try_call(&["SHUTDOWN"]));
    }
}

#[test]
fn a_daemon_serves_when_its_command_returns_and_keeps_its_pid_and_log_files() {
    let folder = tempdir().unwrap();
    let [pid, log] = ["pid", "log"].map(|name| folder.path().join(name).display().to_string());
    let args = ["--daemonize", "yes", "--pidfile", &pid, "--logfile", &log];
    let mut server = Holdover::prepare(BINARY, &args);
    let daemon = Daemon(server.port());
    server.launch(&[]);
    assert!(server.wait_for_exit().success());
    let id = server.info("process_id");
    assert_ne!(id, server.id().to_string());

    server.launch(&[]);
    assert_eq!(server.wait_for_exit().code(), Some(1));
    assert!(server.log().contains("already in use"));
    assert_eq!(fs::read_to_string(&pid).unwrap(), format!("{id}\n"));

    assert!(
        fs::read_to_string(&log)
            .unwrap()
            .contains("ready to accept")
    );
    fs::remove_file(&log).unwrap();
    drop(daemon);
    eventually_eq(|| fs::exists(&pid).unwrap(), false);
    assert!(fs::read_to_string(&log).unwrap().contains("stopped"));
    assert!(refusal(&["--logfile", &format!("{log}/below")]).contains("cannot open the 'logfile'"));
}

#[test]
fn systemd_is_told_of_the_start_and_the_stop() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut server = Server::new("env", |port, dir| {
        let variable = format!("NOTIFY_SOCKET={}", path.display());
        let command = [&variable, BINARY, "--port", port, "--dir", dir];
        command.map(String::from).into()
    });
    server.restart_with(&["--supervised", "systemd"]);
    assert!(server.terminate().success());
    for expected in ["READY=1\n", "STOPPING=1\n"] {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..length], expected.as_bytes());
    }
}
