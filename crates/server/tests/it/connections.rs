//! Clients that are fast, slow, many, or gone, under each driver.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use holdover_testkit::{Client, Holdover, PATIENCE, Server, encode, eventually, eventually_eq};

use crate::BINARY;

/// `auto` is io_uring wherever the kernel allows it.
fn with_each_driver(args: &[&str], test: impl Fn(&mut Holdover)) {
    for driver in ["poll", "auto"] {
        let args = [args, &["--io-driver", driver, "--threads", "2"]].concat();
        test(&mut Holdover::start(BINARY, &args));
    }
}

fn encoded(command: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes, command);
    bytes
}

#[test]
fn a_request_may_come_a_byte_at_a_time_or_inline() {
    with_each_driver(&[], |server| {
        let mut client = server.client();
        for byte in encoded(&["SET", "key", "two words"]) {
            client.send_raw(&[byte]);
        }
        assert_eq!(client.receive(), "OK");
        client.send_raw(b"\r\nget \"key\"\n");
        assert_eq!(client.receive(), "two words");
    });
}

#[test]
fn a_malformed_request_is_answered_after_those_before_it() {
    with_each_driver(&[], |server| {
        let mut client = server.client();
        client.send_raw(b"PING\r\n*1\r\n$x\r\nPING\r\n");
        let expected = b"+PONG\r\n-ERR Protocol error: invalid bulk length\r\n";
        assert_eq!(client.receive_until_closed(), expected);
    });
}

#[test]
fn a_large_value_goes_in_and_comes_out_whole() {
    let value: String = (0..1_000_000).map(|number| format!("{number},")).collect();
    with_each_driver(&[], |server| {
        let mut client = server.client();
        assert_eq!(client.call(&["SET", "large", &value]), "OK");
        assert!(client.call(&["GET", "large"]) == value.as_str());
    });
}

#[test]
fn long_values_are_unharmed_by_writes_that_follow_them_in_a_pipeline() {
    with_each_driver(&[], |server| {
        let mut client = server.client();
        for length in [8191, 8192, 20_000, 32 << 10, 100_000, 3_000_000] {
            let [old, new] = ["ab", "cd"].map(|pair| pair.repeat(length)[..length].to_owned());
            let edited = format!("X{}tail", &old[1..]);
            let replies = client.pipeline(&[
                &["SET", "k", &old, "EX", "100"][..],
                &["GET", "k"],
                &["COPY", "k", "copy", "REPLACE"],
                &["SETRANGE", "k", "0", "X"],
                &["APPEND", "k", "tail"],
                &["GETEX", "k", "EX", "0"],
                &["MGET", "k", "absent", "copy"],
                &["MSET", "k", &new, "copy", &old],
                &["RENAME", "k", "moved"],
                &["GETDEL", "moved"],
            ]);
            assert!(
                replies[1] == old.as_str() && replies[9] == new.as_str(),
                "{length}"
            );
            assert!(replies[5].is_error("ERR invalid expire time"));
            let both = replies[6].items();
            assert!(
                both[0] == edited.as_str() && both[2] == old.as_str(),
                "{length}"
            );

            // Alone, a long request's buffer becomes the value, with the options still behind it.
            assert_eq!(client.call(&["SET", "k", &old, "EX", "100"]), "OK");
            assert_eq!(client.run("SETBIT k 1 1"), 1);
            client.call(&["SETRANGE", "k", &(length + 4).to_string(), "!"]);
            assert!(
                client.run("GET k") == format!("{old}\0\0\0\0!").as_str(),
                "{length}"
            );
        }
    });
}

#[test]
fn a_client_that_leaves_within_a_long_value_is_answered_up_to_it() {
    let request = encoded(&["SET", "unfinished", &"x".repeat(1 << 20)]);
    with_each_driver(&[], |server| {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
            .write_all(&[b"PING\r\n", &request[..500_000]].concat())
            .unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        let mut replies = String::new();
        stream.read_to_string(&mut replies).unwrap();
        assert_eq!(replies, "+PONG\r\n");
        assert_eq!(server.client().run("EXISTS unfinished"), 0);
    });
}

#[test]
fn a_client_may_write_a_long_pipeline_and_close_its_half_before_it_reads() {
    let text = "x".repeat(4000);
    with_each_driver(&[], |server| {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
            .write_all(&encoded(&["ECHO", &text]).repeat(10_000))
            .unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        let mut replies = String::new();
        stream.read_to_string(&mut replies).unwrap();
        assert!(replies == format!("$4000\r\n{text}\r\n").repeat(10_000));
    });
}

#[test]
fn a_pipeline_that_takes_many_turns_goes_on_without_any_reply() {
    with_each_driver(&[], |server| {
        let mut client = server.client();
        let silent = encoded(&["INCR", "n"]).repeat(20_000);
        client.send_raw(&[b"CLIENT REPLY OFF\r\n", &silent[..], b"CLIENT REPLY ON\r\n"].concat());
        assert_eq!(client.receive(), "OK");
        assert_eq!(client.run("GET n"), "20000");
    });
}

