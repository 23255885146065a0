//! The limits that are cheap to pass, through the real binary.

use holdover_testkit::{Flavor, Holdover, Redis, Server, encode, eventually, eventually_eq};

use crate::BINARY;

/// One of the figures that the system keeps of the process's memory.
fn mib(server: &Server, name: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let mut words = status.split_whitespace().skip_while(|word| *word != name);
    words.nth(1).unwrap().parse::<usize>().unwrap() >> 10
}

fn peak_mib(server: &Server) -> usize {
    mib(server, "VmHWM:")
}

#[test]
fn a_request_past_a_limit_is_refused_and_its_connection_closed() {
    let server = Holdover::start(BINARY, &["--requirepass", "secret"]);
    let long = "1".repeat((64 << 10) + 1);
    for (is_logged_in, request, cause) in [
        (true, "*1\r\n$536870913\r\n", "invalid bulk length"),
        (true, "*2147483648\r\n", "invalid multibulk length"),
        (true, &long, "too big inline request"),
        (true, &format!("*{}", &long[1..]), "too big mbulk count"),
        (false, "*1\r\n$16385\r\n", "unauthenticated bulk length"),
        (false, "*11\r\n", "unauthenticated multibulk length"),
    ] {
        let mut client = server.client();
        if !is_logged_in {
            client.run("RESET");
        }
        client.send_raw(request.as_bytes());
        let reply = String::from_utf8(client.receive_until_closed()).unwrap();
        assert!(reply.contains(cause), "{reply}");
    }
}

#[test]
fn a_command_past_a_limit_gets_an_error_that_names_it() {
    let server = Holdover::start(BINARY, &[]);
    let mut client = server.client();
    client.run_all(&[
        "SETRANGE text 12000 x",
        "HSET h f v",
        "SADD s m",
        "ZADD z 1 m",
    ]);
    for (line, cause) in [
        ("SELECT 16", "out of range"),
        ("SETRANGE k 536870912 x", "maximum allowed size"),
        ("SETBIT k 4294967296 1", "out of range"),
        ("HPEXPIREAT h 70368744177664 FIELDS 1 f", "invalid expire"),
        ("LCS text text", "memory for LCS"),
        ("SRANDMEMBER s -100000000", "512 MB"),
        ("HRANDFIELD h -100000000", "512 MB"),
        ("ZRANDMEMBER z -100000000", "512 MB"),
        (
            &format!("CLIENT SETNAME {}", "n".repeat(4097)),
            "4096 bytes",
        ),
        (&format!("KEYS {}", "?".repeat(65_537)), "65536 bytes"),
        ("HOLDOVER DRILL 3601", "3600 seconds"),
    ] {
        let reply = client.run(line);
        let names_it = reply.as_error().is_some_and(|error| error.contains(cause));
        assert!(names_it, "{line:.40}: {reply:?}");
    }
}

#[test]
fn a_request_that_names_one_value_many_times_is_stopped_at_the_output_limit() {
    let mut gone = Redis::start(Flavor::Redis, &[]);
    gone.kill();
    let limit = [
        "--client-output-buffer-limit",
        "normal 4mb 0 0",
        "--script-memory",
        "4mb",
    ];
    for upstream in [&[][..], &["--upstream", &gone.url()]] {
        let server = Holdover::start(BINARY, &[&limit, upstream].concat());
        let mut client = server.client();
        assert_eq!(client.call(&["HSET", "h", "f", &"x".repeat(500_000)]), 1);
        let fields = ["f"; 2000];
        let script = "return #redis.call('hmget', 'h', unpack(ARGV))";
        let reply = client.call(&[&["EVAL_RO", script, "1", "h"], &fields[..]].concat());
        assert!(reply.as_error().unwrap().contains("script-memory"));
        client.send(&[&["HMGET", "h"], &fields[..]].concat());
        assert_eq!(client.receive_until_closed(), b"");
        assert!(peak_mib(&server) < 300);
    }
}

#[test]
fn a_declared_length_allocates_nothing() {
    let server = Holdover::start(BINARY, &["--threads", "1"]);
    let reserved_gib = || mib(&server, "VmSize:") >> 10;
    let before = reserved_gib();
    let mut clients = Vec::from_iter((0..50).map(|_| server.client()));
    for client in &mut clients {
        client.send_raw(b"PING\r\n*2147483647\r\n$536870912\r\nabc");
        assert_eq!(client.receive(), "PONG");
    }
    assert!(reserved_gib() <= before + 2);
}

#[test]
fn a_sidecar_does_not_fetch_a_long_pipeline_of_large_values_for_a_client_that_never_reads() {
    let redis = Redis::start(Flavor::Redis, &[]);
    redis.client().run("SETRANGE large 1500000 x");
    let sidecar = Holdover::sidecar(BINARY, &redis.url(), &["--upstream-timeout", "20000"]);
    let (mut deaf, mut requests) = (sidecar.client(), Vec::new());
    encode(&mut requests, &["GET", "large"]);
    deaf.send_raw(&requests.repeat(500));
    let sent_mib = || redis.info("total_net_output_bytes").parse::<u64>().unwrap() >> 20;
    eventually("the first answers are on their way", || sent_mib() > 0);
    assert_eq!(sidecar.client().run("SET other 1"), "OK");
    assert!(sent_mib() < 100 && peak_mib(&sidecar) < 300);
    for _ in 0..50 {
        assert_eq!(deaf.receive().text().len(), 1_500_001);
    }
}

#[test]
fn a_sidecar_whose_disk_is_full_refuses_writes_starts_again_and_replays_the_rest() {
    let mut redis = Redis::start(Flavor::Redis, &[]);
    redis.kill();
    let mut sidecar = Server::new("sh", |port, folder| {
        let script = r#"ulimit -f 400; exec "$0" --port "$1" --dir "$2" --upstream "$3""#;
        let url = redis.url();
        let args = ["-c", script, BINARY, port, folder, &url];
        args.map(String::from).into()
    });
    sidecar.restart();
    let (mut client, value) = (sidecar.client(), "v".repeat(1000));
    let mut set = |number| client.call(&["SET", &format!("k{number}"), &value]);
    let taken = (0..10_000)
        .take_while(|number| set(*number) == "OK")
        .count();
    assert!(taken > 0 && set(taken).is_error("LOADING holdover:"));
    sidecar.restart();
    assert_eq!(sidecar.client().run("STRLEN k0"), 1000);
    redis.restart();
    eventually_eq(|| sidecar.info("holdover_pending"), "0");
    assert_eq!(redis.client().run("KEYS k*").texts().len(), taken);
}
