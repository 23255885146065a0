//! The helpers do to real servers what the other tests rely on them to do.

use holdover_testkit::{
    Client, Cluster, Direction, Flavor, Proxy, Redis, Sentinel, Value, eventually, eventually_eq,
};

#[test]
fn a_server_keeps_its_port_and_folder_through_a_kill() {
    for flavor in Flavor::ALL {
        let mut redis = Redis::start(flavor, &["--requirepass", "secret"]);
        let is_valkey = redis
            .client()
            .run("INFO server")
            .text()
            .contains("valkey_version");
        assert_eq!(is_valkey, flavor == Flavor::Valkey);
        assert_eq!(redis.client().run_all(&["SET k v", "SAVE"]), ["OK", "OK"]);
        redis.kill();
        assert!(Client::try_connect(redis.port()).is_err());
        redis.restart();

        let mut client = redis.client().resp3();
        redis.freeze();
        client.send(&["GET", "k"]);
        redis.thaw();
        assert_eq!(client.receive_raw(), b"$1\r\nv\r\n");
    }
}

#[test]
fn the_proxy_loses_holds_and_cuts() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let proxy = Proxy::start(redis.port());
    let mut client = Client::connect(proxy.port());

    proxy.hold(Direction::ToServer);
    client.send(&["INCR", "n"]);
    eventually("the request", || proxy.bytes_seen(Direction::ToServer) > 0);
    assert_eq!(redis.client().run("GET n"), Value::Null);
    proxy.heal();
    assert_eq!(client.receive(), 1);

    proxy.discard(Direction::ToClient);
    client.send(&["INCR", "n"]);
    eventually_eq(
        || proxy.bytes_seen(Direction::ToClient),
        ":1\r\n:2\r\n".len(),
    );
    proxy.heal();
    assert_eq!(client.receive_until_closed(), b"");

    proxy.cut();
    assert!(Client::connect(proxy.port()).try_call(&["PING"]).is_err());
    proxy.heal();
    assert_eq!(Client::connect(proxy.port()).run("GET n"), "2");
}

#[test]
fn sentinel_promotes_the_replica() {
    let mut group = Sentinel::start(Flavor::Redis, &[]);
    group.fail_over();
    assert_eq!(group.primary_index(), 1);
    assert_eq!(group.primary().info("role"), "master");
}

#[test]
fn a_slot_moves_with_its_keys() {
    let mut cluster = Cluster::start(Flavor::Redis, 3, &[]);
    let key = cluster.key_on(2, "k");
    let (slot, get) = (cluster.slot_of(&key), format!("GET {key}"));
    assert_eq!(cluster.run(&format!("SET {key} v")), "OK");
    cluster.begin_move(slot, 0);
    assert!(cluster.run(&get).is_error("ASK"));
    cluster.finish_move(slot, 0);
    assert!(cluster.nodes[2].client().run(&get).is_error("MOVED"));
    assert_eq!(cluster.run(&get), "v");
}