#[test]
fn many_clients_with_large_replies_get_them_in_order_before_they_are_closed() {
    let value = "x".repeat(100_000);
    with_each_driver(&[], |server| {
        server.client().call(&["SET", "large", &value]);
        let streams =
            Vec::from_iter((0..20).map(|_| TcpStream::connect(server.address()).unwrap()));
        server.freeze();
        for mut stream in &streams {
            stream
                .write_all(&b"GET large\r\nPING\r\n".repeat(8))
                .unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
        }
        server.thaw();
        let expected = format!("$100000\r\n{value}\r\n+PONG\r\n").repeat(8);
        for stream in streams {
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            assert!(std::io::read_to_string(stream).unwrap() == expected);
        }
    });
}

#[test]
fn a_client_that_never_reads_delays_nobody_and_is_closed_at_the_limit() {
    with_each_driver(&["--client-query-buffer-limit", "2mb"], |server| {
        let (mut deaf, mut others) = (server.client(), [server.client(), server.client()]);
        deaf.call(&["SET", "large", &"x".repeat(1 << 20)]);
        let requests = encoded(&["GET", "large"]).repeat(10_000);
        eventually("the server hangs up", || {
            others
                .iter_mut()
                .for_each(|other| assert_eq!(other.run("PING"), "PONG"));
            deaf.try_send_raw(&requests).is_err()
        });
        assert!(server.log().contains("client-query-buffer-limit"));
    });
}

#[test]
fn more_busy_clients_than_receive_buffers_are_all_answered() {
    with_each_driver(&[], |server| {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let mut clients = Vec::from_iter((0..700).map(|_| server.client()));
        server.freeze();
        for (number, client) in clients.iter_mut().enumerate() {
            client.send(&["ECHO", &number.to_string()]);
        }
        server.thaw();
        for (number, client) in clients.iter_mut().enumerate() {
            assert_eq!(client.receive(), number.to_string().as_str());
        }
        drop(clients);
        eventually_eq(|| server.info("connected_clients"), "1");
    });
}

#[test]
fn a_blocked_client_is_woken_from_any_thread_or_by_its_timeout() {
    with_each_driver(&[], |server| {
        let mut waiters = [server.client(), server.client()];
        for waiter in &mut waiters {
            assert_eq!(waiter.call_raw(&["BLPOP", "jobs", "0.02"]), b"*-1\r\n");
            waiter.send_raw(b"BLMOVE jobs done LEFT LEFT 0\r\nPING\r\n");
        }
        eventually_eq(|| server.info("blocked_clients"), "2");
        server.client().run("RPUSH jobs job job");
        for waiter in &mut waiters {
            assert_eq!(waiter.receive(), "job");
            assert_eq!(waiter.receive(), "PONG");
        }
    });
}

#[test]
fn a_blocked_client_that_left_takes_nothing() {
    with_each_driver(&[], |server| {
        let (mut waiter, mut client) = (server.client(), server.client());
        waiter.send(&["BLPOP", "jobs", "0"]);
        eventually_eq(|| client.info("blocked_clients"), "1");
        drop(waiter);
        eventually_eq(|| client.info("blocked_clients"), "0");
        client.run("RPUSH jobs job");
        assert_eq!(client.run("LLEN jobs"), 1);
    });
}

#[test]
fn an_idle_client_is_closed_after_the_timeout() {
    let server = Holdover::start(BINARY, &["--timeout", "1"]);
    assert_eq!(server.client().receive_until_closed(), b"");
}

fn answers(server: &Server) -> Option<Client> {
    let mut client = server.client();
    client
        .try_call(&["PING"])
        .is_ok_and(|reply| reply == "PONG")
        .then_some(client)
}

#[test]
fn clients_past_the_descriptor_limit_are_told_so() {
    let mut server = Server::new("sh", |port, folder| {
        let script = r#"ulimit -n 80; exec "$0" --threads 2 --port "$1" --dir "$2""#;
        ["-c", script, BINARY, port, folder]
            .map(String::from)
            .into()
    });
    server.restart();
    assert!(server.log().contains("'maxclients' is lowered to 10"));
    let admit = |_| holdover_testkit::eventually_some("there is room", || answers(&server));
    let admitted = Vec::from_iter((0..10).map(admit));
    // So many at once that the descriptors run out while they are accepted.
    server.freeze();
    let crowd = Vec::from_iter((0..120).map(|_| server.client()));
    server.thaw();
    for mut client in crowd {
        assert_eq!(
            client.receive_until_closed(),
            b"-ERR max number of clients reached\r\n"
        );
    }
    drop(admitted);
    eventually("there is room again", || answers(&server).is_some());
}
